"""Print the most likely classes of images."""

from __future__ import annotations

import argparse
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from vitscope_app.cli.console import print_json, print_table, say, warn, with_progress
from vitscope_app.cli.options import (
    add_device,
    add_json,
    add_model,
    add_speed,
    chosen_engine,
    load_chosen_model,
    positive_integer,
)
from vitscope_app.phrases import percent

if TYPE_CHECKING:
    from vitscope.engines.engine import Engine
    from vitscope.measure.predictions import FileResult
    from vitscope.progress import Work


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", metavar="PATH", nargs="+", type=Path, help="images, or folders to search")
    add_model(parser)
    add_device(parser)
    parser.add_argument("--top", metavar="K", type=positive_integer, default=5, help="classes per image (default: 5)")
    parser.add_argument("--csv", metavar="FILE", type=Path, help="also write the predictions to a table")
    add_speed(parser)
    add_json(parser)


def run(options: argparse.Namespace) -> int:
    from vitscope.data.folders import find_images
    from vitscope.engines.fast import falling_back
    from vitscope.engines.samples import file_sample
    from vitscope.measure.predictions import FileResult, classify_files, write_predictions

    found = with_progress(find_images(options.paths), "Looking for images")
    model = load_chosen_model(options)
    model.require_classes()

    def classify(engine: Engine) -> Work[list[FileResult]]:
        for note in engine.notes:
            warn(note)
        return classify_files(engine, found.paths, top=options.top)

    results = with_progress(
        falling_back(chosen_engine(model, file_sample(found.paths), options), classify), "Classifying"
    )
    results += [FileResult(folder, error=problem) for folder, problem in found.problems.items()]
    for result in results:
        if result.error or result.note:
            warn(result.error or f"{result.path}: {result.note}")
    if options.json:
        print_json([_as_json(result, model.random_weights) for result in results])
    else:
        for result in results:
            if result.predictions:
                say(f"{result.path} · {model.title} · {result.engine}")
                print_table([["", percent(item.probability), item.label] for item in result.predictions], "<><")
    if options.csv:
        write_predictions(options.csv, results, model.title)
    return int(any(result.error for result in results))


def _as_json(result: FileResult, random_weights: bool) -> dict[str, object]:
    if result.error:
        return {"path": str(result.path), "error": result.error}
    row: dict[str, object] = {"path": str(result.path), "predictions": [asdict(item) for item in result.predictions]}
    row["engine"] = result.engine
    return {**row, "random_weights": True} if random_weights else row
