"""File locks. The kernel drops one when its holder dies, so `kill -9` never leaves a stale lock."""

import fcntl
import logging
import time
from pathlib import Path
from typing import IO

from scalestudy.core.errors import StudyError

log = logging.getLogger(__name__)


def _open(path: Path) -> IO[bytes]:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.open("a+b")  # NFS wants a file readable for a shared lock, and writable for an exclusive one.


def _taken(file: IO[bytes], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError as error:
        raise StudyError(
            f"{file.name} cannot be locked ({error.strerror}); use a file system that supports flock, such as Lustre "
            "mounted with the `flock` option"
        ) from error
    return True


def try_lock(path: Path) -> IO[bytes] | None:
    """Return an open file that holds the lock until it is closed, or None if another process holds it."""
    file = _open(path)
    for _ in range(5):  # Another process's `is_held` takes the lock for an instant.
        if _taken(file, fcntl.LOCK_EX):
            return file
        time.sleep(0.05)
    file.close()
    return None


def lock(path: Path, waiting_for: str, shared: bool = False) -> IO[bytes]:
    """Wait for the lock, and log what is waited for. The file that is returned holds the lock until it is closed."""
    file = _open(path)
    mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    if not _taken(file, mode):
        log.info("waiting for %s", waiting_for)
        fcntl.flock(file, mode)
    return file


def is_held(path: Path) -> bool:
    if not path.exists():
        return False
    with path.open("rb") as file:
        return not _taken(file, fcntl.LOCK_SH)
