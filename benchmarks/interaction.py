"""From a hover, a layer or a head to the repainted window, beside one frame of 16 ms."""

import sys
from collections.abc import Callable

from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QApplication

from harness import SAMPLES, heading, milliseconds, percentile, real_window, report
from vitscope.catalog.listing import DEFAULT_MODEL

CHANGES = 300


def main(model: str = DEFAULT_MODEL) -> None:
    with real_window(SAMPLES, model) as shell:
        view, panel = shell.inspect.stage.view, shell.inspect.panel
        passes = []
        shell.session.model.loaded.model.network.register_forward_pre_hook(lambda *_: passes.append(1))

        def hover(step: int) -> None:
            where = view.from_image(*view.heatmap.box.cell((7, 7), step // 7 % 7, step % 7).centre)
            none = Qt.MouseButton.NoButton
            event = QMouseEvent(QEvent.Type.MouseMove, where, where, none, none, Qt.KeyboardModifier.NoModifier)
            QApplication.sendEvent(view, event)

        def repaint_after(change: Callable[[int], None], step: int) -> None:
            before = view.heatmap
            change(step)
            QApplication.processEvents()
            assert view.heatmap is not before

        changes = {
            "hover": hover,
            "layer": lambda step: panel.layer.setValue(step % (panel.layer.maximum() + 1)),
            "head": lambda step: panel.heads.chosen.emit(step % (len(panel.heads.pictures) - 1)),
        }
        for name, change in changes.items():
            times = [milliseconds(repaint_after, change, step) for step in range(CHANGES)]
            what = f"{name} (median {percentile(times, 50):.1f} ms), 99th percentile of {CHANGES}"
            report(what, percentile(times, 99), "a frame", 16, "ms", limit=1)
        print(f"  forward passes meanwhile: {len(passes)}")


if __name__ == "__main__":
    heading(__doc__)
    main(*sys.argv[1:])
