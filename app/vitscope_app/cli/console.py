"""Results go to standard output; everything else goes to standard error."""

from __future__ import annotations

import gc
import json
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, TypeVar

from vitscope import workflows
from vitscope.environment import is_main_process
from vitscope.progress import Progress, finish
from vitscope.workflows.options import Options
from vitscope_app.phrases import figure_text

if TYPE_CHECKING:
    from vitscope.tasks.results import Figures

T = TypeVar("T")


def printable(text: str) -> str:
    """Escape control characters, which a file or class name may hold and a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: ascii(match[0])[1:-1], text)


def say(text: str = "") -> None:
    if is_main_process():
        print(printable(text))


def warn(text: str, *, always: bool = False) -> None:
    if always or is_main_process():
        print(f"vitscope: {printable(text)}", file=sys.stderr)


def print_json(value: object) -> None:
    if is_main_process():
        print(json.dumps(value, indent=2))


def print_table(rows: Sequence[Sequence[str]], alignments: str) -> None:
    """Print rows in columns. `alignments` has a "<" or a ">" for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = zip(row, alignments, widths, strict=True)
        say("  ".join(f"{cell:{alignment}{width}}" for cell, alignment, width in cells).rstrip())


def print_figures(figures: Figures) -> None:
    print_table([["", title, figure_text(value)] for title, value in figures], "<<<")


def run_workflow(options: Options[T], title: str, on_step: Callable[[Progress], str | None] | None = None) -> T:
    """Run a workflow, under a progress bar if it takes a while and standard error is a terminal.

    `on_step` may give a line for standard error, which is printed above the bar.
    """
    from tqdm import tqdm  # opening the window does not wait for it

    with (
        tqdm(
            desc=printable(title), delay=0.5, leave=False, disable=None if is_main_process() else True, unit=""
        ) as bar,
        ExitStack() as importing,
    ):
        if "torch" not in sys.modules and gc.isenabled():
            # A workflow's first step imports it. That leaves half a million lasting objects, which need no collecting.
            gc.disable()
            importing.callback(gc.enable)
            importing.callback(gc.freeze)

        def report(progress: Progress) -> None:
            if not progress.lane:
                importing.close()
            line = f"vitscope: {progress.note}" if progress.note else on_step and on_step(progress)
            if line and is_main_process():
                bar.write(printable(line), sys.stderr)
            if bar.disable or progress.note or progress.lane:
                return
            if bar.total and progress.total != bar.total:
                bar.reset()
            bar.set_description(printable(progress.stage or title), refresh=False)
            bar.unit, bar.unit_scale = ("B", True) if progress.unit == "bytes" else (f" {progress.unit}", False)
            bar.total = progress.total
            bar.update(progress.done - bar.n)

        return finish(workflows.run(options), report)
