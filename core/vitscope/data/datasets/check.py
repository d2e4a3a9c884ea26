"""What is wrong with a dataset: files that cannot be read, copies, and images that occur in two splits."""

import hashlib
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from vitscope.data.datasets.dataset import UNLABELLED, Dataset
from vitscope.data.prefetch import in_batches, prefetch
from vitscope.data.shelf import Shelf
from vitscope.errors import ImageError
from vitscope.progress import Progress, Work

_RECORD = np.dtype([("digest", "<i8"), ("width", "<i4"), ("height", "<i4")])


@dataclass(frozen=True, eq=False)
class Check:
    digests: np.ndarray
    """int64 of each image's decoded pixels, so that a copy under another name or with other tags is found."""
    sizes: np.ndarray
    """(N, 2): width and height."""
    unreadable: dict[int, str]
    duplicates: list[list[int]]
    """Groups of images with the same pixels."""
    leaks: list[list[int]]
    """Those groups that lie in several splits."""
    conflicts: list[list[int]]
    """Those groups that have several classes."""


def check_dataset(dataset: Dataset, threads: int | None = None) -> Work[Check]:
    def examine(image: int) -> bytes:
        picture = dataset.read(image)
        size = np.array(picture.size, "<i4").tobytes()
        return hashlib.blake2b(picture.tobytes(), digest_size=8, salt=size).digest() + size

    records, unreadable, done = np.zeros(len(dataset), _RECORD), dict[int, str](), 0
    with Shelf("images") as shelf:
        for images in in_batches(range(len(dataset)), 5000):
            keys = dict(zip(images, dataset.keys[images[0] : images[-1] + 1].tolist(), strict=True))
            known = dict(shelf.get("records", list(keys.values())))
            missing = [image for image, key in keys.items() if key not in known]
            done += len(images) - len(missing)
            with closing(prefetch(in_batches(missing, 32), examine, threads)) as batches:
                for batch in batches:
                    unreadable |= {image: str(found) for image, found in batch if isinstance(found, ImageError)}
                    new = {keys[image]: found for image, found in batch if isinstance(found, bytes)}
                    shelf.put("records", new)
                    known |= new
                    done += len(batch)
                    yield Progress(done, len(dataset), "images")
            blank = bytes(_RECORD.itemsize)
            records[images[0] : images[-1] + 1] = np.frombuffer(
                b"".join(known.get(key, blank) for key in keys.values()), _RECORD
            )
            yield Progress(done, len(dataset), "images")
    digests = records["digest"].copy()
    _, group, counts = np.unique(digests, return_inverse=True, return_counts=True)
    groups = defaultdict(list)
    for image in np.flatnonzero((counts[group] > 1) & (records["width"] > 0)).tolist():
        groups[group[image]].append(image)
    split_of = np.full(len(dataset), -1)
    for number, members in enumerate(dataset.splits.values()):
        split_of[members] = number
    duplicates = list(groups.values())
    return Check(
        digests,
        np.stack([records["width"], records["height"]], axis=1),
        unreadable,
        duplicates,
        [found for found in duplicates if len(set(split_of[found]) - {-1}) > 1],
        [found for found in duplicates if len(set(dataset.labels[found]) - {UNLABELLED}) > 1],
    )
