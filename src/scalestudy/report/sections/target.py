"""How much sooner is the target reached than on one device tuned as hard?"""

from functools import partial
from typing import NamedTuple

from scalestudy.analysis.advice import for_questions
from scalestudy.analysis.convergence import ConvergencePoint
from scalestudy.core.words import counted
from scalestudy.report.findings import Findings
from scalestudy.report.headline_points import largest_by_series
from scalestudy.report.numbers import duration, factor, whole
from scalestudy.report.section import Headline, Section, not_measured
from scalestudy.report.sentences import capital, short_name, target_in_words, where
from scalestudy.results.doubts import Doubt, DoubtKind, each_once, has_kind
from scalestudy.results.run import TargetStatus


class Race(NamedTuple):
    """A point against its baseline for time, which tuning may have yet to choose."""

    point: ConvergencePoint
    baseline: ConvergencePoint | None

    @property
    def is_lost(self) -> bool:
        """Whether the point is clearly later. To miss a target that the baseline misses too is not that."""
        if self.point.target_status is TargetStatus.NOT_REACHED:
            return self.baseline is not None and self.baseline.target_status is TargetStatus.REACHED
        return self.point.least_speedup.high < 1


def _largest(findings: Findings) -> list[Race]:
    with_target = [point for point in findings.convergence if point.setup.target]
    baselines = {
        (point.setup.family, point.device_model): point for point in with_target if point.setup.is_time_baseline
    }
    largest = largest_by_series(point for point in with_target if point.setup.listed)
    return [Race(point, baselines.get((point.setup.family, point.device_model))) for point in largest]


def races(findings: Findings) -> list[Race]:
    """The races on more real devices than their baseline, with results whose timings are not in doubt."""
    return [
        Race(point, baseline)
        for point, baseline in _largest(findings)
        if baseline is not None
        and point.setup.devices > baseline.setup.devices
        and point.setup.basis.is_real
        and point.time_repeats
        and not point.unreliable
    ]


def doubts(findings: Findings) -> tuple[Doubt, ...]:
    """Those of each series' race; also of one that is left out for its timings, as it might have been the worst."""
    real = (race.point for race in _largest(findings) if race.point.setup.basis.is_real)
    return each_once(*(point.speedup_doubts for point in real))


def headline(findings: Findings) -> Headline:
    all_races = races(findings)
    if not all_races:
        if any(race.point.unreliable for race in _largest(findings)):
            return not_measured(None, "the timings are unreliable")._replace(doubts=doubts(findings))
        return not_measured(partial(for_questions.for_target, points=findings.convergence))
    rivals, ranked = [race.point for race in all_races], _worst_first(all_races)
    worst, best = ranked[0].point, ranked[-1].point
    text = f"{where(worst.setup)}, {short_name(worst, rivals)} {_time(*ranked[0])}{_over_configured(worst)}"
    text = f"In the worst of {len(ranked):,} series, {text}" if ranked[1:] else capital(text)
    if worst.least_speedup.low <= 1 <= worst.least_speedup.high:
        text += " That cannot be told from no gain."
    if ranked[1:] and best.speedup_to_target.is_known:
        gain = factor(best.least_speedup.value)
        text += f" The best is {gain} times as fast, for {short_name(best, rivals)} on {best.setup.devices} devices."
    return Headline(text, doubts=doubts(findings))


def _worst_first(all_races: list[Race]) -> list[Race]:
    """A point that missed the target is the worst. One whose baseline missed it cannot be ranked."""
    missed = [race for race in all_races if race.point.target_status is TargetStatus.NOT_REACHED]
    reached = [race for race in all_races if race.point.speedup_to_target.is_known]
    return [*missed, *sorted(reached, key=lambda race: race.point.least_speedup.value)] or all_races[:1]


def _over_configured(point: ConvergencePoint) -> str:
    if not point.speedup_over_configured.is_known:
        return ""
    gain = factor(point.speedup_over_configured.value)
    return f" But the configured baseline ({point.baseline}) was sooner, and over it the speedup is {gain}."


def _time(point: ConvergencePoint, baseline: ConvergencePoint | None) -> str:
    """Sentences on a race between real devices. The first lacks its subject."""
    assert baseline is not None
    target, missed = target_in_words(point.setup), point.time_repeats - (point.reached or 0)
    has_baseline_missed = baseline.target_status is TargetStatus.NOT_REACHED
    if point.target_status is TargetStatus.NOT_REACHED:
        text = f"did not reach {target} in {missed} of {counted(point.time_repeats, 'run')}."
        return f"{text} The baseline did not reach it either." if has_baseline_missed else text
    if not point.seconds_to_target.is_known:
        after = f" after {whole(point.steps_to_target.value)} steps" if point.steps_to_target.is_known else ""
        return f"reached {target}{after}, but the output does not tell when."
    text = f"reached {target} in {duration(point.seconds_to_target.value)}"
    if point.tokens_to_target.is_known:
        text += f" and {whole(point.tokens_to_target.value)} tokens"
    if missed:
        text += f" (the median; {point.reached} of {point.time_repeats} runs arrived)"
    if has_baseline_missed:
        return f"{text}. The baseline did not reach it."
    if not point.speedup_to_target.is_known:
        return f"{text}. The baseline has no time to compare that with."
    schedule = " under this schedule" if has_kind(point.speedup_doubts, DoubtKind.UNTUNED_LENGTH) else ""
    return (
        f"{text}. That is {factor(point.speedup_to_target.value)} times as fast{schedule} as the baseline "
        f"({point.time_baseline}), which took {duration(baseline.seconds_to_target.value)}."
    )


def _rows(findings: Findings) -> list[ConvergencePoint]:
    points = [point for point in findings.convergence if point.setup.target]
    return points if any(point.time_repeats for point in points) else []


SECTION = Section("How much sooner is the target reached?", headline=headline, rows=_rows, topic="The time to a target")
