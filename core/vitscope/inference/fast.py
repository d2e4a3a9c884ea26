"""Fast: the quickest engine of this machine that agrees with float32 on the user's own images."""

import time

import numpy as np

from vitscope.errors import EngineError, VitscopeError
from vitscope.inference.agreement import Agreement
from vitscope.inference.cache import ENGINE_KIND, Cache, cache_folder
from vitscope.inference.child import first_line, in_child
from vitscope.inference.engine import Engine, TorchEngine
from vitscope.inference.kinds import EXACT
from vitscope.inference.samples import Sample
from vitscope.inference.timing import time_engine
from vitscope.models.model import Model
from vitscope.progress import Progress, Work, as_part

_CHOOSE = "vitscope.inference.trials:choose_engine"
_CONVERSION_SECONDS = 25


class _Guarded(Engine):
    """Turn any failure of an engine into one that `with_fallback` knows."""

    def __init__(self, engine: Engine, notes: list[str]) -> None:
        super().__init__(engine.model, engine.name)
        self._engine, self.merge, self.notes = engine, engine.merge, notes

    @property
    def batch_size(self) -> int:
        return self._engine.batch_size

    def run(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        try:
            logits, features = self._engine.run(pixels)
            if not np.isfinite(logits).all():
                raise ArithmeticError("its numbers overflowed")
        except Exception as error:
            raise EngineError(f"{self.name} failed ({first_line(error)})") from error
        return logits, features


def torch_with_note(model: Model, merge: int, note: str) -> Engine:
    engine = TorchEngine(model, merge=merge)
    engine.notes.append(note)
    return engine


def _verdict_key(sample: Sample, agreement: Agreement | None) -> str:
    return f"verdict-{sample.key}" if agreement else f"verdict-{sample.key}-features"


def prepared_engine(model: Model, sample: Sample, merge: int, agreement: Agreement | None) -> Engine | None:
    """Open the engine that has been chosen for these images, if there is one and its files are intact."""
    cache = Cache(cache_folder(model, merge))
    verdict = cache.get(_verdict_key(sample, agreement))
    if verdict is None or not cache.is_ready(kind := ENGINE_KIND.read(verdict["kind"])):
        return None
    engine = kind.open(model, merge, cache.folder)
    if kind == EXACT:
        engine.notes = [
            *verdict["notes"],
            f"Fast uses {engine.name}: nothing else here is both quicker and agrees with it.",
        ]
        return engine
    checked = f"agrees with it on {verdict['agreement']:.1%} of {verdict['images']} of these images"
    gain = f"is {verdict['speed_up']:.1f} times as quick as the exact model"
    return _Guarded(engine, [*verdict["notes"], f"Fast uses {engine.name}, which {gain} and {checked}."])


def _prepare(model: Model, sample: Sample, merge: int, agreement: Agreement | None) -> Work[Engine | None]:
    started = time.perf_counter()
    framed, image_keys = yield from sample.framed_with_keys(model.preprocessing)
    if image_keys:
        where = {"folder": str(cache_folder(model, merge)), "key": _verdict_key(sample, agreement)}
        about = {"image_keys": image_keys, "reading_seconds": (time.perf_counter() - started) / len(image_keys)}
        yield from in_child(_CHOOSE, model, framed, merge=merge, agreement=agreement, **where, **about)
    return prepared_engine(model, sample, merge, agreement)


def fast_engine(
    model: Model, sample: Sample, merge: int, agreement: Agreement | None, *, only_if_it_pays: bool = False
) -> Work[Engine]:
    """Choose an engine for these images, unless one has been chosen before. Callers use `open_engine`."""
    plain = TorchEngine(model, merge=merge)
    blank = np.zeros((1, *model.preprocessing.input_shape), np.float32)
    try:
        engine = prepared_engine(model, sample, merge, agreement)
        if engine is None and only_if_it_pays:
            timing = time_engine(plain, blank, min(sample.population, plain.batch_size) or 1, seconds=0, fewest=1)
            each = (yield from as_part(timing, Progress(0, stage="Timing"))).median
            if 0.7 * sample.population * each < _CONVERSION_SECONDS + 1.3 * sample.count * each:
                return torch_with_note(model, merge, "Fast is skipped: this job is too small to repay the preparation.")
        engine = engine or (yield from _prepare(model, sample, merge, agreement))
        engine = engine or plain
        engine.run(blank)  # it loads now, and not within the time of the job
    except (VitscopeError, OSError) as error:
        return torch_with_note(model, merge, f"Fast cannot be used, so torch runs in fp32: {error}")
    return engine
