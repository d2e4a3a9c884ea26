"""Which images to learn from, which to choose by, and which to report on."""

import hashlib
from dataclasses import dataclass

import numpy as np

from vitscope.data.datasets.check import Check
from vitscope.data.datasets.dataset import ALL, Dataset
from vitscope.errors import DatasetError

HELD_OUT, CROSS_VALIDATION = "held-out", "cross-validation"
FOLDS = 5
SMALL_SET = 2000
_MOST_HELD_OUT = 2500
_TINY_CLASS = 10
_UNBALANCED = 3


@dataclass(frozen=True, eq=False)
class Plan:
    """Each array of images is sorted."""

    classes: tuple[str, ...]
    targets: np.ndarray
    """For each image of the dataset, an index into `classes`, or -1."""
    train: np.ndarray
    val: np.ndarray
    test: np.ndarray
    folds: np.ndarray | None
    """For each of `train`, if it is cross-validated."""
    val_is_given: bool
    class_weights: np.ndarray
    fingerprint: str
    """Of the pixels, labels and splits, wherever the files lie."""
    notes: tuple[str, ...]

    @property
    def split(self) -> str:
        """The one to report on."""
        if len(self.test):
            return "test"
        return "val" if self.val_is_given else HELD_OUT if len(self.val) else CROSS_VALIDATION

    @property
    def reported(self) -> np.ndarray:
        return next(images for images in (self.test, self.val, self.train) if len(images))

    @property
    def is_unbalanced(self) -> bool:
        return bool((self.class_weights != 1).any())


def why_not_trainable(dataset: Dataset) -> str | None:
    if not dataset.classes:
        return f"{dataset.title} has no labels. Put the images of each class into a folder, or add a label table."
    if "train" not in dataset.splits and ALL not in dataset.splits:
        return f"{dataset.title} has no train split, only {' and '.join(dataset.splits)}."
    if np.count_nonzero(dataset.counts("train" if "train" in dataset.splits else ALL)) < 2:
        return f"Training needs images of at least two classes, and {dataset.title} has fewer."
    return None


def plan_splits(
    dataset: Dataset, check: Check, *, seed: int, may_cross_validate: bool, limit: int | None = None
) -> Plan:
    if problem := why_not_trainable(dataset):
        raise DatasetError(problem)
    notes, digests, rng = list(dataset.notes), check.digests, np.random.default_rng(seed)
    train, val, test = (
        np.setdiff1d(dataset.labelled(split), list(check.unreadable)).astype(int)
        if split in dataset.splits
        else np.empty(0, int)
        for split in ("train" if "train" in dataset.splits else ALL, "val", "test")
    )
    if check.unreadable:
        notes.append(f"{len(check.unreadable):,} of the images cannot be read, and are left out.")
    if (leaked := np.isin(digests[train], digests[np.concatenate([val, test])])).any():
        notes.append(f"{leaked.sum():,} of the training images also occur in val or test, and are not trained on.")
        train = train[~leaked]
    val = val[~np.isin(digests[val], digests[test])]  # or a copy of a test image would help to choose
    learned = np.unique(dataset.labels[train])
    if len(learned) < 2:
        raise DatasetError(f"{dataset.title}: fewer than two classes have readable images that are in no other split.")
    if len(unseen := np.setdiff1d(dataset.labels[np.concatenate([val, test])], learned)):
        names = ", ".join(repr(dataset.classes[number]) for number in unseen[:4])
        raise DatasetError(
            f"{dataset.title}: {names} has images in val or test, and none to train on. Check the spelling."
        )
    targets = np.where(np.isin(dataset.labels, learned), np.searchsorted(learned, dataset.labels), -1)
    classes, val_is_given, folds = tuple(dataset.classes[number] for number in learned), bool(len(val)), None

    _, first, group = np.unique(digests[train], return_index=True, return_inverse=True)
    queues = targets[train][first]  # copies queue as one, even under different labels, so they are never parted
    queues, places = queues[group], _places(queues, rng)[group]
    small = may_cross_validate and min(len(train), limit or len(train)) < SMALL_SET
    if not (val_is_given or small):
        held = _share(queues, places, min(0.2, _MOST_HELD_OUT / len(train)), last=True)
        train, val, queues, places = train[~held], train[held], queues[~held], places[~held]
        if not len(val):
            raise DatasetError(f"{dataset.title}: no class has two different images, so none can be held out.")
        notes.append(f"There is no val split, so {len(val):,} images are held out, from every class alike.")
    if limit and limit < len(train):
        kept = _share(queues, places, limit / len(train), last=False)
        train, queues, places = train[kept], queues[kept], places[kept]
    if small:
        folds = (places + queues) % FOLDS

    counts = np.bincount(targets[train], minlength=len(classes)).clip(min=1)
    weights = np.ones(len(classes), np.float32)
    if counts.max() >= _UNBALANCED * counts.min():
        weights = (counts.mean() / counts).astype(np.float32)
        notes.append(
            f"The classes are unbalanced, from {counts.min():,} to {counts.max():,} images. "
            "The rarer ones weigh more in training. Go by the balanced accuracy."
        )
    if tiny := [repr(name) for name, count in zip(classes, counts, strict=True) if count < _TINY_CLASS]:
        more = f" and {len(tiny) - 4:,} more" * (len(tiny) > 4)
        notes.append(
            f"With under {_TINY_CLASS} images to train on, the figures of {', '.join(tiny[:4])}{more} are rough."
        )
    content = [
        ascii(classes).encode(),
        *(each[part].astype("<i8").tobytes() + b"|" for part in (train, val, test) for each in (digests, targets)),
    ]
    fingerprint = hashlib.sha256(b"".join(content)).hexdigest()
    return Plan(classes, targets, train, val, test, folds, val_is_given, weights, fingerprint, tuple(notes))


def _places(queues: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random place for each in its queue, from 0."""
    order = np.lexsort((rng.random(len(queues)), queues))
    places = np.empty(len(queues), int)
    places[order] = np.arange(len(queues)) - np.searchsorted(queues[order], queues[order])
    return places


def _share(queues: np.ndarray, places: np.ndarray, share: float, *, last: bool) -> np.ndarray:
    """A mask of that share of each class's queue. A class's first image always stays in training."""
    lengths = np.zeros(queues.max() + 1, int)
    np.maximum.at(lengths, queues, places + 1)
    wanted = np.round(share * lengths).clip(min=1)
    return np.asarray(places >= (lengths - wanted).clip(min=1)[queues] if last else places < wanted[queues])
