"""The results of the deletion test, and what they mean. Imports no torch."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from vitscope.explain.methods import METHODS

GRID = 14
SHARES = (0.1, 0.3, 0.5, 0.7, 0.9)
RANDOM_ORDER = "random"
T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Curves:
    """The class's probability on the whole image, and with each of SHARES greyed out."""

    whole: float
    hottest_first: np.ndarray
    coldest_first: np.ndarray

    @property
    def score(self) -> float:
        return float(self.coldest_first.mean() - self.hottest_first.mean())


def verdict(curves: Curves, chance: Curves) -> str:
    hot, cold = curves.hottest_first.mean(), curves.coldest_first.mean()
    if max(curves.whole, hot, cold) < 0.01:
        return "The model gives this class under 1% whatever is greyed out, so the test cannot judge the map."
    meaning = "on this image the map says little more than chance"
    if abs(curves.score) > max(0.15 * max(curves.whole, hot, cold), 1.5 * abs(chance.score)):
        meaning = "the map points at what the model needs" if curves.score > 0 else "the map points the wrong way"
    return (
        f"Greying out the hottest parts leaves {hot:.0%} on average, and the coldest {cold:.0%}: {meaning} "
        f"(score {curves.score:z.2f}; a random order scores {chance.score:z.2f})."
    )


@dataclass(frozen=True)
class Standing:
    method: str
    score: float
    standard_error: float | None
    images: int

    @property
    def title(self) -> str:
        return METHODS[self.method].title if self.method in METHODS else "Random order"


@dataclass(frozen=True)
class Ranking:
    scores: Mapping[str, tuple[float, ...]]
    """Of each method, for each image."""
    problems: tuple[str, ...] = ()

    @property
    def standings(self) -> list[Standing]:
        """The best comes first."""
        found = [
            Standing(
                name,
                statistics.mean(each),
                statistics.stdev(each) / math.sqrt(len(each)) if each[1:] else None,
                len(each),
            )
            for name, each in self.scores.items()
            if each
        ]
        return sorted(found, key=lambda standing: -standing.score)


def even_sample(items: Sequence[T], count: int) -> list[T]:
    """Spread over the whole sequence, so that a dataset's first class folder does not stand for all."""
    count = min(count, len(items))
    return [items[index * len(items) // count] for index in range(count)]
