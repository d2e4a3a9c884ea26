"""The dataset itself: how it was read, its classes by split, and what the check found."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtWidgets import QGridLayout

from vitscope import workflows
from vitscope.data.dataset import Dataset
from vitscope.data.description import describe_reading
from vitscope.data.edits.applying import Edited
from vitscope.data.edits.editor import in_whole
from vitscope.progress import Lane
from vitscope.workflows.options import LookalikeOptions
from vitscope_app.phrases import counted
from vitscope_app.window.control_names import name_controls
from vitscope_app.window.state.jobs import Job
from vitscope_app.window.state.session import Session
from vitscope_app.window.widgets.gallery import Caption
from vitscope_app.window.widgets.parts import boxed, button, column, disable_because, label, row, scrolled, tip
from vitscope_app.window.widgets.table import Cell, Table, count_cell
from vitscope_app.window.workspaces.data.insights import Insights
from vitscope_app.window.workspaces.data.lens import Lens, Ranking

if TYPE_CHECKING:
    from vitscope.workflows.similar import Lookalikes

_FINDINGS = {
    "unreadable": ("Unreadable", "Files that cannot be decoded. They are skipped."),
    "duplicates": ("Copies", "Images whose pixels occur more than once."),
    "leaks": ("In two splits", "A model that trained on one copy is tested on the other, which flatters it."),
    "conflicts": ("In two classes", "The same image under different labels."),
}


class CheckLens(Lens):
    is_beside = True

    def __init__(self, session: Session, insights: Insights) -> None:
        super().__init__(session, insights)
        self._shown: Dataset | None = None
        self.findings = {name: button("", partial(self.show_finding, name)) for name in _FINDINGS}
        self.again = button("Check every file", session.data.start_check)
        self.lookalikes = button("Find look-alikes", self._find_lookalikes)
        self.lookalikes.setToolTip(tip("Such as shots of one part, or resized copies"))
        self.back = button("Show all again", lambda: self.rank(None))
        self.title, self.explanation = label("", "heading", wrap=True), label("", "muted", wrap=True)
        self.table = Table("Images by class and split", stretched=0)
        self.table.setMinimumHeight(150)
        grid = QGridLayout()
        for place, finding in enumerate(self.findings.values()):
            grid.addWidget(finding, *divmod(place, 2))
        parts = grid, row(self.lookalikes, self.again, self.back), self.title, self.explanation, (self.table, 1)
        self.setLayout(column(scrolled(boxed(column(*parts)))))
        self.table.chosen.connect(self._choose)
        insights.reset.connect(self._forget)

    def refresh(self, edited: Edited, shown: np.ndarray) -> None:
        data, dataset = self.session.data, edited.dataset
        reading = [f"{title}: {text}." for title, text in describe_reading(dataset)]
        notes = [*dataset.notes, *(data.check.image_notes.values() if data.check else ())]
        self.explanation.setText("\n".join([*reading, *map(name_controls, notes)]))
        self.again.setVisible(not (data.check or data.checking))
        self.back.setVisible(self.ranking is not None)
        self.title.setVisible(self.ranking is not None)
        for name, (title, meaning) in _FINDINGS.items():
            found = getattr(data.check, name, None)
            self.findings[name].setText(f"{title}: {'…' if found is None else f'{len(found):,}'}")
            reason = "The check has not finished." if found is None else None if found else f"None. {meaning}"
            disable_because(self.findings[name], reason, meaning)
        if dataset is not self._shown:
            self._shown, counts = dataset, [dataset.counts(split).tolist() for split in dataset.splits]
            rows = {
                str(at): [Cell(name), *(count_cell(each[at]) for each in counts)]
                for at, name in enumerate(dataset.classes)
            }
            self.table.show_rows(["Class", *dataset.splits], rows, range(1, 4))

    def show_finding(self, name: str) -> None:
        data, (title, meaning) = self.session.data, _FINDINGS[name]
        found = getattr(data.check, name)
        if data.dataset:
            self._show(f"{title}. {meaning}", data.dataset, [sorted(found)] if name == "unreadable" else found)

    def _show(self, title: str, dataset: Dataset, groups: list[list[int]]) -> None:
        edited = self.session.data.edited
        assert edited is not None
        images = in_whole(edited, dataset, [image for group in groups for image in group])
        numbers = dict(zip(images.tolist(), (at for at, group in enumerate(groups, 1) for _ in group), strict=True))

        def with_group(image: int, caption: Caption) -> Caption:
            return replace(caption, figure=f"#{numbers.get(image, '')}")

        self.title.setText(title)
        self.rank(Ranking(images, recaption=with_group if len(groups) > 1 else None))

    def _forget(self) -> None:
        self.session.runner.drop(self)
        self.ranking = None

    def _find_lookalikes(self) -> None:
        if dataset := self.session.data.dataset:
            options = LookalikeOptions(self.insights.source, dataset, self.session.device)
            job = Job(workflows.run(options), Lane.DEVICE, "Finding look-alikes", self, on_cancel=lambda: None)
            job.on_done = self._show_lookalikes
            self.session.runner.start(job)

    def _show_lookalikes(self, found: Lookalikes) -> None:
        self.session.check_downloads()
        told = found.warning or f"{counted(len(found.groups), 'group')}, by {found.title}."
        self._show(f"Look-alikes. {told}", found.dataset, found.leaks or found.groups)

    def _choose(self, key: str) -> None:
        if dataset := self._shown:
            self._show(f"“{dataset.classes[int(key)]}”", dataset, [dataset.images_with(int(key)).tolist()])
