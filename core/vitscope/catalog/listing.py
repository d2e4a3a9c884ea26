"""Reading the catalogue from its files, one per family, and finding a model in it."""

import difflib
import tomllib
from dataclasses import replace
from functools import cache
from typing import Any

from vitscope.catalog.entries import Choice, Entry, Preprocessing, Weights
from vitscope.errors import UsageError
from vitscope_resources import ROOT

DEFAULT_MODEL = "vit_base_patch16_224"


@cache
def entries() -> tuple[Entry, ...]:
    found: list[Entry] = []
    for path in sorted((ROOT / "catalog").glob("*.toml")):
        family = tomllib.loads(path.read_text(encoding="utf-8"))
        preprocessing = _overlay(Preprocessing(), family.pop("preprocessing", {}))
        found += [_entry({**family, **model}, preprocessing) for model in family.pop("models")]
    return tuple(sorted(found, key=lambda entry: entry.category != "Baseline"))


def choices() -> list[Choice]:
    """Every entry, once for each of its sets of weights."""
    return [Choice(entry, weights) for entry in entries() for weights in entry.weights or (None,)]


def find(name: str) -> Choice:
    """Look up `id` or `id.tag`, in any letter case."""
    known: dict[str, Choice] = {}
    for choice in choices():
        known[choice.name] = choice
        if choice.weights:
            known[f"{choice.entry.id}.{choice.weights.tag}"] = choice
    wanted = name.strip().lower()
    if wanted in known:
        return known[wanted]
    close = difflib.get_close_matches(wanted, known, n=1)
    hint = f"Did you mean {close[0]}?" if close else "`vitscope models` lists them."
    raise UsageError(f"There is no model called {name!r}. {hint}")


def _entry(row: dict[str, Any], inherited: Preprocessing) -> Entry:
    preprocessing = _overlay(inherited, row.pop("preprocessing", {}))
    weights = tuple(
        Weights(**{**item, "preprocessing": _overlay(preprocessing, item.get("preprocessing", {}))})
        for item in row.pop("weights", [])
    )
    return Entry(**row, preprocessing=preprocessing, weights=weights)


def _overlay(base: Preprocessing, changes: dict[str, Any]) -> Preprocessing:
    fields: dict[str, Any] = {key: tuple(value) if isinstance(value, list) else value for key, value in changes.items()}
    return replace(base, **fields)
