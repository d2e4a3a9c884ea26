"""A whole training, from its materials to a finished run."""

from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from vitscope.catalog.request import Request
from vitscope.engines.engine import TorchEngine
from vitscope.engines.team import ALONE, Team
from vitscope.errors import DatasetError, VitscopeError
from vitscope.measure.outputs import run_model
from vitscope.models.loading import load_model
from vitscope.progress import Work, as_stage
from vitscope.training.loop import Loop
from vitscope.training.materials import Materials, new_stepper, recipe_for, student_for
from vitscope.training.pixels import Pixels
from vitscope.training.precision import choose_precision
from vitscope.training.quick import fit_quick
from vitscope.training.recording import described, new_record, result_of, whole
from vitscope.training.resuming import Position, Saved, read_position
from vitscope.training.runs import RESUME_FILE, Record, Result, Run, claimed, is_run, read_run, write_record
from vitscope.training.watching import Watcher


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
        fit = fit_quick if materials.settings.mode == "probe" else _fit_network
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


def _fit_network(
    materials: Materials, folder: Path, device: torch.device, record: Record | None, team: Team
) -> Work[Record]:
    plan, dataset = materials.plan, materials.dataset

    def read() -> Work[Saved | None]:
        yield from ()
        return read_position(folder)

    saved = yield from team.from_leader(read)
    student = saved.model(folder, record.model_title, device) if saved and record else student_for(materials, device)
    recipe = (record and record.recipe) or recipe_for(materials, student)
    precision = choose_precision(materials.settings.precision, device)
    record = replace(record, problem=None) if record else new_record(materials, student, precision, recipe, team)
    student = described(student, record)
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
        return result_of(plan, plan.reported, whole(outputs).records["top"][:, 0], engine.name)

    return replace(record, result=(yield from team.from_leader(score)))
