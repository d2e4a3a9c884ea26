"""List the images of a dataset that are nearest to an image."""

import argparse
from pathlib import Path

from vitscope_app.cli.console import print_json, print_table, say, warn, with_progress
from vitscope_app.cli.options import (
    FAST_HELP,
    add_data,
    add_device,
    add_json,
    add_model,
    load_chosen_model,
    open_chosen_dataset,
    positive_integer,
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("image", metavar="IMAGE", type=Path)
    add_data(parser)
    add_model(parser)
    parser.add_argument("--top", metavar="K", type=positive_integer, default=10, help="default: %(default)s")
    parser.add_argument("--split", default="all", help="where to look: train, val, test or all (default: %(default)s)")
    parser.add_argument("--hash", action="store_true", help="compare codes of 128 bits, and not the exact features")
    parser.add_argument("--fast", action="store_true", help=FAST_HELP)
    add_device(parser)
    add_json(parser)


def run(options: argparse.Namespace) -> int:
    from vitscope.data.images import read_image
    from vitscope.measure.similar import features_of, open_index

    image, dataset = read_image(options.image.expanduser()), open_chosen_dataset(options)
    images = dataset.images_of(dataset.find_split(options.split))
    engine, index = with_progress(
        open_index(load_chosen_model(options), dataset, images, fast=options.fast), "Indexing"
    )
    for text in (*engine.notes, *index.errors.values()):
        warn(text)
    found = index.nearest(features_of(engine, image), options.top, hashed=options.hash)
    if options.json:
        print_json([{"path": dataset.where(each.image), "score": each.score} for each in found])
    else:
        say(f"{engine.model.title} · {engine.name} · {'share of equal bits' if options.hash else 'cosine'}")
        print_table([[f"{each.score:.3f}", dataset.where(each.image)] for each in found], "><")
    return int(bool(index.errors))
