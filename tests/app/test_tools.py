"""The views beside the photo in Inspect."""

import shlex

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import QPointF, Qt
from PySide6.QtWidgets import QApplication, QFileDialog

from support.files import SAMPLES
from support.models import catalogue_sweep
from support.window import Gate
from vitscope import read_image
from vitscope.explain import abilities, analysis

CAT, COFFEE = SAMPLES / "cat.jpg", SAMPLES / "coffee.jpg"


def open_tool(window, title):
    tabs = window.inspect.tabs
    index = next(index for index in range(tabs.count()) if tabs.tabText(index) == title)
    window.click(tabs, tabs.tabRect(index).center())
    window.settle()
    return window.inspect.tool


def texts(table, column):
    return [table.model().index(row, column).data() for row in range(table.model().rowCount())]


def test_the_lesson_follows_the_pin_and_its_matrix_is_linked_to_the_photo(window, tiny):
    window.open(CAT)
    window.click(window.view, window.point(200, 100))
    tool = open_tool(window, "How attention works")
    expected = tiny().explain(read_image(CAT), layer=1, head=0, query=(200, 100), hide_sinks=False).values
    assert f"softmax {expected.max():.3g}" in tool.arithmetic.text()
    *terms, (_, output) = tool.sum.rows
    assert sum(vector for _, vector in terms) == pytest.approx(output, abs=1e-5)
    window.click(tool.matrix, tool.matrix.cell(1 + 6 * 8 + 2, 30).center().toPoint())
    assert "row 6, column 2" in window.stage.title.text()
    assert tool.vectors.rows[0][0] == "query of (6, 2)"
    window.click(window.panel.heads, window.panel.heads.cells()[3].center())
    window.until(lambda: tool.trace and tool.trace.head == 2)


def test_after_the_lesson_the_heatmap_is_as_it_was_but_for_what_the_user_chose(window):
    window.open(CAT)
    tabs, before = window.shell.inspect.tabs, window.inspection.map_options
    open_tool(window, "How attention works")
    assert window.inspection.map_options.pinned and window.inspection.head == 0
    tabs.setCurrentIndex(0)
    assert window.inspection.map_options == before
    open_tool(window, "How attention works")
    window.inspection.pin((120, 60))
    window.inspection.choose_head(2)
    chosen = window.inspection.map_options
    tabs.setCurrentIndex(0)
    assert window.inspection.map_options == chosen


def test_the_depth_views_and_the_slider_move_each_other(window):
    window.open(CAT)
    tool = open_tool(window, "Through the depth")
    tool.chart.grab()
    dot = tool.chart.getViewBox().mapViewToScene(QPointF(3, tool.measured.distance[3].max()))
    window.click(tool.chart.viewport(), tool.chart.mapFromScene(dot))
    assert window.panel.layer.value() == 3
    assert tool.measured.distance[3][window.inspection.head] == pytest.approx(tool.measured.distance[3].max(), rel=0.05)
    tool.view.setCurrentText("Patch features as colours")
    before = tool.picture.picture
    window.panel.layer.setValue(0)
    assert tool.picture.picture != before
    tool.view.setCurrentText("Tokens that survive")
    assert "drops no tokens" in tool.missing.text()


def test_a_heatmap_is_tested_and_the_methods_ranked(window, cli):
    window.open(CAT, COFFEE)
    tool = open_tool(window, "Trust")
    window.click(tool.test)
    window.settle()
    assert [line.name() for line in tool.chart.listDataItems()] == ["Coldest first", "Random order", "Hottest first"]
    assert len(tool.chart.listDataItems()[0].yData) == 6
    tool.sample.setCurrentIndex(1)
    window.click(tool.rank)
    window.settle()
    expected = cli("rank", CAT, COFFEE, "-m", "vit", "--json").json
    assert tool.table.keys == [row["method"] for row in expected]
    assert len(expected) == 7
    assert expected[0]["images"] == 2


def test_a_test_under_way_is_never_shown_for_another_image(window):
    window.open(CAT, COFFEE)
    tool = open_tool(window, "Trust")
    gate = Gate(window.session.model.loaded.model.network)
    window.click(tool.test)
    window.until(gate.reached.is_set)
    window.session.images.select(1)
    gate.open()
    window.settle()
    assert not tool.chart.listDataItems()


def test_paint_and_a_silenced_head_change_the_prediction_and_can_be_undone(window):
    window.open(CAT)
    tool, plain = open_tool(window, "What if"), window.inspection.forward_result.probabilities
    window.qtbot.mousePress(window.view, Qt.MouseButton.LeftButton, pos=window.point(120, 150))
    window.qtbot.mouseMove(window.view, window.point(330, 150))
    window.qtbot.mouseRelease(window.view, Qt.MouseButton.LeftButton, pos=window.point(330, 150))
    window.settle()
    assert texts(tool.table, 1) != texts(tool.table, 2)
    assert window.inspection.map_options.pinned is None
    window.click(tool.undo)
    window.settle()
    assert tool.probabilities == pytest.approx(plain, abs=1e-6)
    assert not tool.switch.isEnabled()
    window.click(window.panel.heads, window.panel.heads.cells()[2].center())
    window.click(tool.switch)
    window.settle()
    assert np.abs(tool.probabilities - plain).max() > 1e-5
    open_tool(window, "Heatmap")
    assert window.view.heatmap and not window.view.brush


@pytest.mark.parametrize(
    ("model", "title", "reason"),
    [
        ("cnn", "How attention works", "no attention"),
        ("cnn", "Through the depth", "no attention"),
        ("backbone", "Trust", "no classifier"),
        ("backbone", "What if", "no classifier"),
    ],
)
def test_a_tool_that_does_not_apply_says_why(open_window, tiny, model, title, reason):
    window = open_window(model)
    window.open(CAT)
    tool = open_tool(window, title)
    assert tool.reason.isVisible() and reason in tool.reason.text()


def test_over_the_budget_the_heads_arrive_when_the_layer_is_chosen(open_window, tiny, monkeypatch):
    for module in (abilities, analysis):
        monkeypatch.setattr(module, "BUDGET", 150_000)
    window = open_window()
    window.open(CAT)
    window.panel.layer.setValue(3)
    assert "layer 3" in window.stage.title.text()
    window.until(lambda: len(window.panel.heads.pictures) == 4)


QUICK = {"swin_tiny_patch4_window7_224", "cct_2_3x2", "vt_r18"}


@pytest.mark.parametrize("entry", [each for each in catalogue_sweep(QUICK) if each.values[0].macs < 5e9])
def test_every_view_works_in_every_family(open_window, entry):
    window = open_window(entry.id, "random")
    problems = []
    window.session.problem.connect(problems.append)
    window.open(CAT)
    assert window.view.heatmap and window.panel.bars.count() == (5 if entry.has_classes else 0)
    if window.inspection.forward_result.attention is None:
        return
    window.hover(200, 100)
    assert window.view.heatmap.query_box.contains(200, 100)
    assert ("blue line" in window.stage.hint.text()) == (
        window.view.heatmap.reach is not None and window.view.heatmap.reach.any()
    )
    for title in ("How attention works", "Through the depth"):
        tool = open_tool(window, title)
        for layer in (0, 1, window.panel.layer.maximum()):
            window.panel.layer.setValue(layer)
            window.settle()
            for view in range(tool.view.count() if "depth" in title else 1):
                if "depth" in title:
                    tool.view.setCurrentIndex(view)
                window.shell.grab()
    assert not problems


def test_the_figure_dialog_and_its_command_make_the_same_figure(window, cli, tmp_path, monkeypatch):
    window.open(CAT, COFFEE)
    window.click(window.view, window.point(200, 100))
    dialog = window.inspect.open_figure_dialog()
    dialog.kind.setCurrentIndex(dialog.kind.findData("heads"))
    dialog.images.setValue(2)
    dialog.dpi.setValue(100)
    window.click(dialog.copy)
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "a.png"), ""))
    window.click(dialog.save)
    window.settle()
    assert cli(*shlex.split(QApplication.clipboard().text())[1:], "--out", tmp_path / "b.png").status == 0
    assert np.array_equal(*(np.asarray(Image.open(tmp_path / name)) for name in ("a.png", "b.png")))


def test_no_tab_widens_the_window(window):
    window.open(CAT)
    for title in ("How attention works", "Heatmap", "Trust", "What if", "Through the depth", "Heatmap"):
        open_tool(window, title)
        assert window.shell.size().toTuple() == (1280, 720)
        assert window.shell.minimumSizeHint().width() < 1000


def test_the_curves_go_when_another_class_is_explained(window):
    window.open(CAT)
    tool = open_tool(window, "Trust")
    window.click(tool.test)
    window.settle()
    window.hover(200, 100)
    assert tool.chart.listDataItems()
    window.inspection.explain_class(5)
    assert not tool.chart.listDataItems()


def test_without_a_class_token_the_lesson_and_the_photo_show_the_same_patch(open_window):
    window = open_window("cct_2_3x2", "random")
    window.open(COFFEE)
    tool = open_tool(window, "How attention works")
    window.open(CAT)
    assert tool.vectors.rows[0][0] == "query of (4, 4)"
    assert "row 4, column 4" in window.stage.title.text()
