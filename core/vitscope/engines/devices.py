"""Choosing a device, and saying which it is."""

import os
import platform
import re
import shutil
import sys
from pathlib import Path

import torch

from vitscope.commands import shell_line
from vitscope.errors import UsageError


def choose_device(name: str = "auto") -> torch.device:
    """`auto` takes CUDA, then MPS, then the CPU. A device that is asked for and absent is an error."""
    wanted = str(name).strip().lower()
    if wanted == "auto":
        wanted = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    if not re.fullmatch(r"cpu|mps|cuda(:(0|[1-9]\d?))?", wanted):
        raise UsageError(f"There is no device called {name!r}. Use auto, cpu, cuda, cuda:N or mps.")
    device = torch.device(wanted)
    if device.type == "cuda":
        if not torch.cuda.is_available():
            raise UsageError(f"CUDA is not available: {why_no_cuda()} `vitscope doctor` says more.")
        if (device.index or 0) >= torch.cuda.device_count():
            raise UsageError(f"There is no {wanted}: the last GPU is cuda:{torch.cuda.device_count() - 1}.")
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise UsageError(f"MPS is not available: {why_no_mps()}")
    return device


def available_devices() -> list[torch.device]:
    gpus = [torch.device("cuda", index) for index in range(torch.cuda.device_count() * torch.cuda.is_available())]
    return [*gpus, *([torch.device("mps")] if torch.backends.mps.is_available() else []), torch.device("cpu")]


def has_native_bf16(device: torch.device) -> bool:
    """Where it is only emulated, it is many times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return f"CUDA, {torch.cuda.get_device_name(device)}"
    if device.type == "mps":
        return "MPS, Apple GPU"
    threads = torch.get_num_threads()
    return f"CPU, {threads} thread{'s' * (threads != 1)}"


def why_no_gpu() -> str | None:
    if torch.cuda.is_available() or torch.backends.mps.is_available():
        return None
    return why_no_mps() if platform.system() == "Darwin" else why_no_cuda()


def why_no_cuda() -> str:
    if shutil.which("nvidia-smi") is None:
        return "no NVIDIA driver was found. With an NVIDIA GPU, install its driver."
    if torch.version.cuda is None:
        return "there is an NVIDIA driver, but this torch was built without CUDA."
    return (
        f"torch sees no GPU. Check that the driver supports CUDA {torch.version.cuda} (`nvidia-smi` shows it), "
        "and that CUDA_VISIBLE_DEVICES does not hide the GPU."
    )


def gpu_remedy() -> str | None:
    """The command that installs a torch for the NVIDIA driver of this machine, if this one cannot use it."""
    if shutil.which("nvidia-smi") is None or torch.cuda.is_available() or "CUDA_VISIBLE_DEVICES" in os.environ:
        return None
    conda = Path(sys.prefix, "_conda.exe" if os.name == "nt" else "_conda")  # which the installers leave there
    if conda.is_file():
        packages = ["pytorch=*=cuda*", "torchvision=*=cuda*"]
        return shell_line(
            [str(conda), "install", "-p", sys.prefix, "--override-channels", "-c", "conda-forge", *packages]
        )
    python = [sys.executable, "-m"]
    again = [word for name in ("torch", "torchvision") for word in ("--reinstall-package", name, name)]
    steps = (
        ["pip", "install", "uv"],
        ["uv", "pip", "install", "--python", sys.executable, "--torch-backend=auto", *again],
    )
    return " && ".join(shell_line([*python, *step]) for step in steps)


def why_no_mps() -> str:
    if platform.system() != "Darwin":
        return "it exists only on a Mac."
    if not torch.backends.mps.is_built():
        return "this torch was built without MPS."
    return "this Mac's GPU or macOS version is too old for torch."
