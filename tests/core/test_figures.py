import re

import pytest
from PIL import Image

from support.files import SAMPLES
from vitscope import read_image
from vitscope.explain import grids

CAT = SAMPLES / "cat.jpg"


@pytest.fixture
def drawn(monkeypatch):
    strips = []
    monkeypatch.setattr(grids, "write_grid", lambda _, found, *__: strips.extend(found))
    return strips


@pytest.mark.parametrize(
    ("arguments", "titles", "last"),
    [
        (
            ["-m", "cnn", "--target", "tabby"],
            ["Grad-CAM", "Occlusion"],
            ("cnn", {"method": "occlusion", "target": 281}),
        ),
        (["-m", "cnn", "-m", "vit"], ["CNN", "VIT"], ("vit", {})),
        (
            ["-m", "other-vit", "--by", "layers", "--query", "200,90"],
            ["Layer 0", "Layer 1"],
            ("other-vit", {"query": (200, 90)}),
        ),
        (["-m", "other-vit", "--by", "heads"], ["Layer 1, head 0", "Layer 1, head 1"], ("other-vit", {"head": 1})),
    ],
)
def test_a_grid_has_the_maps_that_its_titles_name(cli, tiny, drawn, tmp_path, arguments, titles, last):
    assert cli("figure", CAT, SAMPLES / "coffee.jpg", *arguments, "--out", tmp_path / "f.png").status == 0
    assert [[panel.title for panel in strip.panels] for strip in drawn] == [titles, titles]
    expected = tiny(last[0]).explain(read_image(CAT), **last[1])
    assert drawn[0].panels[-1].heatmap.values == pytest.approx(expected.values, abs=1e-6)


def test_a_png_has_the_chosen_width_and_a_pdf_real_text(cli, tiny, tmp_path):
    for name in ("f.png", "f.pdf"):
        assert cli("figure", CAT, "-m", "vit", "--width", 12.7, "--dpi", 200, "--out", tmp_path / name).status == 0
    assert Image.open(tmp_path / "f.png").width == 1000
    pdf = (tmp_path / "f.pdf").read_bytes()
    assert re.search(rb"/MediaBox \[ 0 0 360 ", pdf)
    assert b"/FontFile2" in pdf and b"/ToUnicode" in pdf


def test_a_sweep_has_a_frame_for_each_layer(cli, tiny, tmp_path):
    assert cli("figure", CAT, "-m", "vit", "--query", "200,90", "--out", tmp_path / "f.gif").status == 0
    assert Image.open(tmp_path / "f.gif").n_frames == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--out", "f.svg"], "end the name"),
        (["--out", "f.png", "--width", "100", "--dpi", "1200"], "over 100 megapixels"),
        (["--out", "f.png", "--by", "heads", "--method", "rollout"], "has no heads"),
        (["--out", "f.gif", "-m", "cnn"], "one image and one model"),
    ],
)
def test_a_figure_that_cannot_be_made_says_why(cli, tiny, arguments, message):
    result = cli("figure", CAT, "-m", "vit", *arguments)
    assert result.status == 2 and message in result.err
