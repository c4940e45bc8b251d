"""What each case of the suite gives: a row of the table in docs/conclusions.md."""

from statistics import fmean, median
from typing import NamedTuple

from scalestudy.report.checklist import Verdict, checks
from scalestudy.report.headlines import headlines

LEAST_COVERAGE = 0.92


class Row(NamedTuple):
    case: str  # The simulated study, in a few words.
    truth: str
    said: str  # What the product said, as measured over all the studies of the case.
    holds: bool  # Whether that meets the case's target.


def first_screen_doubts(findings):
    """The kinds of doubt that a headline names."""
    return {str(doubt.kind) for headline in headlines(findings).values() for doubt in headline.doubts}


def has_passed(findings, check):
    return any(made.name == check and made.verdict is Verdict.PASSED for made in checks(findings))


def coverage(case, truth_in_words, pairs, is_ratio=True):
    """The row for intervals, each beside its truth. The width is the median of the high end over the low one."""
    with_interval = [(estimate, truth) for estimate, truth in pairs if estimate.has_interval]
    covered = fmean(estimate.low <= truth <= estimate.high for estimate, truth in with_interval)
    if is_ratio:
        width = f"{median(estimate.high / estimate.low for estimate, _ in with_interval):.2f}x"
    else:
        width = f"{100 * median(estimate.high - estimate.low for estimate, _ in with_interval):.1f} points"
    said = f"covered in {covered:.1%} of {len(with_interval):,}; width {width}"
    if len(with_interval) < len(pairs):
        said += f"; no figure in {1 - len(with_interval) / len(pairs):.1%}"
    return Row(case, truth_in_words, said, covered >= LEAST_COVERAGE)


def doubted(case, truth, findings, figure, kind, check):
    """The row for a figure that cannot be right. A headline must name that doubt, and that check must not pass."""
    is_shown = kind in first_screen_doubts(findings)
    said = f"{figure}, in doubt: {kind.replace('_', ' ')}" if is_shown else f"{figure}, with no doubt"
    return Row(case, truth, said, is_shown and not has_passed(findings, check))
