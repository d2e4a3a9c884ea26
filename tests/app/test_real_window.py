"""The program as a user meets it: its own process, a real X server, real weights and a real pointer."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import ImageGrab

from support.display import has_virtual_display, virtual_display
from support.files import SAMPLES
from support.models import real_model


@pytest.mark.skipif(not has_virtual_display(), reason="needs Xvfb and xdotool")
def test_the_heatmap_appears_follows_the_pointer_and_the_program_quits_cleanly(qtbot):
    real_model("vit_base_patch16_224")
    with virtual_display() as environment:

        def xdotool(*words):
            subprocess.run(["xdotool", *map(str, words)], env=environment, check=True)

        def heat_is_near(x, y):
            """The photo is grey, so anything yellow is the top of the colour scale."""
            pixels = np.asarray(ImageGrab.grab((200, 120, 750, 590), xdisplay=environment["DISPLAY"])).astype(int)
            hot = np.argwhere((pixels[..., 1] - pixels[..., 2] > 60) & (pixels[..., 1] > 130))
            return len(hot) > 200 and bool(np.abs(np.median(hot, axis=0) - (y - 120, x - 200)).max() < 70)

        xdotool("mousemove", 700, 5)
        command = [sys.executable, "-m", "vitscope_app", SAMPLES / "photographer.jpg"]
        with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as program:
            try:
                qtbot.waitUntil(lambda: heat_is_near(540, 510), timeout=120_000)  # the tripod
                xdotool("mousemove", 330, 380)
                qtbot.waitUntil(lambda: heat_is_near(330, 380), timeout=30_000)  # the coat
                xdotool("search", "--name", "photographer", "windowfocus", "--sync")
                xdotool("key", "ctrl+q")
                assert program.wait(60) == 0
                assert "Traceback" not in program.stderr.read()
            finally:
                program.kill()
