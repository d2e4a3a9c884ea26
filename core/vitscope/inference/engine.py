"""The one way in which many images go through a model, whatever runs it."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from vitscope.errors import UsageError
from vitscope.hashing import digest
from vitscope.inference.float32 import full_float32
from vitscope.inference.halving import Forward, Halving
from vitscope.inference.merging import Runner, most_merged
from vitscope.models.copying import copy_of
from vitscope.models.fingerprint import fingerprint_of
from vitscope.models.model import Model

_MACS_PER_CPU_STEP = 75 * 10**9  # about a second, so that other jobs get their turn
_TYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


class Engine:
    name: str
    """It includes the precision, as in "torch fp32". Every result shows it."""
    is_exact = False
    """It is the engine against which Fast checks the others."""

    def __init__(self, model: Model, name: str, merge: int = 0) -> None:
        """`merge` is the number of tokens to merge in each layer."""
        require_mergeable(model, merge)
        self.model, self.merge = model, merge
        self.name = with_merging(name, merge)
        self.notes: list[str] = []

    def run(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Map (B, channels, H, W) to the logits, and the features that the classifier reads. All are float32."""
        raise NotImplementedError

    def outputs(self, pixels: np.ndarray) -> np.ndarray:
        """Run a batch for a caller that needs no features."""
        return self.run(pixels)[0]

    @property
    def batch_size(self) -> int:
        size = max(1, _MACS_PER_CPU_STEP // (self.model.entry.macs or 10**10))
        return min(64, size) if self.model.device.type == "cpu" else min(256, 16 * size)

    @property
    def timed_batch_size(self) -> int:
        """Give the fewest images that show the engine's full speed."""
        return self.batch_size

    @cached_property
    def fingerprint(self) -> str:
        """Hash everything that decides the outputs."""
        return digest(fingerprint_of(self.model), self.name, self.model.device.type)

    @property
    def tower_fingerprint(self) -> str | None:
        """Hash what decides the features, where they serve any texts. An engine that was tuned to its head has none."""
        return None

    def classify(self, features: np.ndarray) -> np.ndarray:
        """Put features that were kept under the `tower_fingerprint` through the head of today's texts."""
        with torch.no_grad(), full_float32():
            logits: Tensor = self.model.network.get_submodule("head")(torch.from_numpy(features).to(self.model.device))
        return logits.cpu().numpy()


class TorchEngine(Engine):
    """In float32 and without merging it is the reference: the network as it is."""

    def __init__(self, model: Model, precision: str = "fp32", merge: int = 0) -> None:
        super().__init__(model, model.runtime or f"torch {precision}", merge)
        self._type, self.is_exact = _TYPES[precision], precision == "fp32"
        self._halving = Halving()

    @cached_property
    def _runner(self) -> Runner:
        network = self.model.network
        if not self.is_exact:  # a copy in 16 bits: autocast would convert every weight again for each batch
            network = copy_of(network).to(self._type, memory_format=torch.preserve_format)  # type: ignore[call-overload]
            for module in network.modules():
                if isinstance(module, nn.Conv2d):
                    module.to(memory_format=torch.channels_last)
        return Runner(network, has_classes=self.model.entry.has_head, merge=self.merge, shortcuts=not self.is_exact)

    @cached_property
    def tower_fingerprint(self) -> str | None:
        tower = self.model.without_texts
        if tower.text_tower is None:
            return None
        tower = replace(tower, entry=replace(tower.entry, activation="softmax"), revision=self.model.revision)
        return digest("embeddings", fingerprint_of(tower), self.name, tower.device.type)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        return self._runner(pixels.to(self._type))

    def run(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logits, features = self._within_memory(self.forward, pixels)
        return logits, features

    def outputs(self, pixels: np.ndarray) -> np.ndarray:
        """The exact engine calls the network itself, so that a caller's hooks on it run."""
        if not self.is_exact or self.merge:
            return super().outputs(pixels)
        return self._within_memory(lambda batch: [self.model.network(batch)], pixels)[0]

    def _within_memory(self, forward: Forward, pixels: np.ndarray) -> list[np.ndarray]:
        with torch.no_grad(), full_float32():
            return self._halving.run(forward, torch.from_numpy(pixels), self.model.device)


def with_merging(name: str, merge: int) -> str:
    return f"{name}, {merge} tokens merged per layer" if merge else name


def require_mergeable(model: Model, merge: int) -> None:
    most = most_merged(model.network)
    if merge and not most:
        raise UsageError(f"Only a plain ViT's tokens can be merged, and {model.title} is not one.")
    if not 0 <= merge <= most:
        raise UsageError(f"{model.title} can merge from 0 to {most} tokens per layer.")
