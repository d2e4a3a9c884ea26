import json
import shutil

import pytest

from support.datasets import colour_files, items_of, opened, write_tree
from support.layouts import AMBIGUOUS, CHEST, LAYOUTS, SITES, SPLIT, Layout
from support.released import EXPECTED
from vitscope.data.dataset import CHOICES, DataRequest
from vitscope_app.window.dialogs.reading import ReadingDialog
from vitscope_app.window.widgets.banner import Banner

WHERE = "You find it under “How it is read…”."


@pytest.mark.parametrize("name", [name for name, layout in LAYOUTS.items() if layout.choices])
def test_each_choice_has_a_flag(cli, tmp_path, name):
    layout = LAYOUTS[name]
    root = layout.write(tmp_path / "data")
    found = cli("check", *DataRequest(str(root), **layout.choices).arguments, "--json").json
    assert found["images"] == len(layout.truth)
    assert found["reading"]["choices"] == json.loads(json.dumps(layout.choices))


def test_check_prints_the_reading(cli, tmp_path):
    printed = " ".join(cli("check", LAYOUTS["MVTec"].write(tmp_path / "data")).out.split())
    assert "Classes 2 from the folders at level 2" in printed
    assert "Splits train 2, test 4, from the folders test, train" in printed
    assert "Masks 2 of 6 images have one, from the folder ground_truth" in printed


def test_a_remembered_choice_is_said_by_the_commands_that_apply_it(cli, tmp_path, tiny):
    root = Layout(SITES).write(tmp_path / "data")
    cli("check", root, "--class-level=2")
    assert list(cli("check", root, "--json").json["counts"]["all"]) == ["a", "b"]
    cli("check", root, "--class-level=2", "--remember")
    assert list(cli("check", root, "--json").json["counts"]["all"]) == ["cat", "dog"]
    assert "--class-level=2" in cli("similar", root / "a/cat/1.jpg", root, "-m", "vit", "--weights=random").err
    cli("check", root, "--no-remembered", "--remember")
    assert opened(root).classes == ("a", "b")


def show_dialog(window, button):
    window.click(button)
    window.settle()
    return window.shell.findChild(ReadingDialog)


def choose(window, dialog, name, value):
    box = dialog.form.boxes[name]
    assert box.isVisible()
    box.setCurrentIndex(box.findData(value))
    box.activated.emit(box.currentIndex())
    window.until(lambda: dialog.dataset)
    window.settle()


def open_in_evaluate(window, path):
    page = window.shell.show_workspace("Evaluate").page
    window.shell.open_paths([path])
    window.settle()
    return page


def test_the_dialog_previews_a_choice_then_applies_and_remembers_it(window, tmp_path):
    root = Layout(SITES).write(tmp_path / "data")
    page = open_in_evaluate(window, root)
    assert "1 note" in page.reading.text()
    dialog = show_dialog(window, page.reading)
    assert {*dialog.form.boxes, *dialog.form.lines} == set(CHOICES)
    choose(window, dialog, "class_level", 2)
    window.qtbot.keyClicks(dialog.form.lines["exclude"], "1.jpg; 2.jpg")
    choose(window, dialog, "group_by", "none")
    dialog.counts.select("0")
    window.settle()
    assert [caption.first for caption in dialog.pictures.captions] == ["cat", "cat"]
    assert window.session.data.dataset.classes == ("a", "b")
    window.click(dialog.use)
    window.settle()
    assert window.session.data.dataset.classes == ("cat", "dog")
    assert opened(root).request.choices == {"class_level": 2, "exclude": ("1.jpg", "2.jpg"), "group_by": "none"}


def test_a_dataset_that_needs_a_choice_leads_to_the_dialog(window, tmp_path):
    page = open_in_evaluate(window, AMBIGUOUS["several columns"][0].write(tmp_path / "data"))
    dialog = show_dialog(window, page.banner.button)
    assert "“Label column”: Sex, Edema" in dialog.banner.text.text()
    assert not dialog.use.isEnabled()
    choose(window, dialog, "label_column", "Edema")
    window.click(dialog.use)
    window.settle()
    assert items_of(window.session.data.dataset) == CHEST
    assert not page.banner.isVisible()


def test_a_dropped_tar_is_a_dataset_and_not_weights(window, tmp_path):
    path = shutil.make_archive(tmp_path / "photos", "tar", Layout(SPLIT).write(tmp_path / "data"))
    window.shell.open_paths([tmp_path / path])
    window.settle()
    assert items_of(window.session.data.dataset) == SPLIT


def test_a_released_run_resumes_with_its_own_reading_and_says_that_it_was_wrong(cli, released):
    root = released / "data"
    shutil.unpack_archive(released / "data.zip", root)
    names = opened(root).names
    (root / "test.txt").write_text("\n".join(names[::3]))  # the release did not read such a list
    folder = shutil.move(released / "stopped", root / "run")
    resumed = cli("train", root, "--out", folder, "--resume", "--device=cpu", "--json")
    assert resumed.json["top1"] == EXPECTED["resumed"]["json"]["top1"]
    assert "keeps the reading of its dataset" in resumed.err
    assert "without --masks" in cli("train", root, "--out", folder, "--resume", "--masks=none").err


def test_a_new_run_resumes_with_its_reading_whatever_is_remembered_later(cli, tmp_path, tiny):
    root = write_tree(tmp_path / "data", colour_files({"train": 3, "val": 1}))
    cli("check", root, "--exclude=blue", "--remember")
    run = ("train", root, "-m", "vit", "--weights=random", "--out", root / "run", "--device=cpu", "--json")
    first = cli(*run)
    assert "--exclude=blue" in first.err
    cli("check", root, "--exclude=red", "--masks=none", "--remember")
    assert cli(*run, "--resume").json == first.json


@pytest.mark.parametrize(
    ("note", "shown"),
    [
        ("Too high: --group-by similar helps.", f"Too high: “Groups: look-alikes” helps. {WHERE}"),
        ("Else give --labels folders.", f"Else choose “Classes from: folders”. {WHERE}"),
        ("Give --labels a pattern.", f"Give “Classes from” a pattern. {WHERE}"),
        ("It learns from 9. --limit sets that.", "It learns from 9. “Most images” sets that."),
        ("With your 2 edits. --no-edits ignores them.", "With your 2 edits."),
        ("These are remembered. --no-remembered ignores them.", "These are remembered."),
        ("Run `vitscope train --size`, on a--size.png.", "Run `vitscope train --size`, on a--size.png."),
    ],
)
def test_a_banner_names_controls_and_not_flags(qtbot, note, shown):
    qtbot.addWidget(banner := Banner())
    banner.show_notes([note])
    assert banner.text.text() == shown
