"""Setting up an ablation on the left, and its results on the right."""

from PySide6.QtWidgets import QCheckBox, QFormLayout, QSpinBox, QWidget

from vitscope.catalog.design import ROWS
from vitscope.data.masks.truth import why_no_masks
from vitscope.errors import VitscopeError
from vitscope.workflows.runs import FUSION, FUSIONS, MOST_SEEDS, Ablation, why_not_trainable
from vitscope_app.phrases import counted
from vitscope_app.window.state.ablator import Ablator
from vitscope_app.window.state.session import Session
from vitscope_app.window.widgets.dataset_bar import DatasetPage
from vitscope_app.window.widgets.parts import (
    action,
    boxed,
    button,
    column,
    combo,
    count_box,
    disable_because,
    label,
    row,
    scrolled,
)
from vitscope_app.window.widgets.rate_box import RateBox
from vitscope_app.window.widgets.saving import copy_command, save_picture, save_table
from vitscope_app.window.workspaces.models.design.form import DesignForm
from vitscope_app.window.workspaces.models.design.study_view import StudyView

_PROMISE = "Train the options of one part of your design alike, and see what each is worth."


class Ablations(QWidget):
    def __init__(self, session: Session, designs: DesignForm) -> None:
        super().__init__()
        self._session, self._designs = session, designs
        self.ablator = Ablator(session, self)
        self.part = combo("Part", {name: each.title for name, each in ROWS.items()})
        self.options = {
            name: {value: QCheckBox(option.title) for value, option in each.options.items()}
            for name, each in ROWS.items()
        }
        self.part.addItem("Fusion of several scans", FUSION)
        self.options[FUSION] = {value: QCheckBox(title) for value, title in FUSIONS.items()}
        self.seeds = QSpinBox(minimum=1, maximum=MOST_SEEDS, value=3)
        self.seeds.setAccessibleName("Seeds")
        self.epochs, self.limit = count_box("Epochs", 10_000), count_box("Most images", 2_000_000, "all")
        self.epochs.setValue(15)
        self.limit.setValue(5000)
        self.rate = RateBox()
        self.remark = label("", "muted", wrap=True)
        self.start = button("Start", lambda: session.data.refresh(self._start), "primary")
        self.copy = button("Copy as command", self._copy)
        self.view = StudyView(session, self.ablator)
        fields = QFormLayout()
        for field in (self.seeds, self.epochs, self.limit):
            fields.addRow(field.accessibleName(), field)
            field.valueChanged.connect(self._refresh)
        fields.addRow(self.rate.accessibleName(), self.rate)
        self.rate.textChanged.connect(self._refresh)
        caution = label(
            "Where two options are close, try a second rate before you trust their order.", "muted", wrap=True
        )
        boxes = [box for each in self.options.values() for box in each.values()]
        note = self._note = label("", "muted", wrap=True)
        form = boxed(column(row(label("Vary"), (self.part, 1)), column(*boxes, spacing=4), note, fields, caution, None))
        setup = boxed(column((scrolled(form), 1), self.remark, row((self.start, 1), self.copy)))
        setup.setFixedWidth(250)
        self.page = DatasetPage(session, boxed(row(setup, (self.view, 1), spacing=18)), _PROMISE, with_split=False)
        self.saving = [
            action(self, "Export the &ablation as CSV…", lambda: save_table(session, self.view.table, "ablation")),
            action(
                self, "Save the ablation as a &picture…", lambda: save_picture(session, self.view.board, "ablation")
            ),
        ]
        self.setLayout(column(self.page))
        self.setContentsMargins(0, 8, 0, 0)
        for each in self.options.values():
            for box in list(each.values())[:2]:
                box.setChecked(True)
        for box in boxes:
            box.toggled.connect(self._refresh)
        for signal in (self.part.activated, designs.changed, session.data.status_changed, self.ablator.changed):
            signal.connect(self._refresh)
        self._refresh()

    def _ablation(self) -> Ablation | str:
        """Read the ablation from the form, or say why there is none."""
        dataset, part = self._session.data.dataset, self.part.currentData()
        if dataset is None:
            return "Open a dataset first."
        options = tuple(value for value, box in self.options[part].items() if box.isChecked() and box.isEnabled())
        sizes = self.seeds.value(), self.epochs.value() or None, self.limit.value() or None
        try:
            return (why_no_masks if part == FUSION else why_not_trainable)(dataset) or Ablation(
                dataset.request, self._designs.design, part, options, *sizes, learning_rate=self.rate.value()
            )
        except VitscopeError as error:
            return str(error)

    def _refresh(self) -> None:
        for name, boxes in self.options.items():
            for value, box in boxes.items():
                box.setVisible(name == self.part.currentData())
                if name != FUSION:
                    disable_because(box, self._designs.design.why_not(name, value), ROWS[name].options[value].meaning)
        is_of_fusion = self.part.currentData() == FUSION
        self._note.setText(
            "Each is a small multi-modal transformer." if is_of_fusion else "All else is as in the Designer."
        )
        ablation = self._ablation()
        problem = ablation if isinstance(ablation, str) else None
        if isinstance(ablation, Ablation):
            self.remark.setText(f"{counted(len(ablation.queue), 'run')}, with the same data, recipe and seeds.")
        else:
            self.remark.setText(ablation)
        disable_because(self.copy, problem, "The same ablation, for a server. Its folder opens here afterwards.")
        disable_because(self.start, problem or ("An ablation is under way." if self.ablator.job else None))
        self.page.keep_content(bool(self.ablator.items or self.ablator.job))

    def _start(self) -> None:
        if isinstance(ablation := self._ablation(), Ablation) and not self.ablator.job:
            self.ablator.start(ablation)

    def _copy(self) -> None:
        if isinstance(ablation := self._ablation(), Ablation):
            copy_command(self._session, ["ablate", *ablation.arguments, "--out=ablation"])
