"""What the user asks of a training. None leaves a value to the recipe. Imports no torch."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, get_args

from vitscope.catalog.entries import Fit
from vitscope.catalog.request import Request
from vitscope.data.datasets.dataset import DataRequest
from vitscope.errors import UsageError

Mode = Literal["probe", "finetune", "scratch"]
Precision = Literal["auto", "fp32", "bf16", "fp16"]
Distillation = Literal["hard", "soft"]
PatchLoss = Literal["cosine", "contrastive", "mixing"]
MODES: dict[Mode, str] = {"probe": "Quick", "finetune": "Fine-tune", "scratch": "From scratch"}
DEFAULT_MODELS: dict[Mode, str] = {
    "probe": "vit_small_patch14_dinov2",
    "finetune": "vit_small_patch14_dinov2",
    "scratch": "cct_2_3x2",
}
_NOT_FOR_PROBE = ("epochs", "batch_size", "learning_rate", "flips", "crops")


@dataclass(frozen=True)
class Settings:
    data: DataRequest
    model: Request
    mode: Mode = "probe"
    seed: int = 0
    epochs: int | None = None
    batch_size: int | None = None
    """Of all processes together."""
    learning_rate: float | None = None
    size: int | None = None
    fit: Fit = "squash"
    flips: bool | None = None
    crops: bool | None = None
    """Also allows whatever else can hide a part of an image."""
    teacher: str | None = None
    distillation: Distillation = "hard"
    precision: Precision = "auto"
    limit: int | None = None
    """The most images to train on."""
    fast: bool = False
    """Whether Quick mode may compute its features with the fastest engine."""
    patch_losses: tuple[PatchLoss, ...] = ()
    keep_rate: float | None = None
    """DynamicViT's: the share of its patches that each of three stages learns to keep."""
    bits: int | None = None
    """Quantformer's."""
    freeze: bool = False
    """FPT-style."""
    sampling_ratio: float | None = None
    """TransCL's."""

    def __post_init__(self) -> None:
        problems = {
            "The seed must be from 0 to 4,294,967,295.": not 0 <= self.seed < 2**32,
            "A batch must hold at least 2 images.": self.batch_size is not None and self.batch_size < 2,
            "The learning rate must be above 0.": not (self.learning_rate is None or 0 < self.learning_rate < math.inf),
            f"There is no mode called {self.mode!r}.": self.mode not in get_args(Mode),
            "A teacher needs the mode finetune or scratch.": self.mode == "probe" and self.teacher is not None,
            "--fast computes features, so it needs the mode probe.": self.fast and self.mode != "probe",
            "The survey's methods need the mode finetune or scratch.": self.mode == "probe" and bool(self.methods),
            "Low bits and freezing start from trained weights, so they need the mode finetune.": (
                self.mode == "scratch" and (self.bits is not None or self.freeze)
            ),
            "Choose low bits or a keep rate: the two do not go together.": None not in (self.bits, self.keep_rate),
            f"The patch-wise losses are {', '.join(get_args(PatchLoss))}.": not {*self.patch_losses}
            <= {*get_args(PatchLoss)},
            "The keep rate must be above 0 and below 1.": not (self.keep_rate is None or 0 < self.keep_rate < 1),
            "The bits must be from 2 to 8.": not (self.bits is None or 2 <= self.bits <= 8),
            "The sampling ratio must be from 0.001 to 1.": not (
                self.sampling_ratio is None or 0.001 <= self.sampling_ratio <= 1
            ),
        }
        if problem := next((text for text, found in problems.items() if found), None):
            raise UsageError(problem)

    @property
    def methods(self) -> list[str]:
        """The survey's that are chosen, in words."""
        worded = {"keep rate {:g}": self.keep_rate, "{} bits": self.bits, "sampling ratio {:g}": self.sampling_ratio}
        given = [text.format(value) for text, value in worded.items() if value is not None]
        return [*(f"{kind} loss" for kind in self.patch_losses), *given, *["FPT-style"] * self.freeze]

    @property
    def needs_reference(self) -> bool:
        """Whether a frozen copy of the start guides the training."""
        return self.mode == "finetune" and bool(self.bits or self.keep_rate)

    @property
    def unused(self) -> list[str]:
        return [name for name in _NOT_FOR_PROBE if self.mode == "probe" and getattr(self, name) is not None]

    @property
    def arguments(self) -> list[str]:
        """The same, for the command line."""
        words = [*self.data.arguments, *self.model.arguments, f"--mode={self.mode}"]
        for field in fields(self)[3:]:
            flag, value = field.name.replace("_", "-"), getattr(self, field.name)
            if value != field.default:
                value = ",".join(value) if isinstance(value, tuple) else value
                words.append(
                    f"--{flag}" if value is True else f"--no-{flag}" if value is False else f"--{flag}={value}"
                )
        return words

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Settings":
        model: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value for key, value in stored["model"].items()
        }
        parts = {"data": DataRequest(**stored["data"]), "patch_losses": tuple(stored.get("patch_losses", ()))}
        return cls(**{**stored, **parts, "model": Request(**model)})
