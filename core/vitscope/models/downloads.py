"""Fetching weights into Hugging Face's cache. What is cached is used without touching the network."""

import threading
from pathlib import Path
from typing import Any

from huggingface_hub import constants, get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache
from huggingface_hub.errors import HfHubHTTPError
from tqdm import tqdm

from vitscope.catalog.entries import Weights
from vitscope.errors import DownloadError
from vitscope.progress import Progress, Work


def cached_file(weights: Weights) -> Path | None:
    """The weights' file, if it and everything that it needs is on this machine."""
    found = [_cached(weights.repository, name) for name in _files(weights)]
    return found[-1] if all(found) else None


def download(weights: Weights) -> Work[Path]:
    for name in _files(weights):
        path = _cached(weights.repository, name) or (yield from _fetch(weights.repository, name))
    return path


def _files(weights: Weights) -> list[str]:
    return ["config.json", weights.file] if weights.layout == "transformers" else [weights.file]


def _cached(repository: str, name: str) -> Path | None:
    found = try_to_load_from_cache(repository, name)
    return Path(found) if isinstance(found, str) else None


class _Cancelled(Exception):
    pass


def _fetch(repository: str, name: str) -> Work[Path]:
    """The hub's call blocks and has no cancel, so it runs on a thread of its own and its progress bar stops it."""
    progress = Progress(0, unit="bytes")
    outcome: list[Path | Exception] = []
    cancelled = threading.Event()

    class Reporter(tqdm):
        monitor_interval = 0

        def __init__(self, *, total: int | None = None, initial: int = 0, **_: Any) -> None:
            super().__init__(total=total, initial=initial, disable=True)
            self.update(0)

        def update(self, n: float | None = 1) -> None:
            nonlocal progress
            if cancelled.is_set():
                raise _Cancelled
            self.n += n or 0
            progress = Progress(int(self.n), int(self.total) if self.total else None, "bytes")

    def transfer() -> None:
        try:
            # Offline this fails at once, where the download itself would retry for 23 seconds.
            get_hf_file_metadata(hf_hub_url(repository, name), timeout=constants.HF_HUB_ETAG_TIMEOUT)
            outcome.append(Path(hf_hub_download(repository, name, tqdm_class=Reporter)))
        except Exception as error:
            outcome.append(error)

    thread = threading.Thread(target=transfer, name="vitscope-transfer", daemon=True)
    thread.start()
    try:
        while thread.is_alive():
            thread.join(0.1)
            yield progress
    finally:
        cancelled.set()
        thread.join(2)  # time to delete the partial file; a stalled connection must not hold up a cancel
    if isinstance(outcome[0], Exception):
        raise DownloadError(f"Cannot download {name} of {repository}: {_cause(outcome[0])}") from outcome[0]
    return outcome[0]


def _cause(error: BaseException) -> str:
    for link in (error, error.__cause__):
        if isinstance(link, HfHubHTTPError):
            status = link.response.status_code
            meaning = "it is missing or not public" if status in (401, 403, 404) else "try again later"
            return f"huggingface.co answered {status}: {meaning}."
    if isinstance(error, OSError) and error.strerror:
        return f"the cache folder cannot be written ({error.strerror.lower()})."
    return "huggingface.co cannot be reached, or the connection broke. Check your connection and try again."
