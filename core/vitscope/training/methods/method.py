"""What a step asks of a method."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from torch import Tensor, nn


class Method:
    def mix(self, images: Tensor, targets: Tensor, dice: np.ndarray) -> tuple[Tensor, Tensor]:
        """May change a part of a batch. `dice` are (B, DICE), and neighbours in the batch may be mixed."""
        return images, targets

    def begin(self, step: int, steps: int, inputs: Tensor) -> None:
        """Before a step's first pass. A step that was interrupted begins again, to the same effect."""

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Around the network's forward pass."""
        yield

    def loss(self, inputs: Tensor, logits: Tensor) -> Tensor:
        """What it adds for each image of that pass: (B,)."""
        raise NotImplementedError


DICE = 3


@contextmanager
def outputs_of(modules: Sequence[nn.Module]) -> Iterator[list[Tensor]]:
    """In the order in which they come."""
    found: list[Tensor] = []
    hooks = [module.register_forward_hook(lambda _, __, output: found.append(output)) for module in modules]
    try:
        yield found
    finally:
        for hook in hooks:
            hook.remove()
