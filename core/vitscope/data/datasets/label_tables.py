"""Reading a table that gives images their classes. Its columns are told apart by what they hold."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from vitscope.data.datasets.dataset import split_named
from vitscope.data.datasets.image_index import ImageIndex, path_parts
from vitscope.data.datasets.table_rows import Row, split_rows
from vitscope.data.folders import IMAGE_SUFFIXES

_FILE = re.compile(r"(image|img|photo|picture)? ?(file ?)?(name|path|id)?s?")
_LABEL = re.compile(r"((true|fine) ?)?(labels?|class(es)?|category|target|ground ?truth|gt|y)( ?(name|id|idx|index))?")
_SPLIT = re.compile(r"split|(sub|data ?)?set|partition|usage")
_NO_VALUE = ("", "n/a", "#n/a", "nan", "null", "<na>", "?", "-")
_WHOLE_NUMBER = re.compile(r"(\d+)[.,]0+")
_BOXED_CLASS = re.compile(r"(n\d{8})( \d+){4}.*")  # Kaggle's ImageNet: a class, its box, and perhaps more of them


class NotALabelTable(ValueError):
    pass


@dataclass(frozen=True, slots=True)
class Labelled:
    line: int
    name: str
    """In the store, or as the table has it if there is no such image."""
    label: str | None
    split: str | None


def read_label_table(text: str, path: str, index: ImageIndex, column: str | None) -> list[Labelled]:
    """`path` is the table's among the images. Raises ValueError with the cause."""
    folder, _, file_name = path.rpartition("/")
    table_split = split_named(file_name.rpartition(".")[0])

    def images_in(rows: list[Row], place: int) -> float:
        """A bare number can be an image's id by chance, so it counts for less than a file's name."""
        cells = {row.at(place) for row in rows if len(row.cells) > 1}
        return sum(0.9 if cell.isdecimal() else 1 for cell in cells if index.find(cell, folder))

    def places(rows: list[Row]) -> range:
        return range(max((len(row.cells) for row in rows), default=0))

    rows = split_rows(text, lambda rows: max((images_in(rows, place) for place in places(rows)), default=0))
    sample = rows[:: len(rows) // 2000 + 1]
    merits = [images_in(sample, place) for place in places(sample)]
    if not any(merits):
        example = f", such as line {rows[-1].line:,}: {' '.join(rows[-1].cells)[:80]!r}" if rows else ""
        raise NotALabelTable(f"no row has both the name of one of the images and a label{example}.")
    files = merits.index(max(merits))
    header, rows = _behead(rows, files, lambda cell: bool(index.find(cell, folder)))
    if "probability 1" in header:
        raise NotALabelTable("it holds a model's predictions, not labels.")
    if not _is_file_header(header, files):  # a row number can look like an id
        files = next(
            (at for at, merit in enumerate(merits) if merit > merits[files] / 2 and _is_file_header(header, at)), files
        )
    splits = _split_column(header, rows, files)
    label_of = _label_reader(header, rows, [at for at in places(rows) if at not in (files, splits)], column)

    found, uses = [], Counter(path_parts(row.at(files))[-1].casefold() for row in rows if path_parts(row.at(files)))
    for row in rows:
        cell, label, split = row.at(files), label_of(row), split_named(row.at(splits)) or table_split
        names = index.find(cell, folder, split)
        if len(names) > 1 and not index.is_elsewhere(cell, names[0]):
            raise ValueError(f"line {row.line:,}: {cell!r} could be {names[0]} or {names[1]}. Give its folder too.")
        if (
            names
            and index.is_elsewhere(cell, names[0])
            and (len(names) > 1 or uses[path_parts(cell)[-1].casefold()] > 1)
        ):
            names = []
        if names or (label and (cell.lower().endswith(IMAGE_SUFFIXES) or _is_bare_id(cell, rows[0].at(files)))):
            found.append(Labelled(row.line, names[0] if names else "/".join(path_parts(cell)), label, split))
    return found


def _is_bare_id(cell: str, first: str) -> bool:
    """As opposed to a total or a remark below the table."""
    return not first.lower().endswith(IMAGE_SUFFIXES) and any(map(str.isdigit, cell)) and " " not in cell


def _is_file_header(header: Sequence[str], place: int) -> bool:
    return place < len(header) and bool(header[place]) and bool(_FILE.fullmatch(header[place]))


class _Header(str):
    """Compares in lower case and with plain spaces, and remembers how it was written."""

    written: str

    def __new__(cls, written: str) -> "_Header":
        header = super().__new__(cls, " ".join(re.split(r"[\s_-]+", written.casefold())).strip("# "))
        header.written = written
        return header


def _behead(rows: list[Row], files: int, is_image: Callable[[str], bool]) -> tuple[list[_Header], list[Row]]:
    """The header is the last row above the images that has several cells and is not just a missing image."""
    first = next(at for at, row in enumerate(rows) if len(row.cells) > 1 and is_image(row.at(files)))
    for at in reversed(range(first)):
        cell = rows[at].at(files)
        is_data = cell.lower().endswith(IMAGE_SUFFIXES) or _is_bare_id(cell, rows[first].at(files))
        if not is_data and sum(map(bool, rows[at].cells)) > 1:
            body = [row for row in rows[at + 1 :] if row.cells != rows[at].cells]
            return [_Header(cell) for cell in rows[at].cells], body
    return [], rows


def _split_column(header: Sequence[str], rows: Sequence[Row], files: int) -> int | None:
    for place, name in enumerate(header):
        if place != files and _SPLIT.fullmatch(name):
            odd = [row for row in rows if row.at(place) and not split_named(row.at(place))]
            if odd and name == "split":
                raise ValueError(f"line {odd[0].line:,}: the split {odd[0].at(place)!r} is not train, val or test.")
            if not odd:
                return place
    return None


def _label_reader(
    header: Sequence[_Header], rows: Sequence[Row], places: Sequence[int], wanted: str | None
) -> Callable[[Row], str | None]:
    values = {place: {_label(row.at(place)) for row in rows} - {None} for place in places}
    names = {at: header[at] if at < len(header) else _Header("") for at in places if values[at]}
    listed = ", ".join(name.written or f"column {at + 1}" for at, name in names.items())
    if wanted is not None:
        found = [at for at, name in names.items() if _Header(wanted) in (name, f"column {at + 1}", str(at + 1))]
        if not found:
            raise ValueError(f"there is no column called {wanted!r}. It has: {listed}.")
    elif not (found := [at for at, name in names.items() if _LABEL.fullmatch(name)]):
        found = [at for at in names if not _counts_rows(rows, at)] or list(names)
        if len(found) > 1 and header and all(values[at] <= {"0", "1"} for at in found):
            return lambda row: _ticked(row, {at: names[at].written for at in found})
    if not found:
        raise NotALabelTable("it names images, but has no column of labels.")
    # A class's number and its name say the same, and the name says it more surely.
    combinations = {tuple(_label(row.at(at)) for at in found) for row in rows} - {(None,) * len(found)}
    if any(len(values[at]) != len(combinations) for at in found):
        raise ValueError(f"several columns could be the labels. Name one of these with --label-column: {listed}.")
    place = min(found, key=lambda at: all(str(value).isdecimal() for value in values[at]))
    if place == len(header) - 1 and (long := next((row for row in rows if any(row.cells[len(header) :])), None)):
        raise ValueError(f"line {long.line:,} has more cells than the header. Put a label with a comma in quotes.")
    return lambda row: _label(row.at(place))


def _counts_rows(rows: Sequence[Row], place: int) -> bool:
    cells = [row.at(place) for row in rows]
    return len(cells) > 2 and all(map(str.isdecimal, cells)) and len(set(cells)) == len(cells)


def _ticked(row: Row, classes: dict[int, str]) -> str | None:
    """For a table with a column of ones and zeros for each class."""
    ticked = [name for place, name in classes.items() if _label(row.at(place)) == "1"]
    if len(ticked) > 1:
        raise ValueError(f"line {row.line:,} gives one image several classes: {', '.join(ticked)}. It may have one.")
    return ticked[0] if ticked else None


def _label(cell: str) -> str | None:
    if cell.casefold() in _NO_VALUE:
        return None
    match = _WHOLE_NUMBER.fullmatch(cell) or _BOXED_CLASS.fullmatch(cell)
    return match[1] if match else " ".join(cell.split())
