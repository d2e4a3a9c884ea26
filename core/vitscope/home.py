"""Where ViTScope keeps what the user stores with it."""

import os
from pathlib import Path

from platformdirs import user_data_path


def home_folder() -> Path:
    """`VITSCOPE_HOME` if it is set, else the system's folder for a program's data. It may not exist yet."""
    return Path(os.environ.get("VITSCOPE_HOME") or user_data_path("ViTScope", appauthor=False)).expanduser()
