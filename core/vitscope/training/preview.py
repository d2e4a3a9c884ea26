"""What the model will see of a few training images, before anything is downloaded or trained."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import torch
from PIL import Image

from vitscope.architectures.build import build_skeleton
from vitscope.catalog.request import RANDOM
from vitscope.data.datasets.check import Check
from vitscope.data.datasets.dataset import ALL, Dataset
from vitscope.errors import ImageError
from vitscope.models.blueprint import resolve
from vitscope.models.preprocessing import frame
from vitscope.progress import Work
from vitscope.training.augment import augment, roll_dice
from vitscope.training.methods.choosing import adapted
from vitscope.training.recipes import Recipe, choose_recipe, is_known_photos
from vitscope.training.settings import Settings
from vitscope.training.stepper import has_batch_norm
from vitscope.training.student import resized

_SHOWN = 4


@dataclass(frozen=True)
class Preview:
    images: list[Image.Image]
    size: int
    known_photos: bool
    recipe: Recipe | None


def preview(settings: Settings, dataset: Dataset, check: Check | None, draw: int = 0) -> Work[Preview]:
    """Another `draw` gives other images."""
    images, rng = dataset.labelled("train" if "train" in dataset.splits else ALL), np.random.default_rng(draw)
    start = yield from resolve(replace(settings.model, weights=RANDOM, classes=None))
    entry, known_photos = (
        adapted(resized(start, settings, check.sizes[images] if check else None), settings).entry,
        is_known_photos(dataset),
    )
    framed: list[np.ndarray] = []
    for image in rng.permutation(images)[: 2 * _SHOWN]:
        with suppress(ImageError):
            framed += [frame(dataset.read(image), entry.preprocessing)[0]] if len(framed) < _SHOWN else []
    recipe = None
    if settings.mode != "probe":
        recipe = choose_recipe(
            settings,
            images=min(len(images), settings.limit or len(images)),
            known_photos=known_photos,
            size=entry.input_size,
            params=entry.params,
            has_batch_norm=has_batch_norm(build_skeleton(entry)),
        )
        if framed := framed[: len(framed) // 2 * 2]:
            dice = roll_dice(len(framed), recipe.augmentation, rng)
            changed, _ = augment(
                torch.from_numpy(np.stack(framed)), torch.ones(len(framed), 1), dice, recipe.augmentation
            )
            framed = list((255 * changed).round().byte().numpy())
    pictures = [Image.fromarray(each.transpose(1, 2, 0).squeeze()).convert("RGB") for each in framed]
    return Preview(pictures, entry.input_size, known_photos, recipe)
