"""Runs some of a program's own code where it cannot change the program, and for no longer than is allowed."""

from __future__ import annotations

import contextlib
import fcntl
import gc
import json
import os
import select
import signal
import stat
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NoReturn

_CHANGES_OF_FILES = ("os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.truncate")  # Python's audit events.


def reports_of(work: Callable[[], Iterator[Any]], seconds: float) -> list[Any]:
    """What `work` yields in a fork of this process, until it ends or fails, or the time is up."""
    deadline = time.monotonic() + seconds
    read_end, write_end = os.pipe()
    with tempfile.TemporaryDirectory() as scratch, os.fdopen(read_end, "rb", buffering=0) as pipe:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # Python warns of a fork that may hang. This one would be killed.
                pid = os.fork()
            if not pid:
                _be_the_fork(work, write_end, scratch)
        finally:
            os.close(write_end)
        try:
            text = _read_until(pipe, deadline)
        finally:
            for kill in (os.kill, os.killpg):  # It may not have made its group yet.
                with contextlib.suppress(OSError):
                    kill(pid, signal.SIGKILL)
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, 0)
    return [json.loads(line) for line in text.split(b"\n")[:-1]]


def _read_until(pipe: Any, deadline: float) -> bytes:
    text, poll = b"", select.poll()
    poll.register(pipe, select.POLLIN)
    while time.monotonic() < deadline and poll.poll(1000 * max(0.0, deadline - time.monotonic())):
        chunk = pipe.read(1 << 16)
        if not chunk:
            break
        text += chunk
    return text


def _be_the_fork(work: Callable[[], Iterator[Any]], pipe: int, scratch: str) -> NoReturn:
    def report() -> None:
        with contextlib.suppress(Exception):
            for value in work():
                os.write(pipe, json.dumps(value).encode() + b"\n")

    try:
        os.setpgid(0, 0)
        gc.freeze()  # A finaliser of the program's garbage might stop a loader's workers, which are shared.
        _part_from_open_files(pipe)
        _forbid_writing(scratch)
        thread = threading.Thread(target=report)  # OpenMP's threads are gone, and only a new thread starts its own.
        thread.start()
        thread.join()
        os.killpg(os.getpid(), signal.SIGKILL)
    finally:
        os._exit(0)


def _part_from_open_files(pipe: int) -> None:
    """A fork shares its places in files, its connections and its terminal. It keeps only files, to read on its own."""
    for path in list(Path("/proc/self/fd").iterdir()):
        number = int(path.name)
        if number == pipe or not os.path.lexists(path):  # The second was the listing's own.
            continue
        is_readable = fcntl.fcntl(number, fcntl.F_GETFL) & os.O_ACCMODE != os.O_WRONLY
        if is_readable and stat.S_ISREG(os.fstat(number).st_mode):
            reopened = os.open(path, os.O_RDONLY)
            os.lseek(reopened, os.lseek(number, 0, os.SEEK_CUR), os.SEEK_SET)
        else:
            reopened = os.open(os.devnull, os.O_RDWR)
        os.dup2(reopened, number)
        os.close(reopened)


def _forbid_writing(scratch: str) -> None:
    """It holds for what Python opens, also in the processes that this one forks."""
    tempfile.tempdir = scratch

    def refuse(event: str, arguments: tuple[Any, ...]) -> None:
        is_writing = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (is_writing or event in _CHANGES_OF_FILES) and not isinstance(arguments[0], int):
            path = os.fsdecode(arguments[0])
            if path != os.devnull and not path.startswith(scratch):
                raise PermissionError(f"a checkup may not write {path}")

    sys.addaudithook(refuse)
