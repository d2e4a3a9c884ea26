"""Two to four models on the open dataset: accuracy against cost, whether they differ, and where."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QWidget

from vitscope import workflows
from vitscope.catalog.entries import CLASSIFY
from vitscope.catalog.request import ModelRequest
from vitscope.errors import VitscopeError
from vitscope.progress import Lane
from vitscope.tasks.pairs import Pair
from vitscope.tasks.results import Evaluation, on_common_images
from vitscope.workflows.options import ProbeOptions
from vitscope.workflows.runs import Run
from vitscope_app.phrases import engine_words, giga, millions, scored_data
from vitscope_app.window.state.evaluator import Evaluator
from vitscope_app.window.state.jobs import Job
from vitscope_app.window.state.model_slot import ModelSlot
from vitscope_app.window.state.session import Session
from vitscope_app.window.widgets.banner import Banner
from vitscope_app.window.widgets.chart import SIZE_AXIS, WORK_AXIS
from vitscope_app.window.widgets.dataset_bar import DatasetPage
from vitscope_app.window.widgets.gallery import Caption, Gallery
from vitscope_app.window.widgets.gallery_cell import outcome_caption
from vitscope_app.window.widgets.model_picker import ModelPicker
from vitscope_app.window.widgets.parts import (
    Line,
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
from vitscope_app.window.widgets.saving import copy_command, save_picture, save_table
from vitscope_app.window.widgets.table import Cell, Table, count_cell
from vitscope_app.window.widgets.workspace import Workspace
from vitscope_app.window.workspaces.compare import on_image
from vitscope_app.window.workspaces.compare.accuracy_chart import TIME_AXIS, AccuracyChart, ChartEntry
from vitscope_app.window.workspaces.compare.task_figures import TASK_FIGURES, recall_by_class

_FEWEST, _MOST = 2, 4
_PROBES = (
    "{} does not know these classes. A Quick probe teaches them to each model, on the same images, and so shows which "
    "suits your data best."
)


class _ModelChooser(QWidget):
    def __init__(self, session: Session, request: ModelRequest) -> None:
        super().__init__()
        self.slot = ModelSlot(session.runner, request, session.device_name, self)
        self.slot.downloaded.connect(session.check_downloads)
        self.evaluator = Evaluator(session, self.slot, self)
        self.picker, self.remove = ModelPicker(session, self.slot), icon_button("close", "Remove this model")
        self.picker.setMinimumWidth(90)
        self.setLayout(row(self.picker, self.remove, spacing=0))


class OnDataset(Workspace):
    def __init__(self, session: Session, suggest: Callable[[], list[ModelRequest]]) -> None:
        super().__init__()
        self._session, self._suggest = session, suggest
        self.choosers: list[_ModelChooser] = []
        self.pairs: list[Pair] = []
        self._scored: dict[Evaluator, Evaluation] = {}
        self._waiting: list[Evaluator] = []
        self.add = button("Add", self._add_suggested)
        self.run = button("Compare", self._run_or_stop, "primary")
        self.banner = Banner(closable=False)
        self.table, self.chart = Table("The models", stretched=0), AccuracyChart()
        self.recall = Table("Recall by class", stretched=0)
        self.side = combo("Which disagreements", {})
        self.verdict = label("", "heading", wrap=True)
        self.gallery = Gallery(session, self._caption)
        self.saving = [
            action(self, "Save the &table…", lambda: save_table(session, self.table, "comparison"), "Ctrl+E"),
            action(self, "&Save the chart…", lambda: save_picture(session, self.chart, "comparison"), "Ctrl+S"),
        ]
        self.copying = [action(self, "Copy as co&mmand line", self._copy_command)]
        self._chooser_row, self.subject = row(), Line("", "muted")
        self.controls = row(
            label("Models"),
            self._chooser_row,
            self.add,
            self.run,
            (self.subject, 1),
            menu_button("Export", [*self.saving, *self.copying]),
        )
        body = row(
            (column((self.chart, 3), (self.recall, 2)), 1),
            (column(self.side, self.verdict, (self.gallery, 1)), 1),
            spacing=14,
        )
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
        for request in [] if self.choosers else self._suggest():
            self._add(request)
        self._activate()

    def hideEvent(self, event: QHideEvent) -> None:
        self._activate()

    def _change_data(self) -> None:
        self._waiting = []
        self._session.runner.drop(self)
        self._activate()

    def _activate(self) -> None:
        for chooser in self.choosers:
            if (
                self.isVisible()
                and self._session.data.dataset
                and not (chooser.slot.problem or self._session.must_download(chooser.slot))
            ):
                chooser.slot.load()
            chooser.evaluator.set_active(self.isVisible())

    def _add(self, request: ModelRequest) -> None:
        chooser = _ModelChooser(self._session, request)
        self.choosers.append(chooser)
        self._chooser_row.addWidget(chooser)
        chooser.remove.clicked.connect(partial(self._remove, chooser))
        chooser.evaluator.changed.connect(self._refresh)

    def _add_suggested(self) -> None:
        taken = {chooser.slot.request.name for chooser in self.choosers}
        self._add(ModelRequest(next(name for name in on_image.SUGGESTED if name not in taken)))
        self._activate()

    def _remove(self, chooser: _ModelChooser) -> None:
        self.choosers.remove(chooser)
        self._waiting = [each for each in self._waiting if each is not chooser.evaluator]
        self._session.runner.drop(chooser.slot)
        chooser.evaluator.set_active(False)
        chooser.evaluator.stop()
        chooser.hide()
        chooser.deleteLater()

    @property
    def _running(self) -> bool:
        return any(chooser.evaluator.running for chooser in self.choosers)

    def _run_or_stop(self) -> None:
        if self._running:
            self._waiting = []
            for chooser in self.choosers:
                chooser.evaluator.stop()
        else:
            self._session.data.refresh(self._queue_all)

    def _queue_all(self) -> None:
        """Queue them one after the other, or each would measure the others' time too."""
        self._waiting = [chooser.evaluator for chooser in self.choosers]
        self._refresh()

    def _refresh(self) -> None:
        if self._waiting and not self._running:
            self._waiting.pop(0).start()
            return
        if not self.isVisible():
            return
        self.run.setText("Stop" if self._running else "Compare")
        disable_because(self.add, None if len(self.choosers) < _MOST else f"There is room for {_MOST}.", "Add a model")
        rows, entries, self._scored, problem = {}, [], {}, None
        own = {each.evaluator: each.evaluator.evaluation for each in self.choosers}
        ready = {evaluator: each for evaluator, each in own.items() if each}
        common = dict(zip(ready, on_common_images(list(ready.values())), strict=True))
        kinds = [each for task, each in TASK_FIGURES.items() if any(task == one.slot.task for one in self.choosers)]
        titles = [title for kind in kinds for title in kind.titles]
        for number, chooser in enumerate(self.choosers):
            disable_because(
                chooser.remove, None if len(self.choosers) > _FEWEST else "Two are needed.", "Remove this model"
            )
            evaluator, cost = chooser.evaluator, chooser.slot.cost
            evaluation, match = common.get(evaluator), evaluator.match
            cells = rows[str(number)] = [Cell(chooser.slot.title), *[Cell()] * (len(titles) + 5)]
            if cost:
                cells[-4:-2] = Cell(millions(cost.params), cost.params), Cell(giga(cost.macs), cost.macs / 1e9)
            if evaluation and cost and (found := TASK_FIGURES[chooser.slot.task].figures_of(evaluation)):
                speed, (main, figures) = evaluation.outputs.images_per_second, found
                cells[1:-4] = *(figures.get(title, Cell("–")) for title in titles), count_cell(len(evaluation.scored))
                cells[-2:] = Cell(f"{speed:,.1f}", speed), Cell(engine_words(evaluation.engine), hint=evaluation.engine)
                entries.append(
                    ChartEntry(
                        number,
                        evaluation.title,
                        main,
                        {
                            WORK_AXIS: cost.macs / 1e9,
                            SIZE_AXIS: cost.params / 1e6,
                            TIME_AXIS: 1000 / speed,
                        },
                    )
                )
                self._scored[evaluator] = evaluation
            if problem is None and (cause := chooser.slot.problem or evaluator.problem or (match and match.problem)):
                problem = chooser.slot, cause
        headers = ["Model", *titles, "Images", "Parameters", "GMACs", "Images/s", "Engine"]
        self.table.show_rows(headers, rows, range(1, len(headers) - 1))
        self.table.setFixedHeight(
            self.table.horizontalHeader().sizeHint().height() + self.table.verticalHeader().length() + 4
        )
        kind = kinds[0] if kinds else TASK_FIGURES["classify"]
        self.chart.show_entries(entries if len(kinds) == 1 else [], kind.charted)
        costs = {(each.costs[WORK_AXIS], each.costs[SIZE_AXIS]) for each in entries}
        self.chart.setVisible(len(entries) < 2 or len(costs) > 1)
        recall = recall_by_class(list(self._scored.values()))
        names = ["Recall of", *(each.title for each in self._scored.values())]
        self.recall.show_rows(names, recall, range(1, len(names)))
        self.recall.setVisible(bool(recall))
        self.verdict.setToolTip(tip(kind.test))
        self._explain(problem, list(common.values()))
        self._show_pairs(kind.side)

    def _explain(self, problem: tuple[ModelSlot, str] | None, evaluations: list[Evaluation]) -> None:
        data = self._session.data
        self.subject.setText(f"On {scored_data(evaluations[0])}" if evaluations else "")
        has_labels = bool(data.dataset and data.dataset.has_truth(data.split))
        disable_because(self.run, None if has_labels else "These images have no labels.")
        disable_because(self.copying[0], None if data.dataset else "Open a dataset first.")
        notes = [self._session.download_note(chooser.slot) for chooser in self.choosers]
        notes += [f"{each.title}: {note}" for each in evaluations for note in each.fairness.notes]
        if len({each.task for each in evaluations}) > 1:
            notes.append("These models are for different tasks, so their figures cannot be compared.")
        elif len(set(map(type, evaluations))) > 1:
            notes.append("Some of these give one class and some several, so their figures cannot be compared.")
        if self._is_probing:
            self.banner.show_message("Training a Quick probe on each model. They are kept as runs, under Train.")
        elif problem and self._wants_probes():
            self.banner.show_message(_PROBES.format(problem[0].title), remedy=("Train a probe on each", self._probe))
        elif problem:
            remedy = "Open in Evaluate", partial(self._session.evaluate_wanted.emit, problem[0].request)
            self.banner.show_message(f"{problem[0].title} has no accuracy. {problem[1]}", remedy=remedy)
        elif not has_labels:
            self.banner.show_message("These images have no labels, so there is no accuracy to compare.")
        elif any(notes):
            self.banner.show_notes(list(filter(None, notes)))
        else:
            self.banner.hide()

    @property
    def _is_probing(self) -> bool:
        return self._session.runner.running(self) is not None

    def _wants_probes(self) -> bool:
        """Say whether some model lacks most of the classes, so that matching them by hand would not help."""
        dataset = self._session.data.dataset
        if not (dataset and len(dataset.classes) > 1 and dataset.boxes is None):
            return False

        def is_stranger(chooser: _ModelChooser) -> bool:
            match, loaded = chooser.evaluator.match, chooser.slot.loaded
            known = (
                [each.output is not None or bool(each.candidates) for each in match.pairings.values()] if match else []
            )
            return bool(loaded and not loaded.model.labels) or 2 * sum(known) < len(known)

        return all(each.slot.task == CLASSIFY for each in self.choosers) and any(map(is_stranger, self.choosers))

    def _probe(self) -> None:
        session, choosers = self._session, list(self.choosers)
        assert session.data.dataset is not None

        def compare(runs: list[Run]) -> None:
            session.check_downloads()
            for chooser, run in zip(choosers, runs, strict=True):
                if chooser in self.choosers:
                    chooser.slot.choose(ModelRequest(run.folder.name))
            if (dataset := session.data.dataset) and session.data.split != dataset.default_split:
                session.data.choose_split(dataset.default_split)
            self._queue_all()

        def fail(problem: str) -> None:
            session.problem.emit(problem)
            self._refresh()

        options = ProbeOptions([each.slot.request for each in choosers], session.data.dataset, session.device)
        job = Job(workflows.run(options), Lane.DEVICE, "Training the probes", self, False, compare, fail)
        job.on_cancel = self._refresh
        session.runner.start(job)
        self._refresh()

    def _show_pairs(self, wording: str) -> None:
        loaded = next((each.slot.loaded for each in self._scored), None)
        self.pairs = list(loaded.task.compare(list(self._scored.values()))) if loaded else []
        titles = [each.slot.title for each in self._scored]
        texts = []
        for pair in self.pairs:
            for right, wrong, images in (
                (pair.first, pair.second, pair.only_first),
                (pair.second, pair.first, pair.only_second),
            ):
                texts.append(f"{wording.format(titles[right], titles[wrong])} ({len(images):,})")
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
        """Give the pair, the one of it that is wrong, and the images."""
        if not self.pairs:
            return None
        pair, swapped = self.pairs[self.side.currentIndex() // 2], self.side.currentIndex() % 2
        return (
            pair,
            list(self._scored)[pair.first if swapped else pair.second],
            pair.only_second if swapped else pair.only_first,
        )

    def _show_side(self, *, keep_place: bool) -> None:
        if chosen := self._chosen():
            whole = all(each.evaluation and each.evaluation.is_complete for each in self._scored)
            verdict = chosen[0].verdict([each.slot.title for each in self._scored])
            self.verdict.setText(verdict if whole else f"On the {chosen[0].images:,} images so far: {verdict}")
            self.gallery.show_images(chosen[2], "There is no such image.", keep_place=keep_place)
        else:
            self.verdict.setText("")
            self.gallery.show_images([], "Press Compare. The images on which the models disagree appear here.")

    def _caption(self, image: int) -> Caption:
        chosen = self._chosen()
        evaluation = chosen and chosen[1].evaluation
        if not (evaluation and (predicted := evaluation.prediction(image))):
            return Caption("")
        if outcome := evaluation.outcome(image):
            return outcome_caption(evaluation, image, outcome)
        return Caption(evaluation.truth(image), predicted[0], "✗", is_fault=True, is_scored=True)

    def _inspect(self, image: int) -> None:
        if chosen := self._chosen():
            self._session.inspect_image(image, chosen[1].slot, chosen[2], chosen[1].evaluation)

    def _copy_command(self) -> None:
        try:
            models = [f"--model={chooser.slot.request.name}" for chooser in self.choosers]
            wording = self._session.data.wording.arguments
            copy_command(self._session, ["compare", *self.choosers[0].evaluator.arguments(), *models, *wording])
        except VitscopeError as error:
            self._session.problem.emit(str(error))
