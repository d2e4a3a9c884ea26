"""A plain ViT's forward pass, with two savings that need no training.

Similar tokens are merged after each layer's attention (Bolya et al., "Token Merging", arXiv:2210.09461), and the last
block works out only the tokens that the classifier reads.
"""

from typing import Any

import torch
from timm.layers import Attention
from timm.models import VisionTransformer
from timm.models.deit import VisionTransformerDistilled
from timm.models.vision_transformer import Block
from torch import Tensor, nn
from torch.nn import functional as F

from vitscope.architectures.dinov2_classifier import Dinov2Classifier
from vitscope.architectures.layers.attention import join_heads, split_heads


def is_plain_vit(network: Any) -> bool:
    return (
        type(network) in (VisionTransformer, VisionTransformerDistilled, Dinov2Classifier)
        and network.attn_pool is None
        and network.global_pool in ("token", "avg")
        and all(type(block) is Block and type(block.attn) is Attention for block in network.blocks)
        and not any(getattr(block.attn, "gate", None) for block in network.blocks)
    )


def most_merged(network: Any) -> int:
    """The count per layer that leaves next to no token after the last."""
    return int(network.patch_embed.num_patches // len(network.blocks)) if is_plain_vit(network) else 0


def merging_matrix(keys: Tensor, count: int, kept: int) -> Tensor:
    """(B, N, d) -> (B, N - count, N): which old tokens make up each new one. The first `kept` stay alone, and first.

    The patches are dealt into two sets. Those of the first that are most like one of the second join it.
    """
    unit = F.normalize(keys[:, kept:].float(), dim=-1)
    likeness, partner = (unit[:, ::2] @ unit[:, 1::2].mT).max(dim=-1)
    order = likeness.topk(likeness.shape[1], dim=1).indices  # the most alike first
    (batch, first), total = likeness.shape, keys.shape[1]
    places = torch.arange(total, device=keys.device)
    rank = ((order[:, :, None] == places[:first]) * places[:first, None]).sum(dim=1)
    staying = kept + first - count
    new_first = torch.where(rank < count, staying + partner, kept + rank - count)
    new_others = torch.cat([places[:kept], staying + places[: total - kept - first]]).expand(batch, -1)
    old_others = torch.cat([places[:kept], places[kept + 1 :: 2]])
    position = torch.cat([old_others, places[kept::2]]).topk(total, largest=False).indices
    new = torch.cat([new_others, new_first], dim=1)[:, position]
    return (new[:, None] == places[: total - count, None]).to(keys.dtype)


def plain_vit_tokens(network: Any, pixels: Tensor, merge: int, matrices: list[Tensor] | None = None) -> Tensor:
    """What `forward_head` needs. `matrices` collects each layer's merging matrix."""
    x = network.norm_pre(network._pos_embed(network.patch_embed(pixels)))
    kept, sizes = network.num_prefix_tokens, None
    reads_patches = network.global_pool == "avg" or isinstance(network, Dinov2Classifier)
    for block in network.blocks:
        attn, is_last = block.attn, block is network.blocks[-1]
        q, k, v = (split_heads(each, attn.num_heads) for each in attn.qkv(block.norm1(x)).chunk(3, dim=-1))
        if is_last and not reads_patches:
            x, q = x[:, :kept], q[:, :, :kept]
        # A token that stands for several draws the attention of them all.
        bias = None if sizes is None else sizes.log().mT[:, None].to(q.dtype)
        mixed = F.scaled_dot_product_attention(attn.q_norm(q), attn.k_norm(k), v, bias)
        x = x + block.ls1(attn.proj(attn.norm(join_heads(mixed))))
        if not is_last and (count := min(merge, (x.shape[1] - kept) // 2)):
            matrix = merging_matrix(k.mean(dim=1), count, kept)
            weights = matrix if sizes is None else matrix * sizes.mT
            sizes = weights.sum(dim=-1, keepdim=True)
            x = (weights / sizes) @ x
            if matrices is not None:
                matrices.append(matrix)
        x = x + block.ls2(block.mlp(block.norm2(x)))
    x = network.norm(x)
    if reads_patches and sizes is not None:
        mean = (x[:, kept:] * sizes[:, kept:]).sum(dim=1, keepdim=True) / sizes[:, kept:].sum(dim=1, keepdim=True)
        x = torch.cat([x[:, :kept], mean], dim=1)
    return x


def patch_groups(network: Any, pixels: Tensor, merge: int) -> Tensor:
    """(rows, columns) for one image: the patches with the same number have become one token."""
    matrices: list[Tensor] = []
    with torch.no_grad():
        plain_vit_tokens(network, pixels, merge, matrices)
    groups = network.num_prefix_tokens + torch.arange(network.patch_embed.num_patches, device=pixels.device)
    for matrix in matrices:
        groups = matrix[0].argmax(dim=0)[groups]
    return groups.view(network.patch_embed.grid_size).cpu()


class Runner(nn.Module):
    """(B, channels, H, W) -> the logits, and the features that the classifier reads."""

    def __init__(self, network: nn.Module, *, has_classes: bool, merge: int = 0, shortcuts: bool = True) -> None:
        super().__init__()
        self.network: Any = network
        self._has_classes, self._merge = has_classes, merge
        self._is_plain = (shortcuts or merge > 0) and is_plain_vit(network)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        network = self.network
        tokens = plain_vit_tokens(network, pixels, self._merge) if self._is_plain else network.forward_features(pixels)
        logits = network.forward_head(tokens)
        return logits, network.forward_head(tokens, pre_logits=True).flatten(1) if self._has_classes else logits.clone()
