"""The records of the catalogue."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Preprocessing:
    """How an image becomes a network's input. The defaults are ImageNet's usual evaluation."""

    size: int = 224
    fit: Literal["crop", "squash"] = "crop"
    """Whether the short side or both sides are resized to `size / crop_fraction`, before the centre is cut out."""
    crop_fraction: float = 0.875
    interpolation: Literal["nearest", "bilinear", "bicubic", "lanczos"] = "bicubic"
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)

    @property
    def input_shape(self) -> tuple[int, int, int]:
        return len(self.mean), self.size, self.size


@dataclass(frozen=True)
class Weights:
    """One trained set of weights, with everything that belongs to it."""

    tag: str
    preprocessing: Preprocessing
    repository: str
    """On Hugging Face."""
    file: str = "model.safetensors"
    layout: Literal["native", "transformers"] = "native"
    size: int | None = None
    """In bytes, where the file has been seen."""
    classes: str = "imagenet"
    """The name of a list of classes, or "none"."""
    top1: float | None = None
    """Published accuracy on those classes' test set, in percent."""


@dataclass(frozen=True)
class Entry:
    """One architecture at one size."""

    id: str
    title: str
    family: str
    category: str
    architecture: str
    """"timm", or the module of `vitscope.architectures` that builds it."""
    preprocessing: Preprocessing
    params: int
    macs: int
    num_classes: int = 1000
    timm_name: str | None = None
    """Where it differs from the id."""
    options: Mapping[str, Any] = field(default_factory=dict)
    weights: tuple[Weights, ...] = ()
    """The default comes first."""

    @property
    def input_size(self) -> int:
        return self.preprocessing.size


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
