"""The whole outputs of the few images on which Fast checks an engine. Its checks and the jobs reuse each other's."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from vitscope.data.result_cache import ResultCache
from vitscope.hashing import digest
from vitscope.inference.engine import Engine
from vitscope.inference.kinds import hardware_and_versions


class Checked(NamedTuple):
    logits: np.ndarray
    features: np.ndarray
    seconds: float


class CheckedOutputs:
    """They are kept under each image's key, for one engine on this hardware and with these libraries."""

    def __init__(self, engine: Engine) -> None:
        self._cache = ResultCache(digest("checked", engine.fingerprint, hardware_and_versions(engine.model.device)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._cache.__exit__(*error)

    def get(self, keys: Sequence[int]) -> dict[int, Checked]:
        found = {}
        for key, value in self._cache.get("records", keys):
            try:
                parts = load(value)
            except SafetensorError:  # it is worked out again
                continue
            found[key] = Checked(parts["logits"], parts["features"], parts["seconds"].item())
        return found

    def put(self, key: int, outputs: Checked) -> None:
        parts = {name: np.ascontiguousarray(value) for name, value in outputs._asdict().items()}
        self._cache.put("records", {key: save(parts)})
