"""Every method's deletion score, and `auto`'s time, beside pytorch-grad-cam's Grad-CAM (`pip install grad-cam`)."""

import argparse
import statistics
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from pytorch_grad_cam import GradCAM

from harness import heading, milliseconds, report
from vitscope.catalog.request import Request
from vitscope.data.folders import find_images
from vitscope.data.images import read_image
from vitscope.explain.abilities import abilities_of
from vitscope.explain.analysis import Analysis
from vitscope.explain.deletion import RANDOM_ORDER, Ranking
from vitscope.explain.faithfulness import deletion_curves
from vitscope.models.loading import load_model
from vitscope.models.model import Model
from vitscope.models.preprocessing import prepare
from vitscope.progress import finish

PEER = "pytorch-grad-cam"


def peer_for(model: Model) -> GradCAM:
    """As its documentation says: for a ViT, the last block's first norm, with the patches laid out as a map."""
    if not hasattr(model.network, "blocks"):
        return GradCAM(model.network, [model.network.layer4[-1]])
    return GradCAM(model.network, [model.network.blocks[-1].norm1], lambda x: x[:, 1:].mT.unflatten(2, (14, 14)))


def measure(name: str, paths: list[Path], bf16: bool) -> None:
    # The peer leaves hooks and gradients on its network, so it gets a copy of its own.
    model, twin = (finish(load_model(Request(name), torch.device("cpu"))) for _ in range(2))
    peer, images = peer_for(twin), [read_image(path) for path in paths]

    def ours(image: Image.Image) -> np.ndarray:
        return finish(Analysis(model, image).heatmap()).to_array()

    def theirs(image: Image.Image) -> np.ndarray:
        return peer(twin.batch([prepare(image, twin.preprocessing)]), targets=None)[0]

    rounds = [(milliseconds(ours, image), milliseconds(theirs, image)) for image in (images[0], *images)][1:]
    our_time, their_time = map(statistics.median, zip(*rounds, strict=True))
    report(f"{model.title}, `auto`, median of {len(images)}", our_time, PEER, their_time, "ms")

    methods, scores = [method.name for method in abilities_of(model).offered], defaultdict(list)
    for seed, image in enumerate(images):
        analysis = Analysis(model, image)
        target = int(analysis.findings.probabilities.argmax())
        maps = {PEER: theirs(image), RANDOM_ORDER: None}
        for method in methods:
            with torch.autocast("cpu", enabled=bf16 and method == "occlusion"):
                maps[method] = finish(analysis.heatmap(method)).values
        with torch.autocast("cpu", enabled=bf16):
            for method, values in maps.items():
                scores[method].append(finish(deletion_curves(analysis, values, target, seed=seed)).score)
    for each in Ranking(scores).standings:
        print(f"  {each.method:18} {each.score:5.2f} ± {each.standard_error:.2f}")
    print(f"  `auto` scores {statistics.mean(scores[methods[0]]) / statistics.mean(scores[PEER]):.2f}× the peer")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--bf16", action="store_true", help="run the greyed-out images in bfloat16, if the CPU has it")
    options = parser.parse_args()
    heading(__doc__)
    for each_name in ("vit_base_patch16_224", "resnet50"):
        measure(each_name, finish(find_images([options.photos])).paths, options.bf16)
