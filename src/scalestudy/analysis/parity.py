"""Whether a point is as accurate as its baseline."""

from typing import NamedTuple

from scalestudy.analysis.intervals import NAN, Summary, difference

HOLDS, FAILS, INCONCLUSIVE = "holds", "fails", "inconclusive"
MOST_REPEATS = 1000


class Parity(NamedTuple):
    verdict: str
    difference: tuple[float, float, float]
    repeats_to_decide: float  # For each side, if the means and deviations stay. NaN if it is decided, or unknown.


def parity(point: Summary, baseline: Summary, margin: float) -> Parity:
    verdict = _verdict(point, baseline, margin)
    needed = NAN
    if verdict == INCONCLUSIVE and (least := min(point.repeats, baseline.repeats)) > 1:
        needed = next(
            (
                count
                for count in range(least + 1, MOST_REPEATS)
                if _verdict(point._replace(repeats=count), baseline._replace(repeats=count), margin) != INCONCLUSIVE
            ),
            MOST_REPEATS,
        )
    return Parity(verdict, difference(point, baseline), needed)


def _verdict(point: Summary, baseline: Summary, margin: float) -> str:
    _, low, high = difference(point, baseline)
    return HOLDS if low > -margin else FAILS if high < -margin else INCONCLUSIVE
