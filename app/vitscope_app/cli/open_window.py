"""Open the window."""

import argparse
import os
import sys
from pathlib import Path

from vitscope.errors import VitscopeError
from vitscope_app.cli.options import add_device, add_model, request_of


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", metavar="PATH", nargs="*", type=Path, help="images, folders, a dataset or a run to open"
    )
    add_model(parser)
    add_device(parser)


def run(options: argparse.Namespace) -> int:
    # Without a display Qt aborts the process.
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))):
        raise VitscopeError("There is no display to open the window on. The commands in `vitscope --help` need none.")
    try:
        from vitscope_app.window.launch import launch
    except ImportError as error:
        raise VitscopeError(f"The window cannot start, because a library is missing: {error}") from error
    return launch(options.paths, request_of(options), options.device)
