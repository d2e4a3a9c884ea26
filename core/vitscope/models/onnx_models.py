"""An exported file as a model."""

from __future__ import annotations

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from vitscope.catalog.entries import EXPORTED
from vitscope.catalog.stored import Stored, read_stored
from vitscope.environment import prepare_environment
from vitscope.errors import VitscopeError, WeightsError
from vitscope.models.memory import require_memory

if TYPE_CHECKING:
    import onnxruntime

INPUT, OUTPUTS = "pixels", ("logits", "features")
FORMAT_VERSION = 1
_GPU_PROVIDERS = ("CUDAExecutionProvider", "ROCMExecutionProvider", "DmlExecutionProvider", "CoreMLExecutionProvider")


def gpu_provider() -> str | None:
    prepare_environment()  # onnxruntime reads its switch for telemetry as it is imported
    import onnxruntime

    return next((name for name in _GPU_PROVIDERS if name in onnxruntime.get_available_providers()), None)


def open_session(content: bytes, threads: int, provider: str | None = None) -> onnxruntime.InferenceSession:
    """From bytes, so that a graph cannot name other files to read."""
    prepare_environment()
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # idle threads would starve the window
    return onnxruntime.InferenceSession(content, options, [*filter(None, [provider]), "CPUExecutionProvider"])


class OnnxNetwork(nn.Module):
    """Offers what the rest of the core needs of a network, except its insides."""

    def __init__(self, content: bytes) -> None:
        super().__init__()
        self.session = open_session(content, torch.get_num_threads())
        self.metadata: dict[str, str] = self.session.get_modelmeta().custom_metadata_map
        # Its only tensor, which gives it a device and a fingerprint.
        checksum = np.frombuffer(hashlib.sha256(content).digest(), np.uint8).astype(np.float32)
        self.checksum = nn.Parameter(torch.from_numpy(checksum), requires_grad=False)

    def forward_features(self, pixels: Tensor) -> tuple[Tensor, ...]:
        # In int8, the images of a batch would share their ranges, and so change each other's results.
        parts = pixels.split(1) if "int8" in self.metadata["precision"] else [pixels]
        found = [self.session.run(OUTPUTS, {INPUT: part.detach().contiguous().numpy()}) for part in parts]
        return tuple(torch.from_numpy(np.concatenate(each)) for each in zip(*found, strict=True))

    def forward_head(self, found: tuple[Tensor, ...], pre_logits: bool = False) -> Tensor:
        return found[pre_logits]

    def forward(self, pixels: Tensor) -> Tensor:
        return self.forward_features(pixels)[0]


def read_exported(path: Path) -> tuple[OnnxNetwork, Stored]:
    try:
        require_memory(path.name, 3 * path.stat().st_size)
        network = OnnxNetwork(path.read_bytes())
    except OSError as error:
        raise WeightsError(f"{path}: cannot be read ({str(error.strerror).lower()}).") from error
    except VitscopeError:
        raise
    except Exception as error:  # onnxruntime's errors have no common base
        raise WeightsError(f"{path}: the file is damaged, is not ONNX, or keeps its weights in other files.") from error
    if not {"vitscope_model", "precision", "title"} <= network.metadata.keys():
        raise WeightsError(f"{path}: ViTScope did not export it, so its classes and preprocessing are not known.")
    if network.metadata.get("format_version") != str(FORMAT_VERSION):
        raise WeightsError(f"{path}: a later version of ViTScope exported it. Upgrade to open it.")
    stored = read_stored(path, network.metadata["vitscope_model"])
    entry = replace(stored.choice.entry, architecture=EXPORTED, title=f"{network.metadata['title']} ({path.name})")
    return network, replace(stored, choice=replace(stored.choice, entry=entry))
