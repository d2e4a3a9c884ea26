"""Long work is a generator that yields its progress and returns its result. Closing it cancels the work."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Progress:
    done: int
    total: int | None = None
    unit: Literal["images", "bytes", "steps"] = "steps"
    partial: Any = None
    """What this step produced, for callers that show results as they come."""
    stage: str = ""
    """What is being counted, in a job of several parts."""


Work: TypeAlias = Generator[Progress, None, T]


def finish(work: Work[T], report: Callable[[Progress], None] | None = None) -> T:
    """Run `work` to its end on this thread."""
    with closing(work):
        while True:
            try:
                progress = next(work)
            except StopIteration as end:
                return end.value
            if report is not None:
                report(progress)


def as_part(work: Work[T], overall: Progress) -> Work[T]:
    """Run `work` within a larger job, which reports `overall` at each of its steps."""
    return retold(work, lambda _: overall)


def as_stage(work: Work[T], stage: str) -> Work[T]:
    return retold(work, lambda progress: replace(progress, partial=None, stage=stage))


def retold(work: Work[T], retell: Callable[[Progress], Progress]) -> Work[T]:
    with closing(work):
        while True:
            try:
                progress = next(work)
            except StopIteration as end:
                return end.value
            yield retell(progress)
