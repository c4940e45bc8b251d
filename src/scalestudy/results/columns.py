"""Every column of every table, declared once. docs/columns.md is generated from this file.

A column takes its value from the attribute of its name, in a row's record or in one of the table's `parts`. A later
table takes an earlier one's column by its name. A new column goes at the end of its table.
"""

from collections.abc import Iterable

from scalestudy.core.keys import PARAM_PREFIX
from scalestudy.results.table import AxisColumn, Column, Kind, Table

TEXT, NUMBER, WHOLE, FLAG, ESTIMATE = Kind.TEXT, Kind.NUMBER, Kind.WHOLE, Kind.FLAG, Kind.ESTIMATE
DECLARED: dict[str, Column] = {}


def _new(name: str, kind: Kind, text: str, unit: str = "", attribute: str = "") -> Column:
    assert name not in DECLARED, f"the column {name} is declared twice"
    DECLARED[name] = Column(name, kind, text, unit, attribute)
    return DECLARED[name]


def _same(*names: str) -> list[Column]:
    return [DECLARED[name] for name in names]


def _estimates(*names: str) -> list[Column]:
    """Figures of a cell, as a point has them."""
    return [DECLARED[name].but(kind=ESTIMATE) for name in names]


AXES = (
    _new("experiment", TEXT, "The experiment's name in the config."),
    _new("hardware", TEXT, "The value of `hardware.label`."),
    _new("engine", TEXT, "What trained."),
    _new("model", TEXT, "The model, as the config names it."),
    _new("dataset", TEXT, "The dataset, as the config names it."),
    _new("sync", TEXT, "How the devices agree on the weights. A cell on one device has `none`."),
    _new("scaling", TEXT, "`weak`, `strong`, or `fixed` under `global_batch`. A published series may be `mixed`."),
    _new("devices", WHOLE, "The number of devices, real or simulated."),
    _new("global_batch", WHOLE, "The batch of all devices together.", "samples"),
)
AXES_THAT_MAY_VARY = (
    _new("batch", WHOLE, "The key `batch`: that of each device of the baseline.", "samples"),
    _new("base_lr", NUMBER, "The key `lr`: the learning rate before `lr_rule`."),
    _new("lr_rule", TEXT, "How the learning rate grows with the global batch."),
    _new("recipe", TEXT, "`configured`, `tuned`, `unchanged`, or `fastest` for what is only the baseline for time."),
)

CELLS = Table(
    "cells",
    "A row for each experiment and planned cell. A baseline that several series share has one row, with their values "
    "joined, as in `weak|strong`.",
    parts=("setup", "setup.recipe", "learning", "timings", "scores", "footprint", "place"),
    columns=(
        _new("cell", TEXT, "The cell's name, and its folder under `results/cells/`."),
        _new("status", TEXT, "[How it stands](running.md#when-a-cell-goes-wrong)."),
        _new("measure", TEXT, "`throughput`, `convergence` or `network`."),
        _new("role", TEXT, "`repeat`, or `trial` for one of tuning."),
        _new("basis", TEXT, "`measured`, `simulated` or `predicted`."),
        _new("nodes", WHOLE, "The number of nodes."),
        _new("batch_per_device", WHOLE, "The batch of each device.", "samples"),
        _new("lr", NUMBER, "The peak learning rate, after `lr_rule` or tuning."),
        _new("augmentation", TEXT, "The strength of augmentation."),
        _new("warmup_epochs", NUMBER, "How long the learning rate rises at the start.", "epochs"),
        _new("seed", WHOLE, "Its seed."),
        _new("unit", TEXT, "What the columns of speeds count: `samples` or `tokens`."),
        _new("val_accuracy", NUMBER, "The accuracy at the last validation.", "fraction"),
        _new("val_loss", NUMBER, "The loss at the last validation."),
        _new("steps_to_target", WHOLE, "The steps until a validation first met the target.", "steps"),
        _new("samples_to_target", WHOLE, "The samples until a validation first met the target.", "samples"),
        _new("seconds_to_target", NUMBER, "The training time until a validation first met the target.", "s"),
        _new("samples_per_second", NUMBER, "The [throughput](report.md#statistics).", "`unit`/s", "per_second"),
        _new("step_seconds", NUMBER, "The mean time of a timed step.", "s"),
        _new("input_seconds", NUMBER, "Of a step, the wait for data.", "s"),
        _new(
            "sync_seconds",
            NUMBER,
            "Of a step, the sync and the wait for slower workers. Empty where that overlaps computing: for `ps`, "
            "DistributedDataParallel, and MXNet's `allreduce` between nodes.",
            "s",
        ),
        _new("bytes_per_step", NUMBER, "What [one device sent](syncs.md#those-that-ship) in a step.", "bytes"),
        _new("median_step_seconds", NUMBER, "The median of the timed steps, each on its slowest worker.", "s"),
        _new("p95_step_seconds", NUMBER, "The 95th percentile of those steps.", "s"),
        _new("longest_step_seconds", NUMBER, "The longest of those steps.", "s"),
        _new("slowest_rank", WHOLE, "The worker whose own work took longest."),
        _new("slowest_node", TEXT, "That worker's node."),
        _new("slowest_factor", NUMBER, "That worker's time over the median of the others'.", "ratio"),
        _new("latency_seconds", NUMBER, "The latency that a [network cell](predicting.md#network-cells) found.", "s"),
        _new("bytes_per_second", NUMBER, "The gradients that a network cell synced in a second.", "bytes/s"),
        _new("link_gbits", NUMBER, "What that puts on a node's link. Empty inside one node.", "Gbit/s"),
        _new("test_accuracy", NUMBER, "The accuracy of the final weights on the test split.", "fraction"),
        _new("test_top5_accuracy", NUMBER, "The same, where any of five guesses counts.", "fraction"),
        _new("test_loss", NUMBER, "The loss of the final weights on the test split."),
        _new("test_images", WHOLE, "The size of the test split.", "samples"),
        _new("startup_seconds", NUMBER, "From the start of a worker to its first step.", "s"),
        _new("train_seconds", NUMBER, "The time of all steps, with input and sync.", "s"),
        _new("validation_seconds", NUMBER, "The time of all validations.", "s"),
        _new("parameters", WHOLE, "The model's number of weights."),
        _new("peak_host_bytes", WHOLE, "The largest worker's memory. Parameter servers are not counted.", "bytes"),
        _new("peak_device_bytes", WHOLE, "The largest worker's memory on its GPU.", "bytes"),
        _new("clock", TEXT, "What else a command's clock includes."),
        _new("device_model", TEXT, "The CPU or GPU that it ran on."),
        _new("hosts", TEXT, "The hosts that it ran on."),
        _new("layout", TEXT, "The devices on each node, as in `8+4`."),
        _new("transport", TEXT, "[How gradients went between nodes](slurm.md#the-network)."),
        _new("rdma_available", FLAG, "Whether a node had an InfiniBand or RoCE adapter."),
        _new("job_id", TEXT, "Its SLURM job."),
        _new("exclusive", FLAG, "Whether that job asked for whole nodes."),
        _new("unreliable", FLAG, "Whether a timing behind the row was oversubscribed, suspended or too short."),
        _new("attempt", WHOLE, "The attempt that is its result."),
        _new("note", TEXT, "What else a reader of the row should know."),
    ),
)

_OF_EVERY_POINT = (
    _new("series", TEXT, "The points that share a baseline, and differ only in devices or global batch."),
    _new("contest", TEXT, "The series that differ only in their sync."),
    _new("algorithm", TEXT, "The series' sync, with its options."),
    _new("workload", TEXT, "What one device computes, in a few words.", attribute="computation"),
    _new("data_kind", TEXT, "Whether the data are synthetic, real or a program's own, and which.", attribute="data"),
    _new("is_baseline", FLAG, "Whether the row is its series' baseline."),
    _new("repeats", WHOLE, "The number of runs that the row rests on."),
    _new("baseline", TEXT, "The baseline's devices, its batch for each, and how it was tuned."),
    *_same("basis", "device_model", "transport", "unreliable", "note"),
)
_SPEED = DECLARED["samples_per_second"].but(kind=ESTIMATE, attribute="speed.per_second")

SCALING = Table(
    "scaling",
    "A row for each point of each series, with its speed. A step's figures are means over the point's cells; the "
    "longest step and the slowest worker are those of its worst cell.",
    parts=("setup", "timings"),
    columns=(
        *_same("nodes", "batch_per_device"),
        _new("devices_per_node", NUMBER, "The devices on its fullest node."),
        _SPEED,
        _new("speedup", ESTIMATE, "The speed over the baseline's.", "ratio"),
        _new("efficiency", ESTIMATE, "The speedup over the ratio of the device counts.", "fraction"),
        _new("of_synthetic", ESTIMATE, "The speed over that of the same point on synthetic data.", "fraction"),
        _new(
            "baseline_samples_per_second",
            NUMBER,
            "The baseline's speed.",
            "`unit`/s",
            "baseline_speed.per_second.value",
        ),
        _new("baseline_devices", WHOLE, "The baseline's number of devices."),
        *_same("measure", "unit", "parameters"),
        _new("input_share", NUMBER, "The part of a step that is spent waiting for data.", "fraction"),
        _new("input_bound", FLAG, "Whether it is [bound by its input](report.md#statistics)."),
        *_same("step_seconds", "input_seconds", "sync_seconds", "median_step_seconds", "p95_step_seconds"),
        *_same("bytes_per_step", "longest_step_seconds", "slowest_rank", "slowest_node", "slowest_factor"),
        *_OF_EVERY_POINT,
        _new("doubts", TEXT, "The kinds of reason that `note` and `unreliable` give.", attribute="doubt_kinds"),
        _new(
            "workload_key",
            TEXT,
            "Equal for the rows that one fit may explain, if they ran on one device model.",
            attribute="workload_key.digest",
        ),
    ),
)

CONVERGENCE = Table(
    "convergence",
    "A row for each point of each convergence series. Scores are means over its cells, and what it took to reach the "
    "target is a geometric mean, which is empty unless every cell reached it.",
    parts=("setup", "setup.recipe", "factors"),
    columns=(
        *_same("lr", "augmentation", "warmup_epochs", "test_accuracy", "test_loss", "val_loss"),
        _new("parity", TEXT, "[Parity](learning.md#parity): `holds`, `fails`, `inconclusive` or `not measured`."),
        _new("parity_margin", NUMBER, "The loss of test accuracy that still counts as parity.", "fraction"),
        _new("repeats_to_decide", WHOLE, "About how many repeats would decide an inconclusive parity."),
        _new("target", TEXT, "The target, as in `val_accuracy >= 0.95`."),
        _new("reached", WHOLE, "The number of its cells that met the target."),
        _new("target_status", TEXT, "`reached`, `not reached` or `not measured`."),
        _new("diverged", WHOLE, "The number of its cells that diverged."),
        _new("met_at_once", FLAG, "Whether a cell met the target at its first validation."),
        _new("accuracy_difference", ESTIMATE, "The test accuracy less the baseline's.", "fraction"),
        *_estimates("steps_to_target", "samples_to_target", "seconds_to_target"),
        _new("speedup_to_target", ESTIMATE, "The time that `time_baseline` took, over the row's own.", "ratio"),
        _new("speedup_over_configured", ESTIMATE, "The same for `baseline`, if that was the sooner one.", "ratio"),
        _new("throughput_speedup", NUMBER, "The first of four factors of `speedup_to_target`: the speed's.", "ratio"),
        _new("baseline_factor", NUMBER, "The speed of `baseline` over that of `time_baseline`.", "ratio"),
        _new("samples_factor", NUMBER, "The samples that `time_baseline` needed, over the row's own.", "ratio"),
        _new("other_factor", NUMBER, "The rest: slow first steps, a command's clock, and noise.", "ratio"),
        _new("noise_scale", NUMBER, "The gradient noise scale on the way to the target.", "samples"),
        _new("classes", WHOLE, "The dataset's number of classes."),
        _new("time_baseline", TEXT, "The baseline for time, which tuning may give another batch."),
        _new("is_time_baseline", FLAG, "Whether the row is that baseline."),
        _new("listed", FLAG, "False for a row that is there only as that baseline."),
        _new("tuning_note", TEXT, "What to know of the tuning, such as a winner at the edge of its range."),
        _new("family", TEXT, "The series that differ only in `scaling`, `lr_rule` or `recipe`."),
        _new("task", TEXT, "The series that compete for the time to one target.", attribute="race"),
        *_OF_EVERY_POINT,
    ),
)

SYNCS = Table(
    "syncs",
    "A row for each algorithm, where several ran one point.",
    parts=("point", "setup", "timed", "timed.timings"),
    columns=(
        *_same("contest", "algorithm"),
        _new("rank", WHOLE, "Its place among them. One that missed the target has none."),
        _new("ranked_by", TEXT, "`seconds_to_target`; or without a target, `samples_per_second`."),
        _new("verdict", TEXT, "`first`, `within noise`, `behind`, `no interval`, `not reached` or `not measured`."),
        *_estimates("seconds_to_target", "speedup_to_target"),
        _SPEED,
        *_same("speedup", "efficiency", "parity", "test_accuracy", "bytes_per_step", "baseline_samples_per_second"),
        *_same("baseline", "time_baseline", "series", "data_kind", "is_baseline", "basis", "repeats"),
        *_same("device_model", "transport", "unreliable", "note"),
    ),
)

TUNING = Table(
    "tuning",
    "A row for each candidate at each point, with the means of its trials.",
    parts=("setup", "setup.recipe"),
    axes_left_out=("recipe", "base_lr", "lr_rule"),
    columns=(
        *_same("lr", "augmentation", "warmup_epochs", "status", "val_accuracy", "val_loss", "target_status"),
        DECLARED["samples_to_target"].but(kind=NUMBER),
        *_same("seconds_to_target"),
        _new("winner", FLAG, "Whether it was repeated on fresh seeds."),
        *_same("note"),
        _new("cells", TEXT, "The names of its trials."),
        *_same("family"),
    ),
)

BATCH = Table(
    "batch",
    "A row for each family that has several global batches: [how large the batch can grow](learning.md).",
    axes_left_out=("devices", "global_batch", "scaling", "lr_rule", "recipe"),
    columns=(
        *_same("family", "baseline", "basis", "device_model", "classes"),
        _new("baseline_batch", WHOLE, "The baseline's global batch.", "samples"),
        _new("has_trials", FLAG, "Whether the family was tuned."),
        _new(
            "x_holds",
            WHOLE,
            "The largest batch at which parity holds with the baseline's recipe.",
            "samples",
            "unchanged.holds",
        ),
        _new("x_fails", WHOLE, "The smallest batch at which it fails with that recipe.", "samples", "unchanged.fails"),
        _new(
            "y_holds",
            WHOLE,
            "The largest batch at which it holds with any recipe that was tried.",
            "samples",
            "any_recipe.holds",
        ),
        _new("y_fails", WHOLE, "The smallest batch at which it fails with all of them.", "samples", "any_recipe.fails"),
        _new("y_helped", TEXT, "What the recipe at `y_holds` changed."),
        _new("critical_batch", ESTIMATE, "The critical batch. 0 or `inf` where the data set no bound.", "samples"),
        _new("least_samples", NUMBER, "The samples that the smallest batches need, by that fit.", "samples"),
        *_same("noise_scale", "note"),
    ),
)

NETWORK = Table(
    "network",
    "A row for each point of a network experiment: the geometric mean of its cells.",
    parts=(),
    has_axes=False,
    columns=(
        *_same("experiment", "hardware", "engine", "sync", "devices", "nodes", "device_model"),
        *_estimates("latency_seconds", "bytes_per_second", "link_gbits"),
        *_same("repeats", "transport", "unreliable"),
    ),
)

PREDICTIONS = Table(
    "predictions",
    "A row for each series, scenario and device count, as `scalestudy predict` prints them too. Intervals here are 90% "
    "ranges. A row that cannot be predicted has no figures, and its `note` says why.",
    axes_left_out=("devices", "global_batch"),
    columns=(
        _new("scenario", TEXT, "The changes of a [what-if](predicting.md), or `same hardware`."),
        *_same("devices", "nodes", "batch_per_device", "global_batch"),
        _SPEED.but(ends=("low", "high")),
        _new(
            "naive_samples_per_second",
            NUMBER,
            "The speed if efficiency stayed that of the nearest measured point.",
            "`unit`/s",
            "naive_speed.per_second.value",
        ),
        *_same("speedup"),
        DECLARED["efficiency"].but(kind=NUMBER),
        *_same("baseline_devices"),
        DECLARED["baseline_samples_per_second"].but(text="The baseline's speed in the same scenario."),
        _new("held_out_error", NUMBER, "The mean error on points left out of the fit.", "fraction", "held_out.error"),
        _new("held_out_naive_error", NUMBER, "The same for the naive guess.", "fraction", "held_out.naive_error"),
        _new("held_out_points", WHOLE, "The number of those points.", attribute="held_out.points"),
        *_same("basis", "series", "algorithm", "measure", "device_model", "data_kind", "unit", "note"),
        _new("settled_by", TEXT, "The cells that would settle what the note cannot know."),
    ),
)

RECOMMENDATION = Table(
    "recommendation",
    "A row for each `task`, scenario and device count, with its quickest set-up. A predicted row has 90% ranges.",
    parts=("setup", "setup.recipe"),
    has_axes=False,
    columns=(
        *_same("task", "experiment", "model", "dataset", "target", "device_model", "scenario", "devices"),
        *_same("global_batch", "algorithm", "lr", "parity", "basis"),
        *_estimates("seconds_to_target"),
        _new("device_hours", NUMBER, "The devices times the time to target.", "h"),
        _new("cost", ESTIMATE, "The device-hours at `what_if.price_per_device_hour`.", "that price's"),
        DECLARED["efficiency"].but(kind=NUMBER, text="The device-hours of the fewest devices over the row's own."),
        _new("is_fastest", FLAG, "Whether it is the soonest at the target."),
        _new("is_cheapest", FLAG, "Whether it takes the fewest device-hours."),
        _new("is_largest_efficient", FLAG, "Whether it is the largest above `what_if.least_efficiency`."),
        *_same("held_out_error", "series", "note", "settled_by"),
    ),
)

# The tables of a report, by name.
TABLES = {
    table.name: table
    for table in (CELLS, SCALING, CONVERGENCE, SYNCS, TUNING, BATCH, NETWORK, PREDICTIONS, RECOMMENDATION)
}
_IN_TABLES = [column for table in TABLES.values() for column in table.columns]
HEADERS = frozenset(header for column in (*DECLARED.values(), *_IN_TABLES) for header in column.headers)

COMPARISON = Table(
    "comparison",
    "Written by `scalestudy compare --out`: a row for each figure of each point of either study.",
    has_axes=False,
    columns=(
        *_same("series", "devices", "global_batch"),
        Column("figure", TEXT, "`samples_per_second` or `seconds_to_target`."),
        Column("a", NUMBER, "That figure in the first study."),
        Column("b", NUMBER, "That figure in the second study."),
        Column("ratio", ESTIMATE, "B's speed over A's, so below 1 is slower.", "ratio"),
        DECLARED["verdict"].but(text="[How B stands](report.md#comparing-two-studies), as in `slower`."),
    ),
)


def axis_columns(axes: Iterable[tuple[str, bool]]) -> list[AxisColumn]:
    """The columns for pairs of an axis's name and whether it is a param. A param may need a prefix."""
    axes = list(axes)
    names = {name for name, _ in axes}
    columns: dict[str, AxisColumn] = {}
    for name, is_param in axes:
        if name not in HEADERS:
            columns[name] = AxisColumn(name, axis=name, param=name)
        elif not is_param:
            columns[name] = AxisColumn(name, axis=name, param=None)
        else:
            header = PARAM_PREFIX + name
            while header in names:
                header = PARAM_PREFIX + header
            columns[header] = AxisColumn(header, axis=None, param=name)
    return list(columns.values())
