"""Finding the images among files and folders, without opening them."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from natsort import natsort_keygen, ns

from vitscope.errors import VitscopeError
from vitscope.progress import Progress, Work

MAX_IMAGES = 2_000_000
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".avif", ".heic", ".heif", ".hif", ".gif"),
    *(".tif", ".tiff", ".bmp", ".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".tga"),
)
_natural_order = natsort_keygen(alg=ns.IGNORECASE)


@dataclass
class Found:
    paths: list[Path] = field(default_factory=list)
    problems: dict[Path, str] = field(default_factory=dict)
    """Folders that gave nothing, each with a message."""


def find_images(sources: Iterable[Path]) -> Work[Found]:
    """Files as they are given, and the images in and below each folder, in natural order."""
    found = Found()
    for source in sources:
        if not os.path.isdir(source):  # noqa: PTH112 (Path.is_dir raises where access is denied)
            found.paths.append(source)
            continue
        before = len(found.paths)
        yield from _walk(source, found)
        if len(found.paths) == before:
            found.problems.setdefault(source, f"{source}: there are no images in this folder.")
    return found


def _walk(root: Path, found: Found) -> Work[None]:
    waiting = [root]
    visited: set[Path] = set()  # ends link loops
    while waiting:
        folder = waiting.pop()
        files: list[str] = []
        folders: list[str] = []
        try:
            if (real := folder.resolve()) in visited:
                continue
            visited.add(real)
            with os.scandir(folder) as listing:
                for count, item in enumerate(listing):
                    if item.name.startswith(".") or item.name == "__MACOSX":
                        continue
                    if _is_folder(item):
                        folders.append(item.name)
                    elif item.name.lower().endswith(IMAGE_SUFFIXES):
                        files.append(item.name)
                    if len(found.paths) + len(files) > MAX_IMAGES:
                        raise VitscopeError(f"{root}: there are more images than the limit of {MAX_IMAGES:,}.")
                    if count % 5000 == 0:
                        yield Progress(len(found.paths) + len(files), unit="images")
        except OSError as error:
            found.problems[folder] = f"{folder}: cannot be read ({str(error.strerror).lower()})."
        found.paths += [folder / name for name in sorted(files, key=_natural_order)]
        waiting += [folder / name for name in sorted(folders, key=_natural_order, reverse=True)]


def _is_folder(item: os.DirEntry[str]) -> bool:
    try:
        return item.is_dir()
    except OSError:  # a link to itself
        return False
