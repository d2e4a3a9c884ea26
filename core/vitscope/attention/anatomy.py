"""What the heatmap methods need to know of a network."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from vitscope.attention.geometry import LayerGeometry, Tokens


@dataclass(frozen=True, eq=False)
class Call:
    """One run of an attention module, on one image."""

    module: Any
    args: tuple[Any, ...]
    shape: torch.Size
    """(groups, heads, queries, keys)."""
    earlier: Sequence[tuple[LayerGeometry, np.ndarray]]
    """The layers that ran before it, each with the map of its first rows: (rows, cells), the heads' mean."""


Placer = Callable[[Call], LayerGeometry]
Layouter = Callable[[Tensor, tuple[Any, ...]], tuple[Tensor, Tokens]]
"""From one image's features, and the arguments of their module, to (groups, N, D) and where those tokens sit."""


@dataclass(frozen=True, eq=False)
class Site:
    """An attention module."""

    place: Placer
    heads_first: bool = False
    """Whether its tensors have the heads before the groups."""

    def arrange(self, tensor: Tensor) -> Tensor:
        """A view as (groups, heads, tokens, ...)."""
        return (tensor[0] if tensor.ndim == 5 else tensor).transpose(0, 1) if self.heads_first else tensor


@dataclass(frozen=True, eq=False)
class Features:
    """A module whose input and output hold tokens with a place in the image."""

    module: nn.Module
    lay_out: Layouter
    position: int = 0
    """Among its arguments, and among its results if it has several."""
    layout_from: nn.Module | None = None
    """The module whose arguments `lay_out` needs, if it is another."""


class Anatomy:
    """Subclassed once per family, in a module of `families`. What a family leaves out, it does not offer."""

    has_sinks = False
    """The rule that finds sink tokens has been checked on plain ViTs only."""
    why_no_rollout: str | None = None
    why_no_chain: str | None = None
    """Why the layers cannot be followed back one after the other, as rollout and grad-attention do."""
    why_no_lens: str | None = None
    """Why the later blocks cannot be skipped to read an early prediction."""

    def __init__(self, network: Any) -> None:
        self.network = network

    @classmethod
    def fits(cls, network: nn.Module) -> bool:
        raise NotImplementedError

    @property
    def sites(self) -> Mapping[nn.Module, Site]:
        return {}

    @property
    def blocks(self) -> Sequence[Features]:
        """The residual blocks that hold attention, in the order that they run."""
        return ()

    @property
    def cam_sources(self) -> Sequence[Features]:
        """Their outputs are the last spatial features that still influence the logits."""
        return self.blocks[-1:]

    @property
    def positions(self) -> tuple[Tensor, Tokens] | None:
        """The table of position embeddings, (1, N, D)."""
        return None

    def attention_size(self) -> list[tuple[int, int]] | None:
        """The heads and the number of weights of each layer, if that is known without a run."""
        return None if self.sites else []


def square(extra: int = 0, read: int = 0, **others: Any) -> Site:
    """Global attention between square grids, behind `extra` tokens."""

    def place(call: Call) -> LayerGeometry:
        queries, keys = call.shape[2:]
        return LayerGeometry.of(
            Tokens.in_square(queries, extra=extra), Tokens.in_square(keys, extra=extra), read=read, **others
        )

    return Site(place)


def class_attention(extra: int = 1, kind: str = "class attention", **others: Any) -> Site:
    """One query without a place, which reads a square grid."""

    def place(call: Call) -> LayerGeometry:
        keys = Tokens.in_square(call.shape[3], extra=extra)
        return LayerGeometry.of(Tokens.nowhere(keys.grid, call.shape[2]), keys, read=call.shape[2], kind=kind, **others)

    return Site(place)


def sequence(extra: int = 0) -> Layouter:
    """For (1, N, D)."""
    return lambda features, _: (features, Tokens.in_square(features.shape[1], extra=extra))


def channels_last(features: Tensor, _: object = None) -> tuple[Tensor, Tokens]:
    return features.flatten(1, 2), Tokens.in_rows((features.shape[1], features.shape[2]))


def channels_first(features: Tensor, _: object = None) -> tuple[Tensor, Tokens]:
    return channels_last(features.movedim(1, -1))
