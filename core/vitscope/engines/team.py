"""The processes that `torchrun` starts, or one process alone, behind the same few calls."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from vitscope.engines.devices import choose_device
from vitscope.errors import VitscopeError
from vitscope.progress import Work

T = TypeVar("T")
_PATIENCE = timedelta(hours=6)  # the others wait while the first checks a dataset or downloads


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Only the leader writes files and prints."""
        return self.rank == 0

    def gather(self, value: T) -> list[T]:
        """Everyone's value, for everyone."""
        values: list[Any] = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def from_leader(self, work: Callable[[], Work[T]]) -> Work[T]:
        """The leader does the work, and all get its result or its error."""
        outcome: T | VitscopeError | None = None
        if self.leads:
            try:
                outcome = yield from work()
            except VitscopeError as error:
                outcome = error
        outcome = self.gather(outcome)[0]
        if isinstance(outcome, VitscopeError):
            raise outcome
        return outcome  # type: ignore[return-value]


ALONE = Team()


@contextmanager
def joined(device_name: str) -> Iterator[tuple[Team, torch.device]]:
    """Under `torchrun`, each process of a machine takes the GPU of its own number."""
    device = choose_device(device_name)
    if int(os.environ.get("WORLD_SIZE", "1")) < 2 or "MASTER_ADDR" not in os.environ:
        yield ALONE, device
        return
    if device.type == "cuda":
        device = choose_device(f"cuda:{os.environ.get('LOCAL_RANK', 0) if device.index is None else device.index}")
        torch.cuda.set_device(device)
    elif device.type == "mps":  # gloo cannot reach its memory
        device = torch.device("cpu")
    dist.init_process_group("nccl" if device.type == "cuda" and dist.is_nccl_available() else "gloo", timeout=_PATIENCE)
    try:
        yield Team(dist.get_rank(), dist.get_world_size()), device
    finally:
        dist.destroy_process_group()
