"""Every method's deletion score and time, beside pytorch-grad-cam's Grad-CAM.

pip install grad-cam
python benchmarks/faithfulness.py FOLDER_OF_PHOTOS [MODEL ...]
"""

import statistics
import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from pytorch_grad_cam import GradCAM

from harness import heading, report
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


def measure(name: str, paths: list[Path]) -> None:
    # The peer leaves hooks and gradients on its network, so it gets a copy of its own.
    model, twin = (finish(load_model(Request(name), torch.device("cpu"))) for _ in range(2))
    peer, methods = peer_for(twin), [method.name for method in abilities_of(model).offered]
    scores, times = defaultdict(list), defaultdict(list)
    for seed, path in enumerate(paths):
        image = read_image(path)
        judge = Analysis(model, image)
        target = int(judge.findings.probabilities.argmax())
        for method in (*methods, PEER, RANDOM_ORDER):
            started = time.perf_counter()
            values: np.ndarray | None = None
            if method == PEER:
                values = peer(twin.batch([prepare(image, twin.preprocessing)]))[0]
            elif method != RANDOM_ORDER:
                values = finish(Analysis(model, image).heatmap(method)).values
            times[method].append(1000 * (time.perf_counter() - started))
            scores[method].append(finish(deletion_curves(judge, values, target, seed=seed)).score)
    print(f"{model.title}, {len(paths)} photos: score ± standard error, and the median time with the prediction")
    for each in Ranking(scores).standings:
        median = statistics.median(times[each.method])
        print(f"  {each.method:18} {each.score:5.2f} ± {each.standard_error:.2f} {median:8.0f} ms")
    print(f"  auto scores {statistics.mean(scores[methods[0]]) / statistics.mean(scores[PEER]):.2f}× the peer")
    report("auto", statistics.median(times[methods[0]]), PEER, statistics.median(times[PEER]), "ms")


if __name__ == "__main__":
    heading(__doc__.splitlines()[0])
    for each_name in sys.argv[2:] or ("vit_base_patch16_224", "resnet50"):
        measure(each_name, finish(find_images([Path(sys.argv[1])])).paths)
