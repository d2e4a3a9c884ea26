"""From a catalogue entry to a network with random weights."""

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from vitscope.architectures.layers.low_bits import add_low_bits
from vitscope.architectures.layers.sensing import add_sensing
from vitscope.catalog.entries import EXPORTED, Entry
from vitscope.errors import UsageError

# Options may come from a file, and these would make timm read other files or use another device.
_NOT_ARCHITECTURE = ("pretrained", "checkpoint", "cache_dir", "device", "features_only")


def build_network(entry: Entry, num_classes: int | None = None) -> nn.Module:
    """(B, 3, H, W) -> logits, or features where there are no classes."""
    if entry.architecture == EXPORTED:
        raise UsageError(f"{entry.title} is an exported file, which can only be run. Use the model that it came from.")
    if num_classes is None:
        num_classes = entry.num_classes
    if num_classes < 0:
        raise UsageError(f"The number of classes cannot be {num_classes}.")
    channels, size, _ = entry.preprocessing.input_shape
    options = {**entry.options, "num_classes": num_classes, "in_chans": channels}
    norm_eps, ratio, bits = (options.pop(name, None) for name in ("norm_eps", "sampling_ratio", "low_bits"))
    if entry.architecture == "timm":
        name = entry.timm_name or entry.id
        if not timm.is_model(name):  # timm would take some other names for an address to fetch
            raise UsageError(f"This version of timm has no architecture called {name!r}.")
        config = timm.get_pretrained_cfg(name)
        if config and config.fixed_input_size and config.input_size[1] != size:
            options.setdefault("img_size", size)
        if refused := [key for key in options if key.startswith(_NOT_ARCHITECTURE)]:
            raise UsageError(f"The option {refused[0]} does not describe an architecture, and is refused.")
        network = timm.create_model(name, pretrained=False, **options)
    else:
        module, _, family = entry.architecture.partition(".")
        constructor = getattr(import_module(f"vitscope.architectures.{module}"), family)
        if not issubclass(constructor, nn.Module):
            raise UsageError(f"There is no architecture called {entry.architecture!r}.")
        network = constructor(img_size=size, **options)
    for layer in network.modules():
        if norm_eps and isinstance(layer, nn.LayerNorm):
            layer.eps = norm_eps
    if ratio:
        add_sensing(network, channels, ratio)
    if bits:
        add_low_bits(network, bits)
    return network


def build_skeleton(entry: Entry, num_classes: int | None = None) -> nn.Module:
    """On the meta device: all the shapes, and no memory."""
    with torch.device("meta"), Uninitialised():
        return build_network(entry, num_classes).eval()


class Uninitialised(TorchFunctionMode):
    """Skips the drawing of random weights, which takes seconds, for a network that a file is about to fill."""

    _DRAWS = (
        Tensor.uniform_,
        Tensor.normal_,
        Tensor.erfinv_,
        nn.init.kaiming_uniform_,
        nn.init.normal_,
        nn.init.uniform_,
    )

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in self._DRAWS and isinstance(tensor := args[0] if args else kwargs["tensor"], nn.Parameter):
            return tensor.data.zero_()
        return func(*args, **kwargs)
