"""The choices of a training. What is left alone is up to the recipe."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QButtonGroup, QCheckBox, QComboBox, QFormLayout, QToolButton, QWidget

from vitscope.catalog.design_files import is_design_name
from vitscope.catalog.entries import MAX_INPUT_SIZE
from vitscope.catalog.listing import choices
from vitscope.catalog.request import Request
from vitscope.data.datasets.dataset import DataRequest
from vitscope.training.settings import DEFAULT_MODELS, MODES, Mode, Settings
from vitscope_app.window.model_slot import ModelName
from vitscope_app.window.session import Session
from vitscope_app.window.train.methods import Methods
from vitscope_app.window.widgets.model_picker import ModelPicker
from vitscope_app.window.widgets.parts import boxed, button, column, combo, count_box, disable_because, label, row, tip
from vitscope_app.window.widgets.picture_row import PictureRow
from vitscope_app.window.widgets.rate_box import RateBox

if TYPE_CHECKING:
    from vitscope.training.preview import Preview

_MEANINGS: dict[Mode, str] = {
    "probe": "Keeps a trained model as it is, and fits a classifier to what it sees. Start here.",
    "finetune": "Adjusts a whole trained model to your images. Slower, and better where they are unusual.",
    "scratch": "Starts from random weights, with DeiT's recipe. It takes thousands of images.",
}
_FITS = {"squash": "Whole, stretched", "pad": "Whole, with margins", "crop": "The centre only"}
_NOT_IN_QUICK = "Quick mode sees each image once, as it is."


def _flat_button(text: str) -> QToolButton:
    widget = QToolButton(toolButtonStyle=Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
    widget.setText(text)
    return widget


def _unfolding(text: str, content: QWidget) -> QToolButton:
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
        self._group = QButtonGroup(self)
        self.modes = {mode: button(title) for mode, title in MODES.items()}
        for each in self.modes.values():
            each.setCheckable(True)
            self._group.addButton(each)
        self.modes["probe"].setChecked(True)
        self.meaning = label("", "muted", wrap=True)
        self.model = ModelName(Request(DEFAULT_MODELS["probe"]), self)
        self.picker = ModelPicker(session, self.model)
        self.pictures = PictureRow("What the model will see")
        self.pictures.setFixedHeight(72)
        self.others = _flat_button("Show others")
        self.size_box, self.fit = count_box("Input size", MAX_INPUT_SIZE), combo("How an image is fitted", _FITS)
        self.size_box.setSuffix(" px")
        self.size_box.setToolTip(tip("A larger input shows smaller details, and takes longer."))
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
        self.more, self.more_methods = _unfolding("Advanced", folded), _unfolding("The survey's methods", self.methods)
        seen = row(label("What it will see", "heading"), None, self.others)
        seen.setContentsMargins(0, 6, 0, 0)
        self.setLayout(
            column(
                row(*self.modes.values(), spacing=4),
                self.meaning,
                row(label("Model"), (self.picker, 1)),
                seen,
                self.pictures,
                row(self.size_box, (self.fit, 1)),
                row(self.flips, self.crops, None),
                row(self.more, None),
                folded,
                row(self.more_methods, None),
                self.methods,
                None,
            )
        )
        self.others.clicked.connect(self.redraw_wanted)
        self._group.buttonClicked.connect(self._change_mode)
        for switch in (self.flips, self.crops):
            switch.clicked.connect(lambda _, switch=switch: self._switched.add(switch))
        signals: list[Any] = [
            self.model.changed,
            self.methods.changed,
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
        self._change()

    @property
    def mode(self) -> Mode:
        return next(mode for mode, each in self.modes.items() if each.isChecked())

    def settings(self, data: DataRequest) -> Settings:
        chosen: dict[str, Any] = {"size": self.size_box.value() or None, "limit": self.limit.value() or None}
        chosen["fast"] = self.mode == "probe" and self._session.fast
        if self.mode != "probe":
            chosen |= {
                "epochs": self.epochs.value() or None,
                "batch_size": self.batch.value() or None,
                "learning_rate": self.rate.value(),
            }
            chosen |= {
                name: box.isChecked()
                for name, box in (("flips", self.flips), ("crops", self.crops))
                if box in self._switched
            }
            chosen |= self.methods.chosen
            chosen |= {"teacher": self.teacher.currentData(), "precision": self.precision.currentData()}
            chosen |= {"distillation": self.distillation.currentData()} if chosen["teacher"] else {}
        return Settings(data, self.model.request, self.mode, self.seed.value(), fit=self.fit.currentData(), **chosen)

    def choose_untrained(self, request: Request) -> None:
        self.modes["scratch"].setChecked(True)
        self.model.choose(request)

    def show_preview(self, preview: Preview | None) -> None:
        """It also tells what the recipe has chosen."""
        self.pictures.show_images(preview.images if preview else [])
        if preview is None:
            return
        self.size_box.setSpecialValueText(f"{preview.size} px")
        for switch in {self.flips, self.crops} - self._switched:
            switch.setChecked(preview.known_photos and preview.recipe is not None)
        if recipe := preview.recipe:
            self.epochs.setSpecialValueText(f"automatic ({recipe.epochs})")
            self.batch.setSpecialValueText(f"automatic ({recipe.batch_size})")
            self.rate.setPlaceholderText(f"automatic ({recipe.learning_rate:.2g})")

    def _change_mode(self) -> None:
        if self.model.request.name in DEFAULT_MODELS.values() or is_design_name(self.model.request.name):
            self.model.choose(Request(DEFAULT_MODELS[self.mode]))
        self._change()

    def _change(self) -> None:
        self.meaning.setText(_MEANINGS[self.mode])
        quick = _NOT_IN_QUICK if self.mode == "probe" else None
        disable_because(self.flips, quick, "Mirror half of the images. Leave it off if left and right matter.")
        disable_because(self.crops, quick, "Train on parts of images. Leave it off if a small mark decides the class.")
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
