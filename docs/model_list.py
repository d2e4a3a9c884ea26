"""Write docs/model-list.md and docs/survey.md from the catalogue: .venv/bin/python docs/model_list.py"""

from itertools import groupby
from pathlib import Path

from vitscope.catalog.entries import TRUST, Choice
from vitscope.catalog.listing import entries
from vitscope.catalog.survey import SURVEY, SURVEY_URL, further_reading, published_accuracy
from vitscope_app.phrases import giga, millions

INTRODUCTION = """\
# Model list

`docs/model_list.py` writes this page from the catalogue. Parameters and GMACs are measured, as `vitscope profile`
counts them. Top-1 is published, for ImageNet or, at 32 px, for CIFAR-10. [Models](models.md) explains the last two
columns.
"""
HEADER = "| MODEL | Paper | Input | Parameters | GMACs | Top-1 | Trust | Weights |\n|---|---|--:|--:|--:|--:|---|---|"
SURVEY_INTRODUCTION = f"""\
# The survey's systems

“The survey” is [{SURVEY}]({SURVEY_URL}).
`docs/model_list.py` writes this page from the catalogue, and [Models](models.md) explains the states. A method that is
inspired by its paper follows the description, with the changes that its page names. It was not compared with its
authors' results. A family with two states has models of each.
"""
NOT_IN_THE_SURVEY = ("DINOv2", "SigLIP")
_TRAIN = "[Train](train.md#the-surveys-methods)"
METHODS = {
    "Patch diversification": _TRAIN,
    "Quantformer": _TRAIN,
    "Frozen pretrained transformer (FPT)": _TRAIN,
    "TransCL": _TRAIN,
    "PowerNorm": "[Designer](designer.md)",
    "HAT": "[Fit my budget](designer.md#fit-my-budget)",
    "PTLCH": "[Find similar](data.md#find-similar)",
    "SSMCTB": "[Find faults](anomalies.md#the-two-methods)",
    "Federated PET/CT segmentation": "[Federated training](federated.md)",
}


def line(choice: Choice) -> str:
    entry = choice.entry
    accuracy = published_accuracy(choice, "cifar10" if entry.input_size == 32 else "imagenet")
    others = "".join(f"; also `.{weights.tag}`" for weights in entry.weights[1:])
    weights = {"download": f"Download{others}", "by hand": f"[By hand]({entry.weights_page})", "none": "None"}
    weights["bundled"] = f"Bundled{others}"
    cells = [f"`{entry.id}`", f"[{entry.title}]({entry.paper_url})", str(entry.input_size), millions(entry.params)]
    cells += [giga(entry.macs), f"{accuracy.percent:.1f}" if accuracy else "", TRUST[entry.trust]]
    return f"| {' | '.join(cells)} | {weights[choice.availability]} |"


def page() -> str:
    parts = [INTRODUCTION]
    for category, members in groupby(entries(), lambda entry: entry.category):
        lines = [line(Choice(entry, entry.weights[0] if entry.weights else None)) for entry in members]
        parts.append("\n".join([f"## {category}\n", HEADER, *lines, ""]))
    return "\n".join(parts)


def survey_page() -> str:
    families: dict[str, set[str]] = {}
    for entry in entries():
        families.setdefault(entry.family, set()).add(entry.trust)
    rows = {
        family: ("; ".join(TRUST[each] for each in TRUST if each in states), "[Models](model-list.md)")
        for family, states in families.items()
        if family not in NOT_IN_THE_SURVEY
    }
    rows |= {name: (TRUST["inspired"], where) for name, where in METHODS.items()}
    rows |= {
        each.name: ("Reading only", f"Models ▸ Further reading: {each.task.lower()}") for each in further_reading()
    }
    lines = [f"| {name} | {state} | {where} |" for name, (state, where) in rows.items()]
    return "\n".join([SURVEY_INTRODUCTION, "| System | State | Where |", "|---|---|---|", *lines, ""])


if __name__ == "__main__":
    Path(__file__).with_name("survey.md").write_text(survey_page(), encoding="utf-8")
    Path(__file__).with_name("model-list.md").write_text(page(), encoding="utf-8")
