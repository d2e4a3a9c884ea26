"""Choosing a dataset, in every workspace that uses one."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QStackedWidget, QWidget

from vitscope.data.dataset import ALL, CHOICES, DATASET_SUFFIXES, DataRequest, is_dataset_file
from vitscope.data.sources.survey_sets import SURVEY_SETS, is_fetched
from vitscope_app.phrases import counted
from vitscope_app.window.control_names import name_controls
from vitscope_app.window.state.session import Session
from vitscope_app.window.widgets.banner import Banner
from vitscope_app.window.widgets.dataset_offers import DatasetOffers
from vitscope_app.window.widgets.file_pickers import ask_files, ask_folder
from vitscope_app.window.widgets.parts import (
    Line,
    action,
    boxed,
    button,
    column,
    combo,
    label,
    menu_button,
    row,
    tip,
)


class DatasetPage(QWidget):
    """Show `content` under a bar that names the dataset, or an invitation while none is open."""

    def __init__(self, session: Session, content: QWidget, promise: str, *, with_split: bool = True) -> None:
        super().__init__()
        self._session, self._data = session, session.data
        self._keeps_content = False
        self.banner = Banner()
        self.summary = Line("", "muted")
        self.split = combo("Split", {})
        self.reading = button("How it is read…", self._show_reading)
        self._sets = {
            name: action(self, "", partial(self._open_named, name))
            for name in SURVEY_SETS
            if SURVEY_SETS[name].megabytes
        }
        self.extra_offers = row()
        """The invitation shows what a workspace adds to it."""
        self.chooser = menu_button(
            "Open…",
            [
                action(self, "Open a folder…", self.ask_folder),
                action(self, "Open an archive, table or parquet file…", self.ask_file),
            ],
        )
        self.chooser.menu().addSeparator()
        self.chooser.menu().addActions(list(self._sets.values()))
        self.chooser.setAccessibleName("Dataset")
        self.bar = row(label("Dataset"), self.chooser, self.split, (self.summary, 1), self.reading)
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
        if is_dataset := path.is_dir() or is_dataset_file(path):
            self._data.open(DataRequest(str(path)))
        return is_dataset

    def keep_content(self, keep: bool) -> None:
        """Keep the content in view, for a workspace that has something to show without a dataset."""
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
            "A folder for each class, with or without train, val and test above them; a zip or tar of those;\nimages "
            "with a label table or with boxes (COCO, YOLO, Pascal VOC); or Hugging Face parquet files."
        )
        texts = label("Drop a dataset here", "display"), label(promise), label(layouts, "muted")
        for text in texts:
            text.setAlignment(Qt.AlignmentFlag.AlignCenter)
        buttons = button("Open a folder…", self.ask_folder, "primary"), button("Open a file…", self.ask_file)
        frame = QFrame()
        frame.setObjectName("dropzone")
        known = menu_button("The survey's datasets", list(self._sets.values()))
        self.offers = DatasetOffers(self._session)
        self.offers.setContentsMargins(0, 18, 0, 0)
        frame.setLayout(
            column(None, *texts, row(None, *buttons, known, self.extra_offers, None), self.offers, None, spacing=14)
        )
        return frame

    def _open_named(self, name: str) -> None:
        self._data.open(DataRequest(name), download=True)

    def _show_reading(self) -> None:
        if self._data.dataset:
            self._data.reading_wanted.emit(self._data.dataset.request)

    def _refresh(self) -> None:
        data, dataset = self._data, self._data.dataset
        self.pages.setCurrentIndex(int(dataset is not None or self._keeps_content))
        for name, item in self._sets.items():
            known = SURVEY_SETS[name]
            item.setText(known.title if is_fetched(known) else f"{known.title} (download, {known.megabytes} MB)")
        if data.problem:
            # A message that names a flag can be answered in the dialog.
            choose = ("Choose how to read it…", partial(data.reading_wanted.emit, data.request))
            is_choice = any(flag in data.problem for flag in (*CHOICES.values(), "--no-remembered"))
            self.banner.show_message(name_controls(data.problem), alert=True, remedy=choose if is_choice else None)
        else:
            self.banner.hide()
        if dataset is None:
            return
        self.chooser.setText(
            self.fontMetrics().elidedText(dataset.title, Qt.TextElideMode.ElideMiddle, 240).replace("&", "&&")
        )
        notes = f" ({counted(len(dataset.notes), 'note')})" if dataset.notes else ""
        self.reading.setText(f"How it is read{notes}…")
        self.reading.setToolTip(
            tip("\n".join(["See and change how this dataset is read.", *map(name_controls, dataset.notes)]))
        )
        self.split.clear()
        for name in dict.fromkeys([*dataset.splits, ALL]):
            self.split.addItem(f"{name} ({len(dataset.images_of(name)):,})", name)
        self.split.setCurrentIndex(self.split.findData(data.split))
        self.split.setSizeAdjustPolicy(self.split.SizeAdjustPolicy.AdjustToContents)
        classes = [f"{len(dataset.classes):,} classes"] if dataset.classes else []
        facts = [counted(len(dataset), "image"), *classes, dataset.kind]
        if edits := sum(dataset.reading.edits.values()):
            facts.append(counted(edits, "edit"))
        if check := data.check:
            found = {"unreadable": check.unreadable, "with copies": check.duplicates, "in two splits": check.leaks}
            verdict = "checked, with notes" if check.image_notes else "no unreadable files or exact copies"
            facts.append(", ".join(f"{len(each):,} {name}" for name, each in found.items() if each) or verdict)
        self.summary.setText(" · ".join(facts))
