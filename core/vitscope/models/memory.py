"""Refusing a model that would not fit, before anything is allocated."""

import psutil
import torch

from vitscope.errors import VitscopeError


def require_memory(title: str, size: int, device: torch.device | None = None) -> None:
    """`size` is in bytes, on `device` or else in main memory."""
    if device is not None and device.type == "cuda":
        held = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        kind, free = "GPU memory", torch.cuda.mem_get_info(device)[0] + held
    else:
        kind, free = "memory", psutil.virtual_memory().available
    if size > free:
        raise VitscopeError(
            f"{title} needs {size / 1e9:,.1f} GB of {kind} to load, and {free / 1e9:.1f} GB is free. "
            "Close other programs or choose a smaller model."
        )
