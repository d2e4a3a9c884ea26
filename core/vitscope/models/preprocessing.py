"""From an image to a network's input, keeping track of which part of the image that is."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from vitscope.catalog.entries import Preprocessing
from vitscope.data.colour import to_srgb
from vitscope.errors import UsageError


class Box(NamedTuple):
    """In image pixels. It reaches past the image where the input is padded."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def centre(self) -> tuple[float, float]:
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    def contains(self, x: float, y: float) -> bool:
        return self.left <= x < self.right and self.top <= y < self.bottom

    def outside(self, inner: "Box") -> list["Box"]:
        """The strips of this box that `inner` leaves uncovered."""
        top, bottom = max(self.top, inner.top), min(self.bottom, inner.bottom)
        strips = [
            self._replace(bottom=top),
            self._replace(top=bottom),
            Box(self.left, top, inner.left, bottom),
            Box(inner.right, top, self.right, bottom),
        ]
        return [strip for strip in strips if min(strip.width, strip.height) > 1e-6]

    def cell(self, grid: tuple[int, ...], row: int, column: int) -> "Box":
        """One cell of a grid of (rows, columns) that tiles this box."""
        width, height = self.width / grid[1], self.height / grid[0]
        left, top = self.left + column * width, self.top + row * height
        return Box(left, top, left + width, top + height)


@dataclass(frozen=True, eq=False)
class Prepared:
    pixels: np.ndarray
    """Normalised float32, (channels, H, W)."""
    box: Box
    """The part of the image that `pixels` shows."""
    image_size: tuple[int, int]
    """Width and height of the whole image."""


def prepare(image: Image.Image, recipe: Preprocessing) -> Prepared:
    seen, box = frame(image, recipe)
    return Prepared(normalise(seen, recipe), box, image.size)


def normalise(framed: np.ndarray, recipe: Preprocessing) -> np.ndarray:
    mean, std = (np.array(values, np.float32)[:, None, None] for values in (recipe.mean, recipe.std))
    return (framed.astype(np.float32) / 255 - mean) / std


def frame(image: Image.Image, recipe: Preprocessing) -> tuple[np.ndarray, Box]:
    """What the network sees, as (channels, H, W) bytes.

    Resizes and centre-crops with torchvision's rounding, in one step, so that a very long image costs no more.
    """
    if not isinstance(image, Image.Image):
        raise UsageError(f"Expected a PIL image, not {type(image).__name__}. `vitscope.read_image` reads a file.")
    if not (image.width and image.height):
        raise UsageError("The image has no pixels.")
    if image.mode != "RGB":
        image = to_srgb(image.copy())
    side, reference = recipe.resized, (max if recipe.fit == "pad" else min)(image.size)
    resized = [side if recipe.fit == "squash" else max(1, int(side * length / reference)) for length in image.size]
    x_scale, y_scale = (length / new for length, new in zip(image.size, resized, strict=True))
    left, top = (
        round((new - recipe.size) / 2) if new >= recipe.size else -((recipe.size - new) // 2) for new in resized
    )
    box = Box(left * x_scale, top * y_scale, (left + recipe.size) * x_scale, (top + recipe.size) * y_scale)

    inside = (max(box.left, 0), max(box.top, 0), min(box.right, image.width), min(box.bottom, image.height))
    shown = (min(resized[0], recipe.size), min(resized[1], recipe.size))
    # timm pads a whole image with the mean colour, and torchvision's crop pads with black.
    fill = tuple(round(255 * value) for value in (recipe.mean * 3)[:3]) if recipe.fit == "pad" else (0, 0, 0)
    seen = Image.new("RGB", (recipe.size, recipe.size), fill)
    seen.paste(
        image.resize(shown, Image.Resampling[recipe.interpolation.upper()], inside), (max(-left, 0), max(-top, 0))
    )

    values = np.atleast_3d(np.asarray(seen.convert("L") if len(recipe.mean) == 1 else seen))
    return np.ascontiguousarray(values.transpose(2, 0, 1)), box
