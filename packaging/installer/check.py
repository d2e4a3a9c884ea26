"""Install the installer in dist/, use it, and uninstall it: python packaging/installer/check.py

On Linux, run it as root, with Xvfb installed. It then does all that as the user `nobody`, with no network and with the
checkout hidden. On macOS it installs into your own Library and removes that, so run it on a spare machine.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
_ISOLATED = """
mount -t tmpfs hidden "$1"; home=$2; shift 2
exec setpriv --reuid=nobody --regid=65534 --clear-groups env -i PATH=/usr/bin:/bin LANG=C.UTF-8 HOME="$home" "$@"
"""


def check(folder: Path) -> None:
    suffix = {"linux": "sh", "darwin": "pkg", "win32": "exe"}[sys.platform]
    installer = shutil.copy(max((ROOT / "dist").glob(f"ViTScope-*.{suffix}"), key=os.path.getmtime), folder)
    shutil.copy(HERE / "smoke.py", folder)
    prefix, runs, around = folder / "elsewhere" / "program", folder / "runs", list[str | Path]()

    def run(*words: str | Path) -> None:
        subprocess.run([*around, *words], cwd=folder, env={**os.environ, "VITSCOPE_HOME": str(folder)}, check=True)

    if sys.platform == "linux":
        shutil.chown(folder, "nobody")
        around = ["unshare", "--net", "--mount", "sh", "-ec", _ISOLATED, "sh", ROOT, folder]
        menu, runs = folder / ".local/share/applications", folder / ".local/share/ViTScope/runs"
        run("sh", installer, "-b", "-p", prefix)
        python, uninstall = ["xvfb-run", "-a", prefix / "bin/python"], ["sh", prefix / "uninstall.sh"]
    elif sys.platform == "darwin":
        prefix, menu = Path.home() / "Library/vitscope-program", Path.home() / "Applications"
        run("installer", "-pkg", installer, "-target", "CurrentUserHomeDirectory")
        python, uninstall = [prefix / "bin/python"], ["sh", prefix / "uninstall.sh"]
    else:
        menu = Path(os.environ["APPDATA"], "Microsoft/Windows/Start Menu/Programs/ViTScope")
        run(installer, "/S", "/InstallationType=JustMe", f"/D={prefix}")
        python, uninstall = [prefix / "python.exe"], [prefix / "Uninstall-ViTScope.exe", "/S", f"_?={prefix}"]

    def entries() -> list[Path]:
        return [path for path in menu.glob("*") if "vitscope" in path.name.lower()]

    assert entries(), f"There is no entry in {menu}."
    print("The menu entry is", *(path.name for path in entries()), flush=True)
    run(*python, "-I", "smoke.py")
    run(*uninstall)
    assert not entries() and not (prefix / "conda-meta").exists(), "The uninstaller left the program behind."
    assert list(runs.glob("*/model.safetensors")), "The uninstaller removed the user's run."
    print(f"{Path(installer).name} ({Path(installer).stat().st_size / 1e6:.0f} MB) installs, works and uninstalls.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        check(Path(name))
