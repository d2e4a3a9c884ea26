"""AdamW with a learning rate for each layer."""

import math
from collections import defaultdict
from typing import Any

import torch
from timm.optim import param_groups_layer_decay

from vitscope.models.model import Model
from vitscope.training.recipes import Recipe
from vitscope.training.student import classifier_names

_DECAYING_LAYERS = 13  # a deeper network's first layer learns as slowly as a ViT-B's, and no more so
# What a method adds starts from nothing, so its rate does not depend on the network's. None of it decays.
_OWN_RATES = {"score_predictor": 1e-3, "sensing": 1e-4, "group_logits": 1.0}


def new_optimiser(model: Model, recipe: Recipe) -> torch.optim.AdamW:
    """Each group's `lr_scale` is its share of the learning rate."""
    return torch.optim.AdamW(_groups(model, recipe), recipe.learning_rate, fused=True)


def _groups(model: Model, recipe: Recipe) -> list[dict[str, Any]]:
    network = model.network
    tables = [name for name, _ in network.named_parameters() if any(each in name for each in ("pos_embed", "_token"))]
    groups = param_groups_layer_decay(network, recipe.weight_decay, tables, layer_decay=recipe.layer_decay)
    slowest, floor = min(group["lr_scale"] for group in groups), recipe.layer_decay**_DECAYING_LAYERS
    heads = {
        parameter for name in classifier_names(model.entry) for parameter in network.get_submodule(name).parameters()
    }
    stretch = math.log(floor) / math.log(slowest) if slowest < floor else 1
    own = {
        parameter: rate
        for name, parameter in network.named_parameters()
        for part, rate in _OWN_RATES.items()
        if part in name
    }
    merged = defaultdict(list)  # the optimiser's cost is by the group
    for group in groups:
        for parameter in group["params"]:
            scale = recipe.head_rate if parameter in heads else group["lr_scale"] ** stretch
            kind = (own[parameter] / recipe.learning_rate, 0.0) if parameter in own else (scale, group["weight_decay"])
            merged[kind].append(parameter)
    return [{"lr_scale": scale, "weight_decay": decay, "params": found} for (scale, decay), found in merged.items()]
