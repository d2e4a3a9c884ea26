"""The open images in a row. Only those in view are read and predicted, so a folder's size does not matter."""

from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QPoint, QRect, Qt, QTimer
from PySide6.QtGui import QColor, QImage, QPainter, QResizeEvent, QShowEvent, QWheelEvent
from PySide6.QtWidgets import QFrame, QHeaderView, QStyle, QStyledItemDelegate, QStyleOptionViewItem, QTableView

from vitscope import workflows
from vitscope.data.images import read_thumbnail
from vitscope.errors import ImageError
from vitscope.progress import Lane, Progress, Work
from vitscope.workflows.options import PredictOptions
from vitscope.workflows.results import FileResult, Predictions
from vitscope_app.phrases import confidence_text
from vitscope_app.window.pictures import to_qimage
from vitscope_app.window.state.jobs import Job
from vitscope_app.window.state.session import Session
from vitscope_app.window.theme import colours
from vitscope_app.window.widgets.parts import tip
from vitscope_app.window.widgets.similar_menu import offer_similar
from vitscope_app.window.widgets.table import Index

_CELL_WIDTH, _LABELLED_CELL_WIDTH, _PICTURE_HEIGHT = 112, 148, 64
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
        return self.result.prediction.caption if self.result and self.result.prediction else self.path.name

    @property
    def description(self) -> str:
        figures = self.result.prediction.figures() if self.result and self.result.prediction else []
        lines = [f"{confidence_text(value)}  {title}" for title, value in figures]
        return self.error or "\n".join([self.path.name, *lines])


class _Frames(QAbstractTableModel):
    """This is one row of many columns: unlike a list view, a table does not visit every item to lay itself out."""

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
        for header in (self.horizontalHeader(), self.verticalHeader()):
            header.hide()
            header.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.viewport().setAutoFillBackground(False)
        self.setAccessibleName("Open images")

        self._wants_labels = False
        session.runner.changed.connect(self._label_when_free)
        self._settled = QTimer(self, singleShot=True, interval=40)
        self._settled.timeout.connect(self._fill_view)
        self.horizontalScrollBar().valueChanged.connect(lambda: self._settled.start())
        self.selectionModel().currentChanged.connect(lambda index: session.images.select(index.column()))
        session.images.list_changed.connect(self._show_list)
        session.images.current_changed.connect(self._show_current)
        session.images.labels_changed.connect(self.viewport().update)
        session.model.changed.connect(self._forget_predictions)
        offer_similar(self, session, self._path_at, lambda: session.model.request)
        self._show_list()
        self._show_current()
        if session.images.video.is_open:
            self.hide()

    def _path_at(self, position: QPoint) -> Path | None:
        index = self.indexAt(position)
        return self._session.images.paths[index.column()] if index.isValid() else None

    def captions(self, frame: Frame) -> list[tuple[str, str]]:
        """Give each line below a picture, with the name of its colour in the theme."""
        review, loaded = self._session.images.review, self._session.model.loaded
        if frame.error or review is None or frame.path not in review.images:
            return [(frame.caption, "alert" if frame.error else "text" if frame.result else "muted")]
        found = review.judge(
            frame.path, loaded.model if loaded else None, (frame.caption, 0.0) if frame.result else None
        )
        predicted = f"Predicted: {found.predicted[0]}" if found.predicted else ""
        return [(found.label_caption, "text"), (predicted, "alert" if found.is_right is False else "muted")]

    def in_view(self) -> list[Frame]:
        width = self.horizontalHeader().defaultSectionSize()
        first, last = self.horizontalOffset() // width, (self.horizontalOffset() + self.viewport().width()) // width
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
        if self.parent():
            self.setHidden(self._session.images.video.is_open)
        width, lines = (_LABELLED_CELL_WIDTH, 2) if self._session.images.review else (_CELL_WIDTH, 1)
        height = _PICTURE_HEIGHT + lines * self.fontMetrics().height() + 14
        self.horizontalHeader().setDefaultSectionSize(width)
        self.verticalHeader().setDefaultSectionSize(height)
        self.setFixedHeight(height + self.horizontalScrollBar().sizeHint().height())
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
        runner, frames = self._session.runner, self._shown_frames()
        runner.drop((self, "labels"))
        if unread := [frame.path for frame in frames if frame.thumbnail is None]:
            steps = _read_thumbnails(unread, round(_CELL_WIDTH * self.devicePixelRatio()))
            steps = self._session.images.with_files(unread, steps)
            runner.start(Job(steps, Lane.FILES, slot=(self, "thumbnails"), on_progress=self._add_thumbnail))
        self._wants_labels = True
        self._label_when_free()

    def _shown_frames(self) -> list[Frame]:
        return [frame for frame in self.in_view() if not frame.error and self.isVisible()]

    def _label_when_free(self) -> None:
        """The open photo's heatmap comes first. A label would slip in while that photo is being read."""
        runner, loaded = self._session.runner, self._session.model.loaded
        if not self._wants_labels or any(job.interactive and job.lane != Lane.NETWORK for job in runner.jobs):
            return
        self._wants_labels = False
        unknown = [frame.path for frame in self._shown_frames() if frame.result is None]
        if loaded and unknown and not loaded.model.why_no_predictions:
            # One image a step, so that a click waits for one at most.
            work = workflows.run(PredictOptions(loaded.model, unknown, top=3, batch_size=1))
            work = self._session.images.with_files(unknown, work)
            runner.start(Job(work, Lane.DEVICE, "Labelling the strip", (self, "labels"), on_progress=self._add_results))

    def _add_thumbnail(self, progress: Progress) -> None:
        if isinstance(read := progress.partial, Frame):
            frame = self.frames.frame(read.path)
            frame.thumbnail, frame.error = read.thumbnail, read.error
            self.viewport().update()

    def _add_results(self, progress: Progress) -> None:
        for result in progress.partial.files if isinstance(progress.partial, Predictions) else ():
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
    def __init__(self, strip: Filmstrip) -> None:
        super().__init__(strip)
        self._strip = strip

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
        line = QRect(cell.left(), room.bottom() + 4, cell.width(), option.fontMetrics.height())
        for text, ink in self._strip.captions(frame):
            painter.setPen(getattr(theme, ink))
            caption = option.fontMetrics.elidedText(text, Qt.TextElideMode.ElideRight, room.width() + 4)
            painter.drawText(line, Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextSingleLine, caption)
            line.translate(0, line.height())
        painter.restore()
