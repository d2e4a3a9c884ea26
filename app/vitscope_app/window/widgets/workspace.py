"""What the shell needs of a workspace."""

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QWidget


class Workspace(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.saving: list[QAction] = []
        self.copying: list[QAction] = []
        """They join the File and Edit menus while the workspace is shown."""
