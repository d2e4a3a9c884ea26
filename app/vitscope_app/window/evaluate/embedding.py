"""The images as points, near each other where the model finds them alike."""

from __future__ import annotations

import html
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from PySide6.QtCore import QPointF, Qt, Signal
from PySide6.QtGui import QPolygonF

from vitscope.progress import Progress, as_stage, retold
from vitscope_app.window.evaluate.view import Selection, View
from vitscope_app.window.evaluator import Evaluator
from vitscope_app.window.jobs import Job, Lane, Steps
from vitscope_app.window.session import Session
from vitscope_app.window.theme import colours
from vitscope_app.window.widgets.chart import SERIES, Chart, pg
from vitscope_app.window.widgets.parts import tip

if TYPE_CHECKING:
    from vitscope.engines.engine import Engine
    from vitscope.measure.evaluation import Evaluation

_EXPLANATION = (
    "Images that the model finds alike lie together (t-SNE), and crosses are mistakes. Drag around some to see them."
)


class _LassoBox(pg.ViewBox):
    lassoed = Signal(object)

    def __init__(self) -> None:
        super().__init__(enableMenu=False)
        self._path: list[QPointF] = []
        self.rope = pg.PlotCurveItem()
        self.addItem(self.rope, ignoreBounds=True)

    def mouseDragEvent(self, event: Any, axis: int | None = None) -> None:
        if event.button() != Qt.MouseButton.LeftButton:
            super().mouseDragEvent(event, axis)
            return
        event.accept()
        self._path = [
            *([self.mapToView(event.buttonDownPos())] if event.isStart() else self._path),
            self.mapToView(event.pos()),
        ]
        closed = [*self._path, self._path[0]]
        self.rope.setData(
            [point.x() for point in closed], [point.y() for point in closed], pen=pg.mkPen(colours().text, width=1.5)
        )
        if event.isFinish():
            self.lassoed.emit(QPolygonF(self._path))


class EmbeddingView(View):
    def __init__(self, session: Session, evaluator: Evaluator) -> None:
        super().__init__(session, evaluator)
        self.box = _LassoBox()
        self.chart = Chart("Map of the images", self.box)
        for side in ("bottom", "left"):  # t-SNE's axes mean nothing
            self.chart.hideAxis(side)
        self.images, self.points = np.empty(0, int), np.empty((0, 2))
        self._mapped: Evaluation | None = None
        self._groups: list[tuple[np.ndarray, Any]] = []
        self.lay_out(_EXPLANATION, (self.chart, 1))
        self.box.lassoed.connect(self._lasso)
        self.chart.restyled.connect(self._draw)
        evaluator.reset.connect(self._forget)

    def refresh(self) -> None:
        evaluator, evaluation = self.evaluator, self.evaluator.evaluation
        if evaluator.running or not (evaluation and evaluator.engine):
            self.explanation.setText("The map is drawn once the evaluation has finished, or is stopped.")
        elif evaluation is not self._mapped:
            self._forget()
            self._mapped = evaluation
            self.explanation.setText(_EXPLANATION)
            job = Job(_map(evaluator.engine, evaluation), Lane.DEVICE, "Drawing the map", self, on_done=self._move)
            job.on_progress, job.on_cancel = (
                lambda progress: self._move(progress.partial) if progress.partial else None,
                self._forget,
            )
            self.session.runner.start(job)

    def _forget(self) -> None:
        self.session.runner.drop(self)
        self._mapped, self.images, self.points = None, np.empty(0, int), np.empty((0, 2))
        self.box.rope.setData([], [])
        self._draw()

    def _move(self, found: tuple[np.ndarray, np.ndarray]) -> None:
        is_new = not len(self.images)
        self.images, self.points = found
        if is_new:
            self._draw()
        for places, dots in self._groups:
            dots.setData(pos=self.points[places], data=self.images[places])
        self.box.autoRange(items=[dots for _, dots in self._groups])

    def _draw(self) -> None:
        self.chart.clear()
        legend, evaluation, self._groups = self.chart.legend(offset=(-4, 4)), self._mapped, []
        legend.setVisible(False)
        if evaluation is None or not len(self.images):
            return
        if (done := int(evaluation.outputs.done.sum())) > len(self.images):
            self.explanation.setText(f"{_EXPLANATION} This is a random {len(self.images):,} of the {done:,}.")
        scores, outputs = evaluation.scores, evaluation.outputs
        classes = (
            evaluation.dataset.labels[self.images]
            if scores
            else outputs.records["top"][np.searchsorted(outputs.images, self.images), 0]
        )
        wrong = np.isin(self.images, scores.mistakes if scores else [])
        present, ranks = np.unique(classes, return_inverse=True)
        colouring = SERIES if len(present) <= len(SERIES) else (*SERIES, "#882255")
        for number, colour in enumerate(colouring[: len(present)]):
            for is_wrong in (False, True):
                dots = pg.ScatterPlotItem(
                    symbol="x" if is_wrong else "o",
                    size=10 if is_wrong else 6,
                    brush=colour,
                    pen=None,
                    hoverable=True,
                    tip=self._tip,
                )
                places = np.flatnonzero((ranks % len(colouring) == number) & (wrong == is_wrong))
                dots.setData(pos=self.points[places], data=self.images[places])
                dots.sigClicked.connect(self._click)
                self.chart.addItem(dots)
                self._groups.append((places, dots))
                if not is_wrong and len(present) <= len(colouring):
                    name = evaluation.class_name(present[number]) if scores else evaluation.labels[present[number]].name
                    legend.addItem(dots, html.escape(name[:24]))
                    legend.setVisible(True)

    def _tip(self, x: float, y: float, data: int) -> str:
        guess = self._mapped and self._mapped.prediction(data)
        return tip(f"{self._mapped.dataset.names[data]}\n{guess[0]}") if self._mapped and guess else ""

    def _click(self, _: object, spots: Sequence[Any]) -> None:
        images = np.array([spot.data() for spot in spots])
        self.selected.emit(Selection("At this point of the map", lambda: images))

    def _lasso(self, polygon: QPolygonF) -> None:
        inside = [polygon.containsPoint(QPointF(x, y), Qt.FillRule.WindingFill) for x, y in self.points.tolist()]
        images = self.images[np.array(inside, bool)]
        self.selected.emit(Selection("Inside the lasso", lambda: images))


def _map(engine: Engine, evaluation: Evaluation) -> Steps[tuple[np.ndarray, np.ndarray]]:
    from vitscope.measure.embedding_map import lay_out, sample_for_map
    from vitscope.measure.outputs import run_model

    images = sample_for_map(evaluation.outputs.images[evaluation.outputs.done])
    work = run_model(engine, evaluation.dataset, images, only=evaluation.only, keep_features=True)
    outputs = yield from as_stage(work, "Reading features")
    if outputs.features is None:
        return images[:0], np.empty((0, 2))
    images = images[outputs.done]
    steps = retold(
        lay_out(outputs.features[outputs.done]), lambda at: Progress(at.done, at.total, partial=(images, at.partial))
    )
    return images, (yield from steps)
