"""The files that ship with ViTScope: catalogue data, class names, icons and sample photos."""

from pathlib import Path

ROOT = Path(__file__).parent
