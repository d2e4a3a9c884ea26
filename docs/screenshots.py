"""Redraw the pictures in docs/images from the real window, with real weights and the sample photos.

xvfb-run -a -s "-screen 0 1440x900x24" .venv/bin/python docs/screenshots.py
"""

import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "benchmarks"))

from PySide6.QtWidgets import QWidget

from harness import SAMPLES, real_window, settle
from vitscope.explain.grid_spec import GridSpec
from vitscope.explain.grids import make_figure
from vitscope.progress import finish
from vitscope_app.window.theme import apply_theme

IMAGES = Path(__file__).parent / "images"
EYE = (172, 114)


def main() -> None:
    bricks, cat, coffee, photographer = SAMPLES
    with real_window([cat, coffee, photographer, bricks]) as shell:
        inspect, images = shell.inspect, shell.session.images

        def save(name: str, widget: QWidget = shell) -> None:
            settle(shell)
            widget.grab().save(str(IMAGES / f"{name}.png"))

        def go_to(image: int, tab: int) -> None:
            images.select(image)
            inspect.tabs.setCurrentIndex(tab)
            inspect.inspection.choose_method("auto")
            settle(shell)

        apply_theme("dark")
        inspect.inspection.pin(EYE)
        save("inspect")
        apply_theme("light")
        for tab, name in ((1, "lesson"), (2, "depth")):
            inspect.tabs.setCurrentIndex(tab)
            save(name, inspect.board)
        go_to(2, 3)
        inspect.tool.test.click()
        save("trust", inspect.board)
        go_to(1, 4)
        for x in range(240, 350, 10):
            inspect.stage.view.painted.emit((x, 140, 50))
        save("what-if", inspect.board)

        go_to(0, 0)
        compare = shell.show_workspace("Compare").on_image
        compare.add_suggested()
        settle(shell)
        compare.columns[0].view.clicked.emit(EYE)
        save("compare")
        shell.show_workspace("Models").catalogue.table.select("swin_tiny_patch4_window7_224")
        save("models")
        model = shell.session.model.loaded.model
    finish(make_figure([model], [coffee, photographer], GridSpec(width_cm=20, dpi=160), IMAGES / "grid.png"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["VITSCOPE_HOME"]:
        main()
