"""Bringing one's own model."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QCompleter, QDialog, QFormLayout, QLayout, QLineEdit, QWidget

from vitscope.catalog.classes import KNOWN_LISTS
from vitscope.catalog.entries import Interpolation
from vitscope.catalog.listing import choices
from vitscope.catalog.request import WEIGHTS_SUFFIXES, Request
from vitscope.errors import UsageError
from vitscope_app.window.dialogs import ask_files, ask_folder
from vitscope_app.window.jobs import Job, Lane, Steps
from vitscope_app.window.model_slot import import_torch
from vitscope_app.window.session import Session
from vitscope_app.window.widgets.banner import Banner
from vitscope_app.window.widgets.parts import boxed, button, column, combo, label, row

if TYPE_CHECKING:
    from vitscope.models.blueprint import Blueprint

_OWN = "As the model has it"
_INTRODUCTION = (
    "Name a model, choose a file of weights, or both. A checkpoint of timm's train.py and a Hugging Face folder "
    "describe themselves. No code in a file is ever run."
)


class ImportDialog(QDialog):
    def __init__(self, session: Session, model: str, weights: str, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Import a model")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._session = session
        self.model = QLineEdit(model, placeholderText="Catalogue id, timm name, Hugging Face id or folder")
        completer = QCompleter([choice.name for choice in choices()], self)
        completer.setFilterMode(Qt.MatchFlag.MatchContains)
        completer.setCaseSensitivity(Qt.CaseSensitivity.CaseInsensitive)
        self.model.setCompleter(completer)
        self.weights = QLineEdit(placeholderText="The model's own, or a .safetensors, .pth or .pth.tar file")
        self.classes = combo("Class names", {None: _OWN, **KNOWN_LISTS})
        self.name = QLineEdit(placeholderText="How it appears in every list")
        self.ema = combo(
            "Averaged weights", {None: "As its authors do", True: "Use the EMA copy", False: "Use the plain weights"}
        )
        self.fit = combo(
            "Resize",
            {None: _OWN, "crop": "The short side, then crop", "squash": "Both sides", "pad": "The long side, then pad"},
        )
        self.interpolation = combo(
            "Interpolation", {None: _OWN} | {name: name.title() for name in get_args(Interpolation)}
        )
        self.numbers = {key: QLineEdit(placeholderText=_OWN) for key in ("size", "crop_fraction", "mean", "std")}
        self.banner = Banner(closable=False)
        self.start = button("Import", self._import, "primary")
        self.start.setDefault(True)

        basics = QFormLayout()
        self.model.setAccessibleName("Model")
        self.weights.setAccessibleName("Weights")
        basics.addRow("Model", row((self.model, 1), button("Folder…", self._ask_folder)))
        basics.addRow("Weights", row((self.weights, 1), button("File…", self._ask_weights)))
        basics.addRow("Class names", row((self.classes, 1), button("File…", self._ask_classes)))
        basics.addRow("Name", self.name)
        form = QFormLayout()
        form.addRow("Averaged weights", self.ema)
        form.addRow("Resize", self.fit)
        form.addRow("Interpolation", self.interpolation)
        for key, field in self.numbers.items():
            form.addRow(key.replace("_", " ").capitalize(), field)
        advanced, unfold = boxed(form), QCheckBox("Advanced options")
        unfold.toggled.connect(advanced.setVisible)
        introduction = label(_INTRODUCTION, "muted", wrap=True)
        introduction.setMinimumWidth(600)
        buttons = row(None, button("Cancel", self.reject), self.start)
        layout = column(introduction, basics, unfold, advanced, self.banner, buttons, margin=16, spacing=12)
        layout.setSizeConstraint(QLayout.SizeConstraint.SetFixedSize)
        self.setLayout(layout)
        advanced.hide()
        self.finished.connect(lambda: session.runner.drop(self))
        if weights:
            self.use_weights(Path(weights))

    def use_weights(self, path: Path) -> None:
        self.weights.setText(str(path))
        if not self.name.text():
            self.name.setText(re.sub(r"[^\w-]+", "-", path.name.partition(".")[0]).strip("-")[:50] + "-import")
        if not self.model.text().strip():
            self._run(_suggest(path), f"Reading {path.name}", self._show_suggestions)

    def _show_suggestions(self, names: list[str]) -> None:
        self._idle()
        if names and not self.model.text().strip():
            self.model.setText(names[0])
            choose = " They may prepare images differently, so name the right one." * (len(names) > 1)
            self.banner.show_message(f"This file fits {' and '.join(names)}.{choose}")

    def _import(self) -> None:
        model, weights = (field.text().strip().strip('"') for field in (self.model, self.weights))
        name = self.name.text().strip()
        try:
            if not ((model or weights) and name):
                raise UsageError("Give a model or a file of weights, and a name to keep it under.")
            changes = self._preprocessing()
        except UsageError as error:
            self.banner.show_problem(str(error))
            return
        request = Request(
            model or weights, (model and weights) or None, self.classes.currentData(), self.ema.currentData()
        )
        self._run(_import(request, name, changes), f"Importing {name}", lambda saved: self._finish(name, saved))

    def _preprocessing(self) -> dict[str, Any]:
        changes = {"fit": self.fit.currentData(), "interpolation": self.interpolation.currentData()}
        for key, field in self.numbers.items():
            if text := field.text().strip("()[] "):
                changes[key] = _numbers(key, text)
        return {key: value for key, value in changes.items() if value is not None}

    def _finish(self, name: str, saved: Blueprint) -> None:
        self._session.check_downloads()
        self._session.inspect(Request(name))
        self._session.notice.emit(" ".join([f"Imported {name}.", *(note for note in saved.notes if "EMA" in note)]))
        self.accept()

    def _run(self, steps: Steps[Any], title: str, on_done: Any) -> None:
        self.start.setEnabled(False)
        self.banner.show_message(f"{title}…")
        job = Job(steps, Lane.NETWORK, title, slot=self, on_done=on_done, on_error=self._fail, on_cancel=self._idle)
        self._session.runner.start(job)

    def _idle(self) -> None:
        self.start.setEnabled(True)
        self.banner.hide()

    def _fail(self, problem: str) -> None:
        self._idle()
        self.banner.show_problem(problem)

    def _ask_folder(self) -> None:
        if folder := ask_folder(self, self._session.settings, "A Hugging Face folder, or the output of a training"):
            self.model.setText(str(folder))

    def _ask_weights(self) -> None:
        for path in ask_files(self, self._session.settings, "Open weights file", {"Weights": WEIGHTS_SUFFIXES})[:1]:
            self.use_weights(path)

    def _ask_classes(self) -> None:
        kinds = {"Class names": (".txt", ".csv", ".tsv", ".json")}
        for path in ask_files(self, self._session.settings, "Open class names", kinds)[:1]:
            self.classes.addItem(path.name, str(path))
            self.classes.setCurrentIndex(self.classes.count() - 1)


def _numbers(key: str, text: str) -> Any:
    # A comma is a decimal mark unless the text has points: "0,5 0,5 0,5" and "0.5, 0.5, 0.5" mean the same.
    parts = (
        re.split(r"[,;\s]+", text)
        if "." in text
        else [part.replace(",", ".") for part in re.split(r",?\s+|;\s*", text)]
    )
    try:
        if key in ("mean", "std"):
            return tuple(map(float, parts))
        (only,) = parts
        return int(only) if key == "size" else float(only)
    except ValueError:
        raise UsageError(f"The {key.replace('_', ' ')} cannot be {text!r}.") from None


def _suggest(path: Path) -> Steps[list[str]]:
    yield from import_torch()
    yield Lane.NETWORK
    from vitscope.models.sources import architectures_for

    return architectures_for(path)


def _import(request: Request, name: str, preprocessing: dict[str, Any]) -> Steps[Blueprint]:
    yield from import_torch()
    yield Lane.NETWORK
    from vitscope.importing import import_model

    return (yield from import_model(request, name, preprocessing))
