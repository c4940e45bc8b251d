"""What the processes of a running attempt tell their launcher, through small files that any node can write."""

import contextlib
import json
import threading
import time
from pathlib import Path
from typing import Any

LAUNCHER = "launcher"
BEAT_SECONDS = 1.0  # How often the first worker posts its beat.
_OTHERS_BEAT_SECONDS = 10.0  # The other workers post less often, to spare a shared file system.
OUT_OF_MEMORY_EXIT = 86  # The exit status of a worker whose GPU was full.


def post(folder: Path, process: str, kind: str, **values: Any) -> None:
    # These files need no fsync, so `files.replacing` would only be slower.
    scratch = folder / f".{process}.{kind}"
    scratch.write_text(json.dumps(values))
    scratch.replace(folder / f"{process}.{kind}")


def read(folder: Path, process: str, kind: str) -> dict[str, Any]:
    try:
        values: dict[str, Any] = json.loads((folder / f"{process}.{kind}").read_text())
    except OSError:  # It is not there yet; or, on NFS, another node replaced it in the middle of the read.
        return {}
    return values


def position(folder: Path, process: str) -> str:
    beat = read(folder, process, "beat")
    if not beat.get("step"):
        return "at start-up"
    if not beat["steps"]:  # A command's steps are not known.
        return f"at line {beat['step']} of its output"
    return f"at step {beat['step']} of {beat['steps']}"


class Heartbeat:
    """The training thread counts, so the beat stops when training does. Another thread posts, off the step's clock."""

    def __init__(self) -> None:
        self._values: dict[str, float] = {"step": 0, "steps": 0, "slowest_step_seconds": 0.0, "beats": 0}

    def expect(self, steps: int) -> None:
        self._values["steps"] = steps

    def stepped(self, step: int, seconds: float) -> None:
        self._values.update(step=step, slowest_step_seconds=max(self._values["slowest_step_seconds"], seconds))

    def beat(self) -> None:
        """Show that work goes on between two steps, as in a validation."""
        self._values["beats"] += 1

    def start_posting(self, folder: Path, rank: int) -> None:
        def post_changes() -> None:
            posted = None
            while True:
                values = dict(self._values)
                if values != posted:
                    with contextlib.suppress(OSError):
                        post(folder, f"rank-{rank}", "beat", **values)
                        posted = values
                time.sleep(BEAT_SECONDS if rank == 0 else _OTHERS_BEAT_SECONDS)

        threading.Thread(target=post_changes, daemon=True).start()
