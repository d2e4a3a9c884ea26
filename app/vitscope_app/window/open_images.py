"""The images that are open, and which of them is the current one."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

from PySide6.QtCore import QMimeData, QObject, Signal
from PySide6.QtGui import QImage

from vitscope.data.datasets.dataset import Dataset
from vitscope.data.folders import MAX_IMAGES, Found, find_images
from vitscope.errors import VitscopeError
from vitscope_app.window.jobs import Job, JobRunner, Lane, Steps, one_step
from vitscope_app.window.pictures import Photo, read_photo


class OpenImages(QObject):
    list_changed = Signal()
    current_changed = Signal()
    photo_changed = Signal()
    """The current image is being read, has been read, or cannot be."""
    problem = Signal(str)

    def __init__(self, runner: JobRunner, parent: QObject) -> None:
        super().__init__(parent)
        self.paths: list[Path] = []
        self.index = -1
        self.photo: Photo | None = None
        self.photo_problem: str | None = None
        self._runner = runner
        self._places: dict[Path, int] = {}
        self._pasted: tempfile.TemporaryDirectory[str] | None = None
        self._paste_count = 0
        self.current_changed.connect(self._read_current)

    @property
    def current(self) -> Path | None:
        return self.paths[self.index] if self.paths else None

    def open(self, sources: Iterable[Path]) -> None:
        """Add files, and the images below folders, and go to the first of them."""
        self._start(find_images([source.absolute() for source in sources]))

    def open_mime(self, data: QMimeData) -> None:
        """Take what was dropped or pasted: files, a picture, or paths as text."""
        files = [Path(url.toLocalFile()) for url in data.urls() if url.isLocalFile()]
        lines = [line.strip().strip("\"'") for line in data.text().splitlines() if line.strip()]
        if files:
            self.open(files)
        elif data.hasImage():
            self._paste_count += 1
            self._start(_store(QImage(data.imageData()), self._scratch() / f"Pasted {self._paste_count}.png"))
        elif lines and all(Path(line).is_absolute() for line in lines):
            self.open(map(Path, lines))
        elif data.hasUrls():
            self.problem.emit("That is a link, and ViTScope fetches no pictures. Copy the picture itself, or save it.")
        else:
            self.problem.emit("There is no picture, file or folder to paste.")

    def open_from(self, dataset: Dataset, image: int) -> None:
        if file := dataset.store.file(dataset.names[image]):
            self.open([file])
        else:
            self._start(_copy_out(dataset, image, self._scratch()))

    def select(self, index: int) -> None:
        if 0 <= index < len(self.paths) and index != self.index:
            self.index = index
            self.current_changed.emit()

    def clear(self) -> None:
        self.paths, self._places, self.index = [], {}, -1
        self.list_changed.emit()
        self.current_changed.emit()

    def close(self) -> None:
        if self._pasted:
            self._pasted.cleanup()

    def _scratch(self) -> Path:
        """For images that have no file of their own."""
        self._pasted = self._pasted or tempfile.TemporaryDirectory(prefix="vitscope-", ignore_cleanup_errors=True)
        return Path(self._pasted.name)

    def _read_current(self) -> None:
        self._runner.drop(self)
        self._set_photo(None)
        if self.current:
            job = Job(
                one_step(read_photo, self.current), Lane.DECODE, slot=self, interactive=True, on_done=self._set_photo
            )
            job.on_error = lambda problem: self._set_photo(None, problem)
            self._runner.start(job)

    def _set_photo(self, photo: Photo | None, problem: str | None = None) -> None:
        self.photo, self.photo_problem = photo, problem
        self.photo_changed.emit()

    def _start(self, steps: Steps[Found]) -> None:
        job = Job(steps, Lane.FILES, "Looking for images", interactive=True, on_done=self._add, on_cancel=lambda: None)
        self._runner.start(job)

    def _add(self, found: Found) -> None:
        new = [path for path in dict.fromkeys(found.paths) if path not in self._places]
        if len(self.paths) + len(new) > MAX_IMAGES:
            self.problem.emit(f"That would be more open images than the limit of {MAX_IMAGES:,}. Close the others.")
            return
        if found.paths:
            self._places.update((path, place) for place, path in enumerate(new, len(self.paths)))
            self.paths = self.paths + new  # a new list: a running job may hold the old one
            self.index = self._places[found.paths[0]]
            self.list_changed.emit()
            self.current_changed.emit()
        if problems := list(found.problems.values()):
            self.problem.emit(problems[0] + f" {len(problems) - 1:,} more folders gave nothing." * (len(problems) > 1))


def _store(picture: QImage, path: Path) -> Steps[Found]:
    if not picture.save(str(path)):
        raise VitscopeError(f"The pasted picture is empty, or cannot be kept in {path.parent}.")
    return (yield from find_images([path]))


def _copy_out(dataset: Dataset, image: int, folder: Path) -> Steps[Found]:
    return (yield from find_images([dataset.copy_out(image, folder)]))
