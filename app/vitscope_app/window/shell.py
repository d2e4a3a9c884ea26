"""The main window: menus, the workspaces and the status bar."""

from collections.abc import Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from PySide6.QtCore import QSize, QTimer
from PySide6.QtGui import QAction, QActionGroup, QCloseEvent, QDragEnterEvent, QDropEvent, QKeySequence, QPaintEvent
from PySide6.QtWidgets import QApplication, QMainWindow, QMenu, QStackedWidget

from vitscope.catalog.request import WEIGHTS_SUFFIXES, Request
from vitscope.catalog.stored import RUN_RECORD
from vitscope.data.datasets.dataset import DATASET_SUFFIXES
from vitscope.data.folders import IMAGE_SUFFIXES
from vitscope_app.window.dialogs import ask_files, ask_folder
from vitscope_app.window.export_dialog import ExportDialog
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
    "Compare": "How do these models differ on this image and on my data?",
    "Models": "Which architectures exist, how do they work, what do they cost?",
    "Evaluate": "How good is it on my dataset, and where does it fail?",
    "Train": "Can I have my own?",
}


class Shell(QMainWindow):
    def __init__(self, request: Request, device: str = "auto") -> None:
        super().__init__()
        self.session = Session(request, device, self)
        self._painted = False
        self._offered: list[QAction] = []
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
        self.session.workspace_wanted.connect(self.show_workspace)
        self.session.evaluate_wanted.connect(lambda request: self.show_workspace("Evaluate").slot.choose(request))
        self.session.export_wanted.connect(self.export_model)
        self.status.fast.setChecked(self.session.fast)
        self.status.fast.toggled.connect(self.session.set_fast)
        self.session.import_wanted.connect(self.import_model)
        self.session.images.list_changed.connect(self._show_images)
        self.session.problem.connect(self.banner.show_problem)
        self.session.notice.connect(self.status.show_notice)
        self.session.device_found.connect(self.status.show_device)
        self.session.images.current_changed.connect(self._retitle)
        self.session.images.list_changed.connect(self.banner.hide)
        self.setAcceptDrops(True)
        self._retitle()
        self.resize(QSize(1280, 800).boundedTo(self.screen().availableSize()))

    def show_workspace(self, name: str) -> Any:
        """Each is built when it is first shown, so that the window appears at once."""
        if name not in self._workspaces:
            module = import_module(f"vitscope_app.window.{name.lower()}.workspace")
            self._workspaces[name] = getattr(module, f"{name}Workspace")(self.session)
            self._stack.addWidget(self._workspaces[name])
            self._workspaces[name].actions_changed.connect(self._offer_actions)
        self._stack.setCurrentWidget(self._workspaces[name])
        self._offer_actions()
        self.rail.show_current(name)
        return self._workspaces[name]

    def _offer_actions(self) -> None:
        workspace = self._stack.currentWidget()
        assert isinstance(workspace, Workspace)
        for item in self._offered:
            self._file_menu.removeAction(item)
            self._edit_menu.removeAction(item)
        self._offered = [*workspace.saving, *workspace.copying]
        self._file_menu.insertActions(self._file_menu.actions()[-2], workspace.saving)
        self._edit_menu.insertActions(self.paste, workspace.copying)

    def open_paths(self, paths: Sequence[Path]) -> None:
        """Each kind of file goes where it belongs. A folder is a dataset in the workspaces that show one."""
        workspace, only = self._stack.currentWidget(), paths[0] if len(paths) == 1 else None
        if only and (only / RUN_RECORD).is_file():
            self.show_workspace("Train").take(only)
        elif only and only.name.lower().endswith(WEIGHTS_SUFFIXES):
            self.import_model(weights=str(only))
        elif only and only.suffix.lower() == ".onnx":
            self.session.inspect(Request(str(only)))
        elif only and isinstance(workspace, Workspace) and workspace.take(only):
            return
        elif only and only.name.lower().endswith(DATASET_SUFFIXES):
            self.show_workspace("Evaluate").take(only)
        else:
            self.session.images.open(paths)

    def import_model(self, model: str = "", weights: str = "") -> ImportDialog:
        dialog = ImportDialog(self.session, model, weights, self)
        dialog.open()
        return dialog

    def export_model(self, request: Request | None = None, merge: int = 0) -> ExportDialog:
        """By default, the model of the workspace that is shown."""
        workspace = self._stack.currentWidget()
        if request is None and isinstance(workspace, Workspace):
            request, merge = workspace.exportable or (self.session.model.request, 0)
        assert request is not None
        dialog = ExportDialog(self.session, request, merge, self)
        dialog.open()
        return dialog

    def _show_images(self) -> None:
        if self._stack.currentWidget() not in (self.inspect, self._workspaces.get("Compare")):
            self.show_workspace("Inspect")

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if not self._painted:
            self._painted = True
            QTimer.singleShot(0, self.session, self.session.start)

    def closeEvent(self, event: QCloseEvent) -> None:
        if not all(workspace.may_close() for workspace in self._workspaces.values()):
            event.ignore()
            return
        self.session.close()
        super().closeEvent(event)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if event.mimeData().hasUrls() or event.mimeData().hasImage():
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        if files := [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]:
            self.open_paths(files)
        else:
            self.session.images.open_mime(event.mimeData())
        event.acceptProposedAction()

    def _add_menus(self) -> None:
        images = self.session.images
        file = self._file_menu = self.menuBar().addMenu("&File")
        file.addActions([self.open_images, self.open_folder, action(self, "&Close all images", images.clear)])
        file.addAction(action(self, "Import a &model…", self.import_model, "Ctrl+I"))
        file.addAction(action(self, "Export the model to ONN&X…", self.export_model, "Ctrl+Shift+E"))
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
