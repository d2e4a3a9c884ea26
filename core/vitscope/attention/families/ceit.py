"""CeiT: its last layer's keys are the class tokens of all blocks. Each is drawn where it looked in its own block."""

from collections.abc import Mapping

import numpy as np
from torch import nn

from vitscope.architectures.ceit import CeiT
from vitscope.attention.anatomy import Call, Site
from vitscope.attention.families.shared_layers import SharedLayers
from vitscope.attention.geometry import LayerGeometry, Tokens


def _over_blocks(call: Call) -> LayerGeometry:
    footprints = np.stack([geometry.keys.on_grid(rows[:1]).ravel() for geometry, rows in call.earlier])
    grid = call.earlier[-1][0].keys.grid
    keys = Tokens.nowhere(grid, call.shape[3], footprints)
    return LayerGeometry.of(Tokens.nowhere(grid, 1), keys, read=1, kind="via each block's class token", side_path=True)


class CeitAnatomy(SharedLayers):
    @classmethod
    def fits(cls, network: nn.Module) -> bool:
        return isinstance(network, CeiT)

    @property
    def sites(self) -> Mapping[nn.Module, Site]:
        return {**super().sites, self.network.lca.attn: Site(_over_blocks)}
