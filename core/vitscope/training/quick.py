"""Quick mode: the features of every image, once, and a linear classifier on them."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from vitscope.engines.engine import Engine, TorchEngine
from vitscope.engines.fast import falling_back, fast_engine
from vitscope.engines.samples import dataset_sample
from vitscope.engines.team import Team
from vitscope.measure.outputs import run_model
from vitscope.models.saving import save_model
from vitscope.progress import Progress, Work, as_stage
from vitscope.training.materials import Materials
from vitscope.training.probe import fit_probe
from vitscope.training.recording import described, new_record, result_of, whole
from vitscope.training.runs import Record, write_record
from vitscope.training.splits import CROSS_VALIDATION
from vitscope.training.student import as_backbone, with_linear_head
from vitscope.training.watching import Watcher

_GOOD_ENOUGH = 0.9
_ADVICE = "Fine-tune may do better: Quick mode can miss a small mark in a busy image, and where things lie."


def fit_quick(
    materials: Materials, folder: Path, device: torch.device, record: Record | None, team: Team
) -> Work[Record]:
    plan, dataset = materials.plan, materials.dataset
    assert materials.start is not None
    backbone = as_backbone(materials.start, device)
    images, started = np.sort(np.concatenate([plan.train, plan.val, plan.test])), time.monotonic()
    engine: Engine = TorchEngine(backbone)
    if materials.settings.fast:
        engine = yield from fast_engine(backbone, dataset_sample(dataset, plan.train), features=True, team=team)
    record = replace(record, problem=None) if record else new_record(materials, backbone, engine.name, None, team)
    if team.leads:
        write_record(folder, record)
    yield Progress(0, partial=replace(record))
    work = falling_back(engine, lambda each: run_model(each, dataset, images, keep_features=True, team=team))
    outputs = whole((yield from as_stage(work, "Computing features")))
    assert outputs.features is not None
    features = torch.from_numpy(outputs.features)

    def rows(wanted: np.ndarray) -> torch.Tensor:
        return features[np.searchsorted(outputs.images, wanted)].to(device)

    def fit() -> Work[Record]:
        used = plan.train if plan.folds is not None else np.concatenate([plan.train, plan.val])
        learn_from = np.arange(len(used)) < len(plan.train)
        folds = np.where(learn_from, -1, 0) if plan.folds is None else plan.folds
        targets, weights = (torch.from_numpy(each).to(device) for each in (plan.targets[used], plan.class_weights))
        probe = yield from as_stage(
            fit_probe(rows(used), targets, weights, folds, learn_from), "Fitting the classifier"
        )
        guesses = probe.unseen_guesses
        if plan.split != CROSS_VALIDATION:
            guesses = (
                torch.nn.functional.linear(rows(plan.reported), probe.weight, probe.bias).argmax(dim=1).cpu().numpy()
            )
        model = described(with_linear_head(backbone, plan.classes, probe.weight, probe.bias), record)
        save_model(model, folder)
        yield from as_stage(Watcher(model, dataset, plan, folder).look(0), "Looking")
        notes = [*record.notes, *outputs.notes]
        if plan.split == CROSS_VALIDATION:
            notes.append("Each image was scored by a classifier that had not seen it. The saved one has seen them all.")
        result = result_of(plan, plan.reported, guesses, outputs.engine)
        notes += [_ADVICE] * (result.top1.value < _GOOD_ENOUGH)
        return replace(record, result=result, notes=notes, seconds=time.monotonic() - started)

    return (yield from team.from_leader(fit))
