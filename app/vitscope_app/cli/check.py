"""Look for unreadable images, copies and leaks in a dataset."""

import argparse

from vitscope_app.cli.console import print_json, print_table, say, warn, with_progress
from vitscope_app.cli.options import add_data, add_json, open_chosen_dataset
from vitscope_app.phrases import counted


def configure(parser: argparse.ArgumentParser) -> None:
    add_data(parser)
    add_json(parser)


def run(options: argparse.Namespace) -> int:
    from vitscope.data.datasets.check import check_dataset

    dataset = open_chosen_dataset(options)
    check = with_progress(check_dataset(dataset), "Checking")
    for text in [*dataset.notes, *check.unreadable.values()]:
        warn(text)
    counts = {
        split: dict(zip(dataset.classes, dataset.counts(split).tolist(), strict=True)) for split in dataset.splits
    }
    groups = {
        name: [[dataset.names[image] for image in group] for group in getattr(check, name)]
        for name in ("duplicates", "leaks", "conflicts")
    }
    if options.json:
        unreadable = [dataset.names[image] for image in sorted(check.unreadable)]
        print_json({"images": len(dataset), "counts": counts, "unreadable": unreadable, **groups})
    else:
        say(f"{dataset.title}: {counted(len(dataset), 'image')}, {dataset.kind}; {len(check.unreadable):,} unreadable")
        if dataset.classes:
            rows = [[name, *(f"{each[name]:,}" for each in counts.values())] for name in dataset.classes]
            print_table([["Class", *counts], *rows], "<" + ">" * len(counts))
        for name, title in (("duplicates", "Copies"), ("leaks", "In two splits"), ("conflicts", "In two classes")):
            say(f"{title}: {len(groups[name]):,}")
            for group in groups[name]:
                say(f"  {' = '.join(group)}")
    return int(bool(check.unreadable))
