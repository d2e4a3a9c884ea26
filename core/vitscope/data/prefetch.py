"""Decoding ahead of whoever uses the images."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import islice
from typing import Any, TypeVar, cast

import numpy as np

from vitscope.errors import ImageError

Item = TypeVar("Item")
Items = TypeVar("Items", bound=Sequence[Any] | np.ndarray)
Decoded = TypeVar("Decoded")


def decode_threads() -> int:
    return min(16, max(1, (os.cpu_count() or 2) // 2))


def in_batches(items: Items, size: int) -> Iterator[Items]:
    return (cast(Items, items[start : start + size]) for start in range(0, len(items), size))


def prefetch(
    batches: Iterable[Sequence[Item]], decode: Callable[[Item], Decoded], threads: int | None = None
) -> Generator[list[tuple[Item, Decoded | ImageError]], None, None]:
    """Each batch in turn, and an empty list while the next is not ready: a slow file must not hold up other jobs."""

    def attempt(item: Item) -> Decoded | ImageError:
        try:
            return decode(item)
        except ImageError as error:
            return ImageError(str(error))  # without the traceback, which holds the pixels

    def decode_batch(batch: Sequence[Item]) -> list[tuple[Item, Decoded | ImageError]]:
        return [(item, attempt(item)) for item in batch if not stopped]

    stopped, threads, remaining = False, threads or decode_threads(), iter(batches)
    ahead: deque[Future[list[tuple[Item, Decoded | ImageError]]]] = deque()
    pool = ThreadPoolExecutor(threads, thread_name_prefix="vitscope-prefetch")
    try:
        while True:
            ahead.extend(pool.submit(decode_batch, batch) for batch in islice(remaining, threads + 2 - len(ahead)))
            if not ahead:
                return
            yield [] if wait([ahead[0]], timeout=0.02).not_done else ahead.popleft().result()
    finally:
        stopped = True
        pool.shutdown(wait=False, cancel_futures=True)
