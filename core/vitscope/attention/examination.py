"""Finding out what a network offers, before it has seen any image."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from vitscope.architectures.build import build_skeleton
from vitscope.attention.anatomy import Anatomy, Features, Layouter, Site, channels_first, channels_last
from vitscope.attention.families import known_anatomy
from vitscope.attention.tap import AttentionTap, Moment
from vitscope.catalog.entries import EXPORTED, Entry


class FeatureMapOnly(Anatomy):
    """A network whose tokens we cannot place. If it ends in a feature map, that is all that we use."""

    def __init__(self, network: Any, source: tuple[str, Layouter] | None) -> None:
        super().__init__(network)
        self._source = source

    @property
    def cam_sources(self) -> Sequence[Features]:
        return [Features(self.network.get_submodule(self._source[0]), self._source[1])] if self._source else []


@dataclass(frozen=True, eq=False)
class Examination:
    anatomy: Anatomy
    layers: Sequence[tuple[int, int]]
    """The heads and the number of weights of each attention layer that we can place."""
    has_unplaced_attention: bool = False


def examine(network: nn.Module, entry: Entry) -> Examination:
    """Where a run is needed, it is on the meta device."""
    if entry.architecture == EXPORTED:
        return Examination(FeatureMapOnly(network, None), [])
    anatomy = known_anatomy(network)
    if anatomy is not None and (layers := anatomy.attention_size()) is not None:
        return Examination(anatomy, layers)
    skeleton: Any = build_skeleton(entry).requires_grad_(False)
    twin = known_anatomy(skeleton)
    sites = twin.sites if twin else {}
    found: list[tuple[int, int]] = []
    running: list[Site] = []
    outputs: list[tuple[str, Any]] = []

    def count(moment: Moment) -> Tensor:
        weights = running[-1].arrange(moment.weights) if running else moment.weights
        found.append((weights.shape[1], weights.numel()))
        return moment.weights

    for module, site in sites.items():
        module.register_forward_pre_hook(partial(lambda site, *_: running.append(site), site))
    for name, module in skeleton.named_modules():
        module.register_forward_hook(partial(lambda name, _, __, output: outputs.append((name, output)), name))
    try:
        with torch.device("meta"), torch.no_grad(), AttentionTap(count):
            features = (skeleton if twin else skeleton.forward_features)(
                torch.empty(1, *entry.preprocessing.input_shape)
            )
    except (NotImplementedError, RuntimeError):  # a few of timm's networks read their tensors' values as they run
        return Examination(FeatureMapOnly(network, None), [], True)
    if anatomy is not None:
        return Examination(anatomy, found)
    return Examination(FeatureMapOnly(network, _feature_map(skeleton, features, outputs)), [], bool(found))


def _feature_map(network: nn.Module, features: Any, outputs: list[tuple[str, Any]]) -> tuple[str, Layouter] | None:
    """The module that gives the last features, if they are a map whose axes can be told apart."""
    # A module that runs more than once, such as a shared activation, cannot stand for one place.
    runs = Counter(name for name, _ in outputs)
    name = next((name for name, output in reversed(outputs) if output is features and runs[name] == 1), None)
    if name is None or not isinstance(features, Tensor) or features.ndim != 4:
        return None
    _, first, middle, last = features.shape
    width = getattr(network, "num_features", None)
    if first == width != last == middle > 1:
        return name, channels_first
    return (name, channels_last) if last == width != first == middle > 1 else None
