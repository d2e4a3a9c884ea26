"""The engines that this machine offers, beside plain torch."""

import platform
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vitscope.inference.devices import describe_device, has_native_bf16
from vitscope.inference.engine import Engine, TorchEngine
from vitscope.models.model import Model
from vitscope.models.onnx_models import INPUT, OUTPUTS, gpu_provider, open_session


@dataclass(frozen=True)
class EngineKind:
    runtime: str
    """It is torch, graphs (torch with CUDA graphs) or onnx."""
    precision: str

    @property
    def key(self) -> str:
        return f"{self.runtime}-{self.precision}"

    def open(self, model: Model, merge: int, folder: Path) -> Engine:
        """An ONNX engine's graph must be in `folder`."""
        if self.runtime == "onnx":
            return OnnxEngine(model, self.precision, merge, folder / f"{self.key}.onnx")
        return (GraphEngine if self.runtime == "graphs" else TorchEngine)(model, self.precision, merge)


EXACT = EngineKind("torch", "fp32")


def kinds_for(device: torch.device) -> list[EngineKind]:
    kinds = [EXACT]
    if has_native_bf16(device):
        kinds.append(EngineKind("torch", "bf16"))
    if device.type == "cpu":
        return [*kinds, EngineKind("onnx", "fp32"), EngineKind("onnx", "int8")]
    kinds.append(EngineKind("torch", "fp16"))
    if device.type == "cuda":
        kinds.append(EngineKind("graphs", "fp16"))
    if gpu_provider():
        kinds.append(EngineKind("onnx", "fp32"))
    return kinds


def saturates_int8() -> bool:
    """Say whether this is an x86 processor without VNNI."""
    features = torch.cpu.get_capabilities()
    return bool(features.get("avx2")) and not (features.get("avx512_vnni") or features.get("avx_vnni"))


def hardware_and_torch(device: torch.device) -> tuple[object, ...]:
    """List all that the exact engine's speed and results depend on, beside the model."""
    features = sorted(torch.cpu.get_capabilities().items())
    return platform.system(), features, describe_device(device), [version(name) for name in ("torch", "timm")]


def hardware_and_versions(device: torch.device) -> tuple[object, ...]:
    """List the same for any engine, which imports ONNX Runtime."""
    return *hardware_and_torch(device), _runtime_version()


def _runtime_version() -> str:
    gpu_provider()
    import onnxruntime  # under whichever of its packages' names

    return str(onnxruntime.__version__)


class OnnxEngine(Engine):
    """On the CPU each core takes whole images, which beats sharing out every product."""

    def __init__(self, model: Model, precision: str, merge: int, path: Path) -> None:
        self._provider = None if model.device.type == "cpu" else gpu_provider()
        where = f" ({self._provider.removesuffix('ExecutionProvider')})" if self._provider else ""
        super().__init__(model, f"ONNX Runtime {precision}{where}", merge)
        # Images that keep their shapes seldom share a batch, so all cores work on one of them.
        self._threads = torch.get_num_threads() if model.preprocessing.keeps_shape and not self._provider else 1
        self._path, self._streams = path, 1 if self._provider else torch.get_num_threads() // self._threads

    @property
    def batch_size(self) -> int:
        return -(-2 * super().batch_size // self._streams) * self._streams

    @property
    def timed_batch_size(self) -> int:
        """On the CPU it is enough that every core is busy."""
        return self.batch_size if self._provider else max(1, self.batch_size // 4 // self._streams) * self._streams

    @cached_property
    def _session(self) -> Any:
        session = open_session(self._path.read_bytes(), self._threads, self._provider)
        if self._provider and self._provider not in session.get_providers():  # it only warns, and takes the CPU
            raise RuntimeError(f"{self._provider} could not start")
        session.disable_fallback()
        return session

    def run(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # One image at a time also keeps it from changing the int8 ranges of the others.
        session, parts = self._session, [pixels] if self._provider else pixels[:, None]
        with ThreadPoolExecutor(self._streams, thread_name_prefix="vitscope-onnx") as pool:
            logits, features = zip(*pool.map(lambda part: session.run(OUTPUTS, {INPUT: part}), parts), strict=True)
        return np.concatenate(logits), np.concatenate(features)


class GraphEngine(TorchEngine):
    """It replays a recorded CUDA graph, which saves the launch of every kernel. That pays for small models."""

    def __init__(self, model: Model, precision: str, merge: int) -> None:
        super().__init__(model, precision, merge)
        self.name = self.name.replace(precision, f"{precision} with CUDA graphs", 1)
        self._recorded: dict[int, tuple[torch.cuda.CUDAGraph, Tensor, tuple[Tensor, Tensor]]] = {}

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        if len(pixels) not in (1, self.batch_size) or self.model.preprocessing.keeps_shape:
            return super().forward(pixels)
        with torch.cuda.device(pixels.device):
            if len(pixels) not in self._recorded:
                graph, inputs, side = torch.cuda.CUDAGraph(), pixels.clone(), torch.cuda.Stream()
                side.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(side):  # libraries set themselves up in a first run, which cannot be recorded
                    for _ in range(2):
                        super().forward(inputs)
                torch.cuda.current_stream().wait_stream(side)
                # torch's default stream for this is made once, on whichever GPU records first.
                with torch.cuda.graph(graph, stream=side, capture_error_mode="thread_local"):
                    outputs = super().forward(inputs)
                self._recorded[len(pixels)] = graph, inputs, outputs
            graph, inputs, outputs = self._recorded[len(pixels)]
            inputs.copy_(pixels)
            graph.replay()
        return outputs
