"""List the models."""

import argparse

from vitscope.catalog.listing import choices, entries
from vitscope_app.cli.console import print_json, print_table
from vitscope_app.cli.options import add_json
from vitscope_app.phrases import giga, millions


def configure(parser: argparse.ArgumentParser) -> None:
    add_json(parser)


def run(options: argparse.Namespace) -> int:
    if options.json:
        fields = ("id", "title", "family", "params", "macs", "input_size")
        print_json(
            [
                {**{name: getattr(entry, name) for name in fields}, "has_weights": bool(entry.weights)}
                for entry in entries()
            ]
        )
        return 0
    rows = [["MODEL", "Title", "Input", "Parameters", "GMACs", "GFLOPs", "Top-1 (published)"]]
    for choice in choices():
        entry, top1 = choice.entry, choice.weights and choice.weights.top1
        sizes = [str(entry.input_size), millions(entry.params), giga(entry.macs), giga(2 * entry.macs)]
        rows.append([choice.name, choice.title, *sizes, f"{top1:.1f}%" if top1 else ""])
    print_table(rows, "<<>>>>>")
    return 0
