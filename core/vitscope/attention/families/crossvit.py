"""CrossViT: two branches, each with its own grid. Each one's class token also reads the other's patches."""

from collections.abc import Mapping, Sequence

from timm.models.crossvit import CrossVit
from torch import Tensor, nn

from vitscope.attention.anatomy import (
    Anatomy,
    Features,
    Site,
    class_attention,
    sequence,
    square,
)
from vitscope.attention.geometry import Tokens

_BRANCHES = ("small patches", "large patches")


class CrossVitAnatomy(Anatomy):
    why_no_chain = "Its two branches run side by side, so there is no one chain of layers to follow."

    @classmethod
    def fits(cls, network: nn.Module) -> bool:
        # One branch resizes the image, and so covers the same area. With crop_scale it would not.
        return type(network) is CrossVit and not network.crop_scale and network.num_branches == 2

    @property
    def sites(self) -> Mapping[nn.Module, Site]:
        sites: dict[nn.Module, Site] = {}
        for stage in self.network.blocks:
            for branch, name in enumerate(_BRANCHES):
                sites |= {block.attn: square(1, 1, kind=name) for block in stage.blocks[branch]}
                fusion = [
                    module for key, module in stage.fusion[branch].named_modules() if key.split(".")[-1] == "attn"
                ]
                sites |= dict.fromkeys(fusion, class_attention(kind=f"class token reads the {_BRANCHES[1 - branch]}"))
        return sites

    @property
    def blocks(self) -> Sequence[Features]:
        return [
            Features(block, sequence(1)) for stage in self.network.blocks for branch in stage.blocks for block in branch
        ]

    @property
    def cam_sources(self) -> Sequence[Features]:
        return [Features(branch[-1], sequence(1)) for branch in self.network.blocks[-1].blocks]

    @property
    def positions(self) -> tuple[Tensor, Tokens]:
        return sequence(1)(self.network.pos_embed_1, ())
