"""The current photo in one model: what the model made of it, and which map the user wants."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from PySide6.QtCore import QObject, Signal

from vitscope.attention.record import HeadsAbsentError
from vitscope.catalog.entries import DETECT, SEGMENT
from vitscope.explain.anomaly import Finding
from vitscope.explain.colours import colour_table
from vitscope.explain.found_mask import FoundMask, area_summary
from vitscope.explain.heatmap import Heatmap
from vitscope.explain.maps import Evidence, ForwardResult
from vitscope.explain.methods import MASK_MAP, METHODS, Method
from vitscope.explain.objects import FoundObjects, box_summary
from vitscope.explain.overlays import DrawnBox
from vitscope.models.preprocessing import Box
from vitscope.models.rules import ANOMALOUS, GOOD
from vitscope.progress import Lane, Work, on_lane, one_step
from vitscope.tasks.classification.predictions import Prediction, top_predictions
from vitscope_app.window.pictures import Photo
from vitscope_app.window.state.jobs import Job
from vitscope_app.window.state.map_options import MapOptions, Pixel
from vitscope_app.window.state.model_slot import ModelSlot
from vitscope_app.window.state.session import Session

if TYPE_CHECKING:
    from vitscope.explain.analysis import Analysis
    from vitscope.models.model import Model
    from vitscope.workflows.frames import FrameResult

# Views of the same model and photo share one analysis, and so its forward passes.
_analyses: WeakValueDictionary[tuple[Model, Photo], Analysis] = WeakValueDictionary()


class Inspection(QObject):
    changed = Signal()
    """Anything may have changed."""
    map_changed = Signal()
    """Only the pointer moved."""
    forgotten = Signal()
    """The photo or the model has changed, so whatever was worked out from `analysis` is stale."""

    def __init__(self, session: Session, slot: ModelSlot, parent: QObject) -> None:
        super().__init__(parent)
        self.map_options = MapOptions()
        self.slot = slot
        self.analysis: Analysis | None = None
        """Only jobs may use it, because that runs the model."""
        self.forward_result: ForwardResult | None = None
        self._session = session
        self._active = True
        self._problem: str | None = None
        self._evidence: dict[tuple[str, int], Evidence] = {}
        self._earlier: Analysis | None = None
        """It is of this photo, with other texts."""
        self._under_way: dict[str, object] = {}
        self._tracks: list[DrawnBox] | None = None
        self._video: object = None
        """It names the video of the last photo, if that was a frame."""
        session.images.photo_changed.connect(self._change_photo)
        slot.changed.connect(self._change_model)

    @property
    def photo(self) -> Photo | None:
        return self._session.images.photo

    @property
    def finding(self) -> Finding | None:
        return self.forward_result.finding if self.forward_result else None

    @property
    def objects(self) -> FoundObjects | None:
        return self.forward_result.objects if self.forward_result else None

    @property
    def mask(self) -> FoundMask | None:
        return self.forward_result.mask if self.forward_result else None

    @property
    def wants_patch(self) -> bool:
        """Say whether the model finds only the patches that it is given, as UP-DETR does."""
        return bool(self.slot.loaded and self.slot.loaded.model.entry.looks_for_patches)

    @property
    def finds_boxes(self) -> bool:
        return self.slot.task == DETECT and not self.wants_patch

    @property
    def is_playing(self) -> bool:
        """While a video plays, `Live` brings the results, which may be a few frames old, and there is no `analysis`."""
        return self._session.images.video.playing

    @property
    def problem(self) -> str | None:
        return self._session.images.photo_problem or self._problem

    @property
    def state(self) -> str:
        """Give the text to show while there is no heatmap."""
        if self.problem:
            return self.problem if self.photo else "This file cannot be shown"
        if self.photo is None:
            return "Reading the image…"
        if self.slot.loaded is None:
            return f"Waiting for {self.slot.title}…" if self.slot.busy else "No model is loaded"
        if self.forward_result and self.slot.task == DETECT:
            return "Drag a rectangle over the photo" if self.wants_patch else (self.answer() or ("",))[0].capitalize()
        if self.forward_result and self.method is None:
            return "No heatmap method applies to this model"
        return "Working out the heatmap…" if self.forward_result else "Predicting…"

    @property
    def method(self) -> Method | None:
        """Give the method that the user chose, if the model offers it."""
        loaded = self.slot.loaded
        return loaded.abilities.choose(self.map_options.method) if loaded and loaded.abilities.offered else None

    @property
    def shown_method(self) -> Method | None:
        """Pointing at a patch shows its attention, whichever method is chosen."""
        method = self.method
        return (
            METHODS["attention"]
            if method and self.query and not self.finding and "query" not in method.options
            else method
        )

    @property
    def target(self) -> int | None:
        if self.forward_result is None or not self.forward_result.labels:
            return None
        return (
            int(self.forward_result.probabilities.argmax())
            if self.map_options.target is None
            else self.map_options.target
        )

    @property
    def patch_layers(self) -> list[int]:
        layers = self.forward_result.attention.layers if self.forward_result and self.forward_result.attention else ()
        return [index for index, layer in enumerate(layers) if layer.geometry.has_patch_queries]

    @property
    def layer(self) -> int:
        if self.map_options.layer is not None or self.forward_result is None or not (layers := self.patch_layers):
            return self.map_options.layer or 0
        if self.slot.task == DETECT:
            return layers[-1]
        # A classifier never reads the patches of its last layer, so where those look is close to noise.
        return layers[(len(layers) - 1) // 2]

    @property
    def head(self) -> int | None:
        """Give the chosen head if this layer has it. Layers differ in their number of heads."""
        attention, head = self.forward_result and self.forward_result.attention, self.map_options.head
        return head if attention and head is not None and head < attention.layers[self.layer].heads else None

    @property
    def query(self) -> Pixel | None:
        pixel = self.map_options.pinned or self.map_options.hovered
        return pixel if self._patch_at(pixel) and self.map_options.box is None else None

    @property
    def warning(self) -> str | None:
        """Say why the chosen map can mislead. A hover leaves it standing, so that the layout does not jump."""
        method = self.method
        if self.forward_result is None or method is None or method.explains_class or self.map_options.pinned:
            return None
        if self.finding or self.slot.task in (DETECT, SEGMENT):
            return None
        return self.forward_result.read_out_warning(self.layer)

    def set_active(self, active: bool) -> None:
        """A workspace that is out of sight starts no work."""
        self._active = active
        if self.forward_result is None and not self._session.runner.running((self, "analysis")):
            self._analyse()

    def close(self) -> None:
        self._active = False
        self._forget()

    def predictions(self, count: int = 5) -> list[Prediction]:
        """List the top classes, and the explained class if it is not among them."""
        if self.forward_result is None or (target := self.target) is None:
            return []
        labels, probabilities = self.forward_result.labels, self.forward_result.probabilities
        are_values = self.forward_result.are_values
        fits = self.forward_result.fits
        best = list(top_predictions(probabilities, labels, count, are_values=are_values, fits=fits))
        if all(item.index != target for item in best):
            fit = None if fits is None else float(fits[target])
            best.append(Prediction(target, labels[target].name, float(probabilities[target]), are_values, fit))
        return best

    def answer(self) -> tuple[str, float] | None:
        """Give the prediction in a word or two, with its probability, value or score."""
        if found := self.finding:
            return ANOMALOUS if found.is_anomalous else GOOD, found.score
        if mask := self.mask:
            return area_summary(mask.areas), float(mask.shares.sum())
        if objects := self.objects:
            names = list(map(objects.name_of, objects.above(self.map_options.min_score)))
            return box_summary(names), float(objects.scores.max())
        return next(((each.label, each.probability) for each in self.predictions(1)), None)

    def boxes(self) -> list[DrawnBox]:
        options = self.map_options
        if self.mask:
            return self.mask.drawn
        if self._tracks is not None and options.box is None:
            return self._tracks
        return self.objects.drawn(options.min_score, options.box, options.decoder_layer) if self.objects else []

    def heatmap(self) -> Heatmap | None:
        """Give the map without running the model, or None while it is still being worked out."""
        method = self.shown_method
        if self.forward_result is None or method is None:
            return None
        if self.finding:
            return self.finding.heatmap(self.query)
        if self.mask and method is MASK_MAP:
            return self.mask.heatmap(self.map_options.target)
        if self.slot.task == DETECT and not self.query:
            return self.map_options.box_map(self.objects, self.map_options.head) if self.objects else None
        if not method.explains_class:
            return self._attention(method, self.head)
        evidence = None if self.target is None else self._evidence.get((method.name, self.target))
        return self.forward_result.evidence_map(evidence, hide_sinks=self.map_options.hide_sinks) if evidence else None

    def head_maps(self) -> list[Heatmap]:
        """Map the mean of the layer's heads, then each of them."""
        if self.slot.task == DETECT and not self.query:
            return self.map_options.box_head_maps(self.objects) if self.objects else []
        if self.forward_result is None or self.forward_result.attention is None:
            return []
        heads = self.forward_result.attention.layers[self.layer].heads
        return list(filter(None, (self._attention(METHODS["attention"], head) for head in (None, *range(heads)))))

    def choose_method(self, name: str) -> None:
        takes = METHODS[name].options if name in METHODS else ()
        pinned = self.map_options.pinned if "query" in takes else None
        self.change(method=name, pinned=pinned, head=self.map_options.head if "head" in takes else None)

    def explain_class(self, index: int) -> None:
        keep = self.method is not None and self.method.explains_class
        self.change(target=index, method=self.map_options.method if keep else "auto", pinned=None, hovered=None)

    def choose_layer(self, layer: int) -> None:
        self.map_options = replace(self.map_options, layer=layer)
        self.change(method=self.method_that_takes("layer"))

    def choose_head(self, head: int | None) -> None:
        self.change(head=head, method=self.method_that_takes("head"))

    def show_sinks(self, shown: bool) -> None:
        self.change(hide_sinks=not shown)

    def hover(self, pixel: Pixel | None) -> None:
        moved = self._patch_at(pixel) != self._patch_at(self.map_options.hovered)
        self.map_options = replace(self.map_options, hovered=pixel)
        if moved and self.map_options.pinned is None:
            self.map_changed.emit()

    def pin(self, pixel: Pixel | None) -> None:
        """A click in a box follows it, and a second one, or a click elsewhere, lets go of it."""
        options, found = self.map_options, None if self.wants_patch else self.objects
        box = found.at(*pixel, options.min_score) if found and pixel and not self.is_playing else None
        if box is not None or options.box is not None:
            self.change(box=None if box == options.box else box, pinned=None, hovered=None)
        else:
            self.change(pinned=self.toggled_pin(pixel))

    def look_for(self, corners: tuple[float, ...]) -> None:
        """Let UP-DETR look for a patch, which is given in fractions of the photo."""

        def show(found: FoundObjects) -> None:
            assert self.forward_result is not None
            self.forward_result = replace(self.forward_result, objects=found)
            self.change(box=found.above(0)[0], pinned=None)

        if self.analysis:
            self._start("patch", Job(one_step(self.analysis.box_pass.look_for, corners), Lane.DEVICE), show)

    def show_frame_result(self, result: FrameResult) -> None:
        evidence, self.forward_result = result.evidence, result.forward_result
        self._evidence = {(evidence.method.name, evidence.target): evidence} if evidence else {}
        self.map_options = replace(self.map_options, box=None)
        self.changed.emit()

    def show_tracks(self, boxes: list[DrawnBox] | None) -> None:
        """They take the place of the photo's own boxes."""
        if boxes is not self._tracks:
            self._tracks = boxes
            self.changed.emit()

    def move_pin(self, columns: int, rows: int) -> None:
        self.change(pinned=self.stepped_pin(columns, rows))

    def toggled_pin(self, pixel: Pixel | None) -> Pixel | None:
        """Give the pin after a click. A click on the pinned patch, or on nothing, removes it."""
        patch = self._patch_at(pixel)
        return pixel if patch and patch != self._patch_at(self.map_options.pinned) else None

    def stepped_pin(self, columns: int, rows: int) -> Pixel | None:
        """Without a pin, the first step pins the centre."""
        if self.forward_result is None:
            return None
        patch = self._patch_at(self.map_options.pinned)
        x, y = (patch or self.forward_result.box).centre
        moved = (x + columns * patch.width, y + rows * patch.height) if patch else (x, y)
        return moved if self._patch_at(moved) else self.map_options.pinned

    def change(self, **changes: Any) -> None:
        self.map_options, self._problem = replace(self.map_options, **changes), None
        self._compute_missing()
        self.changed.emit()

    def _patch_at(self, pixel: Pixel | None) -> Box | None:
        forward_result = self.forward_result
        if pixel and forward_result and forward_result.finding and forward_result.sees(*pixel):
            return forward_result.finding.patch_at(*pixel)
        if (
            pixel is None
            or forward_result is None
            or forward_result.attention is None
            or not forward_result.sees(*pixel)
        ):
            return None
        has_patches = forward_result.attention.layers[self.layer].geometry.has_patch_queries
        return forward_result.query_box(self.layer, pixel) if has_patches else None

    def method_that_takes(self, option: str) -> str:
        return self.map_options.method if self.shown_method and option in self.shown_method.options else "attention"

    def _attention(self, method: Method, head: int | None) -> Heatmap | None:
        assert self.forward_result is not None
        with suppress(HeadsAbsentError):  # they are being recomputed
            return self.forward_result.attention_map(
                method, layer=self.layer, head=head, query=self.query, hide_sinks=self.map_options.hide_sinks
            )
        return None

    def _forget(self) -> None:
        for name in ("analysis", "evidence", "heads", "patch"):
            self._session.runner.drop((self, name))
        self.forward_result, self.analysis, self._evidence, self._problem = None, None, {}, None
        self._earlier = None
        self.map_options = replace(self.map_options, target=None, pinned=None, hovered=None, box=None)
        self.forgotten.emit()

    def _change_photo(self) -> None:
        """From one frame of a video to another, the class and the pin stay."""
        before, options = self._video, self.map_options
        self._video = self.photo.path if self.photo and self._session.images.video.is_open else None
        self._forget()
        if before and before == self._video:
            self.map_options = replace(options, box=None)
        self._analyse()

    def _change_texts(self, earlier: Analysis, texts: tuple[str, ...]) -> None:
        """Keep the photo's passes. Explain the text that is new, or else the one that was being explained."""
        known, target = earlier.model.wording.texts, self.map_options.target
        wanted = [text for text in texts if text not in known] or list(known[target:][:1] if target is not None else ())
        keeps_method = self.map_options.method in METHODS and METHODS[self.map_options.method].explains_class and texts
        self._forget()
        self._earlier = earlier
        self.map_options = replace(
            self.map_options,
            target=texts.index(wanted[-1]) if wanted and wanted[-1] in texts else None,
            method=self.map_options.method if keeps_method else "auto",
        )
        self._analyse()

    def _change_model(self) -> None:
        loaded, earlier = self.slot.loaded, self.analysis or self._earlier
        if loaded and earlier and loaded.model.text_tower and loaded.model.text_tower is earlier.model.text_tower:
            self._change_texts(earlier, loaded.model.wording.texts)
            return
        self.map_options = replace(self.map_options, layer=None, head=None, decoder_layer=-1)
        chosen = METHODS.get(self.map_options.method)
        if loaded and chosen and (loaded.abilities.own_map or loaded.abilities.why_not(chosen)):
            self.map_options = replace(self.map_options, method="auto")
        self._forget()
        self._analyse()

    def _analyse(self) -> None:
        if self._active and self.photo and not self.is_playing and (loaded := self.slot.loaded):
            job = Job(
                _analyse(loaded.model, self.photo, self._earlier), Lane.DECODE, f"Predicting {self.photo.path.name}"
            )
            self._start("analysis", job, self._show_analysis)
        self.changed.emit()

    def _show_analysis(self, result: tuple[Analysis, ForwardResult]) -> None:
        self.analysis, self.forward_result = result
        self.change()

    def _compute_missing(self) -> None:
        analysis, forward_result, method, target = self.analysis, self.forward_result, self.method, self.target
        if analysis is None or forward_result is None:
            return
        if method is None or target is None or not method.explains_class or (method.name, target) in self._evidence:
            self._session.runner.drop((self, "evidence"))
        elif not self._is_under_way("evidence", (method.name, target)):
            job = Job(analysis.evidence(method, target), Lane.DEVICE, method.title)
            job.on_cancel = lambda: self._fail(f"{method.title} was cancelled")
            self._start("evidence", job, self._show_evidence)
        if (
            forward_result.attention
            and not forward_result.has_heads(self.layer)
            and not self._is_under_way("heads", self.layer)
        ):
            job = Job(one_step(analysis.recompute_heads, self.layer), Lane.DEVICE, f"Recomputing layer {self.layer}")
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


def _analyse(model: Model, photo: Photo, earlier: Analysis | None) -> Work[tuple[Analysis, ForwardResult]]:
    from vitscope.explain.analysis import Analysis

    colour_table(signed=False)  # imports matplotlib here, so that the GUI thread need not
    if earlier:
        yield on_lane(Lane.DEVICE)
    analysis = _analyses.get((model, photo)) or _analyses.setdefault(
        (model, photo), earlier.with_texts_of(model) if earlier else Analysis(model, photo.image)
    )
    yield on_lane(Lane.DEVICE)
    analysis.forward_result.drawn()  # outlines are traced here, and not on the window's thread
    return analysis, analysis.forward_result
