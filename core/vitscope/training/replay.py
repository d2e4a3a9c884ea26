"""Where the model looks in a few validation images, kept for each epoch. Reading it needs no torch."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from vitscope.data.images import read_image
from vitscope.errors import VitscopeError
from vitscope.explain.heatmap import Heatmap
from vitscope.files import replacing
from vitscope.models.preprocessing import Box

_FOLDER = "attention"


@dataclass(frozen=True)
class Glance:
    """At one image, after one epoch."""

    method: str
    values: list[list[float]]
    truth: str
    guess: str
    probability: float

    def heatmap(self, image: Image.Image) -> Heatmap:
        return Heatmap(np.array(self.values, np.float32), Box(0, 0, *image.size), image.size, self.method, "")


@dataclass(frozen=True)
class Replay:
    images: list[Image.Image]
    epochs: dict[int, list[Glance]]


def write_glances(run: Path, epoch: int, images: list[Image.Image], glances: list[Glance]) -> None:
    for number, image in enumerate(images):
        if not (path := run / _FOLDER / f"image-{number}.png").exists():
            with replacing(path, make_folder=True) as draft:
                image.save(draft)
    with replacing(run / _FOLDER / f"epoch-{epoch}.json") as draft:
        draft.write_text(json.dumps([vars(glance) for glance in glances]), encoding="utf-8")


def read_replay(run: Path) -> Replay:
    """What is missing or damaged is left out: nothing else depends on it."""
    replay = Replay([], {})
    with suppress(VitscopeError):
        replay.images.extend(read_image(path) for path in sorted((run / _FOLDER).glob("image-?.png")))
    for path in (run / _FOLDER).glob("epoch-*.json"):
        with suppress(OSError, ValueError, TypeError):
            replay.epochs[int(path.stem.partition("-")[2])] = [Glance(**each) for each in json.loads(path.read_bytes())]
    return Replay(replay.images, dict(sorted(replay.epochs.items())))
