"""The options that several commands share."""

from __future__ import annotations

import argparse
import re
from typing import TYPE_CHECKING

from vitscope.catalog.listing import BUNDLED_MODEL, DEFAULT_MODEL, lookup
from vitscope.catalog.request import Request
from vitscope.errors import DownloadError
from vitscope.explain.methods import METHOD_NAMES
from vitscope_app.cli.console import warn, with_progress
from vitscope_app.phrases import download_size

if TYPE_CHECKING:
    import torch

    from vitscope.data.datasets.dataset import DataRequest, Dataset
    from vitscope.engines.engine import Engine
    from vitscope.engines.samples import Sample
    from vitscope.engines.team import Team
    from vitscope.models.model import Model


MODEL_HELP = "a name from `vitscope models`, a timm name, a Hugging Face id, a folder, a checkpoint or an exported file"
FAST_HELP = "use the quickest engine here that agrees with fp32 on these images"


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-m", "--model", default=DEFAULT_MODEL, help=f"{MODEL_HELP} (default: %(default)s)")
    add_weights(parser)


def add_weights(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--weights", metavar="FILE", help="a file of weights, or `random`, in place of the model's own")
    parser.add_argument("--classes", metavar="FILE", help="the outputs' names, or imagenet, cifar10 or cifar100")
    parser.add_argument(
        "--ema", action=argparse.BooleanOptionalAction, help="take a checkpoint's averaged weights, or its plain ones"
    )


def add_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data",
        metavar="DATA",
        help="a folder, a zip, a label table, a parquet file, or cifar10, cifar100, flowers102 or pets",
    )
    parser.add_argument("--labels", metavar="FILE", help="a label table or ReaL's JSON; or `folders`, or `none`")
    parser.add_argument("--label-column", metavar="NAME", help="the column of the labels, where several could be")
    parser.add_argument("--download", action="store_true", help="fetch a named dataset that is not here yet")


def data_request_of(options: argparse.Namespace) -> DataRequest:
    from vitscope.data.datasets.dataset import DataRequest

    return DataRequest(options.data, options.labels, options.label_column)


def open_chosen_dataset(options: argparse.Namespace) -> Dataset:
    from vitscope.data.datasets.opening import open_dataset

    return with_progress(open_dataset(data_request_of(options), download=options.download), "Opening the dataset")


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda[:N] or mps (default: %(default)s)")


def add_merge(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--merge-tokens", metavar="N", type=int, default=0, help="in a plain ViT, merge N similar tokens in each layer"
    )


def add_speed(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--fast", action="store_true", help=FAST_HELP)
    add_merge(parser)


def chosen_engine(model: Model, sample: Sample, options: argparse.Namespace, team: Team | None = None) -> Engine:
    from vitscope.engines.engine import TorchEngine
    from vitscope.engines.fast import fast_engine
    from vitscope.engines.team import ALONE

    if not options.fast:
        return TorchEngine(model, merge=options.merge_tokens)
    return with_progress(fast_engine(model, sample, options.merge_tokens, team=team or ALONE), "Preparing Fast")


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON, alone on standard output")


def add_map_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--method", type=str.lower, choices=METHOD_NAMES, default="auto", help="default: the best for the model"
    )
    parser.add_argument("--target", metavar="CLASS", help="the class to explain, by name or index (default: the top)")
    parser.add_argument("--layer", type=int, default=-1, help="from 0, or from the end if negative (default: -1)")
    parser.add_argument("--head", type=int, help="from 0 (default: the mean of all)")
    parser.add_argument("--query", metavar="X,Y", type=_point, help="the pixel whose attention to show")
    parser.add_argument("--show-sinks", action="store_true", help="outline sink tokens instead of hiding them")


def _point(text: str) -> tuple[float, float]:
    try:
        x, y = map(float, re.split(r"[,;x\s]+", text.strip("() ")))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not two numbers, such as 120,80") from None
    return x, y


def positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def request_of(options: argparse.Namespace) -> Request:
    return Request(options.model, options.weights, options.classes, options.ema)


def load_chosen_model(options: argparse.Namespace) -> Model:
    from vitscope.engines.devices import choose_device

    return load_with_notes(request_of(options), choose_device(options.device))


def load_with_notes(request: Request, device: torch.device) -> Model:
    from vitscope.models.loading import load_model

    announce_download(request)
    try:
        model = with_progress(load_model(request, device), request.name)
    except DownloadError as error:
        raise DownloadError(f"{error} The small model {BUNDLED_MODEL} needs no download.") from error
    for note in model.notes:
        warn(note)
    return model


def announce_download(request: Request) -> None:
    from vitscope.models.downloads import cached_file

    choice = lookup(request.name)
    if request.weights is None and choice and choice.weights and not cached_file(choice.weights):
        warn(f"Downloading {choice.title} ({download_size(choice)}). This happens once.")
