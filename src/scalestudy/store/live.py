"""What the processes of a running attempt tell their launcher, through small files that any node can write."""

import json
import time
from pathlib import Path
from typing import Any

BEAT_SECONDS = 1.0
OUT_OF_MEMORY_EXIT = 86  # The exit status of a worker whose GPU was full.


def post(folder: Path, process: str, kind: str, **values: Any) -> None:
    # Not `files.replacing`: its fsync would stall a timed step.
    scratch = folder / f".{process}.{kind}"
    scratch.write_text(json.dumps(values))
    scratch.replace(folder / f"{process}.{kind}")


def read(folder: Path, process: str, kind: str) -> dict[str, Any]:
    try:
        values: dict[str, Any] = json.loads((folder / f"{process}.{kind}").read_text())
    except FileNotFoundError:
        return {}
    return values


def position(folder: Path, process: str) -> str:
    beat = read(folder, process, "beat")
    return f"at step {beat['step']} of {beat['steps']}" if beat else "at start-up"


class Heartbeat:
    """Posted by the training thread itself, so that it stops when training does."""

    def __init__(self, folder: Path, process: str, steps: int) -> None:
        self._folder = folder
        self._process = process
        self._steps = steps
        self._step = 0
        self._slowest = 0.0
        self._posted = 0.0

    def stepped(self, step: int, seconds: float) -> None:
        self._step = step
        self._slowest = max(self._slowest, seconds)
        self.beat(force=step == 1)

    def beat(self, force: bool = False) -> None:
        now = time.monotonic()
        if force or now - self._posted >= BEAT_SECONDS:
            self._posted = now
            values = {"step": self._step, "steps": self._steps, "slowest_step_seconds": self._slowest, "clock": now}
            post(self._folder, self._process, "beat", **values)
