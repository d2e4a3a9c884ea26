"""Taking results out of Inspect: figures, arrays, tables and command lines."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QObject
from PySide6.QtGui import QImage, QKeySequence
from PySide6.QtWidgets import QApplication

from vitscope.explain.figure import draw_figure, save_heatmap
from vitscope.measure.predictions import classify_files, write_predictions
from vitscope_app.phrases import command_line, counted
from vitscope_app.window.dialogs import ask_save
from vitscope_app.window.inspect.stage import Stage
from vitscope_app.window.inspection import Inspection
from vitscope_app.window.jobs import Job, Lane, Steps, one_step
from vitscope_app.window.pictures import to_qimage
from vitscope_app.window.session import Session
from vitscope_app.window.widgets.parts import action, disable_because

if TYPE_CHECKING:
    from vitscope.engines.engine import Engine


class Exports(QObject):
    def __init__(self, session: Session, inspection: Inspection, stage: Stage) -> None:
        super().__init__(stage)
        self._session, self._inspection, self._stage = session, inspection, stage
        keys = QKeySequence.StandardKey
        self.save_figure = action(stage, "&Save figure…", partial(self._save, "Figure", ".png", ".jpg"), keys.Save)
        self.save_array = action(stage, "Save raw &array…", partial(self._save, "NumPy array", ".npy"))
        self.save_table = action(stage, "&Export predictions as CSV…", self._save_table, "Ctrl+E")
        self.copy_figure = action(stage, "&Copy figure", self._copy_figure, keys.Copy)
        self.copy_command = action(stage, "Copy as co&mmand line", self._copy_command)
        self.saving = [self.save_figure, self.save_array, self.save_table]
        self.copying = [self.copy_figure, self.copy_command]
        inspection.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        for item in (self.save_figure, self.save_array, *self.copying):
            disable_because(item, None if self._stage.view.heatmap else "There is no heatmap yet.")
        loaded = self._session.model.loaded
        ready = loaded and self._session.images.paths
        disable_because(self.save_table, loaded.model.why_no_classes if loaded and ready else "Open an image first.")

    def _with_figure(self, function: Callable[..., Any]) -> Callable[..., Any] | None:
        """`function`, bound to what is on the stage now: a dialog moves the pointer, and with it the map."""
        photo, heatmap, loaded = self._inspection.photo, self._stage.view.heatmap, self._session.model.loaded
        if not (photo and heatmap and loaded):
            return None
        looks = {"opacity": self._stage.opacity.value() / 100, "smooth": self._stage.smooth.isChecked()}
        return partial(function, photo=photo.image, heatmap=heatmap, model_title=loaded.model.title, **looks)

    def _save(self, kind: str, *suffixes: str) -> None:
        save, current = self._with_figure(save_heatmap), self._session.images.current
        if save is None or current is None:
            return
        name = f"{current.stem}-heatmap{suffixes[0]}"
        if path := ask_save(self._stage, self._session.settings, f"Save {kind}", name, {kind: suffixes}):
            job = Job(one_step(save, path), Lane.FILES, f"Saving {path.name}", interactive=True)
            job.on_done = lambda _: self._session.notice.emit(f"Saved {path}")
            self._session.runner.start(job)

    def _copy_figure(self) -> None:
        if draw := self._with_figure(draw_figure):
            steps = one_step(lambda: to_qimage(draw()))
            self._session.runner.start(Job(steps, Lane.FILES, "Copying", interactive=True, on_done=self._copy_picture))

    def _copy_picture(self, picture: QImage) -> None:
        QApplication.clipboard().setImage(picture)
        self._session.notice.emit("Copied the figure")

    def _copy_command(self) -> None:
        wish, method, query = self._inspection.wish, self._inspection.shown_method, self._inspection.query
        if method is None:
            return
        words = ["explain", str(self._session.images.current), *self._session.model.request.arguments]
        given = {
            "layer": self._inspection.layer,
            "head": self._inspection.head,
            "query": query and "{:.2f},{:.2f}".format(*query),
        }
        options = {name: value for name, value in given.items() if name in method.options and value is not None}
        if method.explains_class:
            options["target"] = self._inspection.target or 0
        words += [f"--{name}={value}" for name, value in {"method": method.name, **options}.items()]
        QApplication.clipboard().setText(command_line(words + ["--show-sinks"] * (not wish.hide_sinks)))
        self._session.notice.emit("Copied the command")

    def _save_table(self) -> None:
        session, loaded = self._session, self._session.model.loaded
        path = ask_save(self._stage, session.settings, "Export predictions", "predictions.csv", {"Table": [".csv"]})
        if path and loaded:
            job = Job(
                _export(loaded.engine, session.images.paths, path, fast=session.fast),
                Lane.DEVICE,
                f"Exporting {path.name}",
            )
            job.on_done = session.notice.emit
            job.on_cancel = lambda: session.notice.emit("The export was cancelled, and nothing was written")
            session.runner.start(job)


def _export(engine: Engine, paths: list[Path], table: Path, *, fast: bool) -> Steps[str]:
    from vitscope.engines.fast import falling_back, fast_engine
    from vitscope.engines.samples import file_sample

    model = engine.model
    if fast:
        engine = yield from fast_engine(model, file_sample(paths), images=len(paths))
    results = yield from falling_back(engine, lambda each: classify_files(each, paths))
    yield Lane.FILES
    write_predictions(table, results, model.title)
    failed = sum(result.error is not None for result in results)
    return f"Saved {counted(len(results), 'row')} to {table}" + f" ({failed:,} could not be read)" * bool(failed)
