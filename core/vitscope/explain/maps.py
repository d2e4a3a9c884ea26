"""Heatmaps from what a forward pass left behind. Nothing here runs a model or imports torch."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from vitscope.attention.geometry import Point, cell_at
from vitscope.attention.record import AttentionRecord
from vitscope.attention.sinks import fill_sinks
from vitscope.catalog.classes import Label
from vitscope.errors import UsageError
from vitscope.explain.heatmap import Heatmap
from vitscope.explain.methods import Method
from vitscope.models.preprocessing import Box


@dataclass(frozen=True, eq=False)
class Evidence:
    """A class method's raw result."""

    method: Method
    target: int
    values: np.ndarray


@dataclass(frozen=True, eq=False)
class Findings:
    """What one model made of one image."""

    box: Box
    image_size: tuple[int, int]
    labels: tuple[Label, ...]
    probabilities: np.ndarray
    """Empty without a classifier."""
    attention: AttentionRecord | None
    sinks: np.ndarray | None

    def sees(self, x: float, y: float) -> bool:
        return self.box.contains(x, y) and Box(0, 0, *self.image_size).contains(x, y)

    def evidence_map(self, evidence: Evidence, *, hide_sinks: bool = True) -> Heatmap:
        title = f"Evidence for “{self.labels[evidence.target].name}” · {evidence.method.title}"
        return self._heatmap(evidence.values, evidence.method, title, hide_sinks, target=evidence.target)

    def attention_map(
        self,
        method: Method,
        *,
        layer: int = -1,
        head: int | None = None,
        query: tuple[float, float] | None = None,
        hide_sinks: bool = True,
    ) -> Heatmap:
        assert self.attention is not None
        index = self.attention.layer_index(layer, for_patch=query is not None)
        geometry = self.attention.layers[index].geometry
        point = None if query is None else self.point(*query)
        rows = self.attention.layers[index].rows(point)
        source, query_box, reach = "the read-out", None, None
        if point is not None:
            row, column = cell_at(geometry.queries.grid, point)
            source = f"the {'patch' if rows.any() else 'dropped patch'} in row {row}, column {column}"
            query_box = self.box.cell(geometry.queries.grid, row, column)
        if method.name == "rollout":
            values = self.attention.rollout(index, point)
            title = f"Attention rollout from {source} · layers 0 to {index}"
        else:
            values, reach = self.attention.attention(index, head, point), geometry.reach(rows)
            values = values if reach is None else values * reach  # a mask of -100 leaves a trace
            kind = f" ({geometry.kind})" * bool(geometry.kind)
            title = f"Attention from {source} · layer {index}{kind}, {'all heads' if head is None else f'head {head}'}"
        return self._heatmap(values, method, title, hide_sinks, query_box=query_box, reach=reach)

    def has_heads(self, layer: int) -> bool:
        """False until `Analysis.recall` has fetched them, in a model whose attention is over the budget."""
        return self.attention is not None and self.attention.layers[layer].weights is not None

    def query_box(self, layer: int, query: tuple[float, float]) -> Box:
        """The patch that holds a pixel, in one layer's grid of queries."""
        assert self.attention is not None
        grid = self.attention.layers[layer].geometry.queries.grid
        return self.box.cell(grid, *cell_at(grid, self.point(*query)))

    def point(self, x: float, y: float) -> Point:
        if not self.sees(x, y):
            left, top, right, bottom = self.box
            raise UsageError(
                f"The query ({x:g}, {y:g}) is outside the part of the image that the model saw: "
                f"x from {left:.0f} to {right:.0f}, y from {top:.0f} to {bottom:.0f}."
            )
        return (x - self.box.left) / self.box.width, (y - self.box.top) / self.box.height

    def _heatmap(self, values: np.ndarray, method: Method, title: str, hide_sinks: bool, **others: Any) -> Heatmap:
        sinks = self.sinks if self.sinks is not None and method.name != "occlusion" else None
        values = fill_sinks(values, sinks) if hide_sinks and sinks is not None else values.copy()
        return Heatmap(
            values, self.box, self.image_size, method.name, title, sinks=sinks, sinks_hidden=hide_sinks, **others
        )
