"""What a training is made from: its data, its start, its teacher and its recipe."""

from dataclasses import dataclass
from pathlib import Path

import torch

from vitscope.catalog.request import Request
from vitscope.data.datasets.check import Check, check_dataset
from vitscope.data.datasets.dataset import Dataset
from vitscope.data.datasets.matching import match_classes
from vitscope.engines.team import ALONE, Team
from vitscope.errors import UsageError
from vitscope.models.blueprint import Blueprint, resolve
from vitscope.models.loading import assemble
from vitscope.models.model import Model
from vitscope.progress import Work, as_stage
from vitscope.training.loop import steps_per_epoch
from vitscope.training.methods.choosing import adapted, methods_for
from vitscope.training.methods.freezing import freeze
from vitscope.training.precision import choose_precision
from vitscope.training.recipes import Recipe, choose_recipe, is_known_photos
from vitscope.training.runs import RESUME_FILE, is_run, read_run
from vitscope.training.settings import Settings
from vitscope.training.splits import Plan, plan_splits
from vitscope.training.stepper import Stepper, Teacher, has_batch_norm
from vitscope.training.student import new_student, resized, resolve_start


@dataclass(frozen=True, eq=False)
class Materials:
    """What has to be fetched and read before the device is needed."""

    settings: Settings
    dataset: Dataset
    check: Check
    plan: Plan
    start: Blueprint | None
    """None if a checkpoint takes its place."""
    teacher: Blueprint | None
    reference: Blueprint | None = None
    """The start as it was, for the methods that learn from it."""
    recipe: Recipe | None = None
    """In place of the one that would be chosen."""


def gather_materials(
    settings: Settings, dataset: Dataset, folder: Path | None = None, check: Check | None = None, team: Team = ALONE
) -> Work[Materials]:
    resumes = folder is not None and (
        (folder / RESUME_FILE).exists() or (is_run(folder) and read_run(folder).record.result)
    )
    start = None if resumes and not settings.needs_reference else (yield from resolve_start(settings))
    teacher = (yield from resolve(Request(settings.teacher))) if settings.teacher else None
    check = check or (yield from team.from_leader(lambda: as_stage(check_dataset(dataset), "Checking the images")))
    plan = plan_splits(
        dataset, check, seed=settings.seed, may_cross_validate=settings.mode == "probe", limit=settings.limit
    )
    start = start and resized(start, settings, check.sizes[plan.train])
    reference = start if settings.needs_reference else None
    return Materials(settings, dataset, check, plan, start and adapted(start, settings), teacher, reference)


def student_for(materials: Materials, device: torch.device) -> Model:
    assert materials.start is not None
    settings = materials.settings
    return new_student(
        materials.start, materials.plan.classes, settings.seed, device, keep_head=settings.needs_reference
    )


def recipe_for(materials: Materials, student: Model) -> Recipe:
    return materials.recipe or choose_recipe(
        materials.settings,
        images=len(materials.plan.train),
        known_photos=is_known_photos(materials.dataset),
        size=student.entry.input_size,
        params=student.entry.params,
        has_batch_norm=has_batch_norm(student.network),
    )


def new_stepper(materials: Materials, student: Model, recipe: Recipe, team: Team = ALONE) -> Stepper:
    settings, plan = materials.settings, materials.plan
    if settings.freeze:
        freeze(student)
    return Stepper(
        student,
        recipe,
        steps=recipe.epochs * steps_per_epoch(plan, recipe),
        seed=settings.seed,
        precision=choose_precision(settings.precision, student.device),
        class_weights=plan.class_weights,
        teacher=_teacher(materials, student.device),
        team=team,
        methods=methods_for(settings, student, materials.reference),
    )


def _teacher(materials: Materials, device: torch.device) -> Teacher | None:
    blueprint, dataset = materials.teacher, materials.dataset
    if blueprint is None:
        return None
    if blueprint.state is None or not blueprint.labels:
        raise UsageError(f"{blueprint.title} cannot teach: it has no trained classifier.")
    match = match_classes(dataset, "all", blueprint.labels)
    if match.problem:
        raise UsageError(
            f"{blueprint.title} cannot teach these classes. {match.problem} Train a teacher on them first."
        )
    outputs = {dataset.classes[number]: pairing.output or 0 for number, pairing in match.pairings.items()}
    return Teacher(
        assemble(blueprint, device), [outputs[name] for name in materials.plan.classes], materials.settings.distillation
    )
