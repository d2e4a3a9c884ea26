"""The files, folders and datasets that were opened last."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMenu, QWidget

from vitscope_app.window.settings import Settings
from vitscope_app.window.widgets.parts import action, tip

_MOST = 10


class RecentMenu(QMenu):
    def __init__(self, settings: Settings, reopen: Callable[[Path, bool], object], parent: QWidget) -> None:
        """`reopen` is told whether the path was a dataset, since a folder can be opened in two ways."""
        super().__init__("Open &recent", parent, toolTipsVisible=True)
        self._settings, self._reopen = settings, reopen
        self.aboutToShow.connect(self._fill)

    def add(self, path: Path, *, is_dataset: bool = False) -> None:
        name = str(path.absolute())
        others = [each for each in self._entries().items() if each[0] != name]
        self._settings.set_json("recent", dict([(name, is_dataset), *others][:_MOST]))

    def _entries(self) -> dict[str, object]:
        return self._settings.get_json("recent", {})

    def _fill(self) -> None:
        self.clear()
        for name, is_dataset in self._entries().items():
            text = self.fontMetrics().elidedText(name, Qt.TextElideMode.ElideLeft, 420)
            item = self.addAction(text.replace("&", "&&").replace("\t", " "))
            item.setToolTip(tip(name))
            item.triggered.connect(lambda _=False, at=Path(name), kind=bool(is_dataset): self._reopen(at, kind))
        self.addSeparator()
        forget = action(self, "&Clear the list", lambda: self._settings.set_json("recent", {}))
        forget.setEnabled(bool(self._entries()))
        self.addAction(forget)
