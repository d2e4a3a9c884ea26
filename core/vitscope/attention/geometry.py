"""Where the queries and keys of an attention layer sit in the network's input."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

EXTRA = -1
"""In place of a cell: a token with no position, such as the class token."""

Grid: TypeAlias = tuple[int, int]
"""Rows and columns of equal cells that tile the input."""

Point: TypeAlias = tuple[float, float]
"""(x, y) as fractions of the input's width and height."""


def cell_at(grid: Grid, point: Point) -> tuple[int, int]:
    """The row and column under a point."""
    return min(int(point[1] * grid[0]), grid[0] - 1), min(int(point[0] * grid[1]), grid[1] - 1)


@dataclass(frozen=True, eq=False)
class Tokens:
    grid: Grid
    cells: np.ndarray
    """(groups, N): each token's cell, counted row by row, or EXTRA. Tokens attend only within their group."""

    @classmethod
    def in_rows(cls, grid: Grid, *, extra: int = 0) -> "Tokens":
        """One group: the extra tokens, then the grid row by row."""
        return cls(grid, np.concatenate([np.full(extra, EXTRA), np.arange(grid[0] * grid[1])])[None])

    def at(self, point: Point) -> np.ndarray:
        """(groups, N): true for the token under a point."""
        row, column = cell_at(self.grid, point)
        return self.cells == row * self.grid[1] + column

    def on_grid(self, values: np.ndarray) -> np.ndarray:
        """One value per token, (groups, N), to (rows, columns). Extra tokens are left out."""
        placed = self.cells >= 0
        total = np.bincount(self.cells[placed], values[placed], minlength=self.grid[0] * self.grid[1])
        return total.reshape(self.grid).astype(np.float32)


@dataclass(frozen=True, eq=False)
class LayerGeometry:
    queries: Tokens
    keys: Tokens
    readout: np.ndarray
    """(groups, queries): true for the rows that the classifier reads, which are averaged."""
