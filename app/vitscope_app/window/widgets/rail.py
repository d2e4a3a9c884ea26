"""The strip on the left that switches between workspaces."""

from collections.abc import Mapping
from functools import partial

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtWidgets import QFrame, QSizePolicy, QToolButton

from vitscope_app.window.widgets.parts import column, icon_button


class Rail(QFrame):
    chosen = Signal(str)

    def __init__(self, questions: Mapping[str, str]) -> None:
        super().__init__()
        self.setObjectName("rail")
        self.buttons: dict[str, QToolButton] = {}
        for name, question in questions.items():
            item = self.buttons[name] = icon_button(name.lower(), question, partial(self.chosen.emit, name))
            item.setText(name)
            item.setAccessibleName(name)
            item.setCheckable(True)
            item.setAutoExclusive(True)
            item.setFocusPolicy(Qt.FocusPolicy.TabFocus)
            item.setIconSize(QSize(24, 24))
            item.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextUnderIcon)
            item.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.setLayout(column(*self.buttons.values(), None, margin=4, spacing=6))
        self.setFixedWidth(self.fontMetrics().horizontalAdvance("Compare") + 32)

    def show_current(self, name: str) -> None:
        self.buttons[name].setChecked(True)
