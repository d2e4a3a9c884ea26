"""Draw a heatmap over an image."""

import argparse
from pathlib import Path

from vitscope.catalog.classes import find_label
from vitscope.errors import UsageError
from vitscope_app.cli.console import print_json, say, warn, with_progress
from vitscope_app.cli.options import add_device, add_json, add_map_options, add_model, load_chosen_model


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("image", metavar="IMAGE", type=Path)
    add_model(parser)
    add_device(parser)
    add_map_options(parser)
    parser.add_argument(
        "--out",
        metavar="FILE",
        type=Path,
        help="a .png or .jpg figure, or the raw .npy array (default: IMAGE's name and -heatmap.png, in this folder)",
    )
    add_json(parser)


def run(options: argparse.Namespace) -> int:
    from vitscope.data.images import read_image
    from vitscope.explain.figure import check_figure_path, save_heatmap, sink_note

    out = options.out or Path(f"{options.image.stem}-heatmap.png")
    check_figure_path(out)
    image = read_image(options.image)
    if out.exists() and out.samefile(options.image):
        raise UsageError(f"{out}: the heatmap would replace the image itself. Give --out another name.")
    if note := image.info.get("note"):
        warn(f"{options.image}: {note}")
    model = load_chosen_model(options)

    from vitscope.explain.analysis import Analysis

    target = None
    if options.target is not None:
        model.require_classes()
        target = find_label(model.labels, options.target)
    choices = options.method, target, options.layer, options.head, options.query, not options.show_sinks
    heatmap = with_progress(Analysis(model, image).heatmap(*choices), "Explaining")
    save_heatmap(out, image, heatmap, model.title)
    if options.json:
        print_json({"out": str(out), "model": model.title, "method": heatmap.method, "target": heatmap.target})
    else:
        say(f"{out}: {' · '.join(filter(None, [heatmap.title, model.title, sink_note(heatmap)]))}")
    return 0
