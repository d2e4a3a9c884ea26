"""The whole outputs of the few images on which Fast checks an engine. Its checks and the jobs reuse each other's."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from vitscope.data.result_cache import ResultCache
from vitscope.hashing import digest
from vitscope.inference.engine import Engine
from vitscope.inference.kinds import hardware_and_torch, hardware_and_versions


class Checked(NamedTuple):
    logits: np.ndarray
    features: np.ndarray
    seconds: float


class CheckedOutputs:
    """They are kept under each image's key, for one engine on this hardware and with these libraries."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._opened = engine, ExitStack()

    @cached_property
    def _cache(self) -> ResultCache:
        """Naming it may hash the weights, which a job that never uses it is spared."""
        machine = (hardware_and_torch if self._engine.is_exact else hardware_and_versions)(self._engine.model.device)
        return self._opened.enter_context(ResultCache(digest("checked", self._engine.fingerprint, machine)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._opened.close()

    def get(self, keys: Sequence[int]) -> dict[int, Checked]:
        found = {}
        for key, value in self._cache.get("records", keys) if keys else ():
            try:
                parts = load(value)
            except SafetensorError:  # it is worked out again
                continue
            found[key] = Checked(parts["logits"], parts["features"], parts["seconds"].item())
        return found

    def put(self, key: int, outputs: Checked) -> None:
        parts = {name: np.ascontiguousarray(value) for name, value in outputs._asdict().items()}
        self._cache.put("records", {key: save(parts)})
