"""How many more samples a second?"""

import re
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter, StrMethodFormatter

from scalestudy.analysis.convergence import NOT_MEASURED
from scalestudy.analysis.points import Row, grouped
from scalestudy.core.words import counted
from scalestudy.report.findings import Findings
from scalestudy.report.numbers import number, percent, times, whole, with_interval
from scalestudy.report.plots import COLOURS, GUIDE, Plot, device_axis, error_bars, look, shortened
from scalestudy.report.section import Headline, Section, not_measured
from scalestudy.report.sentences import (
    Answers,
    caveats,
    has_strong_scaling,
    largest_points,
    short_name,
    size_of,
    spanned,
    supported,
    where,
)

_KINDS = {
    "weak": "Weak scaling",
    "strong": "Strong scaling",
    "fixed": "At set batches",
    "mixed": "As the batch changes",
}


def headline(findings: Findings) -> Headline:
    if not (rows := supported(findings)):
        doubtful = any(row["unreliable"] for row in findings.timed)
        why = "the timings are unreliable" if doubtful else "no series has results on two device counts"
        return not_measured("" if doubtful else "speed: {measure: throughput, model: alexnet, devices: [1, 2]}", why)
    sentences = []
    for kind, words in _KINDS.items():
        if same := [row for row in rows if row["scaling"] == kind]:
            same = [row for row in same if row["measure"] == "throughput"] or same
            data = " and ".join(dict.fromkeys(row["data_kind"].partition(" (")[0] for row in same))
            count = f" on {counted(same[0]['devices'], 'device')}" * (len({row["devices"] for row in same}) == 1)
            found = spanned(same, "efficiency", partial(_speedup, among=same, with_count=not count))
            sentences.append(f"{words}{count}, {data}: {found}.")
    lacking = ["weak"] * all(row["scaling"] != "weak" for row in rows) + ["strong"] * (not has_strong_scaling(findings))
    sentences += [f"{_KINDS[kind]} is {NOT_MEASURED}." for kind in lacking]
    return Headline(" ".join(sentences), "scaling: [weak, strong]" * bool(lacking))


def _speedup(row: Row, among: list[Row], with_count: bool) -> str:
    base = f"{number(row['baseline_samples_per_second'])} {row['unit']}/s"
    text = f"{with_interval(row, 'speedup', times)} of {base} for {short_name(row, among)}"
    if row["scaling"] not in ("weak", "strong"):  # Some of the gain may be the batch's.
        return f"{text}, as {row['devices']} x {row['batch_per_device']} against {row['baseline'].partition(',')[0]}"
    return text + f" on {counted(row['devices'], 'device')}" * with_count


def answers(findings: Findings) -> Answers:
    points = largest_points(findings.timed, findings.focus_devices)
    found = [(row["series"], _throughput(row) + caveats(row)) for row, _ in points]
    return found + list(_engines([row for row in findings.timed if row["repeats"]]))


def _engines(rows: list[Row]) -> Iterator[tuple[str, str]]:
    """Side by side, at the largest point that all have."""
    for series in grouped((row | {"series": re.sub(r", engine=\w+", "", row["series"])} for row in rows), "series"):
        points = grouped(sorted(series, key=size_of), "devices", "global_batch", "device_model")
        for same in [same for same in points if len({row["engine"] for row in same}) > 1][-1:]:
            speeds = (
                f"{row['engine']} does {with_interval(row, 'samples_per_second', number)} samples/s"
                + f" at an efficiency of {percent(row['efficiency'])}" * (not row["is_baseline"])
                for row in same
            )
            text = f"{where(same[0])}, {', and '.join(speeds)}. A slower engine scales more flatteringly."
            if len({row["parameters"] for row in same}) > 1:
                counts = (f"{whole(row['parameters'])} on {row['engine']}" for row in same)
                text += f" The definitions differ: the model's parameters are {' and '.join(counts)}."
            doubt = " Some of these timings are unreliable." * any(row["unreliable"] for row in same)
            yield f"{same[0]['series']}, by engine", text + doubt


def _throughput(row: Row) -> str:
    if not row["repeats"]:
        return f"{NOT_MEASURED}."
    speed = f"{number(row['samples_per_second'])} {row['unit']}/s {where(row)}, on {row['data_kind']}"
    if row["is_baseline"]:
        return f"{speed}. This is the baseline; no other point has a result."
    if pd.isna(row["speedup"]):
        return f"{speed}. No speedup can be given."
    return (
        f"{speed}: {with_interval(row, 'speedup', times)} the baseline's "
        f"{number(row['baseline_samples_per_second'])} {row['unit']}/s ({row['baseline']}), "
        f"an efficiency of {percent(row['efficiency'])}."
    )


def plots(findings: Findings) -> Iterator[Plot]:
    """For each model of each experiment, the speed beside the speedup and the efficiency."""
    for rows in grouped((row for row in findings.timed if row["speedup"] > 0), "experiment", "model"):
        lines = list(_lines(rows))
        for start in range(0, len(lines), len(COLOURS)):
            title = f"{rows[0]['experiment']}: {rows[0]['model']}, measured speed, speedup and efficiency"
            yield Plot(title, partial(_scaling_figure, lines[start : start + len(COLOURS)]))


def _lines(table: list[Row]) -> Iterator[tuple[str, list[Row]]]:
    several_models = len({row["device_model"] for row in table}) > 1
    for rows in grouped(sorted(table, key=size_of), "series", "device_model"):
        first = rows[0]
        label = first["series"].removeprefix(f"{first['experiment']}: ").removeprefix(f"{first['model']}, ")
        label += f", {first['data_kind']}" + f", on {first['device_model']}" * (
            several_models and first["device_model"] not in label
        )
        tail = f"; baseline {number(first['baseline_samples_per_second'])} {first['unit']}/s ({first['baseline']})"
        tail += "; UNRELIABLE" * any(row["unreliable"] for row in rows)
        if first["scaling"] == "fixed":
            yield from (
                (f"{label}, global batch {same[0]['global_batch']}{tail}", same)
                for same in grouped(rows, "global_batch")
            )
        else:
            yield label + tail, rows


def _scaling_figure(points: list[tuple[str, list[Row]]]) -> Figure:
    lines = [(shortened(label), pd.DataFrame(rows)) for label, rows in points]
    figure = Figure(figsize=(9.6, 3.3 + 0.2 * len(lines)), layout="constrained")
    speed, speedup, efficiency = figure.subplots(1, 3)
    counts = np.array(sorted({count for _, rows in lines for count in rows["devices"]}), dtype=float)
    logarithmic = counts[-1] / counts[0] >= 16
    speedup.plot(counts, counts / lines[0][1]["baseline_devices"].iloc[0], label="ideal", **GUIDE)
    efficiency.axhline(1, **GUIDE)
    for place, (label, rows) in enumerate(lines):
        # Set a little apart, so that intervals do not hide each other.
        shift = (place - (len(lines) - 1) / 2) * 0.012
        x = rows["devices"] * (1 + 4 * shift) if logarithmic else rows["devices"] + shift * max(1, np.ptp(counts))
        for axes, column in ((speed, "samples_per_second"), (speedup, "speedup"), (efficiency, "efficiency")):
            axes.errorbar(
                x,
                rows[column],
                yerr=error_bars(rows, column),
                **look(place),
                markersize=4.5,
                linestyle="--" if rows["scaling"].iloc[0] == "strong" else "-",
                capsize=2.5,
                label=label if axes is speedup else None,
            )
    for axes, base in ((speed, 10), (speedup, 2)):
        if logarithmic:
            axes.set_yscale("log", base=base)
            axes.yaxis.set_minor_locator(NullLocator())
        else:
            axes.set_ylim(bottom=0)
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.7g}"))
    efficiency.set_ylim(0, max(1.08, efficiency.get_ylim()[1]))
    efficiency.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    for axes, name in (
        (speed, f"{lines[0][1]['unit'].iloc[0].capitalize()} a second"),
        (speedup, "Speedup"),
        (efficiency, "Efficiency"),
    ):
        device_axis(axes, counts.tolist(), logarithmic)
        axes.set_ylabel(name)
    figure.legend(loc="outside lower left")
    return figure


SECTION = Section("How many more samples a second?", answers, plots, headline)
