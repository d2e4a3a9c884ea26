"""TNT: inner tokens attend within their patch, and then the patches attend to each other."""

from collections.abc import Mapping, Sequence

from timm.models.tnt import TNT
from torch import Tensor, nn

from vitscope.attention.anatomy import (
    Anatomy,
    Call,
    Features,
    Site,
    sequence,
    square,
)
from vitscope.attention.geometry import LayerGeometry, Tokens, square_grid


def _inner(call: Call) -> LayerGeometry:
    patches, _, count, _ = call.shape
    tokens = Tokens.in_windows(square_grid(patches * count), square_grid(count))
    return LayerGeometry.of(tokens, kind="within a patch", side_path=True)


class TntAnatomy(Anatomy):
    @classmethod
    def fits(cls, network: nn.Module) -> bool:
        return type(network) is TNT and network.global_pool == "token"

    @property
    def sites(self) -> Mapping[nn.Module, Site]:
        sites = {block.attn_in: Site(_inner) for block in self.network.blocks}
        return sites | {block.attn_out: square(1, 1, kind="between patches") for block in self.network.blocks}

    @property
    def blocks(self) -> Sequence[Features]:
        return [Features(block, sequence(1), position=1) for block in self.network.blocks]

    @property
    def cam_sources(self) -> Sequence[Features]:
        return [Features(self.network.blocks[-1].norm_out, sequence(1))]

    @property
    def positions(self) -> tuple[Tensor, Tokens]:
        return sequence(1)(self.network.patch_pos, ())
