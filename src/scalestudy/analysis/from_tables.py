"""Reads findings back from the tables of a report, for all that starts from one: comparing, predicting and plotting.

This is the one place that reads a table's words. A table keeps no runs, so an interval gives back its standard error.
"""

import math
import re
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import fields
from typing import Any

import pandas as pd

from scalestudy.analysis.convergence import ConvergencePoint, Factors
from scalestudy.analysis.intervals import t_value
from scalestudy.analysis.network import NetworkPath
from scalestudy.analysis.parity import Parity
from scalestudy.analysis.points import Baseline
from scalestudy.analysis.scaling import ScalingPoint
from scalestudy.core.keys import Algorithm, SeriesKey, Tuning
from scalestudy.core.measures import Measure
from scalestudy.results.columns import CONVERGENCE, SCALING
from scalestudy.results.doubts import Doubt, DoubtKind
from scalestudy.results.estimate import NAN, SAMPLES, Estimate, Speed, unit_named
from scalestudy.results.run import TargetStatus, Timings
from scalestudy.results.setup import Basis, Goal, Recipe, Scaling, Setup
from scalestudy.results.workload import Computation, Data, DataKind, WorkloadKey

# The keys of an experiment that part workloads, and that tables without `workload_key` do not show.
_UNSHOWN_KEYS = ("ps_workers", "processes", "code", "environment")


class _Row:
    """One row of a table, whose empty fields read as None, or as the empty text or NaN."""

    def __init__(self, values: Mapping[Any, Any]) -> None:
        self._values = {name: value for name, value in values.items() if not pd.isna(value)}

    def get(self, column: str) -> Any:
        return self._values.get(column)

    def text(self, column: str) -> str:
        return str(self._values.get(column, ""))

    def number(self, column: str) -> float:
        return float(self._values.get(column, NAN))

    def whole(self, column: str) -> int | None:
        return int(self._values[column]) if column in self._values else None

    def count(self, column: str) -> int:
        return self.whole(column) or 0

    def flag(self, column: str) -> bool:
        return bool(self._values.get(column))

    def estimate(self, column: str) -> Estimate:
        return Estimate(self.number(column), self.number(f"{column}_low"), self.number(f"{column}_high"))

    def level(self, column: str) -> Estimate:
        """A mean over the row's repeats, whose interval is Student's on logarithms."""
        stored, freedom = self.estimate(column), self.count("repeats") - 1
        if not stored.has_interval:
            return stored
        log_error = math.log(stored.high / stored.value) / t_value(freedom)
        return Estimate(stored.value, stored.low, stored.high, log_error, freedom)


def _rows(frame: pd.DataFrame) -> Iterator[_Row]:
    return map(_Row, frame.to_dict("records"))


def scaling_from(frame: pd.DataFrame, experiments: Mapping[str, Any]) -> list[ScalingPoint]:
    """`experiments` are those of the study's config. An audit has none."""
    axes, points = SCALING.axes_in(frame.columns), []
    for row in _rows(frame):
        setup = _setup(row, axes, experiments.get(row.text("experiment"), {}))
        timings = {field.name: row.get(field.name) for field in fields(Timings) if row.get(field.name) is not None}
        points.append(
            ScalingPoint(
                **_point_fields(row, setup),
                speed=Speed(row.level("samples_per_second"), setup.unit),
                baseline_speed=Speed(Estimate(row.number("baseline_samples_per_second")), setup.unit),
                speedup=row.estimate("speedup"),
                efficiency=row.estimate("efficiency"),
                of_synthetic=row.estimate("of_synthetic"),
                input_share=row.number("input_share"),
                timings=Timings(**timings),
                parameters=row.whole("parameters"),
            )
        )
    return points


def convergence_from(frame: pd.DataFrame) -> list[ConvergencePoint]:
    axes = CONVERGENCE.axes_in(frame.columns)
    return [
        ConvergencePoint(
            **_point_fields(row, _setup(row, axes, {})),
            test_accuracy=row.number("test_accuracy"),
            test_loss=row.number("test_loss"),
            val_loss=row.number("val_loss"),
            noise_scale=row.number("noise_scale"),
            steps_to_target=row.level("steps_to_target"),
            samples_to_target=row.level("samples_to_target"),
            seconds_to_target=row.level("seconds_to_target"),
            diverged=row.count("diverged"),
            parity=Parity(row.text("parity")),
            accuracy_difference=row.estimate("accuracy_difference"),
            repeats_to_decide=row.number("repeats_to_decide"),
            target_status=TargetStatus(row.text("target_status")),
            reached=row.whole("reached"),
            met_at_once=row.flag("met_at_once"),
            time_baseline=_baseline(row, "time_baseline") if row.text("time_baseline") else None,
            speedup_to_target=row.estimate("speedup_to_target"),
            speedup_over_configured=row.estimate("speedup_over_configured"),
            factors=Factors(*map(row.number, Factors._fields)),
        )
        for row in _rows(frame)
    ]


def network_from(frame: pd.DataFrame) -> list[NetworkPath]:
    return [
        NetworkPath(
            experiment=row.text("experiment"),
            hardware=row.text("hardware"),
            engine=row.text("engine"),
            sync=row.text("sync"),
            device_model=row.text("device_model"),
            devices=row.count("devices"),
            nodes=row.count("nodes"),
            repeats=row.count("repeats"),
            latency_seconds=row.level("latency_seconds"),
            bytes_per_second=row.level("bytes_per_second"),
            link_gbits=row.level("link_gbits"),
            transport=row.text("transport"),
            unreliable=row.flag("unreliable"),
        )
        for row in _rows(frame)
    ]


def _point_fields(row: _Row, setup: Setup) -> dict[str, Any]:
    return {
        "setup": setup,
        "device_model": row.text("device_model"),
        "transport": row.text("transport"),
        "repeats": row.count("repeats"),
        "baseline": _baseline(row, "baseline"),
        "doubts": tuple(Doubt(kind, "") for kind in _doubt_kinds(row)),
    }


def _doubt_kinds(row: _Row) -> list[DoubtKind]:
    if row.text("doubts"):
        return [kind for kind in DoubtKind if kind in row.text("doubts").split()]
    # A table of format 1 has no such column. Its note counts the runs that were lost, as in "2 of 3 out of memory".
    lost = re.findall(r"\d+ of \d+ (out of memory|diverged|failed)", row.text("note"))
    flagged = [kind for kind in (DoubtKind.UNRELIABLE, DoubtKind.INPUT_BOUND) if row.flag(kind)]
    return [DoubtKind(words.replace(" ", "_")) for words in lost] + flagged


def _baseline(row: _Row, column: str) -> Baseline:
    size, _, tuning = row.text(column).rpartition(", ")
    return Baseline(row.count("baseline_devices"), size, Tuning(tuning))


def _setup(row: _Row, axes: list[str], experiment: Mapping[str, Any]) -> Setup:
    def key(column: str) -> SeriesKey:
        return SeriesKey(row.text("experiment"), ((column, row.text(column)),), label=row.text(column))

    return Setup(
        series=key("series"),
        family=key("family"),
        contest=key("contest"),
        race=key("task"),
        workload_key=_workload_key(row, experiment),
        axes={name: row.get(name) for name in axes},
        measure=Measure(row.text("measure") or Measure.CONVERGENCE),
        basis=Basis(row.text("basis")),
        scaling=Scaling.named(row.get("scaling")),
        devices=row.count("devices"),
        nodes=row.whole("nodes"),
        devices_per_node=row.whole("devices_per_node"),
        batch_per_device=row.whole("batch_per_device"),
        global_batch=row.whole("global_batch"),
        classes=row.whole("classes"),
        is_baseline=row.flag("is_baseline"),
        is_time_baseline=row.flag("is_time_baseline"),
        listed=row.get("listed") is None or row.flag("listed"),
        recipe=Recipe(*map(row.get, Recipe._fields)),
        tuning_note=row.text("tuning_note"),
        target=_goal(row.text("target")),
        parity_margin=row.number("parity_margin"),
    )


def _workload_key(row: _Row, experiment: Mapping[str, Any]) -> WorkloadKey:
    identity: Hashable = row.text("workload_key")
    if not identity:
        identity = row.text("workload"), row.text("model"), str([experiment.get(key) for key in _UNSHOWN_KEYS])
    sync = row.text("sync")
    options = re.findall(r" (\w+)=(.*?)(?= \w+=|$)", row.text("algorithm").removeprefix(sync))
    kind, _, which = row.text("data_kind").partition(" (")
    return WorkloadKey(
        Computation(identity, row.text("workload")),
        Algorithm(sync, tuple(options)),
        Data(DataKind(kind), which.removesuffix(")")),
        unit_named(row.text("unit") or SAMPLES.name, experiment.get("tokens_per_sample")),
    )


def _goal(text: str) -> Goal | None:
    if not text:
        return None
    metric, sign, value = text.split()
    return Goal(metric, float(value), higher_is_better=sign == ">=")
