"""Hugging Face's parquet files: a column of encoded images, and a column of labels."""

import io
import json
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from vitscope.data import folders
from vitscope.data.datasets.dataset import Listing, Store, split_named
from vitscope.data.datasets.trees import Tree
from vitscope.errors import DatasetError, VitscopeError
from vitscope.progress import Progress, Work

_LABEL_COLUMNS = ("label", "labels", "fine_label", "class", "category", "target")


class ParquetStore(Store):
    """An image is named `file/row name`."""

    reads_in_order = True

    def __init__(self, tree: Tree) -> None:
        self.location, self._tree = tree.location, tree
        self.columns: dict[str, str] = {}
        self.group_sizes: dict[str, list[int]] = {}
        self._stamps: dict[str, str] = {}
        self._reading = threading.Lock()
        self._group = lru_cache(maxsize=2)(self._read_group)  # a row can only be read with its whole group

    def open(self, name: str) -> IO[bytes]:
        file, _, rest = name.rpartition("/")
        if file not in self.columns:
            raise FileNotFoundError
        row = int(rest.partition(" ")[0])
        for group, size in enumerate(self.group_sizes[file]):
            if row < size:
                with self._reading:
                    value = self._group(file, group)[row].as_py()
                return io.BytesIO((value["bytes"] if isinstance(value, dict) else value) or b"")
            row -= size
        raise FileNotFoundError

    def stamp(self, name: str) -> str:
        file = name.rpartition("/")[0]
        if file not in self._stamps:
            self._stamps[file] = self._tree.stamp(file)
        return self._stamps[file]

    def _read_group(self, file: str, group: int) -> pa.ChunkedArray:
        with self._tree.open(file) as source:
            return pq.ParquetFile(source).read_row_group(group, [self.columns[file]], use_threads=False).column(0)


def read_parquet(tree: Tree, files: Sequence[str], label_column: str | None) -> Work[Listing]:
    store = ParquetStore(tree)
    listing = Listing(store, "parquet", [], [], [])
    rows = 0
    for file in files:
        with _opened(tree, file) as table:
            if (rows := rows + table.metadata.num_rows) > folders.MAX_IMAGES:
                raise folders.too_many_images(tree.location)
    for file in files:
        with _opened(tree, file) as table:
            schema, count = table.schema_arrow, table.metadata.num_rows
            images = store.columns[file] = _image_column(schema)
            store.group_sizes[file] = [table.metadata.row_group(at).num_rows for at in range(table.num_row_groups)]
            paths = [None] * count
            if pa.types.is_struct(kind := schema.field(images).type) and "path" in kind.names:
                paths = table.read([f"{images}.path"], use_threads=False).flatten().column(0).to_pylist()
            labels, order = _labels(table, label_column)
        if order and listing.order and order != listing.order:
            raise DatasetError(f"{tree.location}/{file} lists other classes than {files[0]}. Open one of them.")
        listing.order = order or listing.order
        names = (str(path or "").replace("\\", "/").rpartition("/")[2] for path in paths)
        listing.names += [f"{file}/{row} {name}".rstrip() for row, name in enumerate(names)]
        listing.labels += labels
        listing.splits += [next(filter(None, map(split_named, reversed(file.split("/")))), None)] * count
        yield Progress(len(listing.names), unit="images")
    return listing


@contextmanager
def _opened(tree: Tree, file: str) -> Iterator[pq.ParquetFile]:
    try:
        with tree.open(file) as source:
            yield pq.ParquetFile(source)
    except VitscopeError:
        raise
    except (pa.ArrowException, OSError) as error:
        raise DatasetError(f"{tree.location}/{file}: the file is damaged, or is not parquet ({error}).") from error
    except ValueError as error:
        raise DatasetError(f"{tree.location}/{file}: {error}") from error


def _image_column(schema: pa.Schema) -> str:
    found = [
        field.name
        for field in schema
        if field.type in (pa.binary(), pa.large_binary())
        or (pa.types.is_struct(field.type) and "bytes" in field.type.names)
    ]
    if not found:
        raise ValueError(f"no column holds encoded images. It has: {', '.join(schema.names)}.")
    return str(min(found, key=lambda name: name.lower() not in ("image", "img")))


def _labels(table: pq.ParquetFile, wanted: str | None) -> tuple[list[str | None], list[str] | None]:
    schema = table.schema_arrow
    described: dict[str, Any] = json.loads((schema.metadata or {}).get(b"huggingface", b"{}"))
    features = described.get("info", {}).get("features", {})
    orders = {name: value["names"] for name, value in features.items() if isinstance(value, dict) and "names" in value}
    by_name = {name.lower(): name for name in schema.names}
    usual = [by_name[name] for name in ([wanted.lower()] if wanted else _LABEL_COLUMNS) if name in by_name]
    found = usual[:1] if usual or wanted else list(orders)
    if len(found) > 1 or (wanted and not found):
        raise ValueError(f"name the column of labels with --label-column. It has: {', '.join(schema.names)}.")
    if not found:
        return [None] * table.metadata.num_rows, None
    if pa.types.is_nested(schema.field(found[0]).type):
        raise ValueError(f"the column {found[0]} gives an image several classes. It may have one.")
    values, order = table.read([found[0]], use_threads=False).column(0).to_pylist(), orders.get(found[0])
    values = [None if value is None or value == -1 else value for value in values]  # -1 marks a withheld label
    if order is None:
        return [None if value is None else str(value).removesuffix(".0") for value in values], None
    # ImageNet has two classes called crane.
    order = (
        [name if order.count(name) == 1 else f"{name} ({at})" for at, name in enumerate(map(str, order))]
        if len(set(order)) < len(order)
        else list(map(str, order))
    )
    if odd := set(values) - set(range(len(order))) - {None}:
        raise ValueError(f"it has the label {odd.pop()!r}, but names only {len(order):,} classes.")
    return [None if value is None else order[value] for value in values], order
