"""The controls for each choice of how to read a dataset."""

from collections.abc import Iterable, Sequence
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFormLayout, QLineEdit, QWidget

from vitscope.data.dataset import (
    BOXES,
    FOLDERS,
    NAMES,
    NONE,
    STORED,
    TABLES,
    TAR_SUFFIXES,
    UPRIGHT,
    DataRequest,
    Dataset,
)
from vitscope.data.groups import SIMILAR
from vitscope.data.reading import ChoiceNeeded, Reading
from vitscope.data.sources.name_encodings import ENCODINGS
from vitscope_app.window.control_names import READING_ROWS
from vitscope_app.window.state.settings import Settings
from vitscope_app.window.widgets.choice_box import ChoiceBox
from vitscope_app.window.widgets.file_pickers import ask_files
from vitscope_app.window.widgets.parts import boxed, button, row, tip

_AUTOMATIC = {None: "Automatic"}
_TABLE_KINDS = {"Tables": (".csv", ".tsv", ".txt", ".xlsx", ".json", ".jsonl")}
_TYPED = ("labels", "multi_label", "splits_from", "group_by", "masks", "scans")
_EXAMPLES = {
    "label_pattern": r"such as -(\w+)\.jpg",
    "split_names": "such as gold=test",
    "exclude": "such as rejects; *_old.jpg",
    "keep": "such as thumbnails",
}


class ReadingForm(QWidget):
    changed = Signal()

    def __init__(self, request: DataRequest, settings: Settings) -> None:
        super().__init__()
        self._data = request.data
        self._settings = settings
        self._form = QFormLayout(self)
        self._form.setContentsMargins(0, 0, 6, 0)
        self.boxes: dict[str, ChoiceBox] = {}
        self.lines: dict[str, QLineEdit] = {}
        self._rows: dict[str, QWidget] = {}
        for name, (title, explanation) in READING_ROWS.items():
            self._add_row(name, title, explanation)
        self._needed = ""
        self._has_left_out = False
        self.offer(None, None)
        self.show_request(request)

    def _add_row(self, name: str, title: str, explanation: str) -> None:
        control: QWidget
        if name in _EXAMPLES:
            control = line = self.lines[name] = QLineEdit(placeholderText=_EXAMPLES[name])
            line.textEdited.connect(self._edited)
        else:
            control = box = self.boxes[name] = ChoiceBox(title.replace("&", ""), editable=name in _TYPED)
            box.changed.connect(self._edited)
        control.setToolTip(tip(explanation))
        browse = [button("File…", lambda: self._ask_table(name))] if name in ("labels", "splits_from") else []
        self._rows[name] = boxed(row((control, 1), *browse))
        self._rows[name].setFocusProxy(control)
        self._form.addRow(title, self._rows[name])

    @property
    def request(self) -> DataRequest:
        choices: dict[str, Any] = {name: box.value for name, box in self.boxes.items()}
        for name, line in self.lines.items():
            parts = tuple(filter(None, map(str.strip, line.text().split(";"))))
            choices[name] = (line.text() or None) if name == "label_pattern" else parts
        applying = {name: value for name, value in choices.items() if self._applies(name)}
        return DataRequest(self._data, use_remembered=False, **applying)

    def show_request(self, request: DataRequest) -> None:
        for name, box in self.boxes.items():
            box.choose(getattr(request, name))
        for name, line in self.lines.items():
            value = getattr(request, name) or ""
            line.setText(value if isinstance(value, str) else "; ".join(value))
        if request.label_pattern:
            self.boxes["labels"].choose(NAMES)
        self._show_rows()

    def offer(self, dataset: Dataset | None, problem: Exception | None) -> None:
        """Suggest what `dataset` holds, and the options that `problem` names."""
        reading = dataset.reading if dataset else Reading()
        tables = _same(reading.tables)
        columns = _AUTOMATIC | _same(reading.headers)
        sources = {FOLDERS: "The folders", NAMES: "The files' names"}
        has_boxes = bool(dataset and dataset.boxes)
        sources |= {BOXES: "The boxes"} if has_boxes else {}
        split_sources = {FOLDERS: "The folders", TABLES: "All the tables"}
        encodings = {name: f"{language} ({name})" for name, language in ENCODINGS.items()}
        offers: dict[str, dict[Any, str]] = {
            "labels": _AUTOMATIC | sources | tables | {NONE: "No labels"},
            "class_level": _AUTOMATIC | _levels(dataset.names if dataset else ()),
            "sheet": {None: "All sheets"} | _same(reading.sheets),
            "label_column": columns,
            "multi_label": _AUTOMATIC | ({"no": "One", "yes": "Any number"} if reading.headers or problem else {}),
            "image_column": columns,
            "splits_from": _AUTOMATIC | split_sources | tables | {NONE: "No splits"},
            "split_column": columns,
            "group_by": _AUTOMATIC
            | {SIMILAR: "Look-alikes", NONE: "No groups"}
            | _same(dataset.columns if dataset else ()),
            "masks": _AUTOMATIC | {NONE: "No masks"},
            "boxes_on": _AUTOMATIC
            | ({UPRIGHT: "The upright photos", STORED: "The stored pixels"} if has_boxes else {}),
            "scans": _AUTOMATIC | ({NONE: "Each file is an image"} if problem or (dataset and dataset.masks) else {}),
            "zip_encoding": {None: "As the archive says"} | encodings,
        }
        self._needed = problem.choice if isinstance(problem, ChoiceNeeded) else ""
        if isinstance(problem, ChoiceNeeded) and problem.choice in offers:
            known = offers[problem.choice]
            offers[problem.choice] = known | _same(option for option in problem.options if option not in known)
        for name, suggestions in offers.items():
            self.boxes[name].offer(suggestions)
        self._has_left_out = bool(reading.left_out)
        self._show_rows()

    def focus_needed_choice(self) -> None:
        if self._needed:
            self._rows[self._needed].setFocus()

    def _applies(self, name: str) -> bool:
        """Tell whether a choice has any effect beside the sources that are chosen."""
        labels = self.boxes["labels"].value
        has_splits = self.boxes["splits_from"].value != NONE
        return {
            "class_level": labels in (None, FOLDERS),
            "label_pattern": labels == NAMES,
            "label_column": labels not in (FOLDERS, NAMES, NONE),
            "multi_label": labels not in (FOLDERS, NAMES, NONE),
            "split_column": has_splits and self.boxes["splits_from"].value != FOLDERS,
            "split_names": has_splits,
        }.get(name, True)

    def _show_rows(self) -> None:
        """Show the choices that this dataset allows, and any that is made or needed."""
        made = self.request.choices
        for name, holder in self._rows.items():
            if name == "zip_encoding":
                is_of_use = self._data.lower().endswith((".zip", *TAR_SUFFIXES))
            elif name == "keep":
                is_of_use = self._has_left_out
            else:
                is_of_use = name in self.lines or self.boxes[name].count() > 1
            self._form.setRowVisible(holder, self._applies(name) and (is_of_use or name in (*made, self._needed)))

    def _edited(self) -> None:
        self._show_rows()
        self.changed.emit()

    def _ask_table(self, name: str) -> None:
        if paths := ask_files(self, self._settings, "Open a table", _TABLE_KINDS):
            self.boxes[name].choose(str(paths[0]))
            self._edited()


def _same(values: Iterable[str]) -> dict[str, str]:
    return {value: value for value in values}


def _levels(names: Sequence[str]) -> dict[int, str]:
    """Name each level of folders by a few of its folders."""
    paths = [name.split("/")[:-1] for name in names[:: len(names) // 2000 + 1]]
    depth = max(map(len, paths), default=0)
    levels = {}
    for level in range(1, depth + 1):
        folders = list(dict.fromkeys(parts[level - 1] for parts in paths if len(parts) >= level))
        levels[level] = f"{level}: {', '.join(folders[:3])}{', …' if len(folders) > 3 else ''}"
    return levels | {-1: "The folder that holds the image"} if depth > 1 else levels
