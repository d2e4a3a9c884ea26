"""Images of the open dataset in a grid. Only those in view are read, so their number does not matter."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PySide6.QtCore import QAbstractTableModel, QRect, Qt, QTimer, Signal
from PySide6.QtGui import QColor, QImage, QKeyEvent, QPainter, QPaintEvent, QResizeEvent, QShowEvent
from PySide6.QtWidgets import QFrame, QHeaderView, QStyle, QStyledItemDelegate, QStyleOptionViewItem, QTableView

from vitscope.catalog.request import Request
from vitscope.data.datasets.dataset import Dataset
from vitscope.errors import ImageError
from vitscope.progress import Progress, Work
from vitscope_app.window.jobs import Job, Lane
from vitscope_app.window.pictures import to_qimage
from vitscope_app.window.session import Session
from vitscope_app.window.theme import colours
from vitscope_app.window.widgets.parts import tip
from vitscope_app.window.widgets.similar_menu import offer_similar
from vitscope_app.window.widgets.table import Index

_CELL_WIDTH, _PICTURE_HEIGHT, _KEPT = 128, 92, 400


@dataclass(frozen=True)
class Caption:
    first: str
    second: str = ""
    figure: str = ""
    """Follows the second line, and is never cut off."""
    is_fault: bool = False


class _Grid(QAbstractTableModel):
    def __init__(self, gallery: "Gallery") -> None:
        super().__init__(gallery)
        self._gallery = gallery
        self.columns = 1

    def rowCount(self, parent: Index | None = None) -> int:
        return -(-len(self._gallery.images) // self.columns)

    def columnCount(self, parent: Index | None = None) -> int:
        return self.columns

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role not in (Qt.ItemDataRole.ToolTipRole, Qt.ItemDataRole.AccessibleTextRole):
            return None
        image = self._gallery.image_at(index)
        text = "" if image is None else self._gallery.description(image)
        return tip(text) if role == Qt.ItemDataRole.ToolTipRole else text


class Gallery(QTableView):
    opened = Signal(int)

    def __init__(
        self, session: Session, caption: Callable[[int], Caption], model: Callable[[], Request] | None = None
    ) -> None:
        """`model` gives the one by which similar images are found, if it is not Inspect's."""
        super().__init__(showGrid=False)
        self._session, self.caption = session, caption
        self.images = np.empty(0, int)
        self.thumbnails: OrderedDict[int, QImage | str] = OrderedDict()
        """Or why an image has none."""
        self._empty_text = ""
        self._grid = _Grid(self)
        self.setModel(self._grid)
        self.setItemDelegate(_CellPainter(self))
        self.horizontalHeader().hide()
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.verticalHeader().hide()
        self.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.verticalHeader().setDefaultSectionSize(_PICTURE_HEIGHT + 2 * self.fontMetrics().height() + 14)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.setVerticalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        self.setTabKeyNavigation(False)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setAccessibleName("Images")
        self.setMinimumWidth(2 * _CELL_WIDTH)
        self._settled = QTimer(self, singleShot=True, interval=30)
        self._settled.timeout.connect(self._fill_view)
        self.verticalScrollBar().valueChanged.connect(lambda: self._settled.start())
        self.clicked.connect(self._open)
        session.data.changed.connect(self._forget)
        offer_similar(
            self, session, lambda at: self.image_at(self.indexAt(at)), model or (lambda: session.model.request)
        )

    def show_images(
        self, images: Sequence[int] | np.ndarray, empty_text: str = "", *, keep_place: bool = False
    ) -> None:
        place = self.verticalScrollBar().value() * keep_place
        self._grid.beginResetModel()
        self.images, self._empty_text = np.asarray(images, int), empty_text
        self._grid.endResetModel()
        self.updateGeometries()
        self.verticalScrollBar().setValue(place)
        self._settled.start()

    def image_at(self, index: Index) -> int | None:
        place = index.row() * self._grid.columns + index.column()
        return int(self.images[place]) if index.isValid() and place < len(self.images) else None

    def description(self, image: int) -> str:
        dataset, caption, thumbnail = self._session.data.dataset, self.caption(image), self.thumbnails.get(image)
        name = thumbnail if isinstance(thumbnail, str) else dataset.names[image] if dataset else ""
        return "\n".join(filter(None, [caption.first, f"{caption.second} {caption.figure}".strip(), name]))

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if (columns := max(1, self.viewport().width() // _CELL_WIDTH)) != self._grid.columns:
            self._grid.beginResetModel()
            self._grid.columns = columns
            self._grid.endResetModel()
        self._settled.start()

    def showEvent(self, event: QShowEvent) -> None:
        self._settled.start()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._open(self.currentIndex())
        else:
            super().keyPressEvent(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if not len(self.images):
            with QPainter(self.viewport()) as painter:
                painter.setPen(colours().muted)
                room = self.viewport().rect().adjusted(24, 0, -24, 0)
                painter.drawText(room, Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap, self._empty_text)

    def _open(self, index: Index) -> None:
        if (image := self.image_at(index)) is not None:
            self.opened.emit(image)

    def _forget(self) -> None:
        self._session.runner.drop(self)
        self.thumbnails.clear()
        if self._session.data.dataset is None or self.images.max(initial=-1) >= len(self._session.data.dataset):
            self.show_images([])
        self._settled.start()

    def _fill_view(self) -> None:
        height, columns, dataset = (
            self.verticalHeader().defaultSectionSize(),
            self._grid.columns,
            self._session.data.dataset,
        )
        first, last = self.verticalOffset() // height, (self.verticalOffset() + self.viewport().height()) // height
        unread = [
            image
            for image in self.images[first * columns : (last + 1) * columns].tolist()
            if image not in self.thumbnails
        ]
        if dataset and unread and self.isVisible():
            steps = _read(dataset, unread, round(1.3 * _CELL_WIDTH * self.devicePixelRatio()))
            self._session.runner.start(Job(steps, Lane.FILES, slot=self, interactive=True, on_progress=self._add))

    def _add(self, progress: Progress) -> None:
        image, thumbnail = progress.partial
        self.thumbnails[image] = thumbnail
        if len(self.thumbnails) > _KEPT:
            self.thumbnails.popitem(last=False)
        self.viewport().update()


def _read(dataset: Dataset, images: list[int], side: int) -> Work[None]:
    for done, image in enumerate(images, 1):
        try:
            thumbnail: QImage | str = to_qimage(dataset.read(image, side))
        except ImageError as error:
            thumbnail = str(error)
        yield Progress(done, len(images), "images", (image, thumbnail))


class _CellPainter(QStyledItemDelegate):
    def __init__(self, gallery: Gallery) -> None:
        super().__init__(gallery)
        self._gallery = gallery

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        if (image := self._gallery.image_at(index)) is None:
            return
        theme, cell, metrics = colours(), option.rect.adjusted(1, 1, -1, -1), option.fontMetrics
        thumbnail, caption = self._gallery.thumbnails.get(image), self._gallery.caption(image)
        painter.save()
        painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
        if option.state & (QStyle.StateFlag.State_Selected | QStyle.StateFlag.State_MouseOver):
            painter.setPen(theme.accent)
            painter.setBrush(QColor(theme.tint))
            painter.drawRoundedRect(cell, 5, 5)
        room = QRect(cell.left() + 4, cell.top() + 5, cell.width() - 8, _PICTURE_HEIGHT)
        if isinstance(thumbnail, QImage):
            place = QRect(room.topLeft(), thumbnail.size().scaled(room.size(), Qt.AspectRatioMode.KeepAspectRatio))
            place.moveCenter(room.center())
            painter.drawImage(place, thumbnail)
        else:
            painter.fillRect(room, theme.alert_tint if thumbnail else theme.canvas)
            painter.setPen(theme.alert)
            painter.drawText(room, Qt.AlignmentFlag.AlignCenter, "Cannot be read" * bool(thumbnail))
        line = QRect(room.left(), room.bottom() + 4, room.width(), metrics.height())
        tail = f" {caption.figure}" * bool(caption.figure)
        for text, end, ink in (
            (caption.first, "", theme.text),
            (caption.second, tail, theme.alert if caption.is_fault else theme.muted),
        ):
            painter.setPen(ink)
            shown = metrics.elidedText(text, Qt.TextElideMode.ElideRight, line.width() - metrics.horizontalAdvance(end))
            painter.drawText(line, Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextSingleLine, shown + end)
            line.translate(0, metrics.height())
        painter.restore()
