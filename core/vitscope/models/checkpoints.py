"""Reading a file of weights without running any code from it."""

import argparse
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from vitscope.errors import WeightsError

State = dict[str, Tensor]


def read_state(path: Path) -> State:
    if not path.is_file():
        raise WeightsError(f"{path}: there is no such file of weights.")
    content = _read(path)
    for key in ("state_dict", "model"):
        if isinstance(content, Mapping) and isinstance(content.get(key), Mapping):
            content = content[key]
    if not (isinstance(content, Mapping) and content and all(isinstance(item, Tensor) for item in content.values())):
        raise WeightsError(f"{path}: the file holds no weights.")
    return dict(content)


def _read(path: Path) -> Any:
    try:
        if path.suffix.lower() == ".safetensors":
            return safetensors.torch.load_file(path)
        with torch.serialization.safe_globals([argparse.Namespace]):
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise WeightsError(
            f"{path}: not a file of plain weights. Loading it could run code, so it is refused."
        ) from error
    except Exception as error:
        raise WeightsError(f"{path}: the file is damaged, or is not a file of weights ({error}).") from error
