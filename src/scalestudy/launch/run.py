"""Runs one attempt of a cell, or scores the weights that it saved."""

import contextlib
import logging
import os
import platform
import shutil
import subprocess
import time
from pathlib import Path
from typing import Any

import psutil

from scalestudy.cell import Cell
from scalestudy.data.packed import is_packed
from scalestudy.errors import StudyError
from scalestudy.installation import cache_folder
from scalestudy.launch import local, provenance, shim
from scalestudy.launch.environments import Interpreter, interpreter_for
from scalestudy.launch.job import Job
from scalestudy.launch.machine import Machine
from scalestudy.launch.watch import CellFailed, Watch, ending, tail
from scalestudy.locks import lock
from scalestudy.store.attempts import Attempt, StoredCell, read_spec
from scalestudy.store.trace import read_result

log = logging.getLogger(__name__)

DRIVER_VARIABLE = "SCALESTUDY_DRIVER_PID"


def train(name: str) -> None:
    """Add an attempt to the cell, and raise if it fails."""
    stored = StoredCell(name)
    cell, job = _open(stored)
    machine = Machine.detect(cell.device)
    machine.check(cell, job.oversubscribe, key=name)
    with lock(stored.lock, f"another job that is running {name}"):
        _check_driver()
        attempt = stored.new_attempt()
        start = time.monotonic()
        try:
            outcome = _run(stored, attempt, cell, job, machine)
        except CellFailed as failure:
            outcome = failure.outcome
        except StudyError as error:
            outcome = CellFailed(str(error)).outcome
        except KeyboardInterrupt:
            outcome = CellFailed("it was interrupted").outcome
        attempt.record("outcome", outcome | {"wall_seconds": time.monotonic() - start})
        shutil.rmtree(attempt.live, ignore_errors=True)
    if outcome["status"] == "failed":
        raise StudyError(f"{outcome['output']}\n{name} failed: {outcome['reason']}\nlogs: {attempt.folder}".strip())
    stored.done_marker.touch()
    log.info("%s: %s", name, outcome.get("reason") or f"{outcome['samples_per_second']:,.1f} samples/s")


def _run(stored: StoredCell, attempt: Attempt, cell: Cell, job: Job, machine: Machine) -> dict[str, Any]:
    interpreter = _prepare(cell, job)
    worker = _worker_command("train", interpreter, stored, attempt, job)
    with lock(_machine_lock(), "another study's job, so that this cell is timed alone"):
        attempt.record("provenance", provenance.describe(stored, worker, machine.shortfall(cell)))
        processes = local.plan_processes(cell, worker, interpreter, machine)
        with local.started(processes, interpreter, attempt) as children:
            Watch(attempt, job, list(processes), children, stored.name).until_finished(_check_driver)
    if not attempt.trace.exists():
        raise CellFailed("the workers ended without a result", tail(attempt.log(f"{shim.RANK}-0")))
    return read_result(attempt.trace)


def evaluate(name: str) -> None:
    """Score the cell's result on the test split, unless that has been done."""
    stored = StoredCell(name)
    cell, job = _open(stored)
    if cell.measure != "convergence" or stored.result is None:
        raise StudyError(f"{name} has no weights to score; only a finished convergence cell has")
    if stored.needs_evaluation:
        interpreter = _prepare(cell, job)
        path = stored.result.log("evaluate")
        with lock(_machine_lock(), "a timed cell to end", shared=True), path.open("wb") as output:
            code = subprocess.call(
                _worker_command("evaluate", interpreter, stored, stored.result, job),
                env=local.inherited_variables()
                | interpreter.variables()
                | local.thread_variables(cell.cpus_per_device),
                stdout=output,
                stderr=subprocess.STDOUT,
                preexec_fn=shim.dying_with(os.getpid()),
            )
        if code:
            raise StudyError(f"{tail(path)}\nthe evaluation of {name} {ending(code)}".strip())
    stored.evaluated_marker.touch()


def _open(stored: StoredCell) -> tuple[Cell, Job]:
    if not (stored.spec.exists() and stored.job.exists()):
        raise StudyError(f"no study here has planned a cell {stored.name}; `scalestudy status` lists the cells")
    cell = read_spec(stored.spec)
    if cell.name != stored.name:
        raise StudyError(f"{stored.spec} has been edited; delete it, and change the config instead")
    return cell, Job.read(stored.job)


def _prepare(cell: Cell, job: Job) -> Interpreter:
    """A finished cell declares no inputs, so when it is forced to run again they may be gone."""
    if job.dataset and job.data_folder and not is_packed(job.data_folder):
        from scalestudy.data.pack import ensure_packed

        ensure_packed(job.dataset, job.data_folder)
    return interpreter_for(cell, job.python)


def _worker_command(task: str, interpreter: Interpreter, stored: StoredCell, attempt: Attempt, job: Job) -> list[str]:
    data = ["--data", str(job.data_folder)] if job.data_folder else []
    return interpreter.command("scalestudy.worker", task, str(stored.spec), str(attempt.folder), *data)


def _machine_lock() -> Path:
    return cache_folder() / "locks" / f"{platform.node()}.lock"


def _check_driver() -> None:
    """A job that outlived its driver would run beside the next driver's jobs, and bend their timings."""
    if pid := os.environ.get(DRIVER_VARIABLE):
        with contextlib.suppress(psutil.NoSuchProcess):
            if psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE:
                return
        raise StudyError("the Snakemake that started it has ended")
