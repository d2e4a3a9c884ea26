import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog

from support.datasets import tile_files, write_tree
from support.files import SAMPLES
from support.window import Gate
from vitscope import read_image
from vitscope.catalog.classes import Label, known_labels, same_class
from vitscope.catalog.request import ModelRequest
from vitscope.explain import grids
from vitscope_app.window.workspaces.compare import on_image

CAT, COFFEE = SAMPLES / "cat.jpg", SAMPLES / "coffee.jpg"


@pytest.fixture
def compare(window, monkeypatch):
    monkeypatch.setattr(on_image, "SUGGESTED", ("vit", "other-vit", "cnn", "backbone"))
    window.open(CAT, COFFEE)
    page = window.shell.show_workspace("Compare").on_image
    window.settle()
    return page


def maps(compare):
    return [each.view.heatmap for each in compare.columns]


def test_without_a_photo_it_offers_the_samples(window, monkeypatch):
    monkeypatch.setattr(on_image, "SUGGESTED", ("vit", "other-vit"))
    page = window.shell.show_workspace("Compare").on_image
    window.click(page.samples[0])
    window.settle()
    assert all(each.isVisible() and each.inspection.forward_result for each in page.columns)


def test_it_takes_two_to_four_models_each_with_its_figures(window, compare, tiny):
    assert not compare.columns[0].remove.isEnabled()
    assert compare.columns[0].slot.loaded is window.session.model.loaded
    window.click(compare.add)
    window.click(compare.add)
    window.settle()
    assert not compare.add.isEnabled()
    assert [heatmap.method for heatmap in maps(compare)] == ["balanced-gradient"] * 2 + ["grad-cam", "attention"]
    cnn = compare.columns[2]
    assert cnn.bars.predictions[0].index == tiny("cnn").predict([read_image(CAT)]).argmax()
    assert all(word in cnn.facts[1].text() for word in ("params", "GMACs", "ms here"))
    window.click(cnn.remove)
    assert [each.slot.title for each in compare.columns] == ["VIT", "OTHER-VIT", "BACKBONE"]
    assert len(compare.filmstrip.in_view()) == 2


def test_it_says_what_else_differs_and_levels_the_method(window, compare):
    compare.columns[1].slot.choose(ModelRequest("cnn"))
    window.settle()
    assert "differ in the heatmap method" in compare.differences.text.text()
    window.click(compare.differences.button)
    window.settle()
    assert [heatmap.method for heatmap in maps(compare)] == ["grad-cam"] * 2
    assert not compare.differences.button.isVisible()


def test_unknown_classes_get_a_probe_on_each_model_with_the_same_folds(window, compare, tmp_path, home):
    compare.columns[1].slot.choose(ModelRequest("cnn"))
    workspace = window.open_in("Compare", write_tree(tmp_path / "tiles", tile_files(10, 3)))
    workspace.tabs.setCurrentWidget(page := workspace.on_dataset)
    window.settle()
    assert page.banner.button.text() == "Train a probe on each"
    window.click(page.banner.button)
    window.settle()
    first, second = ((home / "runs" / each.slot.request.name / "splits.csv").read_text() for each in page.choosers)
    assert first == second
    assert [each.title for each in page.chart.entries] == ["VIT probe", "CNN probe"]
    assert (sorted(page.recall.keys), len(page.pairs), page.chart.isVisible()) == (["a", "b"], 1, True)
    assert "Balanced" in page.table.file_header
    page.choosers[1].slot.choose(page.choosers[0].slot.request)
    window.settle()
    assert (len(page.chart.entries), page.chart.isVisible()) == (2, False)


def test_one_pointer_and_one_zoom_serve_all(window, compare, tiny):
    first, second = (each.view for each in compare.columns)
    window.view = first
    window.hover(200, 100)
    expected = tiny("other-vit").explain(read_image(CAT), layer=0, query=(200, 100))
    assert second.heatmap.values == pytest.approx(expected.values, abs=1e-6)
    window.click(first, window.point(300, 200))
    window.hover(100, 40)
    compare.layer.setValue(100)
    assert [heatmap.query_box.contains(300, 200) for heatmap in maps(compare)] == [True, True]
    assert "layer 3" in first.heatmap.title and "layer 1" in second.heatmap.title
    window.qtbot.keyClick(second, Qt.Key.Key_Escape)
    window.hover(2, 2)
    assert first.heatmap.target is not None
    before = second.from_image(10, 10).toTuple()
    first.zoom_by(3, first.from_image(100, 100))
    assert before != second.from_image(10, 10).toTuple() == pytest.approx(first.from_image(10, 10).toTuple(), abs=3)


def test_one_class_is_explained_in_all_that_have_it(window, compare):
    window.click(compare.add)
    compare.columns[2].slot.choose(ModelRequest("cct_2_3x2", "random", "cifar10"))
    window.settle()
    window.qtbot.keyClicks(compare.search, "tabby\r")
    window.until(lambda: [heatmap and heatmap.target for heatmap in maps(compare)] == [281, 281, None])
    assert "no class that means “tabby”" in compare.columns[2].title.text()
    window.click(compare.own_classes)
    window.settle()
    assert [heatmap.target for heatmap in maps(compare)] == [each.bars.predictions[0].index for each in compare.columns]


def test_one_model_is_shown_under_several_methods_from_one_copy(window, compare):
    window.click(compare.methods)
    window.settle()
    assert [heatmap.method for heatmap in maps(compare)] == [
        "balanced-gradient",
        "grad-cam",
        "grad-attention",
        "occlusion",
    ]
    assert len({each.inspection.analysis for each in compare.columns}) == 1


def test_a_new_image_mid_job_leaves_no_stale_column_and_a_hidden_one_rests(window, compare):
    gate = Gate(compare.columns[1].slot.loaded.model.network)
    window.session.images.select(1)
    window.until(gate.reached.is_set)
    window.session.images.select(0)
    gate.open()
    window.settle()
    assert {heatmap.image_size for heatmap in maps(compare)} == {read_image(CAT).size}
    window.shell.show_workspace("Inspect")
    passes = gate.passes
    window.session.images.select(1)
    window.until(lambda: window.view.heatmap)
    window.settle()
    assert gate.passes == passes


def test_classes_match_by_meaning_and_never_by_number():
    imagenet = known_labels("imagenet")
    assert same_class(Label("Tabby_Cat"), imagenet) == 281
    assert same_class(imagenet[134], imagenet[100:]) == 34
    assert same_class(Label("crane"), imagenet) is None
    assert same_class(Label("class 3"), [Label(f"class {index}") for index in range(5)]) is None


def test_the_saved_grid_shows_what_the_screen_does(window, compare, monkeypatch, tmp_path):
    strips = []
    monkeypatch.setattr(grids, "write_grid", lambda _, found, *__: strips.extend(found))
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "f.pdf"), ""))

    def saved():
        window.settle()
        compare.open_figure_dialog().save.click()
        window.settle()
        return [panel.heatmap and panel.heatmap.title for panel in strips[-1].panels]

    compare.columns[0].view.clicked.emit((200, 100))
    assert saved() == [heatmap.title for heatmap in maps(compare)]
    compare.columns[1].slot.choose(ModelRequest("cct_2_3x2", "random", "cifar10"))
    window.settle()
    compare.columns[1].bars.chosen.emit(6)
    assert saved() == [None, "Evidence for “frog” · Balanced gradient"]
