"""Training steps beside a plain loop, on generated images and the best device: training.py [MODEL...]"""

import copy
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional as F

from generated import write_dataset
from harness import heading, opened, report, report_gain
from vitscope.catalog.request import Request
from vitscope.engines.devices import choose_device, describe_device
from vitscope.progress import finish
from vitscope.training.augment import augment, roll_dice
from vitscope.training.materials import gather_materials, new_stepper, recipe_for
from vitscope.training.pixels import Pixels
from vitscope.training.settings import Settings
from vitscope.training.student import new_student

DEVICE = choose_device()


def seconds_each(step: Callable[[], object], seconds: float = 5) -> float:
    def run(count: int) -> float:
        started = time.perf_counter()
        for _ in range(count):
            step()
        if DEVICE.type != "cpu":
            torch.accelerator.synchronize()
        return (time.perf_counter() - started) / count

    run(3)
    return run(max(3, round(seconds / run(2))))


def measure(name: str, data: Path) -> None:
    dataset, batch = opened(data), 64 if DEVICE.type == "cpu" else 256
    size = 224 if "224" in name else None
    settings = Settings(dataset.request, Request(name), "scratch", batch_size=batch, size=size)
    materials = finish(gather_materials(settings, dataset))
    student = new_student(materials.start, materials.plan.classes, 0, DEVICE)
    network, recipe = copy.deepcopy(student.network).train(), recipe_for(materials, student)
    stepper, pixels = new_stepper(materials, student, recipe), Pixels(dataset, student.preprocessing, DEVICE)
    finish(pixels.keep(materials.plan.train))
    rng, targets = np.random.default_rng(0), torch.arange(batch, device=DEVICE) % 10

    def fetch() -> torch.Tensor:
        return next(each for each in pixels.batches([rng.choice(materials.plan.train, batch)]) if each is not None)

    def data_alone() -> torch.Tensor:
        dice = roll_dice(batch, recipe.augmentation, rng)
        return stepper.normalise(augment(fetch(), F.one_hot(targets, 10).float(), dice, recipe.augmentation)[0])

    inputs, optimiser = data_alone(), torch.optim.AdamW(network.parameters())

    def plain() -> None:
        optimiser.zero_grad()
        F.cross_entropy(network(inputs), targets).backward()
        optimiser.step()

    ours, peer = seconds_each(lambda: list(stepper.step(0, fetch(), targets))), seconds_each(plain)
    report_gain(f"{name}, {stepper.precision}", batch / ours, "a plain fp32 loop on a ready batch", batch / peer)
    report("its data and augmentation", 1000 * seconds_each(data_alone, 1), "a step", 1000 * ours, "ms", limit=0.1)


if __name__ == "__main__":
    heading(f"{__doc__}\n{describe_device(DEVICE)}")
    with tempfile.TemporaryDirectory() as folder:
        data = write_dataset(Path(folder, "data.zip"), 2000)
        for name in sys.argv[1:] or (
            ["cct_2_3x2"] if DEVICE.type == "cpu" else ["cct_7_3x1", "deit_small_patch16_224"]
        ):
            measure(name, data)
