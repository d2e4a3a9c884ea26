"""An image's nearest neighbours in the open dataset."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageOps
from PySide6.QtWidgets import QDialog, QPushButton, QWidget

from vitscope.catalog.request import Request
from vitscope.data.datasets.dataset import Dataset
from vitscope.data.images import read_image
from vitscope.progress import Progress
from vitscope_app.window.jobs import Job, Lane, Steps
from vitscope_app.window.model_slot import ModelName, import_torch, load_apart
from vitscope_app.window.session import Session
from vitscope_app.window.widgets.banner import Banner
from vitscope_app.window.widgets.dataset_bar import DatasetPage
from vitscope_app.window.widgets.gallery import Caption, Gallery
from vitscope_app.window.widgets.model_picker import ModelPicker
from vitscope_app.window.widgets.parts import Line, boxed, button, column, combo, label, row
from vitscope_app.window.widgets.picture_row import PictureRow

if TYPE_CHECKING:
    from vitscope.engines.engine import Engine
    from vitscope.measure.similar import Index, Neighbour

_TOP, _SIDE = 60, 200


class SimilarDialog(QDialog):
    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Similar images")
        self._session = session
        self._query: Path | tuple[Dataset, int] | None = None
        self._indexed: tuple[Engine, Index] | None = None
        self.scores: dict[int, float] = {}
        self.model = ModelName(session.model.request, self)
        self.picker = ModelPicker(session, self.model)
        self.measure = combo("Measure", {False: "Exact cosine", True: "128-bit hash codes"})
        self.picture, self.name = PictureRow("The image to match", 1), Line("", "muted")
        self.picture.setFixedHeight(_SIDE)
        self.state, self.banner = label("", "muted", wrap=True), Banner(closable=False)
        self.gallery = Gallery(session, self._caption, lambda: self.model.request)
        choices = label("By the features of"), self.picker, self.measure
        side = boxed(column(self.picture, self.name, *choices, self.state, None, button("Close", self.reject)))
        side.setFixedWidth(_SIDE)
        content = boxed(row(side, (column(self.banner, (self.gallery, 1)), 1), spacing=14))
        self.page = DatasetPage(session, content, "Then its images that are most like this one appear here.")
        self.setLayout(column(self.page, margin=14))
        for each in self.findChildren(QPushButton):
            each.setAutoDefault(False)  # Enter belongs to the gallery
        self.resize(min(1040, parent.width()), min(640, parent.height()))
        self.model.changed.connect(self._index)
        session.data.changed.connect(self._index)
        self.measure.activated.connect(self._search)
        self.gallery.opened.connect(self._inspect)
        self.finished.connect(self._let_go)

    def find_like(self, image: Path | int, request: Request) -> None:
        """`image` is a file, or one of the open dataset's."""
        dataset = self._session.data.dataset
        self._query = image if isinstance(image, Path) else (dataset, image) if dataset else None
        self.picture.show_images([])
        self.name.setText(image.name if isinstance(image, Path) else dataset.names[image] if dataset else "")
        is_ready = self._indexed is not None and request == self.model.request
        self.open()
        self._search() if is_ready else self.model.choose(request)

    def _let_go(self) -> None:
        """The features that were computed stay in the store."""
        self._session.runner.drop(self)
        self._indexed = None

    def _index(self) -> None:
        self._let_go()
        session, dataset = self._session, self._session.data.dataset
        self._clear("Computing the features of the images. They are kept for the next time.")
        if dataset and self.isVisible():
            steps = _open(
                self.model.request, dataset, dataset.images_of(session.data.split), session.device, session.fast
            )
            job = Job(steps, Lane.NETWORK, "Finding similar images", self, on_done=self._arrive, on_error=self._fail)
            job.on_progress, job.on_cancel = self._show_progress, self.reject
            session.runner.start(job)

    def _show_progress(self, progress: Progress) -> None:
        if progress.total:
            self.state.setText(f"{progress.stage or 'Loading the model'}: {progress.done / progress.total:.0%}")

    def _arrive(self, indexed: tuple[Engine, Index]) -> None:
        self._indexed = indexed
        self._session.check_downloads()
        self._search()

    def _search(self) -> None:
        if self._indexed and self._query:
            self._clear("")
            query = self._query
            own = query[1] if isinstance(query, tuple) and query[0] is self._session.data.dataset else -1
            steps = _nearest(*self._indexed, query, own, self.measure.currentData())
            self._session.runner.start(Job(steps, Lane.DEVICE, None, self, True, self._show, self._fail))

    def _show(self, found: tuple[Image.Image, list[Neighbour]]) -> None:
        assert self._indexed is not None
        (engine, index), (picture, neighbours) = self._indexed, found
        self.scores = {each.image: each.score for each in neighbours}
        self.gallery.show_images(list(self.scores), "The dataset has no other image.")
        self.picture.show_images([picture])
        score = "the share of equal bits" if self.measure.currentData() else "the cosine"
        skipped = f" {len(index.errors):,} could not be read." * bool(index.errors)
        told = f"The nearest of {len(index.images):,} images, each with {score} ({engine.name}).{skipped}"
        self.state.setText(" ".join([told, *engine.notes, *engine.model.notes]))

    def _clear(self, text: str) -> None:
        self.gallery.show_images([], text)
        self.scores = {}
        self.state.clear()
        self.banner.hide()

    def _fail(self, problem: str) -> None:
        self._clear("")
        self.banner.show_problem(problem)

    def _caption(self, image: int) -> Caption:
        dataset = self._session.data.dataset
        if dataset is None or image not in self.scores:
            return Caption("")
        known = dataset.labels[image]
        name = dataset.classes[known] if known >= 0 else Path(dataset.names[image]).name
        return Caption(name, f"{self.scores[image]:.3f}")

    def _inspect(self, image: int) -> None:
        self.accept()
        self._session.model.choose(self.model.request)
        self._session.inspect_image(image)


def _open(
    request: Request, dataset: Dataset, images: np.ndarray, device: str, fast: bool
) -> Steps[tuple[Engine, Index]]:
    yield from import_torch("measure.similar")
    from vitscope.measure.similar import open_index

    return (yield from open_index((yield from load_apart(request, device)), dataset, images, fast=fast))


def _nearest(
    engine: Engine, index: Index, query: Path | tuple[Dataset, int], own: int, hashed: bool
) -> Steps[tuple[Image.Image, list[Neighbour]]]:
    from vitscope.measure.similar import features_of

    yield Lane.DECODE
    image = read_image(query) if isinstance(query, Path) else query[0].read(query[1])
    picture = ImageOps.pad(image, (2 * _SIDE, 2 * _SIDE), color="grey")
    yield Lane.DEVICE
    stored = index.vectors[index.images == own]
    vector = stored[0] if len(stored) else features_of(engine, image)
    return picture, index.nearest(vector, _TOP, hashed=hashed, without=own)
