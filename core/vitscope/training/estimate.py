"""How long a training will take, from a few real steps."""

import time
from collections.abc import Callable, Generator

import numpy as np
import torch

from vitscope.engines.engine import TorchEngine
from vitscope.measure.outputs import run_model
from vitscope.progress import Progress, Work
from vitscope.training.loop import steps_per_epoch
from vitscope.training.materials import Materials, new_stepper, recipe_for, student_for
from vitscope.training.pixels import Pixels
from vitscope.training.student import as_backbone

_ENOUGH_SECONDS, _MOST_RUNS = 1.5, 8


def estimate_seconds(materials: Materials, device: torch.device) -> Work[float]:
    plan, dataset, start = materials.plan, materials.dataset, materials.start
    assert start is not None
    if materials.settings.mode == "probe":
        engine = TorchEngine(as_backbone(start, device))
        images = np.sort(np.concatenate([plan.train, plan.val, plan.test]))
        missing = images[~(yield from run_model(engine, dataset, images, stored_only=True)).done]
        # These few are stored, so the training does not repeat them.
        sample = yield from run_model(engine, dataset, missing[: 2 * engine.batch_size])
        return sample.seconds * len(missing) / max(1, len(sample.images)) + 2

    student = student_for(materials, device)
    recipe = recipe_for(materials, student)
    stepper, pixels = new_stepper(materials, student, recipe), Pixels(dataset, student.preprocessing, device)
    images, started = plan.train[: recipe.batch_size], time.perf_counter()
    yield from pixels.keep(images)
    reading = (time.perf_counter() - started) / len(images)
    batch = next(each for each in pixels.batches([images]) if each is not None)
    targets, engine = torch.from_numpy(plan.targets[images]).to(device), TorchEngine(student)
    step = yield from _timed(lambda: stepper.step(0, batch, targets))
    some = batch[: stepper.part]
    validating = yield from _timed(lambda: _once(lambda: stepper.infer(some).cpu()))
    scoring = yield from _timed(lambda: _once(lambda: engine.run(some.float().cpu().numpy())), runs=1)
    epoch = step * steps_per_epoch(plan, recipe) + validating / len(some) * len(plan.val)
    once = reading * (len(plan.train) + len(plan.val)) + (scoring / len(some) + reading) * len(plan.reported)
    return recipe.epochs * epoch + once


def _once(function: Callable[[], object]) -> Generator[object, None, None]:
    yield function()


def _timed(turns: Callable[[], Generator[object, None, object]], runs: int = _MOST_RUNS) -> Work[float]:
    """The fastest run, without what other jobs did between its turns."""
    seconds: list[float] = []
    while len(seconds) < min(2, runs) or (len(seconds) < runs and sum(seconds) < _ENOUGH_SECONDS):
        spent, started = 0.0, time.perf_counter()
        for _ in turns():
            spent += time.perf_counter() - started
            yield Progress(len(seconds))
            started = time.perf_counter()
        seconds.append(spent + time.perf_counter() - started)
        yield Progress(len(seconds))
    return min(seconds)
