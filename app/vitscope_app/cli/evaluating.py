"""What `evaluate` and `compare` share."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

from vitscope.errors import UsageError, VitscopeError
from vitscope_app.cli.console import warn, with_progress
from vitscope_app.cli.options import add_data, add_device, add_json, add_speed, chosen_engine

if TYPE_CHECKING:
    from vitscope.data.datasets.dataset import Dataset
    from vitscope.data.datasets.matching import Match
    from vitscope.engines.team import Team
    from vitscope.measure.evaluation import Evaluation
    from vitscope.models.model import Model

_REMEDIES = {
    "index": "--match index takes each class's number for the model's index",
    "natural": "--match natural takes timm's order (2 before 10)",
    "plain": "--match plain takes torchvision's order (10 before 2)",
    "partial": "--match partial leaves out the classes that the model lacks",
}


def add_evaluation_options(parser: argparse.ArgumentParser) -> None:
    add_data(parser)
    parser.add_argument("--split", metavar="S", help="train, val, test or all (default: test, else val, else all)")
    parser.add_argument(
        "--match", metavar="HOW", help="index, natural, plain, partial, or a table of dataset class and model class"
    )
    parser.add_argument("--restrict", action="store_true", help="let the model choose only among the dataset's classes")
    parser.add_argument("--fresh", action="store_true", help="work every image out again, whatever is stored")
    add_speed(parser)
    add_device(parser)
    add_json(parser)


def settled_match(model: Model, dataset: Dataset, split: str, options: argparse.Namespace) -> Match | None:
    from vitscope.data.datasets.matching import match_for, read_wishes

    if model.why_no_classes:
        raise UsageError(f"{model.why_no_classes} `vitscope train` gives it one for your classes.")
    wishes = read_wishes(options.match, dataset, model.labels)
    match = match_for(dataset, split, model.labels, wishes, random_weights=model.random_weights)
    if match and match.problem:
        remedies = ["`vitscope train` makes a model of your own for these classes"] * match.foreign
        remedies += [_REMEDIES[rule] for rule in match.offers]
        remedies += ["--match FILE takes a table of dataset class and model class", "--labels none only predicts"]
        raise UsageError(f"No accuracy for {model.title} on {dataset.title}. {match.problem} {'; '.join(remedies)}.")
    return match


def run_evaluation(
    model: Model, dataset: Dataset, split: str, match: Match | None, options: argparse.Namespace, team: Team
) -> Evaluation:
    from vitscope.engines.samples import dataset_sample
    from vitscope.measure.evaluation import evaluate

    engine = chosen_engine(model, dataset_sample(dataset, dataset.images_of(split)), options, team)
    work = evaluate(engine, dataset, split, match, restrict=options.restrict, fresh=options.fresh, team=team)
    evaluation = with_progress(work, model.title)
    for text in [*evaluation.notes, *evaluation.outputs.errors.values()]:
        warn(text)
    if not evaluation.outputs.done.any():
        raise VitscopeError(f"None of the images of {dataset.title} could be read.")
    return evaluation


def as_json(evaluation: Evaluation) -> dict[str, Any]:
    scores, outputs, names = evaluation.scores, evaluation.outputs, evaluation.dataset.names
    found: dict[str, Any] = {
        "model": evaluation.title,
        "split": evaluation.split,
        "images": int(outputs.done.sum()),
        "skipped": len(outputs.errors),
        "top1": scores and scores.top1.value,
        "top5": scores and scores.top5.value,
        "seconds": outputs.seconds,
        "engine": evaluation.engine,
        "reused": outputs.reused,
        "unreadable": [{"path": names[image], "error": error} for image, error in sorted(outputs.errors.items())],
    }
    if scores:
        found |= {"top1_interval": scores.top1.interval, "top5_interval": scores.top5.interval}
        found |= {
            "balanced_accuracy": scores.per_class.balanced_accuracy,
            "calibration_error": scores.calibration.error,
        }
    return {**found, "random_weights": True} if evaluation.random_weights else found
