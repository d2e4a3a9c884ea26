"""Export a model to ONNX, and check the file against torch."""

import argparse
from pathlib import Path

from vitscope_app.cli.console import print_json, say, with_progress
from vitscope_app.cli.options import add_device, add_json, add_merge, add_model, load_with_notes, request_of
from vitscope_app.phrases import megabytes


def configure(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("--out", metavar="FILE", type=Path, required=True, help="ends in .onnx")
    parser.add_argument("--int8", action="store_true", help="a quarter of the size, and quicker on a CPU")
    parser.add_argument("--check-on", metavar="DATA", help="calibrate and check int8 on this dataset")
    add_merge(parser)
    add_device(parser)
    add_json(parser)


def run(options: argparse.Namespace) -> int:
    from vitscope.data.datasets.dataset import ALL, DataRequest
    from vitscope.data.datasets.opening import open_dataset
    from vitscope.engines.devices import choose_device
    from vitscope.engines.samples import dataset_sample
    from vitscope.exporting import export

    sample = None
    if options.check_on:
        dataset = with_progress(open_dataset(DataRequest(options.check_on, "none")), "Opening the dataset")
        sample = dataset_sample(dataset, dataset.images_of(ALL))
    model = load_with_notes(request_of(options), choose_device(options.device))
    work = export(model, options.out.expanduser(), int8=options.int8, merge=options.merge_tokens, sample=sample)
    done = with_progress(work, "Exporting")
    if options.json:
        figures = {name: getattr(done, name) for name in ("precision", "images", "largest_difference", "agreement")}
        print_json({"out": str(done.path), "script": str(done.script), **figures})
    else:
        say(f"Exported {model.title} to {done.path} ({megabytes(done.path.stat().st_size)}). {done.verdict}")
        say(f"{done.script} runs it without ViTScope.")
    return 0
