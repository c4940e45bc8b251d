"""Runs a program, and gives each line with the time at which it was printed."""

import os
import pty
import re
import select
import subprocess
import termios
import time
from collections.abc import Iterator

from scalestudy.core.errors import StudyError
from scalestudy.core.lifetimes import dying_with

_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_LONGEST_LINE = 1 << 16


class Program:
    """A program that writes to a terminal. To a pipe, most would send their lines in blocks, long after printing."""

    def __init__(self, words: list[str], variables: dict[str, str]) -> None:
        self._terminal, program_end = pty.openpty()
        termios.tcsetwinsize(program_end, (50, 400))  # Without a size, progress bars print nothing.
        self._started = time.monotonic()
        try:
            self.process = subprocess.Popen(
                words,
                env=os.environ | variables | {"PYTHONUNBUFFERED": "1"},
                stdin=subprocess.DEVNULL,
                stdout=program_end,
                stderr=program_end,
                preexec_fn=dying_with(os.getpid()),
            )
        except OSError as error:
            raise StudyError(f"{words[0]} cannot be run: {error.strerror}") from error
        finally:
            os.close(program_end)

    @property
    def seconds(self) -> float:
        """The time since the program was started."""
        return time.monotonic() - self._started

    def lines(self) -> Iterator[tuple[float, str]]:
        """Each line with its `seconds`, until the program has ended. What it left behind may hold the terminal open."""
        unfinished = b""
        while True:
            has_ended = self.process.poll() is not None
            try:
                chunk = self._read()
            except OSError:  # Every writer has closed the terminal.
                chunk, has_ended = b"", True
            is_over = has_ended and not chunk
            if is_over or len(unfinished) > _LONGEST_LINE:
                chunk += b"\n"
            *lines, unfinished = re.split(rb"[\r\n]", unfinished + chunk)
            now = self.seconds
            for line in lines:
                if line:
                    yield now, _COLOURS.sub("", line.decode(errors="replace"))
            if is_over:
                self.process.wait()
                return

    def _read(self) -> bytes:
        """What the program has printed, or nothing if it stays silent for a moment."""
        readable, _, _ = select.select([self._terminal], [], [], 0.1)
        return os.read(self._terminal, 1 << 16) if readable else b""
