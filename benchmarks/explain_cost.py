"""A new photo's prediction and `auto` heatmap, beside one plain forward pass of the same network."""

import statistics
from pathlib import Path

import torch

import vitscope
from harness import SAMPLES, heading, milliseconds, report

ROUNDS = 24


def measure(name: str) -> None:
    model = vitscope.load(name, device="cpu")
    pixels = torch.randn(1, 3, 224, 224)

    def plain() -> None:
        with torch.inference_mode():
            model.network(pixels)

    def explain(path: Path) -> None:
        # The heatmap is of the top class, so this call makes the prediction too.
        model.explain(vitscope.read_image(path)).to_array()

    rounds = [(milliseconds(explain, SAMPLES[n % len(SAMPLES)]), milliseconds(plain)) for n in range(ROUNDS + 2)][2:]
    ours, peer = map(statistics.median, zip(*rounds, strict=True))
    report(f"{name}, median of {ROUNDS}", ours, "forward pass", peer, "ms", limit=2)


if __name__ == "__main__":
    heading(__doc__)
    for each in ("vit_base_patch16_224", "resnet50"):
        measure(each)
