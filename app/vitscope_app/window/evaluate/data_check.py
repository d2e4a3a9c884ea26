"""The dataset itself: its classes by split, and what the check found."""

from functools import partial

import numpy as np

from vitscope_app.window.evaluate.view import Selection, View
from vitscope_app.window.evaluator import Evaluator
from vitscope_app.window.session import Session
from vitscope_app.window.widgets.parts import button, disable_because, row
from vitscope_app.window.widgets.table import Cell, Table, count_cell

_FINDINGS = {
    "unreadable": ("Unreadable", "Files that cannot be decoded. They are skipped."),
    "duplicates": ("Copies", "Images whose pixels occur more than once."),
    "leaks": ("In two splits", "A model that trained on one copy is tested on the other, which flatters it."),
    "conflicts": ("In two classes", "The same image under different labels."),
}


class DataView(View):
    table: Table

    def __init__(self, session: Session, evaluator: Evaluator) -> None:
        super().__init__(session, evaluator)
        self._shown: object = None
        self.table = Table("Images by class and split", stretched=0)
        self.findings = {name: button("", partial(self.show_finding, name)) for name in _FINDINGS}
        self.again = button("Check", session.data.start_check)
        self.lay_out("", row(*self.findings.values(), self.again, None), (self.table, 1))
        self.table.chosen.connect(self._choose)
        session.data.status_changed.connect(self.refresh_if_shown)

    def refresh(self) -> None:
        data, dataset = self.session.data, self.session.data.dataset
        if dataset is None:
            return
        self.explanation.setText(
            " ".join(dataset.notes) or "The number of images in each class, and what the check of every file found."
        )
        self.again.setVisible(not (data.check or data.checking))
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
        found = getattr(self.session.data.check, name)
        images = np.array(sorted(found) if name == "unreadable" else [image for group in found for image in group])
        self.selected.emit(Selection(_FINDINGS[name][0], lambda: images))

    def _choose(self, key: str) -> None:
        if dataset := self.session.data.dataset:
            images = np.flatnonzero(dataset.labels == int(key))
            self.selected.emit(Selection(f"“{dataset.classes[int(key)]}”, in all splits", lambda: images))
