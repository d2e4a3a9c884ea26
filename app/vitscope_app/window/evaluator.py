"""One model's evaluation on the open dataset: what is stored, what is running, and why there is none."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from vitscope.data.datasets.dataset import Dataset
from vitscope.data.datasets.matching import Match, Wishes, match_for, write_match
from vitscope.home import home_folder
from vitscope.progress import Progress, retold
from vitscope_app.window.jobs import Job, Lane, Steps
from vitscope_app.window.model_slot import ModelSlot, import_torch
from vitscope_app.window.session import Session

if TYPE_CHECKING:
    from vitscope.engines.engine import Engine
    from vitscope.measure.evaluation import Evaluation
    from vitscope.models.model import Model

_SHOW_EVERY_SECONDS = 0.7


class Evaluator(QObject):
    changed = Signal()
    reset = Signal()
    """The model, the data or the match is another, so nothing that was shown holds."""

    def __init__(self, session: Session, slot: ModelSlot, parent: QObject) -> None:
        super().__init__(parent)
        self._session, self.slot = session, slot
        self.match: Match | None = None
        self.evaluation: Evaluation | None = None
        self.engine: Engine | None = None
        self.problem: str | None = None
        self.restrict, self.merge = False, 0
        self._wanted = self._active = False
        self._subject: object = None
        self._request = slot.request
        slot.changed.connect(self._change_model)
        session.data.changed.connect(self._change_data)
        session.data.wishes_changed.connect(self._update)
        session.fast_changed.connect(self._update)

    @property
    def running(self) -> bool:
        return self._wanted

    @property
    def wishes(self) -> Wishes:
        return self._session.data.wishes.get(self.slot.request, Wishes())

    def set_active(self, active: bool) -> None:
        """Stored results are looked up only for a view that is shown. A run goes on regardless."""
        self._active = active
        self._update()

    def set_restricted(self, restrict: bool) -> None:
        self.restrict = restrict
        self._update()

    def set_merge(self, merge: int) -> None:
        self.merge = merge
        self._update()

    def start(self) -> None:
        self._wanted, self.problem, self._subject = True, None, None
        self.slot.load()
        self._update()

    def stop(self) -> None:
        self._wanted = False
        self._session.runner.drop(self)
        self.changed.emit()

    def arguments(self) -> list[str]:
        """For the command line, without the model. An edited match is written to a file that they name."""
        data, wishes = self._session.data, self.wishes
        assert data.dataset is not None
        words = [*data.dataset.request.arguments, f"--split={data.split}", *["--restrict"] * self.restrict]
        words += ["--fast"] * self._session.fast + [f"--merge-tokens={self.merge}"] * bool(self.merge)
        if wishes.edits and self.match and self.slot.loaded:
            from vitscope.engines.engine import digest

            path = home_folder() / "matches" / f"{digest(data.dataset.classes, self.match.pairings)[:12]}.csv"
            write_match(path, self.match, data.dataset, self.slot.loaded.model.labels)
            return [*words, f"--match={path}"]
        return words + [f"--match={wishes.rule}"] * (wishes.rule != "auto")

    def _change_model(self) -> None:
        if self.slot.request != self._request or self.slot.problem:
            self._request, self._wanted, self.merge = self.slot.request, False, 0
        self._update()

    def _change_data(self) -> None:
        self._wanted = False
        self._update()

    def _update(self) -> None:
        data, loaded = self._session.data, self.slot.loaded
        subject = (
            data.dataset,
            data.split,
            loaded and loaded.model,
            self.wishes,
            self.restrict,
            self.merge,
            self._session.fast,
        )
        if subject != self._subject:
            self._session.runner.drop(self)
            self._subject, self.match, self.evaluation, self.engine, self.problem = None, None, None, None, None
            if data.dataset and loaded and (self._active or self._wanted):
                self._subject = subject
                self._begin(loaded.model, data.dataset)
            self.reset.emit()
        self.changed.emit()

    def _begin(self, model: Model, dataset: Dataset) -> None:
        if model.why_no_classes:
            self.problem, self._wanted = model.why_no_classes, False
            return
        split = self._session.data.split
        self.match = match_for(dataset, split, model.labels, self.wishes, random_weights=model.random_weights)
        steps = _evaluate(
            model,
            dataset,
            split,
            self.match,
            self.restrict,
            self.merge,
            fast=self._session.fast,
            stored_only=not self._wanted,
        )
        job = Job(steps, Lane.DEVICE, slot=self, on_done=self._finish, on_error=self._fail, on_progress=self._step)
        if self._wanted:
            job.title, job.on_cancel = f"Evaluating {model.title}", self.stop
        self._session.runner.start(job)

    def _step(self, progress: Progress) -> None:
        if progress.partial:
            self.engine, self.evaluation = progress.partial
            self.changed.emit()

    def _finish(self, found: tuple[Engine, Evaluation]) -> None:
        self._wanted = False
        self.engine, self.evaluation = found if found[1].outputs.finished else (None, None)
        self.changed.emit()

    def _fail(self, problem: str) -> None:
        self._wanted, self.problem = False, problem
        self.changed.emit()


def _evaluate(
    model: Model,
    dataset: Dataset,
    split: str,
    match: Match | None,
    restrict: bool,
    merge: int,
    *,
    fast: bool,
    stored_only: bool,
) -> Steps[tuple[Engine, Evaluation]]:
    yield from import_torch("measure.evaluation")
    from vitscope.engines.engine import TorchEngine
    from vitscope.engines.fast import fast_engine, prepared_engine
    from vitscope.engines.samples import dataset_sample
    from vitscope.measure.evaluation import evaluate

    engine: Engine = TorchEngine(model, merge=merge)
    images, due = dataset.images_of(split), 0.0
    if fast and stored_only:
        engine = prepared_engine(model, dataset_sample(dataset, images), merge) or engine
    elif fast:
        engine = yield from fast_engine(model, dataset_sample(dataset, images), merge, images=len(images))

    def now_and_then(progress: Progress) -> Progress:
        nonlocal due
        started = time.monotonic()
        if started < due or progress.stage or not progress.done:
            return replace(progress, partial=None)
        shown = engine, _scored(progress.partial)
        due = time.monotonic() + max(_SHOW_EVERY_SECONDS, 20 * (time.monotonic() - started))
        return replace(progress, partial=shown)

    work = evaluate(engine, dataset, split, match, restrict=restrict, stored_only=stored_only)
    return engine, _scored((yield from retold(work, now_and_then)))


def _scored(evaluation: Evaluation) -> Evaluation:
    """With its figures worked out here, and not on the window's thread."""
    if scores := evaluation.scores:
        for name in ("per_class", "calibration", "matrix", "mistaken_pairs", "mistakes"):
            getattr(scores, name)
    return evaluation
