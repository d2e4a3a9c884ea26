"""The form, with its preview, its estimate and the button that starts."""

from __future__ import annotations

from typing import TYPE_CHECKING

from PySide6.QtCore import QTimer
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from vitscope.data.datasets.dataset import Dataset
from vitscope.errors import VitscopeError
from vitscope.training.settings import Settings
from vitscope.training.splits import why_not_trainable
from vitscope_app.phrases import duration
from vitscope_app.window.jobs import Job, Lane, Steps
from vitscope_app.window.model_slot import import_torch
from vitscope_app.window.saving import copy_command
from vitscope_app.window.session import Session
from vitscope_app.window.train.form import Form
from vitscope_app.window.train.trainer import Trainer
from vitscope_app.window.widgets.parts import button, column, disable_because, label, row, scrolled

if TYPE_CHECKING:
    from vitscope.data.datasets.check import Check
    from vitscope.training.preview import Preview


class Setup(QWidget):
    def __init__(self, session: Session, trainer: Trainer) -> None:
        super().__init__()
        self._session, self._trainer = session, trainer
        self._draw = 0
        self._previewed: object = None
        self._estimated: object = None
        self.form = Form(session)
        self.remark = label("", "muted", wrap=True)
        self.train = button("Train", lambda: session.data.refresh(self._start), "primary")
        self.copy = button("Copy as command", self.copy_command)
        self.setLayout(column((scrolled(self.form), 1), self.remark, row((self.train, 1), self.copy)))
        self.setFixedWidth(max(310, self.form.minimumSizeHint().width() + 14))
        self._settled = QTimer(self, singleShot=True, interval=500)
        self._settled.timeout.connect(self._estimate)
        self.form.redraw_wanted.connect(self._redraw)
        for signal in (self.form.changed, session.data.status_changed, session.downloads_changed, trainer.changed):
            signal.connect(self._refresh)

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def copy_command(self) -> None:
        if isinstance(settings := self._settings(), Settings):
            copy_command(self._session, ["train", *settings.arguments, "--out=run", "--resume"])

    def _settings(self) -> Settings | str:
        """Or why there are none."""
        dataset = self._session.data.dataset
        if dataset is None:
            return "Open a dataset first."
        try:
            return why_not_trainable(dataset) or self.form.settings(dataset.request)
        except VitscopeError as error:
            return str(error)

    def _start(self) -> None:
        if isinstance(settings := self._settings(), Settings) and not self._trainer.job:
            self._trainer.start(settings)

    def _redraw(self) -> None:
        self._draw += 1
        self._refresh()

    def _say(self, text: str, *, alert: bool = False) -> None:
        self.remark.setText(text)
        self.remark.setProperty("role", "alert" if alert else "muted")
        self.remark.style().polish(self.remark)

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        data, runner, settings = self._session.data, self._session.runner, self._settings()
        problem = settings if isinstance(settings, str) else None
        disable_because(self.copy, problem, "The same run, for a server. Its folder opens here afterwards.")
        disable_because(self.train, problem or ("A training is under way." if self._trainer.job else None))
        subject = settings, data.dataset, data.check
        if subject != self._estimated or self._trainer.job:
            runner.drop((self, "estimate"))
            self._estimated = None
            self._say(problem or "", alert=True)
            self._settled.start()
        if (subject, self._draw) != self._previewed:
            self._previewed = subject, self._draw
            runner.drop((self, "preview"))
            if isinstance(settings, Settings) and data.dataset:
                job = Job(
                    _preview(settings, data.dataset, data.check, self._draw),
                    Lane.DEVICE,
                    slot=(self, "preview"),
                    interactive=True,
                )
                job.on_done, job.on_error = self.form.show_preview, self._fail
                runner.start(job)
            else:
                self.form.show_preview(None)

    def _fail(self, problem: str) -> None:
        self._settled.stop()
        self._say(problem, alert=True)

    def _estimate(self) -> None:
        data, settings = self._session.data, self._settings()
        if not (isinstance(settings, Settings) and data.dataset and self.isVisible()) or self._trainer.job:
            return
        if note := settings.mode != "scratch" and self._session.download_note(self.form.model):
            self._say(note)
        elif data.check is None:
            self._say("The time is estimated once the dataset has been checked.")
        elif self.form.model.choice or settings.mode == "scratch":  # another name could start a download
            self._estimated = settings, data.dataset, data.check
            self._say("Timing a few steps…")
            job = Job(
                _estimate(settings, data.dataset, data.check, self._session.device),
                Lane.DEVICE,
                slot=(self, "estimate"),
            )
            job.on_done, job.on_error = self._say, self._fail
            self._session.runner.start(job)


def _preview(settings: Settings, dataset: Dataset, check: Check | None, draw: int) -> Steps[Preview]:
    yield from import_torch("training.preview")
    from vitscope.training.preview import preview

    return (yield from preview(settings, dataset, check, draw))


def _estimate(settings: Settings, dataset: Dataset, check: Check, device: str) -> Steps[str]:
    yield from import_torch("training.estimate")
    from vitscope.engines.devices import choose_device
    from vitscope.training.estimate import estimate_seconds
    from vitscope.training.materials import gather_materials

    materials = yield from gather_materials(settings, dataset, check=check)
    seconds = yield from estimate_seconds(materials, choose_device(device))
    return f"It will take about {duration(seconds)}, on {len(materials.plan.train):,} images."
