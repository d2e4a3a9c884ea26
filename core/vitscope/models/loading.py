"""Putting a network, its weights, its preprocessing and its class names together."""

from contextlib import nullcontext

import torch
from torch import nn
from torch.nn import functional as F

from vitscope.architectures.build import Uninitialised, build_network
from vitscope.catalog.entries import Preprocessing
from vitscope.catalog.request import Request
from vitscope.errors import WeightsError
from vitscope.models.blueprint import Blueprint, require_room_for, resolve
from vitscope.models.checkpoints import State
from vitscope.models.model import Model
from vitscope.progress import Work


def load_model(request: Request, device: torch.device) -> Work[Model]:
    return assemble((yield from resolve(request)), device)


def assemble(blueprint: Blueprint, device: torch.device) -> Model:
    entry, state = blueprint.entry, blueprint.state
    if exported := blueprint.exported:
        is_random = exported.metadata.get("random_weights") == "true"
        return Model(blueprint.name, blueprint.title, exported, entry, blueprint.labels, is_random)
    require_room_for(entry, blueprint.title, device)
    # Random weights are the same each time, and the caller's seed is kept.
    with torch.random.fork_rng(devices=[]), nullcontext() if state is None else Uninitialised():
        torch.default_generator.manual_seed(0)
        network = build_network(entry).eval()
        if state is None:
            _settle_batch_norms(network, entry.preprocessing)
    if state is not None:
        _fill(network, state, blueprint.title)
    network = network.to(device)
    return Model(blueprint.name, blueprint.title, network, entry, blueprint.labels, state is None, blueprint.notes)


def _settle_batch_norms(network: nn.Module, preprocessing: Preprocessing) -> None:
    """With the statistics that they start from, the signal dies out in a deep CNN and every image gives the same."""
    norms = [module for module in network.modules() if isinstance(module, nn.BatchNorm2d)]
    if not norms:
        return
    channels, size, _ = preprocessing.input_shape
    blotches = F.interpolate(torch.randn(max(2, 512 // size), channels, 8, 8), size, mode="bilinear")
    momenta = [norm.momentum for norm in norms]
    for norm in norms:
        norm.train().momentum = 1.0
    with torch.no_grad():
        network(blotches + 0.5 * torch.randn_like(blotches))
    for norm, momentum in zip(norms, momenta, strict=True):
        norm.eval().momentum = momentum
        if norm.running_var is not None:
            norm.running_var += 0.1 * norm.running_var.mean()  # a channel that noise leaves flat must not blow up


def _fill(network: nn.Module, state: State, title: str) -> None:
    try:
        network.load_state_dict(state, strict=False)  # `fit` has checked the keys, and knows which may be absent
    except RuntimeError as error:
        raise WeightsError(f"{title}: the tensors are not plain arrays of numbers.") from error
    for key, tensor in network.state_dict().items():
        if not tensor.sum().isfinite():
            raise WeightsError(f"{title}: {key} is not finite. The training diverged, or the file is damaged.")
