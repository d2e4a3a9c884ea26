"""Quantising a transformer's matrix products to int8. The ranges of their inputs are found as the graph runs.

The nodes are those of ONNX Runtime's `quantize_dynamic`, which fuses them as it loads. That function rounds each
channel in a loop of its own and goes through the disk twice, which takes longer than the conversion itself.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.helper import get_attribute_value, make_node


def quantise_products(graph: onnx.ModelProto, path: Path, *, narrow: bool) -> None:
    """Write the graph with 8-bit weights, or with 7-bit ones if it is `narrow`."""
    tensors, nodes = {each.name: each for each in graph.graph.initializer}, list[onnx.NodeProto]()
    rounded_inputs: set[str] = set()
    for node in graph.graph.node:
        if node.op_type == "Gelu":  # the approximation is quicker, and errs far less than int8 does
            nodes.append(make_node("Gelu", node.input, node.output, approximate="tanh"))
        elif (weight := _weight_of(node, tensors)) is None:
            nodes.append(node)
        else:
            if (source := node.input[0]) not in rounded_inputs:
                rounded_inputs.add(source)
                nodes.append(make_node("DynamicQuantizeLinear", [source], _parts(source)))
            name = f"{node.input[1]}/{node.op_type}"  # a weight that several products share is stored once
            for part, values in zip(_parts(name), _rounded(weight, 64 if narrow else 127), strict=True):
                tensors[part] = numpy_helper.from_array(values, part)
            nodes += _integer_product(node, name)
    read = {name for node in nodes for name in _names_read(node)} | {each.name for each in graph.graph.output}
    kept = [tensor for name, tensor in tensors.items() if name in read]
    made = onnx.helper.make_graph(nodes, graph.graph.name, graph.graph.input, graph.graph.output, kept)
    about = {name: getattr(graph, name) for name in ("ir_version", "opset_import", "functions", "metadata_props")}
    onnx.save(onnx.ModelProto(graph=made, **about), path)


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


def _integer_product(node: onnx.NodeProto, weight: str) -> list[onnx.NodeProto]:
    (x, x_scale, x_zero), (w, w_scale, w_zero) = _parts(node.input[0]), _parts(weight)
    output, bias = node.output[0], next(filter(None, node.input[2:]), None)
    sums, floats, scale, product = (f"{output}/{step}" for step in ("sums", "floats", "factor", "product"))
    return [
        make_node("MatMulInteger", [x, w, x_zero, w_zero], [sums]),
        make_node("Cast", [sums], [floats], to=TensorProto.FLOAT),
        make_node("Mul", [x_scale, w_scale], [scale]),
        make_node("Mul", [floats, scale], [product if bias else output]),
        *([make_node("Add", [product, bias], [output])] if bias else []),
    ]


def _names_read(node: onnx.NodeProto) -> Iterator[str]:
    """A branch or a loop may read a tensor of the graph around it."""
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _names_read(inner)
