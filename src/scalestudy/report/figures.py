"""The report's plots, as SVG."""

import io
from collections.abc import Iterator
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter, StrMethodFormatter

from scalestudy.report.findings import Findings
from scalestudy.report.numbers import number
from scalestudy.report.words import counted

# Okabe and Ito's colours, which colour-blind readers can tell apart. Markers repeat the distinction for print.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "osD^vPX"
STYLE: dict[Any, Any] = {
    "font.size": 9.5,
    "text.parse_math": False,  # A name with dollar signs stays text.
    "svg.fonttype": "none",
    "svg.hashsalt": "scalestudy",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "legend.frameon": False,
}
GUIDE: dict[str, Any] = {"color": "0.45", "linestyle": ":", "linewidth": 1.3}


class Plot(NamedTuple):
    title: str
    svg: str


def scaling_plots(findings: Findings) -> Iterator[Plot]:
    """For each model of each experiment, speedup beside efficiency."""
    for (experiment, model), table in findings.scaling.groupby(["experiment", "model"], sort=False):
        lines = list(_lines(findings, table[table["speedup"].notna()]))
        for start in range(0, len(lines), len(COLOURS)):
            with matplotlib.rc_context(STYLE):
                svg = _svg(_scaling_figure(lines[start : start + len(COLOURS)]))
            yield Plot(f"{experiment}: {model}, measured speedup and efficiency", svg)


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
                yerr=[rows[column] - rows[f"{column}_low"], rows[f"{column}_high"] - rows[column]],
                color=COLOURS[place],
                marker=MARKERS[place],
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


def learning_plots(findings: Findings) -> Iterator[Plot]:
    """For each series, a line for each cell, coloured by its point."""
    drawn = [name for name, curve in findings.curves.items() if len(curve)]
    for series, runs in findings.runs[findings.runs["cell"].isin(drawn)].groupby("series", sort=False):
        with matplotlib.rc_context(STYLE):
            svg = _svg(_learning_figure(runs, findings.curves))
        yield Plot(f"{series}, learning curves", svg)


def _learning_figure(runs: pd.DataFrame, curves: dict[str, pd.DataFrame]) -> Figure:
    figure = Figure(figsize=(9.6, 3.5), layout="constrained")
    panels: list[tuple[Axes, str, str]] = list(
        zip(
            figure.subplots(1, 3),
            ("epoch", "train_seconds", "epoch"),
            ("val_accuracy", "val_accuracy", "val_loss"),
            strict=True,
        )
    )
    names = {
        "epoch": "Epoch",
        "train_seconds": "Training time (s)",
        "val_accuracy": "Validation accuracy",
        "val_loss": "Validation loss",
    }
    for place, (_, cells) in enumerate(runs.groupby(["devices", "global_batch"])):
        first = cells.iloc[0]
        label = f"{counted(first['devices'], 'device')}, batch {first['global_batch']}, lr {first['lr']:.3g}"
        style: dict[str, Any] = {"color": COLOURS[place % len(COLOURS)], "marker": MARKERS[place % len(MARKERS)]}
        for axes, x, y in panels:
            for cell in cells["cell"]:
                curve = curves[cell]
                axes.plot(curve[x], curve[y], label=label, linewidth=1, markersize=3, alpha=0.8, **style)
                label = "_"  # Matplotlib leaves such labels out of the legend.
    first = runs.iloc[0]
    for axes, x, y in panels:
        axes.set(xlabel=names[x], ylabel=names[y])
        axes.set_xlim(left=0)
        if y == "val_accuracy":
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        if y == first["target_metric"]:
            axes.axhline(first["target_value"], label="target" if x == "epoch" else "_", **GUIDE)
    figure.legend(loc="outside lower left", ncols=3)
    return figure


def _svg(figure: Figure) -> str:
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return "<svg" + text.getvalue().partition("<svg")[2]
