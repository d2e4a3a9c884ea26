"""Datasets with boxes, as their tools save them, and their edits."""

import json
import re

import numpy as np
import pytest
from PIL import Image

from support.boxes import SCENES, SIZE, coco_content, draw_scene, write_coco, write_voc, write_yolo
from support.datasets import opened
from support.files import DATA, needs_data
from vitscope import workflows
from vitscope.data.boxes import BoxKind, turned
from vitscope.data.dataset import DataRequest
from vitscope.data.edits.steps import NamedBox
from vitscope.errors import DatasetError
from vitscope.progress import finish
from vitscope.workflows.options import OpenEditorOptions


def scenes_of(dataset):
    found = {}
    for image, own in dataset.boxes.items():
        corners = (own.corners * np.tile(SIZE, 2)).round().astype(int).tolist()
        name = dataset.names[image].rpartition("/")[2].partition(".")[0]
        found[name] = [(dataset.classes[number], *box) for number, box in zip(own.classes, corners, strict=True)]
    return found


@pytest.mark.parametrize("write", [write_coco, write_voc, write_yolo])
def test_each_format_gives_the_same_boxes_and_keeps_an_empty_image(write, tmp_path):
    assert scenes_of(opened(write(tmp_path / "data"))) == SCENES


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "\n" + text.replace(" ", "\t") + "\n\n",
        lambda text: text.replace(" ", ", "),
    ],
)
def test_yolos_files_as_people_save_them(retype, tmp_path):
    for path in (write_yolo(tmp_path / "data") / "labels").iterdir():
        path.write_bytes(retype(path.read_text()).encode())
    assert scenes_of(opened(tmp_path / "data")) == SCENES


def test_crowds_are_kept_apart_and_a_box_of_no_size_is_named(tmp_path):
    content = coco_content(SCENES)
    content["annotations"][0]["iscrowd"] = 1
    content["annotations"][2]["bbox"][2] = 0
    (write_coco(tmp_path / "data") / "annotations/instances.json").write_text(json.dumps(content))
    dataset = opened(tmp_path / "data")
    assert dataset.boxes[0].kinds.tolist() == [BoxKind.CROWD, BoxKind.PLAIN]
    assert len(dataset.boxes[1]) == 0
    assert any("without width or height" in note and "b.png" in note for note in dataset.notes)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_boxes_turn_with_the_pixels(orientation, tmp_path):
    exif, stored = Image.Exif(), draw_scene(SCENES["b"])
    exif[0x0112] = orientation
    stored.save(tmp_path / "b.jpg", exif=exif, quality=98, subsampling=0)
    upright = opened(tmp_path).read(0)
    rows, columns = np.nonzero(np.asarray(upright)[..., 2] > 150)
    corners = turned(np.array([SCENES["b"][0][1:]]) / np.tile(SIZE, 2), orientation)[0] * np.tile(upright.size, 2)
    assert corners == pytest.approx([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])


@pytest.mark.parametrize("drawn_on", ["upright", "stored"])
def test_the_size_in_the_file_tells_how_a_rotated_photo_was_annotated(drawn_on, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    draw_scene(SCENES["b"]).transpose(Image.Transpose.ROTATE_90).save(tmp_path / "b.jpg", exif=exif)
    scene, size = (SCENES["b"], SIZE) if drawn_on == "upright" else ([("square", 30, 62, 58, 92)], SIZE[::-1])
    (tmp_path / "boxes.json").write_text(json.dumps(coco_content({"b": scene}, size, "jpg")))
    assert scenes_of(opened(tmp_path)) == {"b": SCENES["b"]}


@pytest.mark.parametrize(
    ("write", "name", "content"),
    [(write_yolo, "labels/a.txt", "0 0.5 0.5 wide 0.2"), (write_voc, "Annotations/a.xml", "<annotation><object>")],
)
def test_a_damaged_file_is_named(write, name, content, tmp_path):
    (write(tmp_path / "data") / name).write_text(content)
    try:
        dataset = opened(tmp_path / "data")
    except DatasetError as error:
        said = str(error)
    else:
        said = " ".join(dataset.notes)
        assert "a" not in scenes_of(dataset)  # or it would count as showing nothing
    assert name.rpartition("/")[2] in said


def test_drawn_boxes_are_saved_undone_and_exported(cli, tmp_path):
    data = write_voc(tmp_path / "data")
    editor = finish(workflows.run(OpenEditorOptions(DataRequest(str(data)))))
    finish(editor.set_boxes(2, [NamedBox("star", 0.25, 0.25, 0.5, 0.75)]))
    finish(editor.set_boxes(0, []))
    finish(editor.undo())
    wanted = SCENES | {"c": [("star", 24, 16, 48, 48)]}
    assert scenes_of(finish(workflows.run(OpenEditorOptions(DataRequest(str(data))))).edited.dataset) == wanted
    assert cli("edits", data, "--out", tmp_path / "boxes.json").status == 0
    (data / "JPEGImages").rename((copy := tmp_path / "copy", copy.mkdir())[0] / "JPEGImages")
    (tmp_path / "boxes.json").rename(copy / "boxes.json")
    assert scenes_of(opened(copy)) == wanted


@needs_data
def test_real_datasets():
    cells, coco, walkers = (opened(DATA / f"{name}.zip") for name in ("cells", "coco", "walkers"))
    assert (cells.classes, len(cells.labelled("train")), len(cells.labelled("test"))) == (
        ("Platelets", "RBC", "WBC"),
        130,
        50,
    )
    assert (len(coco.boxes), len(coco.classes)) == (50, 80)
    assert walkers.has_tracks


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: f"// exported\n{text}", "damaged"),
        (lambda text: f"```json\n{text}\n```", "damaged"),
        (lambda text: re.sub(r'"name": "\w+"', '"name": null', text), "has no name"),
        (lambda text: re.sub(r'"width": \d+', '"width": Infinity', text), "not finite"),
        (lambda text: "", "is empty"),
        (lambda text: "\n", "is empty"),
    ],
)
def test_a_spoilt_coco_file_is_refused_by_name(spoil, cause, tmp_path):
    (write_coco(tmp_path / "data") / "annotations/instances.json").write_text(spoil(json.dumps(coco_content(SCENES))))
    with pytest.raises(DatasetError, match=f"instances.json.*{cause}"):
        opened(tmp_path / "data")
