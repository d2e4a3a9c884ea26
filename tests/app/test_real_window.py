"""The program as a user meets it: its own process, a real X server, real weights and a real pointer."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import ImageGrab

from support.display import has_virtual_display, virtual_display
from support.files import SAMPLES
from support.models import real_model

PHOTO = SAMPLES / "photographer.jpg"


@pytest.mark.skipif(not has_virtual_display(), reason="needs Xvfb and xdotool")
def test_the_heatmap_appears_follows_the_pointer_and_the_program_quits_cleanly(qtbot, open_window, tmp_path):
    real_model("vit_base_patch16_224")
    twin = open_window("resnet18", "random")  # tells where the photo lies in a window of this size
    twin.shell.resize(1280, 800)
    twin.open(PHOTO)
    left, top, right, bottom = (
        value for corner in ((0, 0), (512, 512)) for value in twin.view.mapTo(twin.shell, twin.point(*corner)).toTuple()
    )
    tripod, coat = (
        (round(left + x * (right - left)), round(top + y * (bottom - top))) for x, y in ((0.6, 0.8), (0.25, 0.55))
    )
    with virtual_display() as environment:

        def xdotool(*words):
            subprocess.run(["xdotool", *map(str, words)], env=environment, check=True)

        def heat_is_near(x, y):
            """The photo is grey, so anything yellow is the top of the colour scale."""
            pixels = np.asarray(ImageGrab.grab((left, top, right, bottom), xdisplay=environment["DISPLAY"])).astype(int)
            hot = np.argwhere((pixels[..., 1] - pixels[..., 2] > 60) & (pixels[..., 1] > 130))
            return len(hot) > 200 and bool(np.abs(np.median(hot, axis=0) - (y - top, x - left)).max() < 70)

        def is_grey():
            pixels = np.asarray(ImageGrab.grab((left, top, right, bottom), xdisplay=environment["DISPLAY"]))
            return bool(np.ptp(pixels, axis=2).max() < 10 and pixels.std() > 30)

        environment["VITSCOPE_HOME"] = str(tmp_path / "own")  # or it would start with the twin's model
        xdotool("mousemove", 700, 5)
        command = [sys.executable, "-m", "vitscope_app", PHOTO]
        with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as program:
            try:
                qtbot.waitUntil(is_grey, timeout=120_000)  # the samples of the empty window are yellow too
                qtbot.waitUntil(lambda: heat_is_near(*tripod), timeout=120_000)
                xdotool("mousemove", *coat)
                qtbot.waitUntil(lambda: heat_is_near(*coat), timeout=30_000)
                xdotool("search", "--name", "photographer", "windowfocus", "--sync")
                xdotool("key", "ctrl+q")
                assert program.wait(60) == 0
                assert "Traceback" not in program.stderr.read()
            finally:
                program.kill()
