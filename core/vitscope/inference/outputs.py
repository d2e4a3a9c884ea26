"""Running a model over a dataset. Each image's result is stored as it comes, so nothing is worked out twice."""

import time
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from vitscope.data.dataset import Dataset
from vitscope.data.first_release import result_keys
from vitscope.data.prefetch import in_batches, prefetch
from vitscope.data.result_cache import ResultCache
from vitscope.errors import DatasetError, ImageError, VitscopeError
from vitscope.hashing import digest
from vitscope.inference.checked_outputs import Checked, CheckedOutputs
from vitscope.inference.distributed import SINGLE_PROCESS, ProcessGroup
from vitscope.inference.engine import Engine
from vitscope.inference.records import Outputs, RecordFormat
from vitscope.inference.samples import sampled_places
from vitscope.inference.shapes import by_shape
from vitscope.models.model import Model
from vitscope.models.preprocessing import prepare
from vitscope.progress import Progress, Work

_BATCHES_PER_EXCHANGE = 8
_MOST_CHECKED_BYTES = 2**17


@dataclass(frozen=True)
class _Batch:
    places: list[int]
    records: np.ndarray
    features: np.ndarray
    errors: dict[int, str]
    logits: np.ndarray | None = None
    """They are the model's whole outputs, whether or not the format keeps them."""


def run_model(
    engine: Engine,
    dataset: Dataset,
    images: np.ndarray,
    record_format: RecordFormat,
    *,
    keep_features: bool = False,
    fresh: bool = False,
    stored_only: bool = False,
    given: Outputs | None = None,
    process_group: ProcessGroup = SINGLE_PROCESS,
) -> Work[Outputs]:
    """Each step's `partial` is the result so far."""
    outputs = Outputs.empty(images, record_format, engine.name)
    outputs.notes += engine.notes
    if (
        process_group.size > 1
        and len(set(process_group.gather(digest(engine.fingerprint, [dataset.names[at] for at in images])))) > 1
    ):
        raise DatasetError("The processes do not all see the same model and the same images.")
    variant = record_format.variant
    of_tower = engine.tower_fingerprint
    cache = ResultCache(of_tower or (engine.fingerprint if variant is None else digest(engine.fingerprint, variant)))
    keys, started = dataset.keys[images], time.perf_counter()
    # Fast's check runs some of a job's images. An exact job keeps outputs for it, and a fast job reuses its own.
    checked_keys = _checked_keys(engine.model, dataset, images)
    with cache, CheckedOutputs(engine) as checked:
        if process_group.is_main:
            for places in in_batches(np.arange(len(images)), 500):
                keys[places] = result_keys(cache, dataset, images[places])
                yield Progress(0, len(images), "images", outputs, "Looking up")
        if process_group.is_main and not fresh:
            if of_tower:
                yield from _classify_cached(cache, keys, outputs, keep_features, engine, record_format)
            else:
                yield from _read_cached(cache, keys, outputs, keep_features)
            if not engine.is_exact and (batch := _from_checks(checked, checked_keys, outputs, record_format)):
                _add_batch(outputs, batch, keep_features)
                _store_batch(cache, keys, batch, record_format, without_classes=bool(of_tower))
        if given is not None:  # they take the place of the model's own, and are not stored
            outputs.records[given.done] = given.records[given.done]
            if outputs.logits is not None:
                outputs.logits[given.done] = np.nan
            outputs.done |= given.done
        outputs.reused = int(outputs.done.sum())
        missing = process_group.gather(np.flatnonzero(~outputs.done))[0][: 0 if stored_only else None]
        if not dataset.store.reads_in_order:  # or the accuracy so far would be that of the first classes
            missing = np.random.default_rng(0).permutation(missing)
        size, finished, last = engine.batch_size, outputs.reused, time.perf_counter()
        batches = list(in_batches(missing.tolist(), size))
        with closing(
            _computed(engine, dataset, images, batches[process_group.rank :: process_group.size], record_format)
        ) as mine:
            per_round = 1 if process_group.size == 1 else _BATCHES_PER_EXCHANGE
            for _ in range(0, len(batches), per_round * process_group.size):
                found: list[_Batch] = []
                for batch in mine:
                    found += [batch] if batch else []
                    if len(found) == per_round:
                        break
                    yield Progress(finished, len(images), "images", outputs)
                found = [batch for each in process_group.gather(found) for batch in each]
                now, count = time.perf_counter(), sum(len(batch.places) for batch in found)
                for batch in found:
                    batch.records["seconds"] = (now - last) / max(1, count)
                    _add_batch(outputs, batch, keep_features)
                    finished += len(batch.places) + len(batch.errors)
                    if process_group.is_main:
                        _store_batch(cache, keys, batch, record_format, without_classes=bool(of_tower))
                        if engine.is_exact:
                            _keep_for_checks(checked, checked_keys, batch)
                last, outputs.seconds = now, now - started
                yield Progress(finished, len(images), "images", outputs)
    outputs.seconds = time.perf_counter() - started
    outputs.notes += filter(None, [cache.problem])
    return outputs


def _checked_keys(model: Model, dataset: Dataset, images: np.ndarray) -> dict[int, int]:
    """Give the keys of the images that Fast's check would run as this job does, by their places."""
    if not model.entry.has_torch_network or model.preprocessing.keeps_shape:
        return {}
    places = sampled_places(len(images))
    return dict(zip(places.tolist(), dataset.keys[images[places]].tolist(), strict=True))


def _from_checks(
    checked: CheckedOutputs, keys: dict[int, int], outputs: Outputs, record_format: RecordFormat
) -> _Batch | None:
    """Give those outputs of a check that the job still lacks."""
    wanted = {place: key for place, key in keys.items() if not outputs.done[place]}
    kept = checked.get([*wanted.values()])
    found = {place: kept[key] for place, key in wanted.items() if key in kept}
    if not found:
        return None
    logits, features, seconds = map(np.stack, zip(*found.values(), strict=True))
    records = record_format.encode(logits)
    records["seconds"] = seconds
    return _Batch(list(found), records, features, {}, logits)


def _keep_for_checks(checked: CheckedOutputs, keys: dict[int, int], batch: _Batch) -> None:
    if batch.logits is None or batch.logits[0].nbytes + batch.features[0].nbytes > _MOST_CHECKED_BYTES:
        return
    for place, *outputs in zip(batch.places, batch.logits, batch.features, batch.records["seconds"], strict=True):
        if place in keys:
            checked.put(keys[place], Checked(*outputs))


def _store_batch(
    cache: ResultCache, keys: np.ndarray, batch: _Batch, record_format: RecordFormat, *, without_classes: bool
) -> None:
    records = batch.records["seconds"] if without_classes else batch.records
    logits = batch.logits if record_format.logits and not without_classes else None
    for table, rows in (("records", records), ("features", batch.features), ("logits", logits)):
        if rows is not None:
            cache.put(table, {int(keys[at]): row.tobytes() for at, row in zip(batch.places, rows, strict=True)})


def _read_cached(cache: ResultCache, keys: np.ndarray, outputs: Outputs, with_features: bool) -> Work[None]:
    for start in range(0, len(keys), 2000):
        places = {key: place for place, key in enumerate(keys[start : start + 2000].tolist(), start)}
        records = {
            key: value for key, value in cache.get("records", list(places)) if len(value) == outputs.records.itemsize
        }
        features = dict(cache.get("features", list(records))) if with_features else {}
        if outputs.logits is not None:
            for key, value in cache.get("logits", list(records)):
                if len(value) == outputs.logits[0].nbytes:
                    outputs.logits[places[key]] = np.frombuffer(value, "<f4")
        if found := list(features if with_features else records):
            rows = np.frombuffer(b"".join(records[key] for key in found), outputs.records.dtype)
            vectors = np.frombuffer(b"".join(features.values()), "<f4").reshape(len(found), -1)
            _add_batch(outputs, _Batch([places[key] for key in found], rows, vectors, {}), with_features)
        yield Progress(start, len(keys), "images", outputs, "Looking up")


def _classify_cached(
    cache: ResultCache,
    keys: np.ndarray,
    outputs: Outputs,
    with_features: bool,
    engine: Engine,
    record_format: RecordFormat,
) -> Work[None]:
    for start in range(0, len(keys), 2000):
        places = {key: place for place, key in enumerate(keys[start : start + 2000].tolist(), start)}
        seconds = dict(cache.get("records", list(places)))
        if features := dict(cache.get("features", list(seconds))):
            vectors = np.frombuffer(bytearray().join(features.values()), "<f4").reshape(len(features), -1)
            logits = engine.classify(vectors)
            records = record_format.encode(logits)
            records["seconds"] = np.frombuffer(b"".join(seconds[key] for key in features), "<f4")
            batch = _Batch([places[key] for key in features], records, vectors, {}, logits)
            _add_batch(outputs, batch, with_features)
        yield Progress(start, len(keys), "images", outputs, "Looking up")


def _add_batch(outputs: Outputs, batch: _Batch, with_features: bool) -> None:
    if with_features and batch.places:
        if outputs.features is None:
            outputs.features = np.zeros((len(outputs.images), batch.features.shape[1]), np.float32)
        outputs.features[batch.places] = batch.features
    if outputs.logits is not None and batch.logits is not None:
        outputs.logits[batch.places] = batch.logits
    outputs.records[batch.places] = batch.records
    outputs.done[batch.places] = True
    if batch.errors:
        outputs.errors = outputs.errors | batch.errors  # a new one, since another thread may be reading the old


def _computed(
    engine: Engine, dataset: Dataset, images: np.ndarray, batches: Sequence[Sequence[int]], record_format: RecordFormat
) -> Generator[_Batch | None, None, None]:
    """Yield each batch's results, or None while the next batch is still being decoded."""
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
            records, features = np.zeros(0, record_format.dtype), np.empty((0, 0), np.float32)
            kept = None
            if readable:
                logits, features = by_shape(engine.run, list(readable.values()))
                if not np.isfinite(logits).all():
                    raise VitscopeError(f"{model.title} gives numbers that are not finite. Its weights may be damaged.")
                records, kept = record_format.encode(logits), logits.astype("<f4")
            yield _Batch(list(readable), records, features.astype("<f4"), errors, kept)
