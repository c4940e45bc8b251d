"""Are accuracy and loss the same after the same number of epochs?"""

from collections import Counter
from collections.abc import Iterator
from functools import partial

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from scalestudy.analysis.convergence import NOT_MEASURED
from scalestudy.analysis.parity import FAILS, HOLDS, INCONCLUSIVE, MOST_REPEATS
from scalestudy.analysis.points import Row
from scalestudy.core.words import counted
from scalestudy.report.findings import Findings
from scalestudy.report.numbers import accuracy, number, points, with_interval
from scalestudy.report.plots import GUIDE, Plot, look, plain_ticks
from scalestudy.report.section import Headline, Section, not_measured
from scalestudy.report.sentences import Answers, capital, caveats, largest_points, size_of, where

_VERDICTS = {FAILS: "fails", INCONCLUSIVE: "is inconclusive", HOLDS: "holds"}  # The worst first.
_NAMES = {
    "epoch": "Epoch",
    "step": "Step",
    "train_seconds": "Training time (s)",
    "val_accuracy": "Validation accuracy",
    "val_loss": "Validation loss",
}


def _largest(findings: Findings) -> list[tuple[Row, Row]]:
    return list(largest_points(row for row in findings.rows("convergence") if row["listed"]))


def judged(findings: Findings) -> list[Row]:
    """Real devices, if any were compared. A simulated batch study is meant to go beyond where parity ends."""
    rows = [row for row in findings.rows("convergence") if row["listed"] and row["parity"] in _VERDICTS]
    return [row for row in rows if row["basis"] == "measured"] or rows


def headline(findings: Findings) -> Headline:
    if not (rows := judged(findings)):
        return not_measured("{measure: convergence, model: lenet, dataset: mnist-5k, devices: [1, 2], epochs: 5}")
    counts = Counter(row["parity"] for row in rows)
    verdicts = ", ".join(f"{words} at {counts[verdict]:,}" for verdict, words in _VERDICTS.items() if counts[verdict])
    point = max(rows, key=lambda row: (size_of(row), -list(_VERDICTS).index(row["parity"])))
    base = next(
        row
        for row in findings.rows("convergence")
        if row["is_baseline"] and all(row[key] == point[key] for key in ("series", "device_model"))
    )
    text = _parity(point, base)
    return Headline(
        f"Of {len(rows):,} points, parity {verdicts}. At the largest, {text}" if rows[1:] else capital(text)
    )


def answers(findings: Findings) -> Answers:
    return [
        (row["series"], _parity(row, base) + caveats(row, _of_baseline(row, base), timed=False))
        for row, base in _largest(findings)
    ]


def _of_baseline(row: Row, base: Row) -> str:
    return f"for the baseline, {base['tuning_note']}" if base["tuning_note"] and not row["is_baseline"] else ""


def _parity(row: Row, base: Row) -> str:
    if not row["repeats"]:
        return f"{NOT_MEASURED}."
    if pd.isna(row["test_accuracy"]):
        if row["diverged"] == row["repeats"]:
            return f"every run diverged {where(row)}{', so parity fails' * (row['parity'] == FAILS)}."
        return f"test accuracy {where(row)} is {NOT_MEASURED}.{_losses(row, base)}"
    scored = f"test accuracy is {accuracy(row['test_accuracy'])} {where(row)}"
    if row["is_baseline"] or row["parity"] == NOT_MEASURED:
        return f"{scored}, with nothing to compare it with."
    verdict = _VERDICTS[row["parity"]]
    if pd.notna(needed := row["repeats_to_decide"]):
        verdict += f"; {'about' if needed < MOST_REPEATS else 'over'} {needed:,} repeats would decide it"
    return (
        f"{scored}, against the baseline's {accuracy(base['test_accuracy'])} ({row['baseline']}): "
        f"{with_interval(row, 'accuracy_difference', points)} points, "
        f"so parity within a margin of {100 * row['parity_margin']:g} {verdict}.{_losses(row, base)}"
    )


def _losses(row: Row, base: Row) -> str:
    if pd.isna(row["val_loss"]) or pd.isna(base["val_loss"]) or row["is_baseline"]:
        return ""
    return f" Validation loss is {number(row['val_loss'])} against the baseline's {number(base['val_loss'])}."


def plots(findings: Findings) -> Iterator[Plot]:
    """For each series, a line for each cell, coloured by its point."""
    if findings.curves:
        for series, runs in findings.runs[findings.runs["cell"].isin(findings.curves)].groupby("series", sort=False):
            yield Plot(f"{series}, learning curves", partial(_learning_figure, runs, findings.curves))


def _learning_figure(runs: pd.DataFrame, curves: dict[str, pd.DataFrame]) -> Figure:
    figure = Figure(figsize=(9.6, 3.5), layout="constrained")
    first = runs.iloc[0]
    simulated = first["basis"] == "simulated"
    known = pd.concat(curves[cell] for cell in runs["cell"]).dropna(axis=1, how="all")  # A command may print only some.
    progress = next(column for column in ("epoch", "step", "train_seconds") if column in known)
    scores = [column for column in ("val_accuracy", "val_loss") if column in known] or ["val_loss"]
    pairs = [(progress, scores[0]), ("step" if simulated else "train_seconds", scores[0]), (progress, scores[-1])]
    pairs = list(dict.fromkeys(pairs))
    panels = [(axes, *pair) for axes, pair in zip(figure.subplots(1, len(pairs), squeeze=False)[0], pairs, strict=True)]
    for place, (_, cells) in enumerate(runs.groupby(["devices", "global_batch", "listed"])):
        point = cells.iloc[0]
        devices = counted(point["devices"], "simulated device" if simulated else "device")
        label = f"{devices}, batch {point['global_batch']:,}" + (
            f", lr {point['lr']:.3g}" if pd.notna(point["lr"]) else ""
        )
        label += ", diverged" * bool(cells["status"].eq("diverged").any())
        for axes, x, y in panels:
            for cell in cells["cell"]:
                curve = curves[cell]
                axes.plot(curve[x], curve[y], label=label, linewidth=1, markersize=3, alpha=0.8, **look(place))
                label = "_"  # Matplotlib leaves such labels out of the legend.
    for axes, x, y in panels:
        axes.set(xlabel=_NAMES[x], ylabel=_NAMES[y])
        if x == "step" and simulated:
            axes.set_xscale("log")
            plain_ticks(axes.xaxis)
        else:
            axes.set_xlim(left=0)
        if y == "val_accuracy":
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        elif axes.get_ylim()[1] > 100:  # A run that blew up would flatten all the others.
            axes.set_ylim(0, 10)
        if y == first["target_metric"]:
            axes.axhline(first["target_value"], label="target" if x == progress else "_", **GUIDE)
    figure.legend(loc="outside lower left", ncols=3 - simulated)
    return figure


SECTION = Section("Are accuracy and loss the same after the same epochs?", answers, plots, headline)
