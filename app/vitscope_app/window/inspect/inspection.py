"""The state of the Inspect workspace: one photo, what the model made of it, and which map the user wants."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QObject, Signal

from vitscope.explain.colours import colour_tables
from vitscope.explain.heatmap import Heatmap
from vitscope.explain.maps import Evidence, Findings
from vitscope.explain.methods import METHODS, Method
from vitscope.measure.predictions import Prediction, top_predictions
from vitscope_app.window.jobs import Job, Lane, Steps, one_step
from vitscope_app.window.pictures import Photo, read_photo
from vitscope_app.window.session import Session

if TYPE_CHECKING:
    from vitscope.explain.analysis import Analysis
    from vitscope.models.model import Model

Pixel = tuple[float, float]


@dataclass(frozen=True)
class Wish:
    method: str = "auto"
    target: int | None = None
    layer: int | None = None
    head: int | None = None
    pinned: Pixel | None = None
    hovered: Pixel | None = None
    hide_sinks: bool = True

    @property
    def query(self) -> Pixel | None:
        return self.pinned or self.hovered


class Inspection(QObject):
    changed = Signal()
    """Anything may have changed."""
    map_changed = Signal()
    """Only the pointer moved."""

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(parent)
        self.wish = Wish()
        self.photo: Photo | None = None
        self.findings: Findings | None = None
        self.problem: str | None = None
        self._session = session
        self._analysis: Analysis | None = None
        self._evidence: dict[tuple[str, int], Evidence] = {}
        session.images.current_changed.connect(self._read_photo)
        session.model.changed.connect(self._change_model)

    @property
    def method(self) -> Method | None:
        """The one that the user chose, if the model offers it."""
        loaded = self._session.model.loaded
        return loaded.abilities.choose(self.wish.method) if loaded else None

    @property
    def shown_method(self) -> Method | None:
        """Pointing at a patch shows its attention, whichever method is chosen."""
        method = self.method
        return METHODS["attention"] if method and self.wish.query and "query" not in method.options else method

    @property
    def target(self) -> int | None:
        if self.findings is None or not self.findings.labels:
            return None
        return int(self.findings.probabilities.argmax()) if self.wish.target is None else self.wish.target

    @property
    def layer(self) -> int:
        if self.wish.layer is not None or self.findings is None or self.findings.attention is None:
            return self.wish.layer or 0
        # A classifier never reads the patches of its last layer, so where those look is close to noise.
        last = len(self.findings.attention.layers) - 1
        return last // 2 if self.findings.labels else last

    def predictions(self) -> list[Prediction]:
        """The top five, and the explained class if it is not among them."""
        if self.findings is None or (target := self.target) is None:
            return []
        labels, probabilities = self.findings.labels, self.findings.probabilities
        best = list(top_predictions(probabilities, labels))
        if all(item.index != target for item in best):
            best.append(Prediction(target, labels[target].name, float(probabilities[target])))
        return best

    def heatmap(self) -> Heatmap | None:
        """Never runs the model. None while the map is still being worked out."""
        method, wish = self.shown_method, self.wish
        if self.findings is None or method is None:
            return None
        if not method.explains_class:
            return self._attention(method, wish.head)
        evidence = None if self.target is None else self._evidence.get((method.name, self.target))
        return self.findings.evidence_map(evidence, hide_sinks=wish.hide_sinks) if evidence else None

    def head_maps(self) -> list[Heatmap]:
        """The mean of the layer's heads, then each of them."""
        if self.findings is None or self.findings.attention is None:
            return []
        heads = self.findings.attention.layers[self.layer].heads
        return [self._attention(METHODS["attention"], head) for head in (None, *range(heads))]

    def choose_method(self, name: str) -> None:
        takes = METHODS[name].options if name in METHODS else ()
        self._wish(
            method=name,
            pinned=self.wish.pinned if "query" in takes else None,
            head=self.wish.head if "head" in takes else None,
        )

    def explain_class(self, index: int) -> None:
        keep = self.method is not None and self.method.explains_class
        self._wish(target=index, method=self.wish.method if keep else "auto", pinned=None, hovered=None)

    def choose_layer(self, layer: int) -> None:
        self._wish(layer=layer, method=self._method_that_takes("layer"))

    def choose_head(self, head: int | None) -> None:
        self._wish(head=head, method=self._method_that_takes("head"))

    def show_sinks(self, shown: bool) -> None:
        self._wish(hide_sinks=not shown)

    def hover(self, pixel: Pixel | None) -> None:
        patch = self._patch_at(pixel)
        if patch != self.wish.hovered:
            self.wish = replace(self.wish, hovered=patch)
            if self.wish.pinned is None:
                self.map_changed.emit()

    def pin(self, pixel: Pixel | None) -> None:
        """Pinning the pinned patch, or nothing, lets go."""
        patch = self._patch_at(pixel)
        self._wish(pinned=None if patch == self._patch_at(self.wish.pinned) else patch)

    def move_pin(self, columns: int, rows: int) -> None:
        if self.findings is None or self.findings.attention is None:
            return
        box = self.findings.box
        x, y = self.wish.pinned or (box.left + box.width / 2, box.top + box.height / 2)
        if self.wish.pinned:
            patch = self.findings.query_box(self.layer, (x, y))
            x, y = x + columns * patch.width, y + rows * patch.height
        self._wish(pinned=self._patch_at((x, y)) or self.wish.pinned)

    def _patch_at(self, pixel: Pixel | None) -> Pixel | None:
        """The centre of the patch under a pixel, so that moving within a patch changes nothing."""
        findings = self.findings
        if pixel is None or findings is None or findings.attention is None or not findings.sees(*pixel):
            return None
        centre = findings.query_box(self.layer, pixel).centre
        return centre if findings.sees(*centre) else pixel

    def _method_that_takes(self, option: str) -> str:
        return self.wish.method if self.shown_method and option in self.shown_method.options else "attention"

    def _attention(self, method: Method, head: int | None) -> Heatmap:
        assert self.findings is not None
        wish = self.wish
        return self.findings.attention_map(
            method, layer=self.layer, head=head, query=wish.query, hide_sinks=wish.hide_sinks
        )

    def _wish(self, **changes: Any) -> None:
        self.wish = replace(self.wish, **changes)
        self._work_out_evidence()
        self.changed.emit()

    def _forget(self) -> None:
        for slot in ("analysis", "evidence"):
            self._session.runner.drop((self, slot))
        self.findings, self._analysis, self._evidence = None, None, {}
        self.wish = replace(self.wish, target=None, pinned=None, hovered=None)

    def _read_photo(self) -> None:
        self._forget()
        self.photo, self.problem = None, None
        self._session.runner.drop((self, "photo"))
        if path := self._session.images.current:
            self._start("photo", one_step(read_photo, path), Lane.DECODE, None, self._show_photo)
        self.changed.emit()

    def _show_photo(self, photo: Photo) -> None:
        self.photo = photo
        self._analyse()

    def _change_model(self) -> None:
        self._forget()
        self.wish = replace(self.wish, layer=None, head=None)
        loaded = self._session.model.loaded
        if loaded and self.wish.method in METHODS and loaded.abilities.why_not(METHODS[self.wish.method]):
            self.wish = replace(self.wish, method="auto")
        self._analyse()

    def _analyse(self) -> None:
        if self.photo:
            self.problem = None
            if loaded := self._session.model.loaded:
                steps = _analyse(loaded.model, self.photo)
                self._start("analysis", steps, Lane.DECODE, f"Predicting {self.photo.path.name}", self._show_analysis)
        self.changed.emit()

    def _show_analysis(self, result: tuple[Analysis, Findings]) -> None:
        self._analysis, self.findings = result
        self._wish()

    def _work_out_evidence(self) -> None:
        method, target = self.method, self.target
        if self._analysis is None or method is None or target is None or not method.explains_class:
            self._session.runner.drop((self, "evidence"))
        elif (method.name, target) not in self._evidence:
            steps = self._analysis.evidence(method, target)
            self._start("evidence", steps, Lane.DEVICE, method.title, self._show_evidence)

    def _show_evidence(self, evidence: Evidence) -> None:
        self._evidence[evidence.method.name, evidence.target] = evidence
        self.changed.emit()

    def _fail(self, problem: str) -> None:
        self.problem = problem
        self.changed.emit()

    def _start(self, slot: str, steps: Steps[Any], lane: Lane, title: str | None, on_done: Any) -> None:
        job = Job(steps, lane, title, (self, slot), interactive=True, on_done=on_done, on_error=self._fail)
        self._session.runner.start(job)


def _analyse(model: Model, photo: Photo) -> Steps[tuple[Analysis, Findings]]:
    from vitscope.explain.analysis import Analysis

    colour_tables()  # imports matplotlib here, so that the GUI thread need not
    analysis = Analysis(model, photo.image)
    yield Lane.DEVICE
    return analysis, analysis.findings
