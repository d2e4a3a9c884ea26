"""Forward passes that keep what the heatmap methods need, so that any class can be explained afterwards."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from vitscope.attention.anatomy import Anatomy
from vitscope.attention.geometry import Tokens, resample
from vitscope.attention.listening import Heard, Listener, listening
from vitscope.attention.record import AttentionLayer, AttentionRecord
from vitscope.attention.sinks import find_sinks
from vitscope.attention.tap import Moment
from vitscope.explain.balanced import BalancedGradients

LayOut = Callable[[Tensor], tuple[Tensor, Tokens]]


@dataclass(frozen=True, eq=False)
class Kept:
    tensor: Tensor
    lay_out: LayOut

    def summed(self, like: Tensor) -> np.ndarray:
        """A tensor of the same shape, summed over the channels, as (rows, columns)."""
        features, tokens = self.lay_out(like)
        return tokens.on_grid(to_array(features.sum(dim=-1)))


@dataclass(frozen=True, eq=False)
class TransformerPass:
    logits: Tensor
    attention: AttentionRecord
    block_inputs: list[Kept]
    """Of the later half of the blocks. The early ones add only spots in the background, and double the cost."""

    def sinks(self) -> np.ndarray:
        return find_sinks([np.sqrt(kept.summed(kept.tensor.detach().square())) for kept in self.block_inputs])

    def balanced_gradient(self, target: int) -> np.ndarray:
        """The sum over blocks and channels of h ⊙ ∂y/∂h, as (rows, columns)."""
        gradients = _gradients(self.logits, target, [kept.tensor for kept in self.block_inputs])
        pairs = zip(self.block_inputs, gradients, strict=True)
        return _added([kept.summed(kept.tensor.detach() * gradient) for kept, gradient in pairs])


@dataclass(frozen=True, eq=False)
class CamPass:
    logits: Tensor
    sources: list[Kept]

    def grad_cam(self, target: int) -> np.ndarray:
        """Selvaraju et al. 2017, equations 1 and 2, as (rows, columns)."""
        maps = []
        gradients = _gradients(self.logits, target, [kept.tensor for kept in self.sources])
        for kept, gradient in zip(self.sources, gradients, strict=True):
            features, tokens = kept.lay_out(kept.tensor.detach())
            channel_weights = kept.lay_out(gradient)[0][torch.from_numpy(tokens.placed)].mean(dim=0)
            maps.append(tokens.on_grid(to_array(features @ channel_weights)))
        return _added(maps).clip(0)


@dataclass(frozen=True, eq=False)
class GradientPass:
    logits: Tensor
    heard: list[Heard]

    def grad_attention(self, target: int) -> np.ndarray:
        """Chefer et al., ICCV 2021: the read-out's row of the product of I + mean(max(A ⊙ ∂y/∂A, 0))."""
        gradients = _gradients(self.logits, target, [layer.moment.weights for layer in self.heard])
        layers = []
        for layer, gradient in zip(self.heard, gradients, strict=True):
            helpful = (layer.weights.detach() * layer.site.arrange(gradient)).relu_().mean(dim=1)
            layers.append(AttentionLayer(replace(layer.geometry, residual=True), layer.block, 1, to_array(helpful)))
        record, last = AttentionRecord(layers), len(layers) - 1
        # Where the read-out is the mean of the patches, the identity alone would lay an even floor over the map.
        return (record.rollout(last, None, stays=1, moves=1) - record.rollout(last, None, stays=1, moves=0)).clip(0)


def run_transformer_pass(
    anatomy: Anatomy, pixels: Tensor, *, with_gradients: bool, with_heads: bool
) -> TransformerPass:
    layers: list[AttentionLayer] = []
    block_inputs: list[Kept] = []

    def capture(heard: Heard) -> Tensor:
        weights = heard.weights.detach()
        whole = to_array(weights) if with_heads else None
        layers.append(
            AttentionLayer(heard.geometry, heard.block, weights.shape[1], to_array(weights.mean(dim=1)), whole)
        )
        return heard.moment.weights.detach()

    def keep(tokens: Tensor, lay_out: LayOut) -> Tensor:
        block_inputs.append(Kept(_start_graph(tokens) if with_gradients else tokens, lay_out))
        return block_inputs[-1].tensor

    with graph_on_demand(anatomy) as listener, BalancedGradients() if with_gradients else nullcontext():
        for block in anatomy.blocks[len(anatomy.blocks) // 2 :] if with_gradients or anatomy.has_sinks else ():
            listener.on_input(block, keep)
        with listening(anatomy) as inner:
            inner.on_attention(capture)
            logits = anatomy.network(pixels.clone())
    return TransformerPass(logits, AttentionRecord(_read_through_pooling(layers)), block_inputs)


def _read_through_pooling(layers: list[AttentionLayer]) -> list[AttentionLayer]:
    """Where a learned pooling ends the network, its weights say how much each patch's row counts."""
    last = layers[-1]
    if last.geometry.residual or last.geometry.has_patch_queries:
        return layers
    pooled = last.geometry.keys.on_grid(last.spread(last.geometry.readout))

    def weighted(layer: AttentionLayer) -> AttentionLayer:
        queries = layer.geometry.queries
        shares = resample(pooled, queries.grid).ravel()  # a stem's attention has a finer grid
        return replace(layer, geometry=replace(layer.geometry, readout=shares[queries.cells] * queries.placed))

    return [*map(weighted, layers[:-1]), last]


class _Enough(Exception):
    pass


def run_layer_pass(anatomy: Anatomy, pixels: Tensor, index: int) -> Heard:
    """Runs the network only as far as one attention layer."""
    found: list[Heard] = []

    def stop_there(heard: Heard) -> None:
        if heard.index == index:
            found.append(heard)
            raise _Enough

    with suppress(_Enough), graph_on_demand(anatomy) as listener:
        listener.on_attention(stop_there)
        anatomy.network(pixels.clone())
    return found[0]


def run_cam_pass(anatomy: Anatomy, pixels: Tensor) -> CamPass:
    sources: list[Kept] = []

    def keep(features: Tensor, lay_out: LayOut) -> Tensor:
        sources.append(Kept(_start_graph(features), lay_out))
        return sources[-1].tensor.clone()  # the next layer may work in place

    with graph_on_demand(anatomy) as listener:
        for source in anatomy.cam_sources:
            listener.on_output(source, keep)
        return CamPass(anatomy.network(pixels.clone()), sources)


def run_gradient_pass(anatomy: Anatomy, pixels: Tensor) -> GradientPass:
    heard: list[Heard] = []

    def keep(layer: Heard) -> Tensor:
        weights = _start_graph(layer.moment.weights)
        heard.append(replace(layer, moment=Moment(weights, layer.moment.values)))
        return weights

    with graph_on_demand(anatomy) as listener:
        listener.on_attention(keep)
        return GradientPass(anatomy.network(pixels.clone()), heard)


@contextmanager
def graph_on_demand(anatomy: Anatomy) -> Iterator[Listener]:
    """No graph is built until a hook calls `_start_graph`. Grad mode and the hooks end with the block."""
    with torch.inference_mode(False), torch.no_grad(), listening(anatomy) as listener:
        yield listener


def _start_graph(tensor: Tensor) -> Tensor:
    torch.set_grad_enabled(True)
    return tensor if tensor.requires_grad else tensor.detach().requires_grad_()


def _gradients(logits: Tensor, target: int, inputs: list[Tensor]) -> tuple[Tensor, ...]:
    with torch.inference_mode(False), torch.enable_grad():
        return torch.autograd.grad(logits[0, target], inputs, retain_graph=True, materialize_grads=True)


def _added(maps: Sequence[np.ndarray]) -> np.ndarray:
    grid = max(values.shape for values in maps)
    return np.sum([resample(values, grid) for values in maps], axis=0)


def to_array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().float().cpu().numpy()
