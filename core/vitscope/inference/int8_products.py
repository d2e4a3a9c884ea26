"""Quantising a transformer's matrix products to int8. The ranges of their inputs are found as the graph runs.

The nodes are those of ONNX Runtime's `quantize_dynamic`, which fuses them as it loads. That function rounds each
channel in a loop of its own and goes through the disk twice, which takes longer than the conversion itself.
"""

from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.helper import get_attribute_value, make_node

from vitscope.models.onnx_models import INPUT, OUTPUTS, open_session

_LOUD = 4
"""A token is loud if its largest value is this many times that of the median token."""
_LAST_AXIS, _TINY = "int8/last_axis", "int8/tiny"


def quantise_products(
    graph: onnx.ModelProto, path: Path, examples: np.ndarray, *, narrow: bool, by_token: bool = False
) -> None:
    """Write the graph with 8-bit weights, or with 7-bit ones if it is `narrow`.

    All tokens of an input share one range, so a loud one leaves the others few levels. Where the examples show such a
    token, each is first divided by its own largest value. `by_token` does so everywhere, which is closer and slower.
    """
    tensors = {each.name: each for each in graph.graph.initializer}
    constants, weights = {_LAST_AXIS: np.array([-1]), _TINY: np.array(1e-12, np.float32)}, {}
    for node in graph.graph.node:
        if (weight := _weight_of(node, tensors)) is not None:
            weights[node.output[0]] = name = f"{node.input[1]}/{node.op_type}"
            if _parts(name)[0] not in constants:  # a shared one is rounded and stored once
                constants |= zip(_parts(name), _rounded(weight, 64 if narrow else 127), strict=True)
    tensors |= {name: numpy_helper.from_array(values, name) for name, values in constants.items()}
    inputs = list(dict.fromkeys(node.input[0] for node in graph.graph.node if node.output[0] in weights))
    rewritten = _rewritten(graph, tensors, weights, loud=set(inputs) if by_token else ())
    if not by_token and (loud := _with_loud_tokens(rewritten, inputs, examples)):
        rewritten = _rewritten(graph, tensors, weights, loud)
    onnx.save(rewritten, path)


def _rewritten(
    graph: onnx.ModelProto, tensors: dict[str, TensorProto], weights: dict[str, str], loud: Collection[str]
) -> onnx.ModelProto:
    """`weights` names the rounded weight of each product, by its output."""
    nodes, rounded = list[onnx.NodeProto](), set[str]()
    for node in graph.graph.node:
        if node.op_type == "Gelu":  # the approximation is quicker, and errs far less than int8 does
            nodes.append(make_node("Gelu", node.input, node.output, approximate="tanh"))
        elif node.output[0] not in weights:
            nodes.append(node)
        else:
            if (source := node.input[0]) not in rounded:
                rounded.add(source)
                nodes += _rounding(source, by_token=source in loud)
            nodes += _integer_product(node, weights[node.output[0]], by_token=source in loud)
    read = {name for node in nodes for name in _names_read(node)} | {each.name for each in graph.graph.output}
    kept = [tensor for name, tensor in tensors.items() if name in read]
    made = onnx.helper.make_graph(nodes, graph.graph.name, graph.graph.input, graph.graph.output, kept)
    about = {name: getattr(graph, name) for name in ("ir_version", "opset_import", "functions", "metadata_props")}
    return onnx.ModelProto(graph=made, **about)


def _with_loud_tokens(probe: onnx.ModelProto, inputs: list[str], examples: np.ndarray) -> set[str]:
    outputs = len(probe.graph.output)
    probe.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, {*inputs} - {*OUTPUTS}))
    session, loud = open_session(probe.SerializeToString(), 0), set()
    del probe.graph.output[outputs:]
    for image in examples if inputs else ():
        for name, values in zip(inputs, session.run(inputs, {INPUT: image[None]}), strict=True):
            peaks = np.abs(values).max(axis=-1)
            if peaks.max() > _LOUD * np.median(peaks):
                loud.add(name)
    return loud


def _parts(name: str) -> list[str]:
    return [f"{name}/{part}" for part in ("integers", "scale", "zero")]


def _weight_of(node: onnx.NodeProto, tensors: dict[str, TensorProto]) -> np.ndarray | None:
    """Give the (inputs, outputs) matrix of a node that is a linear layer."""
    tensor = tensors.get(node.input[1]) if node.op_type in ("MatMul", "Gemm") else None
    if tensor is None or len(tensor.dims) != 2 or tensor.data_type != TensorProto.FLOAT:
        return None
    options = {each.name: get_attribute_value(each) for each in node.attribute}
    if options.get("transA") or options.get("alpha", 1) != 1 or options.get("beta", 1) != 1:
        return None
    weight = numpy_helper.to_array(tensor)
    return weight.T if options.get("transB") else weight


def _rounded(weight: np.ndarray, levels: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    largest = np.abs(weight).max(axis=0)
    scale = np.where(largest > 1e-30, largest / levels, 1).astype(np.float32)
    return np.round(weight / scale).astype(np.int8), scale, np.zeros(len(scale), np.int8)


def _rounding(source: str, *, by_token: bool) -> list[onnx.NodeProto]:
    if not by_token:
        return [make_node("DynamicQuantizeLinear", [source], _parts(source))]
    sizes, largest, peaks, level = (f"{source}/{step}" for step in ("sizes", "largest", "peaks", "level"))
    return [
        make_node("Abs", [source], [sizes]),
        make_node("ReduceMax", [sizes, _LAST_AXIS], [largest]),
        make_node("Max", [largest, _TINY], [peaks]),
        make_node("Div", [source, peaks], [level]),
        make_node("DynamicQuantizeLinear", [level], _parts(source)),
    ]


def _integer_product(node: onnx.NodeProto, weight: str, *, by_token: bool) -> list[onnx.NodeProto]:
    (x, x_scale, x_zero), (w, w_scale, w_zero) = _parts(node.input[0]), _parts(weight)
    sums, floats, scale, product = (f"{node.output[0]}/{step}" for step in ("sums", "floats", "factor", "product"))
    nodes = [
        make_node("MatMulInteger", [x, w, x_zero, w_zero], [sums]),
        make_node("Cast", [sums], [floats], to=TensorProto.FLOAT),
        make_node("Mul", [x_scale, w_scale], [scale]),
        make_node("Mul", [floats, scale], [product]),
    ]
    if by_token:
        nodes.append(make_node("Mul", [product, f"{node.input[0]}/peaks"], [f"{product}/restored"]))
    for bias in filter(None, node.input[2:]):
        nodes.append(make_node("Add", [nodes[-1].output[0], bias], [f"{product}/biased"]))
    nodes[-1].output[0] = node.output[0]
    return nodes


def _names_read(node: onnx.NodeProto) -> Iterator[str]:
    """A branch or a loop may read a tensor of the graph around it."""
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _names_read(inner)
