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
    """It writes to a terminal. To a pipe, most programs send their lines in blocks, long after they were printed."""

    def __init__(self, words: list[str], variables: dict[str, str]) -> None:
        self._terminal, its_end = pty.openpty()
        termios.tcsetwinsize(its_end, (50, 400))  # Without a size, progress bars print nothing.
        self._started = time.monotonic()
        try:
            self.process = subprocess.Popen(
                words,
                env=os.environ | variables | {"PYTHONUNBUFFERED": "1"},
                stdin=subprocess.DEVNULL,
                stdout=its_end,
                stderr=its_end,
                preexec_fn=dying_with(os.getpid()),
            )
        except OSError as error:
            raise StudyError(f"{words[0]} cannot be run: {error.strerror}") from error
        finally:
            os.close(its_end)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def lines(self) -> Iterator[tuple[float, str]]:
        """Until it has ended. A process that it left behind may hold the terminal open."""
        rest = b""
        while True:
            ended = self.process.poll() is not None
            try:
                chunk = os.read(self._terminal, 1 << 16) if select.select([self._terminal], [], [], 0.1)[0] else b""
            except OSError:  # Every writer has closed it.
                chunk, ended = b"", True
            last = ended and not chunk
            *whole, rest = re.split(rb"[\r\n]", rest + chunk + b"\n" * (last or len(rest) > _LONGEST_LINE))
            now = self.seconds
            yield from ((now, _COLOURS.sub("", line.decode(errors="replace"))) for line in whole if line)
            if last:
                self.process.wait()
                return
