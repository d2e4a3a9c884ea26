"""One run: its state, its figures, and what can be done with it."""

from PySide6.QtCore import QTimer
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QTabWidget, QWidget

from vitscope.catalog.request import Request
from vitscope.catalog.stored import runs_folder
from vitscope.training.runs import Run
from vitscope_app.phrases import duration
from vitscope_app.window.session import Session
from vitscope_app.window.train.history import History
from vitscope_app.window.train.progress import Curves, ReplayView
from vitscope_app.window.train.trainer import Trainer
from vitscope_app.window.widgets.banner import Banner
from vitscope_app.window.widgets.parts import Line, boxed, button, column, disable_because, row
from vitscope_app.window.widgets.table import Cell, Table, count_cell, share_cell
from vitscope_app.window.widgets.tiles import Tiles

_MEANINGS = {
    "Top-1": "How often it is right on images that it did not train on. At the end, with the 95% interval.",
    "Balanced accuracy": "The mean recall of the classes. The baseline is the accuracy of always naming the commonest.",
    "Images per second": "Of the training steps.",
    "Time": "So far, and what is left at this pace.",
}


class RunView(QWidget):
    def __init__(self, session: Session, trainer: Trainer) -> None:
        super().__init__()
        self._session, self._trainer = session, trainer
        self.title, self.state = Line("", "heading"), Line("", "muted")
        self.pause = button("Pause", lambda: trainer.pause(not (trainer.job and trainer.job.paused)))
        self.stop, self.resume = button("Stop", trainer.stop), button("Resume", trainer.resume)
        self.inspect = button("Inspect", lambda: session.inspect(self.request) if self.request else None)
        self.evaluate = button("Evaluate", lambda: session.evaluate_wanted.emit(self.request))
        self.export = button("Export", lambda: session.export_wanted.emit(self.request, 0))
        self.banner, self.tiles = Banner(), Tiles(_MEANINGS)
        self.curves, self.replay, self.history = Curves(trainer), ReplayView(trainer), History(trainer)
        self.recall = Table("Recall by class", stretched=0)
        self._quick_recall = Table("Recall by class", stretched=0)
        self.tabs = QTabWidget()
        pages = {
            "Progress": boxed(column((self.curves, 1), (self._quick_recall, 1), (self.replay, 1))),
            "Classes": boxed(column(self.recall)),
            "All runs": self.history,
        }
        for name, page in pages.items():
            page.setContentsMargins(0, 6, 0, 0)
            self.tabs.addTab(page, name)
        self.buttons = row(self.pause, self.stop, self.resume, self.inspect, self.evaluate, self.export)
        self.setLayout(
            column(
                row((column(self.title, self.state, spacing=0), 1), self.buttons),
                self.banner,
                self.tiles,
                (self.tabs, 1),
            )
        )
        self._said = ""
        self._beat = QTimer(self, singleShot=True, interval=300)  # however many steps a second there are
        self._beat.timeout.connect(self._show_step)
        trainer.stepped.connect(lambda: self._beat.isActive() or self._beat.start())
        trainer.changed.connect(self._refresh)

    @property
    def request(self) -> Request | None:
        """A run in ViTScope's folder goes by its name, and any other by its path."""
        run = self._trainer.run
        if not (run and run.has_model):
            return None
        return Request(run.folder.name if run.folder.parent == runs_folder() else str(run.folder))

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        trainer, run = self._trainer, self._trainer.run
        job = trainer.job if trainer.shown == trainer.active else None
        name = trainer.shown.name if trainer.shown and (run or job) else "No run yet"
        self.title.setText(f"{name}: {run.record.summary}" if run else name)
        self.pause.setText("Go on" if job and job.paused else "Pause")
        for control in (self.pause, self.stop):
            control.setVisible(job is not None)
        self.resume.setVisible(bool(run and not job and run.state != "finished"))
        disable_because(self.resume, "Another training is under way." if trainer.job else None)
        for control in (self.inspect, self.evaluate, self.export):
            disable_because(control, None if self.request else "There is no model yet.", "With the run's best model")
        problem = trainer.problem or (run.record.problem if run and not job else None)
        message = problem or " ".join(run.record.notes if run else ())
        if message != self._said:  # one that was dismissed stays away
            self._said = message
            self.banner.show_message(message, alert=bool(problem)) if message else self.banner.hide()
        is_quick = bool(run and run.record.recipe is None)
        self.curves.setVisible(not is_quick)
        self._quick_recall.setVisible(is_quick)
        self.tabs.setTabVisible(1, not is_quick)
        self._show_figures(run)
        self.curves.refresh()
        self._show_step()

    def _show_figures(self, run: Run | None) -> None:
        self.tiles.clear()
        result, history, rows = run and run.record.result, run.record.history if run else [], {}
        if history:
            last = history[-1]
            self.tiles["Top-1"].show_figure(f"{last.val_top1:.1%}", f"validation, epoch {last.number}")
            self.tiles["Balanced accuracy"].show_figure(f"{last.val_balanced:.1%}", "validation")
            self.tiles["Images per second"].show_figure(
                f"{last.images_per_second:,.1f}", run.record.precision if run else ""
            )
        if run and run.record.seconds:
            self.tiles["Time"].show_figure(duration(run.record.seconds), run.record.device)
        if run and result:
            self.tiles["Top-1"].show_share(result.top1)
            self.tiles["Balanced accuracy"].show_figure(
                f"{result.balanced_accuracy:.1%}", f"baseline {result.majority_baseline:.1%}"
            )
            classes = [
                each for each in zip(run.record.classes, result.class_hits, result.class_images, strict=True) if each[2]
            ]
            for name, hits, images in sorted(classes, key=lambda each: each[1] / each[2]):
                rows[name] = [Cell(name), count_cell(images), count_cell(hits), share_cell(hits / images)]
        self.tiles["Images per second"].setVisible(not run or run.record.recipe is not None)
        for table in (self.recall, self._quick_recall):
            table.show_rows(["Class", "Images", "Right", "Recall"], rows, [1, 2, 3])

    def _show_step(self) -> None:
        trainer, run = self._trainer, self._trainer.run
        if not self.isVisible():
            return
        if (job := trainer.job) and trainer.shown == trainer.active:
            self.state.setText("Paused" if job.paused else (job.progress and job.progress.stage) or "Preparing…")
            if job.progress and job.progress.unit == "images" and job.progress.total and not job.paused:
                self.state.setText(f"{job.progress.stage}: {job.progress.done:,} of {job.progress.total:,} images")
                if not trainer.pulses and (left := job.seconds_left) is not None:
                    self.tiles["Time"].show_figure(f"{duration(left)} left", "of this stage")
            if trainer.pulses and run:
                pulse = trainer.pulses[-1]
                self.tiles["Images per second"].show_figure(f"{pulse.images_per_second:,.1f}", run.record.precision)
                self.tiles["Time"].show_figure(
                    f"{duration(pulse.seconds_left)} left", f"{duration(pulse.seconds)} so far"
                )
                self.curves.show_steps()
        elif run and (result := run.record.result):
            best = f", with the model of epoch {run.record.best_epoch}" * bool(run.record.best_epoch)
            self.state.setText(f"Finished. Scored on {result.images:,} images ({result.split}){best}")
        else:
            self.state.setText(
                f"{run.state.title()} after epoch {len(run.record.history)}"
                if run
                else "Press Train. The defaults suit most data."
            )
