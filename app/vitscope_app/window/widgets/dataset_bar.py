"""Choosing a dataset, in every workspace that uses one."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QInputDialog, QStackedWidget, QWidget

from vitscope.data.datasets.dataset import ALL, DATASET_SUFFIXES, DataRequest
from vitscope.data.datasets.survey_sets import SURVEY_SETS, is_fetched
from vitscope_app.phrases import counted
from vitscope_app.window.dialogs import ask_files, ask_folder
from vitscope_app.window.session import Session
from vitscope_app.window.widgets.banner import Banner
from vitscope_app.window.widgets.parts import (
    Line,
    action,
    boxed,
    button,
    column,
    combo,
    disable_because,
    label,
    menu_button,
    row,
)


class DatasetPage(QWidget):
    """Shows `content` under a bar that names the dataset, or an invitation while none is open."""

    def __init__(self, session: Session, content: QWidget, promise: str, *, with_split: bool = True) -> None:
        super().__init__()
        self._session, self._data = session, session.data
        self._keeps_content = False
        self.banner = Banner()
        self.summary = Line("", "muted")
        self.split = combo("Split", {})
        self._label_actions = [
            action(self, "Take the labels from a file…", self._ask_labels),
            action(self, "Take the labels from the folders", partial(self._relabel, labels="folders")),
            action(self, "Name the column of labels…", self._ask_column),
            action(self, "Ignore the labels", partial(self._relabel, labels="none")),
        ]
        self._sets = {
            name: action(self, "", partial(self._open_named, name))
            for name in SURVEY_SETS
            if SURVEY_SETS[name].megabytes
        }
        self.chooser = menu_button(
            "Open…",
            [
                action(self, "Open a folder…", self.ask_folder),
                action(self, "Open a zip, table or parquet file…", self.ask_file),
            ],
        )
        for group in (self._sets.values(), self._label_actions):
            self.chooser.menu().addSeparator()
            self.chooser.menu().addActions(list(group))
        self.chooser.setAccessibleName("Dataset")
        self.bar = row(label("Dataset"), self.chooser, self.split, (self.summary, 1))
        if not with_split:
            self.split.hide()
        self.pages = QStackedWidget()
        self.pages.addWidget(self._invitation(promise))
        self.pages.addWidget(boxed(column(self.bar, (content, 1))))
        self.setLayout(column(self.banner, (self.pages, 1)))
        self.split.activated.connect(lambda: self._data.choose_split(self.split.currentData()))
        self._data.changed.connect(self._refresh)
        self._data.status_changed.connect(self._refresh)
        self._refresh()

    def take(self, path: Path) -> bool:
        if is_dataset := path.is_dir() or path.name.lower().endswith(DATASET_SUFFIXES):
            self._data.open(DataRequest(str(path)))
        return is_dataset

    def keep_content(self, keep: bool) -> None:
        """For a workspace that has something to show without a dataset."""
        self._keeps_content = keep
        self.pages.setCurrentIndex(int(self._data.dataset is not None or keep))

    def ask_folder(self) -> None:
        if folder := ask_folder(self, self._session.settings, "Open a dataset"):
            self.take(folder)

    def ask_file(self) -> None:
        if paths := ask_files(self, self._session.settings, "Open a dataset", {"Datasets": DATASET_SUFFIXES}):
            self._data.open(DataRequest(str(paths[0])))

    def _invitation(self, promise: str) -> QFrame:
        layouts = (
            "A folder for each class, with or without train, val and test above them; a zip of those;\nimages "
            "with a label table; or Hugging Face parquet files."
        )
        texts = label("Drop a dataset here", "display"), label(promise), label(layouts, "muted")
        for text in texts:
            text.setAlignment(Qt.AlignmentFlag.AlignCenter)
        buttons = button("Open a folder…", self.ask_folder, "primary"), button("Open a file…", self.ask_file)
        frame = QFrame()
        frame.setObjectName("dropzone")
        known = menu_button("The survey's datasets", list(self._sets.values()))
        frame.setLayout(column(None, *texts, row(None, *buttons, known, None), None, spacing=14))
        return frame

    def _open_named(self, name: str) -> None:
        self._data.open(DataRequest(name), download=True)

    def _relabel(self, **changes: str) -> None:
        if self._data.request:
            self._data.open(replace(self._data.request, **changes))

    def _ask_labels(self) -> None:
        if paths := ask_files(
            self, self._session.settings, "Open labels", {"Labels": (".csv", ".tsv", ".txt", ".json")}
        ):
            self._relabel(labels=str(paths[0]))

    def _ask_column(self) -> None:
        name, accepted = QInputDialog.getText(self, "The column of labels", "Its heading, or its number from 1:")
        if accepted and name.strip():
            self._relabel(label_column=name.strip())

    def _refresh(self) -> None:
        data, dataset = self._data, self._data.dataset
        self.pages.setCurrentIndex(int(dataset is not None or self._keeps_content))
        for name, item in self._sets.items():
            known = SURVEY_SETS[name]
            item.setText(known.title + f" (download, {known.megabytes} MB)" * (not is_fetched(known)))
        for item in self._label_actions:
            disable_because(item, None if data.request else "Open a dataset first.")
        if data.problem:
            remedies = {
                "--label-column": ("Name the column…", self._ask_column),
                "--labels": ("Choose the table…", self._ask_labels),
            }
            self.banner.show_message(
                data.problem,
                alert=True,
                remedy=next((each for flag, each in remedies.items() if flag in data.problem), None),
            )
        else:
            self.banner.hide()
        if dataset is None:
            return
        self.chooser.setText(
            self.fontMetrics().elidedText(dataset.title, Qt.TextElideMode.ElideMiddle, 240).replace("&", "&&")
        )
        self.split.clear()
        for name in dict.fromkeys([*dataset.splits, ALL]):
            self.split.addItem(f"{name} ({len(dataset.images_of(name)):,})", name)
        self.split.setCurrentIndex(self.split.findData(data.split))
        self.split.setSizeAdjustPolicy(self.split.SizeAdjustPolicy.AdjustToContents)
        facts = [
            counted(len(dataset), "image"),
            *[f"{len(dataset.classes):,} classes"] * bool(dataset.classes),
            dataset.kind,
        ]
        if check := data.check:
            found = {"unreadable": check.unreadable, "with copies": check.duplicates, "in two splits": check.leaks}
            facts.append(
                ", ".join(f"{len(each):,} {name}" for name, each in found.items() if each) or "checked, no faults"
            )
        self.summary.setText(" · ".join(facts))
