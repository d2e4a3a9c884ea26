"""A whole training, from the settings to a finished run."""

import platform
import time
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch

from vitscope import __version__
from vitscope.catalog.request import Request
from vitscope.data.datasets.check import Check, check_dataset
from vitscope.data.datasets.dataset import Dataset
from vitscope.data.datasets.matching import match_classes
from vitscope.engines.devices import describe_device
from vitscope.engines.engine import Engine, TorchEngine
from vitscope.engines.fast import falling_back, fast_engine
from vitscope.engines.samples import dataset_sample
from vitscope.engines.team import ALONE, Team
from vitscope.errors import DatasetError, UsageError, VitscopeError
from vitscope.measure.metrics import PerClass
from vitscope.measure.outputs import Outputs, run_model
from vitscope.models.blueprint import Blueprint, resolve
from vitscope.models.loading import assemble, load_model
from vitscope.models.model import Model
from vitscope.models.saving import save_model
from vitscope.progress import Progress, Work, as_stage
from vitscope.training.loop import Loop, steps_per_epoch
from vitscope.training.pixels import Pixels
from vitscope.training.precision import choose_precision
from vitscope.training.probe import fit_probe
from vitscope.training.recipes import Recipe, choose_recipe, is_known_photos
from vitscope.training.resuming import Position, Saved, read_position
from vitscope.training.runs import RESUME_FILE, Record, Result, Run, claimed, is_run, read_run, write_record
from vitscope.training.settings import Settings
from vitscope.training.splits import CROSS_VALIDATION, Plan, plan_splits
from vitscope.training.stepper import Stepper, Teacher, has_batch_norm
from vitscope.training.student import as_backbone, new_student, resized, resolve_start, with_linear_head
from vitscope.training.watching import Watcher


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


def gather_materials(
    settings: Settings, dataset: Dataset, folder: Path | None = None, check: Check | None = None, team: Team = ALONE
) -> Work[Materials]:
    resumes = folder is not None and (
        (folder / RESUME_FILE).exists() or (is_run(folder) and read_run(folder).record.result)
    )
    start = None if resumes else (yield from resolve_start(settings))
    teacher = (yield from resolve(Request(settings.teacher))) if settings.teacher else None
    check = check or (yield from team.from_leader(lambda: as_stage(check_dataset(dataset), "Checking the images")))
    plan = plan_splits(
        dataset, check, seed=settings.seed, may_cross_validate=settings.mode == "probe", limit=settings.limit
    )
    return Materials(
        settings, dataset, check, plan, start and resized(start, settings, check.sizes[plan.train]), teacher
    )


def train(
    materials: Materials, folder: Path, device: torch.device, *, resume: bool = False, team: Team = ALONE
) -> Work[Run]:
    """A step's `partial` may be a `Pulse`, or the `Record` so far. Closing it stops the run, which can be resumed."""
    with ExitStack() as stack:

        def claim() -> Work[Record | None]:
            yield from ()
            stack.enter_context(claimed(folder, resume=resume))
            return read_run(folder).record if is_run(folder) else None

        record = yield from team.from_leader(claim)
        if record and record.data_fingerprint != materials.plan.fingerprint:
            raise DatasetError(
                f"{materials.dataset.title} is not the data that {folder} was begun with: its images, labels or "
                "splits differ. Put the data back as it was, or start a new run."
            )
        if record and record.result:
            return Run(folder, record)
        fit = _fit_probe if materials.settings.mode == "probe" else _fit_network
        try:
            record = yield from fit(materials, folder, device, record, team)
        except VitscopeError as error:
            with suppress(VitscopeError):
                if team.leads:
                    write_record(folder, replace(read_run(folder).record, problem=str(error)))
            raise

        def conclude() -> Work[Record]:
            yield from ()
            write_record(folder, record)
            (folder / RESUME_FILE).unlink(missing_ok=True)  # three times the model's size, and of no further use
            return record

        return Run(folder, (yield from team.from_leader(conclude)))


def recipe_for(materials: Materials, student: Model) -> Recipe:
    return choose_recipe(
        materials.settings,
        images=len(materials.plan.train),
        known_photos=is_known_photos(materials.dataset),
        size=student.entry.input_size,
        params=student.entry.params,
        has_batch_norm=has_batch_norm(student.network),
    )


def new_stepper(materials: Materials, student: Model, recipe: Recipe, team: Team = ALONE) -> Stepper:
    settings, plan = materials.settings, materials.plan
    return Stepper(
        student,
        recipe,
        steps=recipe.epochs * steps_per_epoch(plan, recipe),
        seed=settings.seed,
        precision=choose_precision(settings.precision, student.device),
        class_weights=plan.class_weights,
        teacher=_teacher(materials, student.device),
        team=team,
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


def _new_record(materials: Materials, model: Model, precision: str, recipe: Recipe | None, team: Team) -> Record:
    plan, settings, start = materials.plan, materials.settings, materials.start
    assert start is not None
    notes = list(plan.notes)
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


def _described(model: Model, record: Record) -> Model:
    return replace(model, entry=replace(model.entry, remark=f"Trained with ViTScope: {record.summary}."))


def _fit_network(
    materials: Materials, folder: Path, device: torch.device, record: Record | None, team: Team
) -> Work[Record]:
    plan, dataset = materials.plan, materials.dataset

    def read() -> Work[Saved | None]:
        yield from ()
        return read_position(folder)

    saved = yield from team.from_leader(read)
    if saved and record:
        student = saved.model(folder, record.model_title, device)
    else:
        assert materials.start is not None
        student = new_student(materials.start, plan.classes, materials.settings.seed, device)
    recipe = (record and record.recipe) or recipe_for(materials, student)
    precision = choose_precision(materials.settings.precision, device)
    record = replace(record, problem=None) if record else _new_record(materials, student, precision, recipe, team)
    student = _described(student, record)
    stepper = new_stepper(materials, student, recipe, team)
    if saved:
        saved.restore(stepper)
    stepper.join()
    pixels = Pixels(dataset, student.preprocessing, device)
    yield from as_stage(pixels.keep(np.concatenate([plan.train, plan.val]), team.size), "Reading the images")
    watcher = Watcher(student, dataset, plan, folder) if team.leads else None
    loop = Loop(folder, record, plan, stepper, pixels, watcher, saved.position if saved else Position(), team)
    del saved
    yield from loop.run()
    del loop, stepper, pixels, watcher, student

    def score() -> Work[Result]:
        """As `evaluate` would: the saved model, reopened, in float32."""
        engine = TorchEngine((yield from load_model(Request(str(folder.absolute())), device)))
        outputs = yield from as_stage(run_model(engine, dataset, plan.reported), f"Scoring on {plan.split}")
        return _result(plan, plan.reported, _whole(outputs).records["top"][:, 0], engine.name)

    return replace(record, result=(yield from team.from_leader(score)))


def _fit_probe(
    materials: Materials, folder: Path, device: torch.device, record: Record | None, team: Team
) -> Work[Record]:
    plan, dataset = materials.plan, materials.dataset
    assert materials.start is not None
    backbone = as_backbone(materials.start, device)
    images, started = np.sort(np.concatenate([plan.train, plan.val, plan.test])), time.monotonic()
    engine: Engine = TorchEngine(backbone)
    if materials.settings.fast:
        engine = yield from fast_engine(backbone, dataset_sample(dataset, plan.train), team=team)
    record = replace(record, problem=None) if record else _new_record(materials, backbone, engine.name, None, team)
    if team.leads:
        write_record(folder, record)
    yield Progress(0, partial=replace(record))
    work = falling_back(engine, lambda each: run_model(each, dataset, images, keep_features=True, team=team))
    outputs = _whole((yield from as_stage(work, "Computing features")))
    assert outputs.features is not None
    features = torch.from_numpy(outputs.features)

    def rows(wanted: np.ndarray) -> torch.Tensor:
        return features[np.searchsorted(outputs.images, wanted)].to(device)

    def fit() -> Work[Record]:
        used = plan.train if plan.folds is not None else np.concatenate([plan.train, plan.val])
        learn_from = np.arange(len(used)) < len(plan.train)
        folds = np.where(learn_from, -1, 0) if plan.folds is None else plan.folds
        targets, weights = (torch.from_numpy(each).to(device) for each in (plan.targets[used], plan.class_weights))
        probe = yield from as_stage(
            fit_probe(rows(used), targets, weights, folds, learn_from), "Fitting the classifier"
        )
        guesses = probe.unseen_guesses
        if plan.split != CROSS_VALIDATION:
            guesses = (
                torch.nn.functional.linear(rows(plan.reported), probe.weight, probe.bias).argmax(dim=1).cpu().numpy()
            )
        model = _described(with_linear_head(backbone, plan.classes, probe.weight, probe.bias), record)
        save_model(model, folder)
        yield from as_stage(Watcher(model, dataset, plan, folder).look(0), "Looking")
        notes = [*record.notes, *outputs.notes]
        if plan.split == CROSS_VALIDATION:
            notes.append("Each image was scored by a classifier that had not seen it. The saved one has seen them all.")
        return replace(
            record,
            result=_result(plan, plan.reported, guesses, outputs.engine),
            notes=notes,
            seconds=time.monotonic() - started,
        )

    return (yield from team.from_leader(fit))


def _whole(outputs: Outputs) -> Outputs:
    if outputs.errors:
        raise DatasetError(f"The dataset has changed since the training began. {next(iter(outputs.errors.values()))}")
    return outputs


def _result(plan: Plan, images: np.ndarray, guesses: np.ndarray, engine: str) -> Result:
    found = PerClass.of(plan.targets[images], guesses, len(plan.classes))
    figures = int(found.hits.sum()), found.balanced_accuracy, found.majority_baseline
    return Result(plan.split, len(images), *figures, found.images.tolist(), found.hits.tolist(), engine)
