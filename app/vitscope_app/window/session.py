"""What the workspaces share: the jobs, the open images, the open dataset and the model."""

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal

from vitscope.catalog.listing import BUNDLED_MODEL, DEFAULT_MODEL
from vitscope.catalog.request import Request
from vitscope_app.phrases import download_size
from vitscope_app.window.device import DeviceName, Devices, find_devices
from vitscope_app.window.jobs import Job, JobRunner, Lane, Steps, one_step
from vitscope_app.window.model_slot import ModelName, ModelSlot, import_torch
from vitscope_app.window.open_dataset import OpenDataset
from vitscope_app.window.open_images import OpenImages
from vitscope_app.window.settings import Settings


class Session(QObject):
    device_found = Signal(str, str)
    """Its description, and why it is not a GPU."""
    gpu_unused = Signal(str, str)
    """Why, and the command that puts it right."""
    theme_changed = Signal()
    downloads_changed = Signal()
    inspect_wanted = Signal()
    workspace_wanted = Signal(str)
    evaluate_wanted = Signal(object)
    """The request of the model to evaluate."""
    train_wanted = Signal(object)
    """The request of a model to train from scratch."""
    compare_wanted = Signal(object)
    similar_wanted = Signal(object, object)
    """A file or an image of the open dataset, and the request of the model."""
    export_wanted = Signal(object, int)
    """A request, and the tokens to merge in each layer."""
    fast_changed = Signal()
    import_wanted = Signal(str, str)
    """A MODEL and a file of weights to start from; either may be empty."""
    problem = Signal(str)
    notice = Signal(str)

    def __init__(self, request: Request | None, device: str | None, parent: QObject) -> None:
        """Without a request or a device, those of the last time."""
        super().__init__(parent)
        self.settings = Settings(self)
        self.device_name = DeviceName(device or self.settings.get("device") or "auto", self)
        self.devices: dict[str, str] = {}
        self._device_is_given = device is not None
        self._remembered = None if request else _request_in(self.settings)
        self.fast = self.settings.get("fast") == "on"
        self.runner = JobRunner(self)
        self.images = OpenImages(self.runner, self)
        self.data = OpenDataset(self.runner, self)
        self.model = ModelSlot(
            self.runner, request or self._remembered or Request(DEFAULT_MODEL), self.device_name, self
        )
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
        self.model.downloaded.connect(self._remember_model)
        self.model.failed.connect(self._stand_in)
        self.model.changed.connect(self._end_stand_in)

    @property
    def device(self) -> str:
        return self.device_name.name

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

    def set_theme(self, name: str) -> None:
        self.settings.set("theme", name)
        self.theme_changed.emit()

    def set_device(self, name: str) -> None:
        """Jobs that are under way end on the old one."""
        self.settings.set("device", name)
        self.device_name.choose(name)
        self._find_devices()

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
        self._find_devices()
        # A download waits for the first image: the user may want another model.
        if not self.needs_download and not self.model.problem:
            self.model.load()

    def _find_devices(self) -> None:
        job = Job(_find_devices(self.device, not self._device_is_given), Lane.DEVICE, slot="devices", interactive=True)
        job.on_done, job.on_error = self._set_devices, lambda problem: self.device_found.emit("No device", problem)
        self.runner.start(job)

    def _set_devices(self, found: Devices) -> None:
        self.devices = found.others
        if found.name == "auto" != self.device:
            self.notice.emit(f"The device {self.device} is not here, so the best one is used.")
            self.device_name.choose("auto")
        self.device_found.emit(found.description, f"No GPU is in use: {found.why_no_gpu}" if found.why_no_gpu else "")
        if found.remedy and self.device != "cpu":
            self.gpu_unused.emit(found.why_no_gpu, found.remedy)

    def _remember_model(self) -> None:
        request, self._remembered = self.model.request, None
        if not self.stand_in_note:
            stored = asdict(request)
            for key in ("weights", "classes", *["name"] * (self.model.choice is None)):
                with suppress(OSError, TypeError, ValueError):  # a relative path would not hold at the next start
                    stored[key] = str(Path(stored[key]).expanduser().resolve(strict=True))
            self.settings.set_json("model", stored)

    def _stand_in(self, problem: str) -> None:
        if self.model.request == self._remembered != Request(DEFAULT_MODEL):
            self.notice.emit(f"The last model cannot be opened. {problem}")
            self.model.choose(Request(DEFAULT_MODEL), load=bool(self.images.current))
        elif self.model.request == Request(DEFAULT_MODEL) and self.needs_download:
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


def _find_devices(name: str, may_replace: bool) -> Steps[Devices]:
    yield from import_torch()
    return (yield from find_devices(name, may_replace=may_replace))


def _request_in(settings: Settings) -> Request | None:
    with suppress(TypeError):
        request = Request(**settings.get_json("model", dict[str, Any]()))
        if isinstance(request.name, str) and all(
            isinstance(each, str | None) for each in (request.weights, request.classes)
        ):
            return request
    return None
