"""Importing a framework takes seconds, in every process of every cell. These save about a third of them."""

import contextlib
import gc
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def without_extras() -> Iterator[None]:
    """Hide two slow packages that MXNet imports only for `mx.model` and `mx.test_utils`. Later imports work."""
    hidden = [name for name in ("sklearn", "scipy.stats") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]  # None makes an import fail.
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]


@contextlib.contextmanager
def without_collecting() -> Iterator[None]:
    """Keep the garbage collector off what is imported. Modules last as long as the process, so it would find none."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
