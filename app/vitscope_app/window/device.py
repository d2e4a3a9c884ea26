"""The device that the window computes on."""

from dataclasses import dataclass

from PySide6.QtCore import QObject, Signal

from vitscope.errors import UsageError
from vitscope_app.window.jobs import Steps


class DeviceName(QObject):
    changed = Signal()

    def __init__(self, name: str, parent: QObject) -> None:
        super().__init__(parent)
        self.name = name

    def choose(self, name: str) -> None:
        if name != self.name:
            self.name = name
            self.changed.emit()


@dataclass(frozen=True)
class Devices:
    name: str
    """The wanted one, or `auto` in its place."""
    description: str
    others: dict[str, str]
    why_no_gpu: str | None
    remedy: str | None


def find_devices(name: str, *, may_replace: bool) -> Steps[Devices]:
    """A remembered device may be gone. One from the command line is never replaced."""
    yield from ()
    from vitscope.engines.devices import available_devices, choose_device, describe_device, gpu_remedy, why_no_gpu

    try:
        device = choose_device(name)
    except UsageError:
        if not may_replace:
            raise
        name, device = "auto", choose_device()
    others = {str(each): describe_device(each) for each in available_devices()}
    return Devices(name, describe_device(device), others, why_no_gpu(), gpu_remedy())
