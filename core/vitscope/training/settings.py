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

    def __post_init__(self) -> None:
        problems = {
            "The seed must be from 0 to 4,294,967,295.": not 0 <= self.seed < 2**32,
            "A batch must hold at least 2 images.": self.batch_size is not None and self.batch_size < 2,
            "The learning rate must be above 0.": not (self.learning_rate is None or 0 < self.learning_rate < math.inf),
            f"There is no mode called {self.mode!r}.": self.mode not in get_args(Mode),
            "A teacher needs the mode finetune or scratch.": self.mode == "probe" and self.teacher is not None,
            "--fast computes features, so it needs the mode probe.": self.fast and self.mode != "probe",
        }
        if problem := next((text for text, found in problems.items() if found), None):
            raise UsageError(problem)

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
                words.append(
                    f"--{flag}" if value is True else f"--no-{flag}" if value is False else f"--{flag}={value}"
                )
        return words

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Settings":
        model: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value for key, value in stored["model"].items()
        }
        return cls(**{**stored, "data": DataRequest(**stored["data"]), "model": Request(**model)})
