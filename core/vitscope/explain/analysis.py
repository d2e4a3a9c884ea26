"""One image through one model: the prediction, and every heatmap that follows from it."""

from functools import cached_property
from numbers import Integral

import numpy as np
from PIL import Image

from vitscope.attention.families import anatomy_of
from vitscope.errors import UsageError
from vitscope.explain.heatmap import Heatmap
from vitscope.explain.maps import Evidence, Findings
from vitscope.explain.methods import Abilities, Method
from vitscope.explain.passes import CamPass, TransformerPass, run_cam_pass, run_transformer_pass
from vitscope.models.model import Model
from vitscope.models.preprocessing import prepare


def abilities_of(model: Model) -> Abilities:
    has_attention = bool(anatomy_of(model.network).blocks)
    return Abilities(model.why_no_classes, None if has_attention else f"{model.title} has no attention layers.")


class Analysis:
    """Each kind of forward pass runs once, when it is first needed. Another class then costs only a backward pass."""

    def __init__(self, model: Model, image: Image.Image) -> None:
        self.model = model
        self.abilities = abilities_of(model)
        self._anatomy = anatomy_of(model.network)
        self._prepared = prepare(image, model.preprocessing)

    @cached_property
    def findings(self) -> Findings:
        transformer = None if self.abilities.why_no_attention else self._transformer_pass
        logits = (transformer or self._cam_pass).logits.detach()[0]
        return Findings(
            self._prepared.box,
            self._prepared.image_size,
            self.model.labels,
            logits.float().softmax(dim=-1).cpu().numpy() if self.model.labels else np.empty(0, np.float32),
            transformer.attention if transformer else None,
            transformer.sinks() if transformer else None,
        )

    def evidence(self, method: Method, target: int | None = None) -> Evidence:
        """For the top class, unless `target` names another."""
        target = int(self.findings.probabilities.argmax() if target is None else target)
        if method.name == "grad-cam":
            return Evidence(method, target, self._cam_pass.grad_cam(target))
        return Evidence(method, target, self._transformer_pass.balanced_gradient(target))

    def heatmap(
        self,
        method: str = "auto",
        target: int | None = None,
        layer: int = -1,
        head: int | None = None,
        query: tuple[float, float] | None = None,
        hide_sinks: bool = True,
    ) -> Heatmap:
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
        if chosen.explains_class:
            return self.findings.evidence_map(self.evidence(chosen, target), hide_sinks=hide_sinks)
        return self.findings.attention_map(chosen, layer=layer, head=head, query=query, hide_sinks=hide_sinks)

    @cached_property
    def _transformer_pass(self) -> TransformerPass:
        pixels = self.model.batch([self._prepared])
        return run_transformer_pass(self._anatomy, pixels, with_gradients=bool(self.model.labels))

    @cached_property
    def _cam_pass(self) -> CamPass:
        return run_cam_pass(self._anatomy, self.model.batch([self._prepared]))
