"""Weights saved by the `transformers` library, renamed to timm's layout."""

import re

import torch
from timm.layers import resample_abs_pos_embed
from timm.models import VisionTransformer

from vitscope.models.checkpoints import State

_RENAMES = (
    (r"^(vit|deit|dinov2|dinov2_with_registers)\.", ""),
    (r"^embeddings\.cls_token", "cls_token"),
    (r"^embeddings\.distillation_token", "dist_token"),
    (r"^embeddings\.register_tokens", "reg_token"),
    (r"^embeddings\.position_embeddings", "pos_embed"),
    (r"^embeddings\.patch_embeddings\.projection", "patch_embed.proj"),
    (r"^encoder\.layer\.", "blocks."),
    (r"\.attention\.attention\.", ".attn."),
    (r"\.attention\.output\.dense", ".attn.proj"),
    (r"\.intermediate\.dense", ".mlp.fc1"),
    (r"\.output\.dense", ".mlp.fc2"),
    (r"\.layernorm_before", ".norm1"),
    (r"\.layernorm_after", ".norm2"),
    (r"\.layer_scale(\d)\.lambda1", r".ls\1.gamma"),
    (r"^layernorm\.", "norm."),
    (r"\.mlp\.weights_in", ".mlp.fc1"),
    (r"\.mlp\.weights_out", ".mlp.fc2"),
    (r"^(cls_)?classifier\.", "head."),
    (r"^distillation_classifier\.", "head_dist."),
)
_UNUSED = ("embeddings.mask_token", "pooler.")  # for pre-training only


def is_transformers_layout(state: State) -> bool:
    return any("embeddings.patch_embeddings.projection" in key for key in state)


def to_timm_layout(state: State, network: VisionTransformer) -> State:
    renamed = {name: tensor for key, tensor in state.items() if not (name := _rename(key)).startswith(_UNUSED)}
    for key in [key for key in renamed if ".attn.query." in key]:
        parts = [key.replace(".query.", f".{part}.") for part in ("query", "key", "value")]
        if all(part in renamed for part in parts):
            renamed[key.replace(".query.", ".qkv.")] = torch.cat([renamed.pop(part) for part in parts])
    if "blocks.0.ls1.gamma" in renamed:
        renamed["pos_embed"] = _dinov2_positions(renamed, network)
    if "dist_token" in renamed and network.reg_token is not None:  # a DeiT whose head reads the class token alone
        renamed["reg_token"] = renamed.pop("dist_token")
    return renamed


def _dinov2_positions(state: State, network: VisionTransformer) -> torch.Tensor:
    """Its table is for 518 px, and is resampled as `transformers` does on every pass. Registers have no position."""
    registers = state["reg_token"].shape[1] if "reg_token" in state else 0
    table = resample_abs_pos_embed(state["pos_embed"], list(network.patch_embed.grid_size), antialias=registers > 0)
    return torch.cat([table[:, :1], table.new_zeros(1, registers, table.shape[2]), table[:, 1:]], dim=1)


def _rename(key: str) -> str:
    for pattern, replacement in _RENAMES:
        key = re.sub(pattern, replacement, key)
    return key
