"""Installed away from the checkout. Only ViTScope itself is installed; its dependencies are this environment's."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig

import pytest

from support.files import CHECKOUT

CHECK = """
import sys
from pathlib import Path
import vitscope, vitscope_app, vitscope_resources
from importlib.metadata import entry_points
for package in (vitscope, vitscope_app, vitscope_resources):
    assert Path(sys.argv[1]) in Path(package.__file__).parents
photo = vitscope_resources.ROOT / "samples" / "cat.jpg"
main = entry_points(group="console_scripts")["vitscope"].load()
assert main(["classify", str(photo), "-m", "resnet18", "--weights", "random", "--json"]) == 0

from vitscope_app.window import launch
class Watched(launch.Shell):
    def show(self):
        super().show()
        self.inspect.inspection.changed.connect(lambda: self.inspect.stage.view.heatmap and self.close())
launch.Shell = Watched
sys.exit(main([str(photo), "-m", "resnet18", "--weights", "random"]))
"""


def pip(*arguments):
    command = [sys.executable, "-m", "pip", *map(str, arguments), "-q", "--no-deps", "--no-build-isolation"]
    subprocess.run([*command, "--no-index"], check=True)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_classify_and_the_window_work(tmp_path, source):
    if source == "wheel":
        pip("wheel", CHECKOUT, "--wheel-dir", tmp_path)
        requirement = next(tmp_path.glob("*.whl"))
    elif shutil.which("git") and (CHECKOUT / ".git").exists():
        requirement = f"git+{CHECKOUT.as_uri()}"
    else:
        pytest.skip("not a git checkout")
    pip("install", requirement, "--target", tmp_path / "site")
    # -S leaves out the link to the checkout that the editable install keeps in site-packages.
    path = os.pathsep.join([str(tmp_path / "site"), sysconfig.get_path("purelib")])
    result = subprocess.run(
        [sys.executable, "-S", "-c", CHECK, tmp_path / "site"],
        env={**os.environ, "PYTHONPATH": path},
        cwd=tmp_path,
        capture_output=True,
        timeout=180,
    )
    assert result.returncode == 0, result.stderr.decode()
    assert len(json.loads(result.stdout)[0]["predictions"]) == 5
