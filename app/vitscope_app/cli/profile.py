"""Count a model's parameters and multiply-accumulates."""

import argparse

from vitscope.catalog.listing import find
from vitscope_app.cli.console import print_json, print_table, say
from vitscope_app.cli.options import add_device, add_json, add_model
from vitscope_app.phrases import giga, millions


def configure(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add_device(parser)
    add_json(parser)


def run(options: argparse.Namespace) -> int:
    entry = find(options.model).entry

    from vitscope.measure.cost import measure_cost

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
    return 0
