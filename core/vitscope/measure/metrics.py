"""Accuracy, how sure it is, and whether two of them differ."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_Z_95 = 1.959963984540054
CALIBRATION_BINS = 15


@dataclass(frozen=True)
class Share:
    hits: int
    count: int

    @property
    def value(self) -> float:
        return self.hits / self.count if self.count else math.nan

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's, at 95%. Unlike the normal approximation, it holds for few images and near 100%."""
        if not self.count:
            return 0.0, 1.0
        square = _Z_95**2
        centre = self.hits + square / 2
        spread = _Z_95 * math.sqrt(self.hits * (1 - self.value) + square / 4)
        return max(0.0, (centre - spread) / (self.count + square)), min(1.0, (centre + spread) / (self.count + square))


@dataclass(frozen=True, eq=False)
class PerClass:
    images: np.ndarray
    predicted: np.ndarray
    hits: np.ndarray

    @classmethod
    def of(cls, truth: np.ndarray, guess: np.ndarray, classes: int) -> "PerClass":
        """A guess of -1 is none of the classes."""
        return cls(
            *(np.bincount(each, minlength=classes) for each in (truth, guess[guess >= 0], truth[truth == guess]))
        )

    @property
    def precision(self) -> np.ndarray:
        """NaN for a class that was never predicted."""
        return self.hits / np.where(self.predicted, self.predicted, np.nan)

    @property
    def recall(self) -> np.ndarray:
        return self.hits / np.where(self.images, self.images, np.nan)

    @property
    def balanced_accuracy(self) -> float:
        return float(np.nanmean(self.recall)) if self.images.any() else math.nan

    @property
    def majority_baseline(self) -> float:
        """The accuracy of always naming the commonest class."""
        return float(self.images.max() / self.images.sum()) if self.images.any() else math.nan


@dataclass(frozen=True, eq=False)
class Calibration:
    """In equal bins of the top class's probability (Guo et al., arXiv:1706.04599). Empty bins hold NaN."""

    bin_of: np.ndarray
    images: np.ndarray
    confidence: np.ndarray
    accuracy: np.ndarray

    @classmethod
    def of(cls, confidence: np.ndarray, right: np.ndarray) -> "Calibration":
        bin_of = np.searchsorted(np.linspace(0, 1, CALIBRATION_BINS + 1)[1:-1], confidence)
        images = np.bincount(bin_of, minlength=CALIBRATION_BINS)
        means = (
            np.bincount(bin_of, each, CALIBRATION_BINS) / np.where(images, images, np.nan)
            for each in (confidence, right)
        )
        return cls(bin_of, images, *means)

    @property
    def error(self) -> float:
        """The expected calibration error."""
        return float(np.nansum(self.images * np.abs(self.confidence - self.accuracy)) / max(1, self.images.sum()))


def confusions(truth: np.ndarray, guess: np.ndarray) -> np.ndarray:
    """(pairs, 3): a true class, a guess and how often, the commonest first. A whole matrix could be too large."""
    span = int(guess.max(initial=0)) + 2
    codes, counts = np.unique(truth.astype(np.int64) * span + guess + 1, return_counts=True)
    return np.column_stack([codes // span, codes % span - 1, counts])[np.argsort(-counts, kind="stable")]


def mcnemar(only_first: int, only_second: int) -> float:
    """The exact two-sided p-value, from the images that only one of two models gets right."""
    from scipy.special import bdtr

    count = only_first + only_second
    return min(1.0, 2 * float(bdtr(min(only_first, only_second), count, 0.5))) if count else 1.0


def holm(p_values: Sequence[float]) -> list[float]:
    """Corrected for making several tests at once."""
    order = np.argsort(p_values, kind="stable")
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return [float(value) for value in corrected.clip(max=1)]
