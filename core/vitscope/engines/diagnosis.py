"""What is installed, and what it can run on."""

import platform
from dataclasses import dataclass

from vitscope.engines.devices import available_devices, describe_device, gpu_remedy, why_no_gpu
from vitscope.home import home_folder
from vitscope.models.downloads import hub_cache
from vitscope.versions import libraries


@dataclass(frozen=True)
class Diagnosis:
    system: str
    versions: dict[str, str | None]
    devices: dict[str, str]
    device: str
    """The one that `auto` takes."""
    why_no_gpu: str | None
    gpu_remedy: str | None
    cache: str
    home: str


def diagnose() -> Diagnosis:
    return Diagnosis(
        platform.platform(),
        {each.name: each.version for each in libraries()},
        devices := {str(device): describe_device(device) for device in available_devices()},
        next(iter(devices)),
        why_no_gpu(),
        gpu_remedy(),
        str(hub_cache()),
        str(home_folder()),
    )
