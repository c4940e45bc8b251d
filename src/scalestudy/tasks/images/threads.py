"""Work on many images, on several cores and in order."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from numpy.typing import NDArray

T = TypeVar("T")
_MOST_IN_A_TASK = 16
_TASKS_AHEAD_PER_THREAD = 3


def all_cores() -> int:
    return len(os.sched_getaffinity(0))


def in_order(work: Callable[[int], T], items: Sequence[int] | NDArray[Any], threads: int) -> Iterator[T]:
    """Yield the result of `work` for each item. Few results wait at a time, so memory does not grow with the items."""
    # Each thread gets 32 tasks or more, so that all end at about the same time.
    task_size = max(1, min(_MOST_IN_A_TASK, len(items) // (32 * threads)))

    def work_from(start: int) -> list[T]:
        return [work(int(item)) for item in items[start : start + task_size]]

    pool = ThreadPoolExecutor(threads)
    tasks: deque[Future[list[T]]] = deque()
    try:
        for start in range(0, len(items), task_size):
            tasks.append(pool.submit(work_from, start))
            if len(tasks) > _TASKS_AHEAD_PER_THREAD * threads:
                yield from tasks.popleft().result()
        while tasks:
            yield from tasks.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
