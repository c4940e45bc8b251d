"""Stores what was read from a program's output. New patterns read an old output again, in place of a new run."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from scalestudy.core.cell import Cell
from scalestudy.core.files import read_json, write_json
from scalestudy.engines.command.reading import Reading
from scalestudy.store.attempts import Attempt
from scalestudy.store.root import STORE_HERE
from scalestudy.store.trace import Progress, StepLog, write_trace


def _last_run(cell: Cell) -> Path:
    """Names the latest attempt in which this program ran to its end, whatever was then read from it."""
    run = replace(cell, metrics=(), metrics_scope="", tokens_per_sample=0, accuracy_unit="fraction")
    return STORE_HERE.command_runs / f"{(run if cell.steps else replace(run, untimed_steps=0)).name}.json"


def store(attempt: Attempt, reading: Reading, seconds: float, workers: list[dict[str, Any]]) -> None:
    if not reading.diverged:
        write_json(_last_run(reading.cell), {"attempt": str(attempt.folder), "seconds": seconds, "workers": workers})
    outcome, curve, scores = reading.result(seconds)
    transport = "one node" if len(reading.cell.layout) == 1 else "not measured"
    outcome |= {"workers": workers, "transport": transport, "first_step": 0}
    attempt.record("evaluation", scores)
    write_trace(attempt.trace, Progress(curve=curve), [StepLog.empty(0)], [], outcome)


def earlier_run(cell: Cell) -> Attempt | None:
    path = _last_run(cell)
    found = Attempt(Path(read_json(path)["attempt"])) if path.exists() else None
    return found if found and found.printed.exists() else None


def read_again(cell: Cell, earlier: Attempt, attempt: Attempt) -> None:
    run, reading = read_json(_last_run(cell)), Reading(cell)
    shutil.copyfile(earlier.printed, attempt.printed)
    with attempt.printed.open(encoding="utf-8", newline="\n") as printed:
        for row in printed:
            seconds, _, line = row.removesuffix("\n").partition("\t")
            reading.add(float(seconds), line)
    store(attempt, reading, run["seconds"], run["workers"])
