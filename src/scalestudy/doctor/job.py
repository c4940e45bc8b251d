"""The doctor's job: python -m scalestudy.doctor.job VISIT_FOLDER. It only records, and the doctor judges."""

import contextlib
import logging
import signal
import sys
import time
from dataclasses import replace
from pathlib import Path

from scalestudy.core.errors import StudyError
from scalestudy.core.locks import lock_if_possible
from scalestudy.doctor.reach import reaches_of
from scalestudy.doctor.records import Agenda, Failure, Inspection, Survey, Visit
from scalestudy.launch import processes
from scalestudy.launch.attempt import train
from scalestudy.launch.job import Job
from scalestudy.launch.processes import Children, Launcher
from scalestudy.launch.watch import CellFailed, tail
from scalestudy.schedulers.choice import launcher_for
from scalestudy.store import live
from scalestudy.store.attempts import Attempt, read_spec
from scalestudy.store.stored_cell import StoredCell
from scalestudy.training.transport import interfaces

log = logging.getLogger("scalestudy.doctor")


def examine(visit: Visit) -> None:
    agenda = Agenda.read(visit.agenda)
    survey = _survey(visit, agenda)
    survey.write(visit.survey)
    if survey.inspections:  # Without them no worker can start, and each cell would only fail for the same reason.
        _try_engines(visit, agenda)
    visit.end_marker.touch()


def _try_engines(visit: Visit, agenda: Agenda) -> None:
    for engine, name in agenda.training_cells.items():
        log.info("Trying %s.", engine)
        if _trains(visit, name):
            for network_cell in agenda.network_cells[engine]:
                _trains(visit, network_cell)


def _trains(visit: Visit, name: str) -> bool:
    try:
        train(visit.store, name, launcher_for)
    except StudyError as error:
        log.debug("%s", error)
        stored = visit.store.cell(name)
        if not stored.attempts:  # Its launcher failed before it could begin one.
            stored.new_attempt().record("outcome", CellFailed(str(error)).outcome)
        elif stored.attempts[-1].outcome.get("status") == "interrupted":
            raise KeyboardInterrupt from error
        return False
    return True


def _survey(visit: Visit, agenda: Agenda) -> Survey:
    stored = visit.store.cell(agenda.plain_cell)
    cell, job = read_spec(stored.spec), Job.read(stored.job)
    if job.site.interface not in interfaces():  # That is one fault, which must not hide the others.
        job = replace(job, site=replace(job.site, interface=None))
    reaches = []
    try:
        one_on_each_node = launcher_for(stored, replace(cell, worker_per_node=True), job)
        reaches = reaches_of(one_on_each_node, len(cell.layout), visit.folder, agenda.paths)
        if not all(reach.can_write and reach.can_run_scalestudy for reach in reaches):
            return Survey(reaches=reaches)
        return Survey(reaches=reaches, inspections=_inspections(visit, stored, launcher_for(stored, cell, job), job))
    except CellFailed as failure:
        return Survey(reaches=reaches, failure=Failure.model_validate(failure.outcome))
    except StudyError as error:
        return Survey(reaches=reaches, failure=Failure(reason=str(error)))


def _inspections(visit: Visit, stored: StoredCell, launcher: Launcher, job: Job) -> list[Inspection]:
    """Start one inspection in the place of each worker, by the steps and the shims that start a cell's."""
    attempt, interpreter = stored.new_attempt(), launcher.interpreter()
    command = [sys.executable, "-P", "-m", "scalestudy.doctor.inspecting", str(visit.folder), str(attempt.folder)]
    held_lock = lock_if_possible(visit.held_lock)
    with held_lock or contextlib.nullcontext(), launcher.turn(timed=False), processes.reserved_port() as port:
        planned = launcher.plan([*command, *interpreter.prefix], interpreter, port)
        # A shim would not start a process that sees too few GPUs, and then nothing else would be known of its node.
        planned = {name: replace(process, gpus_on_node=0) for name, process in planned.items()}
        with processes.started(launcher, planned, interpreter, attempt) as children:
            _wait(launcher, attempt, children, job.startup_seconds)
    written = {path.stem: path for path in attempt.folder.glob("rank-*.json")}
    lost = [name for name in planned if name not in written]
    if not lost:
        return [Inspection.read(written[name]) for name in planned]
    output = next(filter(None, (tail(attempt.log(name)) for name in [*lost, live.LAUNCHER])), "")
    last_line = output.rpartition("\n")[2] or "nothing was printed"
    raise CellFailed(f"no worker can start: {last_line}", output)


def _wait(launcher: Launcher, attempt: Attempt, children: Children, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while any(child.poll() is None for child in children):
        launcher.check(attempt)
        if time.monotonic() > deadline:
            raise CellFailed(f"the nodes were not inspected within {seconds:g} s; a `setup` line or a mount may hang")
        time.sleep(launcher.poll_seconds)


def main() -> int:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("scalestudy").setLevel(logging.DEBUG)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        examine(Visit(Path(sys.argv[1])))
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
