"""Converting a model to an ONNX graph in float32 or int8. It holds the interpreter for long, so it runs in a child."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from vitscope.architectures.traits import is_convolutional
from vitscope.errors import VitscopeError
from vitscope.inference.int8_products import quantise_products
from vitscope.inference.merging import Runner, is_plain_vit
from vitscope.inference.quantising import quantise_convolutions
from vitscope.models.model import Model
from vitscope.models.onnx_models import INPUT, OUTPUTS

_MOST_BYTES = 2**31 - 2**24  # protobuf's limit, less room for the graph


def to_onnx(model: Model, merge: int = 0, *, portable: bool = True) -> onnx.ModelProto:
    """Convert with a free batch size, and free sides if the input keeps its shape.

    A graph that need not run elsewhere takes the newer operator for attention.
    """
    if 4 * sum(tensor.numel() for tensor in model.network.state_dict().values()) > _MOST_BYTES:
        raise VitscopeError(f"{model.title} is too large for one ONNX file, which holds 2 GB.")
    is_new = not portable and is_plain_vit(model.network)
    runner = Runner(model.network, has_classes=model.entry.has_head, merge=merge, as_one_node=is_new).eval()
    # A batch of 1 would be taken as fixed.
    example = torch.zeros(2, *model.preprocessing.for_image().input_shape, device=model.device)
    sides = {2: "height", 3: "width"} if model.preprocessing.keeps_shape else {}
    with warnings.catch_warnings(), torch.no_grad(), _FourAxes():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            runner,
            (example,),
            input_names=[INPUT],
            output_names=list(OUTPUTS),
            dynamic_shapes=({0: "batch", **sides},),
            opset_version=23 if is_new else 20,
            verbose=False,
        )
    assert program is not None
    graph = program.model_proto
    for part in (graph.graph, *graph.graph.node, *graph.graph.value_info, *graph.graph.input, *graph.graph.output):
        del part.metadata_props[:]  # stack traces, with the paths of this machine
    return graph


def write_graph(
    graph: onnx.ModelProto,
    path: Path,
    model: Model,
    examples: np.ndarray | None,
    *,
    narrow: bool,
    by_token: bool = False,
) -> None:
    """Write it, in int8 if there are `examples`. `narrow` is for a processor without VNNI."""
    if examples is None:
        onnx.save(graph, path)
    elif is_convolutional(model.network):
        quantise_convolutions(graph, path, examples, narrow=narrow)
    else:
        quantise_products(graph, path, examples[:2], narrow=narrow, by_token=by_token)


class _FourAxes(TorchFunctionMode):
    """The exporter takes attention only as (B, heads, N, d), and NesT's has an axis for its blocks too."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        if func is F.scaled_dot_product_attention and len(args) == 3 and args[0].ndim > 4:
            return func(*(each.flatten(1, -3) for each in args), **(kwargs or {})).unflatten(1, args[0].shape[1:-2])
        return func(*args, **(kwargs or {}))
