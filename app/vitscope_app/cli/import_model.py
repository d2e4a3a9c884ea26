"""Keep a model under a name, with its classes and preprocessing."""

import argparse
from dataclasses import fields
from typing import get_args

from vitscope.catalog.entries import Fit, Interpolation, Preprocessing
from vitscope_app.cli.console import print_json, say, warn, with_progress
from vitscope_app.cli.options import MODEL_HELP, add_json, add_weights, request_of
from vitscope_app.phrases import command_line


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("--name", required=True, help="what to call it from now on")
    add_weights(parser)
    add_json(parser)
    group = parser.add_argument_group("preprocessing, where it differs from the model's own")
    group.add_argument("--size", type=int, help="the input's side in pixels")
    group.add_argument("--fit", choices=get_args(Fit), help="resize the short side, both sides, or the long side")
    group.add_argument("--crop-fraction", type=float, help="the share of the resized side that is kept")
    group.add_argument("--interpolation", choices=get_args(Interpolation))
    group.add_argument("--mean", type=float, nargs="+", help="per channel, for pixels from 0 to 1")
    group.add_argument("--std", type=float, nargs="+")


def run(options: argparse.Namespace) -> int:
    from vitscope.importing import import_model

    given = {field.name: getattr(options, field.name) for field in fields(Preprocessing)}
    changes = {
        name: tuple(value) if isinstance(value, list) else value for name, value in given.items() if value is not None
    }
    saved = with_progress(import_model(request_of(options), options.name, changes), options.model)
    for note in saved.notes:
        warn(note)
    if options.json:
        print_json(
            {"name": options.name, "classes": len(saved.labels), "preprocessing": vars(saved.entry.preprocessing)}
        )
    else:
        say(f"Imported {saved.title}: {len(saved.labels):,} classes; {saved.entry.preprocessing}.")
        say(f"Try: {command_line(['classify', 'photo.jpg', '-m', options.name])}")
    return 0
