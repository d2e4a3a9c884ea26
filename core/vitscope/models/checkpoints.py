"""Reading a file of weights as training scripts save it, without running any code from it."""

import argparse
import pickle
import re
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

import numpy as np
import safetensors.torch
import torch
import yaml
from natsort import natsorted
from torch import Tensor

from vitscope.errors import WeightsError
from vitscope.models.memory import require_memory

State = dict[str, Tensor]

_PLAIN = ("state_dict", "model", "model_state_dict", "model_state", "net", "network", "module", "weights")
_AVERAGED = ("state_dict_ema", "model_ema", "ema_state_dict", "ema_model", "ema")
_WRAPPERS = re.compile(r"^(module\.|_orig_mod\.)+|(?<=\.)_orig_mod\.")
_SCALAR = np.float32(0).__reduce__()[0]
# Plain data that training scripts save beside the weights.
_HARMLESS: list[Any] = [
    argparse.Namespace,
    np.dtype,
    *{type(np.dtype(code)) for code in "?bBhHiIlLqQefd"},
    _SCALAR,
    (_SCALAR, "numpy.core.multiarray.scalar"),
    *((PurePosixPath, f"{module}.PosixPath") for module in ("pathlib", "pathlib._local")),
    *((PureWindowsPath, f"{module}.WindowsPath") for module in ("pathlib", "pathlib._local")),
]


@dataclass(frozen=True, eq=False)
class Checkpoint:
    path: Path
    plain: State
    averaged: State = field(default_factory=dict)
    """The exponential moving average, where the training kept one."""
    args: Mapping[str, Any] = field(default_factory=dict)
    """The arguments of timm's `train.py`, where that wrote the file."""


def read_checkpoint(path: Path) -> Checkpoint:
    """`path` is a file, or a folder that a training wrote."""
    path = checkpoint_in(path) if path.is_dir() else path
    content = _read(path)
    nested = content if isinstance(content, Mapping) else {}
    plain = next(filter(None, [*(_state(nested.get(key)) for key in _PLAIN), _state(content)]), {})
    averaged = next(filter(None, (_state(nested.get(key)) for key in _AVERAGED)), {})
    if not (plain or averaged):
        raise WeightsError(f"{path}: the file holds no weights.")
    args = vars(nested["args"]) if isinstance(nested.get("args"), argparse.Namespace) else _args_beside(path)
    # DeiT's script and its offspring save `args` too, with other meanings.
    return Checkpoint(path, plain, averaged, args if "crop_pct" in args and "mean" in args else {})


def checkpoint_in(folder: Path) -> Path:
    """The best one, or else the latest."""
    for pattern in ("model_best.pth*", "model.safetensors", "pytorch_model.bin", "last.pth*", "checkpoint-*.pth*"):
        if found := natsorted(folder.glob(pattern)):
            return found[-1]
    raise WeightsError(f"{folder}: this folder holds no model. Look for one with model_best.pth.tar or config.json.")


def _read(path: Path) -> Any:
    if not path.is_file():
        raise WeightsError(f"{path}: there is no such file of weights.")
    require_memory(str(path), _unpacked_size(path))
    try:
        if path.suffix.lower() == ".safetensors":
            return safetensors.torch.load_file(path)
        with torch.serialization.safe_globals(_HARMLESS):
            try:
                return torch.load(path, map_location="cpu", weights_only=True)
            except pickle.UnpicklingError as error:
                raise WeightsError(f"{path}: {_why_refused(path)}") from error
    except WeightsError:
        raise
    except Exception as error:  # the readers raise a dozen kinds
        cause = re.split(r"\. |\n", str(error))[0] or "it ends too early"
        hint = " Unzip it first." if path.suffix.lower() == ".zip" else ""
        raise WeightsError(f"{path}: the file is damaged, or is not a file of weights ({cause}).{hint}") from error


def _unpacked_size(path: Path) -> int:
    with suppress(zipfile.BadZipFile, OSError, ValueError, NotImplementedError), zipfile.ZipFile(path) as archive:
        return sum(member.file_size for member in archive.infolist())
    return path.stat().st_size


def _why_refused(path: Path) -> str:
    with suppress(Exception):
        if names := sorted(torch.serialization.get_unsafe_globals_in_checkpoint(path)):
            return (
                f"it holds Python objects ({', '.join(names[:3])}), and loading those could run code. "
                "Save the model's state_dict() alone, and open that."
            )
    return "the file is damaged, or holds more than plain weights. Loading it could run code, so it is refused."


def _state(content: Any) -> State:
    """Empty unless `content` is a table of tensors."""
    if isinstance(content, Mapping) and isinstance(content.get("state_dict"), Mapping):
        content = content["state_dict"]
    if not isinstance(content, Mapping):
        return {}
    tensors = {key: item for key, item in content.items() if isinstance(key, str) and isinstance(item, Tensor)}
    tensors.pop("n_averaged", None)  # the counter of torch's own averaging wrapper
    return {_WRAPPERS.sub("", key): item for key, item in tensors.items()} if 2 * len(tensors) > len(content) else {}


def _args_beside(path: Path) -> Mapping[str, Any]:
    file = path.with_name("args.yaml")
    try:
        args = yaml.safe_load(file.read_bytes()) if file.is_file() else {}
    except (OSError, yaml.YAMLError) as error:
        raise WeightsError(f"{file}: the training's arguments cannot be read.") from error
    return args if isinstance(args, Mapping) else {}
