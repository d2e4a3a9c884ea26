"""Reading a list of class names as people keep it: lines of text, a table, or JSON."""

import ast
import csv
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from vitscope.data.text import decode_text
from vitscope.errors import UsageError

MAX_BYTES = 16_000_000
_NAME_HEADER = re.compile(r"((class|label|category|display)[ _-]?)?names?|class(es)?|labels?|categor(y|ies)", re.I)
_INDEX_HEADER = re.compile(r"((class|label)[ _-]?)?(id|idx|index|no\.?|number)", re.I)
_INDEX = re.compile(r"(\d+)([.,]0+)?\.?")

Rows = list[list[str]]


def read_class_names(path: Path, count: int) -> list[str]:
    """Exactly `count` names, in the order of the outputs: by their indices if they have any, else as they stand."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UsageError(f"{path}: a list of classes may take {MAX_BYTES // 10**6} MB at most.")
        text = decode_text(path.read_bytes())
    except OSError as error:
        raise UsageError(f"{path}: the class names cannot be read ({str(error.strerror).lower()}).") from error
    if "\0" in text:
        raise UsageError(f"{path}: this is not a text file. Save the class names as text, CSV or JSON.")
    text = text.strip()
    try:
        names = _from_data(text) if text.startswith(("[", "{")) else _from_lines(text, count, path.suffix.lower())
    except (ValueError, csv.Error) as error:
        raise UsageError(f"{path}: {error}") from error
    names = [" ".join(name.split()) for name in names]
    if "" in names:
        raise UsageError(f"{path}: class {names.index('')} has no name.")
    if len(names) != count:
        start = f" (from {names[0]!r} to {names[-1]!r})" if names else ""
        raise UsageError(f"{path}: it has {len(names):,} class names{start}, but the model has {count:,} outputs.")
    return names


def _from_data(text: str) -> list[str]:
    data: Any = None
    for parse in (json.loads, ast.literal_eval):  # lists are often pasted from Python
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            data = parse(text) if data is None else data
    for key in ("id2label", "class_to_idx", "classes", "labels", "names"):
        if isinstance(data, Mapping) and isinstance(data.get(key), Mapping | list):
            data = data[key]
    if isinstance(data, Mapping) and None not in data.values():
        # Keras and torchvision write "0": [WordNet id, name].
        pairs = [
            [str(key), str(value[-1] if value and isinstance(value, list) else value)] for key, value in data.items()
        ]
        names = _by_index(pairs, len(pairs))
        if names is not None:
            return names
    elif isinstance(data, list) and all(isinstance(item, str | int) for item in data):
        return [str(item).strip() for item in data]
    raise ValueError("expected a list of names, or a table from each index to its name.")


def _from_lines(text: str, count: int, suffix: str) -> list[str]:
    lines = [line for line in text.splitlines() if line.strip(' \t,;|"\xa0') and not re.match(r"#( |$)|sep=.$", line)]
    for rows in _tables(lines):
        if (names := _by_index(rows, count)) is not None or (names := _under_header(rows, count)) is not None:
            return names
    if len(lines) == 1 and count > 1:
        return next((rows[0] for rows in _tables(lines) if len(rows[0]) == count), lines)
    if suffix in (".csv", ".tsv"):
        return [re.sub(r'^"(.*)"$', r"\1", line.strip(" \t,;\xa0")).replace('""', '"') for line in lines]
    return [line.strip() for line in lines]


def _tables(lines: Sequence[str]) -> Iterator[Rows]:
    """The lines, split in each way that they might be meant."""
    for delimiter in "\t;|,":
        if any(delimiter in line for line in lines):
            yield [
                [cell.strip() for cell in row]
                for row in csv.reader((f"{line}\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
            ]
    yield [re.split(r"\s*[:=)]\s*|\s+", line.strip(), maxsplit=1) for line in lines]
    yield [line.strip().rsplit(maxsplit=1) for line in lines]
    yield [[line.strip(' \t"')] for line in lines]


def _by_index(rows: Rows, count: int) -> list[str] | None:
    """If one column counts from 0 or from 1. Rows without a number there are titles, headers or remarks."""
    for column in range(min(4, max(map(len, rows), default=0))):
        numbered = [
            (int(match[1]), row) for row in rows if (match := _INDEX.fullmatch("".join(row[column : column + 1])))
        ]
        numbered = [(index, row) for index, row in numbered if sum(map(bool, row)) > 1]
        if not numbered or 2 * len(numbered) < min(count + 1, len(rows) + 1):
            continue
        indices = sorted(index for index, _ in numbered)
        first = rows.index(numbered[0][1])
        header = rows[first - 1] if first else []
        if indices[0] > 1 or indices != list(range(indices[0], indices[0] + len(indices))):
            if _INDEX_HEADER.fullmatch("".join(header[column : column + 1])):
                raise ValueError("the indices must count up from 0 or 1, with none missing or repeated.")
            continue
        wanted = _name_column(header, skip=column)
        names = []
        for _, row in sorted(numbered):
            others = [cell for place, cell in enumerate(row) if place != column and cell]
            names.append(row[wanted] if wanted is not None and wanted < len(row) else others[0])
        if len(names) == 1 or len(set(names)) > 1:  # else the number is part of the name, as in "grade 2"
            return names
    return None


def _under_header(rows: Rows, count: int) -> list[str] | None:
    for position, header in enumerate(rows[:5]):
        column, below = _name_column(header), rows[position + 1 :]
        if column is not None and len(below) == count and all(len(row) == len(header) for row in below):
            return [row[column] for row in below]
    return None


def _name_column(header: Sequence[str], skip: int | None = None) -> int | None:
    found = [place for place, cell in enumerate(header) if place != skip and _NAME_HEADER.fullmatch(cell)]
    return min(found, key=lambda place: "name" not in header[place].lower(), default=None)
