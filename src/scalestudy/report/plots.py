"""What the report's plots share."""

import io
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullLocator

from scalestudy.report.hints import add_hint, with_hints
from scalestudy.report.numbers import exactly
from scalestudy.stats.estimate import Estimate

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
    """A plot that is not yet drawn, as the report may have no room for it."""

    title: str
    draw: Callable[[], Figure]


class Drawing(NamedTuple):
    title: str
    svg: str
    pdf: bytes

    @property
    def inline_svg(self) -> str:
        return "<svg" + self.svg.partition("<svg")[2]


@contextmanager
def report_style() -> Iterator[None]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout not applied")
        yield


def drawn(plot: Plot) -> Drawing:
    svg, pdf = io.StringIO(), io.BytesIO()
    with report_style():
        figure = plot.draw()
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
        figure.set_layout_engine("none")  # It is laid out, which is most of the work.
        hinted = with_hints(svg.getvalue(), figure)
        figure.savefig(pdf, format="pdf", metadata={"Title": plot.title, "CreationDate": None})
    return Drawing(plot.title, hinted, pdf.getvalue())


def shortened(label: str, most: int = 130) -> str:
    if label.startswith("_"):  # Matplotlib would leave it out of the legend.
        label = f" {label}"
    return label if len(label) <= most else f"{label[: most // 2]}...{label[-most // 2 :]}"


def device_axis(axes: Any, counts: Sequence[float], logarithmic: bool = True, most_labels: int = 9) -> None:
    if logarithmic:
        axes.set_xscale("log", base=2)
        axes.xaxis.set_minor_locator(NullLocator())
        shown = list(counts[:: math.ceil(len(counts) / most_labels)])
    else:
        shown = []
        for count in counts:  # Those that would touch the label before them have none.
            if not shown or count - shown[-1] >= (counts[-1] - counts[0]) / (2 * most_labels):
                shown.append(count)
    axes.set_xticks(shown, [f"{count:g}" for count in shown])
    axes.set_xlabel("Devices")


def look(place: int) -> dict[str, Any]:
    return {"color": COLOURS[place % len(COLOURS)], "marker": MARKERS[place % len(MARKERS)]}


def draw_estimates(
    axes: Any, places: Sequence[float], estimates: Sequence[Estimate], names: Sequence[str], **style: Any
) -> Any:
    """Draws the figures, with a bar for each interval. On hover, each shows its name and its exact value."""
    for place, estimate, name in zip(places, estimates, names, strict=True):
        add_hint(axes, place, estimate.value, f"{name}: {exactly(estimate)}")
    below = [abs(estimate.value - estimate.low) for estimate in estimates]
    above = [abs(estimate.high - estimate.value) for estimate in estimates]
    return axes.errorbar(places, [estimate.value for estimate in estimates], [below, above], **style)


def plain_ticks(axis: Any) -> None:
    """Labels a logarithmic axis, whose usual labels need the mathematics that STYLE turns off."""
    write = EngFormatter(sep="")
    low, high = axis.get_data_interval()
    labelled_digits = ""  # Between the powers of ten, the ticks that start with these get a label.
    if high < 3 * low:
        labelled_digits = "2345678"
    elif high < 100 * low:
        labelled_digits = "25"
    axis.set_major_formatter(write)
    axis.set_minor_formatter(lambda value, _: write(value) if f"{value:e}"[0] in labelled_digits else "")
