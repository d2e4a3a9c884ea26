import os
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from support.files import DATA, SAMPLES, needs_data, save_sideways
from vitscope import read_image
from vitscope.data import folders, images
from vitscope.errors import ImageError, VitscopeError
from vitscope.progress import finish

AWKWARD = sorted(path for path in (DATA / "awkward").rglob("*") if path.is_file())


def difference(a, b):
    return np.abs(np.asarray(a, float) - np.asarray(b, float)).mean()


def reread(image, path, **options):
    image.save(path, **options)
    return read_image(path)


@needs_data
def test_every_awkward_file_opens_as_rgb():
    assert len(AWKWARD) > 20
    for path in AWKWARD:
        image = read_image(path)
        assert image.mode == "RGB", path
        assert np.ptp(np.asarray(image)) > 30 or max(image.size) < 10, path


@needs_data
def test_all_eight_orientations_show_one_scene():
    scenes = [read_image(path) for path in AWKWARD if path.name.startswith("Landscape_")]
    assert len(scenes) == 8
    assert scenes[0].width > scenes[0].height
    assert max(difference(scene, scenes[0]) for scene in scenes) < 5
    assert difference(scenes[0].rotate(180), scenes[0]) > 25


def test_a_sideways_photo_is_upright(tmp_path):
    cat = read_image(SAMPLES / "cat.jpg")
    assert difference(read_image(save_sideways(cat, tmp_path / "phone.JPG")), cat) < 2


def test_sixteen_bits_are_scaled_and_dim_ones_stretched(tmp_path):
    full = reread(Image.fromarray(np.array([[0, 32896, 65535]], np.uint16)), tmp_path / "full.png")
    dim = reread(Image.fromarray(np.array([[291, 492, 694]], np.uint16)), tmp_path / "dim.tif")
    assert np.asarray(full)[0, :, 0].tolist() == [0, 128, 255]
    assert np.asarray(dim)[0, :, 0].tolist() == [0, 127, 255]
    assert "note" not in full.info
    assert "291 to 694" in dim.info["note"]


def test_floats_span_zero_to_one(tmp_path):
    image = reread(Image.fromarray(np.array([[0, 0.2, 1, np.nan]], np.float32)), tmp_path / "float.tif")
    assert np.asarray(image)[0, :, 0].tolist() == [0, 51, 255, 0]


@pytest.mark.parametrize(
    ("mode", "colour", "options"),
    [("RGBA", (255, 0, 0, 0), {}), ("LA", (0, 0), {}), ("P", 0, {"transparency": 0}), ("L", 7, {"transparency": 7})],
)
def test_transparent_pixels_are_white(tmp_path, mode, colour, options):
    assert reread(Image.new(mode, (2, 2), colour), tmp_path / "clear.png", **options).getpixel((0, 0)) == (255,) * 3


def test_the_content_decides_the_format(tmp_path):
    image = reread(Image.new("RGB", (3, 2), (1, 2, 3)), tmp_path / "really-a-png.jpg", format="PNG")
    assert image.getpixel((0, 0)) == (1, 2, 3)


def png_header(width, height):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)) + chunk(b"IDAT")
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"a,b\n1,2\n", "not an image"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not an image"),
        ((SAMPLES / "cat.jpg").read_bytes()[:9000], "truncated"),
        (png_header(16000, 16000), "250 megapixels"),
        (png_header(60000, 60000), "250 megapixels"),
        (png_header(16000, 12500), "truncated"),  # a phone's 200 megapixels are within the limit
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_a_bad_file_is_named_with_its_cause(tmp_path, content, cause):
    (tmp_path / "bad.jpg").write_bytes(content)
    with pytest.raises(ImageError, match=f"bad.jpg: .*{cause}"):
        read_image(tmp_path / "bad.jpg")


def test_what_is_no_file_is_named(tmp_path):
    with pytest.raises(ImageError, match=r"gone.png: there is no such file"):
        read_image(tmp_path / "gone.png")
    with pytest.raises(ImageError, match="a folder"):
        read_image(tmp_path)


def test_heic_without_its_extra_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "_register_heic", lambda: False)
    (tmp_path / "phone.heic").write_bytes(b"\0\0\0\x18ftypheic" + bytes(100))
    with pytest.raises(ImageError, match=r"phone.heic: .*extra 'heic'"):
        read_image(tmp_path / "phone.heic")


def test_folders_give_their_images_in_natural_order(tmp_path):
    for name in ("b10.JPG", "b9.png", "._b9.png", "notes.txt", "sub/a.webp", "__MACOSX/c.jpg", "empty/x.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    if os.name != "nt":
        (tmp_path / "sub" / "loop").symlink_to(tmp_path)
    found = finish(folders.find_images([tmp_path, tmp_path / "empty"]))
    assert [path.name for path in found.paths] == ["b9.png", "b10.JPG", "a.webp"]
    assert list(found.problems) == [tmp_path / "empty"]


def test_too_many_images_are_refused(monkeypatch):
    monkeypatch.setattr(folders, "MAX_IMAGES", 3)
    with pytest.raises(VitscopeError, match="limit of 3"):
        finish(folders.find_images([SAMPLES]))
