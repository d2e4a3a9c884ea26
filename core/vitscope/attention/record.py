"""One image's attention, as NumPy arrays. Reading it runs no model, so it is quick enough to follow the pointer."""

from dataclasses import dataclass, field

import numpy as np

from vitscope.attention.geometry import LayerGeometry, Point
from vitscope.errors import UsageError


@dataclass(eq=False)
class AttentionLayer:
    weights: np.ndarray
    """(groups, heads, queries, keys)."""
    geometry: LayerGeometry
    mean: np.ndarray = field(init=False)
    """Over the heads: (groups, queries, keys)."""

    def __post_init__(self) -> None:
        self.mean = self.weights.mean(axis=1)

    @property
    def heads(self) -> int:
        return self.weights.shape[1]

    def rows(self, point: Point | None) -> np.ndarray:
        """(groups, queries): each row's share in the map, for the query under a point or else the read-out."""
        chosen = self.geometry.readout if point is None else self.geometry.queries.at(point)
        return chosen.astype(np.float32) / max(1, chosen.sum())

    def spread(self, rows: np.ndarray, head: int | None = None) -> np.ndarray:
        """Pass shares on from queries to keys: (groups, queries) -> (groups, keys)."""
        return np.einsum("gq,gqk->gk", rows, self.mean if head is None else self.weights[:, head])


@dataclass(frozen=True, eq=False)
class AttentionRecord:
    layers: list[AttentionLayer]

    def layer_index(self, layer: int) -> int:
        count = len(self.layers)
        if not -count <= layer < count:
            raise UsageError(f"There is no layer {layer}: the attention layers are 0 to {count - 1}.")
        return layer % count

    def attention(self, index: int, head: int | None, point: Point | None) -> np.ndarray:
        """Where one query looks, as (rows, columns) over the keys."""
        layer = self.layers[index]
        if head is not None and not 0 <= head < layer.heads:
            raise UsageError(f"There is no head {head}: layer {index} has heads 0 to {layer.heads - 1}.")
        return layer.geometry.keys.on_grid(layer.spread(layer.rows(point), head))

    def rollout(self, index: int, point: Point | None) -> np.ndarray:
        """One row of the product of (mean A + I) / 2 up to a layer (Abnar and Zuidema 2020)."""
        rows = self.layers[index].rows(point)
        for layer in reversed(self.layers[: index + 1]):
            rows = (layer.spread(rows) + rows) / 2
        return self.layers[0].geometry.keys.on_grid(rows)
