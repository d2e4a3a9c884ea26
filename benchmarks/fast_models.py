"""Fast beside the exact model, through each task's own job: fast_models.py TEST_DATA_FOLDER [IMAGES] [MODEL...]"""

import sys
import time
from pathlib import Path

import numpy as np
import torch

from harness import heading, opened, report_gain
from vitscope.catalog.listing import BOX_MODEL
from vitscope.catalog.request import ModelRequest
from vitscope.inference.opening import open_engine
from vitscope.inference.outputs import run_model
from vitscope.inference.samples import dataset_sample
from vitscope.inference.speed import Speed
from vitscope.models.loading import load_model
from vitscope.progress import finish
from vitscope.tasks.registry import task_named

DATA = {
    "swin_tiny_patch4_window7_224": "imagenet_val.zip",
    "vit_small_patch14_dinov2": "flowers.zip",
    "siglip_base_patch16_224": "flowers.zip",
    BOX_MODEL: "coco.zip",
}


def measure(name: str, path: Path, count: int) -> None:
    """A model without classes is checked by its features, and any other by its task's rule."""
    dataset, model = opened(path), finish(load_model(ModelRequest(name), torch.device("cpu")))
    images, task = np.unique(np.linspace(0, len(dataset) - 1, count).astype(int)), task_named(model.entry.task)
    started = time.perf_counter()
    fast = finish(open_engine(model, Speed(fast=True), dataset_sample(dataset, images), task.agreement(model)))
    print(f"  {model.title}: prepared in {time.perf_counter() - started:.0f} s.", *fast.notes)
    engines, seconds = (fast, finish(open_engine(model))), np.zeros(2)
    for part in np.array_split(images, 2):
        seconds += [
            finish(run_model(each, dataset, part, task.record_format(model), fresh=True)).seconds for each in engines
        ]
    report_gain(fast.name, len(images) / seconds[0], engines[1].name, len(images) / seconds[1])


if __name__ == "__main__":
    heading(__doc__)
    for chosen in sys.argv[3:] or DATA:
        measure(chosen, Path(sys.argv[1], DATA[chosen]), int(sys.argv[2]) if sys.argv[2:] else 200)
