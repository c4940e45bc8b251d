"""Does the speedup hold for a model that is heavy on communication?"""

from typing import NamedTuple

from scalestudy.analysis.advice import for_questions
from scalestudy.analysis.communication_load import Load, loads
from scalestudy.analysis.scaling import ScalingPoint
from scalestudy.config.devices import shipped_devices
from scalestudy.core.grouping import by_key, grouped
from scalestudy.core.keys import UNKNOWN
from scalestudy.core.words import counted
from scalestudy.report.findings import Findings
from scalestudy.report.headline_points import largest_of, speedups
from scalestudy.report.numbers import megabytes, percent
from scalestudy.report.section import Headline, Section, not_measured
from scalestudy.results.doubts import each_once
from scalestudy.results.setup import Scaling
from scalestudy.stats.intervals import ratio


class _Pair(NamedTuple):
    heavy: ScalingPoint
    light: ScalingPoint | None
    heavy_load: Load
    light_load: Load | None

    @property
    def difference(self) -> str:
        """How the heavy model's efficiency stands to the light one's. Empty without an interval."""
        gap = ratio(self.heavy.efficiency, self.light.efficiency) if self.light else None
        if gap is None or not gap.has_interval:
            return ""
        if gap.high < 1:
            return "clearly lower"
        return "clearly higher" if gap.low > 1 else "a difference within the noise"


def _loads(findings: Findings) -> dict[object, Load]:
    return loads(findings.timed, shipped_devices()) if speedups(findings) else {}


def heavy_speedups(findings: Findings) -> list[ScalingPoint]:
    """The point that the section speaks of, for each series that is heavy on communication."""
    return [pair.heavy for pair in _pairs(findings)]


def _conditions(point: ScalingPoint) -> tuple[object, ...]:
    """What two models must share for their efficiencies to be compared."""
    setup = point.setup
    return setup.experiment, setup.engine, setup.algorithm, setup.scaling, setup.devices, setup.data, point.device_model


def _pairs(findings: Findings) -> list[_Pair]:
    """Each heavy series, with the lightest other model that ran beside it."""
    load_of, usable = _loads(findings), speedups(findings)
    beside = by_key((point for point in usable if load_of[point.line].is_known), _conditions)
    for points in beside.values():
        points.sort(key=lambda point: load_of[point.line].bytes_per_second)
        points[:] = [lightest for lightest, *_ in grouped(points, lambda point: point.setup.model)]

    def lighter(heavy: ScalingPoint) -> ScalingPoint | None:
        other = next((point for point in beside[_conditions(heavy)] if point.setup.model != heavy.setup.model), None)
        if other and load_of[other.line].bytes_per_second <= load_of[heavy.line].bytes_per_second:
            return other
        return None

    pairs = []
    for line in grouped((point for point in usable if load_of[point.line].is_heavy), lambda point: point.line):
        heavy = largest_of([point for point in line if lighter(point)] or line, findings.focus_devices)
        light = lighter(heavy)
        pairs.append(_Pair(heavy, light, load_of[heavy.line], load_of[light.line] if light else None))
    return pairs


def _described(pair: _Pair) -> str:
    setup, light = pair.heavy.setup, pair.light
    rate = f"{'at least ' if pair.heavy_load.is_lower_bound else ''}{megabytes(pair.heavy_load.bytes_per_second)}"
    how = f"{setup.scaling} scaling" + (f", {setup.algorithm}" if setup.algorithm.sync != UNKNOWN else "")
    text = (
        f"The heavy model, {setup.model}, has {rate} MB of gradients to send for each second of computing. On "
        f"{counted(setup.devices, 'device')} ({how}) it is {percent(pair.heavy.efficiency.value)} efficient"
    )
    if light is None:
        return f"{text}. No lighter model ran beside it."
    text += f", against {percent(light.efficiency.value)} for {light.setup.model}"
    if pair.light_load and not pair.light_load.is_lower_bound:
        text += f", which has {megabytes(pair.light_load.bytes_per_second)} MB"
    return f"{text}. That is {pair.difference}." if pair.difference else f"{text}."


def _rows(findings: Findings) -> list[_Pair]:
    """The headline says all of a single one."""
    pairs = _pairs(findings)
    return pairs if pairs[1:] else []


def headline(findings: Findings) -> Headline:
    def how_telling(pair: _Pair) -> tuple[bool, bool, int, float]:
        setup = pair.heavy.setup
        return pair.light is not None, setup.scaling is Scaling.WEAK, setup.devices, -pair.heavy.efficiency.value

    if pairs := _pairs(findings):
        pair = max(pairs, key=how_telling)
        doubts = each_once(pair.heavy.doubts, pair.light.doubts if pair.light else ())
        return Headline(_described(pair), doubts=doubts)
    return not_measured(for_questions.for_heavy_model, _why_none(findings))


def _why_none(findings: Findings) -> str:
    load_of, usable = _loads(findings), speedups(findings)
    if unknown := [point for point in usable if not load_of[point.line].is_known]:
        if unknown[0].setup.divides_model:
            return (
                f"{unknown[0].setup.model} is not shown to be heavy on communication by its gradients, which leave out "
                "the weights and activations that a divided model sends"
            )
        needs = (
            "a table needs the columns parameters and batch_per_device"
            if findings.claim or findings.imported
            else "its size is not known"
        )
        return f"it is unknown whether {unknown[0].setup.model} is heavy on communication; {needs}"
    if not usable:
        return "there is no speedup"
    point = max(usable, key=lambda point: load_of[point.line].bytes_per_second)
    return (
        f"no model is heavy on communication; {point.setup.model} has the most gradients for each second of computing, "
        f"{megabytes(load_of[point.line].bytes_per_second)} MB"
    )


SECTION = Section(
    "Does the speedup hold for a communication-heavy model?",
    headline=headline,
    rows=_rows,
    topic="A communication-heavy model",
)
