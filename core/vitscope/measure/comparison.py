"""Several models on the same images."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from vitscope.measure.metrics import holm, mcnemar
from vitscope.measure.scores import Scores

LEVEL = 0.05


@dataclass(frozen=True, eq=False)
class Pair:
    first: int
    second: int
    images: int
    only_first: np.ndarray
    """The images that only the first gets right."""
    only_second: np.ndarray
    p_value: float
    """McNemar's, with Holm's correction for the number of pairs."""

    @property
    def difference(self) -> float:
        return (len(self.only_first) - len(self.only_second)) / max(1, self.images)

    def verdict(self, titles: Sequence[str]) -> str:
        p_value = "p < 0.001" if self.p_value < 0.001 else f"p = {self.p_value:.3f}"
        ahead, behind = (self.first, self.second) if self.difference >= 0 else (self.second, self.first)
        gap = f"{100 * abs(self.difference):.1f} points"
        if self.p_value < LEVEL:
            return f"{titles[ahead]} is better than {titles[behind]}, by {gap} ({p_value})."
        return f"{titles[ahead]} and {titles[behind]} differ by {gap}, which could be chance ({p_value})."


def compare_scores(scores: Sequence[Scores]) -> list[Pair]:
    """Each pair, on the images that count for both."""
    pairs = []
    for (first, one), (second, other) in combinations(enumerate(scores), 2):
        images, here, there = np.intersect1d(one.images, other.images, assume_unique=True, return_indices=True)
        only_first, only_second = (
            images[one.right[here] > other.right[there]],
            images[one.right[here] < other.right[there]],
        )
        pairs.append(
            Pair(first, second, len(images), only_first, only_second, mcnemar(len(only_first), len(only_second)))
        )
    return [replace(pair, p_value=p) for pair, p in zip(pairs, holm([pair.p_value for pair in pairs]), strict=True)]
