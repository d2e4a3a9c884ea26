"""What merging tokens costs in accuracy, and what it gains in speed."""

from dataclasses import dataclass

import numpy as np

from vitscope.data.datasets.dataset import Dataset
from vitscope.data.datasets.matching import Match
from vitscope.engines.engine import TorchEngine
from vitscope.engines.fast import falling_back, fast_engine
from vitscope.engines.merging import most_merged
from vitscope.engines.samples import dataset_sample
from vitscope.measure.metrics import Share
from vitscope.measure.outputs import run_model
from vitscope.measure.scores import score
from vitscope.models.model import Model
from vitscope.progress import Progress, Work, as_stage

MOST_IMAGES = 500


@dataclass(frozen=True)
class Trade:
    merge: int
    engine: str
    top1: Share
    images_per_second: float


def sweep_merging(model: Model, dataset: Dataset, split: str, match: Match, *, fast: bool) -> Work[list[Trade]]:
    """At five settings, on the same images. A step's `partial` may be the points so far."""
    images, trades = np.sort(np.random.default_rng(0).permutation(dataset.labelled(split))[:MOST_IMAGES]), []
    for merge in np.unique(np.linspace(0, most_merged(model.network), 5).round().astype(int)).tolist():
        engine = (
            (yield from fast_engine(model, dataset_sample(dataset, images), merge))
            if fast
            else TorchEngine(model, merge=merge)
        )
        outputs = yield from as_stage(
            falling_back(engine, lambda each: run_model(each, dataset, images)), f"Merging {merge} per layer"
        )
        trades.append(Trade(merge, outputs.engine, score(outputs, dataset, match).top1, outputs.images_per_second))
        yield Progress(len(images), len(images), "images", list(trades), f"Merging {merge} per layer")
    return trades
