"""Writing files so that a failure or a cancel leaves no partial file and harms no existing one."""

import csv
import re
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from vitscope.errors import VitscopeError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a temporary path, which takes the place of `path` if the block succeeds."""
    draft = path.parent / f".{uuid.uuid4().hex[:12]}.partial{path.suffix}"
    try:
        yield draft
        draft.replace(path)
    except OSError as error:
        cause = "its folder does not exist" if not path.parent.is_dir() else error.strerror or str(error)
        raise VitscopeError(f"Cannot write {path}: {cause}.") from error
    finally:
        with suppress(OSError):
            draft.unlink()


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a table that spreadsheets open as UTF-8, with text that they never run as a formula."""
    with replacing(path) as draft, draft.open("w", newline="", encoding="utf-8-sig", errors="backslashreplace") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows([_as_text(cell) for cell in row] for row in rows)


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell) else cell
