"""What the tabs of Evaluate have in common."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from vitscope_app.window.evaluator import Evaluator
from vitscope_app.window.session import Session
from vitscope_app.window.widgets.parts import Part, column, label
from vitscope_app.window.widgets.table import Table

if TYPE_CHECKING:
    from vitscope.measure.scores import Scores


@dataclass(frozen=True)
class Selection:
    title: str
    images: Callable[[], np.ndarray]
    """Asked again as results come in."""


class View(QWidget):
    """It redraws only while it is shown."""

    selected = Signal(object)
    table: Table | None = None
    """What "Save this table" writes."""

    def __init__(self, session: Session, evaluator: Evaluator) -> None:
        super().__init__()
        self.session, self.evaluator = session, evaluator
        evaluator.changed.connect(self.refresh_if_shown)

    @property
    def scores(self) -> Scores | None:
        return self.evaluator.evaluation.scores if self.evaluator.evaluation else None

    def lay_out(self, explanation: str, *parts: Part) -> None:
        self.explanation = label(explanation, "muted", wrap=True)
        layout = column(self.explanation, *parts)
        layout.setContentsMargins(0, 6, 0, 0)
        self.setLayout(layout)

    def select_scored(self, title: str, mask: Callable[[Scores], np.ndarray]) -> None:
        self.selected.emit(
            Selection(title, lambda: self.scores.surest(mask(self.scores)) if self.scores else np.empty(0, int))
        )

    def showEvent(self, event: QShowEvent) -> None:
        self.refresh()

    def refresh_if_shown(self) -> None:
        if self.isVisible():
            self.refresh()

    def refresh(self) -> None:
        raise NotImplementedError
