"""Classes as bars, one of which can be chosen."""

from collections.abc import Sequence

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QColor, QPainter
from PySide6.QtWidgets import QFrame, QListWidget, QListWidgetItem, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from vitscope.measure.predictions import Prediction
from vitscope_app.phrases import percent
from vitscope_app.window.theme import colours
from vitscope_app.window.widgets.parts import tip

_PREDICTION = Qt.ItemDataRole.UserRole


class PredictionBars(QListWidget):
    chosen = Signal(int)
    """The index of a class."""

    def __init__(self, rows: int) -> None:
        super().__init__()
        self.predictions: tuple[Prediction, ...] = ()
        self._row_height = self.fontMetrics().height() + 12
        self.setItemDelegate(_Bar(self))
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.viewport().setAutoFillBackground(False)
        self.viewport().setAttribute(Qt.WidgetAttribute.WA_Hover)
        self.viewport().setCursor(Qt.CursorShape.PointingHandCursor)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setAccessibleName("Predictions")
        self._rows = rows
        self.setFixedHeight(rows * self._row_height)
        self.itemClicked.connect(self._choose)
        self.itemActivated.connect(self._choose)

    def show_predictions(self, predictions: Sequence[Prediction], explained: int | None) -> None:
        if tuple(predictions) != self.predictions:
            self.predictions = tuple(predictions)
            self.clear()
            for prediction in predictions:
                item = QListWidgetItem(f"{prediction.label}, {percent(prediction.probability)}", self)
                item.setData(_PREDICTION, prediction)
                item.setToolTip(tip(f"{prediction.label} (class {prediction.index}). Click to explain it."))
                item.setSizeHint(QSize(1, self._row_height))
            self.setFixedHeight(max(self._rows, len(predictions)) * self._row_height)
        for position, prediction in enumerate(predictions):
            self.item(position).setSelected(prediction.index == explained)

    def _choose(self, item: QListWidgetItem) -> None:
        self.chosen.emit(item.data(_PREDICTION).index)


class _Bar(QStyledItemDelegate):
    def paint(
        self, painter: QPainter, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex
    ) -> None:
        prediction: Prediction = index.data(_PREDICTION)
        theme, area = colours(), QRectF(option.rect).adjusted(0, 1, 0, -1)
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        selected = option.state & QStyle.StateFlag.State_Selected
        if selected or option.state & (QStyle.StateFlag.State_MouseOver | QStyle.StateFlag.State_HasFocus):
            painter.setBrush(QColor(theme.tint if selected else theme.canvas))
            painter.drawRoundedRect(area, 4, 4)
        track = QRectF(area.left() + 6, area.bottom() - 7, area.width() - 12, 4)
        for ink, share in ((theme.line, 1.0), (theme.accent, prediction.probability)):
            painter.setBrush(QColor(ink))
            painter.drawRoundedRect(QRectF(track.left(), track.top(), track.width() * share, track.height()), 2, 2)
        text = area.adjusted(6, 1, -6, -7)
        room = int(text.width()) - option.fontMetrics.horizontalAdvance(" >99.9% ")
        painter.setPen(theme.text)
        painter.drawText(text, option.fontMetrics.elidedText(prediction.label, Qt.TextElideMode.ElideRight, room))
        painter.drawText(text, Qt.AlignmentFlag.AlignRight, percent(prediction.probability))
        painter.restore()
