"""Set up `.venv` in this checkout, then run ViTScope or its tests.

python packaging/bootstrap.py run [ARGS]     the window, or a command
python packaging/bootstrap.py test [--slow]  the tests; other arguments go to pytest
"""

from __future__ import annotations

import ctypes
import hashlib
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
CONSTRAINTS = ROOT / "packaging" / "constraints.txt"
OLDEST_PYTHON = (3, 11)

# Each library that Qt loads on Linux, with the Debian package that holds it.
QT_LIBRARIES = {
    "libEGL.so.1": "libegl1",
    "libGL.so.1": "libgl1",
    "libdbus-1.so.3": "libdbus-1-3",
    "libfontconfig.so.1": "libfontconfig1",
    "libglib-2.0.so.0": "libglib2.0-0",
    "libxkbcommon.so.0": "libxkbcommon0",
    "libxkbcommon-x11.so.0": "libxkbcommon-x11-0",
    "libX11-xcb.so.1": "libx11-xcb1",
    "libxcb-cursor.so.0": "libxcb-cursor0",
    "libxcb-icccm.so.4": "libxcb-icccm4",
    "libxcb-image.so.0": "libxcb-image0",
    "libxcb-keysyms.so.1": "libxcb-keysyms1",
    "libxcb-randr.so.0": "libxcb-randr0",
    "libxcb-render-util.so.0": "libxcb-render-util0",
    "libxcb-shape.so.0": "libxcb-shape0",
    "libxcb-shm.so.0": "libxcb-shm0",
    "libxcb-sync.so.1": "libxcb-sync1",
    "libxcb-util.so.1": "libxcb-util1",
    "libxcb-xfixes.so.0": "libxcb-xfixes0",
    "libxcb-xkb.so.1": "libxcb-xkb1",
}


def main(arguments: list[str]) -> int:
    if not arguments or arguments[0] not in ("run", "test"):
        say(__doc__)
        return 0 if arguments[:1] in (["-h"], ["--help"]) else 2
    if sys.version_info < OLDEST_PYTHON:
        say("ViTScope needs Python {}.{} or later, and this is {}.{}.".format(*OLDEST_PYTHON, *sys.version_info))
        return 1
    testing = arguments[0] == "test"
    try:
        fresh = not is_installed(testing)
        has_display = any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")))
        if sys.platform == "linux" and (fresh or testing or has_display):
            provide_qt_libraries()
        if fresh:
            install(testing)
    except subprocess.CalledProcessError:
        say("The set-up failed: the cause is above. Run the same command again to carry on.")
        return 1
    except KeyboardInterrupt:
        say("The set-up was interrupted. Run the same command again to finish it.")
        return 130
    if testing:
        os.chdir(ROOT)
    # -P keeps the user's own folder, which may hold a torch.py, off the import path.
    command = [str(PYTHON), "-P", "-m", "pytest" if testing else "vitscope_app", *arguments[1:]]
    if os.name != "nt":
        os.execv(command[0], command)
    return subprocess.call(command)


def say(text: str) -> None:
    """Standard output belongs to the command that is run."""
    print(text, file=sys.stderr, flush=True)


def stamp(testing: bool) -> Path:
    """Exists only once an install of exactly these requirements, at this place, has come to its end."""
    wanted = (ROOT / "pyproject.toml").read_bytes() + CONSTRAINTS.read_bytes() + os.fsencode(ROOT)
    return VENV / f"installed-{hashlib.sha256(wanted).hexdigest()[:16]}-{'test' if testing else 'run'}"


def is_installed(testing: bool) -> bool:
    return PYTHON.exists() and (stamp(True).exists() or stamp(testing).exists())


def install(testing: bool) -> None:
    for old in VENV.glob("installed-*"):
        old.unlink()
    forget_unfinished_packages()
    quiet = subprocess.DEVNULL
    if not PYTHON.exists() or subprocess.call([PYTHON, "-m", "pip", "--version"], stdout=quiet, stderr=quiet):
        say(f"[1/2] Making {VENV}")
        run([sys.executable, "-m", "venv", "--clear", str(VENV)])
    say("[2/2] Installing packages. The first time takes a few minutes, and up to 6 GB with torch's CUDA libraries.")
    pip = [str(PYTHON), "-m", "pip", "install", "--disable-pip-version-check"]
    run([*pip, "--constraint", "packaging/constraints.txt", "--editable", ".[dev]" if testing else "."])
    stamp(testing).touch()


def forget_unfinished_packages() -> None:
    """pip takes a half-unpacked package for an installed one. It writes INSTALLER only after all the files."""
    for pattern in ("lib/python*/site-packages/*.dist-info", "Lib/site-packages/*.dist-info"):
        for record in list(VENV.glob(pattern)):
            if not (record / "INSTALLER").exists():
                shutil.rmtree(record)


def run(command: list[str]) -> None:
    """pip is silent for minutes while it unpacks torch, so say that the work goes on."""
    started = time.monotonic()
    with subprocess.Popen(command, cwd=ROOT, stdout=sys.stderr, stdin=subprocess.DEVNULL) as process:
        while process.poll() is None:
            try:
                process.wait(20)
            except subprocess.TimeoutExpired:
                say(f"      still working, {time.monotonic() - started:.0f} s")
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)


def missing_qt_libraries() -> list[str]:
    missing = []
    for library in QT_LIBRARIES:
        try:
            ctypes.CDLL(library)
        except OSError:
            missing.append(library)
    return missing


def provide_qt_libraries() -> None:
    """The commands work without them, so a failure here is only reported."""
    missing = missing_qt_libraries()
    if not missing:
        return
    packages = [QT_LIBRARIES[library] for library in missing]
    if shutil.which("apt-get") and (prefix := root_prefix()) is not None:
        say("Installing the system libraries that Qt needs")
        apt = [*prefix, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-q"]
        for step in (["update"], ["install", "-y", "--no-install-recommends", *packages]):
            subprocess.call([*apt, *step], stdout=sys.stderr, stdin=subprocess.DEVNULL)
        if not missing_qt_libraries():
            return
    if shutil.which("apt-get"):
        line = f"sudo apt-get update && sudo apt-get install {' '.join(packages)}"
    elif manager := next(filter(shutil.which, ("dnf", "zypper")), None):
        line = f"sudo {manager} install " + " ".join(f"'{library}()(64bit)'" for library in missing)
    else:
        line = f"(your system's packages for {' '.join(missing)})"
    say(f"The window needs system libraries that are missing. Install them with:\n\n    {line}\n")


def root_prefix() -> list[str] | None:
    """What to put before a command to run it as root without a password, if anything does."""
    if os.geteuid() == 0:
        return []
    if shutil.which("sudo") and subprocess.call(["sudo", "-n", "true"], stderr=subprocess.DEVNULL) == 0:
        return ["sudo", "-n"]
    return None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
