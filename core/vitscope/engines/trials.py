"""The child's side of Fast and of the benchmark: build each engine, time it, and check it against float32."""

from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from vitscope.data.prefetch import in_batches
from vitscope.engines.cache import Cache
from vitscope.engines.child import first_line
from vitscope.engines.engine import Engine
from vitscope.engines.kinds import EXACT, Kind, kinds_for, saturates_int8
from vitscope.engines.samples import bundled_examples
from vitscope.engines.timing import time_engine
from vitscope.files import replacing
from vitscope.models.model import Model
from vitscope.models.preprocessing import normalise
from vitscope.progress import Progress, Work, as_part

LEAST_AGREEMENT = 0.95
ALIKE_FEATURES = 0.98
"""The cosine from which two images' features agree, in a model without classes."""
_CALIBRATION_IMAGES = 32


class Bench:
    def __init__(self, model: Model, merge: int, folder: str) -> None:
        self.model, self.merge, self.cache = model, merge, Cache(Path(folder))
        self.examples = normalise(bundled_examples(model.preprocessing, _CALIBRATION_IMAGES), model.preprocessing)

    @cached_property
    def _graph(self) -> Any:
        """Or the error, so that a second kind does not try again."""
        from vitscope.engines.conversion import to_onnx

        try:
            return to_onnx(self.model, self.merge, portable=False)
        except Exception as error:
            return error

    def open(self, kind: Kind) -> Work[Engine]:
        if not self.cache.is_ready(kind):
            yield Progress(0, stage=f"Converting to ONNX, {kind.precision}")
            from vitscope.engines.conversion import write_graph

            if isinstance(self._graph, Exception):
                raise self._graph
            with replacing(self.cache.graph(kind), make_folder=True) as draft:
                write_graph(
                    self._graph,
                    draft,
                    self.model,
                    self.examples if kind.precision == "int8" else None,
                    narrow=saturates_int8(),
                )
            self.cache.seal(kind)
        return kind.open(self.model, self.merge, self.cache.folder)

    def discard(self, keeping: Kind | None) -> None:
        """A float32 graph is as large as the weights, and is quickly made again."""
        if keeping != (large := Kind("onnx", "fp32")):
            self.cache.graph(large).unlink(missing_ok=True)


def outputs_of(engine: Engine, framed: np.ndarray, stage: str, *, features: bool = False) -> Work[np.ndarray]:
    rows = []
    for batch in in_batches(framed, engine.batch_size):
        rows.append(engine.run(normalise(batch, engine.model.preprocessing))[features])
        yield Progress(sum(map(len, rows)), len(framed), "images", stage=stage)
    return np.concatenate(rows)


def agreement(found: np.ndarray, exact: np.ndarray, *, has_classes: bool) -> float:
    """The share of the images with the same top class, or with features that are alike."""
    if not np.isfinite(found).all():
        return 0.0
    if has_classes:
        return float((found.argmax(axis=1) == exact.argmax(axis=1)).mean())
    return float((cosines(found, exact) >= ALIKE_FEATURES).mean())


def cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    return np.asarray((first * second).sum(axis=1) / lengths.clip(min=1e-30))


def choose_engine(model: Model, sample: np.ndarray, merge: int, folder: str, key: str, features: bool) -> Work[None]:
    """Leaves its verdict in the cache, under `key`."""
    bench, notes, seconds = Bench(model, merge, folder), [], {}
    for kind in kinds_for(model.device):
        try:
            if (known := bench.cache.get(f"{kind.key}-seconds")) is None:
                engine = yield from bench.open(kind)
                timing = time_engine(engine, bench.examples, engine.batch_size, seconds=1, fewest=2)
                known = (yield from as_part(timing, Progress(0, stage=f"Timing {engine.name}"))).low
                bench.cache.set(f"{kind.key}-seconds", known)
            seconds[kind] = known
        except Exception as error:
            if kind == EXACT:
                raise
            notes.append(f"{kind.key} cannot be used ({first_line(error)}).")
    exact, chosen, share = None, EXACT, 1.0
    for kind in sorted((kind for kind in seconds if seconds[kind] < 0.9 * seconds[EXACT]), key=seconds.__getitem__):
        if exact is None:
            exact = yield from outputs_of(
                (yield from bench.open(EXACT)), sample, "Running the sample in fp32", features=features
            )
        engine = yield from bench.open(kind)
        outputs = yield from outputs_of(engine, sample, f"Checking {engine.name}", features=features)
        found = agreement(outputs, exact, has_classes=bool(model.labels) and not features)
        if found >= LEAST_AGREEMENT:
            chosen, share = kind, found
            break
        notes.append(f"{engine.name} agrees with fp32 on only {found:.1%} of {len(sample)} images, and is not used.")
    bench.discard(keeping=chosen)
    figures = {"agreement": share, "images": len(sample), "speed_up": seconds[EXACT] / seconds[chosen]}
    bench.cache.set(key, {"kind": asdict(chosen), "notes": notes, **figures})


def time_engines(
    model: Model, _: None, merge: int, folder: str, keys: list[str], seconds: float
) -> Work[list[dict[str, Any]]]:
    bench, rows = Bench(model, merge, folder), []
    kinds = [kind for kind in kinds_for(model.device) if not keys or kind.key in keys]
    for done, kind in enumerate(kinds):
        try:
            engine = yield from bench.open(kind)
            step, row = (
                Progress(done, len(kinds), stage=f"Timing {engine.name}"),
                {"engine": engine.name, "batch": engine.batch_size},
            )
            for name, batch in (("latency", 1), ("throughput", engine.batch_size)):
                row[name] = asdict(
                    (yield from as_part(time_engine(engine, bench.examples, batch, seconds=seconds, fewest=5), step))
                )
        except Exception as error:
            row = {"engine": kind.key, "error": first_line(error)}
        rows.append(row)
    bench.discard(keeping=None)
    return rows
