"""Open the window."""

import argparse
import os
import sys
from dataclasses import replace
from pathlib import Path

from vitscope.catalog.listing import DEFAULT_MODEL
from vitscope.catalog.request import Request
from vitscope.errors import VitscopeError
from vitscope_app.cli.options import MODEL_HELP, add_weights, request_of


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", metavar="PATH", nargs="*", type=Path, help="images, folders, a dataset or a run to open"
    )
    parser.add_argument("-m", "--model", help=f"{MODEL_HELP} (default: the last one)")
    add_weights(parser)
    parser.add_argument("--device", help="auto, cpu, cuda[:N] or mps (default: as in the preferences)")


def run(options: argparse.Namespace) -> int:
    # Without a display Qt aborts the process.
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))):
        raise VitscopeError("There is no display to open the window on. The commands in `vitscope --help` need none.")
    try:
        from vitscope_app.window.launch import launch
    except ImportError as error:
        raise VitscopeError(f"The window cannot start, because a library is missing: {error}") from error
    request = replace(request_of(options), name=options.model or DEFAULT_MODEL)
    return launch(
        options.paths, request if options.model or request != Request(DEFAULT_MODEL) else None, options.device
    )
