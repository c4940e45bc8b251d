"""Watches a cell's processes until they finish or one fails. A hang leaves no exit status, so progress counts too."""

import logging
import signal
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from scalestudy.launch.job import Job
from scalestudy.launch.processes import Children, Launcher
from scalestudy.launch.shim import RANK
from scalestudy.store import live
from scalestudy.store.attempts import Attempt

log = logging.getLogger(__name__)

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
    launcher: Launcher
    attempt: Attempt
    job: Job
    processes: list[str]
    children: Children
    label: str
    # For each thing watched, what was last seen and since when. Only this machine's clock is used.
    _seen: dict[tuple[str, str], tuple[Any, float]] = field(default_factory=dict)

    @property
    def _ranks(self) -> list[str]:
        return [name for name in self.processes if name.startswith(RANK)]

    @property
    def was_paused(self) -> bool:
        """Whether a process was stopped and continued, which its clock counts as training."""
        return any(live.read(self.attempt.live, name, "state").get("paused") for name in self.processes)

    def until_finished(self) -> bool:
        """Return False if the workers stopped at a checkpoint."""
        start = last_shown = last_look = time.monotonic()
        while not (finished := self._finished()):
            self.launcher.check(self.attempt)
            if time.monotonic() - last_look > STOPPED_SECONDS:  # This process was suspended too, and has seen nothing.
                self._seen.clear()
            self._check_stalls()
            last_look = time.monotonic()
            seconds = last_look - start
            if last_look - last_shown >= max(PROGRESS_SECONDS, min(60.0, seconds / 10)):
                last_shown = last_look
                log.info("%s: %s after %.0f s", self.label, self._position(self._ranks[0]), seconds)
            time.sleep(self.launcher.poll_seconds)
        return bool(finished["whole"])

    def _finished(self) -> dict[str, Any]:
        """What the first worker posted when it had finished, or {} while the cell runs. Raises if it has failed."""
        # In this order: each is posted before the one above it happens, so nothing is missed between the looks.
        ended = [child for child in self.children if child.poll() is not None]
        exits = self._exits()
        # How the workers wind down after this cannot harm the result.
        if finished := live.read(self.attempt.live, self._ranks[0], "finished"):
            return finished
        if exits:
            first = min(exits, key=lambda name: exits[name]["time"])
            code, output = exits[first]["code"], tail(self.attempt.log(first))
            last_line = f": {output.splitlines()[-1]}" if output and code > 0 else ""
            if code == live.OUT_OF_MEMORY_EXIT:
                raise CellFailed(f"the GPU of {first} ran out of memory", output, status="out_of_memory")
            raise CellFailed(f"{first} {ending(code)}{last_line}", output)
        if ended:
            reason = f"a process that starts the workers {ending(ended[0].returncode)} before they had finished"
            raise CellFailed(reason, tail(self.attempt.log(live.LAUNCHER)))
        return {}

    def _exits(self) -> dict[str, dict[str, Any]]:
        """The status and the time of each process that has ended."""
        exits = {}
        for path in self.attempt.live.glob("[!.]*.exit"):
            if posted := live.read(self.attempt.live, path.stem, "exit"):
                exits[path.stem] = posted
        return exits

    def _look(self, process: str, kind: str) -> tuple[dict[str, Any], float]:
        """What the process last posted, and for how long that has not changed."""
        now = time.monotonic()
        posted = live.read(self.attempt.live, process, kind)
        last, since = self._seen.get((process, kind), (None, now))
        if posted != last:
            since = now
            self._seen[process, kind] = posted, since
        return posted, now - since

    def _check_stalls(self) -> None:
        for name in self.processes:
            state, seconds = self._look(name, "state")
            if state.get("stopped") and seconds > min(STOPPED_SECONDS, self.job.stall_seconds / 2):
                raise CellFailed(f"{name} stalled: a signal stopped it {self._position(self._ranks[0])}")
        beats = [self._look(name, "beat") for name in self._ranks]
        # Workers wait for each other, so the cell has stalled only when none of them moves.
        silent = min(seconds for _, seconds in beats)
        if any(beat.get("step") for beat, _ in beats):
            slowest = max(beat.get("slowest_step_seconds", 0) for beat, _ in beats)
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
        self.launcher.ask_for_stacks(self.attempt, self._ranks, self.children)
        time.sleep(0.5)
        return "\n".join(
            f"{name}, {self._position(name)}:\n{tail(self.attempt.log(name), 30)}" for name in self._ranks[:8]
        )
