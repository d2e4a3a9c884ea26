"""Capturing attention matrices from any network, without touching its code."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

_SOFTMAX = (torch.softmax, Tensor.softmax, F.softmax)
_MATMUL = (torch.matmul, Tensor.matmul, Tensor.__matmul__)


class AttentionTap(TorchFunctionMode):
    """While entered, on this thread, passes each attention matrix through `visit` just before it meets the values.

    That is inside `scaled_dot_product_attention` or, where attention is written out, at the first matrix product after
    a softmax. The softmax itself would be the wrong matrix for families that mix their heads afterwards.
    """

    def __init__(self, visit: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self._visit = visit
        self._after_softmax = False

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        if func is F.scaled_dot_product_attention:
            return self._attention(*args, **(kwargs or {}))
        if func in _SOFTMAX:
            self._after_softmax = True
        elif func in _MATMUL and self._after_softmax:
            self._after_softmax = False
            return self._visit(args[0]) @ args[1]
        return func(*args, **(kwargs or {}))

    def _attention(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        attn_mask: Tensor | None = None,
        dropout_p: float = 0.0,
        is_causal: bool = False,
        scale: float | None = None,
    ) -> Tensor:
        scores = (query * (query.shape[-1] ** -0.5 if scale is None else scale)) @ key.transpose(-2, -1)
        if is_causal:
            attn_mask = torch.ones(scores.shape[-2:], dtype=torch.bool, device=scores.device).tril()
        if attn_mask is not None:
            scores = scores.masked_fill(~attn_mask, -math.inf) if attn_mask.dtype == torch.bool else scores + attn_mask
        return self._visit(F.dropout(scores.softmax(dim=-1), dropout_p)) @ value
