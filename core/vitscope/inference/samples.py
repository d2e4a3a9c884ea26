"""The images on which an engine is calibrated and checked."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from vitscope.catalog.entries import Preprocessing
from vitscope.data.dataset import Dataset
from vitscope.data.images import read_image
from vitscope.data.prefetch import in_batches, prefetch
from vitscope.errors import ImageError
from vitscope.hashing import digest
from vitscope.models.preprocessing import frame
from vitscope.progress import Progress, Work
from vitscope_resources import ROOT

MOST_CHECKED = 200


@dataclass(frozen=True)
class Sample:
    """Hold a sample of the user's own images."""

    key: str
    """It differs if any of the images does."""
    count: int
    read: Callable[[int], Image.Image]
    population: int
    """The job has this many images in all."""
    image_keys: Sequence[int] = ()
    """They are those of a dataset. Loose files are told apart by their pixels."""

    def framed(self, preprocessing: Preprocessing) -> Work[np.ndarray]:
        """Read the images that can be read, as (N, channels, H, W) bytes."""
        return (yield from self.framed_with_keys(preprocessing))[0]

    def framed_with_keys(self, preprocessing: Preprocessing) -> Work[tuple[np.ndarray, list[int]]]:
        """Also give the key under which each one's outputs are kept."""
        found: dict[int, np.ndarray] = {}
        # A model that keeps an image's shape is checked on squares, so those outputs are not a job's.
        own_keys = () if preprocessing.keeps_shape else self.image_keys
        preprocessing = preprocessing.for_image()
        batches = in_batches(range(self.count), 8)
        with closing(prefetch(batches, lambda number: frame(self.read(number), preprocessing)[0])) as decoded:
            for batch in decoded:
                found |= {number: each for number, each in batch if not isinstance(each, ImageError)}
                yield Progress(len(found), self.count, "images", stage="Reading a sample")
        keys = [own_keys[number] if own_keys else _pixel_key(each) for number, each in found.items()]
        return np.array([*found.values()], np.uint8).reshape(-1, *preprocessing.input_shape), keys


def _pixel_key(framed: np.ndarray) -> int:
    return int.from_bytes(hashlib.sha256(framed.tobytes()).digest()[:8], "little", signed=True)


def sampled_places(count: int) -> np.ndarray:
    """Choose the places, among so many images, of those on which an engine is checked."""
    return np.sort(np.random.default_rng(0).permutation(count)[:MOST_CHECKED])


def dataset_sample(dataset: Dataset, images: np.ndarray) -> Sample:
    chosen = images[sampled_places(len(images))]
    keys = dataset.keys[chosen].tolist()
    return Sample(digest(keys), len(chosen), lambda number: dataset.read(chosen[number]), len(images), keys)


def file_sample(paths: Sequence[Path]) -> Sample:
    chosen, stamps = [paths[number] for number in sampled_places(len(paths))], []
    for path in chosen:
        with suppress(OSError, ValueError):
            stamps.append(
                (str(path.absolute()), (status := path.stat()).st_size, status.st_mtime_ns, status.st_ctime_ns)
            )
    return Sample(digest(stamps), len(chosen), lambda number: read_image(chosen[number]), len(paths))


def bundled_examples(preprocessing: Preprocessing, count: int) -> np.ndarray:
    """Give the sample photos, and then parts and mirror images of them, as (count, channels, H, W) bytes."""
    photos = [read_image(path) for path in sorted((ROOT / "samples").glob("*.jpg"))]
    rng, examples = np.random.default_rng(0), []
    for number in range(count):
        photo = photos[number % len(photos)]
        if number >= len(photos):
            size = np.array(photo.size) * rng.uniform(0.4, 0.9)
            corner = (photo.size - size) * rng.random(2)
            photo = photo.crop((*corner.tolist(), *(corner + size).tolist()))
            photo = ImageOps.mirror(photo) if rng.random() < 0.5 else photo
        examples.append(frame(photo, preprocessing.for_image())[0])
    return np.stack(examples)
