"""Latency and throughput of a model under each engine."""

from collections.abc import Sequence
from dataclasses import dataclass

from vitscope.catalog.entries import EXPORTED
from vitscope.engines.cache import cache_folder
from vitscope.engines.child import in_child
from vitscope.engines.engine import TorchEngine, require_mergeable
from vitscope.engines.kinds import kinds_for
from vitscope.engines.samples import bundled_examples
from vitscope.engines.timing import Spread, time_engine
from vitscope.engines.trials import time_engines
from vitscope.errors import UsageError
from vitscope.models.model import Model
from vitscope.models.preprocessing import normalise
from vitscope.progress import Work


@dataclass(frozen=True)
class Timing:
    model: str
    engine: str
    batch: int = 0
    latency: Spread | None = None
    """Of one image alone."""
    throughput: Spread | None = None
    """Per image of a batch."""
    error: str | None = None


def benchmark(model: Model, *, merge: int = 0, engines: Sequence[str] = (), seconds: float = 2.0) -> Work[list[Timing]]:
    """Without reading or decoding. `seconds` is spent on each figure."""
    require_mergeable(model, merge)
    if model.entry.architecture == EXPORTED:
        engine, pixels = TorchEngine(model), normalise(bundled_examples(model.preprocessing, 4), model.preprocessing)
        latency = yield from time_engine(engine, pixels, 1, seconds=seconds, fewest=5)
        throughput = yield from time_engine(engine, pixels, engine.batch_size, seconds=seconds, fewest=5)
        return [Timing(model.title, engine.name, engine.batch_size, latency, throughput)]
    offered = [kind.key for kind in kinds_for(model.device)]
    if unknown := set(engines) - set(offered):
        raise UsageError(f"There is no engine called {unknown.pop()!r} here. There are: {', '.join(offered)}.")
    folder = str(cache_folder(model, merge))
    rows = yield from in_child(time_engines, model, merge=merge, folder=folder, keys=list(engines), seconds=seconds)
    return [
        Timing(
            model.title, **{**row, **{name: Spread(**row[name]) for name in ("latency", "throughput") if name in row}}
        )
        for row in rows
    ]
