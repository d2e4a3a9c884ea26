"""Muon for a network's hidden matrices, and AdamW for its other weights.

Muon (Jordan et al., 2024) steps along the momentum with all its singular values set near 1. The step is scaled to the
size of AdamW's (Liu et al., arXiv:2502.16982), so that one learning rate and weight decay serve both. The optimisers
of torch and timm always compute in bfloat16, which is very slow on a processor that lacks it.
"""

import math
from collections import defaultdict
from typing import Any

import torch
from timm.optim.muon import zeropower_via_newtonschulz
from torch import Tensor, nn

_MOMENTUM = 0.9
_POLYNOMIAL, _ITERATIONS = (3.4445, -4.7750, 2.0315), 5
_ADAMW_STEP = 0.2  # the usual root mean square of AdamW's step, in learning rates


def hidden_matrices(network: nn.Module, heads: set[nn.Parameter]) -> set[Tensor]:
    """Find the weights that mix channels. A depthwise convolution's and a classifier's are left to AdamW."""
    layers = (each for each in network.modules() if isinstance(each, nn.Linear | nn.Conv2d))
    weights = {layer.weight for layer in layers if getattr(layer, "groups", 1) == 1}
    return {weight for weight in weights - heads if min(weight.shape[:2]) > 1}


class Muon(torch.optim.AdamW):
    """A matrix keeps its momentum in AdamW's `exp_avg`, so `allocate_moments` must have run."""

    def __init__(self, groups: list[dict[str, Any]], learning_rate: float, matrices: set[Tensor]) -> None:
        super().__init__(groups, learning_rate, fused=True)
        self._matrices = matrices

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        if getattr(self, "found_inf", False):  # the scaler of fp16 leaves it to a fused optimiser to skip a step
            return
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for weight in group["params"]:
                if weight in self._matrices and weight.grad is not None:
                    momentum = self.state[weight]["exp_avg"].lerp_(weight.grad, 1 - _MOMENTUM)
                    by_shape[weight.shape].append((weight, weight.grad.lerp(momentum, _MOMENTUM).flatten(1)))
                    weight.grad = None  # so AdamW passes over it
            for alike in by_shape.values():
                weights, directions = zip(*alike, strict=True)
                steps = zeropower_via_newtonschulz(
                    torch.stack(directions), _ITERATIONS, [_POLYNOMIAL], dtype=torch.float32
                )
                for weight, step in zip(weights, steps, strict=True):
                    size = group["lr"] * _ADAMW_STEP * math.sqrt(max(step.shape))
                    weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(step.reshape(weight.shape), alpha=size)
        super().step()
