"""The colour scale of a heatmap, with what its ends mean."""

from PySide6.QtCore import QRect, QSize, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from vitscope.explain.colours import Scale, scale_of
from vitscope.explain.heatmap import Heatmap
from vitscope.wording import plain_number
from vitscope_app.window.pictures import to_qimage
from vitscope_app.window.theme import colours
from vitscope_app.window.widgets.parts import tip

_OWN_SCALE = "The scale ends just below this map's hottest patches, so that one of them does not hide the others."
_FIXED_SCALE = "The scale is the same for every image. It begins above most patches of good images."


class Legend(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.scale: Scale | None = None
        self.setToolTip(tip(_OWN_SCALE))
        self.setAccessibleName("Colour scale")

    def show_heatmap(self, heatmap: Heatmap | None) -> None:
        self.show_scale(scale_of(heatmap) if heatmap else None)
        self.setToolTip(tip(_FIXED_SCALE if heatmap and heatmap.fixed_range else _OWN_SCALE))

    def show_scale(self, scale: Scale | None) -> None:
        self.scale = scale
        self.update()

    def sizeHint(self) -> QSize:
        return QSize(self.fontMetrics().horizontalAdvance("Speaks against    Most attention (0.000+)"), self._height())

    def minimumSizeHint(self) -> QSize:
        return self.sizeHint()

    def _height(self) -> int:
        return self.fontMetrics().height() + 10

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.scale is None:
            return
        scale = self.scale
        with QPainter(self) as painter:
            painter.drawImage(QRect(0, 1, self.width(), 8), to_qimage(scale.colours[None]))
            painter.setPen(colours().muted)
            below = self.rect().adjusted(0, 10, 0, 0)
            # The top's number is enough to compare two maps by.
            top = _number(scale.high) + ("+" if scale.is_topped else "")
            painter.drawText(below, Qt.AlignmentFlag.AlignLeft, scale.low_label or _number(scale.low))
            painter.drawText(
                below, Qt.AlignmentFlag.AlignRight, f"{scale.high_label} ({top})" if scale.high_label else top
            )


def _number(value: float) -> str:
    return plain_number(value).replace("-", "−")
