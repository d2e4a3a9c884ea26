"""A heatmap: values on a grid that lies over the part of an image that a model saw."""

from dataclasses import dataclass

import numpy as np

from vitscope.models.preprocessing import Box


@dataclass(frozen=True, eq=False)
class Heatmap:
    """What `Classifier.explain` returns. Public: `to_array`, `values`, `box`, `method`, `title` and `target`."""

    values: np.ndarray
    """float32, (rows, columns) of equal cells that tile `box`."""
    box: Box
    image_size: tuple[int, int]
    method: str
    title: str
    """Says whether this is attention or evidence for a class."""
    target: int | None = None
    query_box: Box | None = None
    sinks: np.ndarray | None = None
    """(rows, columns), true for sink tokens."""
    sinks_hidden: bool = False
    reach: np.ndarray | None = None
    """(rows, columns), true where the query can attend at all. None if it can everywhere."""

    @property
    def sink_count(self) -> int:
        return 0 if self.sinks is None else int(self.sinks.sum())

    @property
    def marked_sinks(self) -> list[Box]:
        """The sinks that are shown as they are, and so should be pointed out."""
        if self.sinks is None or self.sinks_hidden:
            return []
        return [self.box.cell(self.sinks.shape, row, column) for row, column in np.argwhere(self.sinks)]

    @property
    def reach_outline(self) -> list[tuple[float, float, float, float]]:
        """The border of `reach`, as lines from (x, y) to (x, y)."""
        if self.reach is None:
            return []
        padded, lines = np.pad(self.reach, 1), []
        for row, column in np.argwhere(padded[:-1, 1:-1] != padded[1:, 1:-1]).tolist():
            cell = self.box.cell(self.reach.shape, row, column)
            lines.append((cell.left, cell.top, cell.right, cell.top))
        for row, column in np.argwhere(padded[1:-1, :-1] != padded[1:-1, 1:]).tolist():
            cell = self.box.cell(self.reach.shape, row, column)
            lines.append((cell.left, cell.top, cell.left, cell.bottom))
        return lines

    def to_array(self) -> np.ndarray:
        """float32 with the image's height and width: each pixel has its cell's value, or NaN if it was not seen."""
        width, height = self.image_size
        rows = _cell_of_each_pixel(height, self.box.top, self.box.bottom, self.values.shape[0])
        columns = _cell_of_each_pixel(width, self.box.left, self.box.right, self.values.shape[1])
        return np.pad(self.values, 1, constant_values=np.nan)[np.ix_(rows + 1, columns + 1)]


def _cell_of_each_pixel(pixels: int, start: float, end: float, cells: int) -> np.ndarray:
    """-1 before the first cell, and `cells` after the last."""
    return np.floor((np.arange(pixels) + 0.5 - start) * cells / (end - start)).clip(-1, cells).astype(np.intp)
