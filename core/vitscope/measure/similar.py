"""The images of a dataset that are nearest to another, by a model's features."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from PIL import Image

from vitscope.data.datasets.dataset import Dataset
from vitscope.engines.engine import Engine, TorchEngine
from vitscope.engines.fast import falling_back, fast_engine
from vitscope.engines.samples import dataset_sample
from vitscope.errors import DatasetError
from vitscope.measure.outputs import run_model
from vitscope.models.model import Model
from vitscope.models.preprocessing import prepare
from vitscope.progress import Work, as_stage

CODE_BITS = 128


@dataclass(frozen=True)
class Neighbour:
    image: int
    score: float
    """The cosine or, by hash codes, the share of their bits that are equal."""


@dataclass(frozen=True, eq=False)
class Index:
    images: np.ndarray
    vectors: np.ndarray
    """Of length 1."""
    errors: dict[int, str] = field(default_factory=dict)

    def nearest(self, vector: np.ndarray, top: int, *, hashed: bool = False, without: int = -1) -> list[Neighbour]:
        """Equal scores come in the dataset's order. `without` is an image to leave out."""
        vector = _unit(vector)
        if hashed:
            scores = 1 - np.bitwise_count(self.codes ^ self._encoded(vector[None])).sum(axis=1) / CODE_BITS
        else:
            scores = (self.vectors @ vector).clip(-1, 1)
        enough = min(top + 1, len(scores))
        places = np.flatnonzero(scores >= np.partition(scores, -enough)[-enough])
        places = places[np.argsort(-scores[places], kind="stable")[:enough]]
        return [Neighbour(int(self.images[at]), float(scores[at])) for at in places if self.images[at] != without][:top]

    @cached_property
    def codes(self) -> np.ndarray:
        """(images, 2) of uint64."""
        return self._encoded(self.vectors)

    @cached_property
    def _planes(self) -> tuple[np.ndarray, np.ndarray]:
        """Random ones through the mean. Features share a direction, so most planes through 0 would part nothing."""
        rng, width = np.random.default_rng(0), self.vectors.shape[1]
        squares = [np.linalg.qr(rng.normal(size=(width, min(width, CODE_BITS))))[0] for _ in range(0, CODE_BITS, width)]
        normals = np.hstack(squares)[:, :CODE_BITS].astype(np.float32)
        return normals, self.vectors.mean(axis=0) @ normals

    def _encoded(self, vectors: np.ndarray) -> np.ndarray:
        normals, offsets = self._planes
        return np.packbits(vectors @ normals > offsets, axis=1).view(np.uint64)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-12)).astype(np.float32, copy=False)


def _as_stored(model: Model) -> Model:
    """A classifier frames images as in Evaluate and a backbone as in Quick mode, so their stored features serve."""
    if model.labels:
        return model
    whole = replace(model.preprocessing, fit="squash", crop_fraction=1.0)
    return replace(model, entry=replace(model.entry, preprocessing=whole))


def open_index(model: Model, dataset: Dataset, images: np.ndarray, *, fast: bool = False) -> Work[tuple[Engine, Index]]:
    """With the engine that made it, which must also compute each query's features."""
    engine: Engine = TorchEngine(_as_stored(model))
    if fast:
        engine = yield from fast_engine(engine.model, dataset_sample(dataset, images), features=not model.labels)
    return (yield from falling_back(engine, lambda each: _indexed(each, dataset, images)))


def _indexed(engine: Engine, dataset: Dataset, images: np.ndarray) -> Work[tuple[Engine, Index]]:
    outputs = yield from as_stage(run_model(engine, dataset, images, keep_features=True), "Computing features")
    if outputs.features is None:
        raise DatasetError(f"{dataset.title} has no image that can be read. {next(iter(outputs.errors.values()), '')}")
    return engine, Index(images[outputs.done], _unit(outputs.features[outputs.done]), outputs.errors)


def features_of(engine: Engine, image: Image.Image) -> np.ndarray:
    return engine.run(prepare(image, engine.model.preprocessing).pixels[None])[1][0]
