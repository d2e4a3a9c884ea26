import os
import shutil
import subprocess
from contextlib import contextmanager


def has_virtual_display():
    return bool(shutil.which("Xvfb") and shutil.which("xdotool"))


@contextmanager
def virtual_display(size="1280x800"):
    """The environment for a program that should draw on a new Xvfb."""
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", f"{size}x24", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            yield {**os.environ, "DISPLAY": f":{server.stdout.readline().strip()}", "QT_QPA_PLATFORM": "xcb"}
        finally:
            server.terminate()
