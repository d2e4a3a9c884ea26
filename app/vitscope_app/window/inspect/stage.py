"""The photo and its heatmap, with the title above and the legend below."""

from PySide6.QtWidgets import QCheckBox, QSizePolicy, QWidget

from vitscope.explain.colours import DEFAULT_OPACITY
from vitscope.explain.figure import sink_note
from vitscope_app.window.inspect.inspection import Inspection
from vitscope_app.window.session import Session
from vitscope_app.window.widgets.heatmap_view import HeatmapView
from vitscope_app.window.widgets.legend import Legend
from vitscope_app.window.widgets.parts import Line, column, icon_button, label, row, slider, tip


class Stage(QWidget):
    def __init__(self, inspection: Inspection, session: Session) -> None:
        super().__init__()
        self._inspection, self._session = inspection, session
        self.title = Line("", "heading")
        self.hint = Line("", "muted")
        for line in (self.title, self.hint):  # they change with every hover, which must not move the layout
            line.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.view = HeatmapView()
        self.legend = Legend()
        self.opacity = slider("Opacity", 100, round(100 * DEFAULT_OPACITY))
        self.opacity.setFixedWidth(110)
        self.smooth = QCheckBox("Smooth")
        self.smooth.setChecked(True)
        self.smooth.setToolTip(tip("Blend between patches. Switch it off to see the model's real grid."))
        zooms = row(
            icon_button("zoom-out", "Zoom out (−)", lambda: self.view.zoom_by(1 / 1.4)),
            icon_button("zoom-in", "Zoom in (+), or turn the wheel. Drag to pan.", lambda: self.view.zoom_by(1.4)),
            icon_button("fit", "Fit the photo (0)", self.view.fit),
            spacing=0,
        )
        controls = row(self.legend, None, label("Opacity"), self.opacity, self.smooth, zooms, spacing=10)
        self.setLayout(column(column(self.title, self.hint, spacing=1), (self.view, 1), controls, spacing=6))

        self.view.hovered.connect(inspection.hover)
        self.view.clicked.connect(inspection.pin)
        self.view.stepped.connect(inspection.move_pin)
        self.view.escaped.connect(lambda: inspection.pin(None))
        self.opacity.valueChanged.connect(lambda value: self.view.set_opacity(value / 100))
        self.smooth.toggled.connect(self._refresh)
        inspection.changed.connect(self._refresh)
        inspection.map_changed.connect(self._refresh)

    def _refresh(self) -> None:
        inspection = self._inspection
        heatmap, findings = inspection.heatmap(), inspection.findings
        self.view.show_photo(inspection.photo, inspection.problem or "")
        self.view.show_heatmap(heatmap, findings.box if findings else None, smooth=self.smooth.isChecked())
        self.legend.show_heatmap(heatmap)
        self.title.setText(heatmap.title if heatmap else self._state())
        notes = [
            inspection.photo.image.info.get("note", "") if inspection.photo else "",
            self._gesture(),
            sink_note(heatmap) if heatmap else "",
        ]
        self.hint.setText(" · ".join(filter(None, notes)))

    def _state(self) -> str:
        inspection, slot = self._inspection, self._session.model
        if inspection.problem:
            return inspection.problem if inspection.photo else "This file cannot be shown"
        if inspection.photo is None:
            return "Reading the image…"
        if slot.loaded is None:
            return f"Waiting for {slot.title}…" if slot.busy else "No model is loaded"
        return "Working out the heatmap…" if inspection.findings else "Predicting…"

    def _gesture(self) -> str:
        findings, wish = self._inspection.findings, self._inspection.wish
        if findings is None or findings.attention is None:
            return ""
        if wish.pinned:
            return "Pinned: click the patch again, or press Esc, to let go"
        return "Click to pin this patch" if wish.hovered else "Move over the photo to see where each patch looks"
