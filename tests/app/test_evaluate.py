import csv
import shlex
import threading

import numpy as np
import pytest
from PySide6.QtCore import QPointF, Qt
from PySide6.QtWidgets import QApplication, QFileDialog, QLabel

from support.datasets import ranked_files, write_tree, write_zip
from support.files import SAMPLES
from support.window import Gate
from vitscope.catalog.request import ModelRequest
from vitscope.inference.engine import TorchEngine
from vitscope_app.window.workspaces.compare import on_image


@pytest.fixture
def files(tiny):
    return ranked_files(tiny())


@pytest.fixture
def page(window, files, tmp_path):
    window.session.model.load()
    window.settle()
    window.shell.open_paths([write_zip(tmp_path / "data.zip", files)])
    window.settle()
    return window.shell.show_workspace("Evaluate")


def evaluate(window, page):
    window.click(page.run)
    window.settle()


def shown(window, page):
    """The numbers of the images in the gallery."""
    return [int(window.session.data.dataset.names[image].rpartition("/")[2][:-4]) for image in page.gallery.images]


def show(window, page, name):
    page.tabs.setCurrentWidget(page.views[name])
    window.settle()
    return page.views[name]


def test_a_dropped_zip_is_evaluated_and_its_worst_mistake_opens_in_inspect(window, page, files):
    assert page.isVisible()
    assert "30 images" in page.page.summary.text()
    evaluate(window, page)
    assert page.headline["Top-1"].value.text() == "50.0%"
    assert page.headline["Top-5"].value.text() == "80.0%"
    assert page.headline["Images"].value.text() == "30"
    assert sorted(shown(window, page)) == list(range(15, 30))
    sureness = [page.evaluator.evaluation.prediction(image)[1] for image in page.gallery.images]
    assert sureness == sorted(sureness, reverse=True)
    worst, gallery = page.gallery.images[0], page.gallery
    window.until(lambda: gallery.thumbnail(worst) is not None)
    window.click(gallery.viewport(), gallery.visualRect(gallery.model().index(0, 0)).center())
    window.settle()
    assert window.inspect.isVisible()
    assert window.session.images.current.read_bytes() == files[window.session.data.dataset.names[worst]]
    assert window.panel.bars.predictions[0].label == page.evaluator.evaluation.prediction(worst)[0]


def test_results_come_in_live_and_a_stopped_run_resumes_and_reopens(window, page, monkeypatch, open_window, tmp_path):
    monkeypatch.setattr(TorchEngine, "batch_size", 4)
    gate, batches = Gate(page.slot.loaded.model.network.patch_embed), []
    gate.open()

    def hold_the_second(*_):
        batches.append(1)
        if len(batches) == 2:
            assert release.wait(30)

    release = threading.Event()
    page.slot.loaded.model.network.patch_embed.register_forward_hook(hold_the_second)
    window.click(page.run)
    window.until(lambda: page.headline["Images"].value.text() == "4" and len(batches) == 2)
    window.click(page.run)
    release.set()
    assert page.run.text() == "Resume"
    evaluate(window, page)
    assert page.headline["Top-1"].value.text() == "50.0%"
    assert gate.passes == 8
    window.session.close()
    again = open_window()
    again.shell.open_paths([tmp_path / "data.zip"])
    again.until(lambda: again.shell.show_workspace("Evaluate").headline["Top-1"].value.text() == "50.0%")
    assert gate.passes == 8


def test_files_that_changed_since_opening_are_read_again(window, page, files, tmp_path):
    evaluate(window, page)
    write_zip(tmp_path / "data.zip", {**files, next(iter(files)): b"broken"})
    evaluate(window, page)
    assert page.headline["Images"].value.text() == "29"
    assert page.skipped.text() == "1 skipped"
    window.click(page.skipped)
    assert shown(window, page) == [0]
    page.links["Dataset check"].trigger()
    assert window.shell.show_workspace("Data").check.findings["unreadable"].text() == "Unreadable: 1"


def test_any_row_cell_or_bar_opens_its_images(window, page):
    evaluate(window, page)
    scores, classes = page.evaluator.evaluation.scores, show(window, page, "Classes")
    classes.table.select(classes.table.keys[-1])
    assert sorted(page.gallery.images) == scores.images[scores.truth == int(classes.table.keys[-1])].tolist()

    matrix = show(window, page, "Confusion").matrix
    row, column = np.unravel_index(matrix.counts.argmax(), matrix.counts.shape)
    window.click(matrix, matrix.centre_of(row, column).toPoint())
    assert len(page.gallery.images) == matrix.counts.max()
    assert set(window.session.data.dataset.labels[page.gallery.images]) == {scores.matrix[0][row]}

    pairs = show(window, page, "Mix-ups")
    pairs.table.select(pairs.table.keys[0])
    assert len(page.gallery.images) == scores.mistaken_pairs[0, 2]
    assert min(shown(window, page)) >= 15

    chart, fullest = show(window, page, "Calibration").chart, scores.calibration.images.argmax()
    window.click(
        chart.viewport(), chart.mapFromScene(chart.getViewBox().mapViewToScene(QPointF((fullest + 0.5) * 100 / 15, 20)))
    )
    assert len(page.gallery.images) == scores.calibration.images[fullest]
    window.click(page.back)
    assert sorted(shown(window, page)) == list(range(15, 30))


def test_a_matrix_of_a_thousand_classes_joins_cells_and_zooms_to_them(window, page):
    matrix, chosen = show(window, page, "Confusion").matrix, []
    counts = 40 * np.eye(1000, dtype=int)
    counts[500, 490] = 3
    matrix.show_counts(counts, [f"name {number}" for number in range(1000)])
    matrix.chosen.connect(
        lambda rows, columns: chosen.append((rows.stop - rows.start, int(counts[rows, columns].sum() % 40)))
    )
    for _ in range(2):
        assert not matrix.grab().isNull()
        window.click(matrix, matrix.centre_of(500, 490).toPoint())
        window.qtbot.keyClicks(matrix, "+" * 7)
    assert chosen[0][0] > 5
    assert chosen[0][1] == 3
    assert chosen[1] == (1, 3)


def test_an_unsettled_match_shows_no_accuracy_until_it_is_edited(window, page, tmp_path, cli):
    page.take(write_tree(tmp_path / "birds", ["crane/0.png", "hen/1.png", "hen/2.png", "dodo/3.png"]))
    window.settle()
    evaluate(window, page)
    assert page.headline["Top-1"].value.text() == "–"
    assert page.headline["Images"].value.text() == "4"
    assert "No accuracy can be given" in page.banner.text.text()
    window.click(page.banner.button)
    view = page.views["Match"]
    view.table.select("1")
    window.click(view.leave_out)
    assert "'crane' could be" in page.banner.text.text()
    view.table.select("0")
    view.search.chosen.emit(134)
    window.settle()
    assert not page.banner.isVisible()
    assert page.evaluator.evaluation.scores.top1.count == 3
    page.copying[0].trigger()
    assert cli(*shlex.split(QApplication.clipboard().text())[1:], "--json").json["images"] == 3


def test_foreign_classes_offer_training(window, page, tmp_path):
    page.take(write_tree(tmp_path / "parts", ["good/0.png", "scratched/1.png"]))
    window.settle()
    assert "are not the model's" in page.banner.text.text()
    window.click(page.banner.button)
    assert window.shell.rail.buttons["Train"].isChecked()


def test_a_dataset_that_cannot_be_opened_says_why_and_the_open_one_stays(window, page, tmp_path):
    (tmp_path / "bad.zip").write_bytes(b"x")
    page.take(tmp_path / "bad.zip")
    window.settle()
    assert "bad.zip: the zip is damaged" in page.page.banner.text.text()
    assert window.session.data.dataset.title == "data.zip"


def test_class_names_stay_text_and_exports_are_written(window, page, tmp_path, monkeypatch):
    names = ["=1+1", "<img src=x>"]
    root = write_tree(tmp_path / "odd", [f"{number}.png" for number in range(6)])
    write_tree(root, {"labels.csv": "\n".join(f"{number}.png,{names[number % 2]}" for number in range(6))})
    page.take(root)
    window.settle()
    assert "<img src=x>" in page.banner.text.text()
    page.slot.choose(ModelRequest("vit", classes=(*names, *(f"other {number}" for number in range(998)))))
    window.settle()
    evaluate(window, page)
    assert all(each.textFormat() == Qt.TextFormat.PlainText for each in page.findChildren(QLabel))
    hints = [page.gallery.model().index(0, column).data(Qt.ItemDataRole.ToolTipRole) for column in range(4)]
    assert "&lt;img src=x&gt;" in "".join(hints)
    show(window, page, "Classes")
    for item, name in zip(page.saving, ("report.html", "all.csv", "classes.csv", "view.png"), strict=True):
        monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_, name=name: (str(tmp_path / name), ""))
        item.trigger()
        window.settle()
    assert "&lt;img src=x&gt;" in (tmp_path / "report.html").read_text("utf-8")
    for name, column in (("all.csv", "class"), ("classes.csv", "Class")):
        assert {row[column] for row in csv.DictReader((tmp_path / name).read_text("utf-8-sig").splitlines())} == {
            "'=1+1",
            names[1],
        }


def test_compare_shows_accuracy_cost_the_test_and_the_disagreements(window, page, monkeypatch):
    monkeypatch.setattr(on_image, "SUGGESTED", ("vit", "cnn", "other-vit"))
    compare = window.shell.show_workspace("Compare").on_dataset
    assert compare.isVisible()
    window.click(compare.run)
    window.settle()
    assert [(each.title, each.figure.hits) for each in compare.chart.entries] == [("VIT", 15), ("CNN", 0)]
    assert "VIT is better than CNN, by 50.0 points" in compare.verdict.text()
    assert sorted(shown(window, compare)) == list(range(15))
    window.click(compare.add)
    window.click(compare.run)
    window.settle()
    assert len(compare.pairs) == 3
    assert compare.side.count() == 6
    window.click(compare.choosers[0].remove)
    assert [each.title for each in compare.chart.entries] == ["CNN", "OTHER-VIT"]


def test_merging_is_pictured_measured_and_applied(window, page):
    merge = show(window, page, "Merge")
    window.click(merge.measure)
    window.settle()
    assert [(count, each.scores.top1.count) for count, each in merge.points.items()] == [
        (count, 30) for count in (0, 4, 8, 12, 16)
    ]
    assert merge.points[0].scores.top1.hits == 15
    merge.slider.setValue(8)
    window.settle()
    assert merge.amount.text() == "8 per layer: 40 of 64 tokens are left"
    assert len(merge.photo.pictures) == 1
    evaluate(window, page)
    assert page.evaluator.evaluation.engine == "torch fp32, 8 tokens merged per layer"


@pytest.mark.slow
def test_fast_is_skipped_for_a_small_job_and_used_once_it_is_prepared(window, page, cli, quickest, tmp_path):
    quickest("ONNX Runtime fp32")
    window.shell.status.fast.click()
    evaluate(window, page)
    assert page.evaluator.evaluation.engine == "torch fp32"
    assert "too small" in page.banner.text.text()
    cli("evaluate", tmp_path / "data.zip", "-m", "vit", "--fast")
    evaluate(window, page)
    assert page.headline["Images per second"].remark.text() == "ONNX Runtime fp32"


@pytest.mark.slow
def test_engines_are_timed_and_an_export_opens_in_inspect(window, page, no_child, tmp_path, monkeypatch):
    monkeypatch.setattr("vitscope.inference.timing._MOST_RUNS", 1)
    compare = window.shell.show_workspace("Compare")
    compare.tabs.setCurrentWidget(compare.speed)
    window.click(compare.speed.run)
    window.settle()
    assert len(compare.speed.table.keys) >= 3
    dialog = window.shell.export_model()
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "mine"), ""))
    window.click(dialog.start)
    window.settle()
    assert "gives the same answers as ViTScope" in dialog.state.text()
    dialog.close()
    window.shell.open_paths([tmp_path / "mine.onnx"])
    window.open(SAMPLES / "cat.jpg")
    assert window.session.model.title == "VIT (mine.onnx)"
    assert window.view.heatmap.method == "occlusion"
