"""The way in for a study's own cells: each planned cell becomes a run, with its stored result."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any, NamedTuple, TypeVar

from scalestudy.config.experiments import Experiment
from scalestudy.core.keys import Role
from scalestudy.core.measures import Measure
from scalestudy.plan.state import Plan, unstarted_status
from scalestudy.plan.tuning import arrival
from scalestudy.results.doubts import Doubt, DoubtKind
from scalestudy.results.entries import setup_of
from scalestudy.results.estimate import NAN
from scalestudy.results.run import Footprint, Learning, Place, Run, Scores, Status, Timings
from scalestudy.store.attempts import Attempt, StoredCell
from scalestudy.store.curves import learning_curve
from scalestudy.store.trace import CurvePoint
from scalestudy.study.entry import Entry

Record = TypeVar("Record", Timings, Scores)


class StudyRuns(NamedTuple):
    in_series: list[Run]  # A run for each cell of each series, without the tuning trials and the network cells.
    cells: list[Run]  # A run for each cell of each experiment.
    curves: dict[str, list[CurvePoint]]  # By cell.
    statuses: dict[str, Status]  # By cell.


def read_runs(plan: Plan, driver_running: bool | None = None) -> StudyRuns:
    statuses = {name: Status(status) for name, status in plan.statuses(driver_running).items()}
    curves = {
        name: learning_curve(stored)
        for name, stored in plan.stored.items()
        if plan.cells[name].cell.measures_convergence
    }
    stored_fields = {name: _stored_fields(stored, plan.failure(name)) for name, stored in plan.stored.items()}
    unstarted = Status(unstarted_status(driver_running, plan.store))
    in_series = []
    shared: dict[tuple[str, str], list[tuple[Entry, Run]]] = defaultdict(list)
    for entry in plan.entries:
        experiment = plan.study.experiments[entry.series.experiment]
        setup = setup_of(entry, experiment)
        if entry.role == Role.WAITING:
            # The baseline for time has not even a batch before its trials have run.
            if entry.listed:
                in_series.append(Run(setup=setup, status=unstarted, role=entry.role, seed=entry.cell.seed))
            continue
        name = entry.cell.name
        # What diverged has not reached a target.
        curve = curves.get(name, []) if statuses[name] is Status.DONE else []
        run = Run(
            setup=setup,
            status=statuses[name],
            role=entry.role,
            cell=name,
            seed=entry.cell.seed,
            learning=_learning(curve, experiment),
            **stored_fields[name],
        )
        shared[setup.experiment, name].append((entry, run))
        if entry.role == Role.REPEAT and setup.measure != Measure.NETWORK:
            in_series.append(run)
    return StudyRuns(in_series, [_as_one_cell(places) for places in shared.values()], curves, statuses)


def _stored_fields(stored: StoredCell, failure: str) -> dict[str, Any]:
    """The fields of a run that are the same in every series that has the cell."""
    result = stored.result
    if result is None:
        return {"note": stored.note(failure)}
    workers = [worker for part in result.parts for worker in part["workers"]]
    peaks = {
        field.name: max((worker[field.name] for worker in workers if field.name in worker), default=None)
        for field in fields(Footprint)
    }
    return {
        "attempt": result.number,
        "per_second": result.outcome.get("samples_per_second") or NAN,
        "timings": _record_of(Timings, result.outcome),
        "scores": _record_of(Scores, result.evaluation),
        "footprint": Footprint(**peaks),
        "place": _place(result, workers),
        "doubts": (Doubt(DoubtKind.UNRELIABLE, stored.unreliable),) if stored.unreliable else (),
        "note": stored.note(failure),
    }


def _record_of(kind: type[Record], stored: Mapping[str, Any]) -> Record:
    return kind(**{field.name: stored[field.name] for field in fields(kind) if stored.get(field.name) is not None})


def _place(result: Attempt, workers: list[dict[str, Any]]) -> Place:
    """`workers` are those of every attempt that trained some of the result's steps."""
    last_workers = result.outcome.get("workers", [])
    devices_by_node = Counter(worker["node"] for worker in last_workers for _ in worker["devices"])
    transports = sorted({part["transport"] for part in result.parts})
    return Place(
        device_model=result.device_model,
        host_names=tuple(dict.fromkeys(worker["host"] for worker in workers)),
        devices_by_node=tuple(devices_by_node.values()),
        transport=" + ".join(transports),
        used_tcp=any(transport.startswith("tcp") for transport in transports),  # As outcome.json stores it.
        rdma_available=any(worker["rdma_devices"] for worker in workers),
        job_id=result.job_id,
        exclusive=result.provenance.get("slurm", {}).get("exclusive"),
    )


def _learning(curve: Sequence[CurvePoint], experiment: Experiment) -> Learning:
    if not curve:
        return Learning()
    met = arrival(curve, experiment.target)
    # The noise scale grows as a model learns. What bears on the critical batch is its size on the way to the target.
    on_the_way = [point for point in curve if met is None or point.step <= met.step]
    probes = [(point.gradient_variance, point.gradient_square) for point in on_the_way]
    learning = Learning(
        val_accuracy=curve[-1].val_accuracy,
        val_loss=curve[-1].val_loss,
        noise_probes=tuple(probe for probe in probes if math.isfinite(sum(probe))),
    )
    if met is None:
        return learning
    return replace(
        learning,
        has_reached=True,
        met_at_once=met is curve[0],
        steps_to_target=round(met.step) if met.step > 0 else NAN,  # A command need not print its steps.
        samples_to_target=round(met.samples) if met.samples > 0 else NAN,
        seconds_to_target=met.train_seconds,
    )


def _as_one_cell(places: list[tuple[Entry, Run]]) -> Run:
    """One run for a cell, from its places in the series of one experiment."""
    run = places[0][1]
    axes = _joined([entry.shown_axes for entry, _ in places])
    params = _joined([entry.shown_params for entry, _ in places])
    return replace(run, setup=replace(run.setup, axes=axes, params=params))


def _joined(settings: list[Mapping[str, Hashable]]) -> Mapping[str, Hashable]:
    """Where the series differ in a setting, it shows all their values, as `weak|strong`."""
    if len(settings) == 1:
        return settings[0]
    joined = {}
    for name in dict.fromkeys(name for of_series in settings for name in of_series):
        values = list(dict.fromkeys(of_series.get(name) for of_series in settings))
        joined[name] = values[0] if len(values) == 1 else "|".join(map(str, values))
    return joined
