"""A ViT, DeiT or DINOv2 that the `transformers` library saved, as an entry. The library itself is not needed."""

import re
from collections.abc import Mapping
from typing import Any

from vitscope.catalog.classes import Label, named_labels, numbered_labels
from vitscope.catalog.entries import Entry, Preprocessing
from vitscope.errors import UsageError

Config = Mapping[str, Any]

_FAMILIES = {"vit": "ViT", "deit": "DeiT", "dinov2": "DINOv2", "dinov2_with_registers": "DINOv2"}
_ACTIVATIONS = {"gelu_new": "gelu_tanh", "gelu_pytorch_tanh": "gelu_tanh", "gelu_fast": "gelu_tanh"}
_RESAMPLING: tuple[Any, ...] = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")  # Pillow's numbers
# What each family's image processor assumes where its file is silent.
_PROCESSORS: dict[str, Config] = {
    "ViT": {"size": 224, "resample": 2},
    "DeiT": {"size": 256, "resample": 3, "do_center_crop": True, "crop_size": 224},
    "DINOv2": {
        "size": {"shortest_edge": 256},
        "resample": 3,
        "do_center_crop": True,
        "crop_size": 224,
        "image_mean": (0.485, 0.456, 0.406),
        "image_std": (0.229, 0.224, 0.225),
    },
}


def transformers_entry(name: str, config: Config, processor: Config) -> Entry:
    kind = config.get("model_type")
    if kind not in _FAMILIES:
        raise UsageError(f"It is a model of type {kind!r}. ViTScope opens ViT, DeiT, DINOv2 and timm models.")
    family, dim = _FAMILIES[kind], config.get("hidden_size", 768)
    saved_as = " ".join(config.get("architectures") or ())
    classifies = "Classification" in saved_as
    options = {
        "embed_dim": dim,
        "depth": config.get("num_hidden_layers", 12),
        "num_heads": config.get("num_attention_heads", 12),
        "patch_size": config.get("patch_size", 16),
        "qkv_bias": config.get("qkv_bias", True),
        "norm_eps": config.get("layer_norm_eps", 1e-6 if family == "DINOv2" else 1e-12),
    }
    activation = config.get("hidden_act", "gelu")
    if activation != "gelu":
        options["act_layer"] = _ACTIVATIONS.get(activation, activation)
    architecture, timm_name, hidden = "timm", "vit_base_patch16_224", config.get("intermediate_size", 3072)
    if family == "DINOv2":
        hidden, gated = int(dim * config.get("mlp_ratio", 4)), config.get("use_swiglu_ffn", False)
        if gated:
            hidden, timm_name = 2 * ((int(hidden * 2 / 3) + 7) // 8 * 8), "vit_giant_patch14_dinov2"
        options |= {"init_values": 1.0, "reg_tokens": config.get("num_register_tokens", 4) * kind.endswith("registers")}
        if classifies:
            architecture, options["swiglu"] = "dinov2_classifier.Dinov2Classifier", gated
    elif "WithTeacher" in saved_as:
        timm_name = "deit_base_distilled_patch16_224"
    elif family == "DeiT":
        options["reg_tokens"] = 1  # its distillation token, which no head reads
    options["mlp_ratio"] = (hidden + 0.5) / dim  # timm rounds the product down
    preprocessing = _preprocessing({**_PROCESSORS[family], **processor}, config.get("num_channels", 3))
    outputs = len(transformers_labels(config)) if classifies else 0
    return Entry(
        name,
        name,
        family,
        "Other",
        architecture,
        preprocessing,
        num_classes=outputs,
        timm_name=timm_name,
        options=options,
    )


def transformers_labels(config: Config) -> tuple[Label, ...]:
    by_index = {int(index): str(name) for index, name in (config.get("id2label") or {}).items()}
    names = [by_index[index] for index in range(len(by_index))]
    if all(re.fullmatch(r"LABEL_\d+", name) for name in names):
        return numbered_labels(len(names) or config.get("num_labels", 2))
    return named_labels(names)


def _preprocessing(processor: Config, channels: int) -> Preprocessing:
    def side(size: Any) -> int:
        sides = {value for value in size.values() if value} if isinstance(size, Mapping) else {*_each(size, 2)}
        if len(sides) != 1:
            raise UsageError(f"Its images are not square ({size}), which ViTScope does not handle.")
        return int(sides.pop())

    size = processor["size"]
    short_side = isinstance(size, Mapping) and size.get("shortest_edge")
    seen = side(processor.get("crop_size") or size) if processor.get("do_center_crop") else side(size)
    normalises = processor.get("do_normalize", True)
    # Our pixels run from 0 to 1, so another scale is folded into the mean and std.
    scale = 255 * (processor.get("rescale_factor", 1 / 255) if processor.get("do_rescale", True) else 1)
    mean, std = (
        tuple(round(value / scale, 9) for value in _each(processor.get(key, 0.5) if normalises else plain, channels))
        for key, plain in (("image_mean", 0), ("image_std", 1))
    )
    interpolation = _RESAMPLING[processor["resample"]]
    return Preprocessing(seen, "crop" if short_side else "squash", seen / side(size), interpolation, mean, std)


def _each(value: Any, count: int) -> list[Any]:
    return list(value)[:count] if isinstance(value, list | tuple) else [value] * count
