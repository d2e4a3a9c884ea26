"""Make a grid of heatmaps for a paper, or a sweep through the layers."""

import argparse
from pathlib import Path
from typing import Any, get_args

from vitscope.catalog.listing import DEFAULT_MODEL
from vitscope_app.cli.console import print_json, say, warn, with_progress
from vitscope_app.cli.options import MODEL_HELP, add_device, add_json, add_map_options, add_weights, load_chosen_model


def configure(parser: argparse.ArgumentParser) -> None:
    from vitscope.explain.grid_spec import By, GridSpec

    parser.add_argument("paths", metavar="PATH", nargs="+", type=Path, help="images or folders: one row each")
    parser.add_argument("-m", "--model", action="append", help=f"{MODEL_HELP}; repeat it to compare models")
    add_weights(parser)
    add_device(parser)
    parser.add_argument(
        "--by", choices=get_args(By), help="the columns (default: methods, or models if there are several)"
    )
    add_map_options(parser)
    parser.add_argument("--depth", type=float, help="in place of --layer: from 0 to 1 along each model's layers")
    parser.add_argument("--width", metavar="CM", type=float, default=GridSpec.width_cm, help="default: %(default)s")
    parser.add_argument("--dpi", type=int, default=GridSpec.dpi, help="default: %(default)s")
    parser.add_argument(
        "--out", metavar="FILE", type=Path, required=True, help=".png or .pdf; .gif or .webp for a sweep"
    )
    add_json(parser)


def run(options: argparse.Namespace) -> int:
    from vitscope.data.folders import find_images
    from vitscope.explain.grid_spec import GridSpec

    names, found = options.model or [DEFAULT_MODEL], with_progress(find_images(options.paths), "Looking for images")
    for problem in found.problems.values():
        warn(problem)
    by: Any = options.by or ("models" if len(names) > 1 else "methods")
    maps = options.method, options.target, options.layer, options.head, options.query, not options.show_sinks
    spec = GridSpec(by, *maps, options.width, options.dpi, options.depth)
    spec.check(options.out, len(found.paths), len(names))

    from vitscope.explain.grids import make_figure

    models = [load_chosen_model(argparse.Namespace(**vars(options) | {"model": name})) for name in names]
    with_progress(make_figure(models, found.paths, spec, options.out), "Drawing")
    if options.json:
        print_json({"out": str(options.out)})
    else:
        say(f"Saved {options.out}")
    return int(bool(found.problems))
