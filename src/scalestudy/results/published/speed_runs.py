"""The way in for a published table of speeds: sorts its rows into series with baselines, and makes a run of each."""

import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from scalestudy.core.defaults import ONE_OR_FEWEST
from scalestudy.core.errors import StudyError
from scalestudy.core.grouping import grouped
from scalestudy.core.keys import UNKNOWN, Algorithm, SeriesKey, Tuning
from scalestudy.core.measures import Measure
from scalestudy.core.words import counted
from scalestudy.layouts.records import GIB
from scalestudy.results.columns import AXES, axis_columns
from scalestudy.results.published.series_of_layouts import LAYOUT_AXES, LayoutSeries, series_of_layouts
from scalestudy.results.published.shared_baselines import from_other_interconnects
from scalestudy.results.published.speed_rows import SpeedRow
from scalestudy.results.row_series import RowSeries, sorted_into_series
from scalestudy.results.run import Footprint, Place, Run, Status, Timings, Usage
from scalestudy.results.setup import Scaling, Setup
from scalestudy.results.speed import unit_named
from scalestudy.results.table import AxisColumn
from scalestudy.results.workload import Computation, Data, DataKind, WorkloadKey
from scalestudy.stats.estimate import NAN

_KEEP_THEIR_NAMES = (
    "experiment",
    "engine",
    "model",
    "dataset",
    "sync",
    "hardware",
    "device",
    "interconnect",
    "epochs",
    "lr",
)


def speed_axes(rows: Sequence[SpeedRow]) -> list[AxisColumn]:
    names = [*(column.name for column in AXES), *(_axis_name(label) for row in rows for label in row.labels)]
    if any(row.layout for row in rows):
        names += LAYOUT_AXES
    return axis_columns((name, False) for name in dict.fromkeys(names))


def speed_runs(rows: Sequence[SpeedRow], baseline_devices: int | None) -> list[Run]:
    """A run for each row. With no `baseline_devices`, a series' baseline is its smallest count.

    `ONE_OR_FEWEST` is the same, but a series may have its run on one device from one with another interconnect. A
    language model seldom fits on one device, so its series do without that baseline even if it is asked for.
    """
    with_layouts = series_of_layouts([row for row in rows if row.layout], baseline_devices)
    runs = [run for series in with_layouts for run in _runs_of_layout(series)]
    return runs + _runs_without_layouts([row for row in rows if not row.layout], baseline_devices)


def _runs_without_layouts(rows: Sequence[SpeedRow], baseline_devices: int | None) -> list[Run]:
    names = dict.fromkeys(name for row in rows for name in row.labels)
    varying = [name for name in names if name != "model" and len({row.labels.get(name) for row in rows}) > 1]
    on_one_device = [row for row in rows if row.devices == 1]
    runs = []
    for alike in grouped(rows, lambda row: (tuple(row.labels.items()), row.unit)):
        first = alike[0]
        if baseline_devices in (1, ONE_OR_FEWEST) and all(row.devices > 1 for row in alike):
            alike += from_other_interconnects(on_one_device, alike)
        count = baseline_devices or min(row.devices for row in alike)
        if count == 1 and (first.flops or first.unit == "tokens"):
            count = min(row.devices for row in alike)
        all_series = list(_checked_series(alike, count))
        for series in all_series:
            has_twin = sum(other.scaling == series.scaling for other in all_series) > 1
            key = _series_key(series, varying, show_batch=has_twin)
            runs += [_run(row, key, series, varying) for row in series.baseline + series.others]
    return runs


def _checked_series(rows: list[SpeedRow], baseline_devices: int) -> Iterator[RowSeries[SpeedRow]]:
    baselines = grouped(
        (row for row in rows if row.devices == baseline_devices), lambda row: (row.batch, row.micro_batch)
    )
    if not baselines:
        name = ", ".join(text for text in rows[0].labels.values() if text)
        raise StudyError(
            f"the baseline is missing: {name} (line {rows[0].line}) has no row with "
            f"{counted(baseline_devices, 'device')}, so it has no speedup; add that row, or pass "
            f"`--baseline-devices {min(row.devices for row in rows)}`; without that flag, each series "
            "starts from its fewest"
        )
    for series in sorted_into_series(baselines, [row for row in rows if row.devices != baseline_devices]):
        for row in series.others:
            _check_fits(row, series.baseline[0], series.scaling)
        yield series


def _check_fits(row: SpeedRow, baseline: SpeedRow, scaling: str) -> None:
    says_otherwise = row.scaling in (Scaling.WEAK, Scaling.STRONG) and row.scaling != scaling
    if says_otherwise or (row.batch is None) != (baseline.batch is None):
        batches = f"{row.batch or 'not given'} and {baseline.batch or 'not given'}"
        stated = f", which is not {row.scaling} scaling" if row.scaling else ""
        raise StudyError(
            f"line {row.line} does not fit its baseline in line {baseline.line}: their batches for each device are "
            f"{batches}{stated}"
        )


def _axis_name(label: str) -> str:
    """A label's own column in the tables, where its name may be taken."""
    if label in _KEEP_THEIR_NAMES:
        return label
    return "source_series" if label == "series" else f"label {label}"


def _series_key(series: RowSeries[SpeedRow], varying: list[str], show_batch: bool) -> SeriesKey:
    first = series.baseline[0]
    labels = first.labels
    words = [labels["model"], *(labels[name] for name in varying if labels.get(name)), series.scaling]
    if show_batch:
        words.append(
            f"batch {first.micro_batch}" + (f" x {first.accumulation}" if (first.accumulation or 1) > 1 else "")
        )
    passes = [("accumulation", first.accumulation)] if first.accumulation else []
    return SeriesKey(
        labels.get("experiment") or labels.get("series") or "published",
        axes=(("scaling", series.scaling), ("batch", first.micro_batch), ("unit", first.unit), *passes),
        params=tuple(labels.items()),
        label=", ".join(words),
    )


def _data(labels: dict[str, str]) -> Data:
    said = f"{labels.get('dataset', '')} {labels.get('series', '')}".lower()
    if re.search("synthetic|dummy|fake|random", said):
        return Data(DataKind.SYNTHETIC)
    if re.search(r"\breal\b", said):
        return Data(DataKind.REAL)
    if labels.get("dataset", UNKNOWN) not in ("", UNKNOWN):
        return Data(DataKind.REAL, labels["dataset"])
    return Data(DataKind.UNSTATED)


def _run(row: SpeedRow, key: SeriesKey, series: RowSeries[SpeedRow], varying: list[str]) -> Run:
    labels = row.labels
    apart = {name: text for name, text in labels.items() if name in varying and name not in ("device", "sync")}
    computation = Computation.stating(
        (labels["model"], *apart.items()),
        " ".join([labels["model"], *apart.values()]),
        {"precision": row.work.precision, "image_size": row.work.image_size},
    )
    contest_axes = (("computation", computation), ("scaling", series.scaling), ("unit", row.unit))
    global_batch = row.batch * row.devices if row.batch else None
    setup = Setup(
        series=key,
        family=key,
        contest=SeriesKey(key.experiment, contest_axes, label=f"{computation}, {series.scaling}"),
        workload_key=WorkloadKey(
            computation, Algorithm(labels.get("sync") or UNKNOWN), _data(labels), unit_named(row.unit)
        ),
        axes={
            **dict.fromkeys(("engine", "dataset", "sync"), UNKNOWN),
            **{_axis_name(name): text for name, text in labels.items()},
            "experiment": key.experiment,
            "hardware": labels.get("device") or UNKNOWN,
            "scaling": str(series.scaling),
            "devices": row.devices,
            "global_batch": global_batch,
        },
        measure=Measure.THROUGHPUT,
        scaling=Scaling.named(series.scaling),
        devices=row.devices,
        nodes=row.nodes,
        devices_per_node=row.devices_per_node,
        batch_per_device=row.micro_batch,
        accumulation=row.accumulation,
        global_batch=global_batch,
        sequence_length=row.flops.sequence_length if row.flops and row.flops.sequence_length > 0 else None,
        is_baseline=row.devices == series.baseline[0].devices,
        tuning=Tuning.AS_PUBLISHED,
    )
    return Run(
        setup=setup,
        per_second=row.per_second,
        footprint=Footprint(parameters=row.work.parameters or _parameters_by_shape(row)),
        usage=replace(row.flops.usage if row.flops else Usage(), watts=row.watts),
        doubts=row.doubts,
        place=Place(device_model=labels.get("device", "")),
    )


def _parameters_by_shape(row: SpeedRow) -> int | None:
    return round(row.flops.work.parameters) if row.flops and row.flops.model_tflops > 0 else None


def _runs_of_layout(series: LayoutSeries) -> Iterator[Run]:
    for row in series.rows.baseline + series.rows.others:
        measured, layout = row.run, row.run.layout
        run = _run(row.speed, series.key, RowSeries(series.rows.scaling, [row.speed], []), varying=[])
        axes: dict[str, Hashable] = {name: row.settings.get(name) for name in LAYOUT_AXES}
        setup = replace(
            run.setup,
            contest=series.key,
            workload_key=replace(
                run.setup.workload_key,
                computation=series.computation,
                unit=unit_named("tokens", round(measured.sequence_length)),
            ),
            axes={**run.setup.axes, **axes, "global_batch": row.global_batch},
            batch_per_device=row.micro_batch,
            global_batch=row.global_batch,
            accumulation=layout.accumulation if row.micro_batch else None,
            sequence_length=measured.sequence_length,
            tensor_parallel=layout.devices // layout.data_parallel,
            layout_run=replace(measured, tokens_per_second=NAN, memory_gib=NAN, out_of_memory=False),
            splits_update=layout.zero_stage > 0,
            is_baseline=row in series.rows.baseline,
        )
        memory = round(measured.memory_gib * GIB) if measured.memory_gib > 0 else None
        yield replace(
            run,
            setup=setup,
            status=Status.OUT_OF_MEMORY if measured.out_of_memory else Status.DONE,
            timings=Timings(tokens_per_second=measured.tokens_per_second),
            usage=replace(run.usage, peak_memory_bytes=memory),
        )
