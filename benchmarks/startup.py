"""From starting the process to the window's first paint, beside a bare PySide6 and pyqtgraph window."""

import statistics
import subprocess
import sys

from harness import heading, milliseconds, report

ROUNDS = 15
EXIT_ONCE_PAINTED = """
import os
from PySide6.QtCore import QEvent, QObject, QTimer
from PySide6.QtWidgets import QApplication, QMainWindow, QWidget
class Watcher(QObject):
    def eventFilter(self, watched, event):
        if event.type() == QEvent.Type.Paint:
            QTimer.singleShot(0, lambda: os._exit(0))
        return False
def show(window):
    QWidget.show(window)
    QApplication.instance().installEventFilter(Watcher(window))
QMainWindow.show = show
"""
BARE = """
import pyqtgraph
application, window = QApplication([]), QMainWindow()
window.setCentralWidget(pyqtgraph.PlotWidget())
window.resize(1280, 800)
window.show()
application.exec()
"""
OURS = """
from vitscope_app.cli.main import main
main([])
"""


def start(script: str) -> None:
    subprocess.run([sys.executable, "-c", EXIT_ONCE_PAINTED + script], check=True, timeout=60)


if __name__ == "__main__":
    heading(__doc__)
    rounds = [[milliseconds(start, script) for script in (OURS, BARE)] for _ in range(ROUNDS + 1)][1:]
    ours, bare = map(statistics.median, zip(*rounds, strict=True))
    report(f"ViTScope, median of {ROUNDS}", ours, "bare window", bare, "ms", limit=1.5)
