"""Greying out parts of a network's input: zero after normalisation."""

from collections.abc import Sequence

import numpy as np

from vitscope.models.model import Model
from vitscope.models.preprocessing import Prepared
from vitscope.progress import Work

OCCLUSION_GRID = 7


def greyed(prepared: Prepared, cells: np.ndarray) -> np.ndarray:
    """`cells` is true for the parts to grey out, on any grid that tiles the input."""
    _, height, width = prepared.pixels.shape
    rows, columns = (
        ((np.arange(size) + 0.5) * count / size).astype(int)
        for size, count in zip((height, width), cells.shape, strict=True)
    )
    return np.where(cells[np.ix_(rows, columns)], np.float32(0), prepared.pixels)


def predict_greyed(model: Model, prepared: Prepared, masks: Sequence[np.ndarray]) -> Work[np.ndarray]:
    """(masks, classes)."""
    return model.probabilities_of([greyed(prepared, cells) for cells in masks])


def occlusion_probabilities(model: Model, prepared: Prepared) -> Work[np.ndarray]:
    """(rows, columns, classes): each cell's mean over the four windows of 2 × 2 cells that hide it."""
    places, side = np.arange(OCCLUSION_GRID), OCCLUSION_GRID + 1
    spans = [(places == start) | (places == start - 1) for start in range(side)]  # the outer ones hang over the edge
    found = yield from predict_greyed(model, prepared, [rows[:, None] & columns for rows in spans for columns in spans])
    found = found.reshape(side, side, -1)
    return (found[:-1, :-1] + found[:-1, 1:] + found[1:, :-1] + found[1:, 1:]) / 4
