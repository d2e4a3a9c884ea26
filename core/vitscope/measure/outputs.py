"""Running a model over a dataset. Each image's result is stored as it comes, so nothing is worked out twice."""

import time
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np
from scipy.special import softmax

from vitscope.data.datasets.dataset import Dataset
from vitscope.data.prefetch import in_batches, prefetch
from vitscope.data.shelf import Shelf
from vitscope.engines.engine import Engine, digest
from vitscope.engines.team import ALONE, Team
from vitscope.errors import DatasetError, ImageError, VitscopeError
from vitscope.models.preprocessing import prepare
from vitscope.progress import Progress, Work

TOP = 5
_RECORD = np.dtype([("top", "<i4", TOP), ("probabilities", "<f4", TOP), ("seconds", "<f4")])
_BATCHES_PER_EXCHANGE = 8


@dataclass(eq=False)
class Outputs:
    """It fills while the run goes on, and `done` is set last, so another thread may read it meanwhile."""

    images: np.ndarray
    records: np.ndarray
    """For each image `top`, its five best outputs (-1 beyond the last), their `probabilities`, and `seconds`."""
    done: np.ndarray
    engine: str
    features: np.ndarray | None = None
    errors: dict[int, str] = field(default_factory=dict)
    """By the image's number in the dataset."""
    reused: int = 0
    seconds: float = 0.0
    notes: list[str] = field(default_factory=list)

    @property
    def finished(self) -> int:
        return int(self.done.sum()) + len(self.errors)

    @property
    def images_per_second(self) -> float:
        """With reading and decoding, at the time when each was worked out."""
        done = self.done.copy()
        return float(done.sum() / max(1e-9, self.records["seconds"][done].sum(dtype=float)))


@dataclass(frozen=True)
class _Batch:
    places: list[int]
    records: np.ndarray
    features: np.ndarray
    errors: dict[int, str]


def run_model(
    engine: Engine,
    dataset: Dataset,
    images: np.ndarray,
    *,
    only: Sequence[int] | None = None,
    keep_features: bool = False,
    fresh: bool = False,
    stored_only: bool = False,
    team: Team = ALONE,
) -> Work[Outputs]:
    """Each step's `partial` is the result so far. With `only`, no other output may win."""
    outputs = Outputs(
        images, np.zeros(len(images), _RECORD), np.zeros(len(images), bool), engine.name, notes=list(engine.notes)
    )
    if team.size > 1 and len(set(team.gather(digest(engine.fingerprint, [dataset.names[at] for at in images])))) > 1:
        raise DatasetError("The processes do not all see the same model and the same images.")
    shelf = Shelf(engine.fingerprint if only is None else digest(engine.fingerprint, sorted(only)))
    keys, started = dataset.keys[images], time.perf_counter()
    with shelf:
        if team.leads and not fresh:
            yield from _recall(shelf, keys, outputs, keep_features)
        outputs.reused = int(outputs.done.sum())
        missing = team.gather(np.flatnonzero(~outputs.done))[0][: 0 if stored_only else None]
        if not dataset.store.reads_in_order:  # or the accuracy so far would be that of the first classes
            missing = np.random.default_rng(0).permutation(missing)
        size, finished, last = engine.batch_size, outputs.reused, time.perf_counter()
        batches = list(in_batches(missing.tolist(), size))
        with closing(_computed(engine, dataset, images, batches[team.rank :: team.size], only)) as mine:
            per_round = 1 if team.size == 1 else _BATCHES_PER_EXCHANGE
            for _ in range(0, len(batches), per_round * team.size):
                found: list[_Batch] = []
                for batch in mine:
                    found += [batch] if batch else []
                    if len(found) == per_round:
                        break
                    yield Progress(finished, len(images), "images", outputs)
                found = [batch for each in team.gather(found) for batch in each]
                now, count = time.perf_counter(), sum(len(batch.places) for batch in found)
                for batch in found:
                    batch.records["seconds"] = (now - last) / max(1, count)
                    _take(outputs, batch, keep_features)
                    finished += len(batch.places) + len(batch.errors)
                    if team.leads:
                        for table, rows in (("records", batch.records), ("features", batch.features)):
                            shelf.put(
                                table,
                                {int(keys[at]): row.tobytes() for at, row in zip(batch.places, rows, strict=True)},
                            )
                last, outputs.seconds = now, now - started
                yield Progress(finished, len(images), "images", outputs)
    outputs.seconds = time.perf_counter() - started
    outputs.notes += filter(None, [shelf.problem])
    return outputs


def _recall(shelf: Shelf, keys: np.ndarray, outputs: Outputs, with_features: bool) -> Work[None]:
    for start in range(0, len(keys), 2000):
        places = {key: place for place, key in enumerate(keys[start : start + 2000].tolist(), start)}
        records = {key: value for key, value in shelf.get("records", list(places)) if len(value) == _RECORD.itemsize}
        features = dict(shelf.get("features", list(records))) if with_features else {}
        if found := list(features if with_features else records):
            rows = np.frombuffer(b"".join(records[key] for key in found), _RECORD)
            vectors = np.frombuffer(b"".join(features.values()), "<f4").reshape(len(found), -1)
            _take(outputs, _Batch([places[key] for key in found], rows, vectors, {}), with_features)
        yield Progress(start, len(keys), "images", outputs, "Looking up")


def _take(outputs: Outputs, batch: _Batch, with_features: bool) -> None:
    if with_features and batch.places:
        if outputs.features is None:
            outputs.features = np.zeros((len(outputs.images), batch.features.shape[1]), np.float32)
        outputs.features[batch.places] = batch.features
    outputs.records[batch.places] = batch.records
    outputs.done[batch.places] = True
    if batch.errors:
        outputs.errors = outputs.errors | batch.errors  # a new one, since another thread may be reading the old


def _computed(
    engine: Engine, dataset: Dataset, images: np.ndarray, batches: Sequence[Sequence[int]], only: Sequence[int] | None
) -> Generator[_Batch | None, None, None]:
    """None while the next batch is still being decoded."""
    model = engine.model

    def decode(place: int) -> np.ndarray:
        return prepare(dataset.read(images[place]), model.preprocessing).pixels

    with closing(prefetch(batches, decode)) as decoded:
        for batch in decoded:
            if not batch:
                yield None
                continue
            errors = {int(images[place]): str(found) for place, found in batch if isinstance(found, ImageError)}
            readable = {int(place): found for place, found in batch if not isinstance(found, ImageError)}
            records, features = np.zeros(len(readable), _RECORD), np.empty((0, 0), np.float32)
            if readable:
                logits, features = engine.run(np.stack(list(readable.values())))
                if not np.isfinite(logits).all():
                    raise VitscopeError(f"{model.title} gives numbers that are not finite. Its weights may be damaged.")
                records["top"] = -1
                if model.labels:
                    _rank(logits, records, np.arange(logits.shape[1]) if only is None else np.unique(only))
            yield _Batch(list(readable), records, features.astype("<f4"), errors)


def _rank(logits: np.ndarray, records: np.ndarray, allowed: np.ndarray) -> None:
    probabilities = softmax(logits[:, allowed], axis=1)
    best = np.argsort(-logits[:, allowed], axis=1, kind="stable")[:, :TOP]
    records["top"][:, : best.shape[1]] = allowed[best]
    records["probabilities"][:, : best.shape[1]] = np.take_along_axis(probabilities, best, axis=1)
