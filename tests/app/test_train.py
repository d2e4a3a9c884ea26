import shlex

import pytest
from PySide6.QtCore import QPoint
from PySide6.QtWidgets import QApplication, QMessageBox

from support.datasets import colour_files, picture, write_tree
from support.training import curve
from vitscope.training.runs import read_run
from vitscope.training.settings import DEFAULT_MODELS


@pytest.fixture
def page(window, tmp_path, monkeypatch):
    for mode, name in (("probe", "backbone"), ("finetune", "cnn"), ("scratch", "other-vit")):
        monkeypatch.setitem(DEFAULT_MODELS, mode, name)
    page = window.shell.show_workspace("Train")
    window.shell.open_paths([write_tree(tmp_path / "colours", colour_files())])
    window.settle()
    return page


def from_scratch(window, page, epochs):
    window.click(page.setup.form.modes["scratch"])
    page.setup.form.epochs.setValue(epochs)


def test_one_click_gives_a_model_that_opens_everywhere(window, page, tmp_path):
    window.click(page.setup.train)
    window.settle()
    view = page.view
    assert (view.tiles["Top-1"].value.text(), view.tiles["Balanced accuracy"].remark.text()) == (
        "100.0%",
        "baseline 33.3%",
    )
    assert (len(view.recall.keys), len(view.replay.pictures.overlays)) == (3, 4)
    window.click(view.evaluate)
    window.settle()
    evaluate = window.shell.show_workspace("Evaluate")
    window.click(evaluate.run)
    window.settle()
    assert (evaluate.slot.title, evaluate.headline["Top-1"].value.text()) == ("colours-1", "100.0%")
    picture(500, (60, 200, 60)).save(tmp_path / "new.png")
    window.open(tmp_path / "new.png")
    window.pick_model("colours-1")
    window.settle()
    assert window.panel.bars.predictions[0].label == "green"


def test_the_preview_and_the_estimate_follow_the_form(window, page):
    form = page.setup.form
    assert (form.flips.isEnabled(), form.pictures.pictures[0].width()) == (False, 64)
    from_scratch(window, page, 2)
    form.size_box.setValue(48)
    window.until(lambda: "It will take about" in page.setup.remark.text())
    plain = form.pictures.pictures
    window.click(form.crops, form.crops.rect().topLeft() + QPoint(8, form.crops.height() // 2))
    window.settle()
    assert (plain[0].width(), form.pictures.pictures != plain) == (48, True)
    form.rate.setText("fast")
    form.rate.editingFinished.emit()
    assert (page.setup.train.isEnabled(), "'fast' is not a number" in page.setup.remark.text()) == (False, True)


def test_paused_stopped_and_resumed_beside_inspect_it_equals_its_copied_command(window, page, cli, tmp_path):
    from_scratch(window, page, 8)
    window.click(page.setup.copy)
    command, trainer, view = shlex.split(QApplication.clipboard().text())[1:], page.trainer, page.view
    window.click(page.setup.train)
    window.until(lambda: trainer.run and trainer.run.record.history)
    window.click(view.pause)
    window.open_beside(next((tmp_path / "colours").rglob("*.png")))
    assert (trainer.job.paused, len(trainer.run.record.history) < 8) == (True, True)
    window.shell.show_workspace("Train")
    window.click(view.stop)
    window.settle()
    assert trainer.run.state == "stopped"
    window.click(view.resume)
    window.until(lambda: trainer.pulses)
    window.inspection.choose_method("grad-cam")
    window.settle()
    assert len(view.curves.lines["top-1"].getData()[0]) == view.replay.slider.maximum() + 1 == 8
    last = view.replay.pictures.overlays
    view.replay.slider.setValue(0)
    assert (view.replay.when.text(), view.replay.pictures.overlays != last) == ("Epoch 1", True)

    assert cli(*command, f"--out={tmp_path / 'server'}").status == 0
    assert curve(read_run(tmp_path / "server")) == curve(trainer.run)
    window.shell.open_paths([tmp_path / "server"])
    window.settle()
    view.tabs.setCurrentWidget(view.history)
    assert (trainer.shown, len(view.history.table.keys), len(view.history.chart.listDataItems())) == (
        tmp_path / "server",
        2,
        2,
    )


def test_closing_during_a_training_asks_and_keeps_the_run(window, page, monkeypatch):
    from_scratch(window, page, 500)
    window.click(page.setup.train)
    window.until(lambda: page.trainer.pulses)
    for answer, closes in ((QMessageBox.StandardButton.No, False), (QMessageBox.StandardButton.Yes, True)):
        monkeypatch.setattr(QMessageBox, "question", lambda *_, answer=answer: answer)
        assert window.shell.close() == closes
    assert (page.trainer.shown / "resume.safetensors").is_file()


def test_a_failure_is_shown_in_place(window, page, tmp_path):
    from_scratch(window, page, 3)
    page.setup.form.rate.setText("1e30")
    window.click(page.setup.train)
    window.settle()
    assert ("learning rate" in page.view.banner.text.text(), page.trainer.run.state) == (True, "failed")
    page.take(write_tree(tmp_path / "loose", ["1.png", "2.png"]))
    window.settle()
    assert (page.setup.train.isEnabled(), "has no labels" in page.setup.remark.text()) == (False, True)
