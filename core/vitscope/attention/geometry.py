"""Where the queries and keys of an attention layer sit in the network's input."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, TypeAlias

import numpy as np

EXTRA = -1
"""In place of a cell: a token with no position, such as the class token or padding."""

Grid: TypeAlias = tuple[int, int]
"""Rows and columns of equal cells that tile the input."""

Point: TypeAlias = tuple[float, float]
"""(x, y) as fractions of the input's width and height."""


def cell_at(grid: Grid, point: Point) -> tuple[int, int]:
    """The row and column under a point."""
    return min(int(point[1] * grid[0]), grid[0] - 1), min(int(point[0] * grid[1]), grid[1] - 1)


def square_grid(cells: int) -> Grid:
    side = math.isqrt(cells)
    if side**2 != cells:
        raise ValueError(f"{cells} tokens do not fill a square")
    return side, side


def resample(values: np.ndarray, grid: tuple[int, ...]) -> np.ndarray:
    """To another grid over the same area, sharing each cell's amount out by overlap. The sum is kept."""
    if values.shape == grid:
        return values
    return _overlaps(values.shape[0], grid[0]) @ values @ _overlaps(values.shape[1], grid[1]).T


@lru_cache(maxsize=64)
def _overlaps(before: int, after: int) -> np.ndarray:
    old, new = np.linspace(0, 1, before + 1), np.linspace(0, 1, after + 1)[:, None]
    return (before * (np.minimum(old[1:], new[1:]) - np.maximum(old[:-1], new[:-1])).clip(0)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Tokens:
    grid: Grid
    cells: np.ndarray
    """(groups, N): each token's cell, counted row by row, or EXTRA. Tokens attend only within their group."""
    footprints: np.ndarray | None = None
    """(N, cells), for tokens that have no one cell: where each has gathered its content."""

    @classmethod
    def in_rows(cls, grid: Grid, *, extra: int = 0, kept: np.ndarray | None = None) -> "Tokens":
        """One group: the extra tokens, then the grid row by row, or else the `kept` cells."""
        cells = np.arange(grid[0] * grid[1]) if kept is None else kept
        return cls(grid, np.concatenate([np.full(extra, EXTRA), cells])[None])

    @classmethod
    def in_square(cls, count: int, *, extra: int = 0) -> "Tokens":
        return cls.in_rows(square_grid(count - extra), extra=extra)

    @classmethod
    def nowhere(cls, grid: Grid, count: int, footprints: np.ndarray | None = None) -> "Tokens":
        return cls(grid, np.full((1, count), EXTRA), footprints)

    @classmethod
    def in_windows(cls, grid: Grid, window: Grid, *, shift: Grid = (0, 0), halo: int = 0) -> "Tokens":
        """A group per window, row by row, after the grid is rolled by `shift` and padded to whole windows."""
        cells = np.roll(np.arange(grid[0] * grid[1]).reshape(grid), shift, (0, 1))
        padding = [(halo, halo + -side % size) for side, size in zip(grid, window, strict=True)]
        reach = window[0] + 2 * halo, window[1] + 2 * halo
        views = np.lib.stride_tricks.sliding_window_view(np.pad(cells, padding, constant_values=EXTRA), reach)
        return cls(grid, views[:: window[0], :: window[1]].reshape(-1, reach[0] * reach[1]))

    @cached_property
    def placed(self) -> np.ndarray:
        return self.cells >= 0

    def at(self, point: Point) -> np.ndarray:
        """(groups, N): true for the token under a point."""
        row, column = cell_at(self.grid, point)
        return self.cells == row * self.grid[1] + column

    def on_grid(self, values: np.ndarray) -> np.ndarray:
        """One value per token, (groups, N), to (rows, columns). Extra tokens are left out."""
        if self.footprints is not None:
            return (values[0] @ self.footprints).reshape(self.grid).astype(np.float32)
        total = np.bincount(self.cells[self.placed], values[self.placed], minlength=self.grid[0] * self.grid[1])
        return total.reshape(self.grid).astype(np.float32)

    def centres(self) -> np.ndarray:
        """(groups, N, 2): each token's (x, y) as fractions of the input. Meaningless where it is not `placed`."""
        rows, columns = np.divmod(self.cells, self.grid[1])
        return np.stack([(columns + 0.5) / self.grid[1], (rows + 0.5) / self.grid[0]], axis=-1)


@dataclass(frozen=True, eq=False)
class LayerGeometry:
    queries: Tokens
    keys: Tokens
    readout: np.ndarray
    """(groups, queries): each row's share in what the classifier reads."""
    kind: str = ""
    """A word or two for a layer that is not plain self-attention."""
    allowed: np.ndarray | None = None
    """(groups, queries, keys), where a mask keeps some tokens of a group apart."""
    residual: bool = True
    """Whether its output is added to its queries."""
    side_path: bool = False
    """Whether it lies off the path that rollout follows."""

    @classmethod
    def of(cls, queries: Tokens, keys: Tokens | None = None, *, read: int = 0, **others: Any) -> "LayerGeometry":
        """The classifier reads the first `read` queries or, with none, the mean of all patches."""
        rows = np.arange(queries.cells.shape[1])[None] < read if read else queries.placed
        return cls(queries, keys or queries, (rows / rows.sum()).astype(np.float32), **others)

    @property
    def has_patch_queries(self) -> bool:
        return bool(self.queries.placed.any())

    def reach(self, rows: np.ndarray) -> np.ndarray | None:
        """(rows, columns): the cells that some queries can attend to, or None if that is all of them."""
        if self.keys.footprints is not None and rows.any():
            return None
        keys = np.zeros(self.keys.cells.shape, np.float32)
        for group in np.flatnonzero(rows.any(axis=1)):
            keys[group] = 1 if self.allowed is None else self.allowed[group, rows[group] > 0].any(axis=0)
        cells = self.keys.on_grid(keys) > 0
        return None if cells.all() else cells
