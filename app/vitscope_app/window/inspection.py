"""The current photo in one model: what the model made of it, and which map the user wants."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from PySide6.QtCore import QObject, Signal

from vitscope.attention.record import HeadsAbsentError
from vitscope.explain.colours import colour_tables
from vitscope.explain.heatmap import Heatmap
from vitscope.explain.maps import Evidence, Findings
from vitscope.explain.methods import METHODS, Method
from vitscope.measure.predictions import Prediction, top_predictions
from vitscope.models.preprocessing import Box
from vitscope_app.window.jobs import Job, Lane, Steps, one_step
from vitscope_app.window.model_slot import ModelSlot
from vitscope_app.window.pictures import Photo
from vitscope_app.window.session import Session

if TYPE_CHECKING:
    from vitscope.explain.analysis import Analysis
    from vitscope.models.model import Model

Pixel = tuple[float, float]
# Views of the same model and photo share one analysis, and so its forward passes.
_analyses: WeakValueDictionary[tuple[Model, Photo], Analysis] = WeakValueDictionary()


@dataclass(frozen=True)
class Wish:
    method: str = "auto"
    target: int | None = None
    layer: int | None = None
    head: int | None = None
    pinned: Pixel | None = None
    hovered: Pixel | None = None
    hide_sinks: bool = True


class Inspection(QObject):
    changed = Signal()
    """Anything may have changed."""
    map_changed = Signal()
    """Only the pointer moved."""
    forgotten = Signal()
    """The photo or the model is another, so whatever was worked out from `analysis` is stale."""

    def __init__(self, session: Session, slot: ModelSlot, parent: QObject) -> None:
        super().__init__(parent)
        self.wish = Wish()
        self.slot = slot
        self.analysis: Analysis | None = None
        """For jobs only: using it runs the model."""
        self.findings: Findings | None = None
        self._session = session
        self._active = True
        self._problem: str | None = None
        self._evidence: dict[tuple[str, int], Evidence] = {}
        self._under_way: dict[str, object] = {}
        session.images.photo_changed.connect(self._start_over)
        slot.changed.connect(self._change_model)

    @property
    def photo(self) -> Photo | None:
        return self._session.images.photo

    @property
    def problem(self) -> str | None:
        return self._session.images.photo_problem or self._problem

    @property
    def state(self) -> str:
        """What to say while there is no heatmap."""
        if self.problem:
            return self.problem if self.photo else "This file cannot be shown"
        if self.photo is None:
            return "Reading the image…"
        if self.slot.loaded is None:
            return f"Waiting for {self.slot.title}…" if self.slot.busy else "No model is loaded"
        if self.findings and self.method is None:
            return "No heatmap method applies to this model"
        return "Working out the heatmap…" if self.findings else "Predicting…"

    @property
    def method(self) -> Method | None:
        """The one that the user chose, if the model offers it."""
        loaded = self.slot.loaded
        return loaded.abilities.choose(self.wish.method) if loaded and loaded.abilities.offered else None

    @property
    def shown_method(self) -> Method | None:
        """Pointing at a patch shows its attention, whichever method is chosen."""
        method = self.method
        return METHODS["attention"] if method and self.query and "query" not in method.options else method

    @property
    def target(self) -> int | None:
        if self.findings is None or not self.findings.labels:
            return None
        return int(self.findings.probabilities.argmax()) if self.wish.target is None else self.wish.target

    @property
    def patch_layers(self) -> list[int]:
        layers = self.findings.attention.layers if self.findings and self.findings.attention else ()
        return [index for index, layer in enumerate(layers) if layer.geometry.has_patch_queries]

    @property
    def layer(self) -> int:
        if self.wish.layer is not None or self.findings is None or not (layers := self.patch_layers):
            return self.wish.layer or 0
        # A classifier never reads the patches of its last layer, so where those look is close to noise.
        return layers[(len(layers) - 1) // 2]

    @property
    def head(self) -> int | None:
        """Layers differ in their number of heads."""
        attention, head = self.findings and self.findings.attention, self.wish.head
        return head if attention and head is not None and head < attention.layers[self.layer].heads else None

    @property
    def query(self) -> Pixel | None:
        pixel = self.wish.pinned or self.wish.hovered
        return pixel if self._patch_at(pixel) else None

    def set_active(self, active: bool) -> None:
        """A workspace that is out of sight starts no work."""
        self._active = active
        if self.findings is None and not self._session.runner.running((self, "analysis")):
            self._analyse()

    def close(self) -> None:
        self._active = False
        self._forget()

    def predictions(self, count: int = 5) -> list[Prediction]:
        """The best, and the explained class if it is not among them."""
        if self.findings is None or (target := self.target) is None:
            return []
        labels, probabilities = self.findings.labels, self.findings.probabilities
        best = list(top_predictions(probabilities, labels, count))
        if all(item.index != target for item in best):
            best.append(Prediction(target, labels[target].name, float(probabilities[target])))
        return best

    def heatmap(self) -> Heatmap | None:
        """Never runs the model. None while the map is still being worked out."""
        method = self.shown_method
        if self.findings is None or method is None:
            return None
        if not method.explains_class:
            return self._attention(method, self.head)
        evidence = None if self.target is None else self._evidence.get((method.name, self.target))
        return self.findings.evidence_map(evidence, hide_sinks=self.wish.hide_sinks) if evidence else None

    def head_maps(self) -> list[Heatmap]:
        """The mean of the layer's heads, then each of them."""
        if self.findings is None or self.findings.attention is None:
            return []
        heads = self.findings.attention.layers[self.layer].heads
        return list(filter(None, (self._attention(METHODS["attention"], head) for head in (None, *range(heads)))))

    def choose_method(self, name: str) -> None:
        takes = METHODS[name].options if name in METHODS else ()
        pinned = self.wish.pinned if "query" in takes else None
        self.change(method=name, pinned=pinned, head=self.wish.head if "head" in takes else None)

    def explain_class(self, index: int) -> None:
        keep = self.method is not None and self.method.explains_class
        self.change(target=index, method=self.wish.method if keep else "auto", pinned=None, hovered=None)

    def choose_layer(self, layer: int) -> None:
        self.wish = replace(self.wish, layer=layer)
        self.change(method=self._method_that_takes("layer"))

    def choose_head(self, head: int | None) -> None:
        self.change(head=head, method=self._method_that_takes("head"))

    def show_sinks(self, shown: bool) -> None:
        self.change(hide_sinks=not shown)

    def hover(self, pixel: Pixel | None) -> None:
        moved = self._patch_at(pixel) != self._patch_at(self.wish.hovered)
        self.wish = replace(self.wish, hovered=pixel)
        if moved and self.wish.pinned is None:
            self.map_changed.emit()

    def pin(self, pixel: Pixel | None) -> None:
        self.change(pinned=self.toggled_pin(pixel))

    def move_pin(self, columns: int, rows: int) -> None:
        self.change(pinned=self.stepped_pin(columns, rows))

    def toggled_pin(self, pixel: Pixel | None) -> Pixel | None:
        """Pinning the pinned patch, or nothing, lets go."""
        patch = self._patch_at(pixel)
        return pixel if patch and patch != self._patch_at(self.wish.pinned) else None

    def stepped_pin(self, columns: int, rows: int) -> Pixel | None:
        """Without a pin, the first step pins the centre."""
        if self.findings is None:
            return None
        patch = self._patch_at(self.wish.pinned)
        x, y = (patch or self.findings.box).centre
        moved = (x + columns * patch.width, y + rows * patch.height) if patch else (x, y)
        return moved if self._patch_at(moved) else self.wish.pinned

    def change(self, **changes: Any) -> None:
        self.wish, self._problem = replace(self.wish, **changes), None
        self._work_out_what_is_missing()
        self.changed.emit()

    def _patch_at(self, pixel: Pixel | None) -> Box | None:
        findings = self.findings
        if pixel is None or findings is None or findings.attention is None or not findings.sees(*pixel):
            return None
        has_patches = findings.attention.layers[self.layer].geometry.has_patch_queries
        return findings.query_box(self.layer, pixel) if has_patches else None

    def _method_that_takes(self, option: str) -> str:
        return self.wish.method if self.shown_method and option in self.shown_method.options else "attention"

    def _attention(self, method: Method, head: int | None) -> Heatmap | None:
        assert self.findings is not None
        with suppress(HeadsAbsentError):  # they are being recomputed
            return self.findings.attention_map(
                method, layer=self.layer, head=head, query=self.query, hide_sinks=self.wish.hide_sinks
            )
        return None

    def _forget(self) -> None:
        for name in ("analysis", "evidence", "heads"):
            self._session.runner.drop((self, name))
        self.findings, self.analysis, self._evidence, self._problem = None, None, {}, None
        self.wish = replace(self.wish, target=None, pinned=None, hovered=None)
        self.forgotten.emit()

    def _start_over(self) -> None:
        self._forget()
        self._analyse()

    def _change_model(self) -> None:
        self.wish = replace(self.wish, layer=None, head=None)
        loaded = self.slot.loaded
        if loaded and self.wish.method in METHODS and loaded.abilities.why_not(METHODS[self.wish.method]):
            self.wish = replace(self.wish, method="auto")
        self._start_over()

    def _analyse(self) -> None:
        if self._active and self.photo and (loaded := self.slot.loaded):
            job = Job(_analyse(loaded.model, self.photo), Lane.DECODE, f"Predicting {self.photo.path.name}")
            self._start("analysis", job, self._show_analysis)
        self.changed.emit()

    def _show_analysis(self, result: tuple[Analysis, Findings]) -> None:
        self.analysis, self.findings = result
        self.change()

    def _work_out_what_is_missing(self) -> None:
        analysis, findings, method, target = self.analysis, self.findings, self.method, self.target
        if analysis is None or findings is None:
            return
        if method is None or target is None or not method.explains_class or (method.name, target) in self._evidence:
            self._session.runner.drop((self, "evidence"))
        elif not self._is_under_way("evidence", (method.name, target)):
            job = Job(analysis.evidence(method, target), Lane.DEVICE, method.title)
            job.on_cancel = lambda: self._fail(f"{method.title} was cancelled")
            self._start("evidence", job, self._show_evidence)
        if findings.attention and not findings.has_heads(self.layer) and not self._is_under_way("heads", self.layer):
            job = Job(one_step(analysis.recall, self.layer), Lane.DEVICE, f"Recomputing layer {self.layer}")
            self._start("heads", job, lambda _: self.change())

    def _is_under_way(self, name: str, what: object) -> bool:
        before, self._under_way[name] = self._under_way.get(name), what
        return before == what and self._session.runner.running((self, name)) is not None

    def _show_evidence(self, evidence: Evidence) -> None:
        self._evidence[evidence.method.name, evidence.target] = evidence
        self.changed.emit()

    def _fail(self, problem: str) -> None:
        self._problem = problem
        self.changed.emit()

    def _start(self, name: str, job: Job, on_done: Callable[[Any], object]) -> None:
        job.slot, job.interactive, job.on_done, job.on_error = (self, name), True, on_done, self._fail
        self._session.runner.start(job)


def _analyse(model: Model, photo: Photo) -> Steps[tuple[Analysis, Findings]]:
    from vitscope.explain.analysis import Analysis

    colour_tables()  # imports matplotlib here, so that the GUI thread need not
    analysis = _analyses.get((model, photo)) or _analyses.setdefault((model, photo), Analysis(model, photo.image))
    yield Lane.DEVICE
    return analysis, analysis.findings
