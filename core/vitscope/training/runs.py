"""A run's folder and its record, `run.json`. Imports no torch."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout

from vitscope.catalog.listing import lookup
from vitscope.catalog.stored import DESCRIPTION, RUN_RECORD, runs_folder
from vitscope.errors import UsageError, VitscopeError
from vitscope.files import replacing
from vitscope.measure.metrics import Share
from vitscope.training.recipes import Augmentation, Recipe
from vitscope.training.settings import MODES, Settings

FORMAT_VERSION = 1
RESUME_FILE = "resume.safetensors"
_LOCK = ".lock"


@dataclass(frozen=True)
class Epoch:
    number: int
    loss: float
    val_loss: float
    val_top1: float
    val_balanced: float
    seconds: float
    """Of training so far, without pauses."""
    images_per_second: float


@dataclass(frozen=True)
class Pulse:
    """The `partial` of a step."""

    epoch: float
    loss: float
    images_per_second: float
    seconds: float
    seconds_left: float


@dataclass(frozen=True)
class Result:
    split: str
    images: int
    hits: int
    balanced_accuracy: float
    majority_baseline: float
    class_images: list[int]
    class_hits: list[int]
    engine: str

    @property
    def top1(self) -> Share:
        return Share(self.hits, self.images)


@dataclass
class Record:
    settings: Settings
    model_title: str
    started: str
    versions: dict[str, str]
    device: str
    precision: str
    classes: list[str]
    preprocessing: dict[str, Any]
    data_title: str
    data_fingerprint: str
    images: dict[str, int]
    recipe: Recipe | None
    """None in Quick mode."""
    history: list[Epoch] = field(default_factory=list)
    best_epoch: int | None = None
    seconds: float = 0.0
    result: Result | None = None
    problem: str | None = None
    """Why it failed."""
    notes: list[str] = field(default_factory=list)

    @property
    def summary(self) -> str:
        return f"{MODES[self.settings.mode]} · {self.model_title} · {self.data_title}"


@dataclass(frozen=True)
class Run:
    folder: Path
    record: Record

    @property
    def state(self) -> Literal["finished", "failed", "stopped"]:
        return "finished" if self.record.result else "failed" if self.record.problem else "stopped"

    @property
    def has_model(self) -> bool:
        return (self.folder / DESCRIPTION).is_file()


def write_record(folder: Path, record: Record) -> None:
    with replacing(folder / RUN_RECORD) as draft:
        draft.write_text(json.dumps({"format_version": FORMAT_VERSION, **asdict(record)}, indent=1), encoding="utf-8")


def is_run(folder: Path) -> bool:
    return (folder / RUN_RECORD).is_file()


def read_run(folder: Path) -> Run:
    path = folder / RUN_RECORD
    if not is_run(folder):
        raise UsageError(f"{folder} is not a run: it has no {RUN_RECORD}.")
    try:
        stored = json.loads(path.read_bytes())
        if stored.pop("format_version") > FORMAT_VERSION:
            raise VitscopeError(f"{path}: a later version of ViTScope wrote this run. Upgrade to open it.")
        recipe, result = stored["recipe"], stored["result"]
        stored |= {
            "settings": Settings.from_stored(stored["settings"]),
            "recipe": recipe and Recipe(**{**recipe, "augmentation": Augmentation(**recipe["augmentation"])}),
            "history": [Epoch(**epoch) for epoch in stored["history"]],
            "result": result and Result(**result),
        }
        return Run(folder, Record(**stored))
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise VitscopeError(f"{path}: the run's record is damaged ({error!r}).") from error


def list_runs(others: list[Path]) -> list[Run]:
    """Those in ViTScope's folder and `others`, the newest first. One that is damaged says so when it is opened."""
    runs = []
    for folder in dict.fromkeys([*sorted(runs_folder().glob("[!.]*")), *others]):
        with suppress(VitscopeError):
            runs.append(read_run(folder))
    return sorted(runs, key=lambda run: run.record.started, reverse=True)


def new_run_folder(data: str) -> Path:
    """In ViTScope's folder, under a name that no run and no model has."""
    stem = re.sub(r"[^\w+-]+", "-", Path(data).stem).strip("-")[:40] or "run"
    names = (f"{stem}-{number}" for number in range(1, 10**6))
    return runs_folder() / next(name for name in names if not ((runs_folder() / name).exists() or lookup(name)))


def require_room(folder: Path, *, resume: bool) -> None:
    if is_run(folder):
        if not resume:
            raise UsageError(f"{folder} holds a run already. Add --resume to go on with it, or choose another folder.")
    elif folder.is_file() or (folder.is_dir() and any(not path.name.startswith(".") for path in folder.iterdir())):
        raise UsageError(f"{folder} is not an empty folder, and nothing in it will be overwritten. Choose another.")


@contextmanager
def claimed(folder: Path, *, resume: bool) -> Iterator[None]:
    """Keeps any other process out. The system lets go of the lock however this one ends."""
    lock = FileLock(folder / _LOCK, timeout=0, thread_local=False)
    try:
        require_room(folder, resume=resume)
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise VitscopeError(f"{folder} is in use: another process is training there.") from None
    except OSError as error:
        raise VitscopeError(f"Cannot write {folder}: {error.strerror}.") from error
    try:
        require_room(folder, resume=resume)  # another may have finished between the look and the lock
        for draft in folder.glob(".*.partial.*") if is_run(folder) else ():  # of a process that was killed
            draft.unlink()
        yield
    finally:
        lock.release()
        if not is_run(folder):
            with suppress(OSError):
                (folder / _LOCK).unlink(missing_ok=True)
                folder.rmdir()
