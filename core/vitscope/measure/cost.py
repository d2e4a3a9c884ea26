"""Parameters and multiply-accumulates, counted on the meta device, where no weight is allocated."""

from dataclasses import dataclass

import torch
from torch.utils.flop_counter import FlopCounterMode

from vitscope.architectures.build import build_network
from vitscope.catalog.entries import Entry


@dataclass(frozen=True)
class Cost:
    params: int
    macs: int
    """For one image: convolutions and matrix products, those of attention included."""

    @property
    def flops(self) -> int:
        return 2 * self.macs


def measure_cost(entry: Entry) -> Cost:
    # On the meta device attention runs as two matrix products, which the counter knows. The CPU's kernel it does not.
    with torch.device("meta"):
        network = build_network(entry).eval()
        with torch.no_grad(), FlopCounterMode(display=False) as counter:
            network(torch.empty(1, *entry.preprocessing.input_shape))
    return Cost(sum(parameter.numel() for parameter in network.parameters()), counter.get_total_flops() // 2)
