"""What the workspaces share: the jobs, the open images and the model."""

from importlib import import_module

from PySide6.QtCore import QObject, Signal

from vitscope.catalog.listing import choices
from vitscope_app.window.jobs import Job, JobRunner, Lane, Steps, one_step
from vitscope_app.window.model_slot import ModelSlot, Request
from vitscope_app.window.open_images import OpenImages
from vitscope_app.window.settings import Settings


class Session(QObject):
    device_found = Signal(str, str)
    """Its description, and why it is not a GPU."""
    downloads_changed = Signal()
    problem = Signal(str)
    notice = Signal(str)

    def __init__(self, request: Request, device: str, parent: QObject) -> None:
        super().__init__(parent)
        self.device = device
        self.settings = Settings(self)
        self.runner = JobRunner(self)
        self.images = OpenImages(self.runner, self)
        self.model = ModelSlot(self.runner, request, device, self)
        self.downloaded: set[str] = set()
        """The names of the models whose weights are on this machine."""
        self.runner.failed.connect(self.problem)
        self.images.problem.connect(self.problem)
        self.images.current_changed.connect(self._load_for_image)
        self.model.downloaded.connect(self.check_downloads)

    def start(self) -> None:
        """Load the slow libraries. Call it once the window is on the screen."""
        self.runner.start(Job(one_step(_downloaded), Lane.NETWORK, interactive=True, on_done=self._begin))

    def check_downloads(self) -> None:
        self.runner.start(Job(one_step(_downloaded), Lane.FILES, slot="downloads", on_done=self._set_downloaded))

    @property
    def needs_download(self) -> bool:
        choice = self.model.choice
        return bool(choice.weights) and self.model.request.weights is None and choice.name not in self.downloaded

    def close(self) -> None:
        self.runner.close()
        self.images.close()

    def _begin(self, downloaded: set[str]) -> None:
        self._set_downloaded(downloaded)
        self.runner.start(
            Job(
                _find_device(self.device),
                Lane.DEVICE,
                interactive=True,
                on_done=lambda found: self.device_found.emit(*found),
                on_error=lambda problem: self.device_found.emit("No device", problem),
            )
        )
        # A download waits for the first image: the user may want another model.
        if not self.needs_download and not self.model.problem:
            self.model.load()

    def _load_for_image(self) -> None:
        if self.images.current and not self.model.problem:
            self.model.load()

    def _set_downloaded(self, names: set[str]) -> None:
        self.downloaded = names
        self.downloads_changed.emit()


def _downloaded() -> set[str]:
    from vitscope.models.downloads import cached_file

    return {choice.name for choice in choices() if choice.weights and cached_file(choice.weights)}


def _find_device(name: str) -> Steps[tuple[str, str]]:
    yield Lane.DEVICE
    from vitscope.engines.devices import choose_device, describe_device, why_no_gpu

    import_module("vitscope.api")
    reason = why_no_gpu()
    return describe_device(choose_device(name)), f"No GPU is in use: {reason}" if reason else ""
