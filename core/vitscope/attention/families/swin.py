"""Swin: windows, which every second block rolls. A mask keeps apart what only the roll has joined."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from timm.models.swin_transformer import SwinTransformer
from torch import nn

from vitscope.attention.anatomy import (
    Anatomy,
    Call,
    Features,
    Site,
    channels_last,
)
from vitscope.attention.geometry import LayerGeometry, Tokens


def _place(block: Any, _: Call) -> LayerGeometry:
    shift = -block.shift_size[0], -block.shift_size[1]
    tokens = Tokens.in_windows(block.input_resolution, block.window_size, shift=shift)
    allowed = None if block.attn_mask is None else (block.attn_mask == 0).cpu().numpy()
    kind = "shifted windows" if any(shift) else "windows" * (len(tokens.cells) > 1)
    return LayerGeometry.of(tokens, kind=kind, allowed=allowed)


class SwinAnatomy(Anatomy):
    @classmethod
    def fits(cls, network: nn.Module) -> bool:
        return type(network) is SwinTransformer and bool(network.patch_embed.strict_img_size)

    @property
    def sites(self) -> Mapping[nn.Module, Site]:
        return {block.module.get_submodule("attn"): Site(partial(_place, block.module)) for block in self.blocks}

    @property
    def blocks(self) -> Sequence[Features]:
        return [Features(block, channels_last) for stage in self.network.layers for block in stage.blocks]
