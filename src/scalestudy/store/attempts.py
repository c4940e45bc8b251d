"""A cell's folder: its spec, and attempts that are only ever added to.

The attempts are the truth. An attempt has finished when its `outcome.json` says so, and that file is written last
and whole. The markers that Snakemake sees are derived from the attempts, and can be deleted at no cost.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from scalestudy.core.cell import Cell
from scalestudy.core.errors import StudyError
from scalestudy.core.files import read_json, write_json
from scalestudy.core.locks import is_held
from scalestudy.store import live

FINISHED = ("done", "diverged", "out_of_memory")  # These are results; "failed" and "interrupted" are not.


def _read_if_present(path: Path) -> dict[str, Any]:
    return read_json(path) if path.exists() else {}


def in_brief(outcome: dict[str, Any]) -> str:
    """The outcome's main figure, or the reason why it has none."""
    if "bytes_per_second" in outcome:
        return f"{1000 * outcome['latency_seconds']:.3g} ms, and {outcome['bytes_per_second'] / 1e6:,.1f} MB/s"
    speed = outcome.get("samples_per_second")
    return f"{speed:,.1f} samples/s" if speed else str(outcome.get("reason", "done"))


def read_spec(path: Path) -> Cell:
    try:
        return Cell.from_json(read_json(path))
    except (TypeError, KeyError) as error:
        raise StudyError(f"{path} is not a cell that this scalestudy knows ({error}); upgrade scalestudy") from error


@dataclass(frozen=True)
class Attempt:
    """One execution of a cell. What it reads from disk it reads once."""

    folder: Path

    @property
    def number(self) -> int:
        return int(self.folder.name)

    @property
    def trace(self) -> Path:
        return self.folder / "trace.h5"

    def rank_trace(self, rank: int) -> Path:
        """What that rank appends as it runs. `trace` is derived from these when all have ended."""
        return self.folder / f"rank-{rank}.trace.jsonl"

    @property
    def weights(self) -> Path:
        return self.folder / "weights.npz"

    @property
    def printed(self) -> Path:
        """A command's lines, each after the seconds at which it came."""
        return self.folder / "printed.tsv"

    @property
    def live(self) -> Path:
        return self.folder / "live"

    @property
    def checkpoint(self) -> Path:
        """It lies in the cell's folder, since the next attempt goes on from it. A worker run by hand keeps its own."""
        is_in_a_cell = self.folder.parent.name == "attempts"
        return (self.folder.parent.parent if is_in_a_cell else self.folder) / "checkpoint.h5"

    def log(self, process: str) -> Path:
        return self.folder / f"{process}.log"

    @cached_property
    def provenance(self) -> dict[str, Any]:
        return _read_if_present(self.folder / "provenance.json")

    @cached_property
    def outcome(self) -> dict[str, Any]:
        return _read_if_present(self.folder / "outcome.json")

    @cached_property
    def evaluation(self) -> dict[str, Any]:
        return _read_if_present(self.folder / "evaluation.json")

    @property
    def parts(self) -> list[dict[str, Any]]:
        """For each attempt that trained some of its steps, the `first_step`, the `workers` and the `transport`."""
        return [*self.outcome.get("resumed_from", []), self.outcome] if "workers" in self.outcome else []

    @property
    def device_model(self) -> str:
        """Every model of device that trained some of its steps."""
        return " + ".join(sorted({worker["device_model"] for part in self.parts for worker in part["workers"]}))

    @property
    def job_id(self) -> str:
        return str(self.provenance.get("slurm", {}).get("job_id", ""))

    def record(self, part: str, values: dict[str, Any]) -> None:
        """Write the `provenance`, the `outcome` or the `evaluation`."""
        write_json(self.folder / f"{part}.json", values)
        self.__dict__.pop(part, None)  # The cached property then reads it again.


@dataclass(frozen=True)
class StoredCell:
    """A view of one cell's folder as it was when first asked."""

    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    def refreshed(self) -> "StoredCell":
        """A new view, which reads the folder again."""
        return StoredCell(self.folder)

    @property
    def spec(self) -> Path:
        return self.folder / "spec.json"

    @property
    def job(self) -> Path:
        return self.folder / "job.json"

    @property
    def lock(self) -> Path:
        return self.folder / ".lock"

    @property
    def done_marker(self) -> Path:
        return self.folder / "done"

    @property
    def evaluated_marker(self) -> Path:
        return self.folder / "evaluated"

    def repeat_command(self, on_slurm: bool) -> str:
        return f"snakemake {'--profile slurm' if on_slurm else '--cores all'} --force {self.done_marker}"

    @cached_property
    def attempts(self) -> list[Attempt]:
        attempts = [Attempt(folder) for folder in (self.folder / "attempts").glob("*") if folder.name.isdecimal()]
        return sorted(attempts, key=lambda attempt: attempt.number)

    @cached_property
    def result(self) -> Attempt | None:
        """The latest finished attempt, never the best."""
        for attempt in reversed(self.attempts):
            if attempt.outcome.get("status") in FINISHED:
                return attempt
        return None

    @property
    def rerun_requested(self) -> bool:
        request = _read_if_present(self.folder / "rerun.json")
        return bool(request) and self.result is not None and self.result.number <= request["after_attempt"]

    @property
    def needs_training(self) -> bool:
        return self.result is None or self.rerun_requested

    @property
    def needs_evaluation(self) -> bool:
        """Whether a convergence cell lacks its test scores. One that diverged or ran out of memory never gets any."""
        result = self.result
        return result is None or (result.outcome["status"] == "done" and not result.evaluation)

    @property
    def running(self) -> bool:
        return bool(self.attempts) and not self.attempts[-1].outcome and is_held(self.lock)

    @property
    def failure(self) -> str:
        """Why the latest attempt failed, if it did. An earlier one may still be the result."""
        if not self.attempts or self.attempts[-1] == self.result or self.running:
            return ""
        return str(self.attempts[-1].outcome.get("reason", "it was killed before it could finish"))

    @property
    def progress(self) -> str:
        return live.position(self.attempts[-1].live, "rank-0") if self.running else ""

    @property
    def contributing(self) -> list[Attempt]:
        """The attempts that trained the result: its own, and those that it was resumed from."""
        if self.result is None:
            return []
        earlier = [part["attempt"] for part in self.result.outcome.get("resumed_from", [])]
        return [attempt for attempt in self.attempts if attempt == self.result or attempt.folder.name in earlier]

    @property
    def unreliable(self) -> str:
        """Why the result's timings cannot be trusted, or empty."""
        if self.result is None or self.result.outcome.get("train_seconds", 0) is None:  # A simulation has no timings.
            return ""
        for attempt in self.contributing:
            if attempt.provenance.get("unreliable"):
                return str(attempt.provenance["unreliable"])
        return ""

    def note(self, failure: str) -> str:
        """What a reader of the cell's figures should know."""
        if self.result is None:
            return failure
        notes = []
        if self.result.outcome.get("reason"):
            notes.append(self.result.outcome["reason"])
        if self.unreliable:
            notes.append(f"timings are unreliable: {self.unreliable}")
        resumed_steps = [str(part["first_step"]) for part in self.result.parts[1:]]
        if resumed_steps:
            notes.append(f"resumed at step {', '.join(resumed_steps)}")
        if failure:
            notes.append(f"a later attempt failed: {failure}")
        return "; ".join(notes)

    def write_spec(self, cell: Cell) -> None:
        if not self.spec.exists():
            write_json(self.spec, cell.to_json())

    def new_attempt(self) -> Attempt:
        """Make the next attempt's folder. The caller must hold the cell's lock."""
        number = self.attempts[-1].number + 1 if self.attempts else 1
        attempt = Attempt(self.folder / "attempts" / f"{number:04d}")
        attempt.folder.mkdir(parents=True)
        return attempt

    def request_rerun(self) -> None:
        """The request stands until a later attempt finishes. The old result stays in use until then."""
        write_json(self.folder / "rerun.json", {"after_attempt": self.attempts[-1].number})

    def cancel_rerun(self) -> None:
        (self.folder / "rerun.json").unlink(missing_ok=True)
