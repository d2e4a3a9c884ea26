"""Train the options of one part of a design alike, and compare them."""

from __future__ import annotations

import argparse
import re
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from vitscope.catalog.design_files import field_named, value_of
from vitscope.progress import Progress
from vitscope.training.settings import Precision
from vitscope_app.cli.console import print_json, print_table, say, warn, with_progress
from vitscope_app.cli.design import add_design, design_of
from vitscope_app.cli.options import (
    add_data,
    add_device,
    add_json,
    data_request_of,
    open_chosen_dataset,
    positive_integer,
)
from vitscope_app.phrases import duration, giga, millions, over_seeds

if TYPE_CHECKING:
    from vitscope.training.ablations import Study


def configure(parser: argparse.ArgumentParser) -> None:
    add_data(parser)
    parser.add_argument("--part", required=True, help="the part to vary, such as mixer")
    parser.add_argument("--options", required=True, metavar="A,B", help="its values, such as attention,pooling")
    add_design(parser)
    parser.add_argument("--seeds", metavar="N", type=positive_integer, default=3, help="default: %(default)s")
    parser.add_argument("--epochs", metavar="N", type=positive_integer)
    parser.add_argument("--limit", metavar="N", type=positive_integer, help="train on about N images at most")
    parser.add_argument("--batch-size", metavar="N", type=positive_integer)
    parser.add_argument("--learning-rate", metavar="RATE", type=float)
    parser.add_argument("--precision", choices=get_args(Precision), default="auto")
    parser.add_argument("--out", metavar="DIR", type=Path, help="its folder; one that was stopped there goes on")
    add_device(parser)
    add_json(parser)


def run(options: argparse.Namespace) -> int:
    from vitscope.engines.devices import choose_device
    from vitscope.training.ablating import ablate
    from vitscope.training.ablations import Ablation, new_ablation_folder

    part = field_named(options.part)
    values = tuple(value_of(part, text.strip()) for text in re.split("[,;]", options.options) if text.strip())
    shared = {name: getattr(options, name) for name in ("seeds", "epochs", "limit", "batch_size", "learning_rate")}
    ablation = Ablation(
        data_request_of(options), design_of(options), part, values, precision=options.precision, **shared
    )
    folder = options.out.expanduser() if options.out else new_ablation_folder(ablation)

    def tell(progress: Progress) -> str | None:
        return progress.stage if progress.partial else None

    work = ablate(ablation, open_chosen_dataset(options), folder, choose_device(options.device))
    study = with_progress(work, "Ablating", tell)
    for outcome in study.outcomes:
        for problem in outcome.problems:
            warn(problem)
    _report(study, as_json=options.json)
    return int(not study.is_complete)


def _report(study: Study, *, as_json: bool) -> None:
    if as_json:
        names = ("option", "params", "macs", "accuracies", "mean", "deviation", "seconds")
        found = [{name: getattr(outcome, name) for name in names} for outcome in study.outcomes]
        print_json({"folder": str(study.folder), "part": study.ablation.part, "split": study.split, "options": found})
        return
    rows = [
        [
            each.title,
            over_seeds(each.mean, each.deviation),
            " ".join(f"{value:.1%}" for value in each.accuracies),
            millions(each.params),
            giga(each.macs),
            duration(each.seconds) if each.seconds else "–",
        ]
        for each in study.outcomes
    ]
    header = [study.ablation.title, f"Top-1 on {study.split} ± SD", "By seed", "Parameters", "GMACs", "Each run"]
    print_table([header, *rows], "<>>>>>")
    say(f"The runs and results.csv are in {study.folder}.")
