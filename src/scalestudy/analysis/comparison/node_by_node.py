"""Each listed node of the second study beside itself in the first, and beside the other nodes of the second."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median
from typing import NamedTuple

from scalestudy.analysis.comparison.evidence import Change, Leeway, with_placement
from scalestudy.analysis.comparison.noise import Noise, moderated
from scalestudy.analysis.comparison.verdicts import Contrast, NodeCompared, NodeFigure, NodeShift, Outcome
from scalestudy.analysis.nodes.standing import Health, NodeStanding
from scalestudy.stats.intervals import StandardError, with_error
from scalestudy.stats.repeats import MEDIAN_ERROR

ALARMS_OF_NODES = 0.01  # Half is for the tests of single nodes, and half for those of all nodes together.
_FEWEST_FOR_A_SPREAD = 8
_DEVIATIONS_IN_A_MAD = 1.4826


class _Reading(NamedTuple):
    value: float
    deviation: float
    visits: int

    @property
    def noise(self) -> Noise:
        return Noise(self.deviation**2, self.visits - 1) if self.visits > 1 else Noise()


class _Measure(NamedTuple):
    read: Callable[[NodeStanding], _Reading]
    least_tolerance: float
    gross_factor: float  # A figure passes only if its interval rules out that it is lower by this factor.


_MEASURES = {
    NodeFigure.SPEED: _Measure(lambda node: _Reading(node.samples_per_second, node.speed_deviation, node.visits), 0, 2),
    # A link is timed for a moment, on a fabric that others use. Its usual faults halve it.
    NodeFigure.LINK: _Measure(
        lambda node: _Reading(node.link_bytes_per_second, node.link_deviation, node.link_visits), 0.1, 10
    ),
}


@dataclass(frozen=True)
class _Pair:
    """One figure of a node that both studies have measured."""

    row: int
    gain: float
    share_of_variance: float  # That of the gain, over that of one visit.
    noise: Noise


def compare_nodes(
    a: Sequence[NodeStanding], b: Sequence[NodeStanding], leeway: Leeway
) -> tuple[list[NodeCompared], list[NodeShift]]:
    """Nodes are matched by their name and their work, whatever the studies and their hardware are called."""
    earlier = {(node.work, node.node): node for node in a}
    later = {(node.work, node.node) for node in b}
    matched: list[tuple[NodeStanding | None, NodeStanding | None]] = [
        *((earlier.get((node.work, node.node)), node) for node in b),
        *((node, None) for key, node in earlier.items() if key not in later),
    ]
    rows: list[NodeCompared] = []
    families: dict[tuple[str, NodeFigure], list[_Pair]] = {}
    for first, second in matched:
        for row, pair in _untested(first, second, len(rows)):
            rows.append(row)
            if pair:
                families.setdefault((row.series, row.figure), []).append(pair)
    level = ALARMS_OF_NODES / 2 / max(1, sum(map(len, families.values())))
    shifts = []
    for (series, figure), pairs in families.items():
        measure = _MEASURES[figure]
        allowed = -math.log1p(-max(leeway.tolerance, measure.least_tolerance))
        errors = _errors(pairs, leeway.placement)
        for pair, error in zip(pairs, errors, strict=True):
            rows[pair.row] = _tested(rows[pair.row], Change(pair.gain, error, allowed), level, measure)
        if len(pairs) > 1 and not any(math.isnan(error.size) for error in errors):
            change = _change_of_all(pairs, leeway.placement, allowed)
            contrast = _contrast(change, ALARMS_OF_NODES / 2 / len(families))
            shifts.append(NodeShift(series, figure, with_error(math.exp(change.gain), change.error), contrast))
    return list(map(_beside_the_others, rows)), shifts


def _untested(
    a: NodeStanding | None, b: NodeStanding | None, first_row: int
) -> Iterator[tuple[NodeCompared, _Pair | None]]:
    """A row for the node's speed, and one for its link if either study has timed that."""
    node = b or a
    assert node is not None
    for number, (figure, measure) in enumerate(_MEASURES.items()):
        first, second = (measure.read(side) if side else _Reading(math.nan, math.nan, 0) for side in (a, b))
        has_first, has_second = (reading.visits > 0 and reading.value > 0 for reading in (first, second))
        if figure is NodeFigure.LINK and not (has_second or (has_first and b and b.visits)):
            continue
        row = NodeCompared(
            node=node.node,
            series=node.series,
            figure=figure,
            a=first.value,
            b=second.value,
            contrast=Contrast.NO_INTERVAL if has_first and has_second else Contrast.ONLY_IN_B,
            outcome=Outcome.UNDECIDED if has_first else Outcome.PASSED,
            in_b=b,
        )
        if has_first and has_second:
            share, noise = 1 / first.visits + 1 / second.visits, Noise.joined([first.noise, second.noise])
            yield row, _Pair(first_row + number, math.log(second.value / first.value), share, noise)
        elif has_second:
            yield row, None
        else:
            yield replace(row, contrast=Contrast.ONLY_IN_A, outcome=Outcome.UNDECIDED), None


def _spread(pairs: Sequence[_Pair]) -> float:
    """How much the nodes differ in their change. A few that have become slow do not widen it."""
    usual = median(pair.gain for pair in pairs)
    return _DEVIATIONS_IN_A_MAD * median(abs(pair.gain - usual) for pair in pairs)


def _errors(pairs: Sequence[_Pair], placement: float) -> list[StandardError]:
    """A node's visits share a job, and hide what another day does to it. Among many nodes, their changes show that."""
    spread = _spread(pairs) if len(pairs) >= _FEWEST_FOR_A_SPREAD else 0.0
    # A median deviation is as exact as a standard deviation from 37% of the values.
    of_spread = StandardError(math.hypot(spread, placement), 0.37 * len(pairs))
    errors = []
    for pair, noise in zip(pairs, moderated([pair.noise for pair in pairs]), strict=True):
        candidates = [of_spread] if spread else []
        if noise.freedom:
            candidates.append(with_placement(noise.variance * pair.share_of_variance, noise.freedom, placement))
        errors.append(max(candidates, key=lambda error: error.size, default=StandardError(math.nan, math.nan)))
    return errors


def _change_of_all(pairs: Sequence[_Pair], placement: float, allowed: float) -> Change:
    """That of the median node. The day's effect counts in full, since it may be the same on all."""
    noise = Noise.joined(pair.noise for pair in pairs)
    variance, freedom = _spread(pairs) ** 2, len(pairs) - 1.0
    if noise.freedom:
        variance = max(variance, noise.variance * fmean(pair.share_of_variance for pair in pairs))
        freedom = max(freedom, noise.freedom)
    error = with_placement(MEDIAN_ERROR**2 * variance / len(pairs), freedom, placement)
    return Change(median(pair.gain for pair in pairs), error, allowed)


def _contrast(change: Change, level: float) -> Contrast:
    if change.chance_if_no_worse() <= level:
        return Contrast.SLOWER
    return Contrast.FASTER if change.chance_if_no_better() <= level else Contrast.WITHIN_NOISE


def _tested(row: NodeCompared, change: Change, level: float, measure: _Measure) -> NodeCompared:
    row = replace(row, ratio=with_error(math.exp(change.gain), change.error))
    if math.isnan(change.error.size):
        return row
    row = replace(row, smallest_seen=-math.expm1(-change.allowed - change.hidden_by_noise(level)))
    contrast = _contrast(change, level)
    if contrast is Contrast.SLOWER:
        return replace(row, contrast=contrast, outcome=Outcome.REGRESSED)
    if change.worst_excess > math.log(measure.gross_factor):
        return replace(row, contrast=Contrast.TOO_NOISY)
    return replace(row, contrast=contrast, outcome=Outcome.PASSED)


def _beside_the_others(row: NodeCompared) -> NodeCompared:
    """A node that its own study finds fault with does not pass, also if it is new, or was no better before."""
    if row.in_b is None or row.in_b.verdict is Health.HEALTHY:
        return row
    health = row.in_b.verdict
    if (row.figure is NodeFigure.LINK) != (health is Health.SLOW_LINK):
        return row
    if health.is_fault or row.outcome is Outcome.REGRESSED:
        return replace(row, health=health, outcome=Outcome.REGRESSED)
    return replace(row, health=health, outcome=Outcome.UNDECIDED)
