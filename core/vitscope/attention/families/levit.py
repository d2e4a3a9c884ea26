"""LeViT: three grids. Between them, every second row and column of tokens queries all of them."""

from collections.abc import Mapping, Sequence

from timm.models.levit import Attention, AttentionDownsample, Levit, LevitBlock
from torch import nn

from vitscope.attention.anatomy import (
    Anatomy,
    Features,
    Site,
    sequence,
    square,
)


class LevitAnatomy(Anatomy):
    @classmethod
    def fits(cls, network: nn.Module) -> bool:
        return isinstance(network, Levit) and not network.use_conv

    @property
    def sites(self) -> Mapping[nn.Module, Site]:
        kinds = {Attention: square(), AttentionDownsample: square(kind="fewer queries", residual=False)}
        return {module: kinds[type(module)] for module in self.network.modules() if type(module) in kinds}

    @property
    def blocks(self) -> Sequence[Features]:
        return [Features(module, sequence()) for module in self.network.modules() if isinstance(module, LevitBlock)]
