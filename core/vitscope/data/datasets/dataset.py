"""An open dataset, whatever it was read from."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image

from vitscope.data.images import decode_image, naming
from vitscope.errors import UsageError
from vitscope.files import replacing

DATASET_SUFFIXES = (".zip", ".parquet", ".csv", ".tsv")
ALL = "all"
UNLABELLED = -1
_SPLIT = re.compile(r"(?:^|[\W_])(train(?:ing|val)?|val(?:id(?:ation)?)?|dev|test(?:ing)?)(?:set)?\d*(?=$|[\W_])")


def split_named(text: str) -> str | None:
    """`train`, `val` or `test`, for a name such as Validation, seg_test or train-00000-of-00002."""
    match = _SPLIT.search(text.lower())
    return {"tr": "train", "va": "val", "de": "val", "te": "test"}[match[1][:2]] if match else None


@dataclass(frozen=True)
class DataRequest:
    """What the user asks for when they name a dataset."""

    data: str
    """A folder, a zip, a label table, a parquet file, or the name of one of the survey's sets."""
    labels: str | None = None
    """A file of labels, `folders` or `none`."""
    label_column: str | None = None

    @property
    def arguments(self) -> list[str]:
        options = {"labels": self.labels, "label-column": self.label_column}
        return [self.data, *(f"--{name}={value}" for name, value in options.items() if value)]


class Store:
    """Where the bytes of each image are."""

    location: Path
    reads_in_order = False
    """Whether jumping about is slow."""

    def open(self, name: str) -> IO[bytes]:
        raise NotImplementedError

    def stamp(self, name: str) -> str:
        """Differs whenever the image's bytes do."""
        raise NotImplementedError

    def file(self, name: str) -> Path | None:
        """If the image is a file of its own."""
        return None


@dataclass
class Listing:
    """What a reader finds: for each image its name in the store, its class and its split, or None."""

    store: Store
    kind: str
    names: list[str]
    labels: list[str | None]
    splits: list[str | None]
    order: Sequence[str] | None = None
    """All the classes, where the source numbers them."""
    also_right: dict[str, list[str]] = field(default_factory=dict)
    """Further classes of an image, by its name."""
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Dataset:
    request: DataRequest
    title: str
    kind: str
    store: Store
    names: Sequence[str]
    keys: np.ndarray
    """int64 for each image, from its place and its stamp when the dataset was opened."""
    classes: tuple[str, ...]
    has_order: bool
    """Whether `classes` are in the source's own order."""
    labels: np.ndarray
    """An index into `classes`, or UNLABELLED."""
    also_right: Mapping[int, tuple[int, ...]]
    splits: Mapping[str, np.ndarray]
    """The images of each. There is only ALL if the source names none."""
    notes: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def fingerprint(self) -> str:
        parts = [self.keys, self.labels, *self.splits.values()]
        described = ascii((self.classes, self.also_right, list(self.splits))).encode()
        return hashlib.sha256(b"".join(part.tobytes() for part in parts) + described).hexdigest()

    @property
    def default_split(self) -> str:
        """The one to report on. A test split without labels, as in a competition, is passed over."""
        usable = [
            name for name in ("test", "val") if name in self.splits and (self.has_labels(name) or not self.classes)
        ]
        return usable[0] if usable else ALL

    def has_labels(self, split: str) -> bool:
        return bool((self.labels[self.images_of(split)] != UNLABELLED).any())

    def find_split(self, text: str | None) -> str:
        if text is None:
            return self.default_split
        name = ALL if text.strip().lower() == ALL else split_named(text)
        if name is None or (name != ALL and name not in self.splits):
            offered = ", ".join(dict.fromkeys([*self.splits, ALL]))
            raise UsageError(f"{self.title} has no split called {text!r}. It has: {offered}.")
        return name

    def images_of(self, split: str) -> np.ndarray:
        return np.arange(len(self)) if split == ALL else self.splits[split]

    def labelled(self, split: str) -> np.ndarray:
        images = self.images_of(split)
        return images[self.labels[images] != UNLABELLED]

    def counts(self, split: str) -> np.ndarray:
        return np.bincount(self.labels[self.labelled(split)], minlength=len(self.classes))

    def where(self, image: int) -> str:
        return f"{self.store.location}/{self.names[image]}"

    def read(self, image: int, thumbnail_side: int | None = None) -> Image.Image:
        return decode_image(self.where(image), partial(self.store.open, self.names[image]), thumbnail_side)

    def copy_out(self, image: int, folder: Path) -> Path:
        """As a file below `folder`. An archive can name its members anything, so only harmless letters are kept."""
        name = re.sub(r"[^\w .()+-]", "_", self.names[image].rpartition("/")[2]).strip(". ")[-60:]
        path = folder / f"{int(self.keys[image]) & 0xFFFFFFFFFFFF:x}" / (name or "image")
        with naming(self.where(image)), self.store.open(self.names[image]) as source:
            content = source.read()
        with replacing(path, make_folder=True) as draft:
            draft.write_bytes(content)
        return path
