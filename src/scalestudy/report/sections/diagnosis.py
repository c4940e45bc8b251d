"""Where is the rest lost?"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from scalestudy.analysis.advice import for_questions
from scalestudy.analysis.advice.changes import Advice
from scalestudy.analysis.diagnosis.losses import Loss
from scalestudy.analysis.scaling import ScalingPoint
from scalestudy.config.schema import Study
from scalestudy.core.grouping import grouped
from scalestudy.core.measures import Measure
from scalestudy.report import loss_words
from scalestudy.report.findings import Findings
from scalestudy.report.headline_points import largest_of
from scalestudy.report.loss_words import Split, also_lost, on_devices, splits, what_is_lost
from scalestudy.report.plots import Plot
from scalestudy.report.section import Headline, Section, not_measured
from scalestudy.report.sections.diagnosis_plot import MOST_PANELS, figure_of, panels_of
from scalestudy.report.sentences import capital, short_name
from scalestudy.results.doubts import Doubt, each_once

_MOST_SICK = 3  # In a series' rows. The doubts have them all.


def _lines(findings: Findings) -> list[list[Split]]:
    """The points of each series that has some on more devices than its baseline."""
    lines = grouped(splits(findings.diagnosis), lambda split: split.point.line)
    return [line for line in lines if any(split.is_scaled_up for split in line)]


def _largest(line: Sequence[Split]) -> Split:
    """Of those that are recorded, if any is."""
    scaled_up = [split for split in line if split.is_scaled_up]
    candidates = [split for split in scaled_up if split.is_recorded] or scaled_up
    largest = largest_of(split.point for split in candidates)
    return next(split for split in candidates if split.point is largest)


def headline(findings: Findings) -> Headline | None:
    """It speaks of the series that loses most. It takes a speedup, and someone else's figures never have a checkup."""
    if findings.claim or findings.imported:
        return None
    lines = _lines(findings)
    reliable = ([split for split in line if split.is_scaled_up and not split.point.unreliable] for line in lines)
    largest = [_largest(line) for line in reliable if line]
    if not largest:
        return None
    recorded = [split for split in largest if split.is_recorded]
    worst = max(recorded or largest, key=lambda split: (split.point.setup.measure is Measure.THROUGHPUT, split.lost))
    if not recorded:
        return not_measured(partial(_how_to_record, worst, findings), "the cells have no checkup")

    points = [split.point for split in recorded]
    subject = short_name(worst.point, points)
    if len(recorded) > 1:
        subject += f", the least efficient of {len(recorded):,} series,"
    text, doubts = f"{capital(on_devices(worst.point))}, {subject} {what_is_lost(worst)}", worst.point.doubts
    said, everywhere = worst.main_losses, [split for line in lines for split in line]
    of_causes = grouped([*said, *loss_words.sick_losses(everywhere, said)], lambda loss: loss.cause)
    sick = [first for first, *_ in of_causes[len(said) :]]  # One device and one link. The doubts have them all.
    for loss in sick:
        text += f" {also_lost(loss, 'it' if loss.point.line == worst.point.line else loss.setup.model)}"
        doubts = each_once(doubts, loss.point.doubts)
    if not sick and (doubt := next(loss_words.sick_at_no_cost(everywhere), None)):
        text, doubts = f"{text} Also, {doubt.text}.", each_once(doubts, [doubt])
    return Headline(text, doubts=doubts)


def _how_to_record(split: Split, findings: Findings, study: Study) -> Advice:
    advice = for_questions.for_checkup(study, split.point)
    return replace(advice, config_files=findings.config_files)


class Row(NamedTuple):
    """One cause at one point; or a point that has none to give."""

    point: ScalingPoint
    loss: Loss | None = None
    remark: str = ""
    doubts: tuple[Doubt, ...] = ()


def rows(findings: Findings) -> list[Row]:
    """For each series, the main causes at its largest point, and any slow device or link at another."""
    lines = _lines(findings)
    if not any(_largest(line).is_recorded for line in lines):
        return []
    return [row for line in lines for row in _rows_of(line)]


def _rows_of(line: Sequence[Split]) -> Iterator[Row]:
    split = _largest(line)
    point, main = split.point, split.main_losses
    yield Row(point, next(iter(main), None), loss_words.remark_on(split), point.doubts)
    yield from (Row(point, loss) for loss in main[1:])
    if larger := [other for other in line if other.point.setup.size > point.setup.size and other.is_scaled_up]:
        yield Row(largest_of(other.point for other in larger), remark=loss_words.NOT_RECORDED)
    for loss in loss_words.sick_losses(line, main)[:_MOST_SICK]:
        yield Row(loss.point, loss, doubts=loss.point.doubts)
    for doubt in list(loss_words.sick_at_no_cost(line))[:_MOST_SICK]:
        assert doubt.found_at is not None
        at = next(other.point for other in line if other.point.setup.size == doubt.found_at.size)
        yield Row(at, remark=f"{capital(doubt.text)}.", doubts=(doubt,))


def plots(findings: Findings) -> Iterator[Plot]:
    if panels := [panel for line in _lines(findings) for panel in panels_of(line)]:
        title = "Efficiency, and what each cause takes of the ideal speed"
        if len(panels) > MOST_PANELS:
            title += f", for the {MOST_PANELS} of {len(panels):,} series that lose most"
            panels = sorted(panels, key=lambda panel: -panel.splits[-1].lost)[:MOST_PANELS]
        yield Plot(title, partial(figure_of, panels))


SECTION = Section("Where is the rest lost?", plots=plots, headline=headline, rows=rows, topic="The causes of the loss")
