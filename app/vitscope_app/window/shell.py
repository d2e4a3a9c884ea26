"""The main window: menus, the workspaces and the status bar."""

from PySide6.QtCore import QSize, QTimer
from PySide6.QtGui import QActionGroup, QCloseEvent, QDragEnterEvent, QDropEvent, QKeySequence, QPaintEvent
from PySide6.QtWidgets import QApplication, QMainWindow, QMenu, QWidget

from vitscope.data.folders import IMAGE_SUFFIXES
from vitscope_app.window.dialogs import ask_files, ask_folder
from vitscope_app.window.inspect.workspace import InspectWorkspace
from vitscope_app.window.model_slot import Request
from vitscope_app.window.session import Session
from vitscope_app.window.theme import THEMES, apply_theme
from vitscope_app.window.widgets.banner import Banner
from vitscope_app.window.widgets.parts import action, column
from vitscope_app.window.widgets.status_bar import StatusBar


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
        body = QWidget()
        body.setLayout(column(self.banner, (self.inspect, 1), margin=10))
        self.setCentralWidget(body)
        self.setStatusBar(self.status)
        self._add_menus()

        self.session.problem.connect(self.banner.show_problem)
        self.session.notice.connect(self.status.show_notice)
        self.session.device_found.connect(self.status.show_device)
        self.session.images.current_changed.connect(self._retitle)
        self.session.images.list_changed.connect(self.banner.hide)
        self.setAcceptDrops(True)
        self._retitle()
        self.resize(QSize(1280, 800).boundedTo(self.screen().availableSize()))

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
        self.session.images.open_mime(event.mimeData())
        event.acceptProposedAction()

    def _add_menus(self) -> None:
        images, exports = self.session.images, self.inspect.exports
        file = self.menuBar().addMenu("&File")
        file.addActions([self.open_images, self.open_folder, action(self, "&Close all images", images.clear)])
        file.addSeparator()
        file.addActions(exports.saving)
        file.addSeparator()
        file.addAction(action(self, "&Quit", self.close, "Ctrl+Q"))
        self.menuBar().addMenu("&Edit").addActions([*exports.copying, self.paste])
        view = self.menuBar().addMenu("&View")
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
