"""Measured accuracy, with its interval, against a cost of the user's choice."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from PySide6.QtWidgets import QWidget

from vitscope_app.window.theme import colours
from vitscope_app.window.widgets.chart import SERIES, SIZE_AXIS, WORK_AXIS, Chart, pg
from vitscope_app.window.widgets.parts import column, combo, label, row

TIME_AXIS = "Milliseconds per image here"
COSTS = (WORK_AXIS, SIZE_AXIS, TIME_AXIS)


class Estimate(Protocol):
    @property
    def value(self) -> float: ...

    @property
    def interval(self) -> tuple[float, float]: ...


@dataclass(frozen=True)
class ChartEntry:
    number: int
    title: str
    figure: Estimate
    costs: Mapping[str, float]


class AccuracyChart(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.entries: Sequence[ChartEntry] = ()
        self._measure = "Top-1"
        self.cost = combo("Cost", {name: name for name in COSTS})
        self.chart = Chart("Accuracy against cost")
        self.chart.setMouseEnabled(False, False)
        self.chart.hideButtons()
        self.setLayout(column(row(label("Accuracy against"), self.cost, None), (self.chart, 1)))
        self.cost.activated.connect(self._draw)
        self.chart.restyled.connect(self._draw)

    def show_entries(self, entries: Sequence[ChartEntry], measure: str = "Top-1") -> None:
        self.entries, self._measure = entries, measure
        self._draw()

    def _draw(self) -> None:
        chart, cost = self.chart, self.cost.currentData()
        chart.clear()
        chart.name_axes(cost, f"{self._measure} (%), with its 95% interval")
        largest = max((each.costs[cost] for each in self.entries), default=1) or 1
        for each in self.entries:
            colour, x, y = SERIES[each.number], each.costs[cost], 100 * each.figure.value
            low, high = (100 * bound for bound in each.figure.interval)
            bar = pg.ErrorBarItem(
                x=np.array([x]),
                y=np.array([y]),
                top=high - y,
                bottom=y - low,
                beam=largest / 60,
                pen=pg.mkPen(colour, width=2),
            )
            text = pg.TextItem(each.title[:32], colours().text, anchor=(1.08 if x > 0.7 * largest else -0.08, 0.5))
            text.setPos(x, y)
            for item in (bar, pg.ScatterPlotItem([x], [y], size=11, brush=colour, pen=None), text):
                chart.addItem(item)
        bounds = [100 * bound for each in self.entries for bound in each.figure.interval] or [0, 100]
        chart.setRange(xRange=(0, 1.08 * largest), yRange=(min(bounds), max(bounds)))
