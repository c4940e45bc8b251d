"""One figure of a run, its speed or its memory: the fit of it, its naive guess, and the test of both."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

from scalestudy.core.grouping import by_key
from scalestudy.layouts.figures import Figures, Floats
from scalestudy.layouts.likeness import nearest, places
from scalestudy.layouts.rates import Hardware
from scalestudy.layouts.records import LayoutRun, Link
from scalestudy.layouts.regression import Cases, Formula, Regression
from scalestudy.stats.estimate import NAN
from scalestudy.stats.holding_out import most_devices_kept

_REACH = 1.75  # Deviations to each end of a 90% range. It is 1.64 for errors without heavy tails.
_TRUST = 8  # The number of runs left out that count as much, for the width of a range, as the fit's own belief.
_NO_FALL = 0.03  # A run may lie so far below the fit by chance, in logarithms.
_LEFT_OUT_SHARE = 4  # Where all runs have one device count, one in so many is left out.


class Figure(NamedTuple):
    """What is fitted."""

    formula: Formula
    parameters: int
    of_run: Callable[[LayoutRun], float]  # NaN where it was not measured.
    naive: Callable[[LayoutRun, LayoutRun], float]  # For a run, from the nearest measured one.
    keeps_falls: bool = False


class HeldOut(NamedTuple):
    """The mean errors on runs that a fit was not shown: the fit's, and the naive guess's."""

    error: float = NAN
    naive_error: float = NAN
    points: int = 0
    median_error: float = 0.0  # In logarithms.
    widening: float = 1.0  # The factor on the fit's ranges that these runs call for.


class Ranges(NamedTuple):
    value: Floats
    low: Floats
    high: Floats

    @property
    def deviation(self) -> Floats:
        """Of the logarithm."""
        return np.asarray(np.log(self.high / self.low) / (2 * _REACH))


class Fitted:
    def __init__(self, figure: Figure, measured: Sequence[LayoutRun], links: Sequence[Link]) -> None:
        self._figure, self._all, self._links = figure, measured, links
        self.runs = [run for run in measured if figure.of_run(run) > 0]
        self.hardware = Hardware(measured, links)
        self._codes: dict[str, int] = {}
        self._cases = self.cases(self.runs)

    def cases(self, runs: Sequence[LayoutRun]) -> Cases:
        figures = Figures.of(runs, self.hardware.rates)
        return Cases(figures, places(runs, figures, self._codes))

    @cached_property
    def _regression(self) -> Regression:
        measured = np.log([self._figure.of_run(run) for run in self.runs])
        return Regression(self._figure.formula, self._figure.parameters, self._cases, measured)

    def ranges(self, runs: Sequence[LayoutRun], cases: Cases) -> Ranges:
        """A set-up that was measured keeps its figure, unless it is asked about on a network of its own."""
        value, low, high = self._ranges(cases, self.held_out.widening)
        # On more devices than were measured, a range reaches at least as far as the fit missed such runs before.
        is_beyond = cases.figures.devices > self._cases.figures.devices.max(initial=0)
        least_reach = np.exp(is_beyond * self.held_out.median_error)
        low, high = np.minimum(low, value / least_reach), np.maximum(high, value * least_reach)
        for place, run in enumerate(runs):
            if run.setup in self._figures_by_setup and not run.all_reduce_gb_s > 0:
                figures = self._figures_by_setup[run.setup]
                value[place] = geometric_mean(figures)
                low[place], high[place] = min(low[place], *figures), max(high[place], *figures)
        return Ranges(value, low, high)

    @cached_property
    def _figures_by_setup(self) -> dict[Hashable, list[float]]:
        repeats = by_key(self.runs, lambda run: run.setup)
        return {setup: list(map(self._figure.of_run, runs)) for setup, runs in repeats.items()}

    def _ranges(self, cases: Cases, widening: float) -> Ranges:
        best, down, up = self._regression.predict(cases, widening)
        low, high = best - _REACH * down, best + _REACH * up
        if self._figure.keeps_falls and self.runs:
            # The stray dies away with distance. A fall on the most devices that were measured does not.
            fall = np.fmax(0, best - self._regression.from_largest_twins(cases) - _NO_FALL)
            best, low = best - fall, low - fall
        return Ranges(*np.exp([best, low, high]))

    def nearest(self, cases: Cases) -> list[LayoutRun | None]:
        if not self.runs:
            return [None] * len(cases.figures.layers)
        return [self.runs[place] for place in nearest(self._cases.places, cases.places)]

    def naive(self, run: LayoutRun, near: LayoutRun | None) -> float:
        return self._figure.naive(run, near) if near else NAN

    @cached_property
    def held_out(self) -> HeldOut:
        left_out = _left_out(self.runs)
        if not left_out:
            return HeldOut()
        hidden = set(map(id, left_out))
        rest = Fitted(self._figure, [run for run in self._all if id(run) not in hidden], self._links)
        left_out = [run for run in left_out if rest.hardware.has_speed(run)]
        if not left_out:
            return HeldOut()
        cases, truths = rest.cases(left_out), np.array([self._figure.of_run(run) for run in left_out])
        value, low, high = rest._ranges(cases, 1)
        naive = np.array(list(map(rest.naive, left_out, rest.nearest(cases))))
        needed = np.log(truths / value) / np.log(np.where(truths < value, low, high) / value)
        weight = len(left_out) / (len(left_out) + _TRUST)
        return HeldOut(
            error=float(np.mean(np.abs(value / truths - 1))),
            naive_error=float(np.mean(np.abs(naive / truths - 1))),
            points=len(left_out),
            median_error=float(np.median(np.abs(np.log(value / truths)))),
            widening=math.sqrt(1 - weight + weight * np.quantile(needed, 0.9) ** 2),
        )


def _left_out(runs: Sequence[LayoutRun]) -> list[LayoutRun]:
    """Those on the one or two largest counts; or some of the layouts, if there is only one count."""
    counts = {run.layout.devices for run in runs}
    if len(counts) > 1:
        last_kept = most_devices_kept(counts, (run.layout.devices for run in runs if run.nodes > 1))
        return [run for run in runs if run.layout.devices > last_kept]
    setups = list(dict.fromkeys(run.setup for run in runs))
    hidden = set(setups[1::_LEFT_OUT_SHARE])
    return [run for run in runs if run.setup in hidden]
