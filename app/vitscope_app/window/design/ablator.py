"""The ablation that is under way, and the one that is on show."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from vitscope.data.datasets.dataset import Dataset
from vitscope.progress import Progress
from vitscope.training.ablations import Ablation, Study, list_studies, new_ablation_folder, read_study
from vitscope.training.replay import Replay, read_replay
from vitscope_app.window.jobs import Job, Lane, Steps, one_step
from vitscope_app.window.model_slot import import_torch
from vitscope_app.window.session import Session

if TYPE_CHECKING:
    from vitscope.data.datasets.check import Check


class Ablator(QObject):
    changed = Signal()
    stepped = Signal()

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(parent)
        self._session = session
        self.studies: dict[Path, Study] = {}
        self.shown: Path | None = None
        self.active: Path | None = None
        self.replays: list[Replay] = []
        """Of each option's first seed. Another seed may hold out other images."""
        self.problem: str | None = None
        session.runner.start(Job(one_step(list_studies), Lane.FILES, on_done=self._list))

    @property
    def job(self) -> Job | None:
        return self._session.runner.running(self)

    @property
    def study(self) -> Study | None:
        return self.studies.get(self.shown) if self.shown else None

    def start(self, ablation: Ablation) -> None:
        self._begin(ablation, new_ablation_folder(ablation), self._session.data.dataset, self._session.data.check)

    def resume(self) -> None:
        """With the open dataset if its own is not at its place, as on another machine."""
        if study := self.study:
            own, opened = Path(study.ablation.data.data), self._session.data.dataset
            has_moved = opened and not own.exists() and own.name == opened.title
            self._begin(study.ablation, study.folder, opened if has_moved else None, None)

    def stop(self) -> None:
        self._session.runner.drop(self)
        self._end()

    def open(self, folder: Path) -> None:
        def arrive(study: Study) -> None:
            self._note(study)
            self.show(study.folder)

        job = Job(one_step(read_study, folder.absolute()), Lane.FILES, interactive=True, on_done=arrive)
        self._session.runner.start(job)

    def show(self, folder: Path) -> None:
        self.shown, self.replays, self.problem = folder, [], None
        self._read_replays()
        self.changed.emit()

    def _list(self, studies: list[Study]) -> None:
        self.studies |= {study.folder: study for study in studies if study.folder not in self.studies}
        self.show(studies[0].folder) if studies and self.shown is None else self.changed.emit()

    def _begin(self, ablation: Ablation, folder: Path, dataset: Dataset | None, check: Check | None) -> None:
        job = Job(_ablate(ablation, dataset, check, folder, self._session.device), Lane.DEVICE, "Ablation", self)
        job.on_done, job.on_error, job.on_cancel, job.on_progress = self._finish, self._end, self._end, self._step
        self.active = folder
        self._session.runner.start(job)
        self.show(folder)

    def _step(self, progress: Progress) -> None:
        if isinstance(progress.partial, Study):
            self._note(progress.partial)
        self.stepped.emit()

    def _note(self, study: Study) -> None:
        self.studies = {study.folder: study, **self.studies} | {study.folder: study}
        self._read_replays()
        self.changed.emit()

    def _finish(self, study: Study) -> None:
        self._session.notice.emit(f"The ablation {study.folder.name} has ended.")
        self.active = None
        self._note(study)

    def _end(self, problem: str | None = None) -> None:
        self.active, self.problem = None, problem
        self.changed.emit()

    def _read_replays(self) -> None:
        def arrive(replays: list[Replay]) -> None:
            self.replays = replays
            self.changed.emit()

        self._session.runner.drop((self, "replays"))
        if study := self.study:
            job = Job(one_step(_replays, study), Lane.FILES, slot=(self, "replays"), on_done=arrive)
            self._session.runner.start(job)


def _replays(study: Study) -> list[Replay]:
    firsts = (outcome.runs[0] if outcome.runs else None for outcome in study.outcomes)
    return [read_replay(run.folder) if run and run.record.result else Replay([], {}) for run in firsts]


def _ablate(
    ablation: Ablation, dataset: Dataset | None, check: Check | None, folder: Path, device: str
) -> Steps[Study]:
    yield from import_torch("data.datasets.opening", "training.ablating")
    from vitscope.data.datasets.opening import open_dataset
    from vitscope.engines.devices import choose_device
    from vitscope.training.ablating import ablate

    yield Lane.NETWORK
    dataset = dataset or (yield from open_dataset(ablation.data))
    yield Lane.DEVICE
    return (yield from ablate(ablation, dataset, folder, choose_device(device), check))
