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
    measured = findings.scaling[findings.scaling["basis"] == "measured"]
    return [
        (row["series"], _throughput(row, findings.data_kind(row["series"])) + caveats(row))
        for row, _ in largest_points(measured)
    ] + list(_engines(measured[measured["repeats"] > 0]))


def _engines(table: pd.DataFrame) -> Iterator[tuple[str, str]]:
    """Side by side, at the largest point that all have."""
    for series, rows in table.groupby(table["series"].str.replace(r", engine=\w+", "", regex=True), sort=False):
        points = [same for _, same in rows.groupby(["devices", "global_batch", "device_model"])]
        for same in [same for same in points if same["engine"].nunique() > 1][-1:]:
            speeds = (
                f"{row['engine']} does {with_interval(row, 'samples_per_second', number)} samples/s"
                + f" at an efficiency of {percent(row['efficiency'])}" * (not row["is_baseline"])
                for row in same.to_dict("records")
            )
            text = (
                f"{where(same.iloc[0].to_dict())}, {', and '.join(speeds)}. A slower engine scales more flatteringly."
            )
            if same["parameters"].nunique() > 1:
                counts = (
                    f"{count:,} on {engine}" for engine, count in zip(same["engine"], same["parameters"], strict=True)
                )
                text += f" The definitions differ: the model's parameters are {' and '.join(counts)}."
            yield (
                f"{series}, by engine",
                text + " Some of these timings are unreliable." * bool(same["unreliable"].any()),
            )


def _throughput(row: Row, data: str) -> str:
    if not row["repeats"]:
        return f"{NOT_MEASURED}."
    speed = f"{number(row['samples_per_second'])} {row['unit']}/s {where(row)}, on {data}"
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
    for (experiment, model), table in findings.scaling.groupby(["experiment", "model"], sort=False):
        lines = list(_lines(findings, table[table["speedup"].notna()]))
        for start in range(0, len(lines), len(COLOURS)):
            title = f"{experiment}: {model}, measured speed, speedup and efficiency"
            yield plot(title, _scaling_figure, lines[start : start + len(COLOURS)])


def _lines(findings: Findings, table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    several_models = table["device_model"].nunique() > 1
    for (series, device_model), rows in table.groupby(["series", "device_model"], sort=False):
        first = rows.iloc[0]
        label = str(series).removeprefix(f"{first['experiment']}: {first['model']}, ")
        label += f", {findings.data_kind(str(series))}" + f", on {device_model}" * several_models
        tail = f"; baseline {number(first['baseline_samples_per_second'])} {first['unit']}/s ({first['baseline']})"
        tail += "; UNRELIABLE" * bool(rows["unreliable"].any())
        if first["scaling"] == "fixed":
            for total, same_batch in rows.groupby("global_batch"):
                yield f"{label}, global batch {total}{tail}", same_batch.sort_values("devices")
        else:
            yield label + tail, rows.sort_values("devices")


def _scaling_figure(lines: list[tuple[str, pd.DataFrame]]) -> Figure:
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
        if logarithmic:
            axes.set_xscale("log", base=2)
            axes.xaxis.set_minor_locator(NullLocator())
        axes.set_xticks(counts, [f"{count:g}" for count in counts])
        axes.set(xlabel="Devices", ylabel=name)
    figure.legend(loc="outside lower left")
    return figure
