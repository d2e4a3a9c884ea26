"""Fetching a file from outside Hugging Face."""

import hashlib
from collections.abc import Iterator
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import urlopen

from vitscope.errors import DownloadError
from vitscope.files import replacing
from vitscope.home import home_folder
from vitscope.progress import Progress, Work

_TIMEOUT_SECONDS = 15
_CHUNK = 2**18


def url_cache_path(url: str) -> Path:
    return home_folder() / "downloads" / f"{hashlib.sha256(url.encode()).hexdigest()[:8]}-{url.rpartition('/')[2]}"


def download_url(url: str, path: Path) -> Work[Path]:
    with replacing(path, make_folder=True) as draft, draft.open("wb") as file:
        for chunk, total in _chunks(url):
            file.write(chunk)
            yield Progress(file.tell(), total, "bytes")
    return path


def _chunks(url: str) -> Iterator[tuple[bytes, int | None]]:
    host = urlsplit(url).hostname
    try:
        with urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            total = response.length
            while chunk := response.read(_CHUNK):
                yield chunk, total
            if response.length:  # a read of a given size does not complain of an early end
                raise ConnectionError
    except HTTPError as error:
        meaning = "it is missing or not public" if error.code in (401, 403, 404) else "try again later"
        raise DownloadError(f"Cannot download {url}: {host} answered {error.code}: {meaning}.") from error
    except (OSError, HTTPException) as error:
        cause = f"{host} cannot be reached, or the connection broke. Check your connection and try again."
        raise DownloadError(f"Cannot download {url}: {cause}") from error
