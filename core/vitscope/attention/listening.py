"""Watching one forward pass: each attention layer with its geometry, and the tokens between the blocks."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor, nn

from vitscope.attention.anatomy import Anatomy, Call, Features, Site
from vitscope.attention.geometry import LayerGeometry, Tokens
from vitscope.attention.tap import AttentionTap, Moment

_REMEMBERED_ROWS = 16


@dataclass(frozen=True, eq=False)
class Heard:
    index: int
    block: int
    """The block that it ran in, or after."""
    site: Site
    moment: Moment
    geometry: LayerGeometry

    @property
    def weights(self) -> Tensor:
        """(groups, heads, queries, keys)."""
        return self.site.arrange(self.moment.weights)


class Listener:
    """Its hooks act only on the thread that made it, so another thread may use the network meanwhile."""

    def __init__(self, anatomy: Anatomy, stack: ExitStack) -> None:
        self._anatomy, self._stack = anatomy, stack
        self._thread = threading.get_ident()

    def before(self, module: nn.Module, hook: Callable[[tuple[Any, ...]], Any]) -> None:
        self._stack.enter_context(
            module.register_forward_pre_hook(lambda _, args: hook(args) if self._mine() else None)
        )

    def after(self, module: nn.Module, hook: Callable[[tuple[Any, ...], Any], Any]) -> None:
        handle = module.register_forward_hook(lambda _, args, output: hook(args, output) if self._mine() else None)
        self._stack.enter_context(handle)

    def on_input(
        self, features: Features, visit: Callable[[Tensor, Callable[[Tensor], tuple[Tensor, Tokens]]], Tensor]
    ) -> None:
        """`visit` gets the tensor and a function that lays out any tensor of its shape, and returns what goes on."""

        def hook(args: tuple[Any, ...]) -> tuple[Any, ...]:
            tensor = visit(args[features.position], lambda like: features.lay_out(like, args))
            return *args[: features.position], tensor, *args[features.position + 1 :]

        self.before(features.module, hook)

    def on_output(
        self, features: Features, visit: Callable[[Tensor, Callable[[Tensor], tuple[Tensor, Tokens]]], Tensor]
    ) -> None:
        outer: list[tuple[Any, ...]] = []
        self.before(features.layout_from or features.module, outer.append)

        def hook(_: tuple[Any, ...], output: Any) -> Any:
            args, results = outer.pop(), list(output) if isinstance(output, tuple) else [output]
            results[features.position] = visit(results[features.position], lambda like: features.lay_out(like, args))
            return tuple(results) if isinstance(output, tuple) else results[0]

        self.after(features.module, hook)

    def on_attention(self, visit: Callable[[Heard], Tensor | None]) -> None:
        """`visit` may return a matrix to use instead, shaped as `Heard.moment.weights`."""
        running: list[tuple[nn.Module, Site, tuple[Any, ...]]] = []
        earlier: list[tuple[LayerGeometry, np.ndarray]] = []
        blocks = [0]

        def hear(moment: Moment) -> Tensor:
            if not running:
                return moment.weights
            module, site, args = running[-1]
            weights = site.arrange(moment.weights)
            geometry = site.place(Call(module, args, weights.shape, earlier))
            replaced = visit(Heard(len(earlier), blocks[-1], site, moment, geometry))
            earlier.append((geometry, weights[0, :, :_REMEMBERED_ROWS].detach().float().mean(dim=0).cpu().numpy()))
            return moment.weights if replaced is None else replaced

        def enter(module: nn.Module, site: Site, args: tuple[Any, ...]) -> None:
            tap.reset()
            running.append((module, site, args))

        tap = AttentionTap(hear)
        for index, block in enumerate(self._anatomy.blocks):
            self.before(block.module, partial(lambda index, _: blocks.append(index), index))
        for module, site in self._anatomy.sites.items():
            self.before(module, partial(enter, module, site))
            self.after(module, lambda *_: running.clear())
        self._stack.enter_context(tap)

    def _mine(self) -> bool:
        return threading.get_ident() == self._thread


@contextmanager
def listening(anatomy: Anatomy) -> Iterator[Listener]:
    """Every hook and the tap end with the block, whatever happens in it."""
    with ExitStack() as stack:
        yield Listener(anatomy, stack)
