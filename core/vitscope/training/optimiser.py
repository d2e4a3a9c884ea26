"""The optimiser of a recipe, with a learning rate for each layer."""

import math
from collections import defaultdict
from typing import Any

import torch
from timm.optim import param_groups_layer_decay

from vitscope.architectures.heads import classifier_layers
from vitscope.architectures.traits import own_learning_rates
from vitscope.models.model import Model
from vitscope.training.muon import Muon, hidden_matrices
from vitscope.training.recipes import Recipe

_DECAYING_LAYERS = 13  # a deeper network's first layer learns as slowly as a ViT-B's, and no more so


def new_optimiser(model: Model, recipe: Recipe) -> torch.optim.AdamW:
    """Each group's `lr_scale` is its share of the learning rate."""
    if recipe.optimiser == "muon":
        matrices = hidden_matrices(model.network, _heads(model) | {*own_learning_rates(model.network)})
        return Muon(_groups(model, recipe), recipe.learning_rate, matrices)
    return torch.optim.AdamW(_groups(model, recipe), recipe.learning_rate, fused=True)


def _heads(model: Model) -> set[torch.nn.Parameter]:
    return {parameter for layer in classifier_layers(model.network).values() for parameter in layer.parameters()}


def allocate_moments(optimiser: torch.optim.AdamW) -> None:
    """Make the state that AdamW would make in its first step, which is twice the size of the weights.

    The first batch then finds how much memory is really left, and a step cannot fail with half the weights changed.
    """
    for group in optimiser.param_groups:
        for parameter in group["params"]:
            if parameter.requires_grad and not optimiser.state.get(parameter):
                optimiser.state[parameter] = {
                    "step": torch.zeros((), dtype=torch.float32, device=parameter.device),
                    "exp_avg": torch.zeros_like(parameter),
                    "exp_avg_sq": torch.zeros_like(parameter),
                }


def _groups(model: Model, recipe: Recipe) -> list[dict[str, Any]]:
    network = model.network
    tables = [name for name, _ in network.named_parameters() if any(each in name for each in ("pos_embed", "_token"))]
    groups = param_groups_layer_decay(network, recipe.weight_decay, tables, layer_decay=recipe.layer_decay)
    slowest, floor = min(group["lr_scale"] for group in groups), recipe.layer_decay**_DECAYING_LAYERS
    heads = _heads(model)
    stretch = math.log(floor) / math.log(slowest) if slowest < floor else 1
    own = own_learning_rates(network)  # these do not depend on the network's rate, and do not decay
    merged = defaultdict(list)  # the optimiser's cost is by the group
    for group in groups:
        for parameter in group["params"]:
            scale = recipe.head_rate if parameter in heads else group["lr_scale"] ** stretch
            kind = (own[parameter] / recipe.learning_rate, 0.0) if parameter in own else (scale, group["weight_decay"])
            merged[kind].append(parameter)
    return [{"lr_scale": scale, "weight_decay": decay, "params": found} for (scale, decay), found in merged.items()]
