"""The dataset that is open, its check, and the split in view."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from vitscope.catalog.request import Request
from vitscope.data.datasets.dataset import ALL, DataRequest, Dataset
from vitscope_app.window.jobs import Job, JobRunner, Lane, Steps
from vitscope_app.window.model_slot import import_torch

if TYPE_CHECKING:
    from vitscope.data.datasets.check import Check
    from vitscope.data.datasets.matching import Wishes


class OpenDataset(QObject):
    changed = Signal()
    """Another dataset, or another split of it."""
    status_changed = Signal()
    wishes_changed = Signal()

    def __init__(self, runner: JobRunner, parent: QObject) -> None:
        super().__init__(parent)
        self._runner = runner
        self.dataset: Dataset | None = None
        self.split = ALL
        self.check: Check | None = None
        self.wishes: dict[Request, Wishes] = {}
        """How the user wants the classes matched, for each model."""
        self.request: DataRequest | None = None
        """The last one, even if it failed."""
        self.problem: str | None = None

    @property
    def busy(self) -> bool:
        return self._runner.running(self) is not None

    @property
    def checking(self) -> bool:
        return self._runner.running((self, "check")) is not None

    def open(self, request: DataRequest, *, download: bool = False, then: Callable[[], object] | None = None) -> None:
        """If it fails, the dataset that was open stays."""

        def arrive(dataset: Dataset) -> None:
            self._set(dataset)
            if then:
                then()

        self.request, self.problem = request, None
        job = Job(_open(request, download), Lane.FILES, "Opening the dataset", self, True, arrive, self._fail)
        job.on_cancel = self.status_changed.emit
        self._runner.start(job)
        self.status_changed.emit()

    def refresh(self, then: Callable[[], object]) -> None:
        """List the files again before long work begins, since they may have changed."""
        if self.dataset:
            self.open(self.dataset.request, then=then)

    def choose_split(self, split: str) -> None:
        self.split = split
        self.changed.emit()

    def wish(self, request: Request, wishes: Wishes) -> None:
        self.wishes[request] = wishes
        self.wishes_changed.emit()

    def start_check(self) -> None:
        from vitscope.data.datasets.check import check_dataset

        if self.dataset:
            # One thread, and on the lane of the thumbnails: it must not take the cores from the model.
            job = Job(check_dataset(self.dataset, threads=1), Lane.FILES, "Checking the dataset", (self, "check"))
            job.on_done, job.on_cancel = self._set_check, self.status_changed.emit
            self._runner.start(job)
            self.status_changed.emit()

    def _set(self, dataset: Dataset) -> None:
        old = self.dataset
        if old is None or old.fingerprint != dataset.fingerprint:
            is_other = old is None or old.request != dataset.request
            if is_other or self.split not in (*dataset.splits, ALL):
                self.split, self.wishes = dataset.default_split, {}
            self.dataset, self.check = dataset, None
            self.changed.emit()
            self.start_check()
        self.status_changed.emit()

    def _set_check(self, check: Check) -> None:
        self.check = check
        self.status_changed.emit()

    def _fail(self, problem: str) -> None:
        self.problem = problem
        self.status_changed.emit()


def _open(request: DataRequest, download: bool) -> Steps[Dataset]:
    yield from import_torch("data.datasets.opening")  # the survey's sets are read by torchvision
    from vitscope.data.datasets.opening import open_dataset

    yield Lane.NETWORK
    dataset = yield from open_dataset(request, download=download)
    assert dataset.fingerprint  # worked out here, and not on the window's thread
    return dataset
