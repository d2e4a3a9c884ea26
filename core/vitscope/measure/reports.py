"""An evaluation as files: a table of its images, and a page that stands alone."""

import base64
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from vitscope import __version__
from vitscope.data.datasets.dataset import UNLABELLED
from vitscope.errors import ImageError
from vitscope.files import replacing, write_csv
from vitscope.measure.evaluation import Evaluation
from vitscope.measure.metrics import Calibration
from vitscope.measure.outputs import TOP
from vitscope.measure.scores import Scores
from vitscope.progress import Progress, Work
from vitscope_resources import ROOT

_SHOWN_MISTAKES, _SHOWN_PAIRS, _MOST_NAMED_CLASSES = 48, 15, 25


def write_image_table(path: Path, evaluation: Evaluation) -> None:
    dataset, outputs, labels = evaluation.dataset, evaluation.outputs, evaluation.labels
    ranks, scores = min(TOP, len(labels)), evaluation.scores
    right = {} if scores is None else dict(zip(scores.images.tolist(), scores.right.astype(int).tolist(), strict=True))

    def rows() -> Iterator[list[object]]:
        for image, record, done in zip(outputs.images.tolist(), outputs.records, outputs.done, strict=True):
            best = zip(record["top"][:ranks].tolist(), record["probabilities"].tolist(), strict=False)
            cells = [cell for index, probability in best for cell in (labels[index].name, index, round(probability, 6))]
            if done or image in outputs.errors:
                truth = "" if dataset.labels[image] == UNLABELLED else dataset.classes[dataset.labels[image]]
                about = [dataset.names[image], truth, right.get(image, ""), evaluation.title, evaluation.engine]
                yield [*about, *(cells if done else [""] * len(cells)), outputs.errors.get(image, "")]

    header = [f"{column}_{rank + 1}" for rank in range(ranks) for column in ("label", "index", "probability")]
    write_csv(path, ["path", "class", "correct", "model", "engine", *header, "error"], rows())


def write_report(path: Path, evaluation: Evaluation) -> Work[None]:
    """The pictures are inside the page, and it has no script."""
    scores, dataset = evaluation.scores, evaluation.dataset
    parts: dict[str, Any] = {"evaluation": evaluation, "scores": scores, "dataset": dataset, "version": __version__}
    if scores is not None:
        mistakes = []
        for done, image in enumerate(scores.mistakes[:_SHOWN_MISTAKES].tolist()):
            try:
                thumbnail = io.BytesIO()
                dataset.read(image, 200).save(thumbnail, "JPEG", quality=80)
            except ImageError:
                continue
            truth, guess = evaluation.class_name(dataset.labels[image]), evaluation.prediction(image)
            mistakes.append((_encoded(thumbnail), dataset.names[image], truth, guess))
            yield Progress(done, _SHOWN_MISTAKES, "images")
        found = scores.per_class
        parts |= {
            "mistakes": mistakes,
            "pairs": [
                (evaluation.class_name(truth), evaluation.labels[output].name, count)
                for truth, output, count in scores.mistaken_pairs[:_SHOWN_PAIRS]
            ],
            "classes": [
                (evaluation.class_name(at), found.images[at], precision, recall)
                for at, (precision, recall) in enumerate(zip(found.precision, found.recall, strict=True))
                if found.images[at]
            ],
            "calibration": _picture(_calibration_figure(scores.calibration)),
            "confusion": _picture(_confusion_figure(scores, evaluation)),
        }
    environment = Environment(autoescape=True, trim_blocks=True)
    environment.filters["percent"] = lambda value: "–" if np.isnan(value) else f"{value:.1%}"
    page = environment.from_string((ROOT / "report.html").read_text(encoding="utf-8")).render(parts)
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="backslashreplace")


def _encoded(content: io.BytesIO) -> str:
    return base64.b64encode(content.getvalue()).decode()


def _picture(figure: Figure) -> str:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=150)
    return _encoded(content)


def _calibration_figure(calibration: Calibration) -> Figure:
    figure, bins = Figure((4.6, 4.2), layout="constrained"), len(calibration.images)
    axes = figure.subplots()
    axes.bar(100 * (np.arange(bins) + 0.5) / bins, 100 * calibration.accuracy, 90 / bins, color="#0072b2")
    axes.plot([0, 100], [0, 100], "--", color="#888888", label="Perfectly calibrated")
    axes.set(xlabel="Confidence (%)", ylabel="Accuracy (%)", xlim=(0, 100), ylim=(0, 100))
    axes.legend(loc="upper left")
    return figure


def _confusion_figure(scores: Scores, evaluation: Evaluation) -> Figure:
    classes, counts = scores.matrix
    figure = Figure((5.6, 4.6), layout="constrained")
    axes, shares = figure.subplots(), 100 * counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    figure.colorbar(axes.imshow(shares, cmap="Blues", norm=PowerNorm(0.5, 0, 100)), label="Share of the true class (%)")
    axes.set(xlabel="Predicted class", ylabel="True class")
    if len(classes) <= _MOST_NAMED_CLASSES:
        names = [evaluation.class_name(number)[:20].encode(errors="replace").decode() for number in classes]
        columns = [*names, "other"][: counts.shape[1]]
        axes.set_xticks(range(len(columns)), columns, rotation=45, ha="right", fontsize=8, parse_math=False)
        axes.set_yticks(range(len(names)), names, fontsize=8, parse_math=False)
        for row, column in np.argwhere(counts) if len(classes) <= 12 else ():
            ink = "white" if shares[row, column] > 35 else "black"
            axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=ink, fontsize=7)
    return figure
