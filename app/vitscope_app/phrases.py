"""Figures and commands as text, worded the same in the window and on the command line."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from vitscope.catalog.classes import KNOWN_LISTS
from vitscope.catalog.entries import Choice
from vitscope.commands import shell_line
from vitscope.wording import counted as counted
from vitscope.wording import megabytes as megabytes

if TYPE_CHECKING:
    from vitscope.measure.statistics import Proportion
    from vitscope.tasks.matching import Match
    from vitscope.tasks.results import Evaluation
    from vitscope.workflows.benchmark import TimingStats


def millions(params: int) -> str:
    return f"{params / 1e6:.{2 if params < 1e7 else 1}f} M"


def giga(operations: int) -> str:
    return f"{operations / 1e9:.{4 if operations < 1e7 else 3 if operations < 1e9 else 2}f}"


def percent(probability: float) -> str:
    """Write a percentage, without ever rounding to a certainty that the model does not have."""
    if 0 < probability < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < probability < 1 else f"{probability:.1%}"


def with_interval(share: Proportion) -> str:
    low, high = share.interval
    by = ", counting groups" if share.counts_groups else ""
    return f"{share.value:.1%} ({share.hits:,} of {share.count:,}; 95% interval {low:.1%} to {high:.1%}{by})"


def figure_text(value: Proportion | float | str) -> str:
    if isinstance(value, str):
        return value
    return f"{value:.1%}" if isinstance(value, float | int) else with_interval(value)


def confidence_text(value: Proportion | float | str) -> str:
    """Word a figure of one image's prediction."""
    return percent(value) if isinstance(value, float) else figure_text(value)


def scored_data(evaluation: Evaluation) -> str:
    return f"{evaluation.dataset.title} ({evaluation.split})"


def match_summary(match: Match) -> str:
    ways = Counter(pairing.how for pairing in match.pairings.values())
    words = {"left out": "left out", "chosen by you": "chosen by you", "no match": "unmatched", "several": "ambiguous"}
    return ", ".join(f"{count:,} {words.get(how, f'matched by {how}')}" for how, count in ways.most_common())


def _figure(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 1 else 2}f}"


def latency_text(spread: TimingStats) -> str:
    return f"{_figure(1000 * spread.median)} ({_figure(1000 * spread.low)} to {_figure(1000 * spread.high)})"


def throughput_text(spread: TimingStats) -> str:
    return f"{_figure(1 / spread.median)} ({_figure(1 / spread.high)} to {_figure(1 / spread.low)})"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} hours"


def over_seeds(mean: float | None, deviation: float | None) -> str:
    return "–" if mean is None else f"{mean:.1%}" + (f" ± {100 * deviation:.1f}" if deviation is not None else "")


def cost_facts(params: int, macs: int) -> str:
    if not macs:  # as for some ONNX graphs
        return f"{millions(params)} parameters"
    return f"{millions(params)} parameters · {giga(macs)} GMACs ({giga(2 * macs)} GFLOPs)"


def weights_accuracy(choice: Choice | None) -> str:
    """Word the published top-1 of these very weights, with the dataset where it is not ImageNet."""
    weights = choice and choice.weights
    if weights and weights.coco_ap:
        return f"{weights.coco_ap:.1f} AP on COCO"
    if not (weights and weights.top1):
        return ""
    return f"{weights.top1:.1f}%" + (f" on {KNOWN_LISTS[weights.classes]}" if weights.classes != "imagenet" else "")


def labelled_accuracy(choice: Choice | None) -> str:
    """Word the top-1 of these very weights, and where the figure is from."""
    weights = choice and choice.weights
    if weights and weights.measured_top1:
        return f"{weights.measured_top1:.1f}% top-1 on {KNOWN_LISTS[weights.classes]} (measured)"
    measure = "" if weights and weights.coco_ap else " top-1"
    return f"{figure}{measure} (published)" if (figure := weights_accuracy(choice)) else ""


def weights_state(choice: Choice, downloaded: bool) -> str:
    size = choice.download_size
    size_text = megabytes(size) if size < 1e9 else f"{size / 1e9:.1f} GB"  # or the column would clip it
    return {
        "imported": "Trained by you" if choice.entry.trust == "trained" else "Imported by you",
        "bundled": "Comes with ViTScope",
        "download": "On this machine" if downloaded else f"Download, {size_text}",
        "by hand": "Fetch by hand",
        "none": "None released",
    }[choice.availability]


def command_line(arguments: Sequence[str]) -> str:
    return shell_line(["vitscope", *arguments])


def by_importance(notes: Sequence[str]) -> list[str]:
    """Put first what says that a figure flatters, then what is left out, then advice, and last how things were read."""
    signs = (
        "too high|optimistic|cannot be measured|may be wrong",
        "left out|not trained on|cannot be read",
        r"\b[Tt]ry\b",
    )
    return sorted(notes, key=lambda note: [*(bool(re.search(each, note)) for each in signs), True].index(True))


def engine_words(engine: str) -> str:
    """Name an engine or a precision for someone who has chosen none. The window's tooltips have the full name."""
    plain = {"torch fp32": "Exact", "fp32": "Full precision", "bf16": "Half precision", "fp16": "Half precision"}
    name, comma, merging = engine.partition(",")
    return plain.get(name, name) + comma + merging


def cost_in_words(params: int, macs: int) -> str:
    work = f"{macs / 1e9:.1f} billion" if macs >= 1e9 else f"{macs / 1e6:.0f} million" if macs >= 1e6 else f"{macs:,}"
    return f"{millions(params)} parameters" + (f" · {work} multiplications per image" if macs else "")
