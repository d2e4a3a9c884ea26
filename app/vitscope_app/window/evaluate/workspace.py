"""One model on the open dataset: the figures on the left, and the images behind any of them on the right."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QCheckBox, QTabWidget

from vitscope.catalog.request import Request
from vitscope.data.datasets.dataset import UNLABELLED
from vitscope.errors import VitscopeError
from vitscope_app.phrases import match_summary, percent
from vitscope_app.window.evaluate.calibration import CalibrationView
from vitscope_app.window.evaluate.classes import ClassesView
from vitscope_app.window.evaluate.confusion import ConfusionView, PairsView
from vitscope_app.window.evaluate.data_check import DataView
from vitscope_app.window.evaluate.embedding import EmbeddingView
from vitscope_app.window.evaluate.headline import Headline
from vitscope_app.window.evaluate.match import MatchView
from vitscope_app.window.evaluate.merging import MergingView
from vitscope_app.window.evaluate.view import Selection, View
from vitscope_app.window.evaluator import Evaluator
from vitscope_app.window.jobs import Lane, Steps
from vitscope_app.window.model_slot import ModelSlot, import_torch
from vitscope_app.window.saving import copy_command, save_in_background, save_picture, save_table
from vitscope_app.window.session import Session
from vitscope_app.window.widgets.banner import Banner
from vitscope_app.window.widgets.dataset_bar import DatasetPage
from vitscope_app.window.widgets.gallery import Caption, Gallery
from vitscope_app.window.widgets.model_picker import ModelPicker
from vitscope_app.window.widgets.parts import (
    Line,
    action,
    boxed,
    button,
    column,
    disable_because,
    label,
    menu_button,
    row,
    tip,
)
from vitscope_app.window.widgets.workspace import Workspace

if TYPE_CHECKING:
    from vitscope.measure.evaluation import Evaluation

_VIEWS = {
    "Classes": ClassesView,
    "Confusion": ConfusionView,
    "Mix-ups": PairsView,
    "Calibration": CalibrationView,
    "Map": EmbeddingView,
    "Merge": MergingView,
    "Match": MatchView,
    "Data": DataView,
}


class EvaluateWorkspace(Workspace):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.slot = ModelSlot(session.runner, session.model.request, session.device_name, self)
        self.slot.downloaded.connect(session.check_downloads)
        self.evaluator = Evaluator(session, self.slot, self)
        self._selection: Selection | None = None
        self.run = button("Evaluate", self._run_or_stop, "primary")
        self.restrict = QCheckBox("Only these classes")
        self.restrict.setToolTip(
            tip("Let the model choose only among the dataset's classes, as benchmarks on a subset do.")
        )
        self.state = Line("", "muted")
        self.banner = Banner(closable=False)
        self.headline = Headline()
        self.views: dict[str, View] = {name: kind(session, self.evaluator) for name, kind in _VIEWS.items()}
        self.tabs = QTabWidget()
        for name, view in self.views.items():
            self.tabs.addTab(view, name)
            view.selected.connect(self.select)
        self.gallery = Gallery(session, self._caption, lambda: self.slot.request)
        self.gallery_title = Line("", "heading")
        self.back = button("Worst mistakes", lambda: self.select(None))
        self.skipped = button("", self._show_skipped)
        self.saving = [
            action(self, "Save the &report…", lambda: self._export("report.html", {"Web page": [".html"]}), "Ctrl+S"),
            action(
                self,
                "&Export every image's result…",
                lambda: self._export("results.csv", {"Table": [".csv"]}),
                "Ctrl+E",
            ),
            action(self, "Save this &table…", self._save_table),
            action(self, "Save this &view…", lambda: save_picture(session, self.tabs.currentWidget(), "evaluation")),
        ]
        self.copying = [action(self, "Copy as co&mmand line", self._copy_command)]
        self.picker = ModelPicker(session, self.slot)
        onnx = action(self, "Export the model to ONNX…", lambda: session.export_wanted.emit(*self.exportable))
        export = menu_button("Export", [*self.saving, onnx, *self.copying])
        self.controls = row(label("Model"), self.picker, self.run, self.restrict, (self.state, 1), self.skipped, export)
        title = boxed(row((self.gallery_title, 1), self.back))
        title.setMinimumHeight(self.back.sizeHint().height())
        body = row((self.tabs, 1), (column(title, (self.gallery, 1), spacing=4), 1), spacing=14)
        content = boxed(column(self.controls, self.banner, self.headline, (body, 1)))
        self.page = DatasetPage(
            session, content, "Learn how accurate a model is on it, and which images it gets wrong."
        )
        self.setLayout(column(self.page))

        self.restrict.toggled.connect(self.evaluator.set_restricted)
        self.gallery.opened.connect(lambda image: session.inspect_image(image, self.slot))
        self.tabs.currentChanged.connect(self._offer_exports)
        self.evaluator.reset.connect(self._reset)
        self.evaluator.changed.connect(self._refresh)
        session.data.changed.connect(self._change_data)

    @property
    def exportable(self) -> tuple[Request, int]:
        return self.slot.request, self.evaluator.merge

    def take(self, path: Path) -> bool:
        return self.page.take(path)

    def select(self, selection: Selection | None) -> None:
        self._selection = selection
        self._show_images(keep_place=False)

    def showEvent(self, event: QShowEvent) -> None:
        self._activate()

    def hideEvent(self, event: QHideEvent) -> None:
        self._activate()

    def _activate(self) -> None:
        """Weights that are not here yet wait for the button: the user may want another model."""
        main, slot = self._session.model, self.slot
        if self.isVisible() and self._session.data.dataset and not (slot.loaded or slot.problem or slot.busy):
            if main.loaded and main.request == slot.request:
                slot.share(main)
            elif not self._session.must_download(slot):
                slot.load()
        self.evaluator.set_active(self.isVisible())

    def _change_data(self) -> None:
        self.select(None)
        self._activate()

    def _reset(self) -> None:
        if self.tabs.currentWidget() not in (self.views["Match"], self.views["Data"]):
            self._selection = None

    def _run_or_stop(self) -> None:
        self.evaluator.stop() if self.evaluator.running else self._session.data.refresh(self.evaluator.start)

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        evaluator, evaluation, match = self.evaluator, self.evaluator.evaluation, self.evaluator.match
        begun = bool(evaluation and not evaluation.is_whole)
        self.run.setText("Stop" if evaluator.running else "Resume" if begun else "Evaluate")
        state = self._session.download_note(self.slot) or ("Loading the model…" if self.slot.busy else "")
        if match and not match.problem:
            state = f"Classes: {match_summary(match)}. {match.note or ''}"
        self.state.setText(f"Merging {evaluator.merge} tokens per layer. " * bool(evaluator.merge) + state)
        errors = evaluation.outputs.errors if evaluation else {}
        self.skipped.setText(f"{len(errors):,} skipped")
        self.skipped.setVisible(bool(errors))
        self.headline.show_evaluation(evaluation)
        self._explain()
        self._show_images(keep_place=True)
        self._offer_exports()

    def _explain(self) -> None:
        evaluator, match = self.evaluator, self.evaluator.match
        train = "Train on them", lambda: self._session.workspace_wanted.emit("Train")
        if self.slot.problem:
            self.banner.show_message(self.slot.problem, alert=True, remedy=("Retry", self.slot.load))
        elif evaluator.problem:
            self.banner.show_message(evaluator.problem, alert=True, remedy=None if match else ("Train one", train[1]))
        elif match and match.problem:
            settle = "Settle the match", lambda: self.tabs.setCurrentWidget(self.views["Match"])
            self.banner.show_message(
                f"No accuracy can be given. {match.problem}", remedy=train if match.foreign else settle
            )
        elif evaluator.evaluation and evaluator.evaluation.outputs.notes:
            self.banner.show_message(" ".join(evaluator.evaluation.outputs.notes))
        else:
            self.banner.hide()

    def _show_images(self, *, keep_place: bool) -> None:
        evaluation, data = self.evaluator.evaluation, self._session.data
        scores = evaluation and evaluation.scores
        if self._selection:
            title, images, empty = self._selection.title, self._selection.images(), "No image is here."
        elif scores:
            title, images, empty = (
                "Mistakes, the most confident first",
                scores.mistakes,
                "The model has made no mistake.",
            )
        else:
            title, empty = "Images", ""
            images = data.dataset.images_of(data.split) if data.dataset else np.empty(0, int)
        self.gallery_title.setText(f"{title} ({len(images):,})")
        self.back.setText("Worst mistakes" if scores else "All images")
        self.back.setVisible(self._selection is not None)
        self.gallery.show_images(images, empty, keep_place=keep_place)

    def _caption(self, image: int) -> Caption:
        dataset, evaluation = self._session.data.dataset, self.evaluator.evaluation
        if dataset is None or image >= len(dataset):
            return Caption("")
        number, file = dataset.labels[image], dataset.names[image].rpartition("/")[2]
        truth = (
            file if number == UNLABELLED else evaluation.class_name(number) if evaluation else dataset.classes[number]
        )
        if evaluation and (guess := evaluation.prediction(image)):
            is_wrong = evaluation.is_right(image) is False
            return Caption(truth, f"{'✗ ' * is_wrong}{guess[0]}", percent(guess[1]), is_wrong)
        return Caption(truth, "" if number == UNLABELLED else file)

    def _show_skipped(self) -> None:
        if evaluation := self.evaluator.evaluation:
            self.select(
                Selection("Skipped, because they cannot be read", lambda: np.array(sorted(evaluation.outputs.errors)))
            )

    def _offer_exports(self) -> None:
        view, waiting = self.tabs.currentWidget(), None if self.evaluator.evaluation else "Evaluate first."
        for item in self.saving[:2]:
            disable_because(item, waiting or ("Wait for the run, or stop it." if self.evaluator.running else None))
        disable_because(self.saving[2], None if isinstance(view, View) and view.table else "This tab has no table.")
        disable_because(self.copying[0], None if self._session.data.dataset else "Open a dataset first.")

    def _export(self, name: str, kinds: dict[str, list[str]]) -> None:
        if evaluation := self.evaluator.evaluation:
            save_in_background(self._session, self, name, kinds, lambda path: _write(path, evaluation))

    def _save_table(self) -> None:
        if isinstance(view := self.tabs.currentWidget(), View) and view.table:
            save_table(self._session, view.table, self.tabs.tabText(self.tabs.currentIndex()).lower())

    def _copy_command(self) -> None:
        try:
            copy_command(self._session, ["evaluate", *self.evaluator.arguments(), *self.slot.request.arguments])
        except VitscopeError as error:
            self._session.problem.emit(str(error))


def _write(path: Path, evaluation: Evaluation) -> Steps[None]:
    yield from import_torch("measure.reports")
    from vitscope.measure.reports import write_image_table, write_report

    yield Lane.FILES
    if path.suffix.lower() == ".csv":
        write_image_table(path, evaluation)
    else:
        yield from write_report(path, evaluation)
