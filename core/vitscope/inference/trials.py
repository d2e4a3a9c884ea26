"""The child's side of Fast and of the benchmark: build each engine, time it, and check it against float32."""

import math
import time
from dataclasses import asdict
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from vitscope.architectures.traits import is_convolutional
from vitscope.data.prefetch import in_batches
from vitscope.files import replacing
from vitscope.inference import conversion
from vitscope.inference.agreement import LEAST_AGREEMENT, Agreement, alike_features, share_agreeing
from vitscope.inference.cache import ENGINE_KIND, Cache
from vitscope.inference.checked_outputs import Checked, CheckedOutputs
from vitscope.inference.child import first_line
from vitscope.inference.engine import Engine
from vitscope.inference.kinds import EXACT, EngineKind, kinds_for, saturates_int8
from vitscope.inference.samples import bundled_examples
from vitscope.inference.timing import time_engine
from vitscope.models.model import Model
from vitscope.models.preprocessing import normalise
from vitscope.progress import Progress, Work, as_part

_CALIBRATION_IMAGES, _CALIBRATION_SIDE = 32, 256
_LARGE, _INT8, _BY_TOKEN = (EngineKind("onnx", each) for each in ("fp32", "int8", "int8 by token"))
_CLEAR_WIN, _LEAST_GAIN = 0.6, 0.9
"""Both are shares of the exact engine's time."""


class EngineBuilder:
    def __init__(self, model: Model, merge: int, folder: str) -> None:
        self.model, self.merge, self.cache = model, merge, Cache(Path(folder))
        # A larger image gives a convolution's range more values, so fewer are needed.
        share = min(1, _CALIBRATION_SIDE**2 / math.prod(model.preprocessing.for_image().input_shape[1:]))
        framed = bundled_examples(model.preprocessing, max(4, round(share * _CALIBRATION_IMAGES)))
        self.examples = normalise(framed, model.preprocessing)
        self._loaded: dict[EngineKind, Engine] = {}

    @cached_property
    def _graph(self) -> Any:
        """Give the graph or else its error, so that a second kind does not try again."""
        try:
            return conversion.to_onnx(self.model, self.merge, portable=False)
        except Exception as error:
            return error

    def open(self, kind: EngineKind) -> Work[Engine]:
        """The last ONNX engine stays loaded, since the one that was just timed is most often checked next."""
        if kind.runtime != "onnx":
            return kind.open(self.model, self.merge, self.cache.folder)
        if kind in self._loaded:
            return self._loaded[kind]
        self._loaded.clear()
        if not self.cache.is_ready(kind):
            yield Progress(0, stage=f"Converting to ONNX, {kind.precision}")
            if isinstance(self._graph, Exception):
                raise self._graph
            with replacing(self.cache.graph(kind), make_folder=True) as draft:
                conversion.write_graph(
                    self._graph,
                    draft,
                    self.model,
                    self.examples if kind in (_INT8, _BY_TOKEN) else None,
                    narrow=saturates_int8(),
                    by_token=kind == _BY_TOKEN,
                )
            self.cache.seal(kind)
        self._loaded[kind] = kind.open(self.model, self.merge, self.cache.folder)
        return self._loaded[kind]

    def discard(self, keeping: EngineKind | None) -> None:
        """Delete an unused float32 graph, which is as large as the weights and is quickly made again."""
        if keeping != _LARGE:
            self.cache.graph(_LARGE).unlink(missing_ok=True)


def _checked_outputs(
    engine: Engine, sample: np.ndarray, keys: list[int], reading_seconds: float, *, features: bool
) -> Work[np.ndarray]:
    """Run only those images that no earlier check or job has run through this engine."""
    with CheckedOutputs(engine) as kept:
        known = kept.get(keys)
        for places in in_batches([place for place, key in enumerate(keys) if key not in known], engine.batch_size):
            started = time.perf_counter()
            rows = engine.run(normalise(sample[places], engine.model.preprocessing))
            seconds = reading_seconds + (time.perf_counter() - started) / len(places)
            for place, logits, vector in zip(places, *rows, strict=True):
                known[keys[place]] = Checked(logits, vector, seconds)
                kept.put(keys[place], known[keys[place]])
            yield Progress(len(known), len(keys), "images", stage=f"Checking {engine.name}")
    return np.stack([known[key].features if features else known[key].logits for key in keys])


def _timed(builder: EngineBuilder, kinds: list[EngineKind], notes: list[str]) -> Work[dict[EngineKind, float]]:
    seconds = {}
    for kind in kinds:
        try:
            if (known := builder.cache.get(f"{kind.key}-seconds")) is None:
                engine = yield from builder.open(kind)
                timing = time_engine(engine, builder.examples, engine.timed_batch_size, seconds=1, fewest=1)
                known = (yield from as_part(timing, Progress(0, stage=f"Timing {engine.name}"))).low
                builder.cache.set(f"{kind.key}-seconds", known)
            seconds[kind] = known
        except Exception as error:
            if kind == EXACT:
                raise
            notes.append(f"{kind.key} cannot be used ({first_line(error)}).")
    return seconds


def choose_engine(
    model: Model,
    sample: np.ndarray,
    image_keys: list[int],
    reading_seconds: float,
    merge: int,
    folder: str,
    key: str,
    agreement: Agreement | None,
) -> Work[None]:
    """Choose an engine, and leave the verdict in the cache under `key`.

    `reading_seconds` is the time that one image took to read. A job that reuses an output counts it in its speed.
    """
    checked = partial(_checked_outputs, sample=sample, keys=image_keys, reading_seconds=reading_seconds)
    builder, kinds, features = EngineBuilder(model, merge, folder), kinds_for(model.device), agreement is None
    notes, chosen, share = list[str](), EXACT, 1.0
    # A float32 graph is as large as the weights and gains little on a CPU, so it is built only where it might win.
    waiting = [kind for kind in kinds if kind == _LARGE and model.device.type == "cpu"]
    seconds = yield from _timed(builder, [kind for kind in kinds if kind not in waiting], notes)
    refused: set[EngineKind] = set()
    while True:
        kind = min((each for each in seconds if each not in refused), key=seconds.__getitem__)
        if waiting and seconds[kind] > _CLEAR_WIN * seconds[EXACT]:
            seconds |= yield from _timed(builder, [waiting.pop()], notes)
            continue
        if seconds[kind] >= _LEAST_GAIN * seconds[EXACT]:
            break
        exact = yield from checked((yield from builder.open(EXACT)), features=features)
        engine = yield from builder.open(kind)
        outputs = yield from checked(engine, features=features)
        if (found := share_agreeing(agreement or alike_features, outputs, exact)) >= LEAST_AGREEMENT:
            chosen, share = kind, found
            break
        refused.add(kind)
        notes.append(f"{engine.name} agrees with fp32 on only {found:.1%} of {len(sample)} images, and is not used.")
        # Rounding by token is slower than int8, so it can win only where int8 was well ahead.
        is_ahead = seconds[kind] < _LEAST_GAIN * min(seconds[each] for each in seconds.keys() - refused)
        if kind == _INT8 and is_ahead and not is_convolutional(model.network):
            seconds |= yield from _timed(builder, [_BY_TOKEN], notes)
    builder.discard(keeping=chosen)
    figures = {"agreement": share, "images": len(sample), "speed_up": seconds[EXACT] / seconds[chosen]}
    builder.cache.set(key, {"kind": ENGINE_KIND.write(chosen), "notes": notes, **figures})


def time_engines(
    model: Model, _: None, merge: int, folder: str, keys: list[str], seconds: float
) -> Work[list[dict[str, Any]]]:
    builder, rows = EngineBuilder(model, merge, folder), []
    kinds = [kind for kind in kinds_for(model.device) if not keys or kind.key in keys]
    for done, kind in enumerate(kinds):
        try:
            engine = yield from builder.open(kind)
            step, row = (
                Progress(done, len(kinds), stage=f"Timing {engine.name}"),
                {"engine": engine.name, "batch": engine.batch_size},
            )
            for name, batch in (("latency", 1), ("throughput", engine.batch_size)):
                row[name] = asdict(
                    (yield from as_part(time_engine(engine, builder.examples, batch, seconds=seconds, fewest=5), step))
                )
        except Exception as error:
            row = {"engine": kind.key, "error": first_line(error)}
        rows.append(row)
    builder.discard(keeping=None)
    return rows
