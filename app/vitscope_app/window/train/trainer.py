"""The training that is under way, and the run that is on show."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from vitscope.catalog.stored import runs_folder
from vitscope.data.datasets.dataset import Dataset
from vitscope.progress import Progress
from vitscope.training.replay import Replay, read_replay
from vitscope.training.runs import Pulse, Record, Run, list_runs, new_run_folder, read_run
from vitscope.training.settings import Settings
from vitscope_app.window.jobs import Job, Lane, Steps, one_step
from vitscope_app.window.model_slot import import_torch
from vitscope_app.window.session import Session

if TYPE_CHECKING:
    from vitscope.data.datasets.check import Check

_MOST_PULSES, _MOST_REMEMBERED = 2000, 50


class Trainer(QObject):
    changed = Signal()
    stepped = Signal()
    replay_changed = Signal()

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(parent)
        self._session = session
        self.runs: dict[Path, Run] = {}
        self.shown: Path | None = None
        self.replay = Replay([], {})
        self.active: Path | None = None
        self.pulses: list[Pulse] = []
        """Of the active run, since it was started or resumed."""
        self.problem: str | None = None
        self.list_again()

    @property
    def job(self) -> Job | None:
        return self._session.runner.running(self)

    @property
    def run(self) -> Run | None:
        return self.runs.get(self.shown) if self.shown else None

    def start(self, settings: Settings) -> None:
        self._begin(settings, new_run_folder(settings.data.data), resume=False)

    def resume(self) -> None:
        """With the open dataset if the run's own is not at its place, as on another machine."""
        if run := self.run:
            settings, dataset = run.record.settings, self._session.data.dataset
            if dataset and not Path(settings.data.data).exists() and Path(settings.data.data).name == dataset.title:
                settings = replace(settings, data=dataset.request)
            self._begin(settings, run.folder, resume=True)

    def pause(self, paused: bool) -> None:
        if self.job:
            self._session.runner.pause(self.job, paused)
            self.changed.emit()

    def stop(self) -> None:
        self._session.runner.drop(self)
        self._end()

    def show(self, folder: Path | None) -> None:
        self.shown, self.replay, self.problem = folder, Replay([], {}), None
        self.changed.emit()
        self.replay_changed.emit()
        self._read_replay()

    def open(self, folder: Path) -> None:
        """A run from anywhere. It stays in the list."""

        def arrive(run: Run) -> None:
            others = [str(each) for each in self._remembered() if each != run.folder]
            if run.folder.parent != runs_folder():
                self._session.settings.set_json("runs", [str(run.folder), *others][:_MOST_REMEMBERED])
            self.runs = {run.folder: run, **self.runs}
            self.show(run.folder)

        self._session.runner.start(
            Job(one_step(read_run, folder.absolute()), Lane.FILES, interactive=True, on_done=arrive)
        )

    def list_again(self) -> None:
        steps = one_step(list_runs, self._remembered())
        self._session.runner.start(Job(steps, Lane.FILES, slot=(self, "list"), interactive=True, on_done=self._list))

    def _remembered(self) -> list[Path]:
        return [Path(str(each)) for each in self._session.settings.get_json("runs", list[object]())]

    def _list(self, runs: list[Run]) -> None:
        live = {self.active: self.runs[self.active]} if self.active in self.runs and self.active else {}
        self.runs = {run.folder: run for run in runs} | live
        if self.shown is None and self.runs and not self.problem:
            self.show(next(iter(self.runs)))
        self.changed.emit()

    def _begin(self, settings: Settings, folder: Path, *, resume: bool) -> None:
        data = self._session.data
        opened = data.dataset if data.dataset and data.dataset.request == settings.data and not resume else None
        steps = _train(settings, opened, data.check if opened else None, folder, self._session.device, resume)
        job = Job(
            steps, Lane.DEVICE, "Training", self, on_done=self._finish, on_error=self._end, on_progress=self._step
        )
        job.on_cancel = self._end
        self.active, self.pulses = folder, []
        self._session.runner.start(job)
        self.show(folder)

    def _step(self, progress: Progress) -> None:
        if isinstance(progress.partial, Record) and self.active:
            self.runs = {
                self.active: Run(self.active, progress.partial),
                **{folder: run for folder, run in self.runs.items() if folder != self.active},
            }
            self.changed.emit()
            self._read_replay()
        elif isinstance(progress.partial, Pulse):
            self.pulses.append(progress.partial)
            if len(self.pulses) > _MOST_PULSES:
                self.pulses = [*self.pulses[: _MOST_PULSES // 2 : 2], *self.pulses[_MOST_PULSES // 2 :]]
        self.stepped.emit()

    def _finish(self, run: Run) -> None:
        self.runs[run.folder] = run
        self._session.notice.emit(f"The run {run.folder.name} has finished.")
        self._end()

    def _end(self, problem: str | None = None) -> None:
        self.active, self.problem = None, problem
        self._session.check_downloads()
        self.list_again()
        self._read_replay()
        self.changed.emit()

    def _read_replay(self) -> None:
        def arrive(replay: Replay) -> None:
            self.replay = replay
            self.replay_changed.emit()

        self._session.runner.drop((self, "replay"))
        if self.shown:
            self._session.runner.start(
                Job(one_step(read_replay, self.shown), Lane.FILES, slot=(self, "replay"), on_done=arrive)
            )


def _train(
    settings: Settings, dataset: Dataset | None, check: Check | None, folder: Path, device: str, resume: bool
) -> Steps[Run]:
    yield from import_torch("data.datasets.opening", "training.job")
    from vitscope.data.datasets.opening import open_dataset
    from vitscope.engines.devices import choose_device
    from vitscope.training.job import train
    from vitscope.training.materials import gather_materials

    yield Lane.NETWORK
    materials = yield from gather_materials(
        settings, dataset or (yield from open_dataset(settings.data)), folder, check
    )
    yield Lane.DEVICE
    work = train(materials, folder, choose_device(device), resume=resume)
    del materials
    return (yield from work)
