"""What a claim of speedup must be checked for, and how these figures stand."""

from enum import StrEnum
from typing import NamedTuple

from scalestudy.analysis.parity import Parity
from scalestudy.analysis.scaling import ScalingPoint
from scalestudy.core.grouping import grouped
from scalestudy.core.keys import Role, Tuning
from scalestudy.core.words import counted
from scalestudy.report.findings import Findings
from scalestudy.report.headline_points import has_strong_scaling, largest_speedups
from scalestudy.report.numbers import is_known, times
from scalestudy.report.sections import heavy, parity, target
from scalestudy.results.run import Run, TargetStatus
from scalestudy.results.workload import DataKind

_BETTER_BATCH = 1.05  # A baseline is untuned if another batch is this much faster.


class Verdict(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    UNDECIDED = "inconclusive"
    NOT_MADE = "not made"


class Check(NamedTuple):
    name: str
    verdict: Verdict
    lack: str = ""  # What is wrong or left out, unless it passed.


def checks(findings: Findings) -> list[Check]:
    has_heavy_model = any(map(heavy.is_heavy, largest_speedups(findings)))
    of_any_claim = [
        _made("Has a communication-heavy model", has_heavy_model, "no communication-heavy model"),
        _made("Has strong scaling", has_strong_scaling(findings), "no strong scaling"),
        _repeats(findings),
        _accuracy(findings),
        _baseline(findings),
        _sooner(findings),
    ]
    if findings.claim:
        return of_any_claim
    cells = list({run.cell: run for run in findings.cells}.values())
    return [*of_any_claim, _input(findings), _timings(cells), _finished(findings, cells)]


def _made(name: str, is_made: bool, lack: str) -> Check:
    return Check(name, Verdict.PASSED) if is_made else Check(name, Verdict.NOT_MADE, lack)


def _failing(name: str, count: int, noun: str, fault: str) -> Check:
    """A check that passes if nothing has the fault."""
    return Check(name, Verdict.FAILED, f"{counted(count, noun)} {fault}") if count else Check(name, Verdict.PASSED)


def _repeats(findings: Findings) -> Check:
    name = "Has repeats"
    repeats = [point.repeats for point in findings.timed if point.repeats]
    repeats = repeats or [point.repeats for point in findings.convergence if point.repeats]
    if max(repeats, default=0) < 2:
        return Check(name, Verdict.NOT_MADE, "no repeats")
    return _failing(name, repeats.count(1), "point", "without a repeat")


def _accuracy(findings: Findings) -> Check:
    name, verdicts = "Accuracy holds", [point.parity for point in parity.judged(findings)]
    if not verdicts:
        return Check(name, Verdict.NOT_MADE, "no accuracy")
    if Parity.FAILS not in verdicts:
        families = grouped(findings.convergence, lambda point: point.setup.family)
        if findings.claim and any(len(points) == 1 for points in families):
            return Check(name, Verdict.UNDECIDED, "a score with no baseline of the same model and epochs")
        if Parity.INCONCLUSIVE in verdicts:
            return Check(name, Verdict.UNDECIDED, "parity is not shown")
    return _failing(name, verdicts.count(Parity.FAILS), "set-up", "below parity")


def _baseline(findings: Findings) -> Check:
    name = "Has a tuned baseline"
    learnt = [point for point in findings.convergence if point.repeats]
    if learnt and not findings.claim:
        return _made(name, all(point.baseline.tuning is not Tuning.NONE for point in learnt), "an untuned baseline")
    gains = _gains_from_another_batch(findings)
    best_gain = max((gain for gain in gains if gain is not None), default=1)
    if best_gain > _BETTER_BATCH:
        return Check(name, Verdict.FAILED, f"an untuned baseline: another batch makes it {times(best_gain)} as fast")
    return _made(name, bool(gains) and None not in gains, "an untuned baseline, for all that is shown")


def _gains_from_another_batch(findings: Findings) -> list[float | None]:
    """For each baseline behind a speedup, how much faster its best batch is. None if it tried only one."""

    def apart_from_batch(point: ScalingPoint) -> tuple[object, ...]:
        setup = point.setup
        return setup.computation, setup.data, setup.unit, setup.devices, point.device_model

    in_use = {point.setup.series for point in largest_speedups(findings)}
    baselines = [point for point in findings.timed if point.setup.is_baseline and point.repeats]
    gains: list[float | None] = []
    for rivals in grouped(baselines, apart_from_batch):
        best = max(point.speed.per_second.value for point in rivals)
        has_choice = len({point.setup.batch_per_device for point in rivals}) > 1
        for point in rivals:
            if point.setup.series in in_use:
                gains.append(best / point.speed.per_second.value if has_choice else None)
    return gains


def _sooner(findings: Findings) -> Check:
    name, points = "Sooner at the target", [race.point for race in target.races(findings)]
    if not points:
        return Check(name, Verdict.NOT_MADE, "no time to a target")
    later = sum(point.target_status is TargetStatus.NOT_REACHED or point.least_speedup.high < 1 for point in points)
    if later or all(point.least_speedup.low > 1 for point in points):
        return _failing(name, later, "set-up", "later, or never")
    if all(point.speedup_to_target.is_known for point in points):
        return Check(name, Verdict.UNDECIDED, "no gain beyond the noise")
    return Check(name, Verdict.UNDECIDED, "a baseline with no time to target")


def _input(findings: Findings) -> Check:
    name = "The input keeps up"
    on_real_data = [point for point in findings.timed if point.setup.data.kind is DataKind.REAL]
    if not any(is_known(point.input_share) for point in on_real_data):
        return Check(name, Verdict.NOT_MADE, "no real data")
    return _failing(name, sum(point.input_bound for point in on_real_data), "point", "bound by the input")


def _timings(cells: list[Run]) -> Check:
    name = "Reliable timings"
    if not any(run.speed.is_known or is_known(run.timings.bytes_per_second) for run in cells):
        return Check(name, Verdict.NOT_MADE, "no timings")
    return _failing(name, sum(run.unreliable for run in cells), "cell", "in doubt")


def _finished(findings: Findings, cells: list[Run]) -> Check:
    unmeasured = sum(not run.status.is_measured for run in cells)
    unchosen = sum(run.role is Role.WAITING for run in findings.runs)
    return _failing("Every cell finished", unmeasured + unchosen, "cell", "failed, out of memory or not run")
