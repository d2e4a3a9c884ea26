"""A message in place, where a dialog would get in the way."""

from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame

from vitscope_app.window.control_names import in_window_words
from vitscope_app.window.widgets.parts import button, icon_button, label, row

_MOST_NOTES = 2


class Banner(QFrame):
    def __init__(self, *, closable: bool = True) -> None:
        super().__init__()
        self.setObjectName("banner")
        self._remedy: Callable[[], object] | None = None
        self._notes: Sequence[str] = ()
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

    def show_notes(self, notes: Sequence[str], *, alert: bool = False) -> None:
        """List them as they come, which is the most important first. Of many, the rest wait behind a button."""

        def show(most: int) -> None:
            text = "\n".join(f"•  {note}" for note in notes[:most]) if len(notes) > 1 else "".join(notes)
            more = f"{len(notes) - most} more", partial(show, len(notes))
            self.show_message(text, alert=alert, remedy=more if most < len(notes) else None)

        if not notes:
            self.hide()
        elif notes != self._notes or self.isHidden():  # a list that the user has opened stays open
            show(_MOST_NOTES if len(notes) > _MOST_NOTES + 1 else len(notes))
        self._notes = notes

    def show_message(
        self, text: str, *, alert: bool = False, remedy: tuple[str, Callable[[], object]] | None = None
    ) -> None:
        self.text.setText(in_window_words(text))
        self._notes = self._notes if text.startswith("•") else ()
        title, self._remedy = remedy or ("", None)
        self.button.setText(title)
        self.button.setVisible(remedy is not None)
        self.setProperty("alert", alert)
        self.style().unpolish(self)
        self.style().polish(self)
        self.show()
