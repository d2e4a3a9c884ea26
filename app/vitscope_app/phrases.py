"""Figures and commands as text, worded the same in the window and on the command line."""

import os
import shlex
import subprocess
from collections.abc import Sequence

from vitscope.catalog.entries import Choice


def millions(params: int) -> str:
    return f"{params / 1e6:.{2 if params < 1e7 else 1}f} M"


def giga(operations: int) -> str:
    return f"{operations / 1e9:.{4 if operations < 1e7 else 3 if operations < 1e9 else 2}f}"


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.{1 if size < 1e7 else 0}f} MB"


def percent(probability: float) -> str:
    """Never rounds to a certainty that the model does not have."""
    if 0 < probability < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < probability < 1 else f"{probability:.1%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def model_facts(choice: Choice, *, own_weights: bool = True) -> str:
    entry = choice.entry
    facts = [f"{millions(entry.params)} parameters", f"{giga(entry.macs)} GMACs ({giga(2 * entry.macs)} GFLOPs)"]
    if own_weights and choice.weights and choice.weights.top1:
        facts.append(f"{choice.weights.top1:.1f}% top-1 (published)")
    return " · ".join(facts)


def command_line(arguments: Sequence[str]) -> str:
    words = ["vitscope", *arguments]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
