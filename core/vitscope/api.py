"""The public interface."""

import os
import threading
import warnings
from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np
import torch
from PIL import Image
from torch import nn

from vitscope.architectures.build import build_network
from vitscope.catalog.entries import EXPORTED
from vitscope.catalog.listing import DEFAULT_MODEL
from vitscope.catalog.request import RANDOM, Request
from vitscope.engines.devices import choose_device
from vitscope.explain.analysis import Analysis
from vitscope.explain.heatmap import Heatmap
from vitscope.models.blueprint import require_room_for, resolve
from vitscope.models.loading import load_model
from vitscope.models.model import Model
from vitscope.models.preprocessing import prepare
from vitscope.progress import finish

_BATCH_SIZE = 16


class Classifier:
    """A network with its preprocessing and its class names. Get one from `load`."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._last: tuple[object, Analysis] | None = None
        self._explaining = threading.Lock()

    def __repr__(self) -> str:
        return f"<Classifier {self._model.title} on {self._model.device}>"

    @property
    def network(self) -> nn.Module:
        """In eval mode. An exported file has none."""
        if self._model.entry.architecture == EXPORTED:
            raise AttributeError(f"{self._model.title} is an exported file, and has no torch network.")
        return self._model.network

    @property
    def classes(self) -> list[str]:
        """The name of each output. Empty for a model without a classifier."""
        return [label.name for label in self._model.labels]

    @property
    def random_weights(self) -> bool:
        return self._model.random_weights

    @property
    def notes(self) -> list[str]:
        """How it was loaded, such as whether a checkpoint's averaged weights were taken."""
        return list(self._model.notes)

    def predict(self, images: Iterable[Image.Image]) -> np.ndarray:
        """Probabilities, (B, classes)."""
        self._model.require_classes()
        remaining = iter([images] if isinstance(images, Image.Image) else images)
        rows = [np.empty((0, len(self._model.labels)), np.float32)]
        while batch := [prepare(image, self._model.preprocessing) for image in islice(remaining, _BATCH_SIZE)]:
            rows.append(self._model.probabilities(batch))
        return np.concatenate(rows)

    def explain(
        self,
        image: Image.Image,
        method: str = "auto",
        target: int | None = None,
        layer: int = -1,
        head: int | None = None,
        query: tuple[float, float] | None = None,
        hide_sinks: bool = True,
    ) -> Heatmap:
        """A heatmap over `image`. Another class, layer, head or query of the same image repeats no forward pass.

        Args:
            method: `auto` is the best that the model offers, or `attention` if a layer, head or query is given.
            target: The index of the class to explain; by default the top one. Attention is the same for all.
            layer: Counts attention layers in the order that they run, from 0, or from the end if negative.
                With a `query`, a negative one counts only the layers that have patch queries.
            head: From 0; by default the mean of all.
            query: (x, y) in image pixels; by default what the classifier reads, such as the class token.
            hide_sinks: Fill the cells of sink tokens from their neighbours.
        """
        with self._explaining:
            return finish(self._analysis(image).heatmap(method, target, layer, head, query, hide_sinks))

    def _analysis(self, image: Image.Image) -> Analysis:
        """The last one serves again, unless the image or the network has changed, even in place."""
        analysis, network = Analysis(self._model, image), self._model.network
        prepared = analysis.prepared
        with torch.no_grad():
            sums = torch.stack([tensor.sum().float() for tensor in network.state_dict().values()]).tolist()
        modules = [(module, module.training) for module in network.modules()]
        versions = [(id(tensor), tensor._version) for tensor in network.parameters()]
        key = prepared.pixels.tobytes(), prepared.box, prepared.image_size, sums, versions, modules, self._model.device
        if self._last is None or self._last[0] != key:
            self._last = key, analysis
        return self._last[1]


def load(
    model: str | os.PathLike[str] = DEFAULT_MODEL,
    weights: str | os.PathLike[str] | None = None,
    device: str = "auto",
    *,
    classes: str | os.PathLike[str] | Sequence[str] | None = None,
    ema: bool | None = None,
) -> Classifier:
    """Load a model, downloading its weights the first time.

    Args:
        model: A catalogue id, a timm name, a Hugging Face id, an imported model's name, a folder, a checkpoint
            or an exported `.onnx`.
        weights: A file, or `random`; by default the model's own.
        device: `auto`, `cpu`, `cuda[:N]` or `mps`.
        classes: The names of the outputs, a file of them, or `imagenet`, `cifar10` or `cifar100`.
        ema: Whether to take a checkpoint's averaged weights; by default, as the model's authors do.
    """
    names: str | tuple[str, ...] | None = None
    if classes is not None:
        names = os.fspath(classes) if isinstance(classes, str | os.PathLike) else tuple(map(str, classes))
    request = Request(os.fspath(model), None if weights is None else os.fspath(weights), names, ema)
    with torch.inference_mode(False):  # weights made in that mode could never be explained
        loaded = finish(load_model(request, choose_device(device)))
    if loaded.random_weights and weights is None:
        warnings.warn(" ".join(loaded.notes) or f"{model} has random weights.", stacklevel=2)
    return Classifier(loaded)


def create_network(id: str, num_classes: int | None = None) -> nn.Module:
    """A model's network with random weights: (B, 3, H, W) -> logits."""
    entry = finish(resolve(Request(id, RANDOM))).entry
    if entry.architecture != EXPORTED:
        require_room_for(entry, entry.title)
    return build_network(entry, num_classes)
