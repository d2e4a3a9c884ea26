"""Write `transformers/`: tiny models as that library saves them, with what it computes for the sample cat.

Run it by hand, with `transformers` installed. The tests do not need the library.
"""

import json
from pathlib import Path

import torch
import transformers as t

from vitscope import read_image
from vitscope_resources import ROOT

SIZES = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 8, "image_size": 32}
LABELS = {"id2label": {0: "bolt", 1: "nut", 2: "washer"}}
SQUARE, LARGER = ({"height": side, "width": side} for side in (32, 40))
VIT = t.ViTImageProcessor(size=SQUARE, image_mean=[0.1, 0.5, 0.7])
DEIT = t.DeiTImageProcessor(size=LARGER, crop_size=SQUARE)
DINO = t.BitImageProcessor(size={"shortest_edge": 36}, crop_size=SQUARE)
GRID_OF_7 = {**SIZES, "image_size": 56}
CASES = {
    "vit": (t.ViTForImageClassification, t.ViTConfig(**SIZES, **LABELS, intermediate_size=21, qkv_bias=False), VIT),
    "vit-backbone": (t.ViTModel, t.ViTConfig(**SIZES, intermediate_size=16, hidden_act="gelu_new"), VIT),
    "deit": (t.DeiTForImageClassification, t.DeiTConfig(**SIZES, **LABELS, intermediate_size=16), DEIT),
    "deit-teacher": (
        t.DeiTForImageClassificationWithTeacher,
        t.DeiTConfig(**SIZES, **LABELS, intermediate_size=16),
        DEIT,
    ),
    "dinov2": (t.Dinov2ForImageClassification, t.Dinov2Config(**GRID_OF_7, **LABELS), DINO),
    "dinov2-gated": (t.Dinov2Model, t.Dinov2Config(**GRID_OF_7, use_swiglu_ffn=True), DINO),
    "dinov2-registers": (
        t.Dinov2WithRegistersForImageClassification,
        t.Dinov2WithRegistersConfig(**GRID_OF_7, **LABELS, use_swiglu_ffn=True),
        DINO,
    ),
}

for name, (kind, config, processor) in CASES.items():
    torch.manual_seed(0)
    network, folder = kind(config).eval().requires_grad_(False), Path(__file__).with_name("transformers") / name
    for parameter in network.parameters():
        parameter.normal_(std=0.3) if parameter.ndim < 4 else parameter.normal_(std=0.03)
        parameter += parameter.ndim == 1 and 0.5
    network.save_pretrained(folder)
    processor.save_pretrained(folder)
    output = network(**processor(read_image(ROOT / "samples" / "cat.jpg"), return_tensors="pt"))
    expected = output.logits[0] if "logits" in output else output.last_hidden_state[0, 0]
    (folder / "cat.json").write_text(json.dumps(expected.tolist()))
