"""The choices of a training. What is left alone is up to the recipe."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QButtonGroup, QCheckBox, QComboBox, QFormLayout, QToolButton, QWidget

from vitscope.catalog.design_files import is_design_name
from vitscope.catalog.entries import ANOMALY, CLASSIFY, DETECT, SEGMENT
from vitscope.catalog.listing import choices
from vitscope.catalog.request import ModelRequest
from vitscope.catalog.sizes import size_text
from vitscope.data.dataset import DataRequest
from vitscope.tasks.anomaly.splits import MOST_IMAGES
from vitscope.wording import plain_number
from vitscope.workflows.runs import DEFAULT_MODELS, MODES, Augmentation, Mode, TrainSettings, default_model
from vitscope_app.window.state.model_slot import ModelName
from vitscope_app.window.state.session import Session
from vitscope_app.window.widgets.model_picker import ModelPicker
from vitscope_app.window.widgets.parts import boxed, button, column, combo, count_box, disable_because, label, row, tip
from vitscope_app.window.widgets.picture_row import PictureRow
from vitscope_app.window.widgets.rate_box import RateBox
from vitscope_app.window.widgets.size_box import SizeBox
from vitscope_app.window.workspaces.train.methods import Methods
from vitscope_app.window.workspaces.train.systems import Systems
from vitscope_app.window.workspaces.train.task_box import TaskBox

if TYPE_CHECKING:
    from vitscope.workflows.preview import Preview

_MEANINGS: dict[Mode, str] = {
    "probe": "Keeps a trained model as it is, and fits a classifier to what it sees. Start here.",
    "finetune": "Adjusts a whole trained model to your images. Slower, and better where they are unusual.",
    "scratch": "Starts from random weights. It takes thousands of images.",
}
_DETECTOR_MEANINGS: dict[Mode, str] = {
    "probe": "Keeps patches of the good images, and compares each new patch with them. Start here.",
    "finetune": "Trains a small network to rebuild the features of good images. What it cannot rebuild is a fault.",
}
_BOX_MEANINGS: dict[Mode, str] = {
    "probe": "Looks at each image once with DETR's backbone, and trains the transformer on that. Start here.",
    "finetune": "Adjusts the whole model to your images. It is slower, and needs more images.",
    "scratch": "Starts the transformer from random weights. It takes many thousands of images, and a GPU.",
}
_MASK_MEANINGS: dict[Mode, str] = {
    "probe": "Keeps a trained model as it is, and fits a small head that outlines from its patches. Start here.",
    "finetune": "Adjusts the whole model to your images. Slower, and better where they are unusual.",
    "scratch": "Starts from random weights. It takes many hundreds of images.",
}
_MEANINGS_BY_TASK = {CLASSIFY: _MEANINGS, ANOMALY: _DETECTOR_MEANINGS, DETECT: _BOX_MEANINGS, SEGMENT: _MASK_MEANINGS}
_FITS = {"squash": "Whole, stretched", "pad": "Whole, with margins", "crop": "The centre only"}
_NOT_IN_QUICK = "Quick mode sees each image once, as it is."


def _flat_button(text: str) -> QToolButton:
    widget = QToolButton(toolButtonStyle=Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
    widget.setText(text)
    return widget


def _expander(text: str, content: QWidget) -> QToolButton:
    widget = _flat_button(text)
    widget.setCheckable(True)
    widget.setArrowType(Qt.ArrowType.RightArrow)
    widget.toggled.connect(content.setVisible)
    widget.toggled.connect(lambda on: widget.setArrowType(Qt.ArrowType.DownArrow if on else Qt.ArrowType.RightArrow))
    content.hide()
    return widget


class Form(QWidget):
    changed = Signal()
    redraw_wanted = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.task = TaskBox(session)
        self.block = QCheckBox("With the SSMCTB block")
        self.block.setChecked(True)
        self.block.setToolTip(tip("Train once with it and once without, and Compare shows what it adds."))
        self._group = QButtonGroup(self)
        self.modes = {mode: button(title) for mode, title in MODES.items()}
        for each in self.modes.values():
            each.setCheckable(True)
            self._group.addButton(each)
        self.modes["probe"].setChecked(True)
        self.meaning = label("", "muted", wrap=True)
        self.model = ModelName(ModelRequest(DEFAULT_MODELS["probe"]), self)
        self.picker = ModelPicker(session, self.model)
        self.pictures = PictureRow("What the model will see")
        self.pictures.setFixedHeight(72)
        self.others = _flat_button("Show others")
        self.size_box, self.fit = SizeBox(), combo("How an image is fitted", _FITS)
        self.size_box.setToolTip(
            tip("A larger input shows smaller details, and takes longer. 256 × 128 is 256 high and 128 wide.")
        )
        self.flips, self.crops = QCheckBox("Flips"), QCheckBox("Crops")
        self._switched: set[QCheckBox] = set()
        self.epochs, self.batch, self.limit = (
            count_box("Epochs", 10_000),
            count_box("Batch size", 65_536),
            count_box("Most images", 2_000_000, "all"),
        )
        self.seed = count_box("Seed", 2**31 - 1, "")
        self.rate = RateBox()
        self.precision = combo("Precision", {"auto": "automatic", "fp32": "fp32", "bf16": "bf16", "fp16": "fp16"})
        self.teacher = combo("Teacher", {})
        self.teacher.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.distillation = combo("Distillation", {"hard": "Hard: its top class", "soft": "Soft: its probabilities"})
        self.fields = QFormLayout()
        self.fields.setContentsMargins(0, 0, 0, 0)
        self._advanced: dict[str, QWidget] = {
            "Epochs": self.epochs,
            "Batch": self.batch,
            "Learning rate": self.rate,
            "Teacher": self.teacher,
            "Distillation": self.distillation,
            "Precision": self.precision,
        }
        for name, field in {**self._advanced, "Most images": self.limit, "Seed": self.seed}.items():
            self.fields.addRow(name, field)
        self.methods, folded = Methods(), boxed(self.fields)
        self.systems = Systems()
        self.federate = button("Federated training…")
        survey = boxed(column(self.methods, self.systems, self.federate))
        self.more, self.more_methods = _expander("Advanced", folded), _expander("The survey's methods", survey)
        self._default = self.model.request.name
        """The model follows the task and the mode for as long as it is this one."""
        seen = row(label("What it will see", "heading"), None, self.others)
        seen.setContentsMargins(0, 6, 0, 0)
        self.setLayout(
            column(
                self.task,
                row(*self.modes.values(), spacing=4),
                self.meaning,
                self.block,
                row(label("Model"), (self.picker, 1)),
                seen,
                self.pictures,
                row(self.size_box, (self.fit, 100), None),
                row(self.flips, self.crops, None),
                row(self.more, None),
                folded,
                row(self.more_methods, None),
                survey,
                None,
            )
        )
        self.others.clicked.connect(self.redraw_wanted)
        self.task.changed.connect(self._change_task)
        self.systems.changed.connect(self._change_system)
        self._group.buttonClicked.connect(self._change_mode)
        for switch in (self.flips, self.crops):
            switch.clicked.connect(lambda _, switch=switch: self._switched.add(switch))
        signals: list[Any] = [
            self.model.changed,
            self.methods.changed,
            self.block.clicked,
            session.fast_changed,
            self.rate.editingFinished,
            self.flips.clicked,
            self.crops.clicked,
        ]
        signals += [box.valueChanged for box in (self.size_box, self.epochs, self.batch, self.limit, self.seed)]
        for signal in (
            *signals,
            *(box.activated for box in (self.fit, self.precision, self.teacher, self.distillation)),
        ):
            signal.connect(self._change)
        session.downloads_changed.connect(self._list_teachers)
        self._list_teachers()
        self._change_task()

    @property
    def mode(self) -> Mode:
        return next(mode for mode, each in self.modes.items() if each.isChecked())

    @property
    def is_detector(self) -> bool:
        return self.task.task == ANOMALY

    @property
    def finds_shapes(self) -> bool:
        return self.task.task not in (CLASSIFY, ANOMALY)

    @property
    def pretrains(self) -> bool:
        return bool(self.systems.chosen and self.systems.chosen.pretrains)

    @property
    def has_epochs(self) -> bool:
        return self.mode != "probe" or self.task.task == DETECT

    def settings(self, data: DataRequest) -> TrainSettings:
        chosen: dict[str, Any] = {"size": self.size_box.value(), "limit": self.limit.value() or None}
        chosen["fast"] = self.mode == "probe" and self._session.fast and self.task.task == CLASSIFY
        chosen |= self.task.chosen
        if self.has_epochs:
            chosen |= {
                "epochs": self.epochs.value() or None,
                "batch_size": self.batch.value() or None,
                "learning_rate": self.rate.value(),
            }
        if self.mode != "probe" and self.is_detector:
            chosen["ssmctb"] = self.block.isChecked()
        elif self.has_epochs:
            chosen |= {
                name: box.isChecked()
                for name, box in (("flips", self.flips), ("crops", self.crops))
                if box in self._switched and box.isEnabled()
            }
        if self.finds_shapes:
            return TrainSettings(
                data, self.model.request, self.mode, self.seed.value(), pretrain=self.pretrains, **chosen
            )
        if self.mode != "probe" and not self.is_detector:
            chosen |= self.methods.chosen
            chosen |= {"teacher": self.teacher.currentData(), "precision": self.precision.currentData()}
            chosen |= {"distillation": self.distillation.currentData()} if chosen["teacher"] else {}
        return TrainSettings(
            data, self.model.request, self.mode, self.seed.value(), fit=self.fit.currentData(), **chosen
        )

    def choose_untrained(self, request: ModelRequest) -> None:
        self.task.choose(CLASSIFY)
        self.modes["scratch"].setChecked(True)
        self.model.choose(request)

    def show_preview(self, preview: Preview | None) -> None:
        """It also tells what the recipe has chosen."""
        self.pictures.show_images(preview.images if preview else [])
        if preview is None:
            return
        self.size_box.setPlaceholderText(f"{size_text(preview.size)} px")
        for switch in {self.flips, self.crops} - self._switched:
            is_usual = (
                (preview.recipe and self._has(switch, preview.recipe.augmentation))
                if self.finds_shapes
                else preview.known_photos
            )
            switch.setChecked(bool(is_usual and preview.recipe))
        if recipe := preview.recipe:
            self.epochs.setSpecialValueText(f"automatic ({recipe.epochs})")
            self.batch.setSpecialValueText(f"automatic ({recipe.batch_size})")
            self.rate.setPlaceholderText(f"automatic ({plain_number(recipe.learning_rate)})")

    def _has(self, switch: QCheckBox, augmentation: Augmentation) -> bool:
        return augmentation.flips if switch is self.flips else augmentation.smallest_crop < 1

    def _change_mode(self) -> None:
        self._choose_default(unless_chosen=not is_design_name(self.model.request.name))
        self._change()

    def _choose_default(self, *, unless_chosen: bool) -> None:
        system = self.systems.chosen
        is_default = self.model.request.name in (self._default, *DEFAULT_MODELS.values())
        self._default = system.model if system else default_model(self.task.task, self.mode)
        if (is_default or not unless_chosen) and self.model.request.name != self._default:
            self.model.choose(ModelRequest(self._default))

    def _change_system(self) -> None:
        """None of them has trained weights to start from."""
        self.modes["scratch" if self.systems.chosen else "probe"].setChecked(True)
        self._choose_default(unless_chosen=False)
        self._change()

    def _change_task(self) -> None:
        """Hide what the task has no use for."""
        detects = self.is_detector
        self.modes["finetune"].setText("SSMCTB" if detects else MODES["finetune"])
        for control in (self.modes["scratch"], self.flips, self.crops, self.more_methods):
            control.setHidden(detects)
        for field in (self.teacher, self.distillation, self.precision):
            self.fields.setRowVisible(field, self.task.task == CLASSIFY)
        self.fit.setHidden(self.finds_shapes)
        self.methods.setHidden(self.finds_shapes)
        self.federate.setVisible(self.task.task in (CLASSIFY, SEGMENT))
        self.systems.offer(self.task.task)
        self.limit.setSpecialValueText(f"automatic ({MOST_IMAGES:,})" if detects else "all")
        if detects:
            self.more_methods.setChecked(False)
        if detects and self.mode == "scratch":
            self.modes["probe"].click()
        own = self.model.choice.entry.task if self.model.choice else CLASSIFY
        self._choose_default(
            unless_chosen=own == self.task.task or (own in (CLASSIFY, ANOMALY) and self.task.task != DETECT)
        )
        self._change()

    def _change(self) -> None:
        system = self.systems.chosen
        self.meaning.setText(system.meaning if system else _MEANINGS_BY_TASK[self.task.task].get(self.mode, ""))
        self.block.setHidden(not self.is_detector or self.mode == "probe")
        quick = None if self.has_epochs else _NOT_IN_QUICK
        disable_because(self.flips, quick, "Mirror half of the images. Leave it off if left and right matter.")
        whole = "Quick mode sees each image whole." if self.mode == "probe" else None
        disable_because(
            self.crops, quick or whole, "Train on parts of images. Leave it off if a small mark decides the class."
        )
        for field in self._advanced.values():
            disable_because(field, quick)
        disable_because(
            self.teacher, quick, "A model with the same classes, whose answers the new one also learns from."
        )
        disable_because(self.distillation, quick or (None if self.teacher.currentData() else "Choose a teacher first."))
        self.methods.follow(self.mode)
        self.changed.emit()

    def _list_teachers(self) -> None:
        current = self.teacher.currentData()
        self.teacher.clear()
        self.teacher.addItem("none", None)
        for choice in choices():
            if choice.has_classes and choice.name in self._session.downloaded:
                self.teacher.addItem(choice.title, choice.name)
        self.teacher.setCurrentIndex(max(0, self.teacher.findData(current)))
