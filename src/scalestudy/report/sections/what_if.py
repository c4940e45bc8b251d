"""What would faster devices, more devices or another network do?"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from scalestudy.analysis.points import Row, grouped
from scalestudy.analysis.scenarios import SAME_HARDWARE
from scalestudy.core.words import counted
from scalestudy.report.findings import Findings
from scalestudy.report.numbers import figure, number, percent, times, with_range
from scalestudy.report.plots import COLOURS, GUIDE, Plot, device_axis, look, shortened
from scalestudy.report.section import Headline, Section, not_measured
from scalestudy.report.sentences import Answers, capital, short_name, spanned

_PANELS = 3


def _predicted(findings: Findings) -> list[Row]:
    return [row for row in findings.rows("predictions") if row["samples_per_second"] > 0]


def headline(findings: Findings) -> Headline:
    """At the most devices: on the same hardware, and under the first scenario."""
    if not (rows := _predicted(findings)):
        why = next((row["note"] for row in findings.rows("predictions")), "")
        return not_measured("what_if: {devices: [8, 16], compute_speedup: 4, network_speedup: 10}" * (not why), why)
    rows = [row for row in rows if row["scaling"] == "weak"] or rows
    rows = [row for row in rows if row["measure"] == "throughput"] or rows
    rows = grouped(sorted(rows, key=lambda row: row["devices"]), "devices")[-1]
    scenarios = grouped(rows, "scenario")[:2]
    parts = [f"{same[0]['scenario']}: {spanned(same, 'speedup', partial(_speedup, among=same))}" for same in scenarios]
    text = f"Predicted for {counted(rows[0]['devices'], 'device')}, {rows[0]['scaling']} scaling. "
    text += " ".join(f"{capital(part)}." for part in parts)
    if settling := next((row["settled_by"] for same in scenarios for row in same if row["settled_by"]), ""):
        text += f" The data leave this open; {settling.split('; ')[0]} would narrow it."
    done = {row["scenario"] for row in _predicted(findings)}
    if undone := next((row for row in findings.rows("predictions") if row["scenario"] not in done), None):
        text += f" {capital(undone['scenario'])} is not predicted: {undone['note']}."
    if (error := max((row["held_out_error"] for row in rows if row["held_out_points"]), default=None)) is not None:
        text += f" On points left out, the model was off by up to {percent(error)}."
    return Headline(text, is_predicted=True)


def _speedup(row: Row, among: list[Row]) -> str:
    base = f"{'~' * (row['scenario'] != SAME_HARDWARE)}{number(row['baseline_samples_per_second'])} {row['unit']}/s"
    return f"{figure(row, 'speedup', times)} of {base} for {short_name(row, among)}"


def answers(findings: Findings) -> Answers:
    found = []
    for same in grouped(findings.rows("predictions"), "series", "device_model", "scenario"):
        row = max(same, key=lambda row: (row["samples_per_second"] > 0, row["devices"]))
        found.append((f"{row['series']}; {row['scenario']}", _answer(row)))
    return found


def _answer(row: Row) -> str:
    if pd.isna(row["samples_per_second"]):
        return f"not predicted: {row['note']}."
    speed = with_range(row["samples_per_second"], row["low"], row["high"], number)
    text = (
        f"predicted on {counted(row['devices'], 'device')}: {speed} {row['unit']}/s on {row['data_kind']}, or "
        f"{_speedup(row, [row])}. If efficiency stayed put, it would be {number(row['naive_samples_per_second'])}."
    )
    if row["held_out_points"]:
        own, naive = (f"{row[key]:.1%}" for key in ("held_out_error", "held_out_naive_error"))
        text += (
            f" On {counted(row['held_out_points'], 'point')} left out, the model was off by {own}, and that guess "
            f"by {naive}."
        )
    else:
        text += " There is no point to test the model on."
    return (
        text
        + f" Note: {row['note']}." * bool(row["note"])
        + f" To settle it, run {row['settled_by']}." * bool(row["settled_by"])
    )


def plots(findings: Findings) -> Iterator[Plot]:
    measured = {
        (rows[0]["series"], rows[0]["device_model"]): rows for rows in grouped(findings.timed, "series", "device_model")
    }
    lines = grouped((row for row in _predicted(findings) if row["scaling"] != "fixed"), "series", "device_model")
    panels = [(measured[rows[0]["series"], rows[0]["device_model"]], rows) for rows in lines]
    for start in range(0, len(panels), _PANELS):
        yield Plot("Efficiency, measured and predicted", partial(_figure, panels[start : start + _PANELS]))


def _figure(panels: list[tuple[list[Row], list[Row]]]) -> Figure:
    drawing = Figure(figsize=(9.6, 3.3), layout="constrained")
    scenarios = list(dict.fromkeys(row["scenario"] for _, rows in panels for row in rows))[: len(COLOURS) - 1]
    handles: dict[str, Any] = {}
    for column, (measured, predicted) in enumerate(panels, start=1):
        axes = drawing.add_subplot(1, _PANELS, column)
        points = [(row["devices"], row["efficiency"]) for row in measured if not row["unreliable"]]
        (handles["measured"],) = axes.plot(*zip(*sorted(points), strict=True), "o-", color="black", markersize=4)
        for place, scenario in enumerate(scenarios):
            if same := [row for row in predicted if row["scenario"] == scenario]:
                rows = pd.DataFrame(same)
                ideal, x = rows["devices"] / rows["baseline_devices"], rows["devices"] * (1 + 0.03 * place)
                bars = [((rows[f"speedup_{end}"] - rows["speedup"]) / ideal).abs() for end in ("low", "high")]
                handles[f"predicted, {scenario}"] = axes.errorbar(
                    x, rows["efficiency"], bars, linestyle="--", markerfacecolor="white", linewidth=1, **look(place)
                )
        axes.axhline(1, **GUIDE)
        axes.set(ylim=(0, max(1.08, axes.get_ylim()[1])))
        axes.set_title(shortened(measured[0]["series"], 44), fontsize=9)
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        device_axis(axes, sorted({row["devices"] for row in measured + predicted}))
    drawing.legend(handles.values(), handles.keys(), loc="outside lower left", ncols=3)
    return drawing


SECTION = Section("What would faster devices, more devices or another network do?", answers, plots, headline)
