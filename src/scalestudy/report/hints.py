"""The exact values that a plot shows on hover. They are titles in its SVG, so the page needs no script."""

import html
import math
from typing import Any

from matplotlib.artist import Artist
from matplotlib.figure import Figure

_POINTS_PER_INCH = 72  # Matplotlib's SVG is measured in points, from the top left.
_RADIUS = 6


class _Hint(Artist):
    """Draws nothing. It keeps its place and its text until the figure is laid out."""

    def __init__(self, place: tuple[float, float], text: str) -> None:
        super().__init__()
        self.place, self.text = place, text
        self.set_in_layout(False)


def add_hint(axes: Any, across: float, up: float, text: str) -> None:
    if math.isfinite(across) and math.isfinite(up):
        axes.add_artist(_Hint((across, up), text))


def with_hints(svg: str, figure: Figure) -> str:
    """The figure's SVG, with an unseen circle over each place that has a hint."""
    circles, scale = [], _POINTS_PER_INCH / figure.dpi
    for axes in figure.axes:
        for hint in (artist for artist in axes.artists if isinstance(artist, _Hint)):
            across, up = axes.transData.transform(hint.place)
            circles.append(
                f'<circle class="hint" cx="{across * scale:.1f}" cy="{(figure.bbox.height - up) * scale:.1f}" '
                f'r="{_RADIUS}" fill-opacity="0"><title>{html.escape(hint.text)}</title></circle>\n'
            )
    start, end, rest = svg.rpartition("</svg>")
    return "".join([start, *circles, end, rest])
