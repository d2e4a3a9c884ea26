"""Parameters and multiply-accumulates, counted on the meta device, where no weight is allocated."""

from dataclasses import dataclass, replace

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from vitscope.architectures.build import build_network, build_skeleton
from vitscope.catalog.entries import EXPORTED, Entry
from vitscope.catalog.listing import entries
from vitscope.models.model import Model


@dataclass(frozen=True)
class Cost:
    params: int
    macs: int
    """For one image: convolutions and matrix products, those of attention included."""

    @property
    def flops(self) -> int:
        return 2 * self.macs


def measure_cost(entry: Entry) -> Cost:
    if entry.architecture == EXPORTED:
        return Cost(entry.params, entry.macs)
    try:
        return count(build_skeleton(entry), entry, FlopCounterMode(display=False))
    except (NotImplementedError, RuntimeError):  # a few of timm's networks read their tensors' values as they run
        with sdpa_kernel(SDPBackend.MATH):  # the counter does not know the CPU's fused attention
            return count(build_network(entry).eval(), entry, FlopCounterMode(display=False))


def cost_of(model: Model) -> Cost:
    """The catalogue's figures if the model is as listed, which saves a count."""
    for entry in entries():
        if (
            entry == replace(model.entry, preprocessing=entry.preprocessing)
            and entry.input_size == model.entry.input_size
        ):
            return Cost(entry.params, entry.macs)
    return measure_cost(model.entry)


def count(network: nn.Module, entry: Entry, counter: FlopCounterMode) -> Cost:
    network.requires_grad_(False)
    with next(network.parameters()).device, torch.no_grad(), counter:
        network(torch.zeros(1, *entry.preprocessing.input_shape))
    return Cost(sum(parameter.numel() for parameter in network.parameters()), counter.get_total_flops() // 2)
