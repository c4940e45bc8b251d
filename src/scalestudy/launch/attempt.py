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
from typing import Any

from scalestudy.core import own_code
from scalestudy.core.cell import Cell
from scalestudy.core.errors import StudyError
from scalestudy.core.lifetimes import dying_with
from scalestudy.engines.command import result as command_result
from scalestudy.launch import processes, provenance, shim
from scalestudy.launch.environments import Interpreter
from scalestudy.launch.job import Job, is_packed, pack
from scalestudy.launch.outcome import derive_outcome
from scalestudy.launch.processes import Launcher
from scalestudy.launch.watch import CellFailed, Watch, ending, tail
from scalestudy.store import checkpoint
from scalestudy.store.attempts import FINISHED, Attempt, StoredCell, in_brief, read_spec
from scalestudy.store.root import Store

log = logging.getLogger(__name__)

LauncherFor = Callable[[StoredCell, Cell, Job], Launcher]

_FIRST_RANK = f"{shim.RANK}-0"
_RANKS_FINISHED = "ranks_finished"  # In the provenance: the attempt's own traces hold a whole result.
_TOO_SHORT = "it had no more steps than `untimed_steps`"


def train(store: Store, name: str, launcher_for: LauncherFor) -> None:
    """Add an attempt to the cell, and raise if it fails."""
    cell, job, launcher = _open(store.cell(name), launcher_for)
    with launcher.claim(store.cell(name)) as is_wanted:
        if is_wanted:
            stored = store.cell(name)
            attempt = _recover(store, stored, cell, launcher) or _add_attempt(store, stored, cell, job, launcher)
    if not is_wanted:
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


def _recover(store: Store, stored: StoredCell, cell: Cell, launcher: Launcher) -> Attempt | None:
    """Give the latest attempt its result, if its launcher was ended after all ranks had finished their work."""
    attempt = stored.attempts[-1] if stored.attempts else None
    if attempt is None or attempt == stored.result or not attempt.provenance.get(_RANKS_FINISHED):
        return None
    log.info("%s had finished its work, so its result is read from the traces in %s", stored.name, attempt.folder)
    try:
        with launcher.turn(timed=cell.needs_whole_machine):
            outcome = _read_traces(store, cell, attempt)
    except (CellFailed, StudyError) as error:
        log.info("%s runs again after all: %s", stored.name, error)
        return None
    _conclude(attempt, outcome | {"wall_seconds": attempt.outcome.get("wall_seconds")})
    return attempt


def _add_attempt(store: Store, stored: StoredCell, cell: Cell, job: Job, launcher: Launcher) -> Attempt:
    if stored.attempts and stored.attempts[-1] == stored.result:
        # A kill just after the result may have left its checkpoint, and a rerun must start from the beginning.
        checkpoint.delete(stored.result.checkpoint)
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
    _conclude(attempt, outcome | {"wall_seconds": time.monotonic() - start})
    return attempt


def _conclude(attempt: Attempt, outcome: dict[str, Any]) -> None:
    attempt.record("outcome", outcome)
    shutil.rmtree(attempt.live, ignore_errors=True)
    if outcome["status"] in FINISHED:
        checkpoint.delete(attempt.checkpoint)


def _run(
    store: Store, stored: StoredCell, attempt: Attempt, cell: Cell, job: Job, launcher: Launcher
) -> dict[str, Any]:
    """Return the attempt's outcome, or raise."""
    is_command = not cell.engine_spec.is_built_in
    earlier_run = command_result.earlier_run(store, cell) if is_command and attempt.number == 1 else None
    if earlier_run:
        return _read_again(store, cell, earlier_run, attempt)
    with launcher.turn(timed=cell.needs_whole_machine), processes.reserved_port(hold=not is_command) as port:
        _note(attempt, **provenance.describe(stored, launcher.is_remote), **launcher.describe())
        interpreter = _prepare(store, cell, job, launcher)
        if is_command:
            by_hand = launched = _supervisor_command(interpreter, stored, attempt, cell)
        else:
            by_hand = _worker_command("train", store, interpreter, stored, attempt, job, cell)
            launched = [*by_hand, "--record-only"]
        planned = launcher.plan(launched, interpreter, port)
        variables = provenance.tuning_variables(os.environ | planned[_FIRST_RANK].variables)
        _note(attempt, worker_command=shlex.join(by_hand), variables=variables)
        if attempt.checkpoint.exists():
            log.info("%s goes on from its checkpoint", stored.name)
        with processes.started(launcher, planned, interpreter, attempt) as children:
            watch = Watch(launcher, attempt, job, list(planned), children, stored.name)
            is_whole = watch.until_finished()
            if watch.was_paused:
                _note(attempt, unreliable="it was suspended for a while")
            _note(attempt, **{_RANKS_FINISHED: is_whole})
        if not is_whole:
            stop = CellFailed("it stopped near its time limit", status="interrupted")
            return stop.outcome | {"at_time_limit": True}
        # This is still the cell's turn, so that reading a long trace does not slow the next cell's steps.
        return _read_traces(store, cell, attempt)


def _read_traces(store: Store, cell: Cell, attempt: Attempt) -> dict[str, Any]:
    """The outcome of an attempt whose ranks have all finished."""
    is_built_in = cell.engine_spec.is_built_in
    outcome = derive_outcome(cell, attempt) if is_built_in else _read_command_output(store, cell, attempt)
    _note_doubts(cell, attempt, outcome)
    return outcome


def _read_command_output(store: Store, cell: Cell, attempt: Attempt) -> dict[str, Any]:
    try:
        return command_result.read_new_run(store, cell, attempt)
    except StudyError as error:  # The last lines show what a pattern should have matched.
        raise CellFailed(str(error), tail(attempt.log(_FIRST_RANK))) from error


def _read_again(store: Store, cell: Cell, earlier_run: command_result.CommandRun, attempt: Attempt) -> dict[str, Any]:
    earlier = earlier_run.attempt
    log.info("%s is read from the output in %s", cell.name, earlier.folder)
    doubt = earlier.provenance["unreliable"].replace(_TOO_SHORT, "")  # That doubt is judged anew.
    _note(
        attempt, **earlier.provenance | {"read_from": str(earlier.folder), "unreliable": doubt, _RANKS_FINISHED: False}
    )
    outcome = command_result.read_again(store, cell, earlier_run, attempt)
    _note_doubts(cell, attempt, outcome)
    return outcome


def _note(attempt: Attempt, **values: Any) -> None:
    attempt.record("provenance", attempt.provenance | values)


def _note_doubts(cell: Cell, attempt: Attempt, outcome: dict[str, Any]) -> None:
    """Add the first reason to distrust the attempt's timings to its provenance."""
    doubt = attempt.provenance["unreliable"] or provenance.crowding(cell, outcome["workers"])
    is_too_short = outcome["status"] == "done" and outcome.get("steps", math.inf) <= cell.untimed_steps
    if is_too_short and not doubt:
        doubt = _TOO_SHORT
    _note(attempt, unreliable=doubt)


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
    """Check the cell's inputs. A finished cell declares none, so when it is forced to run again they may be gone."""
    own_code.check_unchanged(job.code, cell.code_digest)
    if job.dataset and not is_packed(job.dataset, store):
        pack(job.dataset, store)
    return launcher.interpreter()


def _supervisor_command(interpreter: Interpreter, stored: StoredCell, attempt: Attempt, cell: Cell) -> list[str]:
    """A site's set-up and container go round the user's program, not round the supervisor that watches it."""
    command = [sys.executable, "-P", "-m", "scalestudy.engines.command.supervisor"]
    command += [str(stored.spec), str(attempt.folder), *interpreter.prefix]
    if cell.framework:  # The program borrows an engine's Python, which must then come first on its path.
        command += ["sh", "-c", 'PATH="$0:$PATH" exec "$@"', str(interpreter.python.parent)]
    return command


def _worker_command(
    action: str, store: Store, interpreter: Interpreter, stored: StoredCell, attempt: Attempt, job: Job, cell: Cell
) -> list[str]:
    options = []
    if job.dataset:
        options += ["--data", str(store.packed_folder(job.dataset.name))]
        if job.dataset.stage:
            options += ["--stage", job.dataset.stage]
    code_files = iter(job.code)
    if cell.has_own_model:
        options += ["--model-file", next(code_files)]
    if cell.has_own_sync and action == "train":
        options += ["--sync-file", next(code_files)]
    options += ["--checkpoint-seconds", str(job.checkpoint_seconds)]
    return interpreter.command("scalestudy.worker", action, str(stored.spec), str(attempt.folder), *options)
