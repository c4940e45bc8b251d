"""Watches a cell's processes until they finish or one fails. A hang leaves no exit status, so progress counts too."""

import contextlib
import logging
import os
import signal
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from scalestudy.launch.job import Job
from scalestudy.launch.shim import RANK
from scalestudy.store import live
from scalestudy.store.attempts import Attempt

log = logging.getLogger(__name__)

POLL_SECONDS = 0.1
PROGRESS_SECONDS = 10.0
STOPPED_SECONDS = 10.0  # For a process that a signal has stopped, which will not go on by itself.
STALL_STEPS = 10


class CellFailed(Exception):
    def __init__(self, reason: str, output: str = "", status: str = "failed") -> None:
        super().__init__(reason)
        self.outcome = {"status": status, "reason": reason, "output": output}


def tail(path: Path, lines: int = 40) -> str:
    if not path.exists():
        return ""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 16384))
        return "\n".join(file.read().decode(errors="replace").strip().splitlines()[-lines:])


def ending(code: int) -> str:
    if code >= 0:
        return f"exited with status {code}"
    hint = ", as the kernel does when memory runs out" if -code == signal.SIGKILL else ""
    return f"was killed by signal {-code} ({signal.strsignal(-code)}){hint}"


@dataclass
class Watch:
    attempt: Attempt
    job: Job
    processes: list[str]
    children: list[subprocess.Popen[bytes]]
    label: str
    # For each thing watched, what was last seen and since when. Only this machine's clock is used.
    _seen: dict[tuple[str, str], tuple[Any, float]] = field(default_factory=dict)

    @property
    def _ranks(self) -> list[str]:
        return [name for name in self.processes if name.startswith(RANK)]

    def until_finished(self, check_driver: Callable[[], None]) -> None:
        start = shown = time.monotonic()
        while not self._finished():
            check_driver()
            self._check_stalls()
            if (now := time.monotonic()) - shown >= max(PROGRESS_SECONDS, min(60.0, (now - start) / 10)):
                shown = now
                log.info("%s: %s after %.0f s", self.label, self._position(self._ranks[0]), now - start)
            time.sleep(POLL_SECONDS)

    def _finished(self) -> bool:
        # Children first: a shim posts its exit before it ends, so nothing can be missed between the two looks.
        ended = [child for child in self.children if child.poll() is not None]
        exits = {name: found for name in self.processes if (found := live.read(self.attempt.live, name, "exit"))}
        # No worker leaves before all have said this. How they then wind down cannot harm the result.
        if all(live.read(self.attempt.live, name, "finished") for name in self._ranks):
            return True
        if exits:
            first = min(exits, key=lambda name: exits[name]["time"])
            code, output = exits[first]["code"], tail(self.attempt.log(first))
            last_line = f": {output.splitlines()[-1]}" if output and code > 0 else ""
            if code == live.OUT_OF_MEMORY_EXIT:
                raise CellFailed(f"the GPU of {first} ran out of memory", output, status="out_of_memory")
            raise CellFailed(f"{first} {ending(code)}{last_line}", output)
        if ended:
            reason = f"a process that starts the workers {ending(ended[0].returncode)} before they had finished"
            raise CellFailed(reason, tail(self.attempt.log("launcher")))
        return False

    def _look(self, process: str, kind: str) -> tuple[dict[str, Any], float]:
        """What the process last posted, and for how long that has not changed."""
        now = time.monotonic()
        posted = live.read(self.attempt.live, process, kind)
        last, since = self._seen.get((process, kind), (None, now))
        if posted != last:
            self._seen[process, kind] = posted, (since := now)
        return posted, now - since

    def _check_stalls(self) -> None:
        for name in self.processes:
            state, seconds = self._look(name, "state")
            if state.get("stopped") and seconds > min(STOPPED_SECONDS, self.job.stall_seconds):
                raise CellFailed(f"{name} stalled: a signal stopped it {self._position(self._ranks[0])}")
        beats = [self._look(name, "beat") for name in self._ranks]
        # Workers wait for each other, so the cell has stalled only when none of them moves.
        silent = min(seconds for _, seconds in beats)
        if all(beat.get("step") for beat, _ in beats):
            slowest = max(beat["slowest_step_seconds"] for beat, _ in beats)
            key, limit = "stall_seconds", max(self.job.stall_seconds, STALL_STEPS * slowest, 2 * live.BEAT_SECONDS)
        else:
            key, limit = "startup_seconds", self.job.startup_seconds
        if silent > limit:
            reason = f"the workers stalled: no progress for {silent:.0f} s; if they were only slow, raise `{key}`"
            raise CellFailed(reason, self._stacks())

    def _position(self, process: str) -> str:
        return live.position(self.attempt.live, process)

    def _stacks(self) -> str:
        """Where each worker stands: the one that is not waiting for the others is the cause."""
        for name in self._ranks:
            if (pid := live.read(self.attempt.live, name, "state").get("pid")) and not live.read(
                self.attempt.live, name, "exit"
            ):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGUSR2)
        time.sleep(0.5)
        return "\n".join(
            f"{name}, {self._position(name)}:\n{tail(self.attempt.log(name), 15)}" for name in self._ranks[:8]
        )
