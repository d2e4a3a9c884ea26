"""From what the user names to a dataset."""

import hashlib
import os
import unicodedata
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from vitscope.data.datasets.class_folders import read_class_folders
from vitscope.data.datasets.dataset import ALL, UNLABELLED, DataRequest, Dataset, Listing
from vitscope.data.datasets.labelling import FOLDERS, NONE, label_images
from vitscope.data.datasets.survey_sets import fetch_survey_set, read_survey_set, survey_set_in, survey_set_named
from vitscope.data.datasets.trees import FolderTree, Tree, ZipTree, open_folder
from vitscope.data.folders import IMAGE_SUFFIXES, natural_order
from vitscope.data.prefetch import in_batches
from vitscope.errors import DatasetError
from vitscope.progress import Progress, Work

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")


def open_dataset(request: DataRequest, *, download: bool = False) -> Work[Dataset]:
    """Lists the images, and decodes none."""
    path, tree = Path(os.path.abspath(Path(request.data).expanduser())), None  # noqa: PTH100 (links are kept)
    if request.labels not in (None, FOLDERS, NONE):
        request = replace(request, labels=str(Path(str(request.labels)).expanduser().absolute()))
    try:
        if not path.exists() and (known := survey_set_named(request.data)):
            listing = yield from read_survey_set(known, (yield from fetch_survey_set(known, download=download)))
            return (yield from _assemble((yield from label_images(listing, None, request)), request, known.title))
        request = wanted = replace(request, data=str(path))
        if path.is_dir() and (found := survey_set_in(path)):
            listing = yield from read_survey_set(*found)
        else:
            if path.is_file() and path.suffix.lower() in TABLE_SUFFIXES:
                wanted = replace(request, labels=request.labels or str(path))
            tree = yield from _tree(path)
            listing = yield from _plain_listing(tree, request)
            listing.notes += tree.notes
    except OSError as error:
        raise DatasetError(f"{path}: cannot be read ({str(error.strerror).lower()}).") from error
    listing = yield from label_images(listing, tree if listing.store is tree else None, wanted)
    return (yield from _assemble(listing, request, path.name))


def _tree(path: Path) -> Work[Tree]:
    suffix = path.suffix.lower()
    if path.is_dir() or (path.is_file() and suffix in TABLE_SUFFIXES):
        return (yield from open_folder(path if path.is_dir() else path.parent))
    if not path.is_file():
        raise DatasetError(f"{path}: there is no such folder or file.")
    if suffix == ".parquet":
        return FolderTree(path.parent, [path.name])
    if suffix == ".zip":
        return ZipTree(path)
    advice = "Open a folder, a zip, a label table (CSV or TSV) or a parquet file."
    if suffix in (".tar", ".gz", ".tgz", ".bz2", ".xz", ".7z", ".rar"):
        advice = "Of archives, only a zip is read in place. Unpack this one, and open the folder."
    elif suffix in IMAGE_SUFFIXES:
        advice = "It is one image. Open its folder."
    elif suffix in (".xlsx", ".xls", ".ods"):
        advice = "Save its sheet as CSV, beside the images."
    raise DatasetError(f"{path} is not a dataset. {advice}")


def _plain_listing(tree: Tree, request: DataRequest) -> Work[Listing]:
    files = [name for name in tree.others if name.lower().endswith(".parquet")]
    if files and len(tree.images) <= 10:  # a Hugging Face repository may have a few pictures for its page
        from vitscope.data.datasets.parquet import read_parquet

        try:
            return (yield from read_parquet(tree, files, request.label_column))
        except DatasetError:
            if not tree.images:
                raise
    if not tree.images:
        raise DatasetError(
            f"{tree.location}: there are no images here. A zip or a tar inside it must be opened itself."
        )
    return read_class_folders(tree)


def _assemble(listing: Listing, request: DataRequest, title: str) -> Work[Dataset]:
    names, store, notes = listing.names, listing.store, list(listing.notes)
    if not names:
        raise DatasetError(f"{store.location}: there are no images here.")
    spelled = _one_spelling(listing, notes)
    extra = {label for labels in listing.also_right.values() for label in labels}
    classes = tuple(listing.order or sorted({*spelled.values(), *extra}, key=natural_order))
    numbers = {name: number for number, name in enumerate(classes)}
    labels = np.array([numbers[spelled[label]] if label else UNLABELLED for label in listing.labels], np.int32)
    also_right = {
        image: tuple(numbers[label] for label in listing.also_right[name])
        for image, name in enumerate(names if listing.also_right else ())
        if name in listing.also_right
    }
    named = np.array(listing.splits, object)
    splits = {name: found for name in ("train", "val", "test") if len(found := np.flatnonzero(named == name))}
    if splits and (loose := int((np.equal(named, None) & (labels != UNLABELLED)).sum())):  # type: ignore[call-overload]
        notes.append(f"{loose:,} labelled images belong to no split.")
    if classes and (unlabelled := int((labels == UNLABELLED).sum())):
        example = names[int(np.argmax(labels == UNLABELLED))]
        notes.append(f"{unlabelled:,} of the images have no label, such as {example}. They count in no accuracy.")
    digests, location = [], os.fsencode(store.location)
    for some in in_batches(names, 5000):
        stamped = (f"/{name}\0{store.stamp(name)}".encode(errors="surrogatepass") for name in some)
        digests.append(b"".join(hashlib.blake2b(location + text, digest_size=8).digest() for text in stamped))
        yield Progress(len(names), unit="images")
    keys, kind = np.frombuffer(b"".join(digests), "<i8"), listing.kind if classes else "no labels"
    splits = splits or {ALL: np.arange(len(names))}
    return Dataset(
        request, title, kind, store, names, keys, classes, bool(listing.order), labels, also_right, splits, tuple(notes)
    )


def _one_spelling(listing: Listing, notes: list[str]) -> dict[str, str]:
    """`Cat` and `cat` are one class, under the commoner spelling."""
    counts = Counter(filter(None, listing.labels))
    if listing.order:
        return {label: label for label in counts}
    variants = defaultdict(list)
    for label, _ in counts.most_common():
        text = " ".join(unicodedata.normalize("NFC", label).split())
        # Case matters in single letters, and between ImageNet's corgi and its sweater.
        variants[text if len(text) == 1 or text.lower() == "cardigan" else text.casefold()].append(label)
    if joined := next((found for found in variants.values() if len(found) > 1), None):
        notes.append(
            f"Classes that differ only in case or spaces count as one, such as {joined[0]!r} and {joined[1]!r}."
        )
    return {label: found[0] for found in variants.values() for label in found}
