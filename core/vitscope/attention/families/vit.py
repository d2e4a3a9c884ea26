"""The plain ViT, with DeiT, CLIP and DINOv2: extra tokens, then one grid of patches, in every layer."""

from collections.abc import Mapping, Sequence

from timm.layers import Attention, AttentionPoolLatent, PatchEmbed
from timm.models import VisionTransformer
from timm.models.vision_transformer import Block, ResPostBlock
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


class PlainViT(Anatomy):
    has_sinks = True

    @classmethod
    def fits(cls, network: nn.Module) -> bool:
        return (
            isinstance(network, VisionTransformer)
            and type(network).forward_features is VisionTransformer.forward_features
            and type(network.patch_embed) is PatchEmbed
            and type(network.attn_pool) in (type(None), AttentionPoolLatent)
            and all(type(block) in (Block, ResPostBlock) and type(block.attn) is Attention for block in network.blocks)
        )

    @property
    def sites(self) -> Mapping[nn.Module, Site]:
        network, extra = self.network, self.network.num_prefix_tokens
        read = (2 if hasattr(network, "head_dist") else 1) * (network.global_pool == "token")
        sites = {block.attn: square(extra, read) for block in network.blocks}
        if network.attn_pool is not None:
            pooled = extra * getattr(network, "pool_include_prefix", False)
            sites[network.attn_pool] = class_attention(pooled, "attention pooling", residual=False)
        return sites

    @property
    def blocks(self) -> Sequence[Features]:
        return [Features(block, sequence(self.network.num_prefix_tokens)) for block in self.network.blocks]

    @property
    def cam_sources(self) -> Sequence[Features]:
        if self.network.global_pool != "token":
            return self.blocks[-1:]
        # After the last block only the class token has a gradient, so a map taken there would be blank.
        last = self.network.blocks[-1]
        return (
            [Features(last.norm1, sequence(self.network.num_prefix_tokens))]
            if type(last) is Block
            else self.blocks[-2:-1]
        )

    @property
    def positions(self) -> tuple[Tensor, Tokens] | None:
        table, extra = self.network.pos_embed, 0 if self.network.no_embed_class else self.network.num_prefix_tokens
        return None if table is None else sequence(extra)(table, ())

    def attention_size(self) -> list[tuple[int, int]] | None:
        if self.network.dynamic_img_size:
            return None
        tokens = self.network.patch_embed.num_patches + self.network.num_prefix_tokens
        return [(block.attn.num_heads, block.attn.num_heads * tokens**2) for block in self.network.blocks]
