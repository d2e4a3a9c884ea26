"""What is installed, and what it can run on."""

import platform
from dataclasses import dataclass
from importlib import metadata

from huggingface_hub import constants

from vitscope.engines.devices import available_devices, describe_device, why_no_gpu

_PACKAGES = (
    "vitscope",
    "torch",
    "torchvision",
    "timm",
    "numpy",
    "pillow",
    "pillow-heif",
    "PySide6-Essentials",
    "pyqtgraph",
)


@dataclass(frozen=True)
class Diagnosis:
    system: str
    versions: dict[str, str | None]
    devices: dict[str, str]
    device: str
    """The one that `auto` takes."""
    why_no_gpu: str | None
    cache: str


def diagnose() -> Diagnosis:
    versions = {"python": platform.python_version(), **{name: _version(name) for name in _PACKAGES}}
    devices = {str(device): describe_device(device) for device in available_devices()}
    return Diagnosis(platform.platform(), versions, devices, next(iter(devices)), why_no_gpu(), constants.HF_HUB_CACHE)


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None
