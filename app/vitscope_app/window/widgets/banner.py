"""A message in place, where a dialog would get in the way."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame

from vitscope_app.window.widgets.parts import button, icon_button, label, row


class Banner(QFrame):
    def __init__(self, *, closable: bool = True) -> None:
        super().__init__()
        self.setObjectName("banner")
        self._remedy: Callable[[], object] | None = None
        self.text = label(wrap=True)
        self.text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.button = button("", lambda: self._remedy and self._remedy())
        dismiss = icon_button("close", "Dismiss", self.hide)
        layout = row((self.text, 1), self.button, dismiss)
        layout.setContentsMargins(10, 5, 5, 5)
        self.setLayout(layout)
        dismiss.setVisible(closable)
        self.hide()

    def show_problem(self, text: str) -> None:
        self.show_message(text, alert=True)

    def show_message(
        self, text: str, *, alert: bool = False, remedy: tuple[str, Callable[[], object]] | None = None
    ) -> None:
        self.text.setText(text)
        title, self._remedy = remedy or ("", None)
        self.button.setText(title)
        self.button.setVisible(remedy is not None)
        self.setProperty("alert", alert)
        self.style().unpolish(self)
        self.style().polish(self)
        self.show()
