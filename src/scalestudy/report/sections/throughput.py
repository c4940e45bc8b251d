"""How many more samples a second?"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter, StrMethodFormatter

from scalestudy.analysis.convergence import NOT_MEASURED
from scalestudy.report.figures import COLOURS, GUIDE, Plot, error_bars, look, plot
from scalestudy.report.findings import Findings
from scalestudy.report.numbers import number, percent, times, with_interval
from scalestudy.report.sentences import Answers, Row, caveats, largest_points, where

TOPIC = "throughput"


def answers(findings: Findings) -> Answers:
    return [
        (row["series"], _throughput(row, findings.data_kind(row["series"])) + caveats(row))
        for row, _ in largest_points(findings.scaling[findings.scaling["basis"] == "measured"])
    ]


def _throughput(row: Row, data: str) -> str:
    if not row["repeats"]:
        return f"{NOT_MEASURED}."
    speed = f"{number(row['samples_per_second'])} samples/s {where(row)}, on {data}"
    if row["is_baseline"]:
        return f"{speed}. This is the baseline; no other point has a result."
    if pd.isna(row["speedup"]):
        return f"{speed}. No speedup can be given."
    return (
        f"{speed}: {with_interval(row, 'speedup', times)} the baseline's "
        f"{number(row['baseline_samples_per_second'])} samples/s ({row['baseline']}), "
        f"an efficiency of {percent(row['efficiency'])}."
    )


def plots(findings: Findings) -> Iterator[Plot]:
    """For each model of each experiment, speedup beside efficiency."""
    for (experiment, model), table in findings.scaling.groupby(["experiment", "model"], sort=False):
        lines = list(_lines(findings, table[table["speedup"].notna()]))
        for start in range(0, len(lines), len(COLOURS)):
            title = f"{experiment}: {model}, measured speedup and efficiency"
            yield plot(title, _scaling_figure, lines[start : start + len(COLOURS)])


def _lines(findings: Findings, table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    several_models = table["device_model"].nunique() > 1
    for (series, device_model), rows in table.groupby(["series", "device_model"], sort=False):
        first = rows.iloc[0]
        label = str(series).removeprefix(f"{first['experiment']}: {first['model']}, ")
        label += f", {findings.data_kind(str(series))}" + f", on {device_model}" * several_models
        tail = f"; baseline {number(first['baseline_samples_per_second'])} samples/s ({first['baseline']})"
        tail += "; UNRELIABLE" * bool(rows["unreliable"].any())
        if first["scaling"] == "fixed":
            for total, same_batch in rows.groupby("global_batch"):
                yield f"{label}, global batch {total}{tail}", same_batch.sort_values("devices")
        else:
            yield label + tail, rows.sort_values("devices")


def _scaling_figure(lines: list[tuple[str, pd.DataFrame]]) -> Figure:
    figure = Figure(figsize=(9.6, 3.3 + 0.2 * len(lines)), layout="constrained")
    speedup, efficiency = figure.subplots(1, 2)
    counts = np.array(sorted({count for _, rows in lines for count in rows["devices"]}), dtype=float)
    logarithmic = counts[-1] / counts[0] >= 16
    speedup.plot(counts, counts / lines[0][1]["baseline_devices"].iloc[0], label="ideal", **GUIDE)
    efficiency.axhline(1, **GUIDE)
    for place, (label, rows) in enumerate(lines):
        # Set a little apart, so that intervals do not hide each other.
        shift = (place - (len(lines) - 1) / 2) * 0.012
        x = rows["devices"] * (1 + 4 * shift) if logarithmic else rows["devices"] + shift * max(1, np.ptp(counts))
        for axes, column in ((speedup, "speedup"), (efficiency, "efficiency")):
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
    if logarithmic:
        speedup.set_yscale("log", base=2)
        speedup.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    else:
        speedup.set_ylim(bottom=0)
    efficiency.set_ylim(0, max(1.08, efficiency.get_ylim()[1]))
    efficiency.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    for axes, name in ((speedup, "Speedup"), (efficiency, "Efficiency")):
        if logarithmic:
            axes.set_xscale("log", base=2)
            axes.xaxis.set_minor_locator(NullLocator())
        axes.set_xticks(counts, [f"{count:g}" for count in counts])
        axes.set(xlabel="Devices", ylabel=name)
    figure.legend(loc="outside lower left")
    return figure
