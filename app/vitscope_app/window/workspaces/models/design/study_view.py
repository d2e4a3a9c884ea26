"""What an ablation has found: a table, accuracy against cost, and where each option looks."""

from pathlib import Path

import numpy as np
from PySide6.QtWidgets import QComboBox, QWidget

from vitscope.catalog.request import ModelRequest
from vitscope.explain.colours import overlay
from vitscope.workflows.runs import FUSION, OptionResult
from vitscope_app.phrases import duration, giga, millions
from vitscope_app.window.pictures import to_qimage
from vitscope_app.window.state.ablator import Ablator
from vitscope_app.window.state.session import Session
from vitscope_app.window.widgets.banner import Banner
from vitscope_app.window.widgets.chart import SERIES, SIZE_AXIS, WORK_AXIS, Chart, pg
from vitscope_app.window.widgets.gallery import Caption
from vitscope_app.window.widgets.parts import Line, boxed, button, column, combo, disable_because, label, row, slider
from vitscope_app.window.widgets.picture_row import PictureRow
from vitscope_app.window.widgets.table import Cell, Table, share_cell

_COSTS = {
    WORK_AXIS: lambda outcome: outcome.macs / 1e9,
    SIZE_AXIS: lambda outcome: outcome.params / 1e6,
    "Seconds of training": lambda outcome: outcome.seconds,
}
_NO_STUDY = "Choose a part and its options, and press Start. The results appear here."


class StudyView(QWidget):
    def __init__(self, session: Session, ablator: Ablator) -> None:
        super().__init__()
        self._session, self._ablator = session, ablator
        self.chooser, self.state = combo("Ablation", {}), Line("", "muted")
        self.chooser.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.resume, self.stop = button("Resume", ablator.resume), button("Stop", ablator.stop)
        self.inspect = button("Open in Inspect", self._inspect)
        self.banner, self.table = Banner(), Table("The options", stretched=0)
        self.cost, self.chart = combo("Cost", {name: name for name in _COSTS}), Chart("Accuracy against cost")
        self.chart.setMouseEnabled(False, False)
        self.chart.hideButtons()
        self.image, self.pictures = slider("Image", 0), PictureRow("Where each option looks")
        self.image.setFixedWidth(110)
        self.truth = Line("", "muted")
        plot = column(
            row(label("Accuracy against"), self.cost, None, label("Each seed, and the mean ± SD", "muted")),
            (self.chart, 1),
        )
        self._image_choice = boxed(row(label("Image"), self.image))
        looks = column(row((self.truth, 1), self._image_choice), (self.pictures, 1))
        self.board = boxed(column(self.table, (plot, 3), (looks, 2)))
        bar = row(self.chooser, (self.state, 1), self.inspect, self.resume, self.stop)
        self.setLayout(column(bar, self.banner, (self.board, 1)))
        self.chooser.activated.connect(lambda: ablator.show(Path(self.chooser.currentData())))
        self.cost.activated.connect(self._draw)
        self.chart.restyled.connect(self._draw)
        self.image.valueChanged.connect(self._show_heatmaps)
        self.table.chosen.connect(self._show_state)
        self.table.opened.connect(self._inspect)
        ablator.changed.connect(self._refresh)
        ablator.replays_changed.connect(self._show_heatmaps)
        ablator.stepped.connect(self._show_state)
        self._refresh()

    @property
    def _outcomes(self) -> list[OptionResult]:
        return self._ablator.current.outcomes if self._ablator.current else []

    @property
    def _best_run(self) -> Path | None:
        """Find the best run of the chosen option."""
        runs = self._outcomes[int(self.table.current)].runs if self.table.current else []
        scored = {run.folder: run.record.result.score for run in runs if run.record.result}
        return max(scored, key=lambda folder: scored[folder] or 0.0, default=None)

    def _inspect(self) -> None:
        if folder := self._best_run:
            self._session.inspect(ModelRequest(str(folder)))

    def _refresh(self) -> None:
        ablator, study = self._ablator, self._ablator.current
        self.chooser.clear()
        for folder in ablator.items:
            self.chooser.addItem(folder.name[:40], str(folder))
        self.chooser.setCurrentIndex(self.chooser.findData(str(ablator.shown)))
        self.chooser.setVisible(bool(ablator.items))
        problem = ablator.problem or next((text for each in self._outcomes for text in each.problems), None)
        self.banner.show_problem(problem) if problem else self.banner.hide()
        rows = {str(place): _cells(outcome) for place, outcome in enumerate(self._outcomes)}
        headers = [
            study.ablation.title if study else "Option",
            study.ablation.measure if study else "Top-1",
            "SD",
            "Seeds",
            "Parameters",
            "GMACs",
            "Each run",
        ]
        self.table.show_rows(headers, rows, range(1, 7))
        line = self.table.verticalHeader().defaultSectionSize()
        self.table.setFixedHeight(
            self.table.horizontalHeader().sizeHint().height() + line * min(5, max(2, len(rows))) + 4
        )
        self.table.select(self.table.current or "0", quietly=True)
        self._show_state()
        self._draw()
        self._show_heatmaps()

    def _show_state(self) -> None:
        ablator, study = self._ablator, self._ablator.current
        is_live = ablator.job is not None and ablator.active == ablator.shown
        if is_live and ablator.job:
            self.state.setText((ablator.job.progress and ablator.job.progress.stage) or "Starting…")
        elif study:
            done = f"{study.finished} of {len(study.ablation.queue)} runs"
            self.state.setText(f"{done} · scored on {study.split}" if study.split else done)
        else:
            self.state.setText(_NO_STUDY)
        self._image_choice.setVisible(bool(study and study.finished))
        self.stop.setVisible(ablator.job is not None)
        self.resume.setVisible(study is not None and not study.is_complete and ablator.job is None)
        disable_because(self.inspect, None if self._best_run else "The option has no finished run.", "Its best run.")

    def _draw(self) -> None:
        chart, cost = self.chart, self.cost.currentData()
        chart.clear()
        study = self._ablator.current
        chart.name_axes(cost, f"{study.ablation.measure if study else 'Top-1'} (%)")
        legend = chart.legend()
        scored = [
            (place, each, _COSTS[cost](each)) for place, each in enumerate(self._outcomes) if each.mean is not None
        ]
        largest, heights = max((x for _, _, x in scored), default=1) or 1, []
        for place, each, x in scored:
            ink, seeds = SERIES[place % len(SERIES)], 100 * np.array(each.accuracies)
            mean, spread = seeds.mean(), 100 * (each.deviation or 0)
            bar = {"x": np.array([x]), "y": np.array([mean]), "height": 2 * spread, "beam": largest / 40}
            dot = pg.ScatterPlotItem(
                [x], [mean], size=11, brush=ink, pen=None, symbol="o" if place < len(SERIES) else "s"
            )
            chart.addItem(pg.ErrorBarItem(**bar, pen=pg.mkPen(ink, width=1.5)))
            chart.addItem(pg.ScatterPlotItem([x] * len(seeds), seeds, size=6, brush=None, pen=pg.mkPen(ink)))
            chart.addItem(dot)
            legend.addItem(dot, each.title)
            heights += [*seeds, mean - spread, mean + spread]
        legend.setVisible(bool(scored))
        low, high = (min(heights) - 1, max(heights) + 1) if heights else (0, 100)
        chart.setRange(xRange=(0, 1.08 * largest), yRange=(low, high))

    def _show_heatmaps(self) -> None:
        seen = [
            (each, replay) for each, replay in zip(self._outcomes, self._ablator.replays, strict=False) if replay.epochs
        ]
        self.image.setMaximum(min((len(replay.images) for _, replay in seen), default=1) - 1)
        disable_because(self.image, None if seen else "No run has finished.")
        self.pictures.places = max(2, len(self._outcomes)) + 1
        if not seen or self.image.maximum() < 0:
            study = self._ablator.current
            soon = "Where each option looks appears here when its first run has finished."
            self.truth.setText(
                "Open an option in Inspect to see its masks." if study and study.ablation.part == FUSION else soon
            )
            self.pictures.show_images([])
            return
        place = self.image.value()
        image, snapshots = seen[0][1].images[place], [replay.epochs[max(replay.epochs)][place] for _, replay in seen]
        captions = [
            Caption(
                f"{each.title} (Grad-CAM)" if snapshot.method != "attention" else each.title,
                snapshot.predicted if snapshot.predicted == snapshot.truth else f"✗ {snapshot.predicted}",
                is_fault=snapshot.predicted != snapshot.truth,
            )
            for (each, _), snapshot in zip(seen, snapshots, strict=True)
        ]
        overlays = [to_qimage(overlay(snapshot.heatmap(image), smooth=True)) for snapshot in snapshots]
        self.truth.setText("Attention of the last layer, or Grad-CAM where there is none; brighter is more")
        self.pictures.show_images(
            [image] * (len(seen) + 1), overlays, [*captions, Caption("The image", snapshots[0].truth)]
        )


def _cells(outcome: OptionResult) -> list[Cell]:
    deviation, seconds = outcome.deviation, outcome.seconds
    return [
        Cell(outcome.title),
        Cell("–") if outcome.mean is None else share_cell(outcome.mean),
        Cell("–") if deviation is None else Cell(f"{100 * deviation:.1f}", deviation, "Over the seeds, in points"),
        Cell(str(len(outcome.accuracies)), len(outcome.accuracies), ", ".join(f"{v:.1%}" for v in outcome.accuracies)),
        Cell(millions(outcome.params), outcome.params),
        Cell(giga(outcome.macs), outcome.macs / 1e9),
        Cell(duration(seconds), seconds) if seconds else Cell("–"),
    ]
