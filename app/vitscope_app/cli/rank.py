"""Rank the heatmap methods by the deletion test."""

import argparse
from dataclasses import asdict
from pathlib import Path

from vitscope_app.cli.console import print_json, print_table, say, warn, with_progress
from vitscope_app.cli.options import add_device, add_json, add_model, load_chosen_model, positive_integer
from vitscope_app.phrases import counted


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", metavar="PATH", nargs="+", type=Path, help="images, or folders to search")
    add_model(parser)
    add_device(parser)
    parser.add_argument(
        "--sample", metavar="N", type=positive_integer, default=10, help="images to use at most (default: 10)"
    )
    add_json(parser)


def run(options: argparse.Namespace) -> int:
    from vitscope.data.folders import find_images
    from vitscope.explain.deletion import even_sample
    from vitscope.explain.faithfulness import rank_methods

    found = with_progress(find_images(options.paths), "Looking for images")
    model = load_chosen_model(options)
    ranking = with_progress(rank_methods(model, even_sample(found.paths, options.sample)), "Ranking")
    problems = [*found.problems.values(), *ranking.problems]
    for problem in problems:
        warn(problem)
    if options.json:
        print_json([asdict(standing) for standing in ranking.standings])
    elif standings := ranking.standings:
        say(f"Deletion scores of {model.title} on {counted(standings[0].images, 'image')}; higher is better")
        errors = [f"± {item.standard_error:.2f}" if item.standard_error is not None else "" for item in standings]
        print_table(
            [[item.method, f"{item.score:z.2f}", error] for item, error in zip(standings, errors, strict=True)], "<><"
        )
    return int(bool(problems))
