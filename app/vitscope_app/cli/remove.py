"""Delete an imported model, or a model's downloaded weights."""

import argparse

from vitscope_app.cli.console import print_json, say
from vitscope_app.cli.options import add_json
from vitscope_app.phrases import megabytes


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a name from `vitscope models`")
    add_json(parser)


def run(options: argparse.Namespace) -> int:
    from vitscope.models.removal import remove_model

    freed = remove_model(options.model)
    if options.json:
        print_json({"freed": freed})
    else:
        say(f"Removed {options.model}, which frees {megabytes(freed)}.")
    return 0
