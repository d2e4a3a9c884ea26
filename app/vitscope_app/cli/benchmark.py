"""Time models under each engine of this machine."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

from vitscope.catalog.listing import DEFAULT_MODEL
from vitscope.catalog.request import Request
from vitscope_app.cli.console import print_json, print_table, say, warn, with_progress
from vitscope_app.cli.options import MODEL_HELP, add_device, add_json, add_merge, add_weights, load_with_notes
from vitscope_app.phrases import latency_text, throughput_text

if TYPE_CHECKING:
    from vitscope.engines.benchmark import Timing


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-m", "--model", action="append", help=f"{MODEL_HELP}; may be repeated")
    add_weights(parser)
    parser.add_argument("--engine", action="append", default=[], help="such as torch-fp32 or onnx-int8 (default: all)")
    parser.add_argument("--seconds", type=float, default=2.0, help="to spend on each figure (default: 2)")
    add_merge(parser)
    add_device(parser)
    add_json(parser)


def run(options: argparse.Namespace) -> int:
    from vitscope.engines.benchmark import benchmark
    from vitscope.engines.devices import choose_device, describe_device

    device, timings = choose_device(options.device), []
    for name in options.model or [DEFAULT_MODEL]:
        model = load_with_notes(Request(name, options.weights, options.classes, options.ema), device)
        work = benchmark(model, merge=options.merge_tokens, engines=options.engine, seconds=options.seconds)
        timings += with_progress(work, model.title)
    for each in timings:
        if each.error:
            warn(f"{each.model}: {each.engine} cannot be used ({each.error}).")
    if options.json:
        print_json([_as_json(each) for each in timings])
    else:
        say(f"{describe_device(device)}. Medians, with the 10th and 90th percentiles.")
        rows = [
            [each.model, each.engine, latency_text(each.latency), throughput_text(each.throughput), str(each.batch)]
            for each in timings
            if each.latency and each.throughput
        ]
        print_table([["Model", "Engine", "One image (ms)", "Images/s", "Batch"], *rows], "<<>>>")
    return int(any(each.error for each in timings))


def _as_json(timing: Timing) -> dict[str, Any]:
    row, one, many = {"model": timing.model, "engine": timing.engine}, timing.latency, timing.throughput
    if one is None or many is None:
        return {**row, "error": timing.error}
    latency = {"latency_ms": 1000 * one.median, "latency_range": [1000 * one.low, 1000 * one.high]}
    throughput = {"images_per_second": 1 / many.median, "images_per_second_range": [1 / many.high, 1 / many.low]}
    return {**row, **latency, **throughput, "batch": timing.batch}
