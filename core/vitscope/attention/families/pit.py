"""PiT: a ViT whose grid is pooled twice."""

from collections.abc import Mapping, Sequence

from timm.models.pit import PoolingVisionTransformer
from torch import Tensor, nn

from vitscope.attention.anatomy import (
    Anatomy,
    Features,
    Site,
    channels_first,
    sequence,
    square,
)
from vitscope.attention.geometry import Tokens


class PitAnatomy(Anatomy):
    @classmethod
    def fits(cls, network: nn.Module) -> bool:
        return isinstance(network, PoolingVisionTransformer)

    @property
    def sites(self) -> Mapping[nn.Module, Site]:
        extra = self.network.cls_token.shape[1]
        return {block.module.get_submodule("attn"): square(extra, extra) for block in self.blocks}

    @property
    def blocks(self) -> Sequence[Features]:
        lay_out = sequence(self.network.cls_token.shape[1])
        return [Features(block, lay_out) for stage in self.network.transformers for block in stage.blocks]

    @property
    def cam_sources(self) -> Sequence[Features]:
        return [Features(self.blocks[-1].module.get_submodule("norm1"), self.blocks[-1].lay_out)]

    @property
    def positions(self) -> tuple[Tensor, Tokens]:
        return channels_first(self.network.pos_embed)
