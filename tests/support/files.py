import os
from pathlib import Path

import pytest

from vitscope_resources import ROOT

CHECKOUT = Path(__file__).parents[2]
SAMPLES = ROOT / "samples"
DATA = Path(os.environ.get("VITSCOPE_TEST_DATA") or CHECKOUT.parent / "shared" / "data")
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the third-party test data is absent: see docs/developing.md")


def save_sideways(image, path):
    """As a phone does: the pixels lie on their side, and a tag says how to turn them."""
    from PIL import Image

    exif = Image.Exif()
    exif[0x0112] = 6
    image.transpose(Image.Transpose.ROTATE_90).save(path, exif=exif, quality=98)
    return path
