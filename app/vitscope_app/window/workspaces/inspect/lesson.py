"""How attention works: the pinned patch, followed through one head."""

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QHideEvent, QImage, QResizeEvent, QShowEvent

from vitscope.attention.geometry import Tokens
from vitscope.explain.colours import QUERY_COLOUR, SINK_COLOUR, plain_scale
from vitscope.explain.head_trace import HeadTrace, trace_head
from vitscope.explain.methods import Abilities
from vitscope.progress import one_step
from vitscope.wording import plain_number
from vitscope_app.window.pictures import to_qimage
from vitscope_app.window.state.inspection import Inspection
from vitscope_app.window.state.session import Session
from vitscope_app.window.widgets.grid_picture import GridPicture
from vitscope_app.window.widgets.parts import Line, Part, boxed, column, label, row, scrolled
from vitscope_app.window.workspaces.inspect.stage import Stage
from vitscope_app.window.workspaces.inspect.tool import Tool
from vitscope_app.window.workspaces.inspect.vector_rows import VectorRows

_LARGEST_TERMS = 3
_STEPS = ("1. Photo, patches, tokens", "3. Matches become weights", "4. The patch takes in what it found")
_QUERIES = (
    "From each token the model makes a query (what am I looking for?), a key (what do I have?) and a value (what do "
    "I pass on?). The white box is the patch that asks, and the green box is the one whose key is shown."
)
_SCORES = (
    "The query is held against every key. A good match gives a high score, and the softmax turns the scores into "
    "weights that add up to 1. Brighter is more. Point at a cell to follow it."
)
_VALUES = "The values are added up, each times its weight. That sum is what the patch learns from the rest."


class LessonTool(Tool):
    share = 19

    def __init__(self, session: Session, inspection: Inspection, stage: Stage) -> None:
        super().__init__(session, inspection, stage)
        self.trace: HeadTrace | None = None
        self._wanted: tuple[int, int] | None = None
        self._matrices: dict[int, QImage] = {}
        self._pointed: tuple[int | None, int] | None = None
        """It holds a query or None for the pinned one, and a key."""
        self._own_changes: dict[str, tuple[object, object]] = {}
        """It holds each option that the lesson has set by itself, as it was and as it became."""
        self.heading = Line("", "heading")
        self.tokens = label(wrap=True)
        self.vectors, self.sum = VectorRows("Query and key", 2), VectorRows("Weighted values", _LARGEST_TERMS + 2)
        self.scores, self.softmax, self.matrix = map(GridPicture, ("Scores", "Weights", "Attention matrix"))
        self.ranges = [Line("", "muted") for _ in range(3)]
        self.arithmetic = Line()
        titles = [Line(text) for text in ("Scores", "Weights", "Weights of every query")]
        for text in (*titles, *self.ranges):
            text.setAlignment(Qt.AlignmentFlag.AlignCenter)
        tiles = zip(titles, (self.scores, self.softmax, self.matrix), self.ranges, strict=True)
        bodies: tuple[list[Part], ...] = (
            [self.tokens],
            [label(_QUERIES, wrap=True), self.vectors],
            [
                label(_SCORES, wrap=True),
                row(*((column(a, (b, 1), c, spacing=1), 1) for a, b, c in tiles)),
                self.arithmetic,
            ],
            [label(_VALUES, wrap=True), self.sum],
        )
        headings = [Line(text, "heading") for text in _STEPS]
        headings.insert(1, self.heading)
        steps = (column(heading, *body, spacing=3) for heading, body in zip(headings, bodies, strict=True))
        self._steps = scrolled(boxed(column(*steps, None, spacing=12)))
        self.set_content(column(self._steps))
        for tile in (self.scores, self.softmax):
            tile.hovered.connect(self._point_at_cell)
        self.matrix.hovered.connect(self._point_at)
        self.matrix.clicked.connect(self._pin_row)
        inspection.map_changed.connect(self.update_view)

    def why_not(self, abilities: Abilities) -> str | None:
        return abilities.why_no_attention

    def forget(self) -> None:
        self.trace, self._wanted, self._pointed = None, None, None

    def showEvent(self, event: QShowEvent) -> None:
        if self._inspection.forward_result and not self._inspection.map_options.pinned:
            self._set_for_now(pinned=self._inspection.stepped_pin(0, 0))
        self._stage.mentions_sinks = False  # the numbers here are the real ones, with the sinks
        self._stage.refresh()
        super().showEvent(event)

    def resizeEvent(self, event: QResizeEvent) -> None:
        for tile in (self.scores, self.softmax, self.matrix):
            tile.setFixedHeight(max(60, min(self.width() // 3 - 12, self.height() // 4)))

    def hideEvent(self, event: QHideEvent) -> None:
        self._stage.mentions_sinks = True
        if not event.spontaneous():  # a window that is minimised still has the lesson open
            self._restore_options()
        self._stage.refresh()
        self._stage.view.point_out(None)

    def refresh(self) -> None:
        inspection = self._inspection
        if not inspection.query and inspection.layer in inspection.patch_layers and not self._has_class_token():
            self._set_for_now(pinned=inspection.stepped_pin(0, 0))  # a mean of rows has no arithmetic of its own
        elif inspection.head is None:  # nor has the mean of the heads
            self._set_for_now(head=0, method=inspection.method_that_takes("head"))
        elif inspection.analysis and (wanted := (inspection.layer, inspection.head)) != self._wanted:
            self.trace, self._wanted, self._pointed = None, wanted, None
            self.work(
                one_step(trace_head, inspection.analysis, *wanted), f"Reading layer {wanted[0]}", self._show_result
            )
        self._draw()

    def _set_for_now(self, **changes: object) -> None:
        for name, value in changes.items():
            self._own_changes[name] = getattr(self._inspection.map_options, name), value
        self._inspection.change(**changes)

    def _restore_options(self) -> None:
        """The heatmap returns as the user left it. What they chose during the lesson stays."""
        options, changes, self._own_changes = self._inspection.map_options, self._own_changes, {}
        if "head" in changes and options.head != changes["head"][1]:
            del changes["method"]  # their head needs a method that has heads
        if earlier := {name: was for name, (was, became) in changes.items() if getattr(options, name) == became}:
            self._inspection.change(**earlier)

    def _has_class_token(self) -> bool:
        forward_result = self._inspection.forward_result
        assert forward_result is not None and forward_result.attention is not None
        return np.count_nonzero(forward_result.attention.layers[self._inspection.layer].geometry.readout) == 1

    def _show_result(self, trace: HeadTrace) -> None:
        self.trace, self._matrices = trace, {}
        self.update_view()

    def _row(self) -> tuple[int, int] | None:
        forward_result, query = self._inspection.forward_result, self._inspection.query
        return (
            self.trace.row(forward_result.point(*query) if query else None) if self.trace and forward_result else None
        )

    def _draw(self) -> None:
        if not self.isVisible():
            return
        trace, found = self.trace, self._row()
        if trace is None or found is None:
            self.heading.setText("Working it out…" if trace is None else "That patch was dropped before this layer")
            self._clear()
            return
        (group, pinned), geometry = found, trace.geometry
        weights = trace.weights[group, pinned]
        pointed_query, key = self._pointed or (
            None,
            int(np.argmax(weights * geometry.keys.placed[group] + weights * 1e-6)),
        )
        query = pinned if pointed_query is None else pointed_query
        query_name, key_name = _name(geometry.queries, group, query), _name(geometry.keys, group, key)
        self.heading.setText(f"2. Queries, keys and values (layer {trace.layer}, head {trace.head})")
        rows, columns = (geometry.queries if geometry.has_patch_queries else geometry.keys).grid
        self.tokens.setText(
            f"The photo is cut into patches, here {rows} × {columns}, named by (row, column). Each becomes a token: "
            "a list of numbers that describes it. Attention lets each token gather from the others. Click a patch to "
            "follow it."
        )
        pair = []
        if trace.queries is not None and trace.keys is not None:
            pair = [
                (f"query of {query_name}", trace.queries[group, query]),
                (f"key of {key_name}", trace.keys[group, key]),
            ]
        self.vectors.show_rows(pair)
        self.arithmetic.setText(trace.arithmetic(group, query, key))
        self._draw_tiles(trace, group, pinned, key)
        self.matrix.mark((pinned, None, QUERY_COLOUR), (query, key, SINK_COLOUR))

        largest = np.argsort(-np.abs(weights))[:_LARGEST_TERMS]
        terms = [
            (
                f"{'+ ' if place else ''}{weights[each]:.3f} × value of {_name(geometry.keys, group, each)}",
                weights[each] * trace.values[group, each],
            )
            for place, each in enumerate(largest)
        ]
        output = trace.output(group, pinned)
        rest = output - np.sum([vector for _, vector in terms], axis=0)
        self.sum.show_rows([*terms, (f"+ {len(weights) - len(largest):,} more", rest), ("= output", output)])
        cell, forward_result = geometry.keys.cells[group, key], self._inspection.forward_result
        self._stage.view.point_out(
            forward_result.box.cell(geometry.keys.grid, *divmod(cell, geometry.keys.grid[1]))
            if forward_result and cell >= 0
            else None
        )

    def _draw_tiles(self, trace: HeadTrace, group: int, query: int, key: int) -> None:
        keys = trace.geometry.keys
        placed = keys.placed[group] if keys.placed[group].any() else np.ones(keys.cells.shape[1], bool)
        for tile, text, table in (
            (self.scores, self.ranges[0], trace.scores),
            (self.softmax, self.ranges[1], trace.weights),
        ):
            if table is None:
                tile.show_colours(None)
                text.setText("none in this layer")
                continue
            values, spread = table[group, query], np.zeros(keys.cells.shape, np.float32)
            usable = placed & (values > values.max() - 60)  # a window's mask is -100
            spread[group] = np.where(usable, values, 0)
            scale = plain_scale(values[usable if usable.any() else placed])
            aspect = keys.grid[1] / keys.grid[0] if keys.placed.any() else 1.0
            tile.show_colours(scale.paint(keys.on_grid(spread) if keys.placed.any() else values[None]), aspect)
            cell = int(keys.cells[group, key])
            marks = [(cell // keys.grid[1], cell % keys.grid[1], SINK_COLOUR)] if cell >= 0 else []
            tile.mark(*marks)
            shown = values[usable if usable.any() else placed]
            text.setText(
                f"{shown.min():.2f} to {shown.max():.2f}"
                if table is trace.scores
                else f"up to {plain_number(shown.max())}, sum {values.sum():.2f}"
            )
        if group not in self._matrices:
            matrix = trace.weights[group]
            self._matrices[group] = to_qimage(plain_scale(matrix[:: 1 + len(matrix) // 200], 99).paint(matrix))
        self.matrix.show_colours(self._matrices[group])
        self.ranges[2].setText("{} queries × {} keys".format(*trace.weights.shape[1:]))

    def _clear(self) -> None:
        for tile in (self.scores, self.softmax, self.matrix):
            tile.show_colours(None)
        for text in (*self.ranges, self.arithmetic):
            text.setText("")
        self.vectors.show_rows(())
        self.sum.show_rows(())
        self._stage.view.point_out(None)

    def _point_at(self, pair: tuple[int | None, int] | None) -> None:
        self._pointed = pair
        self._draw()

    def _point_at_cell(self, cell: tuple[int, int] | None) -> None:
        matches: list[int] = []
        if cell and self.trace and (found := self._row()):
            keys = self.trace.geometry.keys
            on_grid = np.flatnonzero(keys.cells[found[0]] == cell[0] * keys.grid[1] + cell[1]).tolist()
            matches = on_grid if keys.placed.any() else [cell[1]]
        self._point_at((None, matches[0]) if matches else None)

    def _pin_row(self, pair: tuple[int, int]) -> None:
        if self.trace and (forward_result := self._inspection.forward_result) and (found := self._row()):
            queries = self.trace.geometry.queries
            cell = queries.cells[found[0], pair[0]]
            centre = forward_result.box.cell(queries.grid, *divmod(cell, queries.grid[1])).centre
            self._inspection.change(pinned=centre if cell >= 0 else None)


def _name(tokens: Tokens, group: int, token: int) -> str:
    if tokens.cells[group, token] >= 0:
        return "({}, {})".format(*divmod(tokens.cells[group, token], tokens.grid[1]))
    return "padding" if len(tokens.cells) > 1 else f"token {token}"
