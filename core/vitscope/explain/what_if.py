"""The prediction with part of the photo painted over, or with heads switched off."""

from collections.abc import Collection, Sequence

import numpy as np
import torch
from torch import Tensor

from vitscope.attention.listening import Heard
from vitscope.explain.analysis import Analysis
from vitscope.explain.greying import greyed
from vitscope.explain.passes import graph_on_demand, to_array

Dab = tuple[float, float, float]
"""A disc of paint: x, y and radius in image pixels."""


def predict_if(analysis: Analysis, dabs: Sequence[Dab], heads_off: Collection[tuple[int, int]]) -> np.ndarray:
    """Probabilities. `heads_off` holds (layer, head); such a head adds nothing to its layer's output."""
    analysis.model.require_classes()
    box, size = analysis.prepared.box, analysis.model.preprocessing.size
    centres = (np.arange(size) + 0.5) / size
    xs, ys = box.left + centres * box.width, box.top + centres[:, None] * box.height
    painted = np.zeros((size, size), bool)
    for x, y, radius in dabs:
        painted |= (xs - x) ** 2 + (ys - y) ** 2 <= radius**2

    def silence(heard: Heard) -> Tensor:
        weights = heard.moment.weights.clone()
        heard.site.arrange(weights)[:, [head for layer, head in heads_off if layer == heard.index]] = 0
        return weights

    with graph_on_demand(analysis.anatomy) as listener:
        if heads_off:
            listener.on_attention(silence)
        pixels = torch.from_numpy(greyed(analysis.prepared, painted))[None].to(analysis.model.device)
        return to_array(analysis.model.network(pixels)[0].float().softmax(dim=-1))
