"""What a training says of itself in its run's record."""

import platform
from dataclasses import asdict, replace
from datetime import datetime
from importlib.metadata import version

import numpy as np

from vitscope import __version__
from vitscope.engines.devices import describe_device
from vitscope.engines.team import Team
from vitscope.errors import DatasetError
from vitscope.measure.metrics import PerClass
from vitscope.measure.outputs import Outputs
from vitscope.models.model import Model
from vitscope.training.materials import Materials
from vitscope.training.recipes import Recipe
from vitscope.training.runs import Record, Result
from vitscope.training.splits import Plan


def new_record(materials: Materials, model: Model, precision: str, recipe: Recipe | None, team: Team) -> Record:
    plan, settings, start = materials.plan, materials.settings, materials.start
    assert start is not None
    notes = list(plan.notes)
    if settings.bits and recipe:
        notes.append("Rounding undoes much of what the model knew. Quantformer takes over 100 epochs to win it back.")
    if settings.unused:
        notes.append(f"Quick mode has no use for: {', '.join(settings.unused).replace('_', ' ')}.")
    if plan.split != "test" and recipe:
        notes.append("The same images choose the best epoch and give the accuracy, so it is a little optimistic.")
    return Record(
        replace(settings, data=materials.dataset.request),
        start.entry.title if settings.mode == "scratch" else start.title,
        datetime.now().astimezone().isoformat(timespec="seconds"),
        {
            "vitscope": __version__,
            "python": platform.python_version(),
            **{name: version(name) for name in ("torch", "timm")},
        },
        describe_device(model.device) + f", {team.size} processes" * (team.size > 1),
        precision,
        list(plan.classes),
        asdict(model.preprocessing),
        materials.dataset.title,
        plan.fingerprint,
        {"train": len(plan.train), "val": len(plan.val), "test": len(plan.test)},
        recipe,
        notes=notes,
    )


def described(model: Model, record: Record) -> Model:
    return replace(model, entry=replace(model.entry, remark=f"Trained with ViTScope: {record.summary}."))


def whole(outputs: Outputs) -> Outputs:
    if outputs.errors:
        raise DatasetError(f"The dataset has changed since the training began. {next(iter(outputs.errors.values()))}")
    return outputs


def result_of(plan: Plan, images: np.ndarray, guesses: np.ndarray, engine: str) -> Result:
    found = PerClass.of(plan.targets[images], guesses, len(plan.classes))
    figures = int(found.hits.sum()), found.balanced_accuracy, found.majority_baseline
    return Result(plan.split, len(images), *figures, found.images.tolist(), found.hits.tolist(), engine)
