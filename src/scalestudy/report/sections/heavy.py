"""Does the speedup hold for a model that is heavy on communication?"""

import re
from typing import NamedTuple

from scalestudy.analysis.intervals import ratio
from scalestudy.analysis.scaling import ScalingPoint
from scalestudy.core.grouping import by_key, grouped
from scalestudy.core.keys import UNKNOWN
from scalestudy.core.words import counted
from scalestudy.report.findings import Findings
from scalestudy.report.headline_points import largest_of, speedups
from scalestudy.report.numbers import percent, with_interval
from scalestudy.report.section import Headline, Section, not_measured
from scalestudy.report.sentences import Answer, capital
from scalestudy.results.setup import Scaling


class _Pair(NamedTuple):
    heavy: ScalingPoint
    light: ScalingPoint | None


def is_heavy(point: ScalingPoint) -> bool:
    """These models have many weights for their arithmetic, most of them in dense layers."""
    return bool(re.search(r"alex[ _-]?net|vgg|caffenet|overfeat", point.setup.model, re.IGNORECASE))


def _conditions(point: ScalingPoint) -> tuple[object, ...]:
    """What two models must share for their efficiencies to be compared."""
    setup = point.setup
    return setup.experiment, setup.engine, setup.algorithm, setup.scaling, setup.devices, setup.data, point.device_model


def _pairs(findings: Findings) -> list[_Pair]:
    """Each heavy series, with the flattering one that ran beside it: Inception, or else the most efficient."""
    usable = speedups(findings)
    lighter = by_key((point for point in usable if not is_heavy(point)), _conditions)
    pairs = []
    for line in grouped(filter(is_heavy, usable), lambda point: point.line):
        heavy = largest_of([point for point in line if _conditions(point) in lighter] or line, findings.focus_devices)
        light = max(
            lighter.get(_conditions(heavy), []),
            key=lambda point: ("inception" in point.setup.model.lower(), point.efficiency.value),
            default=None,
        )
        pairs.append(_Pair(heavy, light))
    return pairs


def _compared(heavy: ScalingPoint, light: ScalingPoint | None) -> str:
    setup = heavy.setup
    how = f"{setup.scaling} scaling"
    if setup.algorithm.sync != UNKNOWN:
        how += f", {setup.algorithm}"
    efficiency = with_interval(heavy.efficiency, percent)
    text = f"on {counted(setup.devices, 'device')} ({how}), {setup.model} has an efficiency of {efficiency}"
    if light is None:
        return f"{text}, and no lighter model ran beside it."
    text += f", against {with_interval(light.efficiency, percent)} for {light.setup.model}"
    gap = ratio(heavy.efficiency, light.efficiency)
    if not gap.has_interval:
        return f"{text}."
    if gap.high < 1:
        return f"{text}: lower beyond the noise."
    if gap.low > 1:
        return f"{text}: higher beyond the noise."
    return f"{text}: a difference within the noise."


def answers(findings: Findings) -> list[Answer]:
    return [Answer(str(pair.heavy.setup.series), _compared(*pair)) for pair in _pairs(findings)]


def headline(findings: Findings) -> Headline:
    def how_telling(pair: _Pair) -> tuple[bool, bool, int, float]:
        setup = pair.heavy.setup
        return pair.light is not None, setup.scaling is Scaling.WEAK, setup.devices, -pair.heavy.efficiency.value

    if pairs := _pairs(findings):
        return Headline(capital(_compared(*max(pairs, key=how_telling))))
    return not_measured("model: [alexnet, inceptionv3]", "there is no speedup for AlexNet or VGG")


SECTION = Section("Does that hold for a communication-heavy model?", answers, headline=headline)
