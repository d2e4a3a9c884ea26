"""Write docs/model-list.md from the catalogue: .venv/bin/python docs/model_list.py"""

from itertools import groupby
from pathlib import Path

from vitscope.catalog.entries import TRUST, Choice
from vitscope.catalog.listing import entries
from vitscope.catalog.survey import published_accuracy
from vitscope_app.phrases import giga, millions

INTRODUCTION = """\
# Model list

`docs/model_list.py` writes this page from the catalogue. Parameters and GMACs are measured, as `vitscope profile`
counts them. Top-1 is published, for ImageNet or, at 32 px, for CIFAR-10. [Models](models.md) explains the last two
columns.
"""
HEADER = "| MODEL | Paper | Input | Parameters | GMACs | Top-1 | Trust | Weights |\n|---|---|--:|--:|--:|--:|---|---|"


def line(choice: Choice) -> str:
    entry = choice.entry
    accuracy = published_accuracy(choice, "cifar10" if entry.input_size == 32 else "imagenet")
    others = "".join(f"; also `.{weights.tag}`" for weights in entry.weights[1:])
    weights = {"download": f"Download{others}", "by hand": f"[By hand]({entry.weights_page})", "none": "None"}
    weights["bundled"] = "Bundled"
    cells = [f"`{entry.id}`", f"[{entry.title}]({entry.paper_url})", str(entry.input_size), millions(entry.params)]
    cells += [giga(entry.macs), f"{accuracy.percent:.1f}" if accuracy else "", TRUST[entry.trust]]
    return f"| {' | '.join(cells)} | {weights[choice.availability]} |"


def page() -> str:
    parts = [INTRODUCTION]
    for category, members in groupby(entries(), lambda entry: entry.category):
        lines = [line(Choice(entry, entry.weights[0] if entry.weights else None)) for entry in members]
        parts.append("\n".join([f"## {category}\n", HEADER, *lines, ""]))
    return "\n".join(parts)


if __name__ == "__main__":
    Path(__file__).with_name("model-list.md").write_text(page(), encoding="utf-8")
