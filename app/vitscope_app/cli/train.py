"""Train a classifier on a dataset."""

from __future__ import annotations

import argparse
import re
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from vitscope.catalog.entries import Fit
from vitscope.catalog.request import Request
from vitscope.errors import UsageError
from vitscope.progress import Progress
from vitscope.training.settings import DEFAULT_MODELS, Distillation, Mode, PatchLoss, Precision, Settings
from vitscope_app.cli.console import print_json, print_table, say, warn, with_progress
from vitscope_app.cli.options import (
    FAST_HELP,
    MODEL_HELP,
    add_data,
    add_device,
    add_json,
    add_weights,
    announce_download,
    data_request_of,
    positive_integer,
)
from vitscope_app.phrases import duration, with_interval

if TYPE_CHECKING:
    from vitscope.training.runs import Run

_LISTED_CLASSES = 20


def configure(parser: argparse.ArgumentParser) -> None:
    add_data(parser)
    parser.add_argument("-m", "--model", help=f"{MODEL_HELP} (default: DINOv2-S; from scratch, CCT-2)")
    add_weights(parser)
    parser.add_argument("--mode", type=str.lower, choices=get_args(Mode), help="default: probe, the quick one")
    parser.add_argument("--out", metavar="DIR", type=Path, help="the run's folder (default: a new one of ViTScope's)")
    parser.add_argument("--resume", action="store_true", help="go on with the run in DIR, if there is one")
    parser.add_argument("--estimate", action="store_true", help="only say how long it would take")
    parser.add_argument("--seed", metavar="S", type=int, help="default: 0")
    chosen = parser.add_argument_group("chosen for you, unless you give them")
    chosen.add_argument("--epochs", metavar="N", type=positive_integer)
    chosen.add_argument("--batch-size", metavar="N", type=positive_integer, help="of all processes together")
    chosen.add_argument("--learning-rate", metavar="RATE", type=float)
    chosen.add_argument("--size", metavar="PIXELS", type=positive_integer, help="of the model's input")
    chosen.add_argument("--fit", choices=get_args(Fit), help="default: squash, which shows the whole image")
    chosen.add_argument("--flips", action=argparse.BooleanOptionalAction, help="mirror half of the images")
    chosen.add_argument("--crops", action=argparse.BooleanOptionalAction, help="let augmentation hide parts of images")
    chosen.add_argument("--precision", choices=get_args(Precision))
    chosen.add_argument("--limit", metavar="N", type=positive_integer, help="train on about N images at most")
    parser.add_argument("--teacher", metavar="MODEL", help="distil from a model with the same classes")
    parser.add_argument("--distillation", choices=get_args(Distillation), help="default: hard")
    parser.add_argument("--fast", action="store_true", default=None, help=f"for the features of a probe, {FAST_HELP}")
    methods = parser.add_argument_group("the survey's methods")
    methods.add_argument("--patch-losses", metavar="A,B", type=_names, help=f"any of {', '.join(get_args(PatchLoss))}")
    methods.add_argument("--keep-rate", metavar="SHARE", type=_share, help="DynamicViT: learn to drop tokens, as 0.7")
    methods.add_argument("--bits", metavar="N", type=int, help="Quantformer: round weights and inputs to 2 to 8 bits")
    methods.add_argument("--freeze", action="store_true", default=None, help="FPT-style: freeze attention and MLPs")
    methods.add_argument(
        "--sampling-ratio", metavar="SHARE", type=_share, help="TransCL: see only measurements, as 0.1"
    )
    add_device(parser)
    add_json(parser)


def _names(text: str) -> tuple[str, ...]:
    return tuple(sorted(set(re.findall(r"\w+", text.lower()))))


def _share(text: str) -> float:
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a share, such as 0.7 or 70%") from None


def run(options: argparse.Namespace) -> int:
    from vitscope.data.datasets.opening import open_dataset
    from vitscope.engines.team import joined
    from vitscope.training.estimate import estimate_seconds
    from vitscope.training.job import train
    from vitscope.training.materials import gather_materials
    from vitscope.training.runs import Record, is_run, new_run_folder, read_run, require_room

    if options.resume and not options.out:
        raise UsageError("--resume needs the run's folder: give it with --out.")
    folder = options.out.expanduser() if options.out else new_run_folder(options.data)
    if not options.estimate:
        require_room(folder, resume=options.resume)
    settings = _settings(options, read_run(folder) if options.resume and is_run(folder) else None)
    said: set[str] = set()

    def tell(progress: Progress) -> str | None:
        record = progress.partial
        if not isinstance(record, Record):
            return None
        for note in [note for note in record.notes if note not in said]:
            warn(note)
        said.update(record.notes)
        if not (record.history and record.recipe) or record.result:
            return None
        epoch = record.history[-1]
        left = duration(epoch.seconds * (record.recipe.epochs / epoch.number - 1))
        figures = f"loss {epoch.loss:.3f}, validation {epoch.val_top1:.1%}, {epoch.images_per_second:,.1f} images/s"
        return f"Epoch {epoch.number} of {record.recipe.epochs}: {figures}, {left} left"

    with joined(options.device) as (team, device):
        dataset = with_progress(open_dataset(settings.data, download=options.download), "Opening the dataset")
        if settings.mode != "scratch" and not is_run(folder):
            announce_download(settings.model)
        materials = with_progress(
            gather_materials(settings, dataset, None if options.estimate else folder, team=team), "Preparing"
        )
        if options.estimate:
            seconds = with_progress(estimate_seconds(materials, device), "Timing a few steps")
            print_json({"seconds": seconds}) if options.json else say(f"It will take about {duration(seconds)}.")
            return 0
        for problem in materials.check.unreadable.values():
            warn(problem)
        finished = with_progress(train(materials, folder, device, resume=options.resume, team=team), "Training", tell)
    tell(Progress(0, partial=finished.record))
    _report(finished, as_json=options.json)
    return int(bool(materials.check.unreadable))


def _settings(options: argparse.Namespace, begun: Run | None) -> Settings:
    names = [field.name for field in fields(Settings)[2:]]
    given: dict[str, Any] = {name: value for name in names if (value := getattr(options, name, None)) is not None}
    data = data_request_of(options)
    if begun is None:
        name = options.model or DEFAULT_MODELS[given.get("mode", "probe")]
        return Settings(data, Request(name, options.weights, options.classes, options.ema), **given)
    stored, recipe = begun.record.settings, begun.record.recipe
    for name, value in {**given, "model": options.model or stored.model.name}.items():
        kept = stored.model.name if name == "model" else getattr(stored, name)
        kept = getattr(recipe, name, None) if kept is None else kept
        if value != kept:
            flag = f"--{name.replace('_', '-')}"
            raise UsageError(
                f"{begun.folder} was begun with {flag} {'unset' if kept is None else kept}, not {value}. "
                f"Leave {flag} out, or start a new run."
            )
    labels, column = data.labels or stored.data.labels, data.label_column or stored.data.label_column
    return replace(stored, data=replace(data, labels=labels, label_column=column))


def _report(finished: Run, *, as_json: bool) -> None:
    record, result = finished.record, finished.record.result
    assert result is not None
    classes = [each for each in zip(record.classes, result.class_hits, result.class_images, strict=True) if each[2]]
    if as_json:
        figures = {
            name: getattr(result, name) for name in ("images", "balanced_accuracy", "majority_baseline", "engine")
        }
        recall = {name: hits / images for name, hits, images in classes}
        headline = {"run": str(finished.folder), "split": result.split, "top1": result.top1.value}
        print_json({**headline, **figures, "recall": recall, "best_epoch": record.best_epoch, "notes": record.notes})
        return
    say(f"{record.summary} · {result.split}")
    rows = [
        ["Top-1", with_interval(result.top1)],
        ["Balanced accuracy", f"{result.balanced_accuracy:.1%}"],
        ["Always the commonest class", f"{result.majority_baseline:.1%}"],
    ]
    worst = sorted(classes, key=lambda each: each[1] / each[2])[:_LISTED_CLASSES]
    rows += [[f"Recall of {name}", f"{hits / images:.1%} ({hits:,} of {images:,})"] for name, hits, images in worst]
    print_table([["", *row] for row in rows], "<<<")
    say(f"The run is in {finished.folder}. Give that folder as a model.")
