"""Opening, checking and evaluating 100,000 images in the window, beside 10,000."""

import gc
import tempfile
import time
from pathlib import Path

import psutil

from generated import write_dataset
from harness import heading, real_window, report, settle, watching_delays
from vitscope.catalog.listing import BUNDLED_MODEL


def main(folder: Path) -> None:
    seconds, memory = [], []
    files = [write_dataset(folder / f"{count}.zip", count) for count in (1_000, 10_000, 100_000)]
    with real_window(model=BUNDLED_MODEL) as shell:
        page = shell.show_workspace("Evaluate")
        for file in files:  # the first warms up
            started = time.perf_counter()
            with watching_delays(shell, f"{file.stem} images"):
                shell.open_paths([file])
                settle(shell)
                page.run.click()
                settle(shell)
            assert page.evaluator.evaluation.scores.top1.count == int(file.stem)
            seconds.append(time.perf_counter() - started)
            gc.collect()
            memory.append(psutil.Process().memory_info().rss / 1e6)
    report("100,000 images", seconds[2], "ten times 10,000", 10 * seconds[1], "s", limit=1.2)
    report("memory with 100,000", memory[2], "with 10,000", memory[1], "MB")
    print(f"  each further image takes {1e6 * (memory[2] - memory[1]) / 90_000:,.0f} bytes")


if __name__ == "__main__":
    heading(__doc__)
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
