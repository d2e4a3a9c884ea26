"""Refusing a model that would not fit, before anything is allocated."""

import psutil
import torch

from vitscope.errors import VitscopeError


def require_memory(title: str, params: int, device: torch.device) -> None:
    size = 4 * params
    # While loading, the file's tensors and the network's both stand in main memory.
    needs = [("memory", 2 * size, psutil.virtual_memory().available)]
    if device.type == "cuda":
        held = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        needs.append(("GPU memory", size, torch.cuda.mem_get_info(device)[0] + held))
    for kind, needed, free in needs:
        if needed > free:
            raise VitscopeError(
                f"{title} needs {needed / 1e9:.1f} GB of {kind} to load, and {free / 1e9:.1f} GB is free. "
                "Close other programs or choose a smaller model."
            )
