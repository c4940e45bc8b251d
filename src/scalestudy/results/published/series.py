"""Sorts a table's speeds into series, each with a baseline, as a study's cells are."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from scalestudy.analysis.points import Row
from scalestudy.analysis.scaling import READ_COLUMNS, scaling_table
from scalestudy.results.published.speeds import Speed
from scalestudy.core.errors import StudyError

UNKNOWN = "unknown"
_AXES = ("experiment", "hardware", "engine", "model", "dataset", "sync", "scaling", "devices", "global_batch")


class _Series(NamedTuple):
    scaling: str
    baseline: list[Speed]
    others: list[Speed]


def scaling_of(speeds: Sequence[Speed], baseline_devices: int | None) -> tuple[pd.DataFrame, list[str]]:
    """The scaling table, and its axes. With no `baseline_devices`, each set of labels has its fewest."""
    names = list(dict.fromkeys(name for one in speeds for name in one.labels))
    varying = [name for name in names if name != "model" and len({one.labels.get(name) for one in speeds}) > 1]
    rows, alone = [], [one for one in speeds if one.devices == 1]
    for same in _split(speeds, lambda one: tuple(one.labels.items())):
        count = baseline_devices or min(one.devices for one in same)
        if count == 1 and all(one.devices > 1 for one in same):  # One device uses no interconnect, so any one serves.
            same += [one._replace(labels=same[0].labels) for one in alone if _but_link(one) == _but_link(same[0])]
        found = list(_series(same, count))
        for series in found:
            first = series.baseline[0]
            words = [first.labels["model"], *filter(None, map(first.labels.get, varying)), series.scaling]
            if sum(other.scaling == series.scaling for other in found) > 1:
                words.append(f"batch {first.batch}")
            name = ", ".join(words)
            rows += [_row(one, name, series, varying) for one in series.baseline + series.others]
    axes = list(dict.fromkeys([*_AXES, *map(_column, names)]))
    runs = pd.DataFrame(
        rows, columns=list(dict.fromkeys([*axes, "batch_per_device", *READ_COLUMNS, *next(iter(rows), ())]))
    )
    return scaling_table(runs.astype(dict.fromkeys(("global_batch", "batch_per_device"), "Int64")), axes), axes


def oddities(scaling: pd.DataFrame) -> list[str]:
    """What is more often a misread table than a result."""
    odd = scaling[
        (scaling["efficiency"] > 1.5)
        | ((scaling["speedup"] < 0.5) & (scaling["devices"] > scaling["baseline_devices"]))
    ]
    return [
        f"{row['series']} has a speedup of {row['speedup']:.3g} on {row['devices']} devices; check that its "
        f"figures are total samples a second."
        for row in odd.drop_duplicates("series").to_dict("records")[:5]
    ]


def _but_link(speed: Speed) -> dict[str, str]:
    return {name: text for name, text in speed.labels.items() if name != "interconnect"}


def _split(speeds: Sequence[Speed], key: Callable[[Speed], object]) -> list[list[Speed]]:
    groups = defaultdict(list)
    for one in speeds:
        groups[key(one)].append(one)
    return list(groups.values())


def _series(speeds: list[Speed], count: int) -> Iterator[_Series]:
    """A row goes with the baseline that has its batch, else its total, else the nearest batch."""
    baselines = _split([one for one in speeds if one.devices == count], lambda one: one.batch)
    if not baselines:
        first, fewest = speeds[0], min(one.devices for one in speeds)
        raise StudyError(
            f"the baseline is missing: {', '.join(filter(None, first.labels.values()))} (line {first.line}) "
            f"has no row with "
            f"{count} device{'s' * (count > 1)}, so it has no speedup; add that row, or pass "
            f"`--baseline-devices {fewest}` "
            "(or `--baseline-devices fewest`, for each series' own)"
        )
    members = defaultdict(list)
    for one in speeds:
        if one.devices != count:
            place = min(range(len(baselines)), key=lambda place: _kinship(one, baselines[place][0]))
            scaling = _kinship(one, base := baselines[place][0])[2]
            if (one.batch is None) != (base.batch is None) or one.scaling in {"weak", "strong"} - {scaling}:
                raise StudyError(
                    f"line {one.line} does not fit its baseline in line {base.line}: their batches for each device are "
                    f"{one.batch or 'not given'} and "
                    f"{base.batch or 'not given'}{f', which is not {one.scaling} scaling' * bool(one.scaling)}"
                )
            members[place, scaling].append(one)
    for (place, scaling), others in members.items():
        yield _Series(scaling, baselines[place], others)
    used = {place for place, _ in members}
    yield from (
        _Series(same[0].scaling or "weak", same, []) for place, same in enumerate(baselines) if place not in used
    )


def _kinship(one: Speed, base: Speed) -> tuple[int, float, str]:
    keeps_total = bool(one.batch and base.batch and one.batch * one.devices == base.batch * base.devices)
    if one.scaling == "strong" and (keeps_total or one.batch is None):
        return -1, 0, "strong"
    if one.batch == base.batch:
        return 0, 0, "weak"
    return (1, 0, "strong") if keeps_total else (2, abs((one.batch or 0) - (base.batch or 0)), "mixed")


def _column(label: str) -> str:
    """A label's own column in the tables, where its name may be taken."""
    if label in (*_AXES[:6], "device", "interconnect", "epochs", "lr"):
        return label
    return "source_series" if label == "series" else f"label {label}"


def _row(speed: Speed, name: str, series: _Series, varying: list[str]) -> Row:
    labels = speed.labels
    said = f"{labels.get('dataset', '')} {labels.get('series', '')}".lower()
    kind = (
        "synthetic data"
        if re.search("synthetic|dummy|fake|random", said)
        else "real data"
        if re.search(r"\breal\b", said)
        else "unstated data"
    )
    if kind == "unstated data" and labels.get("dataset", UNKNOWN) not in ("", UNKNOWN):
        kind = f"real data ({labels['dataset']})"
    apart = [text for key, text in labels.items() if key in varying and key not in ("device", "sync")]
    workload = " ".join([labels["model"], *apart])
    return {
        **dict.fromkeys(("engine", "dataset", "sync"), UNKNOWN),
        **{_column(key): text for key, text in labels.items()},
        "experiment": labels.get("experiment") or labels.get("series") or "published",
        "hardware": labels.get("device") or UNKNOWN,
        "scaling": series.scaling,
        **{key: getattr(speed, key) for key in ("devices", "nodes", "devices_per_node", "samples_per_second", "unit")},
        "batch_per_device": speed.batch,
        "global_batch": speed.batch and speed.batch * speed.devices,
        **dict.fromkeys(("series", "family", "work"), name),
        "contest": f"{workload}, {series.scaling}",
        "workload": workload,
        "algorithm": labels.get("sync") or UNKNOWN,
        "data_kind": kind,
        "device_model": labels.get("device", ""),
        "is_baseline": speed.devices == series.baseline[0].devices,
        **{"status": "done", "basis": "measured", "measure": "throughput", "role": "repeat"},
        **{"tuned": "as published", "transport": "", "job_id": "", "listed": True},
        **dict.fromkeys(("is_time_baseline", "unreliable", "synthetic", "splits_update"), False),
    }
