"""The menu that a right click on any image opens."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QAbstractScrollArea, QMenu, QWidget

from vitscope.catalog.request import Request
from vitscope_app.window.session import Session


def offer_similar(
    widget: QWidget, session: Session, image_at: Callable[[QPoint], Path | int | None], model: Callable[[], Request]
) -> None:
    """An image is a file, or one of the open dataset's."""

    def show(position: QPoint) -> None:
        if (image := image_at(position)) is not None:
            menu = QMenu(widget)
            menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            menu.addAction("Find &similar images…").triggered.connect(
                lambda: session.similar_wanted.emit(image, model())
            )
            menu.popup((widget.viewport() if isinstance(widget, QAbstractScrollArea) else widget).mapToGlobal(position))

    widget.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
    widget.customContextMenuRequested.connect(show)
