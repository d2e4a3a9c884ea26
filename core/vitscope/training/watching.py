"""Taking the heatmaps that a run replays."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from vitscope.data.datasets.dataset import Dataset
from vitscope.explain.abilities import abilities_of
from vitscope.explain.analysis import Analysis
from vitscope.explain.methods import METHODS
from vitscope.models.model import Model
from vitscope.models.preprocessing import frame
from vitscope.progress import Progress, Work
from vitscope.training.replay import Glance, write_glances
from vitscope.training.splits import Plan

_WATCHED = 4


class Watcher:
    def __init__(self, model: Model, dataset: Dataset, plan: Plan, folder: Path) -> None:
        # The images are framed once, and then go in as they are.
        as_framed = replace(model.preprocessing, fit="squash", crop_fraction=1.0)
        self._model, self._folder = replace(model, entry=replace(model.entry, preprocessing=as_framed)), folder
        pool = np.random.default_rng(0).permutation(plan.val if len(plan.val) else plan.train)
        _, firsts = np.unique(plan.targets[pool], return_index=True)
        chosen = list(dict.fromkeys([*pool[np.sort(firsts)], *pool[:_WATCHED]]))[
            :_WATCHED
        ]  # of different classes first
        framed = (frame(dataset.read(image), model.preprocessing)[0] for image in chosen)
        self._images = [Image.fromarray(each.transpose(1, 2, 0).squeeze()).convert("RGB") for each in framed]
        self._truths = [model.labels[plan.targets[image]].name for image in chosen]

    def look(self, epoch: int) -> Work[None]:
        """At the read-out's attention in the last layer, or at Grad-CAM where there is no attention."""
        self._model.network.eval()
        abilities, glances = abilities_of(self._model), []
        method = next((name for name in ("attention", "grad-cam") if not abilities.why_not(METHODS[name])), None)
        if method is None:
            return
        for image, truth in zip(self._images, self._truths, strict=True):
            analysis = Analysis(self._model, image)
            values = (yield from analysis.heatmap(method)).values
            best = int(analysis.findings.probabilities.argmax())
            rounded = [[float(f"{value:.3g}") for value in row] for row in values]
            glances.append(
                Glance(
                    method, rounded, truth, self._model.labels[best].name, float(analysis.findings.probabilities[best])
                )
            )
            del analysis
            yield Progress(len(glances), len(self._images))
        write_glances(self._folder, epoch, self._images, glances)
