"""Putting a network, its weights, its preprocessing and its class names together."""

import json
from contextlib import suppress
from pathlib import Path

import torch
from timm.layers import resample_abs_pos_embed
from timm.models import VisionTransformer
from torch import nn

from vitscope.architectures.build import build_network
from vitscope.catalog.classes import known_labels, numbered_labels
from vitscope.catalog.entries import Choice
from vitscope.errors import WeightsError
from vitscope.models.checkpoints import State, read_state
from vitscope.models.downloads import download
from vitscope.models.memory import require_memory
from vitscope.models.model import Model
from vitscope.models.transformers_layout import is_transformers_layout, to_timm_layout
from vitscope.progress import Work

RANDOM = "random"


def load_model(choice: Choice, weights: str | None, device: torch.device) -> Work[Model]:
    """`weights` is a file, "random", or None for the choice's own, which are downloaded if need be."""
    entry, title = choice.entry, choice.title
    require_memory(title, entry.params, device)
    own = choice.weights if weights is None else None
    file = (yield from download(own)) if own else None if weights in (None, RANDOM) else Path(str(weights))
    with torch.random.fork_rng(devices=[]):  # random weights are the same each time, and the caller's seed is kept
        torch.default_generator.manual_seed(0)
        network = build_network(entry)
    labels = known_labels(own.classes) if own else numbered_labels(entry.num_classes)
    if file is None:
        title = f"{entry.title} (random weights)"
    else:
        _fill(network, read_state(file), f"{file} does not fit {entry.title}")
        title = title if own else f"{entry.title} ({file.name})"
        if own and own.layout == "transformers":
            _set_norm_eps(network, json.loads(file.with_name("config.json").read_bytes())["layer_norm_eps"])
    return Model(choice.name, title, network.eval().to(device), choice.preprocessing, labels, file is None)


def _fill(network: nn.Module, state: State, mismatch: str) -> None:
    if is_transformers_layout(state):
        state = to_timm_layout(state)
    if isinstance(network, VisionTransformer) and "pos_embed" in state:
        prefix = 0 if network.no_embed_class else network.num_prefix_tokens
        with suppress(RuntimeError, IndexError, ValueError):  # not a square grid: the shape check below says so
            state["pos_embed"] = resample_abs_pos_embed(
                state["pos_embed"], list(network.patch_embed.grid_size), num_prefix_tokens=prefix
            )
    wanted = network.state_dict()
    problems = {
        "are missing": [key for key in wanted if key not in state and not key.endswith("num_batches_tracked")],
        "are not in the model": [key for key in state if key not in wanted],
        "have another shape": [key for key in wanted if key in state and state[key].shape != wanted[key].shape],
    }
    if found := [f"{len(keys)} tensors {what} (such as {keys[0]})" for what, keys in problems.items() if keys]:
        raise WeightsError(f"{mismatch}: {'; '.join(found)}.")
    network.load_state_dict(state, strict=False)


def _set_norm_eps(network: nn.Module, eps: float) -> None:
    for module in network.modules():
        if isinstance(module, nn.LayerNorm):
            module.eps = eps
