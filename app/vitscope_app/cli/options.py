"""The options that several commands share."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from vitscope.catalog.listing import DEFAULT_MODEL, find
from vitscope_app.cli.console import warn, with_progress
from vitscope_app.phrases import megabytes

if TYPE_CHECKING:
    from vitscope.models.model import Model


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-m", "--model", default=DEFAULT_MODEL, help="see `vitscope models` (default: %(default)s)")
    parser.add_argument("--weights", metavar="FILE", help="a file of weights, or `random`, in place of the model's own")


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda[:N] or mps (default: %(default)s)")


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON, alone on standard output")


def positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def load_chosen_model(options: argparse.Namespace) -> Model:
    choice = find(options.model)  # a typing mistake should not wait for torch

    from vitscope.engines.devices import choose_device
    from vitscope.models.downloads import cached_file
    from vitscope.models.loading import load_model

    device = choose_device(options.device)
    if options.weights is None and choice.weights and not cached_file(choice.weights):
        warn(f"Downloading {choice.title} ({megabytes(choice.download_size)}). This happens once.")
    model = with_progress(load_model(choice, options.weights, device), choice.title)
    if model.random_weights:
        warn(f"{choice.entry.title} has random weights: its results mean nothing.")
    return model
