"""How large can the batch grow, and what keeps it converging?"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from scalestudy.analysis.convergence import NOT_MEASURED, NOT_REACHED
from scalestudy.analysis.critical_batch import LEAST_BATCHES, Fit
from scalestudy.analysis.points import Row, grouped, is_absent
from scalestudy.report.findings import Findings
from scalestudy.report.numbers import rounded, whole
from scalestudy.report.plots import GUIDE, Plot, error_bars, look, plain_ticks
from scalestudy.report.section import Headline, Section, not_measured
from scalestudy.report.sentences import Answers, caveats


def _config(baseline_batch: int = 32, largest_batch: int = 32) -> str:
    """A batch study that goes beyond the largest batch so far."""
    batches = [baseline_batch * 4**step for step in range(4)]
    while batches[-1] <= largest_batch:
        batches.append(4 * batches[-1])
    return f"simulate: true, global_batch: {batches}, tune: {{lr: [0.01, 0.03, 0.1, 0.3]}}"


def headline(findings: Findings) -> Headline:
    """Of the family that says most."""

    def said(row: Row) -> tuple[int, ...]:
        limits = ("x_holds", "x_fails", "y_holds", "y_fails", "critical_batch")
        return sum(not is_absent(row[key]) for key in limits), row["y_holds"] or 0

    if (row := max(findings.rows("batch"), key=said, default=None)) is None or not said(row)[0]:
        return not_measured(_config())
    recipes = {"x": "with the recipe unchanged", "y": "with the best recipe that was tried"}
    found = {words: _bracket(row, name) for name, words in recipes.items() if pd.notna(row[f"{name}_holds"])}
    limits = "; ".join(f"{words}, {bracket}" for words, bracket in found.items())
    if len(found) > len(set(found.values())):
        limits = f"with the recipe unchanged or tuned, {_bracket(row, 'x')}"
    sentences = [f"For {row['model']}{', simulated' * (row['basis'] == 'simulated')}: {limits}."]
    sentences += [f"What helped: {row['y_helped']}."] * bool(row["y_helped"])
    sentences += [_critical(row)] if pd.notna(row["critical_batch"]) else []
    if not is_absent(row["x_fails"]):
        return Headline(" ".join(sentences))
    largest = max(point["global_batch"] for point in findings.rows("convergence") if point["family"] == row["family"])
    return Headline(" ".join(sentences), _config(row["baseline_batch"], largest))


def answers(findings: Findings) -> Answers:
    parts = [_published] if findings.claim else [_x, _y, _critical, _noise]
    return [
        (row["family"], " ".join(part(row) for part in parts) + caveats(row, timed=False))
        for row in findings.rows("batch")
    ]


def _bracket(row: Row, name: str) -> str:
    fails = row[f"{name}_fails"]
    holds = row[f"{name}_holds"]
    if holds > row["baseline_batch"]:
        return f"parity holds up to {holds:,}" + (
            ", and is not shown to fail" if pd.isna(fails) else f" and fails at {fails:,}"
        )
    if pd.isna(fails):
        return f"parity is undecided above the baseline's {holds:,}"
    return f"parity is shown for no batch above the baseline's {holds:,}, and fails at {fails:,}"


def _published(row: Row) -> str:
    return f"with the best recipe at each batch, {_bracket(row, 'y')}."


def _x(row: Row) -> str:
    start = f"against the baseline ({row['baseline']}){', simulated' * (row['basis'] == 'simulated')}:"
    if pd.isna(row["x_holds"]):
        how = "`tune: {unchanged: true}`" if row["has_trials"] else "`lr_rule: [none, linear]`"
        return f"{start} X, the limit with the recipe unchanged, is {NOT_MEASURED} (set {how})."
    thumb = f"{row['classes']:,} to {10 * row['classes']:,}" if row["classes"] else "1 to 10 times the classes"
    return f"{start} with the recipe unchanged, {_bracket(row, 'x')} (X; the rule of thumb is {thumb})."


def _y(row: Row) -> str:
    if pd.isna(row["y_holds"]):
        return f"Y, the limit with another rate or more augmentation, is {NOT_MEASURED} (add `tune`)."
    thumb = "about 10 X" + ("" if pd.isna(row["x_holds"]) else f", so {10 * row['x_holds']:,} or more")
    helped = f" What helped: {row['y_helped']}." if row["y_helped"] else ""
    return f"With any recipe that was tried, {_bracket(row, 'y')} (Y; the rule of thumb is {thumb}).{helped}"


def _critical(row: Row) -> str:
    batch, low, high = (row[f"critical_batch{end}"] for end in ("", "_low", "_high"))
    if pd.isna(batch):
        return f"The critical batch is {NOT_MEASURED}: it takes the steps to target of {LEAST_BATCHES} batches."
    if low == 0 and math.isinf(high):
        return "These batches set no bound on the critical batch."
    if math.isinf(batch) or batch == 0:
        return f"The critical batch is {f'above {rounded(low)}' if batch else f'below {rounded(high)}'}."
    return f"The critical batch is about {rounded(batch)} ({rounded(low)} to {rounded(high)})."


def _noise(row: Row) -> str:
    if pd.isna(row["noise_scale"]):
        return "The gradient noise scale is not measured: that takes a baseline that learns for some hundreds of steps."
    return f"The baseline's gradient noise scale, an early guess at it, is about {rounded(row['noise_scale'])}."


def plots(findings: Findings) -> Iterator[Plot]:
    families = {
        (rows[0]["family"], rows[0]["device_model"]): rows
        for rows in grouped(findings.rows("convergence"), "family", "device_model")
    }
    for row in findings.rows("batch"):
        points = families[row["family"], row["device_model"]]
        if len({point["global_batch"] for point in points}) >= LEAST_BATCHES:
            yield Plot(f"{row['family']}, {row['basis']} batch study", partial(_figure, row, points))


def _figure(row: Row, family: list[Row]) -> Figure:
    points = pd.DataFrame(family)
    figure = Figure(figsize=(9.6, 3.9), layout="constrained")
    first = points.iloc[0]
    panels = figure.subplots(1, 3 if first["target"] else 1, squeeze=False)[0]
    for place, (series, rows) in enumerate(points.sort_values("global_batch").groupby("series", sort=False)):
        own = [word for word in str(series).split(", ") if word not in row["family"].split(", ")]
        _draw_accuracy(panels[0], rows, ", ".join(own), place)
        for axes, unit in zip(panels[1:], ("steps", "samples"), strict=False):
            column = f"{unit}_to_target"
            axes.errorbar(
                rows["global_batch"], rows[column], error_bars(rows, column), ls="", capsize=2.5, **look(place)
            )
            _mark(axes, rows[rows["target_status"] == NOT_REACHED], 0.97 - 0.06 * place, place)
            axes.set(yscale="log", ylabel=f"{unit.capitalize()} to target")
    panels[0].axhline(-100 * first["parity_margin"], label="parity margin", **GUIDE)
    panels[0].plot([], [], "x", color="0.3", label="diverged, or target not reached")
    batches = sorted(set(points["global_batch"]))
    if 0 < row["critical_batch"] < math.inf:
        _draw_fit(panels[1], panels[2], Fit(row["critical_batch"], least_samples=row["least_samples"]), batches)
    for axes in panels:
        axes.set(xscale="log", xlabel="Global batch", xlim=(batches[0] / 1.5, batches[-1] * 1.5))
        axes.set_xticks(batches, [whole(batch) for batch in batches], rotation=45 * (len(batches) > 5))
        axes.xaxis.set_minor_locator(NullLocator())
    for axes in panels[1:]:
        plain_ticks(axes.yaxis)
        axes.set_ylim(top=axes.get_ylim()[1] * 1.5)  # Room for the marks.
    figure.legend(loc="outside lower left", ncols=3)
    return figure


def _draw_accuracy(axes: Axes, rows: pd.DataFrame, label: str, place: int) -> None:
    gaps = 100 * rows["accuracy_difference"].mask(rows["is_baseline"], 0).astype(float)
    bars = [100 * bar for bar in error_bars(rows, "accuracy_difference")]
    axes.errorbar(rows["global_batch"], gaps, bars, label=label, capsize=2.5, **look(place))
    _mark(axes, rows[rows["diverged"] > 0], 0.03 + 0.06 * place, place)
    axes.set_yscale("symlog", linthresh=max(1, 100 * rows["parity_margin"].iloc[0]))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.set_ylabel("Test accuracy less the baseline's (points)")


def _mark(axes: Axes, rows: pd.DataFrame, height: float, place: int) -> None:
    """Points that have no figure are drawn at the edge, so that none goes missing."""
    for batch in rows["global_batch"]:
        axes.plot(batch, height, "x", color=look(place)["color"], transform=axes.get_xaxis_transform())


def _draw_fit(steps: Axes, samples: Axes, fit: Fit, batches: list[int]) -> None:
    across = np.geomspace(batches[0], batches[-1], 50)
    fitted = np.array([fit.samples(batch) for batch in across])
    steps.plot(across, fitted / across, color="0.3", linewidth=1, label=f"fit, critical batch {rounded(fit.critical)}")
    samples.plot(across, fitted, color="0.3", linewidth=1)


SECTION = Section("How large can the batch grow, and what keeps it converging?", answers, plots, headline)
