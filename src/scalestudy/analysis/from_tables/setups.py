"""A point's set-up, from the columns and the labels of its row."""

import re
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

from scalestudy.analysis.forecast.searched import SEARCHED
from scalestudy.analysis.from_tables.rows import TableRow
from scalestudy.core.cell import AUTO
from scalestudy.core.defaults import LOSS_MARGIN
from scalestudy.core.engines import BUILT_IN_ENGINES
from scalestudy.core.keys import Algorithm, SeriesKey
from scalestudy.core.measures import Measure
from scalestudy.results.setup import Basis, Goal, Recipe, Scaling, Setup
from scalestudy.results.speed import SAMPLES, unit_named
from scalestudy.results.workload import Computation, Data, DataKind, LanguageWork, WorkloadKey

# The keys of an experiment that part workloads, and that tables without `workload_key` do not show.
_UNSHOWN_KEYS = ("ps_workers", "processes", "code", "environment")


def setup_of(row: TableRow, axes: list[str], experiment: Mapping[str, Any]) -> Setup:
    def key(column: str) -> SeriesKey:
        return SeriesKey(row.text("experiment"), ((column, row.text(column)),), label=row.text(column))

    series = key("series")
    return Setup(
        series=replace(series, axes=(*series.axes, SEARCHED)) if f"layout={AUTO}" in series.label else series,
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
        accumulation=_size(row, "accumulation"),
        tensor_parallel=_size(row, "tensor_parallel"),
        classes=row.whole("classes"),
        is_baseline=row.flag("is_baseline"),
        is_time_baseline=row.flag("is_time_baseline"),
        listed=row.get("listed") is None or row.flag("listed"),
        recipe=Recipe(*map(row.get, Recipe._fields)),
        tuning_faults=(row.text("tuning_note"),) if row.text("tuning_note") else (),
        target=_goal(row.text("target")),
        parity_margin=row.number("parity_margin"),
        loss_margin=row.get("loss_margin") or LOSS_MARGIN,
    )


def _size(row: TableRow, column: str) -> int | None:
    """A param may have that column, and hold any text."""
    return None if isinstance(row.get(column), str) else row.whole(column)


def _workload_key(row: TableRow, experiment: Mapping[str, Any]) -> WorkloadKey:
    identity: Hashable = row.text("workload_key")
    if not identity:
        identity = row.text("workload"), row.text("model"), str([experiment.get(key) for key in _UNSHOWN_KEYS])
    sync = row.text("sync")
    options = re.findall(r" (\w+)=(.*?)(?= \w+=|$)", row.text("algorithm").removeprefix(sync))
    kind, _, which = row.text("data_kind").partition(" (")
    return WorkloadKey(
        _computation(identity, row.text("workload"), row.text("engine")),
        Algorithm(sync, tuple(options)),
        Data(DataKind(kind), which.removesuffix(")")),
        unit_named(
            row.text("unit") or SAMPLES.name, experiment.get("tokens_per_sample") or _size(row, "sequence_length")
        ),
    )


def _computation(identity: Hashable, workload: str, engine: str) -> Computation:
    """A built-in language model's workload has words such as `128 tokens fp32 adamw tensor_parallel=2`."""
    sizes = re.fullmatch(r"\w+ .+ (?P<length>\d+) tokens (?P<precision>\w+) (?P<rest>.+)", workload)
    if sizes is None or engine not in BUILT_IN_ENGINES:
        return Computation.stating(identity, workload, _stated_in(workload))
    stated = dict(re.findall(r"(\w+)=(\S+)", sizes["rest"]))
    language = LanguageWork(int(sizes["length"]), int(stated.get("tensor_parallel", 1)), "recompute" in stated)
    return Computation(identity, workload, sizes["precision"], language=language)


def _stated_in(workload: str) -> dict[str, str]:
    """A built-in engine's workload has words such as `224px fp32`, and a command's has its params."""
    if built_in := re.search(r" (?P<image_size>\d+)px (?P<precision>\w+) ", workload):
        return built_in.groupdict()
    return dict(re.findall(r" (precision|image_size)=(\S+)", workload))


def _goal(text: str) -> Goal | None:
    if not text:
        return None
    metric, sign, value = text.split()
    return Goal(metric, float(value), higher_is_better=sign == ">=")
