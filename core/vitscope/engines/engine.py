"""The one way in which many images go through a model, whatever runs it."""

import copy
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn

from vitscope.engines.merging import Runner, most_merged
from vitscope.errors import UsageError
from vitscope.models.model import Model
from vitscope.models.onnx_models import OnnxNetwork

_MACS_PER_CPU_STEP = 75 * 10**9  # about a second, so that other jobs get their turn
_TYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_fingerprints: WeakKeyDictionary[Model, str] = WeakKeyDictionary()


class Engine:
    name: str
    """With its precision, such as "torch fp32". Every result shows it."""

    def __init__(self, model: Model, name: str, merge: int = 0) -> None:
        """`merge` is the number of tokens to merge in each layer."""
        require_mergeable(model, merge)
        self.model, self.merge = model, merge
        self.name = name + f", {merge} tokens merged per layer" * bool(merge)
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
    """In float32 and without merging it is the reference: the network as it is."""

    def __init__(self, model: Model, precision: str = "fp32", merge: int = 0) -> None:
        network = model.network
        name = (
            f"ONNX Runtime {network.metadata['precision']}"
            if isinstance(network, OnnxNetwork)
            else f"torch {precision}"
        )
        super().__init__(model, name, merge)
        self._type = _TYPES[precision]

    @cached_property
    def _runner(self) -> Runner:
        network, is_exact = self.model.network, self._type == torch.float32
        if not is_exact:  # a copy in 16 bits: autocast would convert every weight again for each batch
            network = copy.deepcopy(network).to(self._type, memory_format=torch.preserve_format)  # type: ignore[call-overload]
            for module in network.modules():
                if isinstance(module, nn.Conv2d):
                    module.to(memory_format=torch.channels_last)
        return Runner(network, has_classes=self.model.entry.has_classes, merge=self.merge, shortcuts=not is_exact)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        return self._runner(pixels.to(self._type))

    def run(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with torch.no_grad(), without_tf32():
            try:
                logits, features = self.forward(torch.from_numpy(pixels).to(self.model.device))
            except torch.OutOfMemoryError:
                if len(pixels) == 1:
                    raise
            else:
                return logits.float().cpu().numpy(), features.float().cpu().numpy()
        first, second = (self.run(half) for half in np.array_split(pixels, 2))
        return np.concatenate([first[0], second[0]]), np.concatenate([first[1], second[1]])


def require_mergeable(model: Model, merge: int) -> None:
    most = most_merged(model.network)
    if merge and not most:
        raise UsageError(f"Only a plain ViT's tokens can be merged, and {model.title} is not one.")
    if not 0 <= merge <= most:
        raise UsageError(f"{model.title} can merge from 0 to {most} tokens per layer.")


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
