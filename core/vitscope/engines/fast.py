"""Fast: the quickest engine of this machine that agrees with float32 on the user's own images."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from vitscope.catalog.entries import EXPORTED
from vitscope.engines.cache import Cache, cache_folder
from vitscope.engines.child import first_line, in_child
from vitscope.engines.engine import Engine, TorchEngine
from vitscope.engines.kinds import EXACT, Kind
from vitscope.engines.samples import MOST_CHECKED, Sample
from vitscope.engines.team import ALONE, Team
from vitscope.engines.timing import time_engine
from vitscope.engines.trials import choose_engine
from vitscope.errors import EngineError, VitscopeError
from vitscope.models.model import Model
from vitscope.progress import Progress, Work, as_part

T = TypeVar("T")
_CONVERSION_SECONDS = 40


class _Guarded(Engine):
    """Turns any failure of an engine into one that `falling_back` knows."""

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


def _plain(model: Model, merge: int, note: str) -> Engine:
    engine = TorchEngine(model, merge=merge)
    engine.notes.append(note)
    return engine


def _verdict_key(sample: Sample, features: bool) -> str:
    return f"verdict-{sample.key}" + "-features" * features


def prepared_engine(model: Model, sample: Sample, merge: int = 0, *, features: bool = False) -> Engine | None:
    """If one has been chosen for these images, and is whole."""
    cache = Cache(cache_folder(model, merge))
    verdict = cache.get(_verdict_key(sample, features))
    if verdict is None or not cache.is_ready(kind := Kind(**verdict["kind"])):
        return None
    engine = kind.open(model, merge, cache.folder)
    if kind == EXACT:
        engine.notes = [
            *verdict["notes"],
            f"Fast uses {engine.name}: nothing else here is both quicker and agrees with it.",
        ]
        return engine
    checked = f"agrees with it on {verdict['agreement']:.1%} of {verdict['images']} of these images"
    return _Guarded(
        engine,
        [
            *verdict["notes"],
            f"Fast uses {engine.name}, which is {verdict['speed_up']:.1f} times as quick as fp32 and {checked}.",
        ],
    )


def fast_engine(
    model: Model,
    sample: Sample,
    merge: int = 0,
    *,
    images: int | None = None,
    features: bool = False,
    team: Team = ALONE,
) -> Work[Engine]:
    """Given the job's number of `images`, it skips a preparation that would take longer than it saves.

    With `features`, it is those that must agree, and not the top class.
    """
    plain = TorchEngine(model, merge=merge)
    if model.entry.architecture == EXPORTED:
        return plain
    try:
        engine = prepared_engine(model, sample, merge, features=features)
        blank = np.zeros((1, *model.preprocessing.input_shape), np.float32)
        if engine is None and images is not None:
            timing = time_engine(plain, blank, min(images, plain.batch_size) or 1, seconds=0, fewest=1)
            each = (yield from as_part(timing, Progress(0, stage="Timing"))).median
            if 0.7 * images * each < _CONVERSION_SECONDS + 1.3 * min(images, MOST_CHECKED) * each:
                return _plain(model, merge, "Fast is skipped: this job is too small to repay the preparation.")
        if engine is None and len(framed := (yield from sample.framed(model.preprocessing))):
            folder, key = str(cache_folder(model, merge)), _verdict_key(sample, features)
            yield from in_child(choose_engine, model, framed, merge=merge, folder=folder, key=key, features=features)
            engine = prepared_engine(model, sample, merge, features=features)
        engine = engine or plain
        engine.run(blank)  # it loads now, and not within the time of the job
    except (VitscopeError, OSError) as error:
        engine = _plain(model, merge, f"Fast cannot be used, so torch runs in fp32: {error}")
    if len(set(team.gather(engine.name))) > 1:
        return _plain(model, merge, "The processes chose different engines, so torch runs in fp32.")
    return engine


def falling_back(engine: Engine, work: Callable[[Engine], Work[T]]) -> Work[T]:
    """If the engine fails, the work starts again in torch, so that no result mixes two engines."""
    try:
        return (yield from work(engine))
    except EngineError as error:
        return (yield from work(_plain(engine.model, engine.merge, f"{error}, so torch runs in fp32.")))
