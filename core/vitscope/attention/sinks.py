"""Sink tokens: background patches that a ViT turns into scratch space (Darcet et al. 2024).

They draw much of the attention whatever the image shows, so a map that keeps them is hottest in the sky.
"""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def find_sinks(norms: Sequence[np.ndarray]) -> np.ndarray:
    """True where a token's norm exceeds twice the median in any of these (rows, columns) grids.

    Give the inputs of the later half of the blocks: early on, high-contrast patches pass the threshold too.
    """
    return np.asarray(np.any([grid > 2 * np.median(grid) for grid in norms], axis=0))


def fill_sinks(values: np.ndarray, sinks: np.ndarray) -> np.ndarray:
    """Give each sink's cell the mean of its neighbours that are not sinks, working inwards through clusters."""
    filled = np.where(sinks, 0, values)
    known = ~sinks
    while known.any() and not known.all():
        count = _neighbourhood_sum(known.astype(np.float32))
        reached = ~known & (count > 0)
        filled[reached] = _neighbourhood_sum(filled)[reached] / count[reached]
        known = known | reached
    return filled


def _neighbourhood_sum(grid: np.ndarray) -> np.ndarray:
    return sliding_window_view(np.pad(grid, 1), (3, 3)).sum(axis=(2, 3))
