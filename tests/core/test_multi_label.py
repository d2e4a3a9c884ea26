"""Evaluating and training models with sigmoids."""

import csv

import numpy as np
import pytest
import torch
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from torch.nn import functional as F

import vitscope
from support.datasets import colour_files, opened, write_tree
from support.heads import headed
from support.marks import MARKS, write_marks
from support.training import largest_difference, setup, training, weights_of
from vitscope.errors import DatasetError, UsageError
from vitscope.file_kinds import PREDICTIONS, REPORT
from vitscope.progress import finish
from vitscope.tasks.classification.multi_label.metrics import LabelFigures
from vitscope.tasks.classification.probe import fit_probe
from vitscope.training.losses import HARD_ALPHA, with_sigmoid_distillation
from vitscope.training.runs import StepMetrics, read_run

pytestmark = pytest.mark.usefixtures("tiny")


@pytest.fixture
def marks(tmp_path):
    return write_marks(tmp_path / "marks")


def truth_and_probabilities(model, data):
    items = vitscope.open_dataset(data).items
    truth = np.array([[name in item.label for name in model.classes] for item in items])
    return truth, model.predict([data / item.name for item in items])


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("seed", range(5))
def test_the_figures_are_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    truth = rng.random((50, 6)) < np.linspace(0.05, 0.7, 6)
    truth[0] = True
    logits = np.round(rng.normal(size=truth.shape) + 1.5 * truth - 1, seed % 2)  # rounding makes ties
    logits[:, 0] -= 20  # it is never predicted
    found, given = LabelFigures.of(truth, logits).to_dict("abcdef"), logits > 0
    for average, prefix in (("micro", ""), ("macro", "macro_")):
        expected = metrics.precision_recall_fscore_support(truth, given, average=average, zero_division=0)
        assert found[f"{prefix}precision"] == pytest.approx(expected[0])
        assert found[f"{prefix}recall"] == pytest.approx(expected[1])
    assert found["mean_ap"] == pytest.approx(metrics.average_precision_score(truth, logits))
    assert found["all_right"] == pytest.approx(metrics.accuracy_score(truth, given))


def test_a_class_without_images_has_no_ap_but_its_false_alarms_count():
    found = LabelFigures.of(np.array([[True, False], [False, False]]), np.array([[1.0, 1], [-1, -1]]))
    assert found.mean_ap == 1
    assert found.precision == 0.5


def test_evaluating_several_sigmoids(tmp_path, marks):
    model = headed(tmp_path, ["red", "unrelated", "blue", "green"], "sigmoid")
    evaluation = vitscope.evaluate(model, marks, csv=tmp_path / "all.csv", report=tmp_path / "all.html")
    found = evaluation.to_dict()
    truth, probabilities = (each[:, [0, 2, 3]] for each in truth_and_probabilities(model, marks))
    assert found["top1"] is None
    assert found["scored"] == 64
    assert found["mean_ap"] == pytest.approx(metrics.average_precision_score(truth, probabilities))
    assert found["precision"] == pytest.approx(metrics.precision_score(truth, probabilities > 0.5, average="micro"))
    assert found["recall"] == pytest.approx(metrics.recall_score(truth, probabilities > 0.5, average="micro"))
    assert any("nothing of 1 of the model's classes" in note for note in evaluation.notes)
    assert sum(int(row["correct"]) for row in rows_of(tmp_path / "all.csv")) == 64 * found["all_right"]
    assert f"{found['mean_ap']:.1%}" in (tmp_path / "all.html").read_text(encoding="utf-8")
    assert PREDICTIONS.recognises(tmp_path / "all.csv")
    assert REPORT.recognises(tmp_path / "all.html")


def test_results_of_one_activation_are_not_taken_for_anothers(tmp_path, marks):
    plain = vitscope.evaluate(headed(tmp_path, MARKS, "softmax"), marks)
    found = vitscope.evaluate(headed(tmp_path, MARKS, "sigmoid"), marks).to_dict()
    assert any("any one of an image's classes counts as right" in note for note in plain.notes)
    assert found["reused"] == 0


def test_one_sigmoid_is_scored_as_two_classes(tmp_path):
    data = write_tree(tmp_path / "data", colour_files(names=("red", "blue")))
    model = headed(tmp_path, ["red"], "sigmoid")
    items = vitscope.open_dataset(data).items
    model.network.get_classifier().bias.data -= float(
        torch.from_numpy(model.predict([data / item.name for item in items])[:, 1]).logit().quantile(0.3)
    )
    says_red = model.predict([data / item.name for item in items])[:, 1] > 0.5
    evaluation = vitscope.evaluate(model, data, split="all")
    assert evaluation.to_dict()["top1"] == np.mean(says_red == [item.label == "red" for item in items])
    assert "The class 'blue' is taken for the model's 'not red'." in evaluation.notes


@pytest.mark.parametrize(("activation", "cause"), [("value", "gives values"), ("sigmoid", "--label-column")])
def test_what_cannot_be_scored_says_why(tmp_path, marks, activation, cause):
    with pytest.raises(UsageError, match=cause):
        vitscope.evaluate(headed(tmp_path, ["red"], activation), marks)


def test_the_probe_is_a_logistic_regression_for_each_class():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(300, 4)).astype(np.float32)
    truth = features @ rng.normal(size=(4, 2)) + rng.normal(size=(300, 2)) > 0.5
    inputs, targets = torch.from_numpy(features), torch.from_numpy(truth).float()
    probe = finish(fit_probe(inputs, targets, torch.ones(2), np.arange(300) % 5, np.ones(300, bool)))
    scaled = features / (features.std(axis=0) + 0.1 * features.std(axis=0).mean())
    for column in range(2):
        expected = LogisticRegression(C=1 / probe.penalty).fit(scaled, truth[:, column]).predict_proba(scaled)[:, 1]
        found = F.linear(inputs, probe.weight, probe.bias).sigmoid()[:, column]
        np.testing.assert_allclose(found, expected, atol=0.01)


def test_quick_mode_learns_several_labels_and_evaluate_repeats_its_figures(tmp_path, marks, cli):
    run = tmp_path / "run"
    found = cli("train", marks, "-m", "cnn", "--out", run, "--group-by", "lot", "--json").json
    again = cli("evaluate", marks, "-m", run, "--json").json
    assert found["top1"] is None
    assert found["mean_ap"] > 0.95
    assert found["groups"] == 16
    assert again["seen"] == 64
    for key in ("mean_ap", "precision", "recall", "by_class"):
        assert again[key] == found[key]
    assert read_run(run).to_dict() == found
    assert len({(row["group"], row["fold"]) for row in rows_of(run / "splits.csv")}) == 16
    assert cli("save", "-m", run, "--out", tmp_path / "one.safetensors").status == 0
    new = write_marks(tmp_path / "new", 24, seed=1)
    truth, probabilities = truth_and_probabilities(vitscope.load(tmp_path / "one.safetensors"), new)
    assert ((probabilities > 0.5) == truth).mean() > 0.9
    compared = cli("compare", new, "-m", run, "-m", tmp_path / "one.safetensors").out
    assert "Mean AP" in compared
    assert "0.0 points in the share of images with all labels right" in compared


def test_labels_that_say_nothing_score_near_the_baseline(tmp_path):
    data = write_marks(tmp_path / "data", 120)
    (data / "labels.csv").write_bytes((write_marks(tmp_path / "other", 120, seed=1) / "labels.csv").read_bytes())
    scores = finish(training(data, tmp_path / "run", "cnn", "probe")).record.result.scores
    assert scores.mean_ap < scores.ap_baseline + 0.12


@pytest.mark.parametrize("mode", ["finetune", "scratch"])
def test_a_network_learns_several_labels(tmp_path, mode):
    data = write_marks(tmp_path / "data", split=lambda number: "val" if number < 20 else "train")
    run = finish(training(data, tmp_path / "run", "cnn", mode, epochs=8, size=32, learning_rate=3e-3))
    found = run.to_dict()
    assert found["mean_ap"] > 0.95
    assert found["mean_ap"] == pytest.approx(run.record.history[run.record.best_epoch - 1].val_top1)
    assert vitscope.evaluate(run.folder, data).to_dict()["mean_ap"] == found["mean_ap"]


@pytest.mark.slow
def test_a_taught_run_resumes_exactly(tmp_path, marks):
    teacher = str(finish(training(marks, tmp_path / "teacher", "cnn", "probe")).folder)
    settings = {"epochs": 2, "size": 32, "teacher": teacher, "distillation": "soft"}
    whole = finish(training(marks, tmp_path / "whole", "cnn", **settings))
    work = training(marks, tmp_path / "parted", "cnn", **settings)
    next(step for step in work if isinstance(step.partial, StepMetrics) and step.partial.epoch > 1)
    work.close()
    parted = finish(training(marks, tmp_path / "parted", "cnn", resume=True, **settings))
    assert largest_difference(weights_of(whole.folder), weights_of(parted.folder)) == 0
    assert parted.record.result == whole.record.result


def test_a_teachers_sigmoids_are_taught_one_by_one():
    logits, teacher = torch.tensor([[2.0, -1, 0.5]]), torch.tensor([[3.0, 4, -2]])
    taught = F.binary_cross_entropy_with_logits(logits, torch.tensor([[1.0, 1, 0]]), reduction="sum")
    found = with_sigmoid_distillation(torch.tensor([7.0]), logits, teacher, "hard")
    torch.testing.assert_close(found[0], (1 - HARD_ALPHA) * 7 + HARD_ALPHA * taught)


def test_a_second_label_that_changes_is_other_data(tmp_path, marks):
    before = setup(marks).splits.fingerprint, opened(marks).fingerprint
    table = marks / "labels.csv"
    table.write_text(table.read_text().replace("blue|green|red", "blue|red", 1))
    assert setup(marks).splits.fingerprint != before[0]
    assert opened(marks).fingerprint != before[1]


def test_a_class_that_only_val_has_is_refused(tmp_path):
    data = write_marks(tmp_path / "data", split=lambda number: "val" if number < 20 else "train")
    table = data / "labels.csv"
    table.write_text(table.read_text().replace("blue|green", "blue|grene", 1))
    with pytest.raises(DatasetError, match="'grene' has images in val or test"):
        setup(data)


def test_a_sigmoid_start_gives_a_softmax_for_single_labels(tmp_path):
    data = write_tree(tmp_path / "data", colour_files())
    run = vitscope.train(data, model=headed(tmp_path, ["x", "y"], "sigmoid"), out=tmp_path / "run")
    found = vitscope.load(run.folder).predict([data / vitscope.open_dataset(data).items[0].name])
    assert found.sum() == pytest.approx(1)
    assert run.to_dict()["top1"] > 0.9
