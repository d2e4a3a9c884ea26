"""Results go to standard output; everything else goes to standard error."""

import json
import re
import sys
from collections.abc import Sequence
from typing import TypeVar

from vitscope.progress import Progress, Work, finish

T = TypeVar("T")


def printable(text: str) -> str:
    """A file or class name may hold control characters, which a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: ascii(match[0])[1:-1], text)


def say(text: str = "") -> None:
    print(printable(text))


def warn(text: str) -> None:
    print(f"vitscope: {printable(text)}", file=sys.stderr)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_table(rows: Sequence[Sequence[str]], alignments: str) -> None:
    """`alignments` has a "<" or a ">" for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = zip(row, alignments, widths, strict=True)
        say("  ".join(f"{cell:{alignment}{width}}" for cell, alignment, width in cells).rstrip())


def with_progress(work: Work[T], title: str) -> T:
    """Run `work`, under a progress bar if it takes a while and standard error is a terminal."""
    from tqdm import tqdm

    with tqdm(desc=printable(title), delay=0.5, leave=False, disable=None, unit="") as bar:

        def report(progress: Progress) -> None:
            bar.unit, bar.unit_scale = ("B", True) if progress.unit == "bytes" else (f" {progress.unit}", False)
            bar.total = progress.total
            bar.update(progress.done - bar.n)

        return finish(work, report)
