"""Ties a process's life to its parent's, and ends all that a process has started."""

import contextlib
import ctypes
import os
import signal
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


def dying_with(parent: int, by: signal.Signals = signal.SIGKILL) -> Callable[[], None]:
    """A function that has the kernel kill the calling process when its parent ends, even by `kill -9`."""
    prctl = ctypes.CDLL(None).prctl

    def arrange() -> None:
        prctl(_PR_SET_PDEATHSIG, by)
        if os.getppid() != parent:
            os._exit(1)

    return arrange


def adopt_orphans() -> None:
    """A descendant whose parent ends becomes this process's child, so that no daemon leaves its tree."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def descendants(ancestors: Iterable[int]) -> list[int]:
    """All that those processes have started and that has not been waited for, parents before their children."""
    children = defaultdict(list)
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, ValueError):  # It has just ended.
            # The fields follow a name that may have spaces and brackets in it.
            _state, parent, *_ = (folder / "stat").read_bytes().rpartition(b")")[2].split()
            children[int(parent)].append(int(folder.name))
    family = [child for ancestor in ancestors for child in children.pop(ancestor, [])]
    for process in family:  # The list grows as it is gone through.
        family.extend(children.pop(process, []))
    return family


def signal_descendants(number: signal.Signals) -> None:
    for pid in descendants([os.getpid()]):
        with contextlib.suppress(ProcessLookupError, PermissionError):  # It has ended, or runs as another user.
            os.kill(pid, number)
