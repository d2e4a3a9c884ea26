"""Measuring a network's geometry in two forward passes, which change nothing in it.

The first traces the origin of every token. The second finds what the logits read, by sending NaN back from them: a
weight of zero does not stop NaN, so the answer is the same before and after training.
"""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from vitscope.attention.geometry import Grid, LayerGeometry, Tokens
from vitscope.attention.hooks import ForwardHooks
from vitscope.attention.lattice import tokens_on_grid
from vitscope.attention.measured import FeatureLayout, MeasuredLayer, MeasuredModule, Measurement
from vitscope.attention.origins import OriginTracer, is_constant
from vitscope.attention.structure import NetworkStructure, by_heads
from vitscope.attention.tap import AttentionTap, AttentionTensors

_ENOUGH_CANDIDATES = 24
_MOST_CANDIDATE_VALUES = 50_000_000  # each is kept with its gradient, which for all of a large CNN takes gigabytes


@dataclass(frozen=True, eq=False)
class _Features:
    """Hold the origins of one channel of a tensor."""

    shape: tuple[int, ...]
    channel_axis: int
    origins: np.ndarray

    def layout(self, size: Grid) -> FeatureLayout | None:
        tokens = tokens_on_grid(self.origins, size)
        return None if tokens is None else FeatureLayout(self.shape, self.channel_axis, tokens)


@dataclass(eq=False)
class _Call:
    """Describe one run of one module."""

    name: str
    parent: "_Call | None"
    tensor_arguments: int
    features_in: _Features | None
    features_out: _Features | None = None
    gives_tensor: bool = False
    layers: list[int] = field(default_factory=list)
    """These attention layers ran during it."""
    attends: bool = False
    """It is true if its own code, and not a submodule's, applies an attention matrix."""

    def ancestors(self) -> list["_Call"]:
        return [self.parent, *self.parent.ancestors()] if self.parent else []


def measure(network: nn.Module, pixels: Tensor) -> Measurement:
    """Measure where the tokens of a network sit, for inputs shaped as `pixels`, (1, channels, H, W)."""
    with torch.inference_mode(False), torch.no_grad():
        run = _TracedRun(network, pixels.clone())
        candidates = run.feature_maps()
        placed = [index for index, layer in enumerate(run.layers) if layer.geometry]
        feature_map, read = _find_what_is_read(network, pixels.clone(), candidates, placed[-1] if placed else None)
    layers = [_with_skip(layer, index in run.skips) for index, layer in enumerate(run.layers)]
    if placed:
        layers = _with_readouts(layers, layers[placed[-1]], read)
    blocks, can_be_skipped = run.blocks()
    return Measurement(layers, blocks if feature_map else (), feature_map, run.is_chain, run.has_shares, can_be_skipped)


class _TracedRun:
    def __init__(self, network: nn.Module, pixels: Tensor) -> None:
        self.size: Grid = pixels.shape[-2], pixels.shape[-1]
        self.layers: list[MeasuredLayer] = []
        self.skips: dict[int, _Call] = {}
        """For each layer with a skip path, it holds the call in which the two are added."""
        self.is_chain = self.has_shares = True
        self._calls: list[_Call] = []
        self._running = [_Call("", None, 1, None)]
        self._tracer = OriginTracer(pixels, self._note_skip)
        with ExitStack() as stack:
            hooks = ForwardHooks(NetworkStructure(network), stack)
            for name, module in network.named_modules():
                if name and not isinstance(module, torch.jit.ScriptModule):
                    hooks.before(module, partial(self._enter, name))
                    hooks.after(module, self._leave)
            with self._tracer, AttentionTap(self._attend):
                network(pixels)
        self._runs = Counter(call.name for call in self._calls)

    def feature_maps(self) -> list[MeasuredModule]:
        """List the late modules whose outputs lie on a grid, the last first. The parts of an attention are left out."""
        found: list[MeasuredModule] = []
        passed, values = set[int](), 0
        for call in reversed(self._calls):
            inside = any(map(self._is_attention, call.ancestors()))
            # A module that runs more than once, such as a shared activation, cannot stand for one place.
            if self._runs[call.name] == 1 and not inside and call.features_out:
                if layout := call.features_out.layout(self.size):
                    found.append(MeasuredModule(call.name, [layout]))
                    values += math.prod(call.features_out.shape)
                if (len(passed) > 1 or values > _MOST_CANDIDATE_VALUES) and len(found) >= _ENOUGH_CANDIDATES:
                    break
            passed.update(call.layers if call.attends else ())
        return found

    def blocks(self) -> tuple[list[MeasuredModule], bool]:
        """Find the residual blocks around the placed layers, and say whether each simply hands its tokens on."""
        calls = list(dict.fromkeys(call for index, call in self.skips.items() if self.layers[index].geometry))
        are_whole = True
        if len(calls) == 1 and (not calls[0].name or len(calls[0].layers) > 1):
            # One loop adds up all the branches, so take these. Each is given the tokens as they are at its depth.
            calls = [call for call in self._calls if call.parent is calls[0] and call.layers]
            calls, are_whole = [call for call in calls if call.tensor_arguments == 1], False
        outer = {ancestor for call in calls for ancestor in call.ancestors()}
        blocks = []
        for call in calls:
            if call in outer or self._runs[call.name] != 1 or not (call.features_in and call.features_out):
                continue
            before, after = call.features_in.layout(self.size), call.features_out.layout(self.size)
            if before is None or after is None:
                continue
            if before.shape != after.shape:
                blocks.append(MeasuredModule(call.name, [before, after]))
            elif np.array_equal(before.tokens.cells, after.tokens.cells):
                blocks.append(MeasuredModule(call.name, [before]))
        are_plain = all(call.gives_tensor for call in calls) and all(len(block.layouts) == 1 for block in blocks)
        return blocks, are_whole and are_plain and len(blocks) == len(calls)

    def _is_attention(self, call: _Call) -> bool:
        """Say whether a module is one attention, and not a whole network or encoder that spells its layers out."""
        is_one_layer = len(call.layers) == 1 and call.features_out is not None
        return call.attends and bool(call.name) and (is_one_layer or call not in self.skips.values())

    def _enter(self, name: str, args: tuple[Any, ...]) -> None:
        tensors = sum(isinstance(each, Tensor) for each in args)
        self._running.append(_Call(name, self._running[-1], tensors, self._features(args)))

    def _leave(self, _: object, output: Any) -> None:
        call = self._running.pop()
        call.features_out = self._features(output if type(output) is tuple else (output,))
        call.gives_tensor = isinstance(output, Tensor)
        self._calls.append(call)

    def _features(self, values: tuple[Any, ...]) -> _Features | None:
        """The channels of the first value run along the one axis on which its origins stay the same."""
        origins = self._tracer.origins(values[0]) if values and isinstance(values[0], Tensor) else None
        if origins is None or not values[0].is_floating_point():
            return None
        axes = [axis for axis, length in enumerate(origins.shape) if length > 1]
        same = [axis for axis in axes if torch.equal(origins.select(axis, 0), origins.select(axis, -1))]
        if len(same) != 1:
            return None
        return _Features(tuple(origins.shape), same[0], origins.select(same[0], 0).numpy().reshape(1, -1).copy())

    def _note_skip(self, layer: int) -> None:
        """Of nested sums around the same layers, the outermost is the block's. One inside may only add the query."""
        call = self._running[-1]
        if layer in call.layers and self.skips.get(layer, call).layers == call.layers:
            self.skips[layer] = call

    def _attend(self, tensors: AttentionTensors) -> Tensor:
        index, weights = len(self.layers), tensors.weights
        layer = _place(tensors, self._tracer, self.size)
        self.layers.append(layer)
        self.is_chain &= max(map(self._tracer.latest_layer, (weights, tensors.values))) == index - 1
        if layer.geometry:
            self.has_shares &= bool(weights.min() >= 0 and (weights.float().sum(dim=-1) - 1).abs().max() < 0.02)
        self._tracer.mark_layer(weights, index)
        self._running[-1].attends = True
        for call in self._running:
            call.layers.append(index)
        return weights


def _place(tensors: AttentionTensors, tracer: OriginTracer, size: Grid) -> MeasuredLayer:
    """Place one layer, with its queries where the matrix's rows stand and its keys where the values do."""
    shape, rows, values = tuple(tensors.weights.shape), tracer.origins(tensors.weights), tracer.origins(tensors.values)
    if values is None or not is_constant(values, -1):
        return MeasuredLayer(shape, over_channels=values is not None)
    if rows is not None and not is_constant(rows, -1):
        # The scores stand at the keys: those came first, or the query is learned, or this is linear attention's k·v.
        has_product = tensors.keys is not None and tracer.depth(tensors.keys) < tracer.depth(tensors.weights)
        if not has_product and shape[-2] > 1:
            return MeasuredLayer(shape)
        rows = tracer.origins(tensors.queries) if has_product and tensors.queries is not None else None
        rows = None if rows is None else rows.amax(-1, keepdim=True).expand(shape)
    queries = np.zeros(shape[:-1], np.float32) if rows is None else rows.amax(-1).numpy()
    keys = np.broadcast_to(values.amax(-1).numpy(), (*shape[:-2], shape[-1]))
    slices = np.concatenate([queries, keys], axis=-1).reshape(-1, shape[-2] + shape[-1])
    # Slices of the matrix that hold the same tokens are heads, and the others are groups, such as windows.
    heads = int((slices == slices[0]).all(axis=1).sum())
    if len(slices) % heads:
        return MeasuredLayer(shape)
    heads_first = heads > 1 and not np.array_equal(slices[0], slices[1])
    arranged = by_heads(torch.from_numpy(slices)[:, None], heads, heads_first)[:, :, 0].numpy()
    queries, keys = np.split(arranged[:, 0], [shape[-2]], axis=1)
    key_tokens = tokens_on_grid(keys, size, overlapping=True)
    if key_tokens is None or (arranged != arranged[:, :1]).any():
        return MeasuredLayer(shape)
    is_pooling = len(queries) == 1 and not queries.any()
    query_tokens = Tokens.nowhere(key_tokens.grid, shape[-2]) if is_pooling else tokens_on_grid(queries, size)
    if query_tokens is None:
        return MeasuredLayer(shape)
    allowed = None
    if rows is not None:
        allowed = (by_heads(rows, heads, heads_first) > 0).any(dim=1).numpy() | (queries == 0)[..., None]
        allowed = None if allowed.all() else allowed
    kind = _kind(query_tokens, key_tokens, allowed is not None)
    read = shape[-2] if is_pooling else 0
    geometry = LayerGeometry.of(query_tokens, key_tokens, read=read, kind=kind, allowed=allowed)
    return MeasuredLayer(shape, heads, heads_first, geometry)


def _kind(queries: Tokens, keys: Tokens, is_masked: bool) -> str:
    if not queries.placed.any():
        return "class attention"
    if len(queries.cells) > 1:
        rows, columns = np.divmod(queries.cells[0, queries.placed[0]], queries.grid[1])
        is_compact = rows.size and (np.ptp(rows) + 1) * (np.ptp(columns) + 1) == rows.size
        return "masked windows" if is_masked else "windows" if is_compact else "spread groups"
    if queries.grid != keys.grid:
        return "fewer queries" if queries.grid < keys.grid else "fewer keys"
    return "masked" if is_masked else ""


def _with_skip(layer: MeasuredLayer, has_skip: bool) -> MeasuredLayer:
    return replace(layer, geometry=layer.geometry and replace(layer.geometry, residual=has_skip))


def _find_what_is_read(
    network: nn.Module, pixels: Tensor, candidates: Sequence[MeasuredModule], layer: int | None
) -> tuple[MeasuredModule | None, Tensor | None]:
    """Find the first candidate whose patches influence the logits, and mark the entries of one layer that do."""
    kept: dict[MeasuredModule | None, Tensor] = {}
    seen = 0

    def keep(key: MeasuredModule | None, tensor: Tensor) -> Tensor:
        torch.set_grad_enabled(True)
        kept[key] = tensor if tensor.requires_grad else tensor.detach().requires_grad_()
        return kept[key].clone()  # the next layer may work in place

    def keep_output(candidate: MeasuredModule, _: object, output: Any) -> Any:
        return (keep(candidate, output[0]), *output[1:]) if isinstance(output, tuple) else keep(candidate, output)

    def attend(tensors: AttentionTensors) -> Tensor:
        nonlocal seen
        seen += 1
        return keep(None, tensors.weights) if seen - 1 == layer else tensors.weights

    with ExitStack() as stack, torch.no_grad(), AttentionTap(attend):
        hooks = ForwardHooks(NetworkStructure(network), stack)
        for candidate in candidates:
            hooks.after(network.get_submodule(candidate.name), partial(keep_output, candidate))
        logits = network(pixels)
    if not kept or not logits.requires_grad:
        return None, None
    with torch.autograd.set_detect_anomaly(False):
        gradients = torch.autograd.grad(logits, [*kept.values()], torch.full_like(logits, torch.nan), allow_unused=True)
    reached = {key: each.isnan().cpu() for key, each in zip(kept, gradients, strict=True) if each is not None}

    def patches_read(candidate: MeasuredModule) -> int:
        layout = candidate.layouts[0]
        return int(reached[candidate].any(dim=layout.channel_axis).numpy().ravel()[layout.tokens.placed[0]].sum())

    return next((each for each in candidates if each in reached and patches_read(each) > 1), None), reached.get(None)


def _with_readouts(layers: list[MeasuredLayer], last: MeasuredLayer, read: Tensor | None) -> list[MeasuredLayer]:
    """If the logits read a few tokens of the last layer, such as a class token, they are every layer's read-out."""
    assert last.geometry is not None
    final = last.geometry.queries
    if read is None or not (last.geometry.residual or last.geometry.has_patch_queries):  # a pooling reads every patch
        return layers
    rows = by_heads(read, last.heads, last.heads_first).any(dim=3).any(dim=1).numpy()
    if not rows.any() or rows[final.placed].sum() > 1:
        return layers

    def with_readout(layer: MeasuredLayer) -> MeasuredLayer:
        if layer.geometry is None:
            return layer
        queries, chosen = layer.geometry.queries, np.zeros_like(layer.geometry.readout)
        if np.array_equal(queries.cells, final.cells):
            chosen[rows] = 1
        elif len(queries.extras) == len(final.extras):
            chosen[0, queries.extras] = rows[0, final.extras]
        return (
            replace(layer, geometry=replace(layer.geometry, readout=chosen / chosen.sum())) if chosen.any() else layer
        )

    return [with_readout(layer) for layer in layers]
