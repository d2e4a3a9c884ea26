"""The records of the catalogue."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args

from vitscope.errors import UsageError
from vitscope_resources import ROOT

Fit = Literal["crop", "squash", "pad"]
Interpolation = Literal["nearest", "bilinear", "bicubic", "lanczos", "box", "hamming"]
MAX_INPUT_SIZE = 2048
EXPORTED = "onnx"
"""The architecture of a model that was opened from an exported file."""


@dataclass(frozen=True)
class Preprocessing:
    """How an image becomes a network's input. The defaults are ImageNet's usual evaluation."""

    size: int = 224
    fit: Fit = "crop"
    """Whether the short side, both or the long side go to `size / crop_fraction`, before the centre is cut out."""
    crop_fraction: float = 0.875
    interpolation: Interpolation = "bicubic"
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)

    def __post_init__(self) -> None:
        """The values may come from a file or from the user."""
        problems = {
            f"the size must be from 1 to {MAX_INPUT_SIZE} pixels": not (
                isinstance(self.size, int) and 0 < self.size <= MAX_INPUT_SIZE
            ),
            "the crop fraction must be from 0.1 to 2": not 0.1 <= self.crop_fraction <= 2,
            "mean and std must both have 3 values, or 1 for grey images": (len(self.mean), len(self.std))
            not in ((1, 1), (3, 3)),
            "mean and std must be finite, and std above 0": not all(map(math.isfinite, (*self.mean, *self.std)))
            or any(value <= 0 for value in self.std),
            f"there is no fit called {self.fit!r}": self.fit not in get_args(Fit),
            f"there is no interpolation called {self.interpolation!r}": self.interpolation
            not in get_args(Interpolation),
        }
        if problem := next((text for text, found in problems.items() if found), None):
            raise UsageError(f"The preprocessing is not possible: {problem}.")

    def __str__(self) -> str:
        fit = {"crop": "short side", "squash": "both sides", "pad": "long side, padded,"}[self.fit]
        mean, std = (" ".join(f"{value:.4g}" for value in values) for values in (self.mean, self.std))
        return f"{fit} to {self.resized}, {self.interpolation}, centre {self.size} px, mean {mean}, std {std}"

    @property
    def resized(self) -> int:
        return math.floor(self.size / self.crop_fraction + 1e-9)

    @property
    def input_shape(self) -> tuple[int, int, int]:
        return len(self.mean), self.size, self.size


TRUST = {
    "authors": "Matches the authors' code",
    "size": "Matches their published size",
    "inspired": "Inspired by the paper",
    "imported": "Imported by you",
    "trained": "Trained by you",
}


@dataclass(frozen=True)
class Weights:
    """One trained set of weights, with everything that belongs to it."""

    tag: str
    preprocessing: Preprocessing
    repository: str = ""
    """On Hugging Face."""
    file: str = "model.safetensors"
    url: str = ""
    """For a file that is not on Hugging Face."""
    folder: Path | None = None
    """For a stored model."""
    layout: Literal["native", "transformers"] = "native"
    size: int | None = None
    """In bytes, where the file has been seen."""
    classes: str = "imagenet"
    """The name of a list of classes, or "none"."""
    top1: float | None = None
    """Published accuracy on those classes' test set, in percent."""
    measured_top1: float | None = None
    """The same as ViTScope measures it, for weights that it trained."""

    @property
    def bundled(self) -> Path | None:
        """The copy that comes with the program. An installer holds more of them than the package does."""
        path = ROOT / "weights" / self.repository / self.file
        return path if not (self.folder or self.url) and path.is_file() else None


@dataclass(frozen=True)
class Entry:
    """One architecture at one size."""

    id: str
    title: str
    family: str
    category: str
    architecture: str
    """"timm", or the module and class in `vitscope.architectures` that build it."""
    preprocessing: Preprocessing
    params: int = 0
    macs: int = 0
    """Both as `vitscope profile` counts them."""
    num_classes: int = 1000
    embedding: bool = False
    """Whether its outputs are features and not classes."""
    timm_name: str | None = None
    """Where it differs from the id."""
    options: Mapping[str, Any] = field(default_factory=dict)
    weights: tuple[Weights, ...] = ()
    """Those that can be downloaded. The default comes first."""
    weights_page: str = ""
    """Where its authors link to a file that must be fetched by hand."""
    prefers_ema: bool = True
    """Whether its authors evaluate with the averaged copy, in a checkpoint that has one."""
    trust: str = "authors"
    """A key of TRUST."""
    idea: str = ""
    remark: str = ""
    paper: str = ""
    paper_url: str = ""
    published: Mapping[str, float] = field(default_factory=dict)
    """Its authors' own `params_m`, `gmacs` and `imagenet` accuracy, where they are known."""

    @property
    def input_size(self) -> int:
        return self.preprocessing.size

    @property
    def has_classes(self) -> bool:
        return self.num_classes > 0 and not self.embedding


@dataclass(frozen=True)
class Choice:
    """An entry with one of its sets of weights: what a MODEL names."""

    entry: Entry
    weights: Weights | None

    @property
    def is_default(self) -> bool:
        return self.weights is None or self.weights == self.entry.weights[0]

    @property
    def name(self) -> str:
        return self.entry.id if self.is_default or not self.weights else f"{self.entry.id}.{self.weights.tag}"

    @property
    def title(self) -> str:
        return self.entry.title if self.is_default or not self.weights else f"{self.entry.title} ({self.weights.tag})"

    @property
    def preprocessing(self) -> Preprocessing:
        return (self.weights or self.entry).preprocessing

    @property
    def download_size(self) -> int:
        """In bytes: the file's own size where it is known, else four bytes per parameter."""
        return (self.weights and self.weights.size) or 4 * self.entry.params

    @property
    def has_classes(self) -> bool:
        return self.entry.has_classes and not (self.weights and self.weights.classes == "none")

    @property
    def availability(self) -> Literal["imported", "bundled", "download", "by hand", "none"]:
        if self.weights:
            return "imported" if self.weights.folder else "bundled" if self.weights.bundled else "download"
        return "by hand" if self.entry.weights_page else "none"
