"""What the user asks for when they name a model."""

from dataclasses import dataclass

RANDOM = "random"
WEIGHTS_SUFFIXES = (".safetensors", ".pth", ".pt", ".tar", ".bin", ".ckpt")


@dataclass(frozen=True)
class Request:
    name: str
    """A MODEL."""
    weights: str | None = None
    """A file, or RANDOM, in place of the model's own."""
    classes: str | tuple[str, ...] | None = None
    """The names themselves, a file of them, or the name of a known list."""
    ema: bool | None = None
    """Whether to take a checkpoint's averaged weights; by default, as the model's authors do."""

    @property
    def arguments(self) -> list[str]:
        """The same, for the command line."""
        options = {"model": self.name, "weights": self.weights, "classes": self.classes}
        words = [f"--{name}={value}" for name, value in options.items() if isinstance(value, str)]
        return words if self.ema is None else [*words, "--ema" if self.ema else "--no-ema"]
