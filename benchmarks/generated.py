"""A dataset of any size, for benchmarks that need no real photos."""

import io
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

from vitscope.catalog.classes import known_labels


def write_dataset(path: Path, images: int, side: int = 32) -> Path:
    """A zip of noise, in the folders of CIFAR-10's classes."""
    rng, classes = np.random.default_rng(0), [label.name for label in known_labels("cifar10")]
    with zipfile.ZipFile(path, "w") as archive:
        for number in range(images):
            content = io.BytesIO()
            Image.fromarray(rng.integers(0, 256, (side, side, 3), np.uint8)).save(content, "JPEG")
            archive.writestr(f"{classes[number % len(classes)]}/{number}.jpg", content.getvalue())
    return path
