import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from timm.data import create_transform

from support.files import SAMPLES
from vitscope import read_image
from vitscope.catalog.entries import Preprocessing
from vitscope.models.preprocessing import prepare


@pytest.mark.parametrize("size", [(451, 300), (300, 451), (90, 60), (1000, 333)])
@pytest.mark.parametrize("recipe", [Preprocessing(), Preprocessing(256, "squash", 0.95, "bilinear")])
def test_the_input_is_timms(size, recipe):
    image = read_image(SAMPLES / "cat.jpg").resize(size)
    reference = create_transform(
        recipe.size,
        interpolation=recipe.interpolation,
        crop_pct=recipe.crop_fraction,
        crop_mode="squash" if recipe.fit == "squash" else "center",
    )
    grey_levels = np.abs(prepare(image, recipe).pixels - reference(image).numpy()) * 0.224 * 255
    assert grey_levels.max() < 2.1  # a resize rounds once for each axis
    assert grey_levels.mean() < 0.25  # a crop that is one pixel off gives several levels


@given(st.integers(1, 3000), st.integers(1, 300), st.floats(0.7, 1.0))
def test_the_box_is_a_centred_part_of_any_image(width, height, fraction):
    prepared = prepare(Image.new("RGB", (width, height)), Preprocessing(32, crop_fraction=fraction))
    box = prepared.box
    assert prepared.pixels.shape == (3, 32, 32)
    assert min(box.left, box.top, width - box.right, height - box.bottom) > -1e-6
    assert box.centre == pytest.approx((width / 2, height / 2), abs=box.width / 32)
