"""Runs one attempt of a cell, or scores the weights that it saved."""

import logging
import math
import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from scalestudy.core import own_code
from scalestudy.core.cell import COMMAND, Cell
from scalestudy.core.errors import StudyError
from scalestudy.core.lifetimes import dying_with
from scalestudy.engines.command import result
from scalestudy.launch import processes, provenance, shim
from scalestudy.launch.environments import Interpreter
from scalestudy.launch.job import Job, pack
from scalestudy.launch.processes import Launcher
from scalestudy.launch.watch import CellFailed, Watch, ending, tail
from scalestudy.store import checkpoint
from scalestudy.store.attempts import FINISHED, Attempt, StoredCell, in_brief, read_spec
from scalestudy.store.root import Store
from scalestudy.store.trace import read_result
from scalestudy.tasks.images.packed import is_packed

log = logging.getLogger(__name__)

LauncherFor = Callable[[StoredCell, Cell, Job], Launcher]

_TOO_SHORT = "it had no more steps than `untimed_steps`"


def train(store: Store, name: str, launcher_for: LauncherFor) -> None:
    """Add an attempt to the cell, and raise if it fails."""
    cell, job, launcher = _open(store.cell(name), launcher_for)
    with launcher.claim(store.cell(name)) as wanted:
        if wanted:
            attempt = _add_attempt(store, store.cell(name), cell, job, launcher)
    if not wanted:
        log.info("%s has finished since this job was planned", name)
    elif attempt.outcome["status"] in FINISHED:
        log.info("%s: %s", name, in_brief(attempt.outcome))
    else:
        try:
            launcher.go_on_later(attempt)
        except StudyError as error:
            if attempt.outcome["status"] == "interrupted":
                attempt.record("outcome", attempt.outcome | CellFailed(str(error)).outcome)
        outcome = attempt.outcome
        raise StudyError(f"{outcome['output']}\n{name} failed: {outcome['reason']}\nlogs: {attempt.folder}".strip())
    store.cell(name).done_marker.touch()


def _add_attempt(store: Store, stored: StoredCell, cell: Cell, job: Job, launcher: Launcher) -> Attempt:
    if stored.attempts and stored.attempts[-1] == stored.result:
        checkpoint.delete(stored.result.checkpoint)  # Left by a kill just after the result. A rerun is whole.
    attempt = stored.new_attempt()
    start = time.monotonic()
    try:
        outcome = _run(store, stored, attempt, cell, job, launcher)
    except CellFailed as failure:
        outcome = failure.outcome
    except StudyError as error:
        outcome = CellFailed(str(error)).outcome
    except KeyboardInterrupt:
        outcome = CellFailed("it was interrupted", status="interrupted").outcome
    attempt.record("outcome", outcome | {"wall_seconds": time.monotonic() - start})
    shutil.rmtree(attempt.live, ignore_errors=True)
    if outcome["status"] in FINISHED:
        checkpoint.delete(attempt.checkpoint)
    return attempt


def _run(
    store: Store, stored: StoredCell, attempt: Attempt, cell: Cell, job: Job, launcher: Launcher
) -> dict[str, Any]:
    note = partial(_note, attempt)
    if attempt.number == 1 and cell.engine == COMMAND and (earlier := result.earlier_run(cell)):
        log.info("%s is read from the output in %s", stored.name, earlier.folder)
        doubt = earlier.provenance["unreliable"].replace(_TOO_SHORT, "")  # That is judged anew.
        note(**earlier.provenance | {"read_from": str(earlier.folder), "unreliable": doubt})
        result.read_again(cell, earlier, attempt)
        return _checked_result(cell, attempt)
    with launcher.turn(timed=cell.needs_whole_machine), processes.reserved_port(hold=cell.engine != COMMAND) as port:
        note(**provenance.describe(stored, launcher.is_remote), **launcher.describe())
        interpreter = _prepare(store, cell, job, launcher)
        worker = _worker_command("train", store, interpreter, stored, attempt, job, cell)
        planned = launcher.plan(worker, interpreter, port)
        variables = provenance.tuning_variables(os.environ | planned[f"{shim.RANK}-0"].variables)
        note(worker_command=shlex.join(worker), variables=variables)
        if attempt.checkpoint.exists():
            log.info("%s goes on from its checkpoint", stored.name)
        with processes.started(launcher, planned, interpreter, attempt) as children:
            watch = Watch(launcher, attempt, job, list(planned), children, stored.name)
            whole = watch.until_finished()
            if watch.was_paused:
                note(unreliable="it was suspended for a while")
    if not whole:
        return CellFailed("it stopped near its time limit", status="interrupted").outcome | {"at_time_limit": True}
    return _checked_result(cell, attempt)


def _note(attempt: Attempt, **values: Any) -> None:
    attempt.record("provenance", attempt.provenance | values)


def _checked_result(cell: Cell, attempt: Attempt) -> dict[str, Any]:
    outcome = read_result(attempt.trace)
    is_short = outcome["status"] == "done" and outcome.get("steps", math.inf) <= cell.untimed_steps
    doubts = attempt.provenance["unreliable"], provenance.crowding(cell, outcome["workers"]), _TOO_SHORT * is_short
    _note(attempt, unreliable=next(filter(None, doubts), ""))
    return outcome


def evaluate(store: Store, name: str, launcher_for: LauncherFor) -> None:
    """Score the cell's result on the test split, unless that has been done."""
    stored = store.cell(name)
    cell, job, launcher = _open(stored, launcher_for)
    if not cell.keeps_weights or stored.result is None:
        raise StudyError(f"{name} has no weights to score; only a finished convergence cell has")
    if stored.needs_evaluation:
        path = stored.result.log("evaluate")
        with launcher.turn(timed=False), path.open("wb") as output:
            interpreter = _prepare(store, cell, job, launcher)
            code = subprocess.call(
                _worker_command("evaluate", store, interpreter, stored, stored.result, job, cell),
                env=processes.inherited_variables()
                | interpreter.variables()
                | processes.thread_variables(cell.cpus_per_device),
                stdout=output,
                stderr=subprocess.STDOUT,
                preexec_fn=dying_with(os.getpid()),
            )
        if code:
            raise StudyError(f"{tail(path)}\nthe evaluation of {name} {ending(code)}".strip())
    stored.evaluated_marker.touch()


def _open(stored: StoredCell, launcher_for: LauncherFor) -> tuple[Cell, Job, Launcher]:
    if not (stored.spec.exists() and stored.job.exists()):
        raise StudyError(f"no study here has planned a cell {stored.name}; `scalestudy status` lists the cells")
    cell = read_spec(stored.spec)
    if cell.name != stored.name:
        raise StudyError(f"{stored.spec} has been edited; delete it, and change the config instead")
    job = Job.read(stored.job)
    return cell, job, launcher_for(stored, cell, job)


def _prepare(store: Store, cell: Cell, job: Job, launcher: Launcher) -> Interpreter:
    """A finished cell declares no inputs, so when it is forced to run again they may be gone."""
    own_code.check_unchanged(job.code, cell.code_digest)
    if job.dataset and not is_packed(store.packed_folder(job.dataset.name)):
        pack(job.dataset, store)
    return launcher.interpreter()


def _worker_command(
    task: str, store: Store, interpreter: Interpreter, stored: StoredCell, attempt: Attempt, job: Job, cell: Cell
) -> list[str]:
    if cell.engine == COMMAND:  # A site's set-up and container go round the program, not round what watches it.
        borrowed = ["sh", "-c", 'PATH="$0:$PATH" exec "$@"', str(interpreter.python.parent)] * bool(cell.framework)
        watcher = [
            sys.executable,
            "-P",
            "-m",
            "scalestudy.engines.command.supervisor",
            str(stored.spec),
            str(attempt.folder),
        ]
        return [*watcher, *interpreter.prefix, *borrowed]
    options = ["--data", str(job.data_folder(store))] if job.dataset else []
    options += ["--stage", job.dataset.stage] if job.dataset and job.dataset.stage else []
    options += ["--model-file", job.code[0]] if cell.has_own_model else []
    options += ["--sync-file", job.code[cell.has_own_model]] if cell.has_own_sync and task == "train" else []
    options += ["--checkpoint-seconds", str(job.checkpoint_seconds)]
    return interpreter.command("scalestudy.worker", task, str(stored.spec), str(attempt.folder), *options)
