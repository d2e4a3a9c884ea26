"""Measure a model's accuracy on a dataset."""

from __future__ import annotations

import argparse
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from vitscope_app.cli.console import print_json, print_table, say, with_progress
from vitscope_app.cli.evaluating import add_evaluation_options, as_json, run_evaluation, settled_match
from vitscope_app.cli.options import add_model, load_with_notes, open_chosen_dataset, request_of
from vitscope_app.phrases import counted, match_summary, with_interval

if TYPE_CHECKING:
    from vitscope.measure.evaluation import Evaluation


def configure(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add_evaluation_options(parser)
    parser.add_argument("--csv", metavar="FILE", type=Path, help="write each image's result to a table")
    parser.add_argument("--report", metavar="FILE", type=Path, help="write a report, as one HTML page")


def run(options: argparse.Namespace) -> int:
    dataset = open_chosen_dataset(options)
    split = dataset.find_split(options.split)
    from vitscope.engines.team import joined

    with joined(options.device) as (team, device):
        model = load_with_notes(request_of(options), device)
        evaluation = run_evaluation(model, dataset, split, settled_match(model, dataset, split, options), options, team)
    print_json(as_json(evaluation)) if options.json else _print(evaluation)
    if team.leads and (options.csv or options.report):
        from vitscope.measure.reports import write_image_table, write_report

        if options.csv:
            write_image_table(options.csv, evaluation)
        if options.report:
            with_progress(write_report(options.report, evaluation), "Writing the report")
    return int(bool(evaluation.outputs.errors))


def _print(evaluation: Evaluation) -> None:
    scores, outputs = evaluation.scores, evaluation.outputs
    say(f"{evaluation.title} · {evaluation.dataset.title}, {evaluation.split} · {evaluation.engine}")
    if scores and evaluation.match:
        rows = [["Top-1", with_interval(scores.top1)], ["Top-5", with_interval(scores.top5)]][
            : 1 + (len(evaluation.labels) > 5)
        ]
        rows += [
            ["Balanced accuracy", f"{scores.per_class.balanced_accuracy:.1%}"],
            ["Calibration error", f"{scores.calibration.error:.1%}"],
            ["Classes", match_summary(evaluation.match)],
        ]
    else:
        say("  The images have no labels, so there is no accuracy. --csv writes every prediction. The commonest:")
        commonest = Counter(outputs.records["top"][outputs.done, 0].tolist()).most_common(10)
        rows = [[evaluation.labels[index].name, counted(count, "image")] for index, count in commonest]
    stored = f" ({outputs.reused:,} results were stored already)" * bool(outputs.reused)
    rows += [["Speed", f"{outputs.images_per_second:,.1f} images/s{stored}"]]
    rows += [["Skipped", f"{counted(len(outputs.errors), 'image')} that cannot be read"]] * bool(outputs.errors)
    print_table([["", *row] for row in rows], "<<<")
