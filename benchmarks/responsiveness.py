"""How late a 16 ms timer fires while jobs run and the window repaints, beside the 50 ms allowed."""

import time
from collections.abc import Callable
from itertools import pairwise

from PySide6.QtCore import Qt, QTimer

from harness import SAMPLES, heading, percentile, real_window, report, run_for, settle
from vitscope.catalog.request import Request
from vitscope.measure.predictions import classify_files
from vitscope_app.window.jobs import Job, Lane


def main() -> None:
    with real_window(SAMPLES) as shell:
        session = shell.session

        def watch(name: str, activity: Callable[[], None]) -> None:
            ticks = []
            timer = QTimer(shell, interval=16, timerType=Qt.TimerType.PreciseTimer)
            timer.timeout.connect(lambda: (ticks.append(time.perf_counter()), shell.inspect.stage.update()))
            timer.start()
            activity()
            timer.stop()
            delays = [max(0, 1000 * (after - before) - 16) for before, after in pairwise(ticks)]
            what = f"{name} (worst {max(delays):.0f} ms), 99th percentile of {len(delays)}"
            report(what, percentile(delays, 99), "allowed", 50, "ms", limit=1)

        def classify() -> None:
            session.runner.start(Job(classify_files(session.model.loaded.engine, SAMPLES * 20), Lane.DEVICE, "Batch"))
            settle(shell)

        def browse() -> None:
            for step in range(16):
                session.images.select((step + 1) % len(SAMPLES))
                settle(shell)

        def switch() -> None:
            for name in ("resnet50", "vit_base_patch16_224") * 2:
                session.model.choose(Request(name))
                settle(shell)

        watch("idle", lambda: run_for(3))
        watch("classifying 80 photos", classify)
        watch("explaining 16 photos", browse)
        watch("loading 4 models", switch)


if __name__ == "__main__":
    heading(__doc__)
    main()
