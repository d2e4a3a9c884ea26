"""Starting the application, and the settings that concern its whole process."""

import gc
import itertools
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import QTimer
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QApplication

from vitscope.catalog.request import Request
from vitscope_app.window.failures import start_log
from vitscope_app.window.shell import Shell
from vitscope_resources import ROOT


def launch(paths: Sequence[Path], request: Request | None, device: str | None) -> int:
    start_log()
    application = QApplication(["vitscope"])
    application.setApplicationName("ViTScope")
    application.setDesktopFileName("vitscope_vitscope")  # as menuinst names the menu entry
    application.setWindowIcon(QIcon(str(ROOT / "icons" / "vitscope.svg")))
    shell = Shell(request, device)
    tune_process(shell)
    signal.signal(signal.SIGINT, lambda *_: application.closeAllWindows())
    shell.restore_layout(with_workspace=not paths)
    shell.show()
    if paths:
        shell.open_paths(paths)
    return application.exec()


def tune_process(shell: Shell) -> None:
    """Keep the workers from stalling the GUI thread, or destroying its objects."""
    # A repaint takes the interpreter's lock back hundreds of times, and waits this long for a busy worker each time.
    sys.setswitchinterval(0.0005)
    # Python collects cycles on whichever thread fills the quota, and Qt objects must die on their own.
    gc.disable()
    turns = itertools.count(1)
    collector = QTimer(shell, interval=500)
    collector.timeout.connect(lambda: gc.collect(1 if next(turns) % 40 else 2))
    collector.start()
    # torch's import leaves half a million lasting objects, which a full collection would walk each time.
    shell.session.device_found.connect(lambda *_: gc.freeze())
