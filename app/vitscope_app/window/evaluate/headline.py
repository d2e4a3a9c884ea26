"""An evaluation's main figures."""

from __future__ import annotations

from typing import TYPE_CHECKING

from vitscope_app.window.widgets.tiles import Tiles

if TYPE_CHECKING:
    from vitscope.measure.evaluation import Evaluation

_INTERVAL = "Below it is the 95% interval: the range in which the accuracy on more such images would lie."


class Headline(Tiles):
    def __init__(self) -> None:
        super().__init__(
            {
                "Top-1": f"How often the model's first choice is right. {_INTERVAL}",
                "Top-5": f"How often the right class is among its first five. {_INTERVAL}",
                "Balanced accuracy": (
                    "The mean recall of the classes, so that a rare class counts as much as a common one. The "
                    "baseline is the plain accuracy of always naming the commonest."
                ),
                "Calibration error": "The mean gap between how sure the model is and how often it is right.",
                "Images": "How many have been through the model.",
                "Images per second": "With reading and decoding, at the time when they were worked out.",
            }
        )

    def show_evaluation(self, evaluation: Evaluation | None) -> None:
        self.clear()
        if evaluation is None:
            return
        outputs = evaluation.outputs
        self["Images"].show_figure(
            f"{outputs.done.sum():,}", f"{'of' if evaluation.is_whole else 'so far, of'} {len(outputs.images):,}"
        )
        self["Images per second"].show_figure(f"{outputs.images_per_second:,.1f}", evaluation.engine)
        if scores := evaluation.scores:
            self["Top-1"].show_share(scores.top1)
            if len(evaluation.labels) > 5:
                self["Top-5"].show_share(scores.top5)
            else:
                self["Top-5"].show_figure("–", "too few classes")
            found = scores.per_class
            self["Balanced accuracy"].show_figure(
                f"{found.balanced_accuracy:.1%}", f"baseline {found.majority_baseline:.1%}"
            )
            self["Calibration error"].show_figure(f"{scores.calibration.error:.1%}", "lower is better")
