"""Count a model's parameters and multiply-accumulates."""

import argparse
from dataclasses import replace

from vitscope.catalog.entries import EXPORTED
from vitscope.catalog.request import RANDOM
from vitscope_app.cli.console import print_json, print_table, say, with_progress
from vitscope_app.cli.options import add_device, add_json, add_model, request_of
from vitscope_app.phrases import giga, millions


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("named", metavar="MODEL", nargs="?", help="the same as -m")
    add_model(parser)
    add_device(parser)
    add_json(parser)


def run(options: argparse.Namespace) -> int:
    from vitscope.measure.cost import measure_cost
    from vitscope.measure.stages import measure_stages
    from vitscope.models.blueprint import resolve

    options.model = options.named or options.model
    # Counting needs no weights, but a file can change the head and the input size.
    request = replace(request_of(options), weights=options.weights or RANDOM)
    entry = with_progress(resolve(request), options.model).entry
    cost = measure_cost(entry)
    if options.json:
        print_json({"params": cost.params, "macs": cost.macs})
        return 0
    say(f"{entry.title}, for one image of {entry.input_size} × {entry.input_size} pixels")
    rows = [
        ["Parameters", f"{cost.params:,}", millions(cost.params)],
        ["MACs", f"{cost.macs:,}", f"{giga(cost.macs)} GMACs"],
        ["FLOPs", f"{cost.flops:,}", f"{giga(cost.flops)} GFLOPs"],
    ]
    print_table(rows, "<><")
    if entry.architecture != EXPORTED and (stages := measure_stages(entry)):
        rows = [
            [
                item.name,
                item.tokens,
                str(item.width),
                f"{item.params / cost.params:.1%}",
                f"{item.macs / cost.macs:.1%}",
            ]
            for item in stages
        ]
        say()
        print_table([["", "Tokens", "Width", "Parameters", "MACs"], *rows], "<<>>>")
    return 0
