"""From a model to an ONNX graph, in float32 or int8. It holds the interpreter for long, so it runs in a child."""

import copy
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime import quantization
from torch import nn

from vitscope.engines.merging import Runner, is_plain_vit
from vitscope.errors import VitscopeError
from vitscope.models.model import Model
from vitscope.models.onnx_models import INPUT, OUTPUTS

_MOST_BYTES = 2**31 - 2**24  # protobuf's limit, less room for the graph


def to_onnx(model: Model, merge: int = 0, *, portable: bool = True) -> onnx.ModelProto:
    """With a free batch size. One that need not run elsewhere takes the newer operator for attention."""
    if 4 * sum(tensor.numel() for tensor in model.network.state_dict().values()) > _MOST_BYTES:
        raise VitscopeError(f"{model.title} is too large for one ONNX file, which holds 2 GB.")
    is_new = not portable and is_plain_vit(model.network)
    runner = Runner(model.network, has_classes=model.entry.has_classes, merge=merge, as_one_node=is_new).eval()
    # A batch of 1 would be taken as fixed.
    example = torch.zeros(2, *model.preprocessing.input_shape, device=model.device)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            runner,
            (example,),
            input_names=[INPUT],
            output_names=list(OUTPUTS),
            dynamic_shapes=({0: "batch"},),
            opset_version=23 if is_new else 20,
            verbose=False,
        )
    assert program is not None
    graph = program.model_proto
    for part in (graph.graph, *graph.graph.node, *graph.graph.value_info, *graph.graph.input, *graph.graph.output):
        del part.metadata_props[:]  # stack traces, with the paths of this machine
    return graph


def _is_convolutional(network: nn.Module) -> bool:
    convolutions, linear = (
        sum(module.weight.numel() for module in network.modules() if isinstance(module, kind))
        for kind in (nn.Conv2d, nn.Linear)
    )
    return convolutions > linear


class _Examples(quantization.CalibrationDataReader):
    def __init__(self, pixels: np.ndarray) -> None:
        self._batches = ({INPUT: image[None]} for image in pixels)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._batches, None)


def write_graph(graph: onnx.ModelProto, path: Path, model: Model, examples: np.ndarray | None, *, narrow: bool) -> None:
    """In int8 if there are `examples`. They fix a CNN's ranges, while a transformer's are found as it runs.

    `narrow` keeps the weights to 7 bits, since without VNNI the sums of 8-bit products can saturate.
    """
    if examples is None:
        onnx.save(graph, path)
        return
    graph = copy.deepcopy(graph)
    del graph.graph.value_info[:]  # the quantiser rewrites nodes, and then trips over their old shapes
    if _is_convolutional(model.network):
        quantization.quantize_static(
            graph,
            path,
            _Examples(examples),
            op_types_to_quantize=["Conv", "Add", "Relu", "MaxPool"],
            per_channel=True,
            reduce_range=narrow,
            activation_type=quantization.QuantType.QUInt8,
            extra_options={"CalibMovingAverage": True, "CalibMovingAverageConstant": 0.05},
        )
    else:
        for node in (node for node in graph.graph.node if node.op_type == "Gelu"):
            del node.attribute[:]  # the approximation is quicker, and errs far less than int8 does
            node.attribute.append(onnx.helper.make_attribute("approximate", "tanh"))
        quantization.quantize_dynamic(graph, path, ["MatMul"], per_channel=True, reduce_range=narrow)
