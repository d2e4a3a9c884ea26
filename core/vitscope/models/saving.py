"""Writing a model in the stored format, so that its folder is a MODEL."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor

from vitscope.catalog.entries import Entry
from vitscope.catalog.stored import DESCRIPTION, describe
from vitscope.files import replacing
from vitscope.models.model import Model


def save_model(model: Model, folder: Path, entry: Entry | None = None) -> None:
    """`entry` is described in place of the model's own."""
    entry = portable(entry or model.entry)
    save_tensors(model.network.state_dict(), folder / "model.safetensors")
    with replacing(folder / DESCRIPTION) as draft:
        draft.write_text(describe(entry, model.labels), encoding="utf-8")


def portable(entry: Entry) -> Entry:
    """A stored model's id is its folder's name, so timm's name must stand by itself."""
    return replace(entry, timm_name=(entry.timm_name or entry.id) if entry.architecture == "timm" else None)


def save_tensors(tensors: Mapping[str, Tensor], path: Path, metadata: dict[str, str] | None = None) -> None:
    copies = {key: tensor.detach().cpu().contiguous().clone() for key, tensor in tensors.items()}
    with replacing(path) as draft:
        try:
            safetensors.torch.save_file(copies, draft, metadata)
        except SafetensorError as error:  # how it reports a full disk
            raise OSError(str(error)) from error
