"""A network together with its preprocessing and its class names. The three never travel apart."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from vitscope.catalog.classes import Label
from vitscope.catalog.entries import Entry, Preprocessing
from vitscope.errors import UsageError
from vitscope.models.preprocessing import Prepared
from vitscope.progress import Progress, Work, finish


@dataclass(frozen=True, eq=False)
class Model:
    name: str
    title: str
    """For every place that shows a result. It says so if the weights are random."""
    network: nn.Module
    entry: Entry
    """What builds this very network. Its stored size and cost may be those of the catalogue's."""
    labels: tuple[Label, ...]
    """Empty for a model that gives features only."""
    random_weights: bool = False
    notes: tuple[str, ...] = ()
    """What the user should know of how it was loaded."""

    @property
    def preprocessing(self) -> Preprocessing:
        return self.entry.preprocessing

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    @property
    def why_no_classes(self) -> str | None:
        return None if self.labels else f"{self.title} has no classifier: it gives features, not classes."

    def require_classes(self) -> None:
        if self.why_no_classes:
            raise UsageError(f"{self.why_no_classes} Choose another model to classify.")

    def batch(self, images: Sequence[Prepared]) -> Tensor:
        """(B, channels, H, W), on the network's device."""
        return torch.from_numpy(np.stack([image.pixels for image in images])).to(self.device)

    def probabilities_of(self, inputs: Sequence[np.ndarray], batch_size: int = 0) -> Work[np.ndarray]:
        """For inputs that are already prepared, by default in steps short enough to let other work in between."""
        size = batch_size or min(16, max(1, 20 * 10**9 // (self.entry.macs or 10**10)))
        rows = []
        for start in range(0, len(inputs), size):
            with torch.no_grad():
                logits = self.network(torch.from_numpy(np.stack(inputs[start : start + size])).to(self.device))
            rows.append(logits.float().softmax(dim=-1).cpu().numpy())
            yield Progress(min(start + size, len(inputs)), len(inputs))
        return np.concatenate(rows)

    def probabilities(self, images: Sequence[Prepared]) -> np.ndarray:
        """(B, classes)."""
        self.require_classes()
        return finish(self.probabilities_of([image.pixels for image in images], len(images)))
