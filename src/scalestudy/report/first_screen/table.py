"""The first screen's small table. The page and the terminal show the same one."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from scalestudy.analysis.batches import batch_in_words
from scalestudy.analysis.choice.counts import Count
from scalestudy.analysis.choice.records import Choice
from scalestudy.analysis.convergence import ConvergencePoint
from scalestudy.analysis.forecast.scenarios import SAME_HARDWARE
from scalestudy.analysis.nodes.standing import Health
from scalestudy.analysis.parity import Parity
from scalestudy.core.grouping import by_key, grouped
from scalestudy.report import numbers
from scalestudy.report.budget_words import layout_of
from scalestudy.report.findings import Findings
from scalestudy.report.first_screen.shown import on_another_device, rows_of
from scalestudy.report.first_screen.verdict import model_name
from scalestudy.report.numbers import ABSENT, Format, exactly
from scalestudy.report.plots import shortened
from scalestudy.report.sentences import SCORE_NAMES, capital, series_words, target_in_words
from scalestudy.results.workload import DataKind
from scalestudy.stats.estimate import Estimate

_MOST_ROWS = 8
_MOST_LETTERS = 170  # Of a group's label.

_AS_GOOD = {Parity.FAILS: "no", Parity.INCONCLUSIVE: "undecided", Parity.HOLDS: "yes", Parity.BASELINE: "baseline"}


class Entry(NamedTuple):
    text: str
    exact: str = ""  # It shows on hover.


class Row(NamedTuple):
    entries: list[Entry]
    is_chosen: bool = False
    is_predicted: bool = False
    is_doubted: bool = False


class Table(NamedTuple):
    head: list[str]
    groups: list[tuple[str, list[Row]]]  # Each has a label.

    key: str  # What its marks mean.


def _table(head: Sequence[str], groups: list[tuple[str, list[Row]]]) -> Table:
    rows = [row for _, group in groups for row in group]
    kept = [place for place in range(len(head)) if any(row.entries[place].text != ABSENT for row in rows)]
    all_doubted = all(row.is_doubted for row in rows)  # A mark on every row would say nothing.
    marks = {
        "~ predicted": any(row.is_predicted for row in rows),
        "all in doubt" if all_doubted else "* in doubt": any(row.is_doubted for row in rows),
    }

    def narrowed(row: Row) -> Row:
        return row._replace(
            entries=[row.entries[place] for place in kept], is_doubted=row.is_doubted and not all_doubted
        )

    return Table(
        [head[place] for place in kept],
        [(shortened(label, _MOST_LETTERS), list(map(narrowed, group))) for label, group in groups],
        "; ".join(mark for mark, is_used in marks.items() if is_used),
    )


def of_choices(choices: Sequence[Choice], findings: Findings) -> Table:
    noun = findings.device_noun
    units = {_speed_heading(choice.chosen) for choice in choices}
    groups = []
    for choice in choices:
        for counts in grouped(rows_of(choice, choices, findings), lambda count: count.line):
            label = _label(counts[0], choices, choice, findings)
            groups.append((label, [_row(count, choice, findings.least_efficiency) for count in counts]))
    has_cost = any(choice.chosen.bill.cost.is_known for choice in choices)
    speed = capital(units.pop()) if len(units) == 1 else "Speed"
    head = [f"{capital(noun)}s", speed, "Speedup", "Its range", "Efficiency", "Speedup to target", "Time"]
    table = _table([*head, "Cost" if has_cost else f"{capital(noun)}-hours"], _priced(groups, has_cost))
    if elsewhere := [count for choice in choices for count in on_another_device(choice)]:
        return table._replace(key=f"{table.key}; speedups on {elsewhere[0].scenario.device} are over its own baseline")
    return table


def _priced(groups: list[tuple[str, list[Row]]], has_cost: bool) -> list[tuple[str, list[Row]]]:
    """Each row ends with its device-hours and its cost, and keeps one of the two."""
    return [
        (label, [row._replace(entries=[*row.entries[:-2], row.entries[-1 if has_cost else -2]]) for row in rows])
        for label, rows in groups
    ]


def _speed_heading(count: Count) -> str:
    unit = count.setup.as_said(count.speed).unit
    return f"one {unit.name.removesuffix('s')}" if numbers.is_a_time(unit) else f"{unit}/s"


def _label(count: Count, choices: Sequence[Choice], choice: Choice, findings: Findings) -> str:
    setup = count.setup
    parts = series_words(setup)
    if choice.budget_row and count.line == choice.chosen.line and (layout := layout_of(choice.budget_row)):
        parts = [f"{model_name(choice, choices)}: on {choice.chosen.devices:,}, {layout}"]
        if batch := choice.budget_row.global_batch:
            parts.append(f"a global batch of {batch_in_words(batch, setup)}")
    if not findings.study and count.device_model and count.device_model not in ", ".join(parts):
        parts.append(f"on {count.device_model}")
    if setup.data.kind is DataKind.SYNTHETIC:
        parts.append(str(setup.data.kind))
    if setup.target:
        parts.append(f"to {target_in_words(setup)}")
    if len({_speed_heading(other.chosen) for other in choices}) > 1:
        parts.append(_speed_heading(count))
    return ", ".join(parts)


def _row(count: Count, choice: Choice, least_efficiency: float) -> Row:
    def entry(estimate: Estimate, write: Format, exact: Callable[[Estimate], str] = exactly) -> Entry:
        if not estimate.is_known:
            return Entry(ABSENT)
        return Entry(f"{'~' if count.is_predicted else ''}{write(estimate.value)}", exact(estimate))

    def write_speed(per_second: float) -> str:
        return numbers.duration(1 / per_second) if numbers.is_a_time(said.unit) else numbers.number(per_second)

    def write_efficiency(share: float) -> str:
        """One that is just below the bar is not rounded up to it."""
        is_at_bar = share < least_efficiency and numbers.percent(share) == numbers.percent(least_efficiency)
        return f"{math.floor(1000 * share) / 10}%" if is_at_bar else numbers.percent(share)

    said, speedup, bill = count.setup.as_said(count.speed), count.speedup, count.bill
    has_range = speedup.low < speedup.high
    devices = f"{count.devices:,}" if count.scenario == SAME_HARDWARE else f"{count.devices:,} x {count.scenario}"
    entries = [
        Entry(devices, f"a global batch of {count.global_batch:,.0f}" if count.global_batch else ""),
        entry(said.per_second, write_speed),
        entry(speedup, numbers.times),
        Entry(" to ".join(numbers.factor_ends(speedup)) if has_range else ABSENT),
        entry(count.efficiency, write_efficiency, lambda share: exactly(share.times(100), "%")),
        Entry("missed") if count.has_missed_target else entry(count.to_target, numbers.times),
        entry(bill.days, numbers.wall_time, lambda days: exactly(days, " days")),
        entry(bill.device_hours, numbers.three_digits),
        entry(bill.cost, numbers.three_digits),
    ]
    chosen = choice.chosen
    is_chosen = (count.line, count.scenario, count.devices) == (chosen.line, chosen.scenario, chosen.devices)
    is_advice = choice.has_alternatives or bool(choice.rivals)
    return Row(entries, is_chosen and is_advice, count.is_predicted, bool(count.doubts))


def of_nodes(findings: Findings) -> Table:
    """Those that most need a look."""
    worst_first = sorted(findings.nodes, key=lambda node: (list(Health).index(node.verdict), -(node.rank or 0)))
    groups = []
    for series, nodes in by_key(worst_first[:_MOST_ROWS], lambda node: node.series).items():
        figures = (
            (
                *(node.node, str(node.verdict), numbers.number(node.samples_per_second)),
                *(numbers.percent(node.speed_over_median), numbers.percent(node.link_over_median)),
            )
            for node in nodes
        )
        rows = [
            Row(list(map(Entry, row)), is_doubted=bool(node.doubts)) for node, row in zip(nodes, figures, strict=True)
        ]
        groups.append((series, rows))
    return _table(["Node", "Verdict", "Samples/s", "Of the median node", "Of the median link"], groups)


def of_scores(points: Sequence[ConvergencePoint]) -> Table:
    """The baseline; and of each of the largest batches, the recipe that scores best."""
    scored = [point for point in points if numbers.is_known(point.main_score.value) or point.diverged]
    by_batch = by_key(scored, lambda point: point.setup.global_batch or 0)
    in_order = [max(by_batch[batch], key=_standing) for batch in sorted(by_batch)]
    shown = in_order[:1] + in_order[1:][1 - _MOST_ROWS :]
    rows = []
    for point in shown:
        score = point.main_score
        figure = numbers.number(score.value) if score is point.loss else numbers.accuracy(score.value)
        verdict = _AS_GOOD.get(point.parity, ABSENT)
        texts = numbers.whole(point.setup.global_batch), numbers.whole(point.setup.devices or None), figure, verdict
        rows.append(Row(list(map(Entry, texts)), is_doubted=bool(point.score_doubts)))
    score_name = capital(SCORE_NAMES.get(shown[0].main_score.name, "score"))
    head = ["Global batch", "Devices", score_name, "As good as the baseline"]
    return _table(head, [(str(shown[0].setup.family), rows)])


def _standing(point: ConvergencePoint) -> tuple[int, float]:
    score = point.main_score
    merit = -score.value if score is point.loss else score.value
    rank = list(_AS_GOOD).index(point.parity) if point.parity in _AS_GOOD else -1
    return rank, merit if numbers.is_known(merit) else -math.inf


def of_network(findings: Findings) -> Table:
    groups = []
    for sync, paths in by_key(findings.network[:_MOST_ROWS], lambda path: f"{path.engine}, {path.sync}").items():
        rows = [
            Row(
                [
                    Entry(numbers.whole(path.devices)),
                    Entry(numbers.whole(path.nodes)),
                    Entry(numbers.milliseconds(path.latency_seconds.value)),
                    Entry(numbers.megabytes(path.bytes_per_second.value)),
                ],
                is_doubted=bool(path.doubts),
            )
            for path in paths
        ]
        groups.append((sync, rows))
    return _table(["Devices", "Nodes", "Latency (ms)", "Gradients (MB/s)"], groups)
