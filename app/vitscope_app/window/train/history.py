"""Past runs in a list, with their curves overlaid."""

import html
from pathlib import Path

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from vitscope.training.settings import MODES
from vitscope_app.window.train.progress import epoch_chart
from vitscope_app.window.train.trainer import Trainer
from vitscope_app.window.widgets.chart import SERIES, pg
from vitscope_app.window.widgets.parts import column
from vitscope_app.window.widgets.table import Cell, Table, share_cell


class History(QWidget):
    def __init__(self, trainer: Trainer) -> None:
        super().__init__()
        self._trainer = trainer
        self.table = Table("Runs")
        self.chart = epoch_chart("The runs on this data", "Validation top-1 (%)")
        self.setLayout(column((self.table, 2), (self.chart, 3)))
        self.table.chosen.connect(lambda key: trainer.show(Path(key)))
        trainer.changed.connect(self.refresh)
        self.chart.restyled.connect(self.refresh)

    def showEvent(self, event: QShowEvent) -> None:
        self.refresh()

    def refresh(self) -> None:
        if not self.isVisible():
            return
        trainer, rows = self._trainer, {}
        for folder, run in trainer.runs.items():
            record, state = run.record, "running" if folder == trainer.active else run.state
            figure = share_cell(record.result.top1.value) if record.result else Cell(state)
            texts = folder.name, MODES[record.settings.mode], record.model_title, record.data_title
            rows[str(folder)] = [
                *(Cell(text[:28], hint=text) for text in texts),
                figure,
                Cell(record.started[:16].replace("T", " ")),
            ]
        self.table.show_rows(["Run", "Mode", "Model", "Data", "Top-1", "Started"], rows, [4])
        self.table.select(str(trainer.shown), quietly=True)
        self.chart.clear()
        legend, shown = self.chart.legend(), trainer.run
        alike = [
            run
            for run in trainer.runs.values()
            if shown and run.record.classes == shown.record.classes and run.record.history
        ]
        for run, ink in zip(sorted(alike, key=lambda run: run is not shown), SERIES, strict=False):
            points = [(epoch.number, 100 * epoch.val_top1) for epoch in run.record.history]
            pen = pg.mkPen(ink, width=3 if run is shown else 1.5)
            line = self.chart.plot(
                *zip(*points, strict=True), pen=pen, symbol="o", symbolSize=5, symbolBrush=ink, symbolPen=None
            )
            legend.addItem(line, html.escape(f"{run.folder.name}: {run.record.model_title}"[:48]))
        legend.setVisible(bool(alike))
        self.chart.setVisible(bool(alike))
