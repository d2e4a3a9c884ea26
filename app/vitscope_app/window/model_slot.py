"""One place for a model: which is wanted there, and how far it is from being ready."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from vitscope.catalog.entries import Choice
from vitscope.catalog.listing import find
from vitscope.explain.methods import Abilities
from vitscope.progress import Progress
from vitscope_app.window.jobs import Job, JobRunner, Lane, Steps

if TYPE_CHECKING:
    from vitscope.models.model import Model


@dataclass(frozen=True)
class Request:
    """A MODEL and its `--weights`."""

    name: str
    weights: str | None = None

    @property
    def arguments(self) -> list[str]:
        return ["-m", self.name, *([f"--weights={self.weights}"] if self.weights else [])]


@dataclass(frozen=True)
class Loaded:
    model: Model
    abilities: Abilities


class ModelSlot(QObject):
    changed = Signal()
    """Another model is wanted, or the wanted one has arrived or failed."""
    downloaded = Signal()

    def __init__(self, runner: JobRunner, request: Request, device: str, parent: QObject) -> None:
        super().__init__(parent)
        self.request = request
        self.loaded: Loaded | None = None
        self.problem: str | None = None
        self._runner = runner
        self._device = device

    @property
    def choice(self) -> Choice:
        return find(self.request.name)

    @property
    def busy(self) -> bool:
        return self._runner.running(self) is not None

    def choose(self, request: Request) -> None:
        if request != self.request:
            self._runner.drop(self)
            self.request, self.loaded = request, None
        self.load()

    def load(self) -> None:
        """Fetch the weights if need be. Does nothing if the model is here, or on its way."""
        if self.loaded or self.busy:
            return
        self.problem = None
        title = self.choice.title

        def retitle(progress: Progress) -> None:
            job.title = f"Downloading {title}" if progress.unit == "bytes" else f"Loading {title}"

        job = Job(
            _load(self.choice, self.request.weights, self._device),
            Lane.NETWORK,
            f"Loading {title}",
            slot=self,
            interactive=True,
            on_done=self._arrive,
            on_error=self._fail,
            on_progress=retitle,
            on_cancel=lambda: self._fail(f"{job.title} was cancelled."),
        )
        self._runner.start(job)
        self.changed.emit()

    def _arrive(self, loaded: Loaded) -> None:
        self.loaded = loaded
        self.downloaded.emit()
        self.changed.emit()

    def _fail(self, problem: str) -> None:
        self.problem = problem
        self.changed.emit()


def _load(choice: Choice, weights: str | None, device: str) -> Steps[Loaded]:
    from vitscope.models.downloads import download

    if choice.weights and weights is None:
        yield from download(choice.weights)
    yield Progress(0)
    yield Lane.DEVICE
    from vitscope.engines.devices import choose_device
    from vitscope.explain.analysis import abilities_of
    from vitscope.models.loading import load_model

    model = yield from load_model(choice, weights, choose_device(device))
    return Loaded(model, abilities_of(model))
