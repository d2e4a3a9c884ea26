"""The network that a training owns: a new copy, with the user's classes and input size."""

from dataclasses import replace

import numpy as np
import torch
from timm.layers import resample_abs_pos_embed
from timm.models import VisionTransformer
from torch import Tensor, nn

from vitscope.architectures.build import build_network, build_skeleton
from vitscope.architectures.dynamicvit import DynamicViT
from vitscope.catalog.classes import Label, named_labels
from vitscope.catalog.entries import Entry
from vitscope.catalog.request import RANDOM
from vitscope.errors import UsageError
from vitscope.measure.cost import measure_cost
from vitscope.models.blueprint import Blueprint, require_room_for, resolve
from vitscope.models.checkpoints import State
from vitscope.models.loading import assemble
from vitscope.models.model import Model
from vitscope.progress import Work
from vitscope.training.settings import Settings

_ODD_WIDTH = 7919  # which no layer but the classifier has
_SMALL_IMAGE, _SMALL_GRID = 64, 8


def resolve_start(settings: Settings) -> Work[Blueprint]:
    """What the training starts from. From scratch, nothing is downloaded."""
    request = replace(settings.model, weights=RANDOM, classes=None) if settings.mode == "scratch" else settings.model
    blueprint = yield from resolve(request)
    build_skeleton(blueprint.entry)  # refuses an exported file
    if blueprint.state is None and request.weights != RANDOM:
        raise UsageError(f"{blueprint.entry.title} has no trained weights to start from. Train it from scratch.")
    return blueprint


def resized(blueprint: Blueprint, settings: Settings, sizes: np.ndarray | None = None) -> Blueprint:
    """With the input that the settings ask for. `sizes` are the images' own."""
    entry, state = blueprint.entry, blueprint.state
    size, options = settings.size or entry.input_size, dict(entry.options)
    if settings.mode == "scratch" and sizes is not None and isinstance(build_skeleton(entry), VisionTransformer):
        side = settings.size or max(2, round(np.median(sizes) / _SMALL_GRID)) * _SMALL_GRID
        if side <= _SMALL_IMAGE and side % _SMALL_GRID == 0:  # patches of 16 would leave it a handful of tokens
            size, options["patch_size"] = side, side // _SMALL_GRID
    if "img_size" in options:
        options["img_size"] = size
    preprocessing = replace(entry.preprocessing, size=size, fit=settings.fit)
    if settings.fit != "crop":
        preprocessing = replace(preprocessing, crop_fraction=1.0)
    entry = replace(entry, preprocessing=preprocessing, options=options)
    try:
        skeleton, cost = build_skeleton(entry), measure_cost(entry)
    except (RuntimeError, AssertionError, ValueError) as error:
        raise UsageError(
            f"{entry.title} cannot take images of {size} px. Try a multiple of 32, or its own size."
        ) from error
    patch = getattr(getattr(skeleton, "patch_embed", None), "patch_size", None)
    if isinstance(patch, tuple) and size % patch[0] and size != blueprint.entry.input_size:
        raise UsageError(f"The size must be a multiple of {patch[0]}, or {entry.title} would not see the image's edge.")
    if state is not None and size != blueprint.entry.input_size:
        state = _with_positions_of(skeleton, state, entry)
    return replace(blueprint, entry=replace(entry, params=cost.params, macs=cost.macs), state=state)


def _with_positions_of(skeleton: nn.Module, state: State, entry: Entry) -> State:
    state, wanted = dict(state), skeleton.state_dict()
    for key in wanted.keys() & state.keys():
        if state[key].shape == wanted[key].shape:
            continue
        if "pos_embed" not in key or wanted[key].ndim != 3:
            raise UsageError(f"The weights of {entry.title} fit only its own input size. Leave the size as it is.")
        side = int(wanted[key].shape[1] ** 0.5)
        state[key] = resample_abs_pos_embed(state[key], [side, side], num_prefix_tokens=wanted[key].shape[1] - side**2)
    return state


def classifier_names(entry: Entry) -> list[str]:
    """The modules that give the logits: several where there is a distillation token or more than one branch."""
    modules = build_skeleton(entry, _ODD_WIDTH).named_modules()
    return [
        name for name, each in modules if isinstance(each, nn.Linear | nn.Conv2d) and len(each.weight) == _ODD_WIDTH
    ]


def labels_for(classes: tuple[str, ...]) -> tuple[Label, ...]:
    """ImageNet's ids get their names, unless that would make two classes one."""
    labels = named_labels(classes)
    return labels if len(set(labels)) == len(labels) else tuple(map(Label, classes))


def new_student(
    blueprint: Blueprint, classes: tuple[str, ...], seed: int, device: torch.device, *, keep_head: bool = False
) -> Model:
    """With `keep_head`, a classifier of these very classes is not replaced."""
    entry = replace(blueprint.entry, num_classes=len(classes), embedding=False)
    cost = measure_cost(entry)
    entry = replace(entry, params=cost.params, macs=cost.macs)
    require_room_for(entry, entry.title, device)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = build_network(entry).eval()
    if isinstance(network, DynamicViT):
        network.start_at_keep_rate()
    if blueprint.state is not None:
        heads = [] if keep_head and blueprint.labels == labels_for(classes) else classifier_names(entry)
        fresh = {key for key in network.state_dict() if key.rpartition(".")[0] in heads}
        network.load_state_dict(
            {key: tensor for key, tensor in blueprint.state.items() if key not in fresh}, strict=False
        )
        for key in fresh:  # random logits would send noise into the trained layers
            network.get_parameter(key).data.zero_()
    return Model(blueprint.name, entry.title, network.to(device), entry, labels_for(classes))


def _options_for_linear_head(entry: Entry) -> dict[str, bool]:
    """They leave out the MLP before CAFormer's and ConvFormer's classifier, and the vote of Refiner's patches."""
    switches = {"head.fc.fc2": "use_mlp_head", "aux_head": "token_labels"}
    return {switches[name]: False for name in classifier_names(entry) if name in switches}


def with_linear_head(backbone: Model, classes: tuple[str, ...], weight: Tensor, bias: Tensor) -> Model:
    """The backbone, with a classifier that computes `weight @ features + bias`."""
    state = {key: tensor.cpu() for key, tensor in backbone.network.state_dict().items()}
    options = {**backbone.entry.options, **_options_for_linear_head(backbone.entry)}
    start = Blueprint(backbone.name, backbone.title, replace(backbone.entry, options=options), (), state, ())
    model = new_student(start, classes, 0, backbone.device)
    names = classifier_names(model.entry)
    heads = [model.network.get_submodule(name) for name in names]
    widths = [head.get_parameter("weight")[0].numel() for head in heads]
    # The logits are the mean of the heads'. They all read the features, or each reads its own part.
    parts = (len(heads) * weight).split(widths, dim=1) if sum(widths) == weight.shape[1] else [weight] * len(heads)
    with torch.no_grad():
        for name, head, part in zip(names, heads, parts, strict=True):
            head.get_parameter("weight").copy_(part.reshape(head.get_parameter("weight").shape))
            head.get_parameter("bias").copy_(bias)
            if isinstance(
                norm := getattr(model.network.get_submodule(name.rpartition(".")[0]), "bn", None), nn.BatchNorm1d
            ):
                norm.reset_parameters()  # LeViT's, which comes after the features
                norm.get_buffer("running_var").sub_(norm.eps)
    return model


def as_backbone(blueprint: Blueprint, device: torch.device) -> Model:
    """CLIP's last layer gives features. A classifier takes its place, so the probe reads what lies before it."""
    if blueprint.entry.embedding and blueprint.entry.num_classes:
        heads, state = classifier_names(blueprint.entry), blueprint.state
        state = state and {key: tensor for key, tensor in state.items() if key.rpartition(".")[0] not in heads}
        blueprint = replace(blueprint, entry=replace(blueprint.entry, num_classes=0), state=state)
    return assemble(blueprint, device)
