"""Classifying files: decoding runs ahead of the model, and a bad file does not stop the others."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from vitscope.catalog.classes import Label
from vitscope.data.images import read_image
from vitscope.errors import ImageError
from vitscope.files import write_csv
from vitscope.models.preprocessing import Prepared, prepare
from vitscope.progress import Progress, Work

if TYPE_CHECKING:
    from vitscope.models.model import Model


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


def top_predictions(probabilities: np.ndarray, labels: Sequence[Label], count: int = 5) -> tuple[Prediction, ...]:
    best = np.argsort(-probabilities, kind="stable")[:count]
    return tuple(Prediction(int(index), labels[index].name, float(probabilities[index])) for index in best)


def classify_files(model: Model, paths: Sequence[Path], *, top: int = 5, batch_size: int = 8) -> Work[list[FileResult]]:
    """Each step's `partial` holds the results that it added, in the order of `paths`."""
    model.require_classes()

    def decode(path: Path) -> tuple[Prepared, str | None] | ImageError:
        try:
            image = read_image(path)
        except ImageError as error:
            return error
        return prepare(image, model.preprocessing), image.info.get("note")

    results: list[FileResult] = []
    remaining = iter(paths)
    ahead: deque[tuple[Path, Future[tuple[Prepared, str | None] | ImageError]]] = deque()
    pool = ThreadPoolExecutor(2, thread_name_prefix="vitscope-decode")
    try:
        while len(results) < len(paths):
            ahead.extend((path, pool.submit(decode, path)) for path in islice(remaining, 2 * batch_size - len(ahead)))
            # A short wait, so that a slow file does not keep other jobs from the device.
            if wait([future for _, future in islice(ahead, batch_size)], timeout=0.02).not_done:
                yield Progress(len(results), len(paths), "images", [])
                continue
            taken = [ahead.popleft() for _ in range(min(batch_size, len(ahead)))]
            batch = [(path, future.result()) for path, future in taken]
            readable = [decoded[0] for _, decoded in batch if not isinstance(decoded, ImageError)]
            rows = iter(model.probabilities(readable) if readable else ())
            added = [
                FileResult(path, error=str(decoded))
                if isinstance(decoded, ImageError)
                else FileResult(path, top_predictions(next(rows), model.labels, top), note=decoded[1])
                for path, decoded in batch
            ]
            results += added
            yield Progress(len(results), len(paths), "images", added)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return results


def write_predictions(path: Path, results: Sequence[FileResult], model_title: str) -> None:
    """One row per image: its best classes side by side, or why it could not be read."""
    ranks = max((len(result.predictions) for result in results), default=0)
    header = [f"{column}_{rank + 1}" for rank in range(ranks) for column in ("label", "index", "probability")]

    def row(result: FileResult) -> list[object]:
        cells = [cell for item in result.predictions for cell in (item.label, item.index, round(item.probability, 6))]
        return [str(result.path), model_title, *(cells or [""] * len(header)), result.error or ""]

    write_csv(path, ["path", "model", *header, "error"], map(row, results))
