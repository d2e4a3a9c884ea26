"""A first `evaluate --fast` of 80 photos, beside another checkout's: preparation.py IMAGENET.zip OTHER_CHECKOUT"""

import os
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

from harness import heading, report

IMAGES = 80
SCRIPT = """
import subprocess, sys, time
class Timed(subprocess.Popen):
    def __enter__(self):
        self.started = time.perf_counter()
        return self
    def __exit__(self, *error):
        super().__exit__(*error)
        if any(str(word).endswith(".child") for word in self.args):
            print("prepared", time.perf_counter() - self.started)
subprocess.Popen = Timed
from vitscope_app.cli.main import main
sys.exit(main(["evaluate", sys.argv[1], "--fast"]))
"""


def evaluate(checkout: Path, data: Path) -> tuple[float, float]:
    """Give the seconds of the preparation and of the whole command, from an empty home folder."""
    with tempfile.TemporaryDirectory() as home:
        packages = os.pathsep.join(str(checkout.absolute() / name) for name in ("core", "app", "resources"))
        environment, started = {**os.environ, "PYTHONPATH": packages, "VITSCOPE_HOME": home}, time.perf_counter()
        command = [sys.executable, "-c", SCRIPT, data]
        printed = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout
        return float(printed.partition("prepared")[2].split()[0]), time.perf_counter() - started


if __name__ == "__main__":
    heading(__doc__)
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(sys.argv[1]) as archive:
        photos = [name for name in archive.namelist() if name.lower().endswith((".jpg", ".jpeg"))]
        archive.extractall(folder, photos[:: len(photos) // IMAGES][:IMAGES])
        ours, theirs = (evaluate(each, Path(folder)) for each in (Path(__file__).parents[1], Path(sys.argv[2])))
    for place, what in enumerate(("Preparing", "The whole command")):
        report(what, ours[place], "the other checkout", theirs[place], "s", limit=0.5)
