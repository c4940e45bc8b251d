"""Work on many images, on several cores and in order."""

import itertools
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from numpy.typing import NDArray

T = TypeVar("T")
_MOST_IN_A_TASK = 16


def all_cores() -> int:
    return len(os.sched_getaffinity(0))


def in_order(work: Callable[[int], T], items: Sequence[int] | NDArray[Any], threads: int) -> Iterator[T]:
    """Only a few results wait at any time, so memory does not grow with the items."""
    size = max(1, min(_MOST_IN_A_TASK, len(items) // (32 * threads)))
    pool = ThreadPoolExecutor(threads)
    tasks = (
        pool.submit(lambda some: [work(int(item)) for item in some], items[start : start + size])
        for start in range(0, len(items), size)
    )
    try:
        waiting = deque(itertools.islice(tasks, 3 * threads))
        while waiting:
            done = waiting.popleft().result()
            waiting.extend(itertools.islice(tasks, 1))
            yield from done
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def progress_bar(title: str, total: int) -> Iterator[Callable[[], None]]:
    """Yield a call that counts one image. A log gets a line for each tenth, and none for a small job."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True)) as bar:
            task = bar.add_task(title, total=total)
            yield lambda: bar.advance(task)
        return
    counter = itertools.count(1)

    def advance() -> None:
        if (done := next(counter)) % max(10_000, total // 10) == 0:
            print(f"{title}: {done:,} of {total:,} images", file=sys.stderr, flush=True)

    yield advance
