"""Building a network with random weights from a catalogue entry."""

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from importlib import import_module
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from vitscope import architectures
from vitscope.architectures.detector import Detector
from vitscope.architectures.heads import add_hidden_layers
from vitscope.architectures.hidden_head import HEAD_LAYERS
from vitscope.architectures.layers.joint_embedding import JOINT_EMBEDDING, add_joint_embedding
from vitscope.architectures.layers.low_bits import BY_ROW, add_low_bits
from vitscope.architectures.layers.odd_patches import ODD_PATCHES, add_odd_patches
from vitscope.architectures.layers.sensing import add_sensing
from vitscope.architectures.segmenter import Segmenter
from vitscope.catalog.entries import DETECTOR, SEGMENTER, Entry
from vitscope.catalog.sizes import sides
from vitscope.errors import UsageError

# Options may come from a file, and these would make timm read other files or use another device.
_NOT_ARCHITECTURE = ("pretrained", "checkpoint", "cache_dir", "device", "features_only")


@cache
def own_architectures() -> dict[str, type[nn.Module]]:
    """Find the networks of this package by the `ARCHITECTURE` that each declares.

    Stored models hold that name, so it stays as it is when a file or a class is renamed.
    """
    found: dict[str, type[nn.Module]] = {}
    for module in pkgutil.iter_modules(architectures.__path__):
        for item in vars(import_module(f"{architectures.__name__}.{module.name}")).values():
            name = vars(item).get("ARCHITECTURE") if isinstance(item, type) else None
            if name and found.setdefault(name, item) is not item:
                raise TypeError(f"Both {found[name].__name__} and {item.__name__} declare the architecture {name!r}.")
    return found


def build_network(entry: Entry, num_classes: int | None = None) -> nn.Module:
    """Build a network that maps (B, 3, H, W) to logits, or to features where there are no classes."""
    entry.require_code()
    if num_classes is None:
        num_classes = entry.num_classes
    if entry.map_size:
        plain = {name: value for name, value in entry.options.items() if name != DETECTOR}
        return Detector(build_network(replace(entry, options=plain), 0), **entry.options[DETECTOR])
    if SEGMENTER in entry.options:
        plain = {name: value for name, value in entry.options.items() if name != SEGMENTER}
        return Segmenter(
            build_network(replace(entry, options=plain), 0), **entry.options[SEGMENTER], num_classes=num_classes
        )
    if num_classes < 0:
        raise UsageError(f"The number of classes cannot be {num_classes}.")
    channels, size = entry.preprocessing.input_shape[0], entry.input_size
    options = {**entry.options, "num_classes": num_classes, "in_chans": channels}
    norm_eps, ratio, bits = (options.pop(name, None) for name in ("norm_eps", "sampling_ratio", "low_bits"))
    pools_odd_patches, by_row = options.pop(ODD_PATCHES, False), options.pop(BY_ROW, False)
    projected = options.pop(JOINT_EMBEDDING, None)
    head_eps, hidden = options.pop("head_norm_eps", None), options.pop(HEAD_LAYERS, None)
    if entry.architecture == "timm":
        name = entry.timm_name or entry.id
        if not timm.is_model(name):  # timm would take some other names for an address to fetch
            raise UsageError(f"This version of timm has no architecture called {name!r}.")
        config = timm.get_pretrained_cfg(name)
        if config and config.fixed_input_size and tuple(config.input_size[1:]) != sides(size):
            options.setdefault("img_size", size)
        if refused := [key for key in options if key.startswith(_NOT_ARCHITECTURE)]:
            raise UsageError(f"The option {refused[0]} does not describe an architecture, and is refused.")
        network = timm.create_model(name, pretrained=False, **options)
    else:
        if entry.architecture not in own_architectures():
            raise UsageError(f"There is no architecture called {entry.architecture!r}.")
        network = own_architectures()[entry.architecture](img_size=size, **options)
    for layer in network.modules():
        if norm_eps and isinstance(layer, nn.LayerNorm):
            layer.eps = norm_eps
    if pools_odd_patches:
        add_odd_patches(network)
    if projected is not None:
        add_joint_embedding(network, projected)
    if head_eps:
        network.get_submodule("head.norm").eps = head_eps
    if hidden and num_classes:
        add_hidden_layers(network, hidden)
    if ratio:
        add_sensing(network, channels, ratio)
    if bits:
        add_low_bits(network, bits, by_row=by_row)
    return network


def build_skeleton(entry: Entry, num_classes: int | None = None) -> nn.Module:
    """Build it on the meta device, where it has all the shapes and takes no memory."""
    with torch.device("meta"), Uninitialised():
        return build_network(entry, num_classes).eval()


class Uninitialised(TorchFunctionMode):
    """Skip the drawing of random weights, which takes seconds, for a network that a file is about to fill."""

    _DRAWS = (
        Tensor.uniform_,
        Tensor.normal_,
        Tensor.erfinv_,
        nn.init.kaiming_uniform_,
        nn.init.normal_,
        nn.init.uniform_,
    )
    _SCALINGS = (Tensor.mul_, Tensor.add_, Tensor.clamp_)
    """timm's truncated normal applies them to the weight that it has just drawn."""
    _skipped: Tensor | None = None

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in self._DRAWS and isinstance(tensor := args[0] if args else kwargs["tensor"], nn.Parameter):
            self._skipped = tensor
            return tensor if tensor.is_meta else tensor.data.zero_()
        if func in self._SCALINGS and args[0] is self._skipped:
            return args[0]
        return func(*args, **kwargs)
