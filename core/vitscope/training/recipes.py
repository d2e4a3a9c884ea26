"""Every value of a training, from the settings, the data and the network. Imports no torch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from vitscope.catalog.classes import KNOWN_LISTS, known_labels
from vitscope.catalog.sizes import Size, sides
from vitscope.data.dataset import Dataset
from vitscope.data.sources.survey_sets import SURVEY_SETS
from vitscope.training.settings import TrainSettings

_SMALL_NETWORK = 2_000_000
_SMALL_IMAGE = 64
_DETECTOR_STEPS = 600


@dataclass(frozen=True)
class Augmentation:
    flips: bool = False
    smallest_crop: float = 1.0
    """It is a share of the image's area."""
    shift: int = 0
    """It is in pixels. Small images are moved instead of cropped."""
    warp: float = 0.0
    """It sets how far the inside of an image is magnified and moved. Its edges stay, so nothing is hidden."""
    jitter: float = 0.0
    """It applies to brightness and contrast."""
    rand_augment: bool = False
    mixup: float = 0.0
    cutmix: float = 0.0
    """Both are the α of their beta distribution."""
    erasing: float = 0.0


@dataclass(frozen=True)
class Recipe:
    epochs: int
    batch_size: int
    learning_rate: float
    warm_up: float
    """It is a share of all steps."""
    augmentation: Augmentation
    weight_decay: float = 0.05
    layer_decay: float = 1.0
    head_rate: float = 1.0
    """It is the learning rate of the new classifier, as a multiple of the others'."""
    smoothing: float = 0.1
    drop_path: float = 0.0
    repeats: int = 1
    """It sets DeiT's repeated augmentation."""
    optimiser: Literal["adamw", "muon"] = "adamw"


def is_known_photos(dataset: Dataset) -> bool:
    """Say whether a mirror image, or a part, is known to show the same class."""
    known = {spelling for name in KNOWN_LISTS for label in known_labels(name) for spelling in label.spellings}
    names = [name.replace("_", " ").casefold() for name in dataset.classes]
    is_listed = len(names) >= 10 and sum(name.split(",")[0] in known for name in names) > 0.9 * len(names)
    return is_listed or dataset.kind in {each.title for each in SURVEY_SETS.values()}


def choose_recipe(
    settings: TrainSettings,
    *,
    images: int,
    known_photos: bool,
    size: Size,
    params: int,
    has_batch_norm: bool,
    is_convolutional: bool = False,
) -> Recipe:
    flips, crops = (known_photos if switch is None else switch for switch in (settings.flips, settings.crops))
    batch = settings.batch_size or _first_fitting(images, ((100, 8), (2000, 16), (10_000, 32), (100_000, 64)), 256)
    batch = max(2, min(batch, images) // 2 * 2)  # images are mixed in pairs
    light = Augmentation(
        flips,
        smallest_crop=0.5 if crops and max(sides(size)) > _SMALL_IMAGE else 1.0,
        shift=max(1, min(sides(size)) // 8) if crops and max(sides(size)) <= _SMALL_IMAGE else 0,
        warp=0.0 if crops else 0.3,
        jitter=0.0 if known_photos else 0.15,
    )
    if settings.mode == "finetune":
        # Batch norm makes a CNN's weights free of scale, and they take far larger steps than a transformer's.
        rate = (5e-4 if has_batch_norm else 3e-5) * math.sqrt(batch / 16)
        epochs = settings.epochs or min(20, max(3, round((2400 if has_batch_norm else 1200) / images)))
        head_rate = 20.0 if has_batch_norm else 30.0
        if settings.freeze:  # FPT's 1e-3 is for new layers. It would undo the trained input layer
            rate, head_rate = 1e-4, 10.0
        return Recipe(epochs, batch, settings.learning_rate or rate, 0.1, light, layer_decay=0.85, head_rate=head_rate)
    epochs = settings.epochs or _first_fitting(images, ((5000, 100), (500_000, 50)), 300)
    warm_up = min(0.1, 5 / epochs)
    is_small = params < _SMALL_NETWORK
    if is_small and not is_convolutional:  # in a short run a CNN learns more with AdamW
        # With AdamW, the rate that suits other mixers costs attention ten points. With Muon one rate suits both.
        rate = settings.learning_rate or 5e-3 * math.sqrt(min(batch, 128) / 32)
        return Recipe(epochs, batch, rate, warm_up, light, optimiser="muon")
    # DeiT's rate is 5e-4 at a batch of 512. With small batches the square root holds better than its linear rule.
    rate = 5e-4 * max(batch / 512, math.sqrt(batch / 512)) * (16 if is_small else 2 if images < 500_000 else 1)
    if is_small or epochs < 100:  # DeiT's regularisation would leave it underfitted
        return Recipe(epochs, batch, settings.learning_rate or rate, warm_up, light, drop_path=0.0 if is_small else 0.1)
    blends = "mixing" not in settings.patch_losses  # which needs each patch to come from one image
    strong = Augmentation(
        flips,
        smallest_crop=0.08 if light.smallest_crop < 1 else 1.0,
        shift=light.shift,
        warp=light.warp,
        jitter=0.0 if crops else 0.3,
        rand_augment=crops,
        mixup=0.8 if blends else 0.0,
        cutmix=1.0 if crops and blends else 0.0,
        erasing=0.25 if crops else 0.0,
    )
    repeats = 3 if epochs >= 300 and batch >= 256 else 1
    return Recipe(epochs, batch, settings.learning_rate or rate, warm_up, strong, drop_path=0.1, repeats=repeats)


def detector_recipe(settings: TrainSettings, images: int) -> Recipe | None:
    """Give the recipe of a detector's reconstruction network. Quick mode has none."""
    if settings.mode == "probe":
        return None
    batch = settings.batch_size or 8
    epochs = settings.epochs or min(100, max(10, round(_DETECTOR_STEPS * batch / max(1, images))))
    return Recipe(epochs, batch, settings.learning_rate or 3e-3, 0.05, Augmentation(), weight_decay=0.01, smoothing=0.0)


def _first_fitting(images: int, steps: Sequence[tuple[int, int]], otherwise: int) -> int:
    return next((value for below, value in steps if images < below), otherwise)


def rate_factor(step: int, steps: int, warm_up: float) -> float:
    """Warm up along a straight line, and decay along half a cosine."""
    rising = max(1, round(warm_up * steps))
    return (
        (step + 1) / rising
        if step < rising
        else (1 + math.cos(math.pi * (step + 1 - rising) / (steps + 1 - rising))) / 2
    )
