"""Working through an ablation's queue. All that it has done is in its folder, so it goes on after any stop."""

from dataclasses import replace
from pathlib import Path

import torch

from vitscope.catalog.design_files import write_design
from vitscope.data.datasets.check import Check, check_dataset
from vitscope.data.datasets.dataset import Dataset
from vitscope.errors import DatasetError, UsageError, VitscopeError
from vitscope.measure.cost import measure_cost
from vitscope.progress import Progress, Work, as_stage, retold
from vitscope.training.ablations import RESULTS, Ablation, Study, is_ablation, read_study, write_ablation, write_results
from vitscope.training.job import train
from vitscope.training.materials import gather_materials
from vitscope.training.recipes import Recipe, choose_recipe, is_known_photos
from vitscope.training.runs import Pulse, is_run, read_run, require_room
from vitscope.training.splits import Plan, plan_splits

_STEPS_PER_RUN = 1000


def ablate(
    ablation: Ablation, dataset: Dataset, folder: Path, device: torch.device, check: Check | None = None
) -> Work[Study]:
    """A step's `partial` may be the `Study` so far. A run that fails is noted, and the others go on."""
    ablation = replace(ablation, data=dataset.request)
    if not is_ablation(folder):
        require_room(folder, resume=False)
    elif not ablation.is_same_as(read_study(folder).ablation):
        raise UsageError(f"{folder} holds another ablation. Repeat its own command, or choose another folder.")
    check = check or (yield from as_stage(check_dataset(dataset), "Checking the images"))
    plan = plan_splits(dataset, check, seed=0, may_cross_validate=False, limit=ablation.limit)
    if not is_ablation(folder):
        _begin(ablation, folder, len(plan.classes))
    for option in ablation.options:
        write_design(ablation.design_of(option), ablation.design_file(folder, option))
    study, total = read_study(folder), len(ablation.queue) * _STEPS_PER_RUN
    recipe = _recipe(study, dataset, plan)
    for number, (option, seed) in enumerate(ablation.queue):
        run = ablation.run_folder(folder, option, seed)
        title = f"Run {number + 1} of {len(ablation.queue)}: {ablation.title_of(option)}, seed {seed}"
        shown = Progress(number * _STEPS_PER_RUN, total, stage=title)
        yield replace(shown, partial=study)

        def overall(progress: Progress, start: int = shown.done) -> Progress:
            nonlocal shown
            if isinstance(progress.partial, Pulse) and progress.total:
                shown = replace(shown, done=start + _STEPS_PER_RUN * progress.done // progress.total)
            return shown

        materials = yield from gather_materials(ablation.settings(folder, option, seed), dataset, run, check)
        try:
            yield from retold(train(replace(materials, recipe=recipe), run, device, resume=True), overall)
        except VitscopeError as error:
            if isinstance(error, DatasetError) or not (is_run(run) and read_run(run).record.problem == str(error)):
                raise
        study = read_study(folder)
        write_results(study, folder / RESULTS)
    return study


def _begin(ablation: Ablation, folder: Path, classes: int) -> None:
    costs = [measure_cost(replace(ablation.design_of(each), classes=classes).entry()) for each in ablation.options]
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise VitscopeError(f"Cannot write {folder}: {error.strerror}.") from error
    write_ablation(folder, ablation, [(cost.params, cost.macs) for cost in costs])


def _recipe(study: Study, dataset: Dataset, plan: Plan) -> Recipe:
    """One for all options, though each by itself might get another. Once a run has begun, it is that run's."""
    ablation = study.ablation
    begun = (run.record.recipe for outcome in study.outcomes for run in outcome.runs)
    return next(begun, None) or choose_recipe(
        ablation.settings(study.folder, ablation.options[0], 0),
        images=len(plan.train),
        known_photos=is_known_photos(dataset),
        size=ablation.design.size,
        params=max(outcome.params for outcome in study.outcomes),
        has_batch_norm=False,
    )
