"""Makes a `Run` of each row of each series."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple

from scalestudy.config.convergence_keys import Target
from scalestudy.config.devices import Devices, load_devices
from scalestudy.core.engines import COMMAND
from scalestudy.core.keys import UNKNOWN, Algorithm, SeriesKey
from scalestudy.core.measures import Measure
from scalestudy.layouts.records import LayoutRun
from scalestudy.results.cell_doubts import cell_doubts
from scalestudy.results.columns import AXES, axis_columns
from scalestudy.results.entries import goal_of
from scalestudy.results.imported.series import Row, Series
from scalestudy.results.learning import learning_of
from scalestudy.results.run import Footprint, Place, Run, Scores, Status, Timings, Usage
from scalestudy.results.setup import Basis, Recipe, Scaling, Setup
from scalestudy.results.speed import unit_named
from scalestudy.results.table import AxisColumn
from scalestudy.results.workload import Computation, Data, DataKind, WorkloadKey

# Each of these labels is one of every table's axes, and has this value where it is not stated.
_UNSTATED = {
    **{"experiment": "imported", "model": "program", "engine": COMMAND.name},
    **dict.fromkeys(("hardware", "dataset", "sync"), UNKNOWN),
}
_WITH_OWN_COLUMN = ("device", "lr", "variant", "sequence_length", "tensor_parallel")
_NOT_OF_THE_COMPUTATION = ("experiment", "hardware", "device", "model", "dataset", "sync", "lr", "epochs")


class Judging(NamedTuple):
    """What the scores are judged by."""

    target: Target | None
    parity_margin: float


def axes_of(rows: Sequence[Row]) -> list[AxisColumn]:
    params = dict.fromkeys(name for row in rows for name in _params(row))
    return axis_columns([*((column.name, False) for column in AXES), *((name, True) for name in params)])


def varying_labels(rows: Sequence[Row]) -> list[str]:
    names = dict.fromkeys(name for row in rows for name in row.labels)
    return [name for name in names if len({row.labels.get(name) for row in rows}) > 1]


def _params(row: Row) -> dict[str, str]:
    labels = row.run.listed.labels
    return {name: text for name, text in labels.items() if name not in (*_UNSTATED, *_WITH_OWN_COLUMN)}


def runs_of(all_series: Sequence[Series], judging: Judging) -> list[Run]:
    """A baseline that several series share is a run in each."""
    baselines = [series.baseline[0] for series in all_series]
    varying = varying_labels(baselines)
    runs, devices = [], load_devices()
    for series, baseline in zip(all_series, baselines, strict=True):
        rivals = [other for other in baselines if other.labels == baseline.labels]
        shared = _Shared(series, varying, _baseline_words(baseline, rivals), judging, devices)
        runs += [_run(row, shared.setup(row), judging.target) for row in (*series.baseline, *series.others)]
    return runs


def _baseline_words(baseline: Row, rivals: Sequence[Row]) -> list[str]:
    """What tells a baseline from the others that have its labels."""
    words = []
    if any(rival.unit != baseline.unit for rival in rivals):
        words.append(f"in {baseline.unit}")
    for name in ("global_batch", "micro_batch", "nodes"):
        if any(getattr(rival, name) != getattr(baseline, name) for rival in rivals if rival.unit == baseline.unit):
            words.append(f"baseline's {name.replace('_', ' ')} {getattr(baseline, name) or UNKNOWN}")
    return words


@dataclass(frozen=True)
class _Shared:
    """What the set-ups of one series share."""

    series: Series
    varying: list[str]  # The labels in which the series differ.
    baseline_words: list[str]
    judging: Judging
    devices: Devices

    @property
    def _labels(self) -> dict[str, str]:
        return {**_UNSTATED, **self.series.baseline[0].labels}

    def _telling(self, left_out: Sequence[str]) -> dict[str, str]:
        return {name: self._labels[name] for name in self.varying if name in self._labels and name not in left_out}

    def _key(self, words: Sequence[str], left_out: Sequence[str] = ()) -> SeriesKey:
        labels, words = self._labels, list(filter(None, words))
        telling = self._telling(["experiment", "model", *left_out])
        label = ", ".join([labels["model"], *(f"{name}={text}" for name, text in telling.items()), *words])
        return SeriesKey(
            labels["experiment"],
            axes=(("model", labels["model"]), ("words", tuple(words)), *telling.items()),
            label=f"{labels['experiment']}: {label}" if "experiment" in self.varying else label,
        )

    def _workload_key(self, row: Row) -> WorkloadKey:
        labels, apart = self._labels, self._telling(_NOT_OF_THE_COMPUTATION)
        words = " ".join([labels["model"], *(f"{name}={text}" for name, text in apart.items())])
        # A fit would take a batch that is not known for one of 1.
        is_unknown = self.series.scaling == Scaling.UNKNOWN
        settings = labels["model"], labels["experiment"], labels["hardware"], is_unknown, *apart.items()
        return WorkloadKey(
            Computation.stating(settings, words, labels),
            Algorithm(labels["sync"]),
            Data(DataKind.PROGRAMS_OWN, labels["dataset"].removeprefix(UNKNOWN)),
            unit_named(row.unit, round(row.sequence_length or 0)),
        )

    def _layout_run(self, row: Row) -> LayoutRun | None:
        if not (row.sequence_length and row.micro_batch and row.global_batch):
            return None
        sizes = {
            "sequence_length": round(row.sequence_length),
            "batch_per_device": row.micro_batch,
            "global_batch": row.global_batch,
            "nodes": row.nodes,
            "devices_per_node": row.run.listed.stated.devices_per_node,
        }
        return row.run.listed.layout.run({name: size for name, size in sizes.items() if size}, self.devices)

    def setup(self, row: Row) -> Setup:
        series, labels, stated = self.series, self._labels, row.run.listed.stated
        scaling = "scaling unknown" if series.scaling == Scaling.UNKNOWN else series.scaling
        words = [scaling, *self.baseline_words, series.distinction]
        has_scores = any(member.run.has_scores for member in (*series.baseline, *series.others))
        goal = goal_of(self.judging.target)
        if goal and not any(member.run.has_validated(goal.metric) for member in series.baseline):
            goal = None
        is_baseline = row.devices == series.baseline[0].devices
        sizes = {"scaling": str(series.scaling), "devices": row.devices, "global_batch": row.global_batch}
        return Setup(
            series=self._key(words),
            family=self._key(self.baseline_words),
            contest=self._key(words, left_out=["sync"]),
            race=self._key([], left_out=["sync", "lr"]),
            workload_key=self._workload_key(row),
            axes={**labels, **sizes},
            params=_params(row),
            measure=Measure.CONVERGENCE if has_scores else Measure.THROUGHPUT,
            basis=Basis.IMPORTED,
            scaling=Scaling.named(series.scaling),
            devices=row.devices,
            nodes=row.nodes,
            devices_per_node=stated.devices_per_node,
            batch_per_device=row.micro_batch,
            global_batch=row.global_batch,
            accumulation=row.accumulation,
            sequence_length=row.sequence_length,
            tensor_parallel=stated.tensor_parallel,
            layout_run=self._layout_run(row),
            is_baseline=is_baseline,
            is_time_baseline=is_baseline,
            recipe=Recipe(lr=_learning_rate(row.run.listed.labels)),
            target=goal,
            parity_margin=self.judging.parity_margin,
        )


def _learning_rate(labels: Mapping[str, str]) -> float | None:
    with contextlib.suppress(KeyError, ValueError):
        return float(labels["lr"].replace(",", "."))
    return None


def _run(row: Row, setup: Setup, target: Target | None) -> Run:
    read, outcome = row.run, row.run.output.outcome
    status = Status(outcome["status"])
    figures = {field.name: outcome[field.name] for field in fields(Timings) if outcome.get(field.name) is not None}
    speed = read.per_second
    if math.isnan(figures.get("tokens_per_second", math.nan)):
        figures["tokens_per_second"] = speed if row.unit == "tokens" else speed * (row.sequence_length or math.nan)
    if math.isnan(figures.get("step_seconds", math.nan)):
        figures["step_seconds"] = setup.unit.count_in(row.global_batch or math.nan) / speed
    timings = Timings(**figures)
    place = Place(device_model=row.labels.get("device", ""))
    return Run(
        setup=setup,
        status=status,
        cell=read.listed.name,
        seed=read.listed.stated.seed,
        per_second=speed,
        timings=timings,
        scores=Scores(**read.output.test_scores),  # type: ignore[arg-type]
        # What diverged has not reached a target.
        learning=learning_of(read.output.curve if status is Status.DONE else [], target, is_printed=True),
        footprint=Footprint(parameters=read.listed.stated.parameters),
        usage=Usage(peak_memory_bytes=read.listed.layout.memory_bytes),
        figures=outcome.get("figures", {}),
        place=place,
        doubts=(*read.doubts, *cell_doubts("", timings, place)),
        note=read.note,
    )
