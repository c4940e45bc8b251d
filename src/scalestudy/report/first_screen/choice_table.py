"""The table of the chosen models' speeds, and of what their full runs take."""

import math
from collections.abc import Callable, Sequence

from scalestudy.analysis.batches import batch_in_words
from scalestudy.analysis.choice.counts import Count
from scalestudy.analysis.choice.records import Choice
from scalestudy.analysis.forecast.scenarios import SAME_HARDWARE
from scalestudy.core.grouping import grouped
from scalestudy.report import numbers
from scalestudy.report.budget_words import layout_of
from scalestudy.report.findings import Findings
from scalestudy.report.first_screen.shown import on_another_device, rows_of
from scalestudy.report.first_screen.table import Entry, Row, Table, table_of
from scalestudy.report.first_screen.verdict import model_name
from scalestudy.report.numbers import ABSENT, Format, exactly
from scalestudy.report.sentences import capital, series_words, target_in_words
from scalestudy.results.workload import DataKind
from scalestudy.stats.estimate import Estimate


def table_of_choices(choices: Sequence[Choice], findings: Findings) -> Table:
    noun = findings.device_noun
    units = {_speed_heading(choice.chosen) for choice in choices}
    has_cost = any(choice.chosen.bill.cost.is_known for choice in choices)
    groups = []
    for choice in choices:
        for counts in grouped(rows_of(choice, choices, findings), lambda count: count.line):
            label = _label(counts[0], choices, choice, findings)
            groups.append((label, [_row(count, choice, findings.least_efficiency, has_cost) for count in counts]))
    speed = capital(units.pop()) if len(units) == 1 else "Speed"
    head = [f"{capital(noun)}s", speed, "Speedup", "Its range", "Efficiency", "Speedup to target", "Time"]
    table = table_of([*head, "Cost" if has_cost else f"{capital(noun)}-hours"], groups)
    if elsewhere := [count for choice in choices for count in on_another_device(choice)]:
        return table._replace(key=f"{table.key}; speedups on {elsewhere[0].scenario.device} are over its own baseline")
    return table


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


def _row(count: Count, choice: Choice, least_efficiency: float, has_cost: bool) -> Row:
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
        entry(said.per_second, write_speed, lambda rate: exactly(rate, f" {said.unit}/s")),
        entry(speedup, numbers.times),
        Entry(" to ".join(numbers.factor_ends(speedup)) if has_range else ABSENT),
        entry(count.efficiency, write_efficiency, lambda share: exactly(share.times(100), "%")),
        Entry("missed") if count.has_missed_target else entry(count.to_target, numbers.times),
        entry(bill.days, numbers.wall_time, lambda days: exactly(days, " days")),
        entry(bill.cost if has_cost else bill.device_hours, numbers.three_digits),
    ]
    chosen = choice.chosen
    is_chosen = (count.line, count.scenario, count.devices) == (chosen.line, chosen.scenario, chosen.devices)
    is_advice = choice.has_alternatives or bool(choice.rivals)
    return Row(entries, is_chosen and is_advice, count.is_predicted, bool(count.doubts))
