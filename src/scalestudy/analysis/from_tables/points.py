"""The points of the tables of scaling, convergence and the network, and what each loses."""

import re
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import pandas as pd

from scalestudy.analysis.convergence import ConvergencePoint, Factors
from scalestudy.analysis.diagnosis.losses import Loss
from scalestudy.analysis.from_tables.layout_runs import layout_of_point
from scalestudy.analysis.from_tables.rows import TableRow, rows_of
from scalestudy.analysis.from_tables.setups import setup_of
from scalestudy.analysis.layout_runs import MeasuredLayout
from scalestudy.analysis.network import NetworkPath
from scalestudy.analysis.parity import Parity, ParityTest
from scalestudy.analysis.points import Baseline
from scalestudy.analysis.scaling import ScalingPoint
from scalestudy.analysis.scores import ScoreComparison
from scalestudy.analysis.spread import ScoreSpread, Tally
from scalestudy.core.keys import Tuning
from scalestudy.results.causes import Cause
from scalestudy.results.columns import CONVERGENCE, SCALING
from scalestudy.results.doubts import Doubt, DoubtKind
from scalestudy.results.run import Status, TargetStatus, Timings
from scalestudy.results.setup import Recipe, Setup
from scalestudy.results.speed import Speed
from scalestudy.stats.estimate import NAN, Estimate

_RUNS_WITHOUT_RESULT = re.compile(r"(\d+) of (\d+) (out of memory|diverged|failed|running|pending|missing)")


def scaling_from(
    frame: pd.DataFrame, experiments: Mapping[str, Any], layouts: Sequence[MeasuredLayout] = ()
) -> list[ScalingPoint]:
    """`experiments` are those of the study's config. An audit has none."""
    axes, points = SCALING.axes_in(frame.columns), []
    for row in rows_of(frame):
        setup = setup_of(row, axes, experiments.get(row.text("experiment"), {}))
        if layouts:
            setup = replace(setup, layout_run=layout_of_point(row, layouts))
        timings = {field.name: row.get(field.name) for field in fields(Timings) if row.get(field.name) is not None}
        points.append(
            ScalingPoint(
                **_point_fields(row, setup),
                speed=Speed(row.level("samples_per_second"), setup.unit),
                fastest_repeat=row.number("fastest_repeat"),
                baseline_speed=Speed(Estimate(row.number("baseline_samples_per_second")), setup.unit),
                speedup=row.estimate("speedup"),
                efficiency=row.estimate("efficiency"),
                of_synthetic=row.estimate("of_synthetic"),
                input_share=row.number("input_share"),
                input_bound=row.flag("input_bound"),
                timings=Timings(**timings),
                parameters=row.whole("parameters"),
            )
        )
    return points


def losses_from(frame: pd.DataFrame, scaling: pd.DataFrame, points: Sequence[ScalingPoint]) -> list[Loss]:
    """`points` are those of the table `scaling`, in its order."""

    def key(row: TableRow) -> Hashable:
        return *map(row.text, ("series", "device_model", "recipe")), row.count("devices"), row.count("global_batch")

    point_of = dict(zip(map(key, rows_of(scaling)), points, strict=True))
    return [
        Loss(
            point=point_of[key(row)],
            cause=Cause(row.text("cause")),
            share=row.number("share"),
            where=row.text("where"),
            evidence=row.text("evidence"),
            what_to_try=row.text("what_to_try"),
        )
        for row in rows_of(frame)
        if key(row) in point_of
    ]


def convergence_from(frame: pd.DataFrame) -> list[ConvergencePoint]:
    axes = CONVERGENCE.axes_in(frame.columns)
    return [
        ConvergencePoint(
            **_point_fields(row, setup_of(row, axes, {})),
            test_accuracy=row.number("test_accuracy"),
            test_loss=row.number("test_loss"),
            val_loss=row.number("val_loss"),
            noise_scale=row.number("noise_scale"),
            steps_to_target=row.estimate("steps_to_target"),
            samples_to_target=row.at_target("samples_to_target"),
            seconds_to_target=row.at_target("seconds_to_target"),
            spread=_spread(row),
            diverged=row.count("diverged"),
            val_accuracy=row.number("val_accuracy"),
            accuracy=_score(row, "accuracy"),
            loss=_score(row, "loss"),
            time_recipe=Recipe(lr=row.get("time_lr")),
            time_epochs=row.get("time_epochs"),
            time_tokens=row.get("time_tokens"),
            time_repeats=row.count("repeats" if row.get("time_repeats") is None else "time_repeats"),
            target_status=TargetStatus(row.text("target_status")),
            reached=row.whole("reached"),
            met_at_once=row.flag("met_at_once"),
            time_baseline=_baseline(row, "time_baseline") if row.text("time_baseline") else None,
            speedup_to_target=row.estimate("speedup_to_target"),
            speedup_over_configured=row.estimate("speedup_over_configured"),
            factors=Factors(*map(row.number, Factors._fields)),
        )
        for row in rows_of(frame)
    ]


def _score(row: TableRow, metric: str) -> ScoreComparison:
    """A table of format 1 has only the parity of the test accuracy."""
    name = f"test_{metric}" if row.get(f"test_{metric}") is not None else f"val_{metric}"
    is_main = metric in (row.text("parity_metric") or "accuracy")
    verdict = row.text("parity") if is_main else row.text(f"{metric}_parity")
    difference = row.estimate(f"{metric}_difference")
    repeats_to_decide = row.number("repeats_to_decide") if is_main else NAN
    baseline_value = row.number(name) - (0 if row.flag("is_baseline") else difference.value)
    test = ParityTest(Parity(verdict or Parity.NOT_MEASURED), difference, repeats_to_decide)
    return ScoreComparison(name, row.number(name), baseline_value, test)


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
            adapter_gbits=row.number("adapter_gbits"),
            all_reduce_bus_bytes_per_second=row.level("all_reduce_bus_bytes_per_second"),
            transport=row.text("transport"),
            unreliable=row.flag("unreliable"),
            doubts=row.doubts,
        )
        for row in rows_of(frame)
    ]


def _point_fields(row: TableRow, setup: Setup) -> dict[str, Any]:
    return {
        "setup": setup,
        "device_model": row.text("device_model"),
        "transport": row.text("transport"),
        "repeats": row.count("repeats"),
        "tally": _tally(row),
        "baseline": _baseline(row, "baseline"),
        "doubts": _doubts(row),
    }


def _tally(row: TableRow) -> Tally:
    if row.get("planned_repeats") is not None:
        return Tally(*map(row.count, Tally._fields))
    # An older table has these only in its note, as in "2 of 3 out of memory".
    planned, counts = row.count("repeats"), Counter[Status]()
    for count, total, words in _RUNS_WITHOUT_RESULT.findall(row.text("note")):
        planned, counts[Status(words.replace(" ", "_"))] = int(total), int(count)
    return Tally.from_counts(planned, counts)


def _spread(row: TableRow) -> ScoreSpread:
    tested = row.whole("tested_repeats")
    return ScoreSpread(
        test_accuracy_deviation=row.number("test_accuracy_deviation"),
        test_loss_deviation=row.number("test_loss_deviation"),
        val_accuracy_deviation=row.number("val_accuracy_deviation"),
        val_loss_deviation=row.number("val_loss_deviation"),
        tested_repeats=row.count("repeats") - row.count("diverged") if tested is None else tested,
    )


def _doubts(row: TableRow) -> tuple[Doubt, ...]:
    if row.text("doubts"):
        return row.doubts
    # A table of format 1 has no such column.
    tally = _tally(row)
    applies = {
        DoubtKind.OUT_OF_MEMORY: tally.out_of_memory_repeats > 0,
        DoubtKind.DIVERGED: tally.diverged_repeats > 0,
        DoubtKind.FAILED: tally.failed_repeats > 0,
        DoubtKind.UNRELIABLE: row.flag("unreliable"),
        DoubtKind.INPUT_BOUND: row.flag("input_bound"),
    }
    return tuple(Doubt(kind, "") for kind in applies if applies[kind])


def _baseline(row: TableRow, column: str) -> Baseline:
    size, _, tuning = row.text(column).rpartition(", ")
    return Baseline(row.count("baseline_devices"), size, Tuning(tuning))
