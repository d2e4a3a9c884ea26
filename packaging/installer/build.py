"""Build this system's installer into dist/: python packaging/installer/build.py

It needs a network, and micromamba, mamba or conda on the PATH.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
TOOLS, CHANNEL, DIST = ROOT / "build" / "tools", ROOT / "build" / "channel", ROOT / "dist"
DOWNLOADS = ROOT / "build" / "constructor"


def main() -> int:
    conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if conda is None:
        print(__doc__, file=sys.stderr)
        return 1
    version = re.findall(r'__version__ = "(.+)"', (ROOT / "core" / "vitscope" / "__init__.py").read_text())[0]
    environment = {**os.environ, "VITSCOPE_VERSION": version, "VITSCOPE_CHANNEL": CHANNEL.as_uri()}
    environment.pop("PYTHONPATH", None)

    def run(*words: str | Path) -> None:
        subprocess.run([conda, *words], env=environment, check=True)

    if not (TOOLS / "conda-meta").is_dir():
        tools = "constructor>=3.14", "conda-standalone>=24.11", "rattler-build>=0.63"
        run("create", "-y", "-p", TOOLS, "--override-channels", "-c", "conda-forge", *tools)
    shutil.rmtree(CHANNEL, ignore_errors=True)
    # With an earlier build of this version among its downloads, constructor records that one's checksum.
    shutil.rmtree(DOWNLOADS, ignore_errors=True)
    # Without isolation, pip and the download of the weights keep this machine's proxy and certificates.
    options = "--env-isolation=none", "--package-format=conda:9", "--no-include-recipe", "--test=skip"
    run(
        "run", "-p", TOOLS, "rattler-build", "build", "-r", HERE, "-c", "conda-forge", "--output-dir", CHANNEL, *options
    )
    run("run", "-p", TOOLS, "constructor", HERE, "--output-dir", DIST, "--cache-dir", DOWNLOADS)
    for path in DIST.glob(f"ViTScope-{version}-*"):
        print(f"{path}: {path.stat().st_size / 1e6:.0f} MB")
    return 0


if __name__ == "__main__":
    sys.exit(main())
