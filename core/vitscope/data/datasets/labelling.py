"""Deciding where a tree's labels come from: its folders, the tables in it, or a file that the user names."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO

from vitscope.data.datasets.class_folders import same_grouping
from vitscope.data.datasets.dataset import DataRequest, Listing
from vitscope.data.datasets.image_index import ImageIndex
from vitscope.data.datasets.imagenet import read_label_list, with_label_list
from vitscope.data.datasets.label_tables import Labelled, NotALabelTable, read_label_table
from vitscope.data.datasets.table_rows import MAX_TABLE_BYTES
from vitscope.data.datasets.trees import Tree
from vitscope.data.text import decode_text
from vitscope.errors import DatasetError
from vitscope.progress import Progress, Work

FOLDERS, NONE = "folders", "none"
_TABLE = re.compile(r".*\.[ct]sv|(.*(labels|annotations|ground_truth)|train|val|test)\.txt", re.I)
_NOT_LABELS = re.compile(r"submission|^predictions", re.I)
_MEANT_AS_LABELS = re.compile(r"label|metadata|annotation|solution|ground", re.I)
_MOST_TABLES = 50


@dataclass(frozen=True)
class _Table:
    name: str
    """In the tree, if it is there."""
    where: str
    opener: Callable[[], IO[bytes]]
    open_meta: Callable[[], IO[bytes] | None]

    def text(self) -> str:
        try:
            with self.opener() as file:
                content = file.read(MAX_TABLE_BYTES + 1)
        except OSError as error:
            raise DatasetError(f"{self.where}: cannot be read ({str(error.strerror).lower()}).") from error
        if len(content) > MAX_TABLE_BYTES:
            raise DatasetError(f"{self.where}: a label table may take {MAX_TABLE_BYTES // 10**6} MB at most.")
        if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            raise DatasetError(f"{self.where}: this is a workbook. Save its sheet as CSV.")
        return decode_text(content)


def label_images(plain: Listing, tree: Tree | None, request: DataRequest) -> Work[Listing]:
    """`plain` is what the folders, or the parquet files, say by themselves."""
    if request.labels == NONE:
        return replace(plain, labels=[None] * len(plain.names), order=None)
    if request.labels == FOLDERS:
        return plain
    if request.labels:
        return (yield from _from_tables(plain, [_named(Path(request.labels), plain)], request, strict=True))
    tables = _found_in(tree) if tree else []
    has_classes = len(set(plain.labels) - {None}) > 1
    if not tables or len(tables) > _MOST_TABLES:
        return plain
    meant = any(_MEANT_AS_LABELS.search(table.name.rpartition("/")[2]) for table in tables) or request.label_column
    try:
        listing = yield from _from_tables(plain, tables, request, strict=False)
    except DatasetError as error:
        if not has_classes:
            raise
        plain.notes.append(f"The folders give the classes, because the table cannot be used. {error}")
        return plain
    if not has_classes or listing is plain:
        return listing
    if same_grouping(plain, listing):
        if all(label.isdecimal() for label in listing.labels if label):  # a name can be matched, and a number cannot
            return replace(plain, splits=listing.splits[: len(plain.names)])
        return plain if listing.labels.count(None) > plain.labels.count(None) else listing
    if not meant:
        raise DatasetError(
            f"{tables[0].where} and the folders give the images different classes. "
            f"Choose one with --labels: the table's path, or `{FOLDERS}`."
        )
    listing.notes.append("The table's classes differ from the folders', and the table is followed.")
    return listing


def _named(path: Path, plain: Listing) -> _Table:
    root, meta = plain.store.location, path.with_name("meta.mat")
    name = path.relative_to(root).as_posix() if path.is_relative_to(root) else path.name
    return _Table(name, str(path), lambda: path.open("rb"), lambda: meta.open("rb") if meta.is_file() else None)


def _found_in(tree: Tree) -> list[_Table]:
    def open_meta(beside: str) -> IO[bytes] | None:
        name = re.sub(r"[^/]*$", "meta.mat", beside, count=1)
        return tree.open(name) if name in tree.others else None

    return [
        _Table(name, f"{tree.location}/{name}", partial(tree.open, name), partial(open_meta, name))
        for name in tree.others
        if _TABLE.fullmatch(file := name.rpartition("/")[2])
        and not _NOT_LABELS.search(file)
        and "ImageSets" not in name
    ]


def _from_tables(plain: Listing, tables: Sequence[_Table], request: DataRequest, *, strict: bool) -> Work[Listing]:
    index, rows, used = ImageIndex(plain.names), dict[str, tuple[_Table, Labelled]](), []
    for table in tables:
        yield Progress(len(plain.names), unit="images")
        try:
            text = table.text()
            if (entries := read_label_list(text, table.open_meta)) is not None:
                return with_label_list(plain, entries, f"labels from {table.name.rpartition('/')[2]}")
            for row in read_label_table(text, table.name, index, request.label_column):
                _add(rows, table, row)
            used.append(table.name.rpartition("/")[2])
        except ValueError as error:
            unlabelled = len(tables) == 1 and not any(plain.labels) and _MEANT_AS_LABELS.search(table.name)
            if strict or unlabelled or not isinstance(error, NotALabelTable):
                raise DatasetError(f"{table.where}: {error}") from error
            if not any(plain.labels):
                plain.notes.append(f"{table.name} is not used: {error}")
    if not used:
        return plain
    names = [*plain.names, *sorted(rows.keys() - set(plain.names))]  # a missing image is skipped and listed later
    found = [rows[name][1] if name in rows else None for name in names]
    missing = [None] * (len(names) - len(plain.names))
    # ImageNet's table covers only its flat validation folder, and the training folders speak for themselves.
    covered = {split for row, split in zip(found, plain.splits, strict=False) if row}
    same_classes = bool({row.label for row in found if row} & set(plain.labels) - {None}) and not strict
    labels = [
        row.label if row else own if same_classes and split not in covered else None
        for row, own, split in zip(found, plain.labels + missing, plain.splits + missing, strict=True)
    ]
    only = next(iter(covered)) if len(covered) == 1 else None
    splits = [(row and row.split) or own for row, own in zip(found, plain.splits + [only] * len(missing), strict=True)]
    kind = f"labels from {', '.join(dict.fromkeys(used))}"
    return Listing(plain.store, kind, names, labels, splits, notes=list(plain.notes))


def _add(rows: dict[str, tuple[_Table, Labelled]], table: _Table, row: Labelled) -> None:
    earlier_table, earlier = rows.setdefault(row.name, (table, row))
    if earlier.label is None:
        rows[row.name] = table, row
    elif row.label is not None and row.label.casefold() != earlier.label.casefold():
        other = "" if earlier_table is table else f" of {earlier_table.name}"
        raise ValueError(
            f"line {row.line:,} calls {row.name} {row.label!r}, but line {earlier.line:,}{other} calls it "
            f"{earlier.label!r}. " + ("Choose one table with --labels." if other else "An image may have one class.")
        )
