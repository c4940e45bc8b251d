"""What a claim of speedup must be checked for, and how these figures stand."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from enum import StrEnum
from typing import NamedTuple

from scalestudy.analysis.chance import ends_at_chance
from scalestudy.analysis.convergence import ConvergencePoint
from scalestudy.analysis.diagnosis.culprits import LEAST_STEPS, link_rates
from scalestudy.analysis.diagnosis.naming import listed
from scalestudy.analysis.open_doubts import Doubted
from scalestudy.analysis.parity import Parity
from scalestudy.analysis.scaling import INPUT_BOUND, ScalingPoint
from scalestudy.analysis.scores import ScoreComparison
from scalestudy.core.cell import SERVER_SYNCS
from scalestudy.core.fabrics import FabricFault
from scalestudy.core.grouping import grouped
from scalestudy.core.keys import Role, Tuning
from scalestudy.core.words import counted
from scalestudy.report.findings import Findings
from scalestudy.report.headline_points import largest_speedups, strong_scaling
from scalestudy.report.numbers import is_known, times
from scalestudy.report.sections import heavy, parity, target
from scalestudy.results.causes import Cause
from scalestudy.results.doubts import OF_SICK_NODES, OF_TIMINGS, Doubt, DoubtKind
from scalestudy.results.run import Run, Status
from scalestudy.results.workload import DataKind

TUNED_BASELINE, INPUT_KEEPS_UP = "Has a tuned baseline", "The input keeps up"
_BETTER_BATCH = 1.05  # A baseline is untuned if another batch is this much faster.
_OF_A_SEARCH = {DoubtKind.OPEN_SEARCH, DoubtKind.TUNING, DoubtKind.CONFIGURED_WAS_SOONER}


class Verdict(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    UNDECIDED = "inconclusive"
    NOT_MADE = "not made"


class Check(NamedTuple):
    name: str
    verdict: Verdict
    lack: str = ""  # What is wrong or left out, unless it passed.
    doubted_by: str = ""  # The kinds of doubt that touch it, in words.
    fix: str = ""  # For a failure that no doubt tells of.

    @property
    def reason(self) -> str:
        in_doubt = f"in doubt: {self.doubted_by}" if self.doubted_by else ""
        return f"{self.lack} ({in_doubt})" if self.lack and in_doubt else self.lack or in_doubt


def checks(findings: Findings) -> list[Check]:
    of_any_claim = [
        _heavy_model(findings),
        _strong_scaling(findings),
        _repeats(findings),
        *_scores(findings),
        _baseline(findings),
        _sooner(findings),
    ]
    if findings.claim:
        return of_any_claim
    cells = list({run.cell: run for run in findings.cells}.values())
    if findings.only_judges_nodes:
        return [*_fabric(findings), _finished(findings, cells)]
    if findings.imported:
        all_read = _failing("Every run was read", len(findings.imported.unread), "run", "that cannot be read")
        return [*of_any_claim, _timings(findings, cells), all_read]
    of_hardware = [_input(findings), *_fabric(findings), *_health(findings, cells)]
    return [*of_any_claim, *_learning(findings), *of_hardware, _timings(findings, cells), _finished(findings, cells)]


def _unless_doubted(check: Check, doubts: Iterable[Doubt]) -> Check:
    """A check that a doubt touches cannot pass, and one that fails says that it rests on doubted figures."""
    kinds = ", ".join(dict.fromkeys(doubt.kind.words for doubt in doubts))
    if not kinds or check.verdict is Verdict.NOT_MADE:
        return check
    if check.verdict is Verdict.PASSED:
        return Check(check.name, Verdict.UNDECIDED, doubted_by=kinds)
    return check._replace(doubted_by=kinds)


def _shown_by(name: str, points: Sequence[ScalingPoint], lack: str) -> Check:
    """A check that a kind of speedup was measured at all. One that is beyond doubt is enough.

    That it has no repeats is a check of its own.
    """
    doubts = [[doubt for doubt in point.doubts if doubt.kind is not DoubtKind.ONE_REPEAT] for point in points]
    return _unless_doubted(_made(name, bool(points), lack), doubts[0] if doubts and all(doubts) else [])


def _heavy_model(findings: Findings) -> Check:
    points = heavy.heavy_speedups(findings)
    return _shown_by("Has a communication-heavy model", points, "no communication-heavy model")


def _strong_scaling(findings: Findings) -> Check:
    return _shown_by("Has strong scaling", strong_scaling(findings), "no strong scaling")


def _made(name: str, is_made: bool, lack: str) -> Check:
    return Check(name, Verdict.PASSED) if is_made else Check(name, Verdict.NOT_MADE, lack)


def _failing(name: str, count: int, noun: str, fault: str, fix: str = "") -> Check:
    """A check that passes if nothing has the fault."""
    return (
        Check(name, Verdict.FAILED, f"{counted(count, noun)} {fault}", fix=fix)
        if count
        else Check(name, Verdict.PASSED)
    )


def _repeats(findings: Findings) -> Check:
    name = "Has repeats"
    repeats = [point.repeats for point in findings.timed if point.repeats]
    repeats = repeats or [point.repeats for point in findings.convergence if point.repeats]
    if max(repeats, default=0) < 2:
        return Check(name, Verdict.NOT_MADE, "no repeats")
    points: list[Doubted] = [*findings.scaling, *findings.convergence]
    not_independent = _of_kinds(points, {DoubtKind.EQUAL_REPEATS, DoubtKind.ONE_PLACEMENT, DoubtKind.IMPRECISE})
    return _unless_doubted(_failing(name, repeats.count(1), "point", "without a repeat"), not_independent)


def _scores(findings: Findings) -> Iterator[Check]:
    """The loss has a check only where there are losses, and then a lack of accuracies is no lack."""
    by_accuracy = _parity(findings, "Accuracy holds", lambda point: point.accuracy)
    by_loss = _parity(findings, "Loss holds", lambda point: point.loss)
    if made := [check for check in (by_accuracy, by_loss) if check.verdict is not Verdict.NOT_MADE]:
        yield from made
    else:
        yield by_loss if findings.is_of_language else by_accuracy


def _parity(findings: Findings, name: str, score: Callable[[ConvergencePoint], ScoreComparison]) -> Check:
    points, of_what = parity.judged(findings, score), name.split()[0].lower()
    verdicts = [score(point).test.verdict for point in points]
    if not verdicts:
        return Check(name, Verdict.NOT_MADE, f"no {of_what}")
    fix = "Keep the batch smaller, or tune its learning rate."
    check = _failing(name, verdicts.count(Parity.FAILS), "set-up", f"with a worse {of_what} than the baseline", fix)
    if check.verdict is Verdict.PASSED:
        families = grouped(findings.convergence, lambda point: point.setup.family)
        if findings.claim and any(len(family) == 1 for family in families):
            check = Check(name, Verdict.UNDECIDED, "a score with no baseline of the same model and epochs")
        elif Parity.INCONCLUSIVE in verdicts:
            check = Check(name, Verdict.UNDECIDED, f"the runs cannot tell whether {of_what} holds")
    return _unless_doubted(check, parity.doubts_beside(findings, points))


def _learning(findings: Findings) -> Iterator[Check]:
    """Parity between models that have learnt nothing shows nothing. It is made only where chance is known."""
    verdicts = [
        ends_at_chance(point, findings.datasets.get(str(point.setup.axes.get("dataset"))) or {})
        for point in findings.convergence
        if point.setup.data.kind is DataKind.REAL
    ]
    if any(verdict is not None for verdict in verdicts):
        fault, fix = "no better than chance on validation", "Check the labels, the learning rate and the length."
        yield _failing("Learns more than chance", verdicts.count(True), "set-up", fault, fix)


def _baseline(findings: Findings) -> Check:
    name = TUNED_BASELINE
    learnt = [point for point in findings.convergence if point.repeats]
    if learnt and not (findings.claim or findings.imported):
        check = _made(name, all(point.baseline.tuning is not Tuning.NONE for point in learnt), "an untuned baseline")
        baselines = [point for point in learnt if point.setup.is_baseline or point.setup.is_time_baseline]
        doubts = [doubt for point in baselines for doubt in point.doubts if doubt.kind in _OF_A_SEARCH]
        doubts += _of_kinds(learnt, {DoubtKind.UNTUNED, DoubtKind.UNTUNED_LENGTH})
        never_there = (point for point in baselines if point.setup.is_time_baseline and point.reached == 0)
        doubts += _of_kinds(never_there, {DoubtKind.MISSED_TARGET})
        return _unless_doubted(check, doubts)
    gains = _gains_from_another_batch(findings)
    best_gain = max((gain for gain in gains if gain is not None), default=1)
    if best_gain > _BETTER_BATCH:
        lack = f"an untuned baseline: another batch makes it {times(best_gain)} as fast"
        return Check(name, Verdict.FAILED, lack, fix="Measure speedups against that batch.")
    check = _made(name, bool(gains) and None not in gains, "no sign of a tuned baseline")
    return _unless_doubted(check, _of_kinds((point for point in findings.timed if point.setup.is_baseline), OF_TIMINGS))


def _gains_from_another_batch(findings: Findings) -> list[float | None]:
    """For each baseline behind a speedup, how much faster its best batch is. None if it tried only one."""

    def apart_from_batch(point: ScalingPoint) -> tuple[object, ...]:
        setup = point.setup
        return setup.computation, setup.data, setup.unit, setup.devices, point.device_model

    in_use = {point.setup.series for point in largest_speedups(findings)}
    baselines = [point for point in findings.timed if point.setup.is_baseline and point.repeats]
    searched = {search.family for search in findings.best_layouts if len(search.timed) > 1}
    gains: list[float | None] = []
    for rivals in grouped(baselines, apart_from_batch):
        best = max(point.speed.per_second.value for point in rivals)
        has_choice = len({point.setup.batch_per_device for point in rivals}) > 1
        for point in rivals:
            if point.setup.series in in_use:
                gains.append(
                    best / point.speed.per_second.value if has_choice or point.setup.family in searched else None
                )
    return gains


def _sooner(findings: Findings) -> Check:
    name, races = "Sooner at the target", target.races(findings)
    points = [race.point for race in races]
    if not points:
        return Check(name, Verdict.NOT_MADE, "no time to a target")
    later = sum(race.is_lost for race in races)
    if later or all(point.least_speedup.low > 1 for point in points):
        check = _failing(name, later, "set-up", "later, or never")
    elif all(point.speedup_to_target.is_known for point in points):
        check = Check(name, Verdict.UNDECIDED, "no gain beyond the noise")
    else:
        check = Check(name, Verdict.UNDECIDED, "a baseline with no time to target")
    return _unless_doubted(check, target.doubts(findings))


def _input(findings: Findings) -> Check:
    name = INPUT_KEEPS_UP
    on_real_data = [
        point for point in findings.timed if point.setup.data.kind in (DataKind.REAL, DataKind.PROGRAMS_OWN)
    ]
    if not any(is_known(point.input_share) for point in on_real_data):
        return Check(name, Verdict.NOT_MADE, "no timed wait for data" if on_real_data else "no real data")
    # A few slow loaders hold up all ranks, and hardly move the mean wait that `input_bound` goes by.
    held_up = {id(loss.point) for loss in findings.diagnosis if loss.cause is Cause.INPUT and loss.share > INPUT_BOUND}
    count = sum(point.input_bound or id(point) in held_up for point in on_real_data)
    check = _failing(name, count, "point", "bound by the input")
    return _unless_doubted(check, _of_kinds(on_real_data, OF_TIMINGS - {DoubtKind.ONE_PLACEMENT}))


def fabric_faults(findings: Findings) -> Counter[FabricFault]:
    """How many cells have each."""
    return Counter({run.cell: run.place.fabric_fault for run in findings.cells if run.place.fabric_fault}.values())


def _fabric(findings: Findings) -> Iterator[Check]:
    """It is made only where collectives crossed nodes that have a network faster than TCP."""
    name = "Collectives use the fast network"
    if faults := fabric_faults(findings):
        fabrics = " or ".join(dict.fromkeys(fault.fabric for fault in faults))
        yield _failing(name, faults.total(), "cell", f"over TCP beside {fabrics}")
    elif any(map(_has_crossed_a_fast_network, findings.cells)):
        yield Check(name, Verdict.PASSED)


def _has_crossed_a_fast_network(run: Run) -> bool:
    is_collective = run.setup.algorithm.sync not in SERVER_SYNCS
    return is_collective and run.place.rdma_available and len(run.place.devices_by_node) > 1


def _health(findings: Findings, cells: list[Run]) -> Iterator[Check]:
    """It is made only where a checkup could set some ranks or nodes beside others."""
    sick = [run for run in cells if _of_kinds([run], OF_SICK_NODES)]
    if not sick and not any(map(_compares_its_parts, cells)):
        return
    doubts = _of_kinds(sick, OF_SICK_NODES)
    nodes = listed(str(node) for doubt in doubts for _, node in doubt.wanted)
    fault = f"with a {' or a '.join(dict.fromkeys(doubt.kind.words for doubt in doubts))}"
    check = _failing("No slow device or link", len(sick), "cell", f"{fault}, on {nodes}" if nodes else fault)
    yield _unless_doubted(check, _of_kinds(findings.timed, OF_TIMINGS - OF_SICK_NODES - {DoubtKind.ONE_PLACEMENT}))


def _compares_its_parts(run: Run) -> bool:
    checkup = run.checkup
    if checkup is None or len(checkup.ranks) < 2:
        return False
    return (checkup.steps >= LEAST_STEPS and checkup.are_alike) or bool(link_rates(checkup))


def _of_kinds(points: Iterable[Doubted], kinds: Set[DoubtKind]) -> list[Doubt]:
    return [doubt for point in points for doubt in point.doubts if doubt.kind in kinds]


def _timings(findings: Findings, cells: list[Run]) -> Check:
    name = "Reliable timings"
    timings = ((run.per_second, run.timings.bytes_per_second, run.learning.seconds_to_target) for run in cells)
    if not any(is_known(figure) for of_run in timings for figure in of_run):
        return Check(name, Verdict.NOT_MADE, "no timings")
    points: list[Doubted] = [*findings.scaling, *findings.convergence, *findings.network]
    doubts = _of_kinds(
        points, {*OF_TIMINGS, DoubtKind.ABOVE_IDEAL, DoubtKind.MIXED_TRANSPORTS, DoubtKind.MIXED_REVISIONS}
    )
    doubted_cells = {cell for doubt in doubts for cell in doubt.cells} | {run.cell for run in cells if run.unreliable}
    return _unless_doubted(_failing(name, len(doubted_cells), "cell", "with bad timings"), doubts)


def _is_lost_layout(run: Run) -> bool:
    """`layout: auto` learns from such a trial, and tries another."""
    return run.role is Role.LAYOUT and run.status is Status.OUT_OF_MEMORY


def _finished(findings: Findings, cells: list[Run]) -> Check:
    # A trial of `batch: max` is meant to run out of memory. Only a search that has no batch holds cells up.
    counting = [run for run in cells if run.role is not Role.SIZING and not _is_lost_layout(run)]
    unmeasured = sum(not run.status.is_measured for run in counting)
    unmeasured += sum(not (search.winner or search.awaited) for search in findings.best_layouts)
    unmeasured += sum(not search.batch for search in findings.max_batches)
    unchosen = sum(run.role is Role.WAITING for run in findings.runs)
    return _failing("Every cell finished", unmeasured + unchosen, "cell", "failed, out of memory or not run")
