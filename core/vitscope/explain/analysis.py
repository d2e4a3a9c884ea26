"""One image through one model: the prediction, and every heatmap that follows from it."""

from dataclasses import replace
from functools import cached_property
from numbers import Integral

import numpy as np
from PIL import Image
from torch import Tensor

from vitscope.attention.record import BUDGET
from vitscope.errors import UsageError
from vitscope.explain.abilities import abilities_of, attention_bytes, examination_of
from vitscope.explain.greying import occlusion_probabilities
from vitscope.explain.heatmap import Heatmap
from vitscope.explain.maps import Evidence, Findings
from vitscope.explain.methods import METHODS, Method
from vitscope.explain.passes import (
    CamPass,
    GradientPass,
    TransformerPass,
    run_cam_pass,
    run_gradient_pass,
    run_layer_pass,
    run_transformer_pass,
    to_array,
)
from vitscope.models.model import Model
from vitscope.models.preprocessing import prepare
from vitscope.progress import Work


class Analysis:
    """Each kind of forward pass runs once, when it is first needed. Another class then costs only a backward pass."""

    def __init__(self, model: Model, image: Image.Image) -> None:
        self.model = model
        self.prepared = prepare(image, model.preprocessing)
        self.abilities = abilities_of(model)
        self.anatomy = examination_of(model).anatomy
        self._whole_bytes = attention_bytes(model)[0]
        self._occluded: np.ndarray | None = None
        self._gradient_pass: GradientPass | None = None

    @property
    def pixels(self) -> Tensor:
        return self.model.batch([self.prepared])

    @cached_property
    def findings(self) -> Findings:
        transformer = None if self.abilities.why_no_attention else self._transformer_pass
        probabilities = np.empty(0, np.float32)
        if self.model.labels:
            probabilities = to_array((transformer or self._cam_pass).logits[0].float().softmax(dim=-1))
        sinks = transformer.sinks() if transformer and self.anatomy.has_sinks else None
        attention = transformer.attention if transformer else None
        return Findings(self.prepared.box, self.prepared.image_size, self.model.labels, probabilities, attention, sinks)

    def recall(self, layer: int) -> None:
        """Recompute a layer's heads, if the budget left no room for them, in place of any other layer's."""
        findings = self.findings
        if findings.attention is not None and not findings.has_heads(layer):
            layers = findings.attention.layers
            layers[:] = [replace(each, weights=None) for each in layers]
            layers[layer] = replace(
                layers[layer], weights=to_array(run_layer_pass(self.anatomy, self.pixels, layer).weights)
            )

    def evidence(self, method: Method, target: int | None = None) -> Work[Evidence]:
        """For the top class, unless `target` names another."""
        probabilities = self.findings.probabilities
        target = int(probabilities.argmax() if target is None else target)
        if method.name == "occlusion":
            if self._occluded is None:
                self._occluded = yield from occlusion_probabilities(self.model, self.prepared)
            values = probabilities[target] - self._occluded[..., target]
        elif method.name == "grad-attention":
            values = self._grad_attention(target)
        elif method.name == "grad-cam":
            values = self._cam_pass.grad_cam(target)
        else:
            values = self._transformer_pass.balanced_gradient(target)
        return Evidence(method, target, values)

    def heatmap(
        self,
        method: str = "auto",
        target: int | None = None,
        layer: int = -1,
        head: int | None = None,
        query: tuple[float, float] | None = None,
        hide_sinks: bool = True,
    ) -> Work[Heatmap]:
        """See `Classifier.explain`."""
        given = {"layer": layer != -1, "head": head is not None, "query": query is not None}
        chosen = self.abilities.choose(method, wants_attention=any(given.values()))
        for option in given:
            if given[option] and option not in chosen.options:
                raise UsageError(f"The method {chosen.name} takes no {option}. The method attention does.")
        if target is not None:
            self.model.require_classes()
            if not (isinstance(target, Integral) and 0 <= target < len(self.model.labels)):
                raise UsageError(f"There is no class {target!r}: the indices are 0 to {len(self.model.labels) - 1}.")
        findings = self.findings
        if chosen.explains_class:
            return findings.evidence_map((yield from self.evidence(chosen, target)), hide_sinks=hide_sinks)
        if head is not None and findings.attention:
            self.recall(findings.attention.layer_index(layer, for_patch=query is not None))
        return findings.attention_map(chosen, layer=layer, head=head, query=query, hide_sinks=hide_sinks)

    def _grad_attention(self, target: int) -> np.ndarray:
        done = self._gradient_pass or run_gradient_pass(self.anatomy, self.pixels)
        if 2 * self._whole_bytes <= BUDGET:  # its graph holds the attention a second time
            self._gradient_pass = done
        return done.grad_attention(target)

    @cached_property
    def _transformer_pass(self) -> TransformerPass:
        with_gradients = not self.abilities.why_not(METHODS["balanced-gradient"])
        with_heads = self._whole_bytes <= BUDGET
        return run_transformer_pass(self.anatomy, self.pixels, with_gradients=with_gradients, with_heads=with_heads)

    @cached_property
    def _cam_pass(self) -> CamPass:
        return run_cam_pass(self.anatomy, self.pixels)
