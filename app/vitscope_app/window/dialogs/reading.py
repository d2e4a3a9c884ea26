"""How a dataset is read: each choice beside its outcome, as in a spreadsheet's import dialog."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageOps
from PySide6.QtCore import QTimer
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QDialog, QFormLayout, QPushButton, QWidget

from vitscope import workflows
from vitscope.data.dataset import ALL, UNLABELLED, DataRequest, Dataset
from vitscope.data.description import describe_reading
from vitscope.data.remembered import apply_remembered, remember_choices
from vitscope.errors import ImageError, VitscopeError
from vitscope.progress import Lane, Progress, Work
from vitscope.workflows.options import TryReadingOptions
from vitscope_app.window.control_names import name_controls
from vitscope_app.window.dialogs.reading_form import ReadingForm
from vitscope_app.window.pictures import to_qimage
from vitscope_app.window.state.jobs import Job
from vitscope_app.window.state.session import Session
from vitscope_app.window.widgets.banner import Banner
from vitscope_app.window.widgets.gallery import Caption
from vitscope_app.window.widgets.parts import Line, boxed, button, column, disable_because, label, row, scrolled
from vitscope_app.window.widgets.picture_row import PictureRow
from vitscope_app.window.widgets.table import Cell, Table, count_cell

if TYPE_CHECKING:
    from vitscope.workflows.reading import TrialReading

_PICTURES = 6
_SIDE = 192
_TYPING_PAUSE_MS = 300
_MASK_COLOUR = (255, 0, 160)
_EVERY_CLASS = "all"


@dataclass(frozen=True, eq=False)
class _Preview:
    picture: Image.Image
    overlay: QImage
    caption: Caption


class ReadingDialog(QDialog):
    def __init__(self, session: Session, request: DataRequest, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle(f"How to read {Path(request.data).name}")
        self._session = session
        self.dataset: Dataset | None = None
        """It is read by the choices that the form shows, or None while it is being read or cannot be."""
        self._shown: Dataset | None = None
        with suppress(VitscopeError):  # a record that cannot be read is replaced on accepting
            request = apply_remembered(request)[0]
        self.form = ReadingForm(request, session.settings)
        self.banner = Banner(closable=False)
        self._summary = QFormLayout()
        self.notes = label("", "muted", wrap=True)
        self.counts = Table("The images of each class", stretched=0)
        self.pictures = PictureRow("Some images of the chosen class", _PICTURES)
        self.pictures.setFixedHeight(132)
        self.state = Line("", "muted")
        self.use = button("Use this reading", self._use, "primary")
        self.reset = button("All automatic", self._reset)
        self._timer = QTimer(self, singleShot=True, interval=_TYPING_PAUSE_MS)

        choices = scrolled(self.form)
        choices.setFixedWidth(370)
        words = scrolled(boxed(column(self.banner, self._summary, self.notes, None)))
        outcome = column((words, 1), (self.counts, 1), self.pictures)
        buttons = row(self.reset, (self.state, 1), button("Cancel", self.reject), self.use)
        self.setLayout(column((row(choices, (outcome, 1), spacing=14), 1), buttons, margin=14, spacing=12))
        for each in self.findChildren(QPushButton):
            each.setAutoDefault(False)
        self.resize(min(1060, parent.width()), min(620, parent.height()))

        self.form.changed.connect(self._wait_for_typing)
        self._timer.timeout.connect(self._read)
        self.counts.chosen.connect(self._load_pictures)
        self.finished.connect(self._stop)
        self._is_first = True
        self._read()

    def _wait_for_typing(self) -> None:
        self._stop()
        self._set_busy()
        self._timer.start()

    def _set_busy(self) -> None:
        self.dataset = None
        self.state.setText("Reading…")
        disable_because(self.use, "The dataset is being read.")

    def _read(self) -> None:
        self._set_busy()
        steps = workflows.run(TryReadingOptions(self.form.request))
        self._session.runner.start(Job(steps, Lane.FILES, None, self, True, self._show, self._fail))

    def _stop(self) -> None:
        self._timer.stop()
        self._session.runner.drop(self)
        self._session.runner.drop((self, "pictures"))

    def _reset(self) -> None:
        self.form.show_request(DataRequest(self.form.request.data))
        self._read()

    def _use(self) -> None:
        if self.dataset:
            try:
                remember_choices(self.dataset.request)
            except VitscopeError as error:
                self._session.problem.emit(f"The choices hold only for now. {error}")
            self._session.data.open(self.dataset.request)
            self.accept()

    def _fail(self, problem: str) -> None:
        self.banner.show_problem(name_controls(problem))
        self.state.setText("")
        disable_because(self.use, "The dataset cannot be read with these choices.")

    def _show(self, trial: TrialReading) -> None:
        self.form.offer(trial.dataset, trial.problem)
        self._shown = trial.dataset
        self.dataset = None if trial.problem else trial.dataset
        while self._summary.rowCount():
            self._summary.removeRow(0)
        self.notes.setText(name_controls("\n".join(self.dataset.notes)) if self.dataset else "")
        if self.dataset:
            self.banner.hide()
            for title, text in describe_reading(self.dataset):
                self._summary.addRow(label(title, "muted"), label(text[:1].upper() + text[1:], wrap=True))
            self.state.setText("Your choices are remembered for this dataset. Its files are never changed.")
            disable_because(self.use, None)
        else:
            self._fail(str(trial.problem))
        if self._is_first:
            self._is_first = False
            self.form.focus_needed_choice()
        self._show_counts()
        self._load_pictures()

    def _show_counts(self) -> None:
        if (dataset := self._shown) is None:
            self.counts.show_rows([], {}, ())
            return
        splits = list(dict.fromkeys([*dataset.splits, ALL]))
        counts = np.stack([dataset.counts(split) for split in splits], axis=1)
        totals = np.array([len(dataset.images_of(split)) for split in splits])
        rows = {_EVERY_CLASS: [Cell("All images", bold=True), *map(count_cell, totals)]}
        for number, name in enumerate(dataset.classes):
            rows[str(number)] = [Cell(name, hint=name), *map(count_cell, counts[number])]
        if dataset.classes and (unlabelled := totals - [len(dataset.labelled(split)) for split in splits]).any():
            rows[str(UNLABELLED)] = [Cell("No label", bold=True), *map(count_cell, unlabelled)]
        self.counts.show_rows(["Class", *splits], rows, range(1, len(splits) + 1))

    def _load_pictures(self) -> None:
        self.pictures.show_images([])
        if (dataset := self._shown) is not None:
            chosen = self.counts.current or _EVERY_CLASS
            images = dataset.images_of(ALL) if chosen == _EVERY_CLASS else dataset.images_with(int(chosen))
            spread = np.unique(np.linspace(0, len(images) - 1, min(_PICTURES, len(images))).astype(int))
            steps = _read_previews(dataset, images[spread].tolist())
            self._session.runner.start(Job(steps, Lane.DECODE, None, (self, "pictures"), True, self._show_pictures))

    def _show_pictures(self, previews: Sequence[_Preview]) -> None:
        self.pictures.show_images(
            [each.picture for each in previews],
            [each.overlay for each in previews],
            [each.caption for each in previews],
        )


def _read_previews(dataset: Dataset, images: Sequence[int]) -> Work[list[_Preview]]:
    previews = []
    for image in images:
        title = dataset.label_text(image) or "No label"
        name = dataset.names[image].rpartition("/")[2]
        try:
            picture = ImageOps.fit(dataset.read(image, 2 * _SIDE), (_SIDE, _SIDE))
            overlay = _tint(dataset.read_mask(image)) if image in dataset.masks else QImage()
            previews.append(_Preview(picture, overlay, Caption(title, name)))
        except ImageError:
            blank = Image.new("RGB", (1, 1), "grey")
            previews.append(_Preview(blank, QImage(), Caption("Unreadable", name, is_fault=True)))
        yield Progress(len(previews), len(images), "images")
    return previews


def _tint(mask: Image.Image) -> QImage:
    """Colour the brighter part of a mask, and leave the rest clear."""
    levels = np.asarray(ImageOps.fit(mask.convert("L"), (_SIDE, _SIDE), Image.Resampling.NEAREST))
    is_marked = levels > (int(levels.min()) + int(levels.max())) / 2
    tint = to_qimage(Image.new("RGB", (_SIDE, _SIDE), _MASK_COLOUR))
    tint.setAlphaChannel(to_qimage(Image.fromarray(is_marked).convert("RGB")))
    return tint
