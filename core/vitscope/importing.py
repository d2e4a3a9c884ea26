"""Importing a model: load it, adjust its preprocessing, prove that it runs, and keep it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch

from vitscope.architectures.build import build_skeleton
from vitscope.catalog.request import Request
from vitscope.errors import UsageError
from vitscope.measure.cost import measure_cost
from vitscope.models.blueprint import Blueprint, resolve
from vitscope.models.fitting import fit
from vitscope.models.imports import check_name, save_import
from vitscope.models.loading import assemble
from vitscope.models.sources import blaming
from vitscope.progress import Work


def import_model(request: Request, name: str, preprocessing: Mapping[str, Any]) -> Work[Blueprint]:
    """`preprocessing` holds the fields that the user wants other than the model's own."""
    check_name(name)
    blueprint = yield from resolve(request)
    build_skeleton(blueprint.entry)  # refuses an exported file
    if preprocessing:
        blueprint = _adjusted(blueprint, preprocessing)
    with blaming(blueprint.title):
        cost = measure_cost(blueprint.entry)
    save_import(assemble(blueprint, torch.device("cpu")), name, params=cost.params, macs=cost.macs)
    return replace(blueprint, state=None)


def _adjusted(blueprint: Blueprint, changes: Mapping[str, Any]) -> Blueprint:
    own = blueprint.entry.preprocessing
    # One value stands for all channels.
    spread = {
        key: value * len(own.mean) for key, value in changes.items() if key in ("mean", "std") and len(value) == 1
    }
    entry = replace(blueprint.entry, preprocessing=replace(own, **{**changes, **spread}))
    if blueprint.state is not None and entry.preprocessing.input_shape != own.input_shape:
        with blaming(blueprint.title):
            found = fit(entry, blueprint.state)
        if found.problem or found.entry.input_size != entry.input_size:
            raise UsageError(f"These weights take {len(own.mean)}-channel images of {own.size} px, and no others.")
    return replace(
        blueprint, entry=entry, notes=(*blueprint.notes, f"The preprocessing was set to: {entry.preprocessing}.")
    )
