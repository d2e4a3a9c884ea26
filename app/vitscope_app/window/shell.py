"""The main window: menus, the workspaces and the status bar."""

from functools import partial
from importlib import import_module

from PySide6.QtCore import QSize, QTimer
from PySide6.QtGui import QActionGroup, QCloseEvent, QDragEnterEvent, QDropEvent, QKeySequence, QPaintEvent
from PySide6.QtWidgets import QApplication, QMainWindow, QMenu, QStackedWidget

from vitscope.catalog.request import WEIGHTS_SUFFIXES, Request
from vitscope.data.folders import IMAGE_SUFFIXES
from vitscope_app.window.dialogs import ask_files, ask_folder
from vitscope_app.window.inspect.workspace import InspectWorkspace
from vitscope_app.window.models.import_dialog import ImportDialog
from vitscope_app.window.session import Session
from vitscope_app.window.theme import THEMES, apply_theme
from vitscope_app.window.widgets.banner import Banner
from vitscope_app.window.widgets.parts import action, boxed, column, row
from vitscope_app.window.widgets.rail import Rail
from vitscope_app.window.widgets.status_bar import StatusBar
from vitscope_app.window.widgets.workspace import Workspace

_WORKSPACES = {
    "Inspect": "What does this model see in this image?",
    "Compare": "How do these models differ on this image?",
    "Models": "Which architectures exist, how do they work, what do they cost?",
}


class Shell(QMainWindow):
    def __init__(self, request: Request, device: str = "auto") -> None:
        super().__init__()
        self.session = Session(request, device, self)
        self._painted = False
        self._apply_theme()
        QApplication.styleHints().colorSchemeChanged.connect(self._apply_theme)

        self.open_images = action(self, "Open &images…", self._ask_images, QKeySequence.StandardKey.Open)
        self.open_folder = action(self, "Open &folder…", self._ask_folder, "Ctrl+Shift+O")
        self.paste = action(self, "&Paste image", self._paste, QKeySequence.StandardKey.Paste)
        self.banner = Banner()
        self.inspect = InspectWorkspace(self.session, self.open_images, self.open_folder)
        self.status = StatusBar(self.session.runner)
        self.rail = Rail(_WORKSPACES)
        self._workspaces: dict[str, Workspace] = {"Inspect": self.inspect}
        self._stack = QStackedWidget()
        self._stack.addWidget(self.inspect)
        self.setCentralWidget(boxed(row(self.rail, (column(self.banner, (self._stack, 1), margin=10), 1), spacing=0)))
        self.setStatusBar(self.status)
        self._add_menus()
        self.show_workspace("Inspect")

        self.rail.chosen.connect(self.show_workspace)
        self.session.inspect_wanted.connect(lambda: self.show_workspace("Inspect"))
        self.session.import_wanted.connect(self.import_model)
        self.session.images.list_changed.connect(self._leave_catalogue)
        self.session.problem.connect(self.banner.show_problem)
        self.session.notice.connect(self.status.show_notice)
        self.session.device_found.connect(self.status.show_device)
        self.session.images.current_changed.connect(self._retitle)
        self.session.images.list_changed.connect(self.banner.hide)
        self.setAcceptDrops(True)
        self._retitle()
        self.resize(QSize(1280, 800).boundedTo(self.screen().availableSize()))

    def show_workspace(self, name: str) -> Workspace:
        """Each is built when it is first shown, so that the window appears at once."""
        if name not in self._workspaces:
            module = import_module(f"vitscope_app.window.{name.lower()}.workspace")
            self._workspaces[name] = getattr(module, f"{name}Workspace")(self.session)
            self._stack.addWidget(self._workspaces[name])
        for other in self._workspaces.values():
            for item in (*other.saving, *other.copying):
                self._file_menu.removeAction(item)
                self._edit_menu.removeAction(item)
        workspace = self._workspaces[name]
        self._file_menu.insertActions(self._file_menu.actions()[-2], workspace.saving)
        self._edit_menu.insertActions(self.paste, workspace.copying)
        self._stack.setCurrentWidget(workspace)
        self.rail.show_current(name)
        return workspace

    def import_model(self, model: str = "", weights: str = "") -> ImportDialog:
        dialog = ImportDialog(self.session, model, weights, self)
        dialog.open()
        return dialog

    def _leave_catalogue(self) -> None:
        if self._stack.currentWidget() is self._workspaces.get("Models"):
            self.show_workspace("Inspect")

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if not self._painted:
            self._painted = True
            QTimer.singleShot(0, self.session, self.session.start)

    def closeEvent(self, event: QCloseEvent) -> None:
        self.session.close()
        super().closeEvent(event)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if event.mimeData().hasUrls() or event.mimeData().hasImage():
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        files = [url.toLocalFile() for url in event.mimeData().urls()]
        if len(files) == 1 and files[0].lower().endswith(WEIGHTS_SUFFIXES):
            self.import_model(weights=files[0])
        else:
            self.session.images.open_mime(event.mimeData())
        event.acceptProposedAction()

    def _add_menus(self) -> None:
        images = self.session.images
        file = self._file_menu = self.menuBar().addMenu("&File")
        file.addActions([self.open_images, self.open_folder, action(self, "&Close all images", images.clear)])
        file.addAction(action(self, "Import a &model…", self.import_model, "Ctrl+I"))
        file.addSeparator()
        file.addSeparator()  # the workspace's actions go between the two
        file.addAction(action(self, "&Quit", self.close, "Ctrl+Q"))
        self._edit_menu = self.menuBar().addMenu("&Edit")
        self._edit_menu.addAction(self.paste)
        view = self.menuBar().addMenu("&View")
        for number, name in enumerate(_WORKSPACES, 1):
            view.addAction(action(self, name, partial(self.show_workspace, name), f"Ctrl+{number}"))
        view.addSeparator()
        view.addAction(action(self, "&Next image", lambda: images.select(images.index + 1), "PgDown"))
        view.addAction(action(self, "&Previous image", lambda: images.select(images.index - 1), "PgUp"))
        view.addSeparator()
        self._add_themes(view.addMenu("&Theme"))

    def _add_themes(self, menu: QMenu) -> None:
        self.themes = QActionGroup(self)
        for name in THEMES:
            item = self.themes.addAction(f"&{name.title()}")
            item.setData(name)
            item.setCheckable(True)
            item.setChecked(name == self.session.settings.get("theme", "system"))
        self.themes.triggered.connect(lambda item: self.session.settings.set("theme", item.data()))
        self.themes.triggered.connect(lambda item: apply_theme(item.data()))
        menu.addActions(self.themes.actions())

    def _apply_theme(self) -> None:
        apply_theme(self.session.settings.get("theme", "system"))

    def _ask_images(self) -> None:
        if paths := ask_files(self, self.session.settings, "Open images", {"Images": IMAGE_SUFFIXES}):
            self.session.images.open(paths)

    def _ask_folder(self) -> None:
        if folder := ask_folder(self, self.session.settings, "Open a folder of images"):
            self.session.images.open([folder])

    def _paste(self) -> None:
        if data := QApplication.clipboard().mimeData():
            self.session.images.open_mime(data)

    def _retitle(self) -> None:
        current = self.session.images.current
        self.setWindowTitle(f"{current.name} – ViTScope" if current else "ViTScope")
