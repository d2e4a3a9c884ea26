"""The one way in which many images go through a model, whatever runs it."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn

from vitscope.models.model import Model

_MACS_PER_CPU_STEP = 75 * 10**9  # about a second, so that other jobs get their turn
_fingerprints: WeakKeyDictionary[Model, str] = WeakKeyDictionary()


class Engine:
    name: str
    """With its precision, such as "torch fp32". Every result shows it."""

    def __init__(self, model: Model, name: str) -> None:
        self.model, self.name = model, name
        self.notes: list[str] = []

    def run(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(B, channels, H, W) -> the logits, and the features that the classifier reads. All are float32."""
        raise NotImplementedError

    @property
    def batch_size(self) -> int:
        size = max(1, _MACS_PER_CPU_STEP // (self.model.entry.macs or 10**10))
        return min(64, size) if self.model.device.type == "cpu" else min(256, 16 * size)

    @cached_property
    def fingerprint(self) -> str:
        """Of everything that decides the outputs."""
        return digest(fingerprint_of(self.model), self.name, self.model.device.type)


class TorchEngine(Engine):
    """The reference: the network as it is, in float32."""

    def __init__(self, model: Model) -> None:
        super().__init__(model, "torch fp32")

    def run(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with torch.no_grad(), without_tf32():
            try:
                logits, features = logits_and_features(self.model, torch.from_numpy(pixels).to(self.model.device))
            except torch.OutOfMemoryError:
                if len(pixels) == 1:
                    raise
            else:
                return logits.float().cpu().numpy(), features.float().cpu().numpy()
        first, second = (self.run(half) for half in np.array_split(pixels, 2))
        return np.concatenate([first[0], second[0]]), np.concatenate([first[1], second[1]])


def logits_and_features(model: Model, pixels: Tensor, network: nn.Module | None = None) -> tuple[Tensor, Tensor]:
    runner: torch.nn.Module = network or model.network
    tokens = runner.forward_features(pixels)  # type: ignore[operator]
    logits = runner.forward_head(tokens)  # type: ignore[operator]
    if not model.entry.has_classes:
        return logits, logits
    return logits, runner.forward_head(tokens, pre_logits=True).flatten(1)  # type: ignore[operator]


@contextmanager
def without_tf32() -> Iterator[None]:
    """By default, cuDNN's convolutions keep only ten bits of a float32's mantissa."""
    allowed, torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.allow_tf32, False
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = allowed


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def fingerprint_of(model: Model) -> str:
    """Of its architecture, weights and preprocessing. A loaded model never changes."""
    if model not in _fingerprints:
        entry, weights = model.entry, hashlib.sha256()
        for key, tensor in model.network.state_dict().items():
            weights.update(key.encode())
            weights.update(tensor.detach().cpu().contiguous().numpy().data)
        built = entry.architecture, entry.timm_name or entry.id, sorted(entry.options.items()), entry.has_classes
        _fingerprints[model] = digest(weights.hexdigest(), built, entry.preprocessing)
    return _fingerprints[model]
