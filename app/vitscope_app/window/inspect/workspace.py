"""Inspect, put together."""

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QStackedWidget

from vitscope_app.window.inspect.exports import Exports
from vitscope_app.window.inspect.inspection import Inspection
from vitscope_app.window.inspect.side_panel import SidePanel
from vitscope_app.window.inspect.stage import Stage
from vitscope_app.window.inspect.welcome import Welcome
from vitscope_app.window.session import Session
from vitscope_app.window.widgets.banner import Banner
from vitscope_app.window.widgets.filmstrip import Filmstrip
from vitscope_app.window.widgets.model_picker import ModelPicker
from vitscope_app.window.widgets.parts import Line, boxed, column, label, menu_button, row
from vitscope_app.window.widgets.workspace import Workspace


class InspectWorkspace(Workspace):
    def __init__(self, session: Session, open_images: QAction, open_folder: QAction) -> None:
        super().__init__()
        self._session = session
        self.inspection = Inspection(session, self)
        self.picker = ModelPicker(session, session.model)
        self.facts = Line("", "muted")
        self.banner = Banner(closable=False)
        self.welcome = Welcome(session, open_images, open_folder)
        self.stage = Stage(self.inspection, session)
        self.panel = SidePanel(self.inspection, session.model)
        self.filmstrip = Filmstrip(session)
        self.exports = Exports(session, self.inspection, self.stage)
        self.saving, self.copying = self.exports.saving, self.exports.copying
        self.pages = QStackedWidget()
        self.pages.addWidget(self.welcome)
        self.pages.addWidget(boxed(row((column((self.stage, 1), self.filmstrip), 1), self.panel, spacing=14)))

        header = row(
            label("Model", "heading"),
            self.picker,
            (self.facts, 1),
            menu_button("Open", [open_images, open_folder]),
            menu_button("Export", self.saving + self.copying),
        )
        self.setLayout(column(header, self.banner, (self.pages, 1), spacing=10))
        session.images.list_changed.connect(self._show_page)
        session.model.changed.connect(self._show_model)
        self._show_model()

    def _show_page(self) -> None:
        self.pages.setCurrentIndex(int(bool(self._session.images.paths)))
        if self._session.images.paths:
            self.stage.view.setFocus()

    def _show_model(self) -> None:
        slot = self._session.model
        self.facts.setText(slot.facts)
        if slot.problem:
            self.banner.show_message(slot.problem, alert=True, remedy=("Try again", slot.load))
        elif slot.loaded and slot.loaded.model.random_weights:
            remedy = "Open weights file…", lambda: self._session.import_wanted.emit(slot.request.name, "")
            self.banner.show_message(" ".join(slot.loaded.model.notes), remedy=remedy)
        elif slot.loaded and slot.loaded.model.notes:
            self.banner.show_message(" ".join(slot.loaded.model.notes))
        else:
            self.banner.hide()
