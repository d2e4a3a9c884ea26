"""Opening and browsing a folder of 10,000 images, beside a folder of 20."""

import statistics
import tempfile
from pathlib import Path

import psutil

import vitscope
from harness import SAMPLES, heading, milliseconds, real_window, report, run_until, settle


def fill(folder: Path, count: int) -> Path:
    folder.mkdir()
    first = folder / "0.jpg"
    vitscope.read_image(SAMPLES[1]).resize((320, 240)).save(first)
    for index in range(1, count):
        (folder / f"{index}.jpg").write_bytes(first.read_bytes())
    return folder


def main(root: Path) -> None:
    folders = fill(root / "large", 10_000), fill(root / "small", 20)
    with real_window(model="resnet18") as shell:
        images, strip = shell.session.images, shell.inspect.filmstrip

        def open_until_shown(folder: Path) -> None:
            images.open([folder])
            run_until(lambda: shell.inspect.stage.view.heatmap and all(frame.thumbnail for frame in strip.in_view()))

        def time_to_open(folder: Path) -> float:
            images.clear()
            settle(shell)
            return milliseconds(open_until_shown, folder)

        rounds = [[time_to_open(folder) for folder in folders] for _ in range(6)][1:]
        large, small = map(statistics.median, zip(*rounds, strict=True))
        report("10,000 images, until heatmap and thumbnails show", large, "20 images", small, "ms")

        time_to_open(folders[0])
        memory = []
        for index in range(0, 10_000, 100):
            images.select(index)
            settle(shell)
            memory.append(psutil.Process().memory_info().rss / 1e6)
        report("memory after 100 stops along the strip", memory[-1], "after 25", memory[24], "MB")


if __name__ == "__main__":
    heading(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
