"""What the processes of a running attempt tell their launcher, through small files that any node can write."""

import contextlib
import json
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

LAUNCHER = "launcher"
SERVER = "server"  # A parameter server's name is this and the number of its node.
PS_SCHEDULER = "scheduler"  # The process through which parameter servers and their workers find each other.
BEAT_SECONDS = 1.0  # How often the first worker posts its beat.
_OTHERS_BEAT_SECONDS = 10.0  # The other workers post less often, to spare a shared file system.
OUT_OF_MEMORY_EXIT = 86  # The exit status of a worker whose GPU was full, or of a trial whose batch did not fit.
FULL_DISK_EXIT = 87  # That of a worker or a job that found the disk full, or its quota exceeded.
LONGEST_WRITE_SECONDS = 3600.0  # A write that takes longer is taken to hang.


def post(folder: Path, process: str, kind: str, **values: Any) -> None:
    # These files need no fsync, so `files.replacing` would only be slower.
    scratch = folder / f".{process}.{kind}"
    scratch.write_text(json.dumps(values))
    scratch.replace(folder / f"{process}.{kind}")


def read(folder: Path, process: str, kind: str) -> dict[str, Any]:
    try:
        values = json.loads((folder / f"{process}.{kind}").read_bytes())
    except (OSError, ValueError):  # It is not there yet, or damaged; or, on NFS, it was replaced during the read.
        return {}
    return values if isinstance(values, dict) else {}


def posters(folder: Path, *kinds: str) -> dict[str, list[str]]:
    """For each kind, the processes that have posted one. This opens only the folder, however many there are."""
    processes: dict[str, list[str]] = {kind: [] for kind in kinds}
    with contextlib.suppress(OSError):  # Such as a stale handle on NFS. The next look sees what this one missed.
        for path in folder.iterdir():
            process, _, kind = path.name.partition(".")
            if process and kind in processes:
                processes[kind].append(process)
    return processes


def position(folder: Path, process: str) -> str:
    """How far the process has come, in words such as `at step 5 of 20`."""
    beat = read(folder, process, "beat")
    if not beat.get("step"):
        return "at start-up"
    if not beat.get("steps"):  # A command's steps are not known.
        return f"at line {beat['step']} of its output"
    return f"at step {beat['step']} of {beat['steps']}"


class Heartbeat:
    """The training thread counts, so the beat stops when training does. Another thread posts, off the step's clock."""

    def __init__(self) -> None:
        self._values: dict[str, float] = {"step": 0, "steps": 0, "slowest_step_seconds": 0.0, "beats": 0}
        self._writes_until = 0.0  # On the monotonic clock.

    def expect(self, steps: int) -> None:
        self._values["steps"] = steps

    def stepped(self, step: int, seconds: float) -> None:
        self._values.update(step=step, slowest_step_seconds=max(self._values["slowest_step_seconds"], seconds))

    def beat(self) -> None:
        """Show that work goes on between two steps, as in a validation."""
        self._values["beats"] += 1

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Keep beating through the block. On slow storage one write may take longer than `stall_seconds`."""
        self._writes_until = time.monotonic() + LONGEST_WRITE_SECONDS
        try:
            yield
        finally:
            self._writes_until = 0.0
            self.beat()

    def start_posting(self, folder: Path, rank: int) -> None:
        def post_changes() -> None:
            posted = None
            while True:
                if time.monotonic() < self._writes_until:
                    self.beat()
                values = dict(self._values)
                if values != posted:
                    with contextlib.suppress(OSError):
                        post(folder, f"rank-{rank}", "beat", **values)
                        posted = values
                time.sleep(BEAT_SECONDS if rank == 0 else _OTHERS_BEAT_SECONDS)

        threading.Thread(target=post_changes, daemon=True).start()
