"""Two to four models on one image, with one pointer, one zoom and one class for all."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from PySide6.QtCore import QPointF, Qt, QTimer
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QFrame, QStackedWidget

from vitscope.catalog.classes import Label, same_class
from vitscope.catalog.listing import DEFAULT_MODEL
from vitscope.catalog.request import ModelRequest
from vitscope_app.window.dialogs.figure import FigureDialog
from vitscope_app.window.state.map_options import Pixel
from vitscope_app.window.state.session import Session
from vitscope_app.window.widgets.banner import Banner
from vitscope_app.window.widgets.class_search import ClassSearch
from vitscope_app.window.widgets.filmstrip import Filmstrip
from vitscope_app.window.widgets.parts import (
    action,
    boxed,
    button,
    column,
    disable_because,
    label,
    menu_button,
    row,
    slider,
    tip,
)
from vitscope_app.window.widgets.sample_photos import sample_buttons
from vitscope_app.window.widgets.saving import save_picture
from vitscope_app.window.widgets.workspace import Workspace
from vitscope_app.window.workspaces.compare.column import Column

_FEWEST, _MOST = 2, 4
SUGGESTED = (DEFAULT_MODEL, "resnet50", "vit_small_patch14_dinov2", "resnet18")


class OnImage(Workspace):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.columns: list[Column] = []
        self._class: tuple[Label, int, tuple[Label, ...]] | None = None
        """It holds the class to explain everywhere, its index, and the list that it came from."""
        self._pinned: Pixel | None = None
        self.add = button("Add a model", self._ask_for_model)
        self.methods = button("One model, several methods", self._show_methods)
        self.search = ClassSearch()
        self.search.setPlaceholderText("Explain one class in all…")
        self.own_classes = button("Each its own class", lambda: self._choose_class(None, 0))
        self.layer = slider("Depth", 100, 45)
        self.layer.setToolTip(tip("Which layer's attention the pointer shows, from each model's first to its last."))
        self.layer.setFixedWidth(120)
        self.saving = [
            action(self, "&Save this view…", lambda: save_picture(session, self._board, "comparison"), "Ctrl+S"),
            action(self, "Make a &grid or an animation…", self.open_figure_dialog),
        ]
        self.differences = Banner(closable=False)
        self._row = row(spacing=12)
        self._board = boxed(self._row)
        self.filmstrip = Filmstrip(session)
        self.samples = sample_buttons(session, self.devicePixelRatio())
        headline = label("Drop a photo here", "display")
        promise = label("See what several models make of it, side by side. Or try a sample:", "muted")
        for text in (headline, promise):
            text.setAlignment(Qt.AlignmentFlag.AlignCenter)
        empty = QFrame()
        empty.setObjectName("dropzone")
        empty.setLayout(column(None, headline, promise, row(None, *self.samples, None), None, spacing=14))
        controls = self.add, self.methods, (self.search, 1), self.own_classes, label("Depth"), self.layer
        self.pages = QStackedWidget()
        self.pages.addWidget(empty)
        self.pages.addWidget(
            boxed(
                column(
                    row(*controls, menu_button("Export", self.saving)),
                    self.differences,
                    (self._board, 1),
                    self.filmstrip,
                )
            )
        )
        self.setLayout(column(self.pages))

        self.search.chosen.connect(lambda index: self._choose_class(self.search.labels, index))
        self.layer.valueChanged.connect(self._align)
        session.images.photo_changed.connect(self._change_photo)
        self._add(session.model.request)
        self.add_suggested()

    def add_suggested(self) -> None:
        taken = {each.slot.request.name for each in self.columns}
        self._add(ModelRequest(next(name for name in SUGGESTED if name not in taken)))

    def include(self, request: ModelRequest) -> None:
        """Add a model, in place of the last if there is no room."""
        if all(each.slot.request != request for each in self.columns):
            self._add(request) if len(self.columns) < _MOST else self.columns[-1].slot.choose(request)

    def open_figure_dialog(self) -> FigureDialog:
        dialog = FigureDialog(self._session, [each.inspection for each in self.columns], self, self.layer.value() / 100)
        if self._class:
            dialog.common_class = self._class[0].wordnet_id or self._class[0].name
        dialog.open()
        return dialog

    def showEvent(self, event: QShowEvent) -> None:
        self._activate()

    def hideEvent(self, event: QHideEvent) -> None:
        self._activate()

    def _ask_for_model(self) -> None:
        self.add_suggested()
        QTimer.singleShot(0, self.columns[-1].picker, self.columns[-1].picker.click)  # once it has its place

    def _activate(self) -> None:
        """Nothing is downloaded or run until there is a photo to show it on."""
        has_images = self._session.images.has_picture
        self.pages.setCurrentIndex(int(has_images))
        for each in self.columns:
            each.inspection.set_active(self.isVisible())
            if has_images and self.isVisible() and not (each.slot.problem or each.slot.loaded):
                main = self._session.model
                if main.loaded and main.request == each.slot.request:
                    each.slot.share(main)
                each.slot.load()
        self._align()

    def _change_photo(self) -> None:
        self._pinned, self._class = None, None
        self._activate()

    def _add(self, request: ModelRequest) -> Column:
        new = Column(self._session, request)
        self.columns.append(new)
        self._row.addWidget(new, 1)
        new.removal_wanted.connect(self._remove)
        new.view.hovered.connect(self._hover)
        new.view.clicked.connect(partial(self._pin, new))
        new.view.escaped.connect(partial(self._pin, new, None))
        new.view.stepped.connect(partial(self._move_pin, new))
        new.view.moved.connect(self._look_at)
        new.bars.chosen.connect(partial(self._choose_class_of, new))
        new.method.activated.connect(self._unpin)
        new.inspection.changed.connect(self._align)
        for each in self.columns:
            each.view.fit()
        self._activate()
        return new

    def _remove(self, old: Column) -> None:
        self.columns.remove(old)
        old.release()
        old.hide()
        old.deleteLater()
        self._align()

    def _show_methods(self) -> None:
        first = self.columns[0].slot
        methods = first.loaded.abilities.offered[:_MOST] if first.loaded else []
        self._unpin()
        for old in self.columns[max(_FEWEST, len(methods)) :]:
            self._remove(old)
        while len(self.columns) < len(methods):
            self._add(first.request)
        for each, method in zip(self.columns, methods, strict=False):
            if each.slot is not first:
                each.slot.share(first)
            each.inspection.choose_method(method.name)

    def _hover(self, pixel: Pixel | None) -> None:
        for each in self.columns:
            each.inspection.hover(pixel)

    def _pin(self, source: Column, pixel: Pixel | None) -> None:
        """A click in a model without attention pins the spot for the others."""
        if source.inspection.patch_layers or source.inspection.finding:
            self._pinned = source.inspection.toggled_pin(pixel)
        else:
            self._pinned = None if self._pinned else pixel
        self._align()

    def _move_pin(self, source: Column, columns: int, rows: int) -> None:
        self._pinned = source.inspection.stepped_pin(columns, rows)
        self._align()

    def _unpin(self) -> None:
        self._pinned = None
        self._align()

    def _look_at(self, centre: QPointF, zoom: float) -> None:
        for each in self.columns:
            each.view.look_at(centre, zoom)

    def _choose_class_of(self, source: Column, index: int) -> None:
        if source.inspection.objects:
            source.inspection.change(box=None if source.inspection.map_options.box == index else index)
        elif source.inspection.forward_result and source.inspection.forward_result.labels:
            self._choose_class(source.inspection.forward_result.labels, index)

    def _choose_class(self, labels: Sequence[Label] | None, index: int) -> None:
        self._class = None if labels is None else (labels[index], index, tuple(labels))
        self._unpin()

    def _show_differences(self) -> None:
        """Say when two maps may differ for another reason than the one being compared."""
        ready = [each.inspection for each in self.columns if each.inspection.forward_result and each.inspection.method]
        models = [each.slot.loaded for each in ready if each.slot.loaded]
        boxes = [each.forward_result.box for each in ready if each.forward_result]
        differ = {
            "the heatmap method": len({each.method for each in ready}) > 1,
            "how much of the photo the model sees": any(
                not np.allclose((box.width, box.height), (boxes[0].width, boxes[0].height), rtol=0.01) for box in boxes
            ),
        }
        if len({each.slot.request for each in ready}) < 2 or not any(differ.values()):
            self.differences.hide()
            return
        others, remedy = " and ".join(what for what, is_so in differ.items() if is_so), None
        common = [each for each in models[0].abilities.offered if all(each in one.abilities.offered for one in models)]
        if common and differ["the heatmap method"]:
            remedy = f"Use {common[0].title} for all", partial(self._use_method, common[0].name)
        self.differences.show_message(f"Besides the model, these columns differ in {others}.", remedy=remedy)

    def _use_method(self, name: str) -> None:
        self._unpin()
        for each in self.columns:
            each.inspection.choose_method(name)

    def _align(self) -> None:
        """Give every column the common class, depth and pin. A column that has just got its result needs them too."""
        for each in self.columns:
            inspection, forward_result = each.inspection, each.inspection.forward_result
            disable_because(
                each.remove, None if len(self.columns) > _FEWEST else "Two are needed.", "Remove this column"
            )
            if forward_result is None:
                continue
            target, lacks = None, None
            if self._class and forward_result.labels:
                wanted, index, labels = self._class
                target = index if forward_result.labels is labels else same_class(wanted, forward_result.labels)
                lacks = f"It has no class that means “{wanted.name}”." if target is None else None
            layer = forward_result.attention.layer_at(self.layer.value() / 100) if forward_result.attention else None
            map_options = inspection.map_options
            if (map_options.target, map_options.layer, map_options.pinned, each.lacks) != (
                target,
                layer,
                self._pinned,
                lacks,
            ):
                each.lacks = lacks
                inspection.change(target=target, layer=layer, pinned=self._pinned)
        self._show_differences()
        ready = [each.inspection.forward_result for each in self.columns if each.inspection.forward_result]
        self.search.labels = next((forward_result.labels for forward_result in ready if forward_result.labels), ())
        waiting = None if self.columns[0].inspection.forward_result else "The first column has no result yet."
        disable_because(self.search, None if self.search.labels else "No model here has classes yet.")
        disable_because(self.own_classes, None if self._class else "Each column explains its own top class.")
        disable_because(self.add, None if len(self.columns) < _MOST else f"There is room for {_MOST}.")
        disable_because(self.methods, waiting, "Shows the first column's model under its best methods.")
        disable_because(self.saving[0], waiting)
        disable_because(self.saving[1], waiting or (None if self._session.images.current else "It takes photos."))
