"""The largest cause of loss, among the series that the first screen shows."""

from collections.abc import Sequence
from typing import NamedTuple

from scalestudy.analysis.choice.records import Choice
from scalestudy.core.words import counted
from scalestudy.report.findings import Findings
from scalestudy.report.first_screen.verdict import model_name
from scalestudy.report.loss_words import LITTLE, Split, splits
from scalestudy.report.numbers import percent
from scalestudy.report.sections.heavy import heavy_speedups
from scalestudy.report.sentences import capital
from scalestudy.results.causes import Cause


class LargestLoss(NamedTuple):
    text: str
    is_diagnosed: bool  # Whether the report has a section that says more.
    detail: str  # The evidence, and what to try.


def largest_loss(choices: Sequence[Choice], findings: Findings) -> LargestLoss | None:
    """Each series counts at its largest count, or at the one that was asked about."""
    by_point = {(split.point.line, split.point.setup.size): split for split in splits(findings.diagnosis)}
    candidates = []
    for choice in choices:
        scaled_up = [count for count in choice.measured if count.is_scaled_up and count.efficiency.is_known]
        asked_about = [count for count in scaled_up if count.devices == findings.focus_devices]
        for count in (asked_about or scaled_up)[-1:]:
            if split := by_point.get((count.line, count.setup.size)):
                candidates.append((split, choice))
    if not candidates:
        return None
    split, choice = max(candidates, key=lambda candidate: candidate[0].lost)
    where = f"On {counted(split.point.setup.devices, findings.device_noun)}, {model_name(choice, choices)}"
    details = (f"{capital(loss.evidence)}. {loss.what_to_try}".strip() for loss in split.main_losses if loss.evidence)
    return LargestLoss(f"{where} {_what_is_lost(split, findings)}.", split.is_recorded, next(details, ""))


def _what_is_lost(split: Split, findings: Findings) -> str:
    if split.lost < LITTLE:
        return (
            f"loses only {percent(split.lost)} of the ideal speed" if split.lost > 0.005 else "reaches the ideal speed"
        )
    text = f"loses {percent(split.lost)} of the ideal speed"
    if split.is_within_noise:
        return f"{text}, which may be noise"
    if not split.is_recorded:
        is_heavy = any(point.line == split.point.line for point in heavy_speedups(findings))
        return (
            f"{text}; it is heavy on communication, but no cause was recorded"
            if is_heavy
            else f"{text}; no cause was recorded"
        )
    largest = split.main_losses[0]
    if largest.cause is Cause.UNEXPLAINED:
        return f"{text}, and the largest part has no cause that was measured"
    share = "mostly" if largest.share > split.lost / 2 else "above all"
    is_located = largest.cause in (Cause.SLOW_DEVICE, Cause.SLOW_LINK) and largest.where
    return f"{text}, {share} to {largest.cause.words}{f' ({largest.where})' if is_located else ''}"
