"""Saving any picture or table, with the outcome shown in place."""

from collections.abc import Callable, Sequence
from pathlib import Path

from PySide6.QtGui import QPixmap
from PySide6.QtWidgets import QApplication, QWidget

from vitscope.errors import VitscopeError
from vitscope.files import replacing
from vitscope_app.phrases import command_line
from vitscope_app.window.dialogs import Kinds, ask_save
from vitscope_app.window.jobs import Job, Lane, Steps
from vitscope_app.window.session import Session
from vitscope_app.window.widgets.table import Table


def save_picture(session: Session, widget: QWidget, name: str) -> None:
    picture = QPixmap(widget.size() * 2)
    picture.setDevicePixelRatio(2)  # sharp enough for a slide
    picture.fill(widget.palette().window().color())
    QWidget.render(widget, picture)  # a chart has a `render` of its own, which takes no picture

    def write(path: Path) -> None:
        with replacing(path) as draft:
            if not picture.save(str(draft)):
                raise OSError("the folder is missing, full or read-only")

    _save(session, widget, f"{name}.png", {"Picture": [".png"]}, write)


def save_table(session: Session, table: Table, name: str) -> None:
    _save(session, table, f"{name}.csv", {"Table": [".csv"]}, table.write)


def save_in_background(
    session: Session, parent: QWidget, name: str, kinds: Kinds, steps: Callable[[Path], Steps[object]]
) -> None:
    if path := ask_save(parent, session.settings, "Save", name, kinds):
        job = Job(steps(path), Lane.FILES, f"Saving {path.name}", on_cancel=lambda: None)
        job.on_done = lambda _: session.notice.emit(f"Saved {path}")
        session.runner.start(job)


def copy_command(session: Session, arguments: Sequence[str]) -> None:
    QApplication.clipboard().setText(command_line(arguments))
    session.notice.emit("The command is on the clipboard.")


def _save(session: Session, parent: QWidget, name: str, kinds: Kinds, write: Callable[[Path], None]) -> None:
    if path := ask_save(parent, session.settings, "Save", name, kinds):
        try:
            write(path)
        except VitscopeError as error:
            session.problem.emit(str(error))
        else:
            session.notice.emit(f"Saved {path}")
