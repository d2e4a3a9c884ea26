"""CaiT: the patches attend among themselves, and the class token joins only to read them."""

from collections.abc import Mapping, Sequence

from timm.models.cait import Cait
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


class CaitAnatomy(Anatomy):
    why_no_rollout = "Its heads are mixed after the softmax, so its maps are not shares that could be multiplied."

    @classmethod
    def fits(cls, network: nn.Module) -> bool:
        return type(network) is Cait and network.global_pool == "token"

    @property
    def sites(self) -> Mapping[nn.Module, Site]:
        sites = {block.attn: square() for block in self.network.blocks}
        return sites | {block.attn: class_attention() for block in self.network.blocks_token_only or ()}

    @property
    def blocks(self) -> Sequence[Features]:
        return [Features(block, sequence()) for block in self.network.blocks]

    @property
    def positions(self) -> tuple[Tensor, Tokens]:
        return sequence()(self.network.pos_embed, ())
