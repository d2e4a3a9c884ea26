"""What the workspaces share: the jobs, the open images, the open dataset and the model."""

from pathlib import Path

from PySide6.QtCore import QObject, Signal

from vitscope.catalog.listing import BUNDLED_MODEL, DEFAULT_MODEL
from vitscope.catalog.request import Request
from vitscope_app.phrases import download_size
from vitscope_app.window.jobs import Job, JobRunner, Lane, Steps, one_step
from vitscope_app.window.model_slot import ModelName, ModelSlot, import_torch
from vitscope_app.window.open_dataset import OpenDataset
from vitscope_app.window.open_images import OpenImages
from vitscope_app.window.settings import Settings


class Session(QObject):
    device_found = Signal(str, str)
    """Its description, and why it is not a GPU."""
    downloads_changed = Signal()
    inspect_wanted = Signal()
    workspace_wanted = Signal(str)
    evaluate_wanted = Signal(object)
    """The request of the model to evaluate."""
    export_wanted = Signal(object, int)
    """A request, and the tokens to merge in each layer."""
    fast_changed = Signal()
    import_wanted = Signal(str, str)
    """A MODEL and a file of weights to start from; either may be empty."""
    problem = Signal(str)
    notice = Signal(str)

    def __init__(self, request: Request, device: str, parent: QObject) -> None:
        super().__init__(parent)
        self.device = device
        self.settings = Settings(self)
        self.fast = self.settings.get("fast") == "on"
        self.runner = JobRunner(self)
        self.images = OpenImages(self.runner, self)
        self.data = OpenDataset(self.runner, self)
        self.model = ModelSlot(self.runner, request, device, self)
        self.downloaded: dict[str, Path] = {}
        """The file of each model whose weights are on this machine."""
        self.latencies: dict[str, float] = {}
        """Milliseconds per image on this machine, by entry."""
        self.torch_is_loaded = False
        self.stand_in_note = ""
        """Why the bundled model is shown in place of the default."""
        self.device_found.connect(self._note_torch)
        self.runner.failed.connect(self.problem)
        self.images.problem.connect(self.problem)
        self.images.current_changed.connect(self._load_for_image)
        self.model.downloaded.connect(self.check_downloads)
        self.model.failed.connect(self._stand_in)
        self.model.changed.connect(self._end_stand_in)

    def start(self) -> None:
        """Load the slow libraries. Call it once the window is on the screen."""
        self.runner.start(Job(one_step(_downloaded), Lane.NETWORK, interactive=True, on_done=self._begin))

    def check_downloads(self) -> None:
        self.runner.start(Job(one_step(_downloaded), Lane.FILES, slot="downloads", on_done=self._set_downloaded))

    @property
    def needs_download(self) -> bool:
        return self.must_download(self.model)

    def must_download(self, slot: ModelSlot | ModelName) -> bool:
        choice = slot.choice
        if choice is None or choice.weights is None or choice.weights.folder or slot.request.weights:
            return False
        return choice.name not in self.downloaded

    def download_note(self, slot: ModelSlot | ModelName) -> str:
        if slot.choice and self.must_download(slot):
            return f"{slot.title} is downloaded first, once ({download_size(slot.choice)})."
        return ""

    def set_fast(self, fast: bool) -> None:
        self.fast = fast
        self.settings.set("fast", "on" if fast else "off")
        self.fast_changed.emit()

    def inspect(self, request: Request) -> None:
        self.model.choose(request)
        self.inspect_wanted.emit()

    def inspect_image(self, image: int, slot: ModelSlot | None = None) -> None:
        """One of the open dataset's, under the slot's model."""
        if dataset := self.data.dataset:
            if slot is not None and slot.loaded is not self.model.loaded:
                self.model.share(slot)
            self.images.open_from(dataset, image)
            self.inspect_wanted.emit()

    def close(self) -> None:
        self.runner.close()
        self.images.close()

    def _begin(self, downloaded: dict[str, Path]) -> None:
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

    def _stand_in(self, problem: str) -> None:
        if self.model.request == Request(DEFAULT_MODEL) and self.needs_download:
            self.stand_in_note = (
                f"{problem} Meanwhile a small model stands in for {self.model.title}. It sees 32 × 32 pixels, and "
                "knows only ten kinds of animal and vehicle."
            )
            self.model.choose(Request(BUNDLED_MODEL))

    def _end_stand_in(self) -> None:
        if self.model.request != Request(BUNDLED_MODEL):
            self.stand_in_note = ""

    def _note_torch(self) -> None:
        self.torch_is_loaded = True

    def _load_for_image(self) -> None:
        if self.images.current and not self.model.problem:
            self.model.load()

    def _set_downloaded(self, names: dict[str, Path]) -> None:
        self.downloaded = names
        self.downloads_changed.emit()


def _downloaded() -> dict[str, Path]:
    from vitscope.models.downloads import downloaded_models

    return downloaded_models()


def _find_device(name: str) -> Steps[tuple[str, str]]:
    yield from import_torch()
    from vitscope.engines.devices import choose_device, describe_device, why_no_gpu

    reason = why_no_gpu()
    return describe_device(choose_device(name)), f"No GPU is in use: {reason}" if reason else ""
