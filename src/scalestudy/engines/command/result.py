"""Derives a command's outcome from what it printed. New patterns read an old output again, in place of a new run."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from scalestudy.core.cell import Cell
from scalestudy.core.files import read_json, write_json
from scalestudy.engines.command.reading import Reading
from scalestudy.store.attempts import Attempt
from scalestudy.store.rank_trace import ended_trace
from scalestudy.store.root import Store
from scalestudy.store.trace import Progress, StepLog, write_trace


@dataclass(frozen=True)
class CommandRun:
    """A run of a program to its end, whatever was then read from its output."""

    attempt: Attempt
    seconds: float
    workers: list[dict[str, Any]]


def _note_path(store: Store, cell: Cell) -> Path:
    """The note of the program's latest run. Cells that differ only in how the output is read share one."""
    program = replace(cell, metrics=(), metrics_scope="", tokens_per_sample=0, accuracy_unit="fraction")
    if not cell.steps:  # Otherwise `untimed_steps` is part of the {steps} that the program is told.
        program = replace(program, untimed_steps=0)
    return store.command_runs / f"{program.name}.json"


def earlier_run(store: Store, cell: Cell) -> CommandRun | None:
    path = _note_path(store, cell)
    if not path.exists():
        return None
    note = read_json(path)
    attempt = Attempt(Path(note["attempt"]))
    return CommandRun(attempt, note["seconds"], note["workers"]) if attempt.printed.exists() else None


def read_new_run(store: Store, cell: Cell, attempt: Attempt) -> dict[str, Any]:
    """The outcome of a program that has just ended, from the traces of its ranks."""
    first_trace = ended_trace(attempt, 0)
    reading = Reading(cell)
    for line in first_trace.all_of("line"):
        reading.add(line["seconds"], line["text"])
    workers = [first_trace.worker]
    if not reading.diverged:  # A program that diverges is stopped, and its other ranks have no end.
        other_ranks = range(1, len(cell.worker_devices))
        workers += [ended_trace(attempt, rank, left_out=["line"]).worker for rank in other_ranks]
    return _conclude(store, reading, CommandRun(attempt, first_trace.last_of("end")["seconds"], workers))


def read_again(store: Store, cell: Cell, earlier: CommandRun, attempt: Attempt) -> dict[str, Any]:
    """The outcome of a new attempt that runs nothing, from what an earlier run printed."""
    shutil.copyfile(earlier.attempt.printed, attempt.printed)
    reading = Reading(cell)
    with attempt.printed.open(encoding="utf-8", newline="\n") as printed:
        for row in printed:
            seconds, _, line = row.removesuffix("\n").partition("\t")
            reading.add(float(seconds), line)
    return _conclude(store, reading, replace(earlier, attempt=attempt))


def _conclude(store: Store, reading: Reading, run: CommandRun) -> dict[str, Any]:
    """Write the attempt's evaluation and its trace.h5, and return its outcome."""
    cell, attempt = reading.cell, run.attempt
    if not reading.diverged:  # The run is noted first, so that it is kept if a pattern turns out to be wrong.
        note = {"attempt": str(attempt.folder), "seconds": run.seconds, "workers": run.workers}
        write_json(_note_path(store, cell), note)
    outcome, curve, test_scores = reading.result(run.seconds)
    transport = "one node" if len(cell.layout) == 1 else "not measured"
    outcome |= {"workers": run.workers, "transport": transport, "first_step": 0}
    attempt.record("evaluation", test_scores)
    write_trace(attempt.trace, Progress(curve=curve), [StepLog.empty(0)], [], outcome)
    return outcome
