"""CAFormer: convolutions first, and plain attention in the last two stages."""

from collections.abc import Mapping, Sequence

from timm.models.metaformer import Attention, MetaFormer, MetaFormerBlock
from torch import nn

from vitscope.attention.anatomy import (
    Anatomy,
    Features,
    Site,
    sequence,
    square,
)


class CaformerAnatomy(Anatomy):
    @classmethod
    def fits(cls, network: nn.Module) -> bool:
        return type(network) is MetaFormer and any(type(module) is Attention for module in network.stages[-1].modules())

    @property
    def sites(self) -> Mapping[nn.Module, Site]:
        return {block.module.get_submodule("token_mixer"): square() for block in self.blocks}

    @property
    def blocks(self) -> Sequence[Features]:
        blocks = [module for module in self.network.modules() if isinstance(module, MetaFormerBlock)]
        return [Features(block, sequence()) for block in blocks if type(block.token_mixer) is Attention]
