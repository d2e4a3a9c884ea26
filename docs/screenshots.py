"""Redraw the pictures in docs/images from the real window, with real weights and the sample photos.

xvfb-run -a -s "-screen 0 1440x900x24" .venv/bin/python docs/screenshots.py
"""

import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "benchmarks"))

from harness import SAMPLES, real_window, settle
from vitscope_app.window.shell import Shell
from vitscope_app.window.theme import apply_theme

IMAGES = Path(__file__).parent / "images"


def save(shell: Shell, name: str) -> None:
    settle(shell)
    shell.grab().save(str(IMAGES / f"{name}.png"))


def main() -> None:
    bricks, cat, coffee, photographer = SAMPLES
    with real_window([cat, coffee, photographer, bricks]) as shell:
        apply_theme("dark")
        width, height = shell.inspect.inspection.photo.image.size
        shell.inspect.inspection.pin((0.38 * width, 0.38 * height))
        save(shell, "inspect")
        apply_theme("light")
        shell.session.images.select(2)
        save(shell, "evidence")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["VITSCOPE_HOME"]:
        main()
