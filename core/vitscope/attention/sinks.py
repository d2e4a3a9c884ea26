"""Sink tokens: background patches that a ViT turns into scratch space (Darcet et al. 2024).

They draw much of the attention whatever the image shows, so a map that keeps them is hottest in the sky.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def find_sinks(norms: Sequence[np.ndarray]) -> np.ndarray:
    """True where a token's norm exceeds twice the median in any of these (rows, columns) grids.

    Give the inputs of the later half of the blocks: early on, high-contrast patches pass the threshold too.
    """
    return np.asarray(np.any([grid > 2 * np.median(grid) for grid in norms], axis=0))


def fill_sinks(values: np.ndarray, sinks: np.ndarray) -> np.ndarray:
    """Give each sink's cell the mean of its neighbours that are not sinks, working inwards through clusters."""
    filled = values.flatten()
    for cells, neighbours, shares in _fill_plan(sinks.shape, sinks.tobytes()):
        filled[cells] = (filled[neighbours] * shares).sum(axis=1)
    return filled.reshape(values.shape)


@lru_cache(maxsize=16)
def _fill_plan(grid: tuple[int, ...], sinks: bytes) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Ring by ring: the cells to fill, the nine around each, and their shares. Every hover asks for the same plan."""
    known = ~np.frombuffer(sinks, bool)
    cells = np.pad(np.arange(known.size).reshape(grid), 1, constant_values=-1)
    around = sliding_window_view(cells, (3, 3)).reshape(-1, 9)
    plan = []
    while known.any() and not known.all():
        usable = known[around] & (around >= 0)
        reached = np.flatnonzero(~known & usable.any(axis=1))
        plan.append((reached, around[reached], usable[reached] / usable[reached].sum(axis=1, keepdims=True)))
        known[reached] = True
    return plan
