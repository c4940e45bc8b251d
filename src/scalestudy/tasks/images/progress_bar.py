"""Shows how many images have been read or packed."""

import itertools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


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
    images_per_line = max(10_000, total // 10)

    def advance() -> None:
        done = next(counter)
        if done % images_per_line == 0:
            print(f"{title}: {done:,} of {total:,} images", file=sys.stderr, flush=True)

    yield advance
