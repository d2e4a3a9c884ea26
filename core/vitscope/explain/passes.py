"""Forward passes that keep what the heatmap methods need, so that any class can be explained afterwards."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from vitscope.attention.anatomy import Anatomy
from vitscope.attention.record import AttentionLayer, AttentionRecord
from vitscope.attention.sinks import find_sinks
from vitscope.attention.tap import AttentionTap
from vitscope.explain.balanced import BalancedGradients


@dataclass(frozen=True, eq=False)
class TransformerPass:
    anatomy: Anatomy
    logits: Tensor
    attention: AttentionRecord
    block_inputs: list[Tensor]
    """Of the later half of the blocks. The early ones add only spots in the background, and double the cost."""

    def sinks(self) -> np.ndarray:
        return find_sinks([_array(self.anatomy.spatial(tokens).norm(dim=-1)) for tokens in self.block_inputs])

    def balanced_gradient(self, target: int) -> np.ndarray:
        """The sum over blocks and channels of h ⊙ ∂y/∂h, as (rows, columns)."""
        gradients = _gradients(self.logits, target, self.block_inputs)
        products = (tokens.detach() * gradient for tokens, gradient in zip(self.block_inputs, gradients, strict=True))
        return _array(torch.stack([self.anatomy.spatial(product).sum(dim=-1) for product in products]).sum(dim=0))


@dataclass(frozen=True, eq=False)
class CamPass:
    anatomy: Anatomy
    logits: Tensor
    features: Tensor

    def grad_cam(self, target: int) -> np.ndarray:
        """Selvaraju et al. 2017, equations 1 and 2, as (rows, columns)."""
        (gradient,) = _gradients(self.logits, target, [self.features])
        channel_weights = self.anatomy.spatial(gradient).mean(dim=(0, 1))
        return _array((self.anatomy.spatial(self.features.detach()) @ channel_weights).relu())


def run_transformer_pass(anatomy: Anatomy, pixels: Tensor, *, with_gradients: bool) -> TransformerPass:
    matrices: list[np.ndarray] = []
    block_inputs: list[Tensor] = []

    def capture(weights: Tensor) -> Tensor:
        matrices.append(_array(weights))
        return weights.detach()

    def keep_input(_: nn.Module, arguments: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        block_inputs.append(_start_graph(arguments[0]) if with_gradients else arguments[0])
        return block_inputs[-1], *arguments[1:]

    with _graph_on_demand() as defer:
        for block in anatomy.blocks[len(anatomy.blocks) // 2 :]:
            defer(block.register_forward_pre_hook(keep_input).remove)
        with BalancedGradients(), AttentionTap(capture):
            logits = anatomy.network(pixels.clone())
    layers = [AttentionLayer(weights, anatomy.geometry(index)) for index, weights in enumerate(matrices)]
    return TransformerPass(anatomy, logits, AttentionRecord(layers), block_inputs)


def run_cam_pass(anatomy: Anatomy, pixels: Tensor) -> CamPass:
    features: list[Tensor] = []

    def keep_output(_: nn.Module, __: object, output: Tensor) -> Tensor:
        features.append(_start_graph(output))
        return features[-1].clone()  # the next layer may work in place

    with _graph_on_demand() as defer:
        defer(anatomy.cam_layer.register_forward_hook(keep_output).remove)
        logits = anatomy.network(pixels.clone())
    return CamPass(anatomy, logits, features[-1])


@contextmanager
def _graph_on_demand() -> Iterator[Callable[[Callable[[], None]], object]]:
    """No graph is built until a hook calls `_start_graph`. Grad mode and the deferred hooks end with the block."""
    with torch.inference_mode(False), torch.no_grad(), ExitStack() as hooks:
        yield hooks.callback


def _start_graph(tensor: Tensor) -> Tensor:
    torch.set_grad_enabled(True)
    return tensor if tensor.requires_grad else tensor.detach().requires_grad_()


def _gradients(logits: Tensor, target: int, inputs: list[Tensor]) -> tuple[Tensor, ...]:
    with torch.inference_mode(False), torch.enable_grad():
        return torch.autograd.grad(logits[0, target], inputs, retain_graph=True)


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().float().cpu().numpy()
