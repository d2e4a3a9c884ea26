"""Keeping a model under a name of the user's, with its classes and preprocessing."""

import re
from dataclasses import replace
from pathlib import Path

import safetensors.torch
import timm
from safetensors import SafetensorError

from vitscope.catalog.listing import lookup
from vitscope.catalog.stored import DESCRIPTION, describe, imports_folder
from vitscope.errors import UsageError
from vitscope.files import replacing
from vitscope.models.model import Model

_RESERVED_ON_WINDOWS = r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?"


def check_name(name: str) -> None:
    """The name becomes a folder, on any system."""
    if not re.fullmatch(r"\w([\w .()+-]{0,58}[\w)+])?", name) or re.fullmatch(_RESERVED_ON_WINDOWS, name.lower()):
        raise UsageError(f"{name!r} cannot be a model's name. Use up to 60 letters, digits, spaces and . _ - + ( ).")
    if timm.is_model(name.lower()) or lookup(name):
        raise UsageError(f"There is already a model called {name!r}. Choose another name, or remove that one.")


def save_import(model: Model, name: str, *, params: int, macs: int) -> Path:
    check_name(name)
    if model.random_weights:
        raise UsageError(f"{model.title} has no trained weights to import. Give a file of weights.")
    timm_name = (model.entry.timm_name or model.entry.id) if model.entry.architecture == "timm" else None
    remark = " ".join([f"It came from {model.title}.", *model.notes])
    entry = replace(model.entry, timm_name=timm_name, params=params, macs=macs, remark=remark)
    folder = imports_folder() / name
    with replacing(folder, make_folder=True) as draft:
        draft.mkdir()
        (draft / DESCRIPTION).write_text(describe(entry, model.labels), encoding="utf-8")
        tensors = {key: tensor.cpu().contiguous().clone() for key, tensor in model.network.state_dict().items()}
        try:
            safetensors.torch.save_file(tensors, draft / "model.safetensors")
        except SafetensorError as error:  # how it reports a full disk
            raise OSError(str(error)) from error
    return folder
