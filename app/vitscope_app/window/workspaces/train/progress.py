"""A run's curves, and the replay of its attention."""

import numpy as np
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QWidget

from vitscope.explain.colours import overlay
from vitscope.explain.methods import ANOMALY_MAP
from vitscope.models.rules import GOOD
from vitscope.wording import score_text
from vitscope_app.phrases import percent
from vitscope_app.window.pictures import to_qimage
from vitscope_app.window.state.trainer import Trainer
from vitscope_app.window.theme import icon
from vitscope_app.window.widgets.chart import SERIES, Chart, pg
from vitscope_app.window.widgets.gallery import Caption
from vitscope_app.window.widgets.parts import Line, column, icon_button, label, row, slider
from vitscope_app.window.widgets.picture_row import PictureRow

_ODDEST = "The good images with the highest held-out scores. Check that none has a fault"


def epoch_chart(name: str, y: str) -> Chart:
    chart = Chart(name)
    chart.name_axes("Epoch", y)
    chart.setMouseEnabled(False, False)
    chart.hideButtons()
    return chart


class Curves(QWidget):
    def __init__(self, trainer: Trainer) -> None:
        super().__init__()
        self._trainer = trainer
        self._titles: dict[str, str] = {}
        """They name the figures that the two lines of the accuracy show in this run."""
        self.loss, self.accuracy = epoch_chart("Loss", "Loss"), epoch_chart("Accuracy", "Validation (%)")
        self.steps = self.loss.plot(pen=pg.mkPen(SERIES[0] + "60"), antialias=False)
        self.lines = {
            name: chart.plot(pen=pg.mkPen(ink, width=2), symbol="o", symbolSize=5, symbolBrush=ink, symbolPen=None)
            for name, chart, ink in (
                ("training", self.loss, SERIES[0]),
                ("validation", self.loss, SERIES[1]),
                ("balanced", self.accuracy, SERIES[2]),
                ("top-1", self.accuracy, SERIES[1]),
            )
        }
        self.setLayout(row((self.loss, 1), (self.accuracy, 1)))
        self.loss.restyled.connect(self._add_legends)
        self._add_legends()

    def refresh(self) -> None:
        run = self._trainer.current
        history = run.record.history if run else []
        titles = {"top-1": run.record.score_name, "balanced": run.record.second_score_name} if run else {}
        if titles != self._titles:
            self._titles = titles
            self._add_legends()
        self.accuracy.setVisible(not run or run.record.validates_score)
        numbers = np.array([epoch.number for epoch in history], float)
        # An epoch's training loss is the mean of its steps, and so belongs to its middle.
        self.lines["training"].setData(numbers - 0.5, [epoch.loss for epoch in history])
        self.lines["validation"].setData(numbers, [epoch.val_loss for epoch in history])
        self.lines["top-1"].setData(numbers, [100 * epoch.val_top1 for epoch in history])
        self.lines["balanced"].setData(numbers, [100 * epoch.val_balanced for epoch in history])
        epochs = run.record.recipe.epochs if run and run.record.recipe else 1
        for chart in (self.loss, self.accuracy):
            chart.setXRange(0, epochs)
        self.accuracy.enableAutoRange(y=True) if len(history) > 1 else self.accuracy.setYRange(0, 100)
        self.show_steps()

    def show_steps(self) -> None:
        step_metrics = self._trainer.step_metrics if self._trainer.shown == self._trainer.active else []
        self.steps.setData([metrics.epoch for metrics in step_metrics], [metrics.loss for metrics in step_metrics])

    def _add_legends(self) -> None:
        scores = ("top-1", "balanced") if self._titles else ("top-1",)
        for chart, names in ((self.loss, ("training", "validation")), (self.accuracy, scores)):
            legend = chart.legend(columns=2)
            for name in names:
                legend.addItem(self.lines[name], self._titles.get(name, "score" if name in scores else name))


class ReplayView(QWidget):
    def __init__(self, trainer: Trainer) -> None:
        super().__init__()
        self._trainer = trainer
        self.title, self.when = Line("", "muted"), label()
        self.pictures = PictureRow("Where the model looks")
        self.slider = slider("Epoch", 0)
        self.slider.setFixedWidth(170)
        self._timer = QTimer(self, interval=400)
        self.play = icon_button("play", "Replay the epochs", self._play)
        self.setLayout(column(row((self.title, 1), self.play, self.slider, self.when), (self.pictures, 1), spacing=4))
        self.slider.valueChanged.connect(self._show)
        self._timer.timeout.connect(self._advance)
        trainer.replays_changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        follows, count = self.slider.value() == self.slider.maximum(), len(self._trainer.replay.epochs)
        self.slider.setMaximum(max(0, count - 1))
        for control in (self.slider, self.play):
            control.setVisible(count > 1)
        if follows:
            self.slider.setValue(self.slider.maximum())
        self._show()

    def _play(self) -> None:
        self._timer.stop() if self._timer.isActive() else self._timer.start()
        self.play.setIcon(icon("pause" if self._timer.isActive() else "play"))
        if self._timer.isActive() and self.slider.value() == self.slider.maximum():
            self.slider.setValue(0)

    def _advance(self) -> None:
        self.slider.setValue(self.slider.value() + 1)
        if self.slider.value() == self.slider.maximum():
            self._play()

    def _show(self) -> None:
        replay = self._trainer.replay
        if not replay.epochs:
            self.title.setText("Where the model looks appears here as it learns.")
            self.when.setText("")
            self.pictures.show_images([])
            return
        epoch, snapshots = list(replay.epochs.items())[min(self.slider.value(), len(replay.epochs) - 1)]
        what = "Attention of the last layer" if snapshots[0].method == "attention" else "Evidence for its answer"
        are_scores = snapshots[0].method == ANOMALY_MAP.name
        self.title.setText(_ODDEST if are_scores else f"{what}; brighter is more")
        self.when.setText(f"Epoch {epoch}" if epoch else "")
        overlays = [
            to_qimage(overlay(snapshot.heatmap(image), smooth=True))
            for snapshot, image in zip(snapshots, replay.images, strict=False)
        ]
        captions = [
            Caption(
                each.truth,
                f"✗ {each.predicted}" if is_wrong else each.predicted,
                (score_text if are_scores else percent)(each.probability),
                is_wrong,
            )
            for each in snapshots
            for is_wrong in [each.predicted != (GOOD if are_scores else each.truth)]
        ]
        self.pictures.show_images(replay.images, overlays, captions)
