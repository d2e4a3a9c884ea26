"""Two to four models on the open dataset: accuracy against cost, whether they differ, and where."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QWidget

from vitscope.catalog.request import Request
from vitscope.errors import VitscopeError
from vitscope.measure.comparison import Pair, compare_scores
from vitscope_app.phrases import giga, millions
from vitscope_app.window.compare import on_image
from vitscope_app.window.compare.accuracy_chart import AccuracyChart, Entrant
from vitscope_app.window.evaluator import Evaluator
from vitscope_app.window.model_slot import ModelSlot
from vitscope_app.window.saving import copy_command, save_picture, save_table
from vitscope_app.window.session import Session
from vitscope_app.window.widgets.banner import Banner
from vitscope_app.window.widgets.dataset_bar import DatasetPage
from vitscope_app.window.widgets.gallery import Caption, Gallery
from vitscope_app.window.widgets.model_picker import ModelPicker
from vitscope_app.window.widgets.parts import (
    action,
    boxed,
    button,
    column,
    combo,
    disable_because,
    icon_button,
    label,
    menu_button,
    row,
    tip,
)
from vitscope_app.window.widgets.table import Cell, Table, count_cell, share_cell
from vitscope_app.window.widgets.workspace import Workspace

_FEWEST, _MOST = 2, 4
_TEST = (
    "McNemar's exact test, on the images that only one of the two gets right, corrected for the number of pairs. "
    "A small p says that the difference is unlikely to be chance."
)


class _Seat(QWidget):
    def __init__(self, session: Session, request: Request) -> None:
        super().__init__()
        self.slot = ModelSlot(session.runner, request, session.device_name, self)
        self.slot.downloaded.connect(session.check_downloads)
        self.evaluator = Evaluator(session, self.slot, self)
        self.picker, self.remove = ModelPicker(session, self.slot), icon_button("close", "Remove this model")
        self.picker.setMinimumWidth(90)
        self.setLayout(row(self.picker, self.remove, spacing=0))


class OnDataset(Workspace):
    def __init__(self, session: Session, suggest: Callable[[], list[Request]]) -> None:
        super().__init__()
        self._session, self._suggest = session, suggest
        self.seats: list[_Seat] = []
        self.pairs: list[Pair] = []
        self._scored: list[Evaluator] = []
        self._waiting: list[Evaluator] = []
        self.add = button("Add", self._add_suggested)
        self.run = button("Compare", self._run_or_stop, "primary")
        self.banner = Banner(closable=False)
        self.table, self.chart = Table("The models", stretched=0), AccuracyChart()
        self.side = combo("Which disagreements", {})
        self.verdict = label("", "heading", wrap=True)
        self.verdict.setToolTip(tip(_TEST))
        self.gallery = Gallery(session, self._caption)
        self.saving = [
            action(self, "Save the &table…", lambda: save_table(session, self.table, "comparison"), "Ctrl+E"),
            action(self, "&Save the chart…", lambda: save_picture(session, self.chart, "comparison"), "Ctrl+S"),
        ]
        self.copying = [action(self, "Copy as co&mmand line", self._copy_command)]
        self._seat_row = row()
        self.controls = row(
            label("Models"),
            self._seat_row,
            self.add,
            self.run,
            None,
            menu_button("Export", [*self.saving, *self.copying]),
        )
        body = row((self.chart, 1), (column(self.side, self.verdict, (self.gallery, 1)), 1), spacing=14)
        content = boxed(column(self.controls, self.banner, self.table, (body, 1)))
        self.page = DatasetPage(
            session, content, "Learn which model is better on it, at what cost, and whether that could be chance."
        )
        self.setLayout(column(self.page))
        self.side.activated.connect(lambda: self._show_side(keep_place=False))
        self.gallery.opened.connect(self._inspect)
        session.data.changed.connect(self._change_data)

    def take(self, path: Path) -> bool:
        return self.page.take(path)

    def showEvent(self, event: QShowEvent) -> None:
        for request in [] if self.seats else self._suggest():
            self._add(request)
        self._activate()

    def hideEvent(self, event: QHideEvent) -> None:
        self._activate()

    def _change_data(self) -> None:
        self._waiting = []
        self._activate()

    def _activate(self) -> None:
        for seat in self.seats:
            if (
                self.isVisible()
                and self._session.data.dataset
                and not (seat.slot.problem or self._session.must_download(seat.slot))
            ):
                seat.slot.load()
            seat.evaluator.set_active(self.isVisible())

    def _add(self, request: Request) -> None:
        seat = _Seat(self._session, request)
        self.seats.append(seat)
        self._seat_row.addWidget(seat)
        seat.remove.clicked.connect(partial(self._remove, seat))
        seat.evaluator.changed.connect(self._refresh)

    def _add_suggested(self) -> None:
        taken = {seat.slot.request.name for seat in self.seats}
        self._add(Request(next(name for name in on_image.SUGGESTED if name not in taken)))
        self._activate()

    def _remove(self, seat: _Seat) -> None:
        self.seats.remove(seat)
        self._waiting = [each for each in self._waiting if each is not seat.evaluator]
        self._session.runner.drop(seat.slot)
        seat.evaluator.set_active(False)
        seat.evaluator.stop()
        seat.hide()
        seat.deleteLater()

    @property
    def _running(self) -> bool:
        return any(seat.evaluator.running for seat in self.seats)

    def _run_or_stop(self) -> None:
        if self._running:
            self._waiting = []
            for seat in self.seats:
                seat.evaluator.stop()
        else:
            self._session.data.refresh(self._queue_all)

    def _queue_all(self) -> None:
        """One after the other, or each would measure the others' time too."""
        self._waiting = [seat.evaluator for seat in self.seats]
        self._refresh()

    def _refresh(self) -> None:
        if self._waiting and not self._running:
            self._waiting.pop(0).start()
            return
        if not self.isVisible():
            return
        self.run.setText("Stop" if self._running else "Compare")
        disable_because(self.add, None if len(self.seats) < _MOST else f"There is room for {_MOST}.", "Add a model")
        rows, entrants, self._scored, problem = {}, [], [], None
        for number, seat in enumerate(self.seats):
            disable_because(seat.remove, None if len(self.seats) > _FEWEST else "Two are needed.", "Remove this model")
            evaluator, cost = seat.evaluator, seat.slot.cost
            evaluation, match = evaluator.evaluation, evaluator.match
            cells = rows[str(number)] = [Cell(seat.slot.title), *[Cell()] * 8]
            if cost:
                cells[5:7] = Cell(millions(cost.params), cost.params), Cell(giga(cost.macs), cost.macs / 1e9)
            if evaluation and (scores := evaluation.scores) and cost:
                speed = evaluation.outputs.images_per_second
                interval = Cell("{:.1%} to {:.1%}".format(*scores.top1.interval))
                cells[1:5] = (
                    share_cell(scores.top1.value),
                    interval,
                    share_cell(scores.top5.value),
                    count_cell(len(scores.images)),
                )
                cells[7:] = Cell(f"{speed:,.1f}", speed), Cell(evaluation.engine)
                entrants.append(
                    Entrant(
                        number,
                        evaluation.title,
                        scores.top1,
                        {
                            "GMACs": cost.macs / 1e9,
                            "Parameters (millions)": cost.params / 1e6,
                            "Milliseconds per image here": 1000 / speed,
                        },
                    )
                )
                self._scored.append(evaluator)
            if problem is None and (cause := seat.slot.problem or evaluator.problem or (match and match.problem)):
                problem = seat.slot, cause
        headers = ["Model", "Top-1", "95% interval", "Top-5", "Images", "Parameters", "GMACs", "Images/s", "Engine"]
        self.table.show_rows(headers, rows, range(1, 8))
        self.table.setFixedHeight(
            self.table.horizontalHeader().sizeHint().height() + self.table.verticalHeader().length() + 4
        )
        self.chart.show_entrants(entrants)
        self._explain(problem)
        self._show_pairs()

    def _explain(self, problem: tuple[ModelSlot, str] | None) -> None:
        data = self._session.data
        has_labels = bool(data.dataset and data.dataset.has_labels(data.split))
        disable_because(self.run, None if has_labels else "These images have no labels.")
        disable_because(self.copying[0], None if data.dataset else "Open a dataset first.")
        if problem:
            remedy = "Open in Evaluate", partial(self._session.evaluate_wanted.emit, problem[0].request)
            self.banner.show_message(f"{problem[0].title} has no accuracy. {problem[1]}", remedy=remedy)
        elif not has_labels:
            self.banner.show_message("These images have no labels, so there is no accuracy to compare.")
        elif notes := " ".join(filter(None, (self._session.download_note(seat.slot) for seat in self.seats))):
            self.banner.show_message(notes)
        else:
            self.banner.hide()

    def _show_pairs(self) -> None:
        scores = [each.evaluation.scores for each in self._scored if each.evaluation and each.evaluation.scores]
        self.pairs, titles = compare_scores(scores), [each.slot.title for each in self._scored]
        texts = []
        for pair in self.pairs:
            for right, wrong, images in (
                (pair.first, pair.second, pair.only_first),
                (pair.second, pair.first, pair.only_second),
            ):
                texts.append(f"{titles[right]} is right and {titles[wrong]} is wrong ({len(images):,})")
        if len(texts) != self.side.count():
            self.side.clear()
            self.side.addItems(texts)
        for place, text in enumerate(texts):
            self.side.setItemText(place, text)
        if (chosen := self._chosen()) and not len(chosen[2]) and len(chosen[0].only_first) + len(chosen[0].only_second):
            self.side.setCurrentIndex(self.side.currentIndex() ^ 1)  # the same pair's other side has images
        self.side.setVisible(bool(texts))
        self._show_side(keep_place=True)

    def _chosen(self) -> tuple[Pair, Evaluator, np.ndarray] | None:
        """The pair, the one of it that is wrong, and the images."""
        if not self.pairs:
            return None
        pair, swapped = self.pairs[self.side.currentIndex() // 2], self.side.currentIndex() % 2
        return (
            pair,
            self._scored[pair.first if swapped else pair.second],
            pair.only_second if swapped else pair.only_first,
        )

    def _show_side(self, *, keep_place: bool) -> None:
        if chosen := self._chosen():
            whole = all(each.evaluation and each.evaluation.is_whole for each in self._scored)
            verdict = chosen[0].verdict([each.slot.title for each in self._scored])
            self.verdict.setText(verdict if whole else f"On the {chosen[0].images:,} images so far: {verdict}")
            self.gallery.show_images(chosen[2], "There is no such image.", keep_place=keep_place)
        else:
            self.verdict.setText("")
            self.gallery.show_images([], "Press Compare. The images on which the models disagree appear here.")

    def _caption(self, image: int) -> Caption:
        chosen = self._chosen()
        evaluation = chosen and chosen[1].evaluation
        if not (evaluation and (guess := evaluation.prediction(image))):
            return Caption("")
        return Caption(evaluation.class_name(evaluation.dataset.labels[image]), f"✗ {guess[0]}", is_fault=True)

    def _inspect(self, image: int) -> None:
        if chosen := self._chosen():
            self._session.inspect_image(image, chosen[1].slot)

    def _copy_command(self) -> None:
        try:
            models = [f"--model={seat.slot.request.name}" for seat in self.seats]
            copy_command(self._session, ["compare", *self.seats[0].evaluator.arguments(), *models])
        except VitscopeError as error:
            self._session.problem.emit(str(error))
