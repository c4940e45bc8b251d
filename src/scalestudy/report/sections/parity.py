"""Are accuracy and loss the same after the same number of epochs?"""

from collections.abc import Iterator

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from scalestudy.analysis.convergence import NOT_MEASURED
from scalestudy.analysis.parity import FAILS, INCONCLUSIVE, MOST_REPEATS
from scalestudy.report.figures import GUIDE, Plot, look, plot
from scalestudy.report.findings import Findings
from scalestudy.report.numbers import accuracy, number, points, with_interval
from scalestudy.report.sentences import Answers, Row, caveats, largest_points, where
from scalestudy.report.words import counted

TOPIC = "accuracy"
_NAMES = {
    "epoch": "Epoch",
    "step": "Step",
    "train_seconds": "Training time (s)",
    "val_accuracy": "Validation accuracy",
    "val_loss": "Validation loss",
}


def answers(findings: Findings) -> Answers:
    return [
        (row["series"], _parity(row, base) + caveats(row, _of_baseline(row, base), timed=False))
        for row, base in largest_points(findings.convergence.query("listed == True"))
    ]


def _of_baseline(row: Row, base: Row) -> str:
    return f"for the baseline, {base['tuning_note']}" if base["tuning_note"] and not row["is_baseline"] else ""


def _parity(row: Row, base: Row) -> str:
    if not row["repeats"]:
        return f"{NOT_MEASURED}."
    if pd.isna(row["test_accuracy"]):
        what = "every run diverged" if row["diverged"] == row["repeats"] else "there is no test accuracy yet"
        return f"{what} {where(row)}{', so parity fails' * (row['parity'] == FAILS)}."
    scored = f"test accuracy is {accuracy(row['test_accuracy'])} {where(row)}"
    if row["is_baseline"] or row["parity"] == NOT_MEASURED:
        return f"{scored}, with nothing to compare it with."
    verdict = "is inconclusive" if row["parity"] == INCONCLUSIVE else row["parity"]
    if pd.notna(needed := row["repeats_to_decide"]):
        verdict += f"; {'about' if needed < MOST_REPEATS else 'over'} {needed:,} repeats would decide it"
    return (
        f"{scored}, against the baseline's {accuracy(base['test_accuracy'])} ({row['baseline']}): "
        f"{with_interval(row, 'accuracy_difference', points)} points, "
        f"so parity within {100 * row['parity_margin']:g} points {verdict}. "
        f"Validation loss is {number(row['val_loss'])} against {number(base['val_loss'])}."
    )


def plots(findings: Findings) -> Iterator[Plot]:
    """For each series, a line for each cell, coloured by its point."""
    for series, runs in findings.runs[findings.runs["cell"].isin(findings.curves)].groupby("series", sort=False):
        yield plot(f"{series}, learning curves", _learning_figure, runs, findings.curves)


def _learning_figure(runs: pd.DataFrame, curves: dict[str, pd.DataFrame]) -> Figure:
    figure = Figure(figsize=(9.6, 3.5), layout="constrained")
    first = runs.iloc[0]
    simulated = first["basis"] == "simulated"
    across = ("epoch", "step" if simulated else "train_seconds", "epoch")
    panels = list(zip(figure.subplots(1, 3), across, ("val_accuracy", "val_accuracy", "val_loss"), strict=True))
    for place, (_, cells) in enumerate(runs.groupby(["devices", "global_batch", "listed"])):
        point = cells.iloc[0]
        devices = counted(point["devices"], "simulated device" if simulated else "device")
        label = f"{devices}, batch {point['global_batch']:,}, lr {point['lr']:.3g}"
        label += ", diverged" * bool(cells["status"].eq("diverged").any())
        for axes, x, y in panels:
            for cell in cells["cell"]:
                curve = curves[cell]
                axes.plot(curve[x], curve[y], label=label, linewidth=1, markersize=3, alpha=0.8, **look(place))
                label = "_"  # Matplotlib leaves such labels out of the legend.
    for axes, x, y in panels:
        axes.set(xlabel=_NAMES[x], ylabel=_NAMES[y])
        if x == "step":
            axes.set_xscale("log")
        else:
            axes.set_xlim(left=0)
        if y == "val_accuracy":
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        elif axes.get_ylim()[1] > 100:  # A run that blew up would flatten all the others.
            axes.set_ylim(0, 10)
        if y == first["target_metric"]:
            axes.axhline(first["target_value"], label="target" if x == "epoch" else "_", **GUIDE)
    figure.legend(loc="outside lower left", ncols=3 - simulated)
    return figure
