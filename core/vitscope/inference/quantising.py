"""Quantising a CNN's ONNX graph from float32 to int8.

Without VNNI, two products of a large input and a full 8-bit weight overflow their 16-bit sum. `narrow` guards against
that with weights of 7 bits.
"""

import copy
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnxruntime import quantization

from vitscope.models.onnx_models import INPUT, open_session

_NEVER_NEGATIVE = ("Relu", "MaxPool")


def quantise_convolutions(graph: onnx.ModelProto, path: Path, examples: np.ndarray, *, narrow: bool) -> None:
    """Quantise a CNN, whose ranges the examples fix. The stem stays in float32: it is cheap, and the most sensitive."""
    graph = _rewritable(graph)
    nodes = list(graph.graph.node)
    convolutions = [node for node in nodes if node.op_type == "Conv"][1:]
    stem = nodes[: nodes.index(convolutions[0])] if convolutions else []
    source = {name: node.op_type for node in nodes for name in node.output}
    # After a ReLU nearly all inputs lie far below their maximum, so the sums have room.
    narrow = narrow and not all(source.get(node.input[0]) in _NEVER_NEGATIVE for node in convolutions)
    _correct_biases(graph, convolutions, examples[:12], 64 if narrow else 127)
    quantization.quantize_static(
        graph,
        path,
        _Examples(examples),
        op_types_to_quantize=["Conv", "Add", *_NEVER_NEGATIVE],
        nodes_to_exclude=[node.name for node in stem],
        per_channel=True,
        reduce_range=narrow,
        activation_type=quantization.QuantType.QUInt8,
    )


def _rewritable(graph: onnx.ModelProto) -> onnx.ModelProto:
    graph = copy.deepcopy(graph)
    del graph.graph.value_info[:]  # the quantiser rewrites nodes, and then trips over their old shapes
    return graph


def _correct_biases(graph: onnx.ModelProto, nodes: list[onnx.NodeProto], examples: np.ndarray, levels: int) -> None:
    """Rounding a weight shifts an output by the error times the input's mean (Nagel et al., arXiv:1906.04721)."""
    tensors, readers = {each.name: each for each in graph.graph.initializer}, [*graph.graph.node]
    nodes = [node for node in nodes if len(node.input) == 3 and all(name in tensors for name in node.input[1:])]
    nodes = [node for node in nodes if sum(node.input[2] in other.input for other in readers) == 1]
    if not nodes:
        return
    names, probe = list(dict.fromkeys(node.input[0] for node in nodes)), copy.deepcopy(graph)
    probe.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    session = open_session(probe.SerializeToString(), 0)
    rows = [
        [each.mean(axis=(0, *range(2, each.ndim))) for each in session.run(names, {INPUT: image[None]})]
        for image in examples
    ]
    means = {name: np.mean(found, axis=0) for name, found in zip(names, zip(*rows, strict=True), strict=True)}
    for node in nodes:
        weight, bias = (numpy_helper.to_array(tensors[name]) for name in node.input[1:])
        weight = weight.reshape(*weight.shape[:2], -1)  # (outputs, inputs of a group, taps)
        step = np.abs(weight).max(axis=(1, 2), keepdims=True).clip(min=1e-30) / levels
        error, groups = (
            (np.round(weight / step) * step - weight).sum(axis=2),
            means[node.input[0]].reshape(-1, weight.shape[1]),
        )
        shift = (error * groups.repeat(len(weight) // len(groups), axis=0)).sum(axis=1)
        tensors[node.input[2]].CopyFrom(numpy_helper.from_array((bias - shift).astype(np.float32), node.input[2]))


class _Examples(quantization.CalibrationDataReader):
    def __init__(self, pixels: np.ndarray) -> None:
        self._batches = ({INPUT: image[None]} for image in pixels)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._batches, None)
