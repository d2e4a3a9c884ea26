"""Fetching a file from outside Hugging Face."""

import hashlib
import ssl
from collections.abc import Iterator
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import HTTPSHandler, build_opener

import truststore

from vitscope.errors import DownloadError
from vitscope.files import replacing
from vitscope.home import cache_home
from vitscope.progress import Progress, Work

UNTRUSTED = "this system does not trust the certificate of {host}. Behind a proxy, install the proxy's certificate."
_TIMEOUT_SECONDS = 15
_CHUNK = 2**18


def url_cache_path(url: str) -> Path:
    return cache_home() / "downloads" / f"{hashlib.sha256(url.encode()).hexdigest()[:8]}-{url.rpartition('/')[2]}"


def download_url(url: str, path: Path) -> Work[Path]:
    with replacing(path, make_folder=True) as draft, draft.open("wb") as file:
        for chunk, total in _chunks(url):
            file.write(chunk)
            yield Progress(file.tell(), total, "bytes")
    return path


def _chunks(url: str) -> Iterator[tuple[bytes, int | None]]:
    host = urlsplit(url).hostname
    try:
        # A new opener reads the system's proxy afresh. The certificates are the system's too, and not Python's own.
        opener = build_opener(HTTPSHandler(context=truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)))
        with opener.open(url, timeout=_TIMEOUT_SECONDS) as response:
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
        if isinstance(getattr(error, "reason", None), ssl.SSLCertVerificationError):
            cause = UNTRUSTED.format(host=host)
        raise DownloadError(f"Cannot download {url}: {cause}") from error
