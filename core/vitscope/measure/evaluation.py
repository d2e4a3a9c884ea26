"""One model on one split of a dataset."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from vitscope.catalog.classes import Label
from vitscope.data.datasets.dataset import Dataset
from vitscope.data.datasets.matching import Match
from vitscope.engines.engine import Engine
from vitscope.engines.fast import falling_back
from vitscope.engines.team import ALONE, Team
from vitscope.measure.outputs import Outputs, run_model
from vitscope.measure.scores import Scores, score
from vitscope.progress import Work, retold

if TYPE_CHECKING:
    pass


@dataclass(frozen=True, eq=False)
class Evaluation:
    title: str
    labels: tuple[Label, ...]
    preprocessing: str
    random_weights: bool
    dataset: Dataset
    split: str
    match: Match | None
    """None if the split has no labels."""
    only: list[int] | None
    """The outputs that may win, if not all may."""
    outputs: Outputs

    @cached_property
    def scores(self) -> Scores | None:
        """None while the classes are not matched. Each step of a run gives a new evaluation, with scores of its own."""
        if self.match is None or self.match.problem:
            return None
        scores = score(self.outputs, self.dataset, self.match)
        return scores if len(scores.images) else None

    @property
    def engine(self) -> str:
        return self.outputs.engine

    @property
    def is_whole(self) -> bool:
        return self.outputs.finished == len(self.outputs.images)

    @property
    def notes(self) -> list[str]:
        notes = [*self.dataset.notes, self.match and self.match.note, *self.outputs.notes]
        notes += ["Only the dataset's classes may be predicted."] * (self.only is not None)
        return [note for note in notes if note]

    def class_name(self, number: int) -> str:
        """The model's name for a class that the dataset only numbers."""
        name, pairing = self.dataset.classes[number], self.match and self.match.pairings.get(int(number))
        is_code = name.isdecimal() or (pairing and pairing.how == "WordNet id")
        if (
            is_code
            and pairing
            and pairing.output is not None
            and self.labels[pairing.output].name != f"class {pairing.output}"
        ):
            return self.labels[pairing.output].name
        return name

    def prediction(self, image: int) -> tuple[str, float] | None:
        place = int(np.searchsorted(self.outputs.images, image))
        if place == len(self.outputs.images) or self.outputs.images[place] != image or not self.outputs.done[place]:
            return None
        record = self.outputs.records[place]
        return self.labels[record["top"][0]].name, float(record["probabilities"][0])

    def is_right(self, image: int) -> bool | None:
        if self.scores is None:
            return None
        place = int(np.searchsorted(self.scores.images, image))
        counted = place < len(self.scores.images) and self.scores.images[place] == image
        return bool(self.scores.right[place]) if counted else None


def evaluate(
    engine: Engine,
    dataset: Dataset,
    split: str,
    match: Match | None,
    *,
    restrict: bool = False,
    fresh: bool = False,
    stored_only: bool = False,
    team: Team = ALONE,
) -> Work[Evaluation]:
    """Each step's `partial` is the evaluation so far."""
    model = engine.model
    model.require_classes()
    images, only = dataset.images_of(split) if match is None else dataset.labelled(split), None
    if match and not match.problem:
        kept = {number: pairing.output for number, pairing in match.pairings.items() if pairing.output is not None}
        images = images[np.isin(dataset.labels[images], list(kept))]
        only = list(kept.values()) if restrict else None

    def so_far(outputs: Outputs) -> Evaluation:
        about = model.title, model.labels, str(model.preprocessing), model.random_weights
        return Evaluation(*about, dataset, split, match, only, outputs)

    work = falling_back(
        engine,
        lambda each: run_model(each, dataset, images, only=only, fresh=fresh, stored_only=stored_only, team=team),
    )
    return so_far((yield from retold(work, lambda progress: replace(progress, partial=so_far(progress.partial)))))
