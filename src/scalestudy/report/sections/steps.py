"""Where does a step's time go, and does one worker hold the others up?"""

from collections.abc import Iterator
from functools import partial

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from scalestudy.analysis.points import Row
from scalestudy.report.findings import Findings
from scalestudy.report.numbers import milliseconds, times
from scalestudy.report.plots import COLOURS, Plot, shortened
from scalestudy.report.section import Section
from scalestudy.report.sentences import Answers, largest_points, where

_NOTABLE = 1.2
_BARS = 14
_PARTS = {
    "computing": (COLOURS[0], ""),
    "waiting for input": (COLOURS[4], ".."),
    "sync, with the wait for others": (COLOURS[1], "//"),
    "beyond one device's step": (COLOURS[3], "xx"),
    "computing and sync, overlapped": ("0.75", ""),
}


def _largest(findings: Findings) -> list[Row]:
    return [row for row, _ in largest_points(findings.timed) if row["step_seconds"] > 0]


def answers(findings: Findings) -> Answers:
    """Only where there is something to look into."""
    found = []
    for row in _largest(findings):
        sentences = []
        if row["slowest_factor"] > _NOTABLE:
            slow = f"rank {row['slowest_rank']} on {row['slowest_node']}"
            sentences.append(f"in one cell, {slow} took {times(row['slowest_factor'])} as long as the others")
        if row["p95_step_seconds"] > _NOTABLE * row["median_step_seconds"]:
            tail, median = (milliseconds(row[f"{name}_step_seconds"]) for name in ("p95", "median"))
            sentences.append(f"one step in twenty took {tail} ms or more, against a median of {median}")
        found += [(row["series"], f"{where(row)}, {'; and '.join(sentences)}.")] * bool(sentences)
    return found


def _work(row: Row) -> tuple[object, ...]:
    return row["workload"], row["data_kind"], row["device_model"], row["batch_per_device"]


def shares(row: Row, alone: Row | None) -> list[float]:
    """Of the step, in the order of the parts. `alone` is one device at the same batch."""
    waited = row["input_seconds"] / row["step_seconds"] if row["input_seconds"] > 0 else 0
    if pd.notna(row["sync_seconds"]):
        synced = row["sync_seconds"] / row["step_seconds"]
        return [1 - waited - synced, waited, synced, 0, 0]
    if alone is None or not alone["input_seconds"] >= 0:
        return [0, waited, 0, 0, 1 - waited]
    computed = min(1 - waited, (alone["step_seconds"] - alone["input_seconds"]) / row["step_seconds"])
    return [computed, waited, 0, 1 - waited - computed, 0]


def plots(findings: Findings) -> Iterator[Plot]:
    alone = {_work(row): row for row in findings.timed if row["devices"] == 1 and row["step_seconds"] > 0}
    bars = [(row, shares(row, alone.get(_work(row)))) for row in _largest(findings) if pd.notna(row["input_seconds"])]
    for start in range(0, len(bars), _BARS):
        yield Plot("A step at each series' largest point", partial(_figure, bars[start : start + _BARS]))


def _figure(bars: list[tuple[Row, list[float]]]) -> Figure:
    figure = Figure(figsize=(9.6, 1.1 + 0.28 * len(bars)), layout="constrained")
    axes, places = figure.subplots(), range(len(bars))
    for part, (name, (colour, hatch)) in enumerate(_PARTS.items()):
        widths, starts = [one[part] for _, one in bars], [sum(one[:part]) for _, one in bars]
        if any(widths):
            axes.barh(places, widths, left=starts, label=name, color=colour, hatch=hatch, edgecolor="white")
    labels = (
        f"{shortened(row['series'], 48)}; {row['devices']} x {row['batch_per_device']}, "
        f"{milliseconds(row['step_seconds'])} ms"
        for row, _ in bars
    )
    axes.set_yticks(places, list(labels))
    axes.set(xlim=(0, 1), ylim=(len(bars) - 0.5, -0.5))
    axes.grid(visible=False)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside lower center", ncols=3)
    return figure


SECTION = Section("Where does a step's time go?", answers, plots)
