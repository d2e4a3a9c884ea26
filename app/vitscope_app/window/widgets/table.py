"""A read-only table that sorts by value, and can be written to a file."""

import math
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QHeaderView, QTableView

from vitscope.data.folders import natural_order
from vitscope.files import write_csv
from vitscope_app.window.widgets.parts import tip

Index = QModelIndex | QPersistentModelIndex
_ROLES = _TEXT, _HINT, _FONT, _ALIGNMENT = (
    Qt.ItemDataRole.DisplayRole,
    Qt.ItemDataRole.ToolTipRole,
    Qt.ItemDataRole.FontRole,
    Qt.ItemDataRole.TextAlignmentRole,
)
_LEFT, _RIGHT = (
    side | Qt.AlignmentFlag.AlignVCenter for side in (Qt.AlignmentFlag.AlignLeft, Qt.AlignmentFlag.AlignRight)
)
_TERMS = {
    "GMACs": "Billions of multiplications for one image: how much work the model does.",
    "Parameters": "How many numbers the model has learnt: its size.",
    "M params": "Millions of parameters, the numbers that the model has learnt: its size.",
    "ms here": "Milliseconds for one image on this machine.",
    "SD": "The standard deviation: how much the figure varies from seed to seed, in points.",
    "Top-1": "How often the model's first answer is right.",
    "Top-5": "How often the right class is among its first five answers.",
    "Balanced": "Balanced accuracy: the mean of the classes' recall, so that a rare class counts as much as any.",
    "Recall": "The share of a class's images that the model gets right.",
    "Precision": "How often the model is right when it names the class.",
    "95% interval": "With other images of this kind, the figure would very likely lie in this range.",
    "Engine": "What ran the model. All but Exact round its numbers, to be quicker.",
}


@dataclass(frozen=True, slots=True)
class Cell:
    text: str = ""
    value: float | None = None
    """A figure is sorted and exported by this value."""
    hint: str = ""
    bold: bool = False
    """It marks a text that says more than its value, and that is exported as it stands."""


def count_cell(count: int) -> Cell:
    return Cell(f"{count:,}", int(count))


def share_cell(share: float) -> Cell:
    return Cell("–") if math.isnan(share) else Cell(f"{share:.1%}", float(share))


def _heading(text: str) -> Cell:
    return Cell(text, hint=_TERMS.get(text.lstrip("↑↓ ").partition("\n")[0], ""))


class _Cells(QAbstractTableModel):
    """Unlike Qt's item model, it costs nothing for the rows that are out of view."""

    def __init__(self, parent: QTableView) -> None:
        super().__init__(parent)
        self._bold = parent.font()
        self._bold.setBold(True)
        self.show((), (), ())

    def show(self, headers: Sequence[str], rows: Sequence[Sequence[Cell]], figures: Container[int]) -> None:
        self.beginResetModel()
        self._headers, self._rows, self._figures = headers, rows, figures
        self.endResetModel()

    def rowCount(self, parent: Index | None = None) -> int:
        return len(self._rows)

    def columnCount(self, parent: Index | None = None) -> int:
        return len(self._headers)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _TEXT) -> Any:
        is_column = orientation == Qt.Orientation.Horizontal and section < len(self._headers)
        return self._aspect(_heading(self._headers[section]), section, role) if is_column else None

    def data(self, index: Index, role: int = _TEXT) -> Any:
        if role not in _ROLES:
            return None
        cells, place = self._rows[index.row()], index.column()
        return self._aspect(cells[place], place, role) if place < len(cells) else None

    def _aspect(self, cell: Cell, place: int, role: int) -> Any:
        if role == _ALIGNMENT:
            return _RIGHT if place in self._figures else _LEFT
        if role == _FONT:
            return self._bold if cell.bold else None
        return cell.text if role == _TEXT else tip(cell.hint or cell.text) if role == _HINT else None


class Table(QTableView):
    chosen = Signal(str)
    """It carries the key of the row that became current."""
    opened = Signal(str)

    def __init__(self, name: str, *, stretched: int | None = None) -> None:
        """The last column takes the spare room, unless `stretched` names another."""
        super().__init__(showGrid=False, wordWrap=False)
        self.keys: list[str] = []
        """They name the rows, in the order shown."""
        self._headers: Sequence[str] = ()
        self._rows: Mapping[str, Sequence[Cell]] = {}
        self._figures: Container[int] = ()
        self._items = _Cells(self)
        self._filling, self._stretched = False, stretched
        self.setModel(self._items)
        self.setAccessibleName(name)
        self.setTabKeyNavigation(False)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.setEditTriggers(QTableView.EditTrigger.NoEditTriggers)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 7)
        header = self.horizontalHeader()
        header.setStretchLastSection(stretched is None)
        header.setHighlightSections(False)
        header.setResizeContentsPrecision(150 if stretched is None else 40)
        header.setSortIndicatorClearable(True)
        header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        header.sortIndicatorChanged.connect(self._sort)
        self.selectionModel().currentRowChanged.connect(self._report)
        self.activated.connect(lambda index: self.opened.emit(self.keys[index.row()]))

    @property
    def current(self) -> str | None:
        return self.keys[self.currentIndex().row()] if self.currentIndex().isValid() else None

    def show_rows(self, headers: Sequence[str], rows: Mapping[str, Sequence[Cell]], figures: Container[int]) -> None:
        """`figures` are the columns that hold numbers. The order, the current row and the scroll position are kept."""
        current, scrolled = self.current, self.verticalScrollBar().value()
        self._headers, self._rows, self._figures, self._filling = headers, rows, figures, True
        self.keys = self._order()
        titles = [self._arrow(position) + text for position, text in enumerate(headers)]
        self._items.show(titles, [rows[key] for key in self.keys], figures)
        self.resizeColumnsToContents()
        if self._stretched is not None:
            self.horizontalHeader().setSectionResizeMode(self._stretched, QHeaderView.ResizeMode.Stretch)
        self.select(current)
        self.updateGeometries()
        self.verticalScrollBar().setValue(scrolled)
        self._filling = False

    def select(self, key: str | None, *, quietly: bool = False) -> None:
        filling, self._filling = self._filling, self._filling or quietly
        if key in self.keys:
            self.setCurrentIndex(self._items.index(self.keys.index(str(key)), 0))
        self._filling = filling

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self.scrollTo(self.currentIndex())

    @property
    def file_header(self) -> list[str]:
        return [text.replace("\n", " ") for text in self._headers]

    def write(self, path: Path) -> None:
        cells = (
            [cell.text if cell.value is None or cell.bold else cell.value for cell in self._rows[key]]
            for key in self.keys
        )
        write_csv(path, self.file_header, cells)

    def _arrow(self, position: int) -> str:
        """Qt's own indicator takes room in every column."""
        header = self.horizontalHeader()
        arrow = "↓ " if header.sortIndicatorOrder() == Qt.SortOrder.DescendingOrder else "↑ "
        return arrow if header.sortIndicatorSection() == position else ""

    def _order(self) -> list[str]:
        """Rows without a figure come last in either direction."""
        header = self.horizontalHeader()
        position, falling = header.sortIndicatorSection(), header.sortIndicatorOrder() == Qt.SortOrder.DescendingOrder
        if not 0 <= position < len(self._headers):
            return list(self._rows)
        cells = {key: row[position] for key, row in self._rows.items()}
        if position not in self._figures:
            return sorted(cells, key=lambda key: natural_order(cells[key].text), reverse=falling)
        sign = -1 if falling else 1
        return sorted(cells, key=lambda key: math.inf if (value := cells[key].value) is None else sign * value)

    def _sort(self) -> None:
        if not self._filling:
            self.show_rows(self._headers, self._rows, self._figures)
            self.scrollToTop()

    def _report(self) -> None:
        if not self._filling and self.current is not None:
            self.chosen.emit(self.current)
