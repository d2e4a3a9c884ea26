"""Results go to standard output; everything else goes to standard error."""

import json
import os
import re
import sys
from collections.abc import Callable, Sequence
from typing import TypeVar

from vitscope.progress import Progress, Work, finish

T = TypeVar("T")


def printable(text: str) -> str:
    """A file or class name may hold control characters, which a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: ascii(match[0])[1:-1], text)


def _speaks() -> bool:
    """Of the processes that `torchrun` starts, only the first does."""
    return os.environ.get("RANK", "0") == "0" or "MASTER_ADDR" not in os.environ


def say(text: str = "") -> None:
    if _speaks():
        print(printable(text))


def warn(text: str, *, always: bool = False) -> None:
    if always or _speaks():
        print(f"vitscope: {printable(text)}", file=sys.stderr)


def print_json(value: object) -> None:
    if _speaks():
        print(json.dumps(value, indent=2))


def print_table(rows: Sequence[Sequence[str]], alignments: str) -> None:
    """`alignments` has a "<" or a ">" for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = zip(row, alignments, widths, strict=True)
        say("  ".join(f"{cell:{alignment}{width}}" for cell, alignment, width in cells).rstrip())


def with_progress(work: Work[T], title: str, on_step: Callable[[Progress], str | None] | None = None) -> T:
    """Run `work`, under a progress bar if it takes a while and standard error is a terminal.

    `on_step` may give a line for standard error, which is printed above the bar.
    """
    from tqdm import tqdm

    with tqdm(desc=printable(title), delay=0.5, leave=False, disable=None if _speaks() else True, unit="") as bar:

        def report(progress: Progress) -> None:
            if on_step and (line := on_step(progress)) and _speaks():
                bar.write(printable(line), sys.stderr)
            if bar.disable:
                return
            if bar.total and progress.total != bar.total:
                bar.reset()
            bar.set_description(printable(progress.stage or title), refresh=False)
            bar.unit, bar.unit_scale = ("B", True) if progress.unit == "bytes" else (f" {progress.unit}", False)
            bar.total = progress.total
            bar.update(progress.done - bar.n)

        return finish(work, report)
