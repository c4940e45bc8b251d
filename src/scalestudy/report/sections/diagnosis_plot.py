"""The stacked plot of the diagnosis: efficiency at the bottom, and the causes of the rest above it."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from scalestudy.core.grouping import by_key
from scalestudy.report.hints import add_hint
from scalestudy.report.loss_words import Split
from scalestudy.report.plots import COLOURS, GUIDE, draw_estimates, shortened
from scalestudy.results.causes import NOT_RECORDED, Cause
from scalestudy.results.setup import Scaling

MOST_PANELS = 12
_MOST_COLUMNS = 4
_MOST_LABELS = 28  # Of bars, across the whole figure.
_TITLE_LETTERS = 132  # The same, of a title's line.
_BAR_WIDTH, _GAIN_WIDTH = 0.66, 0.2
_LEAST_DRAWN = 0.002  # A thinner part would show only in the legend.
_EFFICIENCY, _GAIN = "efficiency", "unexplained gain, taken off the top"
# A colour and a hatching for each part, from the bottom up. The hatchings alone tell them apart.
_LOOKS = {
    _EFFICIENCY: ("#DCE6EE", ""),
    Cause.SMALL_BATCH: (COLOURS[2], "--"),
    Cause.COMMUNICATION: (COLOURS[5], "//"),
    Cause.SLOW_DEVICE: (COLOURS[1], "xx"),
    Cause.SLOW_LINK: (COLOURS[3], "\\\\"),
    Cause.INPUT: (COLOURS[4], ".."),
    Cause.JITTER: ("#F0E442", "||"),
    Cause.UNEXPLAINED: ("0.55", ""),
    NOT_RECORDED: ("white", ""),
    _GAIN: ("white", "ooo"),
}


class Panel(NamedTuple):
    title: str
    splits: list[Split]  # A bar for each, by device count.


def panels_of(line: Sequence[Split]) -> Iterator[Panel]:
    """A series at set batches has a panel for each batch. One with nothing recorded has none."""
    setup = line[0].point.setup
    in_order = sorted(line, key=lambda split: split.point.setup.size)
    is_fixed = setup.scaling is Scaling.FIXED
    for batch, bars in by_key(in_order, lambda split: split.point.setup.global_batch if is_fixed else None).items():
        if any(split.is_recorded and split.is_scaled_up for split in bars):
            yield Panel(f"{setup.series}, global batch {batch}" if batch else str(setup.series), bars)


def figure_of(panels: Sequence[Panel]) -> Figure:
    rows = math.ceil(len(panels) / _MOST_COLUMNS)
    columns = math.ceil(len(panels) / rows)
    figure = Figure(figsize=(9.6, 1.3 + 2.1 * rows), layout="constrained")
    grid = figure.subplots(rows, columns, sharey=True, squeeze=False)
    has_several_models = len({panel.splits[0].point.device_model for panel in panels}) > 1
    drawn: set[str] = set()
    for axes, panel in zip(grid.flat, panels, strict=False):
        drawn |= _draw_bars(axes, panel.splits)
        _label_bars(axes, panel.splits, _MOST_LABELS // columns)
        title = f"{panel.title}, on {panel.splits[0].point.device_model}" if has_several_models else panel.title
        letters = _TITLE_LETTERS // columns
        axes.set_title(textwrap.fill(shortened(title, 3 * letters - 12), letters), fontsize=8.5)
    for axes in grid.flat[len(panels) :]:
        axes.remove()
    # A wide interval may leave the plot, but no bar does.
    highest = max(1 - min(0, split.share(Cause.UNEXPLAINED)) for panel in panels for split in panel.splits)
    grid[0, 0].set_ylim(0, highest + 0.05)
    grid[0, 0].yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    for axes in grid[:, 0]:
        axes.set_ylabel("Of the ideal speed")
    legend = [Patch(label=_label(part), **_look(part)) for part in _LOOKS if part in drawn]
    figure.legend(handles=legend, loc="outside lower center", ncols=min(len(legend), 3), handleheight=1.5)
    return figure


def _label(part: str) -> str:
    return part.words if isinstance(part, Cause) and part is not Cause.UNEXPLAINED else str(part)


def _look(part: str) -> dict[str, Any]:
    colour, hatch = _LOOKS[part]
    return {"facecolor": colour, "hatch": hatch, "edgecolor": "0.25", "linewidth": 0.5}


def _heights(split: Split) -> dict[str, float]:
    efficiency = {_EFFICIENCY: split.point.efficiency.value}
    if not split.is_recorded:
        return efficiency | {NOT_RECORDED: max(0.0, split.lost)}
    return efficiency | {cause: max(0.0, split.share(cause)) for cause in Cause}


def _draw_bars(axes: Any, splits: Sequence[Split]) -> set[str]:
    """Return the parts that it drew. A stack that ends above 100% has a thin bar beside it, which leads back down."""
    places, of_bars = np.arange(len(splits)), [_heights(split) for split in splits]
    tops, drawn = np.zeros(len(splits)), set()

    def draw(part: str, across: Any, heights: Any, bottoms: Any, width: float) -> None:
        if (shown := np.abs(heights) >= _LEAST_DRAWN).any():
            axes.bar(across[shown], heights[shown], width, bottoms[shown], label=_label(part), **_look(part))
            drawn.add(part)
            for place, height, bottom in zip(across[shown], heights[shown], bottoms[shown], strict=True):
                add_hint(axes, place, bottom + height / 2, f"{_label(part)}: {height:.1%}")

    for part in _LOOKS:
        heights = np.array([of_bar.get(part, 0.0) for of_bar in of_bars])
        draw(part, places, heights, tops, _BAR_WIDTH)
        tops = tops + heights
    draw(_GAIN, places + (_BAR_WIDTH + _GAIN_WIDTH) / 2, np.minimum(0, 1 - tops), tops, _GAIN_WIDTH)
    efficiencies = [split.point.efficiency for split in splits]
    names = [f"efficiency on {split.point.setup.devices:,}" for split in splits]
    draw_estimates(
        axes, places.tolist(), efficiencies, names, linestyle="none", color="black", capsize=2.5, linewidth=1
    )
    axes.axhline(1, **GUIDE)
    axes.grid(visible=False)
    return drawn


def _label_bars(axes: Any, splits: Sequence[Split], most: int) -> None:
    labels = [f"{split.point.setup.devices}{'*' if split.point.doubts else ''}" for split in splits]
    stride = math.ceil(len(splits) / most)
    axes.set_xticks(range(len(splits))[::-stride], labels[::-stride])
    margin = max(0.7, (most / 3 - len(splits)) / 2)  # A few bars stay narrow.
    axes.set_xlim(-margin, len(splits) - 1 + margin)
    axes.set_xlabel("Devices (* in doubt)" if any(split.point.doubts for split in splits) else "Devices")
