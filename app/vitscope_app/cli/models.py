"""List the models."""

import argparse

from vitscope.catalog.listing import choices
from vitscope_app.cli.console import print_json, print_table
from vitscope_app.cli.options import add_json
from vitscope_app.phrases import giga, millions, weights_accuracy, weights_state

_FIELDS = ("id", "title", "family", "params", "macs", "input_size", "category", "trust")


def configure(parser: argparse.ArgumentParser) -> None:
    add_json(parser)


def run(options: argparse.Namespace) -> int:
    if options.json:
        print_json(
            [
                {name: getattr(choice.entry, name) for name in _FIELDS}
                | {"has_weights": choice.weights is not None, "weights": choice.availability}
                for choice in choices()
                if choice.is_default
            ]
        )
        return 0

    from vitscope.models.downloads import downloaded_models

    downloaded = downloaded_models()
    rows = [["MODEL", "Title", "Input", "Parameters", "GMACs", "GFLOPs", "Top-1 (published)", "Weights"]]
    for choice in choices():
        entry = choice.entry
        sizes = [str(entry.input_size), millions(entry.params), giga(entry.macs), giga(2 * entry.macs)]
        rows.append(
            [
                choice.name,
                choice.title,
                *sizes,
                weights_accuracy(choice),
                weights_state(choice, choice.name in downloaded),
            ]
        )
    print_table(rows, "<<>>>>><")
    return 0
