"""One place for a model: which is wanted there, and how far it is from being ready."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from PySide6.QtCore import QObject, Signal

from vitscope.catalog.design_files import is_design_name
from vitscope.catalog.entries import Choice, Entry
from vitscope.catalog.listing import lookup
from vitscope.catalog.request import RANDOM, Request
from vitscope.errors import VitscopeError
from vitscope.explain.methods import Abilities
from vitscope.progress import Progress
from vitscope_app.phrases import cost_facts, labelled_accuracy
from vitscope_app.window.device import DeviceName
from vitscope_app.window.jobs import Job, JobRunner, Lane, Steps

if TYPE_CHECKING:
    from vitscope.engines.engine import Engine
    from vitscope.measure.cost import Cost
    from vitscope.models.model import Model


@dataclass(frozen=True)
class Loaded:
    model: Model
    abilities: Abilities
    cost: Cost
    engine: Engine
    """The exact one."""
    most_merged: int


# Two slots that want the same catalogue model share it.
_in_memory: WeakValueDictionary[tuple[Request, str], Loaded] = WeakValueDictionary()


class ModelSlot(QObject):
    changed = Signal()
    """Another model is wanted, or the wanted one has arrived or failed."""
    downloaded = Signal()
    failed = Signal(str)
    """Not sent for a cancel."""

    def __init__(self, runner: JobRunner, request: Request, device: DeviceName, parent: QObject) -> None:
        super().__init__(parent)
        self.request = request
        self.choice = _listed(request.name)
        self.loaded: Loaded | None = None
        self.problem: str | None = None
        self._runner = runner
        self._device = device
        device.changed.connect(self._move)

    @property
    def title(self) -> str:
        if self.loaded:
            return self.loaded.model.title
        return _title(self.request, self.choice)

    @property
    def cost(self) -> Cost | Entry | None:
        """Until the model is loaded, the catalogue's figures."""
        return self.loaded.cost if self.loaded else self.choice.entry if self.choice else None

    @property
    def accuracy(self) -> str:
        """Empty unless it is known for these very weights."""
        return labelled_accuracy(self.choice if self.request.weights is None else None)

    @property
    def facts(self) -> str:
        cost = self.cost
        return " · ".join(filter(None, [cost_facts(cost.params, cost.macs) if cost else "", self.accuracy]))

    @property
    def busy(self) -> bool:
        return self._runner.running(self) is not None

    def choose(self, request: Request, *, load: bool = True) -> None:
        if request != self.request or _listed(request.name) != self.choice:  # an import can be replaced
            self._runner.drop(self)
            self.request, self.choice, self.loaded = request, _listed(request.name), None
            self.problem = None
        self.load() if load else self.changed.emit()

    def share(self, other: ModelSlot) -> None:
        """Take the other slot's model as it is, whatever it came from."""
        self._runner.drop(self)
        self.request, self.choice, self.loaded, self.problem = other.request, other.choice, other.loaded, None
        self.changed.emit()
        self.load()

    def load(self) -> None:
        """Fetch the weights if need be. Does nothing if the model is here, or on its way."""
        if self.loaded or self.busy:
            return
        self.problem = None
        title = self.title

        def retitle(progress: Progress) -> None:
            job.title = f"Downloading {title}" if progress.unit == "bytes" else f"Loading {title}"

        job = Job(
            _load(self.request, self.choice, self._device.name),
            Lane.NETWORK,
            f"Loading {title}",
            slot=self,
            interactive=True,
            on_done=self._arrive,
            on_error=self._report,
            on_progress=retitle,
            on_cancel=lambda: self._fail(f"{job.title} was cancelled."),
        )
        self._runner.start(job)
        self.changed.emit()

    def _move(self) -> None:
        if self.loaded or self.busy or self.problem:
            self._runner.drop(self)
            self.loaded = None
            self.load()

    def _arrive(self, loaded: Loaded) -> None:
        self.loaded = loaded
        self.downloaded.emit()
        self.changed.emit()

    def _report(self, problem: str) -> None:
        self._fail(problem)
        self.failed.emit(problem)

    def _fail(self, problem: str) -> None:
        self.problem = problem
        self.changed.emit()


class ModelName(QObject):
    """A model that is chosen and not loaded, such as the one to train."""

    changed = Signal()

    def __init__(self, request: Request, parent: QObject) -> None:
        super().__init__(parent)
        self.request, self.choice = request, _listed(request.name)

    @property
    def title(self) -> str:
        return _title(self.request, self.choice)

    def choose(self, request: Request) -> None:
        self.request, self.choice = request, _listed(request.name)
        self.changed.emit()


def _title(request: Request, choice: Choice | None) -> str:
    return choice.title if choice else Path(request.name).stem if is_design_name(request.name) else request.name


def _listed(name: str) -> Choice | None:
    with suppress(VitscopeError):  # loading says what is wrong
        return lookup(name)
    return None


def import_torch(*modules: str) -> Steps[None]:
    """Always on one lane: two threads that import the same packages can each wait for the other."""
    yield Lane.DEVICE
    for name in ("api", "importing", *modules):
        import_module(f"vitscope.{name}")


def _load(request: Request, choice: Choice | None, device_name: str) -> Steps[Loaded]:
    yield from import_torch()
    from vitscope.engines.devices import choose_device
    from vitscope.engines.engine import TorchEngine
    from vitscope.engines.merging import most_merged
    from vitscope.explain.abilities import abilities_of
    from vitscope.measure.cost import cost_of
    from vitscope.models.blueprint import resolve
    from vitscope.models.loading import assemble

    device, key = choose_device(device_name), (request, device_name)
    if (
        choice
        and choice.availability != "imported"
        and (loaded := _in_memory.get(key))
        and request.weights in (None, RANDOM)
    ):  # a file may have changed
        return loaded
    yield Lane.NETWORK
    blueprint = yield from resolve(request)
    yield Progress(0)
    yield Lane.DEVICE
    model = assemble(blueprint, device)
    loaded = _in_memory[key] = Loaded(
        model, abilities_of(model), cost_of(model), TorchEngine(model), most_merged(model.network)
    )
    return loaded


def load_apart(request: Request, device_name: str) -> Steps[Model]:
    """For a job that needs a model and no slot. It ends on the device's lane."""
    return (yield from _load(request, _listed(request.name), device_name)).model
