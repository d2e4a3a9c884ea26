"""Switches that libraries read once, when they are imported."""

import os

_DEFAULTS = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_XET": "1",  # Xet keeps downloading after a cancel
    "ORT_DISABLE_TELEMETRY": "1",
    "PYTORCH_ENABLE_MPS_FALLBACK": "1",
}


def prepare_environment() -> None:
    """Call first in a program's entry point. What the user has set is kept."""
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
