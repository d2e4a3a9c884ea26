"""Capturing attention matrices from any network, without touching its code."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from vitscope.architectures.layers.attention import attend, attend_linearly

_SOFTMAX = (torch.softmax, Tensor.softmax, F.softmax)
_MATMUL = (torch.matmul, Tensor.matmul, Tensor.__matmul__)


@dataclass(frozen=True, eq=False)
class Moment:
    """An attention matrix as it meets the values, and the steps that led to it, where the layer has them."""

    weights: Tensor
    values: Tensor
    scores: Tensor | None = None
    """What the softmax was taken of."""
    queries: Tensor | None = None
    keys: Tensor | None = None
    scale: float | None = None
    """The factor on their product, where the layer hands it to torch."""


class AttentionTap(TorchFunctionMode):
    """While entered, on this thread, lets `visit` see and replace each attention matrix just before it is used.

    That is inside `scaled_dot_product_attention` or our own `attend` or, where attention is written out, at the first
    matrix product after a softmax. The softmax itself would be the wrong matrix for families that mix their heads.
    """

    def __init__(self, visit: Callable[[Moment], Tensor]) -> None:
        super().__init__()
        self._visit = visit
        self._products: dict[torch.Size, tuple[Tensor, Tensor]] = {}
        self._scores: Tensor | None = None

    def reset(self) -> None:
        self._products, self._scores = {}, None

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        if func is F.scaled_dot_product_attention:
            return self._attention(*args, **(kwargs or {}))
        if func is attend_linearly:
            queries, keys, values = args
            products = queries @ keys.mT
            return self._visit(Moment(products / (products.sum(dim=-1, keepdim=True) + 1e-8), values)) @ values
        if func is attend or (func in _MATMUL and self._scores is not None):
            return self._visit(self._moment(*args)) @ args[1]
        result = func(*args, **(kwargs or {}))
        if func in _SOFTMAX:
            self._scores = args[0]
        elif func in _MATMUL and args[1].ndim > 1:
            self._products[result.shape] = args[0], args[1].mT
        return result

    def _moment(self, weights: Tensor, values: Tensor) -> Moment:
        scores = None if self._scores is None else self._scores.reshape(weights.shape)
        queries, keys = self._products.get(weights.shape, (None, None))
        self.reset()
        return Moment(weights, values, scores, queries, keys)

    def _attention(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        attn_mask: Tensor | None = None,
        dropout_p: float = 0.0,
        is_causal: bool = False,
        scale: float | None = None,
        enable_gqa: bool = False,
    ) -> Tensor:
        if enable_gqa:
            key, value = (part.repeat_interleave(query.shape[-3] // part.shape[-3], -3) for part in (key, value))
        scale = query.shape[-1] ** -0.5 if scale is None else scale
        scores = (query * scale) @ key.transpose(-2, -1)
        if is_causal:
            attn_mask = torch.ones(scores.shape[-2:], dtype=torch.bool, device=scores.device).tril()
        if attn_mask is not None:
            scores = scores.masked_fill(~attn_mask, -math.inf) if attn_mask.dtype == torch.bool else scores + attn_mask
        return (
            self._visit(Moment(F.dropout(scores.softmax(dim=-1), dropout_p), value, scores, query, key, scale)) @ value
        )
