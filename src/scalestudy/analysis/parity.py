"""Whether a point is as accurate as its baseline."""

from enum import StrEnum
from typing import NamedTuple

from scalestudy.analysis.intervals import Summary, difference
from scalestudy.results.estimate import NAN, NO_ESTIMATE, Estimate

MOST_REPEATS = 1000


class Parity(StrEnum):
    HOLDS = "holds"
    FAILS = "fails"
    INCONCLUSIVE = "inconclusive"
    NOT_MEASURED = "not measured"
    BASELINE = "baseline"


class ParityTest(NamedTuple):
    verdict: Parity
    difference: Estimate = NO_ESTIMATE
    repeats_to_decide: float = NAN  # For each side, if the means and deviations stay. NaN if decided, or unknown.


def parity(point: Summary, baseline: Summary, margin: float) -> ParityTest:
    verdict = _verdict(point, baseline, margin)
    if verdict is Parity.INCONCLUSIVE and min(point.repeats, baseline.repeats) > 1:
        return ParityTest(verdict, difference(point, baseline), _repeats_to_decide(point, baseline, margin))
    return ParityTest(verdict, difference(point, baseline))


def _verdict(point: Summary, baseline: Summary, margin: float) -> Parity:
    gap = difference(point, baseline)
    if gap.low > -margin:
        return Parity.HOLDS
    if gap.high < -margin:
        return Parity.FAILS
    return Parity.INCONCLUSIVE


def _repeats_to_decide(point: Summary, baseline: Summary, margin: float) -> int:
    for count in range(min(point.repeats, baseline.repeats) + 1, MOST_REPEATS):
        if _verdict(point._replace(repeats=count), baseline._replace(repeats=count), margin) is not Parity.INCONCLUSIVE:
            return count
    return MOST_REPEATS
