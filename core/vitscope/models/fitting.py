"""Matching a file's tensors to a network: all of them, or none."""

import math
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

from timm.models import VisionTransformer
from torch import nn

from vitscope.architectures.build import build_skeleton
from vitscope.architectures.layers.networks import Network
from vitscope.catalog.entries import Entry
from vitscope.catalog.listing import entries
from vitscope.errors import UsageError
from vitscope.models.checkpoints import State
from vitscope.models.transformers_layout import is_transformers_layout, to_timm_layout

_PROBE_CLASSES = 7919  # a width that no other layer has


@dataclass(frozen=True, eq=False)
class Fit:
    entry: Entry
    """With the classes, input size and options that the tensors reveal."""
    state: State
    """Under the network's own keys."""
    problem: str | None
    """What does not fit, if anything."""


def fit(entry: Entry, state: State) -> Fit:
    probe = build_skeleton(entry, _PROBE_CLASSES)
    wanted = probe.state_dict()
    state = _own_keys(state, probe)
    heads = [key for key, tensor in wanted.items() if tensor.shape[:1] == (_PROBE_CLASSES,)]
    num_classes = next((len(state[key]) for key in heads if key in state and state[key].ndim), 0)
    options = {**entry.options, **(probe.options_for(state) if isinstance(probe, Network) else {})}
    entry = replace(entry, num_classes=num_classes, options=options)
    if size := _size_from_positions(entry.input_size, state, wanted):
        with suppress(UsageError):
            entry = replace(entry, preprocessing=replace(entry.preprocessing, size=size))
    network = build_skeleton(entry)
    state, problem = _compare(state, network)
    return Fit(entry, state, problem)


def entries_that_fit(state: State) -> list[Entry]:
    """Only entries of about the right size are tried. The margin leaves room for a head of another width."""
    size = sum(tensor.numel() for tensor in state.values())
    head = max((tensor.numel() for tensor in list(state.values())[-2:]), default=0)
    near = [entry for entry in entries() if -2.5e6 - head < entry.params - size * 0.99 < 0.03 * size + 2.5e6]
    return [entry for entry in near if fit(entry, state).problem is None]


def _own_keys(state: State, network: nn.Module) -> State:
    wanted = network.state_dict().keys()
    candidates = [state]
    # A wrapper, such as a Lightning module, puts its own name in front of every key.
    if len({key.partition(".")[0] for key in state}) == 1:
        candidates.append({key.partition(".")[2]: tensor for key, tensor in state.items()})
    for candidate in list(candidates):
        if not candidate.keys() <= wanted:
            with suppress(Exception):  # converters take the keys of their own family for granted
                candidates.append(_convert(candidate, network))
    # A converter that drops what it does not know must not win by that, so count matches first.
    return max(candidates, key=lambda keys: (len(keys.keys() & wanted), -len(keys.keys() - wanted)))


def _convert(state: State, network: nn.Module) -> State:
    if isinstance(network, Network):
        return {_renamed(key, network.RENAMES): tensor for key, tensor in state.items()}
    if isinstance(network, VisionTransformer) and is_transformers_layout(state):
        return to_timm_layout(state, network)
    # Where timm has one, this reads the checkpoints of a family's authors.
    return dict(sys.modules[type(network).__module__].checkpoint_filter_fn(dict(state), network))


def _renamed(key: str, renames: Iterable[tuple[str, str]]) -> str:
    for pattern, replacement in renames:
        key = re.sub(pattern, replacement, key)
    return key


def _size_from_positions(size: int, state: State, wanted: State) -> int | None:
    """Weights that were tuned on larger images have a larger table of positions."""
    if "pos_embed" not in state or "pos_embed" not in wanted or state["pos_embed"].ndim != 3:
        return None
    found, expected = state["pos_embed"].shape[1], wanted["pos_embed"].shape[1]
    side = math.isqrt(expected)
    tokens = found - (expected - side**2)
    return size * math.isqrt(tokens) // side if tokens > 0 and math.isqrt(tokens) ** 2 == tokens else None


def _compare(state: State, network: nn.Module) -> tuple[State, str | None]:
    wanted = network.state_dict()
    # Buffers that the network works out for itself, and that older versions of it saved.
    derived = {name for name, _ in network.named_buffers()} - wanted.keys()
    state = {key: tensor for key, tensor in state.items() if key not in derived}
    for key in state.keys() & wanted.keys():
        if state[key].shape == (*wanted[key].shape, 1, 1):  # a 1 × 1 convolution is a linear layer
            state[key] = state[key][..., 0, 0]
    optional = network.COMPUTED if isinstance(network, Network) else ()
    missing = [key for key in wanted if key not in state and key not in optional and "num_batches_tracked" not in key]
    reshaped = [
        f"{key}, which is {list(state[key].shape)} and should be {list(wanted[key].shape)}"
        for key in wanted
        if key in state and state[key].shape != wanted[key].shape
    ]
    kinds = {
        "missing": missing,
        "not in the model": [key for key in state if key not in wanted],
        "of another shape": reshaped,
    }
    found = [f"{len(keys)} {what} (such as {keys[0]})" for what, keys in kinds.items() if keys]
    return state, f"of its tensors, {'; '.join(found)}" if found else None
