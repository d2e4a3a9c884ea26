"""The table of models, linked to the chart and the card."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QLineEdit, QSplitter, QWidget

from vitscope import workflows
from vitscope.catalog.entries import Choice
from vitscope.catalog.listing import ALL_CATEGORIES, choices
from vitscope.catalog.request import ModelRequest
from vitscope.catalog.sizes import sides, size_text
from vitscope.catalog.stored import IMPORTED
from vitscope.catalog.survey import DATASETS, published_accuracy
from vitscope.progress import Lane, Progress
from vitscope.workflows.options import LatencyOptions
from vitscope.workflows.results import Latencies
from vitscope_app.phrases import counted, giga, weights_state
from vitscope_app.window.state.jobs import Job
from vitscope_app.window.state.session import Session
from vitscope_app.window.widgets.parts import boxed, button, column, combo, label, row, tip
from vitscope_app.window.widgets.table import Cell, Table
from vitscope_app.window.workspaces.models.card import Card
from vitscope_app.window.workspaces.models.trade_off import Point, TradeOff

_COSTS = {"macs": "Work per image", "params": "Parameters", "latency": "Latency here"}
_AXES = {
    "macs": "GMACs, or billion multiplications per image",
    "params": "Million parameters",
    "latency": "Milliseconds per image on this machine",
}


class Catalogue(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._choices: dict[str, Choice] = {}
        self.search = QLineEdit(placeholderText="Search by name or idea", clearButtonEnabled=True)
        self.search.setAccessibleName("Search the models")
        self.category = combo(
            "Category", {None: "All categories"} | {name: name for name in (*ALL_CATEGORIES, IMPORTED)}
        )
        self.has_weights = QCheckBox("Has weights")
        self.count = label("", "muted")
        self.table = Table("Models")
        self.dataset = combo("Dataset", DATASETS)
        self.cost = combo("Cost", _COSTS)
        self.measure = button("Measure latency", self._measure)
        self.measure.setToolTip(
            tip("Times the listed models on this machine, one image at a time. It downloads nothing.")
        )
        self.chart = TradeOff()
        self.card = Card(session)

        axes = row(label("Accuracy on"), self.dataset, label("against"), self.cost, None, self.measure)
        axes.setContentsMargins(0, 4, 0, 0)
        halves = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False)
        halves.addWidget(self.table)
        halves.addWidget(boxed(column(axes, (self.chart, 1), spacing=6)))
        halves.setSizes([1000, 1300])
        filters = row((self.search, 1), self.category, self.has_weights, self.count)
        layout = row((column(filters, (halves, 1)), 1), self.card, spacing=12)
        layout.setContentsMargins(0, 10, 0, 0)
        self.setLayout(layout)

        for box in (self.category, self.dataset, self.cost):
            box.currentIndexChanged.connect(self._refresh)
        self.search.textChanged.connect(self._refresh)
        self.has_weights.toggled.connect(self._refresh)
        self.table.chosen.connect(self._show)
        self.table.opened.connect(lambda name: session.inspect(ModelRequest(name)))
        self.chart.chosen.connect(self.table.select)
        session.downloads_changed.connect(self._reload)
        self._reload()
        self.table.select(session.model.request.name)

    def reveal(self, name: str) -> None:
        if name not in self.table.keys:
            self.search.clear()
            self.category.setCurrentIndex(0)
            self.has_weights.setChecked(False)
        self.table.select(name)

    def _reload(self) -> None:
        self._choices = {choice.name: choice for choice in choices()}
        self._refresh()

    def _listed(self) -> dict[str, Choice]:
        words, category = self.search.text().casefold().split(), self.category.currentData()
        return {
            name: choice
            for name, choice in self._choices.items()
            if all(
                word in f"{name} {choice.title} {choice.entry.family} {choice.entry.idea}".casefold() for word in words
            )
            and category in (None, choice.entry.category)
            and (choice.weights or not self.has_weights.isChecked())
        }

    def _refresh(self) -> None:
        listed, dataset, cost = self._listed(), self.dataset.currentData(), self.cost.currentData()
        headers = [
            *("Model", "Input", "M params\n(measured)", "GMACs\n(measured)"),
            *(f"{DATASETS[dataset]} %\n(published)", "ms here\n(measured)", "Weights"),
        ]
        rows = {name: self._cells(choice) for name, choice in listed.items()}
        self.table.show_rows(headers, rows, figures=range(1, 6))
        self.count.setText(counted(len(listed), "model"))
        self.measure.setEnabled(bool(listed))
        position = {"params": 2, "macs": 3, "latency": 5}[cost]
        points = {
            name: Point(listed[name].title, listed[name].entry.category, x, y)
            for name, cells in rows.items()
            if (x := cells[position].value) and (y := cells[4].value)
        }
        unmeasured = cost == "latency" and any(cells[4].value for cells in rows.values())
        self.chart.name_axes(f"{_AXES[cost]} (measured)", "Top-1, % (published)")
        self.chart.show_points(
            points,
            "Press “Measure latency” to time these models."
            if unmeasured
            else f"No listed model has a published accuracy on {DATASETS[dataset]}.",
        )
        if not listed:
            self.chart.show_points({}, "No model matches. Change the search or the filters.")
        if self.table.current is None and self.table.keys:
            self.table.select(self.table.keys[0])

    def _cells(self, choice: Choice) -> list[Cell]:
        entry = choice.entry
        accuracy, latency = (
            published_accuracy(choice, self.dataset.currentData()),
            self._session.latencies.get(entry.id),
        )
        return [
            Cell(choice.title, hint=f"{choice.name} · {entry.category}"),
            Cell(size_text(entry.input_size), max(sides(entry.input_size))),
            Cell(f"{entry.params / 1e6:.2f}", entry.params / 1e6),
            Cell(giga(entry.macs), entry.macs / 1e9, f"{giga(2 * entry.macs)} GFLOPs"),
            Cell(f"{accuracy.percent:.1f}", accuracy.percent, f"Published {accuracy.source}") if accuracy else Cell(),
            Cell(f"{latency:,.1f}", latency) if latency else Cell(),
            Cell(weights_state(choice, choice.name in self._session.downloaded)),
        ]

    def _show(self, name: str) -> None:
        self.card.show_choice(self._choices[name])
        self.chart.highlight(name)

    def _measure(self) -> None:
        entries = {choice.entry.id: choice.entry for choice in self._listed().values()}
        steps = workflows.run(
            LatencyOptions(sorted(entries.values(), key=lambda entry: entry.macs), self._session.device)
        )
        self.cost.setCurrentIndex(self.cost.findData("latency"))
        job = Job(steps, Lane.DEVICE, "Timing models", slot=self, on_progress=self._add_latency, on_cancel=lambda: None)
        self._session.runner.start(job)

    def _add_latency(self, progress: Progress) -> None:
        if isinstance(found := progress.partial, Latencies):
            for problem in found.problems:
                self._session.problem.emit(problem)
            self._session.latencies.update(found.milliseconds)
            self._refresh()
