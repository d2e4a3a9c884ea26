"""The open images in a row. Only those in view are read and predicted, so a folder's size does not matter."""

from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QPoint, QRect, Qt, QTimer
from PySide6.QtGui import QColor, QImage, QPainter, QResizeEvent, QShowEvent, QWheelEvent
from PySide6.QtWidgets import QFrame, QHeaderView, QStyle, QStyledItemDelegate, QStyleOptionViewItem, QTableView

from vitscope.data.images import read_thumbnail
from vitscope.errors import ImageError
from vitscope.measure.predictions import FileResult, classify_files
from vitscope.progress import Progress, Work
from vitscope_app.phrases import percent
from vitscope_app.window.jobs import Job, Lane
from vitscope_app.window.pictures import to_qimage
from vitscope_app.window.session import Session
from vitscope_app.window.theme import colours
from vitscope_app.window.widgets.parts import tip
from vitscope_app.window.widgets.similar_menu import offer_similar
from vitscope_app.window.widgets.table import Index

_CELL_WIDTH, _PICTURE_HEIGHT = 112, 64
_KEPT_FRAMES = 200
_FRAME = Qt.ItemDataRole.UserRole


@dataclass
class Frame:
    path: Path
    thumbnail: QImage | None = None
    error: str | None = None
    result: FileResult | None = None

    @property
    def caption(self) -> str:
        if self.error:
            return "Cannot be read"
        return self.result.predictions[0].label if self.result and self.result.predictions else self.path.name

    @property
    def description(self) -> str:
        predictions = self.result.predictions if self.result else ()
        lines = [f"{percent(item.probability)}  {item.label}" for item in predictions]
        return self.error or "\n".join([self.path.name, *lines])


class _Frames(QAbstractTableModel):
    """One row of many columns: unlike a list view, a table does not visit every item to lay itself out."""

    def __init__(self, parent: QTableView) -> None:
        super().__init__(parent)
        self.paths: list[Path] = []
        self.kept: OrderedDict[Path, Frame] = OrderedDict()

    def frame(self, path: Path) -> Frame:
        frame = self.kept.setdefault(path, Frame(path))
        self.kept.move_to_end(path)
        if len(self.kept) > _KEPT_FRAMES:
            self.kept.popitem(last=False)
        return frame

    def rowCount(self, parent: Index | None = None) -> int:
        return 1

    def columnCount(self, parent: Index | None = None) -> int:
        return len(self.paths)

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role not in (_FRAME, Qt.ItemDataRole.ToolTipRole, Qt.ItemDataRole.AccessibleTextRole):
            return None
        frame = self.frame(self.paths[index.column()])
        if role == _FRAME:
            return frame
        return tip(frame.description) if role == Qt.ItemDataRole.ToolTipRole else frame.description


class Filmstrip(QTableView):
    def __init__(self, session: Session) -> None:
        super().__init__(showGrid=False)
        self.setTabKeyNavigation(False)
        self._session = session
        self.frames = _Frames(self)
        self.setModel(self.frames)
        self.setItemDelegate(_FramePainter(self))
        height = _PICTURE_HEIGHT + self.fontMetrics().height() + 14
        for header, size in ((self.horizontalHeader(), _CELL_WIDTH), (self.verticalHeader(), height)):
            header.hide()
            header.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
            header.setDefaultSectionSize(size)
        self.setFixedHeight(height + self.horizontalScrollBar().sizeHint().height())
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.viewport().setAutoFillBackground(False)
        self.setAccessibleName("Open images")

        self._settled = QTimer(self, singleShot=True, interval=40)
        self._settled.timeout.connect(self._fill_view)
        self.horizontalScrollBar().valueChanged.connect(lambda: self._settled.start())
        self.selectionModel().currentChanged.connect(lambda index: session.images.select(index.column()))
        session.images.list_changed.connect(self._show_list)
        session.images.current_changed.connect(self._show_current)
        session.model.changed.connect(self._forget_predictions)
        offer_similar(self, session, self._path_at, lambda: session.model.request)
        self._show_list()
        self._show_current()

    def _path_at(self, position: QPoint) -> Path | None:
        index = self.indexAt(position)
        return self._session.images.paths[index.column()] if index.isValid() else None

    def in_view(self) -> list[Frame]:
        first = self.horizontalOffset() // _CELL_WIDTH
        last = (self.horizontalOffset() + self.viewport().width()) // _CELL_WIDTH
        return [self.frames.frame(path) for path in self.frames.paths[first : last + 1]]

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._settled.start()

    def showEvent(self, event: QShowEvent) -> None:
        self._settled.start()

    def wheelEvent(self, event: QWheelEvent) -> None:
        bar = self.horizontalScrollBar()
        bar.setValue(bar.value() - (event.angleDelta().x() or event.angleDelta().y()))

    def _show_list(self) -> None:
        self.frames.beginResetModel()
        self.frames.paths = self._session.images.paths
        self.frames.kept.clear()  # a file that is opened again may have changed
        self.frames.endResetModel()
        self.updateGeometries()
        self._settled.start()

    def _show_current(self) -> None:
        self.setCurrentIndex(self.frames.index(0, self._session.images.index))

    def _forget_predictions(self) -> None:
        self._session.runner.drop((self, "labels"))
        for frame in self.frames.kept.values():
            frame.result = None
        self.viewport().update()
        self._settled.start()

    def _fill_view(self) -> None:
        runner, loaded = self._session.runner, self._session.model.loaded
        frames = [frame for frame in self.in_view() if not frame.error and self.isVisible()]
        runner.drop((self, "labels"))
        if unread := [frame.path for frame in frames if frame.thumbnail is None]:
            steps = _read_thumbnails(unread, round(_CELL_WIDTH * self.devicePixelRatio()))
            runner.start(Job(steps, Lane.FILES, slot=(self, "thumbnails"), on_progress=self._add_thumbnail))
        if loaded and loaded.model.labels and (unknown := [frame.path for frame in frames if frame.result is None]):
            # One image a step, so that a click waits for one at most.
            work = classify_files(loaded.engine, unknown, top=3, batch_size=1)
            runner.start(Job(work, Lane.DEVICE, "Labelling the strip", (self, "labels"), on_progress=self._add_results))

    def _add_thumbnail(self, progress: Progress) -> None:
        frame = self.frames.frame(progress.partial.path)
        frame.thumbnail, frame.error = progress.partial.thumbnail, progress.partial.error
        self.viewport().update()

    def _add_results(self, progress: Progress) -> None:
        for result in progress.partial:
            self.frames.frame(result.path).result = result
            self.viewport().update()


def _read_thumbnails(paths: list[Path], side: int) -> Work[None]:
    for done, path in enumerate(paths, 1):
        try:
            frame = Frame(path, to_qimage(read_thumbnail(path, side)))
        except ImageError as error:
            frame = Frame(path, error=str(error))
        yield Progress(done, len(paths), "images", frame)


class _FramePainter(QStyledItemDelegate):
    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        frame: Frame = index.data(_FRAME)
        theme, cell = colours(), option.rect.adjusted(1, 1, -1, -1)
        painter.save()
        painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
        if option.state & QStyle.StateFlag.State_Selected:
            painter.setPen(theme.accent)
            painter.setBrush(QColor(theme.tint))
            painter.drawRoundedRect(cell, 5, 5)
        room = QRect(cell.left() + 5, cell.top() + 5, cell.width() - 10, _PICTURE_HEIGHT)
        if frame.thumbnail is None:
            painter.fillRect(room, theme.alert_tint if frame.error else theme.canvas)
        else:
            place = QRect(
                room.topLeft(), frame.thumbnail.size().scaled(room.size(), Qt.AspectRatioMode.KeepAspectRatio)
            )
            place.moveCenter(room.center())
            painter.drawImage(place, frame.thumbnail)
        painter.setPen(theme.alert if frame.error else theme.text if frame.result else theme.muted)
        caption = option.fontMetrics.elidedText(frame.caption, Qt.TextElideMode.ElideRight, room.width() + 4)
        painter.drawText(cell.adjusted(0, _PICTURE_HEIGHT + 5, 0, 0), Qt.AlignmentFlag.AlignCenter, caption)
        painter.restore()
