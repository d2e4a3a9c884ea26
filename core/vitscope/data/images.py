"""Reading an image file as a photo viewer shows it: upright, in sRGB, on white."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import IO

from PIL import Image, ImageOps, UnidentifiedImageError, features

from vitscope.data.colour import raw_mode, to_srgb
from vitscope.data.hdr import HEADER_BYTES, tone_map
from vitscope.errors import ImageError

MAX_PIXELS = 250_000_000

# A fixed list, because some of Pillow's readers (EPS) start other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "GIF", "BMP", "PPM", "JPEG2000", "ICO", "TGA")
_HEIC_BRANDS = (b"heic", b"heix", b"hevc", b"hevx", b"heim", b"heis", b"mif1", b"msf1")


def read_image(path: str | os.PathLike[str]) -> Image.Image:
    """The upright RGB image in a file; of several pages or frames, the first.

    Where brightness had to be rescaled, `image.info["note"]` says how.
    """
    return decode_image(Path(path), partial(open_file, Path(path)))


def read_thumbnail(path: Path, side: int) -> Image.Image:
    """A quick small copy. Its pixels differ from a full decode's, so never predict from it."""
    return decode_image(path, partial(open_file, path), side)


def decode_image(path: Path | str, opener: Callable[[], IO[bytes]], thumbnail_side: int | None = None) -> Image.Image:
    """For an image that need not be a file of its own. `path` is what errors call it."""
    with naming(path), opener() as file:
        header = file.read(HEADER_BYTES)
        if not header:
            raise ImageError(f"{path}: the file is empty.")
        image = _open_image(file, header, path)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        if thumbnail_side:
            image.draft("RGB", (thumbnail_side, thumbnail_side))
        stored_as = raw_mode(image)
        ImageOps.exif_transpose(image, in_place=True)
        image = tone_map(to_srgb(image, stored_as), header)
        if thumbnail_side:
            image.thumbnail((thumbnail_side, thumbnail_side))
        return image


def open_file(path: Path) -> IO[bytes]:
    # Opening a pipe would wait for ever.
    if path.exists() and not path.is_file():
        raise ImageError(f"{path}: this is {'a folder' if path.is_dir() else 'not an ordinary file'}, not an image.")
    return path.open("rb")


def _open_image(file: IO[bytes], header: bytes, path: Path | str) -> Image.Image:
    # Pillow's own limit is process-wide, and below a phone's 200 megapixels.
    if Image.MAX_IMAGE_PIXELS is not None:
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
    is_heic = header[4:8] == b"ftyp" and header[8:12] in _HEIC_BRANDS and b"avif" not in header[:64]
    if is_heic and not _register_heic():
        raise ImageError(
            f"{path}: HEIC photos need ViTScope's optional extra 'heic'. "
            "Install it with `pip install pillow-heif`, or save the photo as JPEG."
        )
    if header[4:8] == b"ftyp" and b"avif" in header[:64] and not features.check("avif"):
        raise ImageError(f"{path}: this build of Pillow cannot read AVIF. Save the photo as JPEG or PNG.")
    return Image.open(file, formats=("HEIF",) if is_heic else _FORMATS)


@cache
def _register_heic() -> bool:
    try:
        import pillow_heif
    except ImportError:
        return False
    pillow_heif.register_heif_opener()
    return True


@contextmanager
def naming(path: Path | str) -> Iterator[None]:
    """Turn whatever the file system or a decoder raises into an error that names the file and the cause."""
    try:
        yield
    except ImageError:
        raise
    except FileNotFoundError as error:
        raise ImageError(f"{path}: there is no such file.") from error
    except UnidentifiedImageError as error:
        raise ImageError(f"{path}: not an image in a format that ViTScope reads, or its header is damaged.") from error
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise ImageError(f"{path}: the image is over the limit of {MAX_PIXELS // 10**6} megapixels.") from error
    except MemoryError as error:
        raise ImageError(f"{path}: there is not enough free memory to decode the image.") from error
    except Exception as error:  # decoders raise OSError, SyntaxError, ValueError, EOFError, struct.error and more
        if isinstance(error, OSError) and error.strerror:
            raise ImageError(f"{path}: cannot be read ({error.strerror.lower()}).") from error
        raise ImageError(f"{path}: the image is truncated or damaged ({str(error).strip()}).") from error
