"""Save a model as one file, to carry to a machine without a network."""

import argparse
from pathlib import Path

from vitscope_app.cli.console import print_json, say
from vitscope_app.cli.options import add_json, add_model, load_with_notes, request_of


def configure(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("--out", metavar="FILE", type=Path, required=True, help="ends in .safetensors")
    add_json(parser)


def run(options: argparse.Namespace) -> int:
    from vitscope.engines.devices import choose_device
    from vitscope.models.saving import save_as_file

    model, path = load_with_notes(request_of(options), choose_device("cpu")), options.out.expanduser()
    save_as_file(model, path)
    print_json({"out": str(path)}) if options.json else say(f"Saved {model.title}. Give {path} as a model.")
    return 0
