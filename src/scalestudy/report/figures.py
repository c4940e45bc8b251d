"""What the report's plots share."""

import io
from collections.abc import Callable
from typing import Any, NamedTuple

import matplotlib
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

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


def plot(title: str, draw: Callable[..., Figure], *arguments: Any) -> Plot:
    text = io.StringIO()
    with matplotlib.rc_context(STYLE):
        draw(*arguments).savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return Plot(title, "<svg" + text.getvalue().partition("<svg")[2])


def look(place: int) -> dict[str, Any]:
    return {"color": COLOURS[place % len(COLOURS)], "marker": MARKERS[place % len(MARKERS)]}


def error_bars(rows: pd.DataFrame, column: str) -> list["pd.Series[float]"]:
    return [(rows[column] - rows[f"{column}_low"]).abs(), (rows[f"{column}_high"] - rows[column]).abs()]


def plain_ticks(axis: Any) -> None:
    """For a logarithmic axis, whose usual labels need the mathematics that STYLE turns off."""
    write = EngFormatter(sep="")
    low, high = axis.get_data_interval()
    between = "2345678" if high < 3 * low else "25" if high < 100 * low else ""
    axis.set_major_formatter(write)
    axis.set_minor_formatter(lambda value, _: write(value) * (f"{value:e}"[0] in between))
