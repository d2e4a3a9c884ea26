"""Classifying files: decoding runs ahead of the model, and a bad file does not stop the others."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from vitscope.catalog.classes import Label
from vitscope.data.images import read_image
from vitscope.data.prefetch import in_batches, prefetch
from vitscope.errors import ImageError
from vitscope.files import write_csv
from vitscope.models.preprocessing import prepare
from vitscope.progress import Progress, Work

if TYPE_CHECKING:
    from vitscope.engines.engine import Engine


@dataclass(frozen=True, slots=True)
class Prediction:
    index: int
    label: str
    probability: float


@dataclass(frozen=True, slots=True)
class FileResult:
    path: Path
    predictions: tuple[Prediction, ...] = ()
    error: str | None = None
    note: str | None = None
    engine: str = ""


def top_predictions(probabilities: np.ndarray, labels: Sequence[Label], count: int = 5) -> tuple[Prediction, ...]:
    best = np.argsort(-probabilities, kind="stable")[:count]
    return tuple(Prediction(int(index), labels[index].name, float(probabilities[index])) for index in best)


def classify_files(
    engine: Engine, paths: Sequence[Path], *, top: int = 5, batch_size: int = 0
) -> Work[list[FileResult]]:
    """Each step's `partial` holds the results that it added, in the order of `paths`."""
    model = engine.model
    model.require_classes()

    def decode(path: Path) -> tuple[np.ndarray, str | None]:
        image = read_image(path)
        return prepare(image, model.preprocessing).pixels, image.info.get("note")

    results: list[FileResult] = []
    with closing(prefetch(in_batches(paths, batch_size or engine.batch_size), decode)) as batches:
        for batch in batches:
            readable = [decoded[0] for _, decoded in batch if not isinstance(decoded, ImageError)]
            logits = engine.run(np.stack(readable))[0] if readable else np.zeros((0, 1))
            odds = np.exp(logits - logits.max(axis=1, keepdims=True))
            rows = iter(odds / odds.sum(axis=1, keepdims=True))
            added = [
                FileResult(path, error=str(decoded))
                if isinstance(decoded, ImageError)
                else FileResult(
                    path, top_predictions(next(rows), model.labels, top), note=decoded[1], engine=engine.name
                )
                for path, decoded in batch
            ]
            results += added
            yield Progress(len(results), len(paths), "images", added)
    return results


def write_predictions(path: Path, results: Sequence[FileResult], model_title: str) -> None:
    """One row per image: its best classes side by side, or why it could not be read."""
    ranks = max((len(result.predictions) for result in results), default=0)
    header = [f"{column}_{rank + 1}" for rank in range(ranks) for column in ("label", "index", "probability")]

    def row(result: FileResult) -> list[object]:
        cells = [cell for item in result.predictions for cell in (item.label, item.index, round(item.probability, 6))]
        return [str(result.path), model_title, *(cells or [""] * len(header)), result.error or "", result.engine]

    write_csv(path, ["path", "model", *header, "error", "engine"], map(row, results))
