"""A pyqtgraph plot in the window's theme. Import it late: pyqtgraph takes a third of a second."""

import html

from PySide6.QtCore import QEvent, Qt, Signal

# isort: split
import pyqtgraph as pg  # after PySide6, or it might take another binding

from vitscope_app.window.theme import SERIES as SERIES
from vitscope_app.window.theme import colours

pg.setConfigOptions(antialias=True, imageAxisOrder="row-major")
WORK_AXIS, SIZE_AXIS = "Billion multiplications (GMACs)", "Parameters (millions)"


class _Legend(pg.LegendItem):
    """The plot's layout places it, so it must neither move itself nor be dragged."""

    def updateSize(self) -> None:
        self.layout.invalidate()
        self.setMaximumSize(self.layout.effectiveSizeHint(Qt.SizeHint.PreferredSize))
        self.updateGeometry()

    def mouseDragEvent(self, event: object) -> None:
        pass


class Chart(pg.PlotWidget):
    restyled = Signal()

    def __init__(self, name: str, view: pg.ViewBox | None = None) -> None:
        super().__init__(enableMenu=False, viewBox=view)
        self.setAccessibleName(name)
        self.setAntialiasing(True)
        self.getPlotItem().layout.setContentsMargins(4, 8, 12, 4)
        self.showGrid(x=True, y=True, alpha=0.15)
        for side in ("bottom", "left"):  # before any label: with one, this very call would rescale the ticks
            self.getAxis(side).enableAutoSIPrefix(False)
        self._theme = None
        self._restyle()

    def name_axes(self, x: str, y: str) -> None:
        for side, text in (("bottom", x), ("left", y)):
            self.setLabel(side, html.escape(text))

    def legend(self, *, columns: int = 3) -> pg.LegendItem:
        """Give the legend, emptied. It lies below the plot, where it covers no data."""
        plot = self.getPlotItem()
        if plot.legend is None:
            plot.legend = _Legend(verSpacing=-7, horSpacing=8, labelTextSize="8pt")
            plot.layout.addItem(plot.legend, plot.layout.rowCount(), 1)
            plot.layout.setAlignment(plot.legend, Qt.AlignmentFlag.AlignHCenter)
        plot.legend.clear()
        plot.legend.setColumnCount(columns)
        plot.legend.setLabelTextColor(colours().text)
        return plot.legend

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() in (QEvent.Type.PaletteChange, QEvent.Type.StyleChange) and "_theme" in vars(self):
            self._restyle()

    def _restyle(self) -> None:
        theme = colours()
        if theme is self._theme:
            return
        self._theme = theme  # type: ignore[assignment]
        self.setBackground(theme.panel)
        for side in ("bottom", "left"):
            self.getAxis(side).setPen(theme.muted)
            self.getAxis(side).setTextPen(theme.text)
        self.restyled.emit()
