"""Prepares the probe for one process of a cell, and looks after it while the program runs."""

import json
import os
import shutil
import time
from pathlib import Path
from typing import Any

from scalestudy.core.cell import Cell
from scalestudy.engines.command import placeholders, probe
from scalestudy.engines.command.formats import FORMATS, file_patterns_of
from scalestudy.engines.command.probe.checkup import profiled_steps
from scalestudy.engines.command.probe.journal import RECORDS_SUFFIX, STOPPED_SUFFIX
from scalestudy.engines.command.probe.written_files import LIST_SUFFIX
from scalestudy.engines.command.probed.checkup_notes import notes_in, were_cut_short
from scalestudy.store.attempts import Attempt
from scalestudy.training.host_description import node_name
from scalestudy.training.transport import traffic_of

WIND_DOWN_SECONDS = 20.0  # For a program to leave by itself, once the probe has ended its training.
_STEPS_BEFORE_A_PROFILE = 10  # After the warm-up, where nobody knows when the program will end.


def probe_folder(attempt: Attempt) -> Path:
    return attempt.folder / "probe"


def was_stopped_by_probe(attempt: Attempt) -> bool:
    """All is then recorded, and how the program winds down does not count."""
    return any(probe_folder(attempt).glob(f"*/*{STOPPED_SUFFIX}"))


class ProbeSite:
    def __init__(self, cell: Cell, attempt: Attempt, rank: int, has_checkup: bool = False) -> None:
        self._cell = cell
        self._has_checkup = has_checkup
        self._attempt = attempt
        self._folder = (probe_folder(attempt) / str(rank)).absolute()
        self._stopped_since: float | None = None
        # A container is sure to see the study folder, and may not see this package.
        self.python_path = (attempt.live / f"probe-{rank}").absolute()
        source = Path(probe.__file__).parent
        shutil.copytree(source, self.python_path / "scalestudy_probe", ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copyfile(source / "startup.py", self.python_path / "sitecustomize.py")
        self._folder.mkdir(parents=True)

    @property
    def _ends_the_program(self) -> bool:
        return self._cell.measures_throughput and not placeholders.told_to(self._cell) & {"steps", "seconds"}

    @property
    def extra_steps(self) -> int:
        """Those that a program which is told its `{steps}` takes after the timed ones, for its profile."""
        cell = self._cell
        is_told_its_steps = cell.measures_throughput and cell.steps and "steps" in placeholders.told_to(cell)
        return profiled_steps.COUNT if is_told_its_steps and self._attempt.profile.is_dir() else 0

    def _profile_settings(self) -> dict[str, Any] | None:
        if not self._attempt.profile.is_dir():
            return None
        after_step = self._cell.untimed_steps + (self._cell.steps if self.extra_steps else _STEPS_BEFORE_A_PROFILE)
        folder = str(self._attempt.profile.absolute())
        return {"folder": folder, "after_step": None if self._ends_the_program else after_step}

    def _checkup_settings(self) -> dict[str, Any] | None:
        if not self._has_checkup:
            return None
        return {
            "started": time.time(),
            "node": node_name(),
            "nodes": len(self._cell.layout),
            "keeps_loader": self._cell.measures_throughput and not self._ends_the_program,
        }

    @property
    def variables(self) -> dict[str, str]:
        cell = self._cell
        window = {"untimed_steps": cell.untimed_steps, "steps": cell.steps, "seconds": cell.seconds}
        settings = {
            "folder": str(self._folder),
            "file_patterns": file_patterns_of(FORMATS.values()),
            "window": window if self._ends_the_program else None,
            # Counting slows the first step, which is on the clock of a time to target.
            "counts_flops": cell.measures_throughput,
            "checkup": self._checkup_settings(),
            "profile": self._profile_settings(),
        }
        return {probe.SETTINGS_VARIABLE: json.dumps(settings)}

    def recorded_bytes(self) -> int:
        """It grows as long as the program takes steps, whether or not that prints anything."""
        return sum(path.stat().st_size for path in self._folder.glob(f"*{RECORDS_SUFFIX}"))

    def has_reached_checkup(self) -> bool:
        return bool(notes_in(self._folder))

    def is_in_checkup(self) -> bool:
        """Or in the profiled steps that follow its timed ones, and still in time."""
        return any("until" not in note and time.time() < note["due"] for note in notes_in(self._folder))

    def was_lost_in_checkup(self) -> bool:
        """Call when the program has ended. Its training was then whole, so its exit status does not count."""
        return were_cut_short(notes_in(self._folder))

    def is_overdue(self) -> bool:
        """Whether the program goes on long after the probe has ended its training, or hangs in its checkup.

        Call it regularly.
        """
        if self.is_in_checkup():
            self._stopped_since = None
            return False
        if self.was_lost_in_checkup():
            return True
        if self._stopped_since is None and any(self._folder.glob(f"*{STOPPED_SUFFIX}")):
            self._stopped_since = time.monotonic()
        return self._stopped_since is not None and time.monotonic() - self._stopped_since > WIND_DOWN_SECONDS

    def traffic(self) -> dict[str, Any]:
        """What `describe_traffic` would have given inside the program. Empty unless each of its ranks has told."""
        told = [_last_traffic(path) for path in self._folder.glob(f"*{RECORDS_SUFFIX}")]
        if not (told and all(told)):
            return {}
        connections = [connection for traffic in told for connection in traffic["connections"]]
        return traffic_of(connections, [name for traffic in told for name in traffic["open_files"]])

    def keep_files(self) -> None:
        """Copy the structured files that the program wrote outside the attempt. The next cell may write over them."""
        lists = self._folder.glob(f"*{LIST_SUFFIX}")
        paths = {Path(os.fsdecode(name)) for listing in lists for name in listing.read_bytes().split(b"\0") if name}
        for path in paths:
            if path.is_file() and not path.resolve().is_relative_to(self._attempt.folder.resolve()):
                copy = self._attempt.folder / "kept" / path.resolve().relative_to(path.anchor)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(path, copy)


def _last_traffic(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        lines = [line for line in file if line.startswith(b'{"record":"traffic"') and line.endswith(b"\n")]
    return dict(json.loads(lines[-1])["traffic"]) if lines else {}
