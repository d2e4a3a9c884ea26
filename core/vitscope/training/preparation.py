"""Preparing a training: its data, its initial weights, its teacher and its recipe."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch

from vitscope.architectures.traits import is_convolutional
from vitscope.catalog.entries import ANOMALY, CLASSIFY, DETECT, SEGMENT
from vitscope.catalog.request import ModelRequest
from vitscope.catalog.sizes import size_text
from vitscope.catalog.stored import PREPROCESSING
from vitscope.data.check import DatasetCheck, check_dataset
from vitscope.data.dataset import Dataset
from vitscope.data.first_release import check_as_first_released
from vitscope.data.value_range import RangeChoice
from vitscope.errors import UsageError
from vitscope.inference.distributed import SINGLE_PROCESS, ProcessGroup
from vitscope.models.blueprint import Blueprint, resolve
from vitscope.models.loading import assemble
from vitscope.models.model import Model
from vitscope.models.seen import SeenImages
from vitscope.progress import Work, as_stage
from vitscope.tasks.annotated_splits import split_unlabelled
from vitscope.tasks.matching import match_classes
from vitscope.tasks.registry import task_named
from vitscope.tasks.segmentation.task import masks_to_learn
from vitscope.tasks.splits import TrainSplits
from vitscope.tasks.task import SupervisedTask
from vitscope.training.boxes.start import box_start
from vitscope.training.initial_model import (
    build_trainable_model,
    resolve_start,
    start_at_rates,
    with_input_size,
    without_detector,
)
from vitscope.training.loop import steps_per_epoch
from vitscope.training.masks.start import mask_start
from vitscope.training.methods.choosing import methods_for, with_method_layers
from vitscope.training.methods.freezing import freeze
from vitscope.training.precision import choose_precision
from vitscope.training.recipes import Recipe, choose_recipe, is_known_photos
from vitscope.training.runs import RESUME_FILE, is_run, read_run
from vitscope.training.scaling import training_range, with_range
from vitscope.training.settings import TrainSettings
from vitscope.training.step_runner import StepRunner, Teacher, has_batch_norm


@dataclass(frozen=True, eq=False)
class TrainSetup:
    """Hold what has to be fetched and read before the device is needed."""

    settings: TrainSettings
    dataset: Dataset
    check: DatasetCheck
    splits: TrainSplits
    start: Blueprint | None
    """It is None if a checkpoint takes its place."""
    teacher: Blueprint | None
    reference: Blueprint | None = None
    """It is the start as it was, for the methods that learn from it."""
    recipe: Recipe | None = None
    """It replaces the one that would be chosen."""
    default_grouping: str | None = None
    """It replaces the one that would be chosen, for trainings that must all split alike."""
    inherited: SeenImages | None = None
    """The weights that it starts from were trained on these."""
    notes: tuple[str, ...] = ()
    """They say how the images are read and scaled."""
    only_if_it_pays: bool = False
    """It is as in `Speed`."""
    split_like: Path | None = None
    """It takes the groups and folds of this run, which is of the same data and seed."""

    @property
    def task(self) -> SupervisedTask:
        task = task_named(self.settings.task)
        assert isinstance(task, SupervisedTask)
        return task


def prepare_training(
    settings: TrainSettings,
    dataset: Dataset,
    folder: Path | None = None,
    check: DatasetCheck | None = None,
    process_group: ProcessGroup = SINGLE_PROCESS,
    start: Blueprint | None = None,
) -> Work[TrainSetup]:
    """Fetch the start and the teacher, check the images and split them. `start` replaces the settings' model."""
    if dataset.is_multi_label and "mixing" in settings.patch_losses:
        raise UsageError(
            f"The mixing loss gives each patch one class, and an image of {dataset.title} may have several."
        )
    resumes = folder is not None and (
        (folder / RESUME_FILE).exists() or (is_run(folder) and read_run(folder).record.result)
    )
    if resumes and not settings.needs_reference and settings.task == CLASSIFY:  # a detector's holds no backbone
        start = None
    elif start is None or settings.mode == "scratch":
        start = yield from resolve_start(settings)
    start = start and without_detector(start)
    teacher = (yield from resolve(ModelRequest(settings.teacher))) if settings.teacher else None
    check = check or (
        yield from process_group.run_on_main(lambda: as_stage(check_dataset(dataset), "Checking the images"))
    )
    if settings.task == SEGMENT:
        yield from masks_to_learn(dataset)
    task, is_quick = task_named(settings.task), settings.mode == "probe"
    split = partial(
        split_unlabelled if settings.pretrain else task.make_splits,
        dataset,
        seed=settings.seed,
        may_cross_validate=is_quick,
        limit=settings.limit,
        good=settings.good,
    )
    splits = split(check)
    record = read_run(folder).record if folder is not None and is_run(folder) else None
    if record is None:
        scaling = training_range(check, splits.train, start if settings.needs_reference else teacher)
    else:
        scaling = RangeChoice(PREPROCESSING.read(record.preprocessing).value_range)
        if record.data_fingerprint != splits.fingerprint and scaling.value_range is None:
            # The first release may have begun it, which hashed scientific images differently.
            check, notes = yield from process_group.run_on_main(partial(check_as_first_released, dataset, check))
            scaling = replace(scaling, notes=notes)
            splits = split(check)
    start = start and with_range(start, scaling.value_range)
    asked = start and (settings.size or settings.model.size or start.entry.input_size)
    sizes, notes = check.sizes[splits.train], scaling.notes
    if start and settings.task == DETECT:
        start = yield from box_start(start, settings, sizes)
    elif start and settings.task == SEGMENT:
        start = mask_start(start, settings, dataset.scans)
    else:
        start = start and with_input_size(start, settings, sizes)
    if start and settings.task == ANOMALY and (size := start.entry.input_size) != asked:
        notes += (f"The images are long, so the input has their shape: {size_text(size)} px. --size sets another.",)
    reference = start if settings.needs_reference else None
    is_kept = start and start.seen and (settings.needs_reference or not start.seen.head_only)
    inherited = start.seen if start and is_kept else None
    return TrainSetup(
        settings,
        dataset,
        check,
        splits,
        start and with_method_layers(start, settings),
        teacher,
        reference,
        inherited=inherited,
        notes=notes,
    )


def initial_model(setup: TrainSetup, device: torch.device) -> Model:
    assert setup.start is not None
    settings, splits = setup.settings, setup.splits
    model = build_trainable_model(
        setup.start,
        splits.classes,
        settings.seed,
        device,
        keep_head=settings.needs_reference,
        activation=splits.activation,
    )
    if splits.multi_hot is not None:
        start_at_rates(model, splits.multi_hot[splits.train])
    return model


def recipe_for(setup: TrainSetup, model: Model) -> Recipe:
    if setup.recipe:  # groups may have left it fewer images than a batch
        return replace(setup.recipe, batch_size=max(2, min(setup.recipe.batch_size, len(setup.splits.train) // 2 * 2)))
    return choose_recipe(
        setup.settings,
        images=len(setup.splits.train),
        known_photos=is_known_photos(setup.dataset),
        size=model.entry.input_size,
        params=model.entry.params,
        has_batch_norm=has_batch_norm(model.network),
        is_convolutional=is_convolutional(model.network),
    )


def new_step_runner(
    setup: TrainSetup, model: Model, recipe: Recipe, process_group: ProcessGroup = SINGLE_PROCESS
) -> StepRunner:
    settings, splits = setup.settings, setup.splits
    if settings.freeze:
        freeze(model)
    return StepRunner(
        model,
        recipe,
        steps=recipe.epochs * steps_per_epoch(splits, recipe),
        seed=settings.seed,
        precision=choose_precision(settings.precision, model.device),
        objective=setup.task.objective(splits, model.device),
        teacher=_teacher(setup, model.device),
        process_group=process_group,
        methods=methods_for(settings, model, setup.reference),
    )


def _teacher(setup: TrainSetup, device: torch.device) -> Teacher | None:
    blueprint, dataset = setup.teacher, setup.dataset
    if blueprint is None:
        return None
    if blueprint.state is None or not blueprint.labels:
        raise UsageError(f"{blueprint.title} cannot teach: it has no trained classifier.")
    teacher = assemble(blueprint, device)
    if teacher.gives_values or (dataset.is_multi_label and not teacher.is_multi_label):
        wanted = "a sigmoid for each class" if dataset.is_multi_label else "probabilities"
        raise UsageError(
            f"{teacher.title} cannot teach: it does not give {wanted}. Train a teacher on this data first."
        )
    match = match_classes(dataset, "all", teacher.labels)
    if match.problem:
        raise UsageError(
            f"{blueprint.title} cannot teach these classes. {match.problem} Train a teacher on them first."
        )
    outputs = {dataset.classes[number]: pairing.output or 0 for number, pairing in match.pairings.items()}
    return Teacher(teacher, [outputs[name] for name in setup.splits.classes], setup.settings.distillation)
