"""What should I run?"""

from scalestudy.analysis.points import Row, grouped, is_absent
from scalestudy.analysis.predictions import PREDICTED
from scalestudy.analysis.recommendation import CHOICES
from scalestudy.analysis.scenarios import SAME_HARDWARE
from scalestudy.core.words import counted
from scalestudy.report.findings import Findings
from scalestudy.report.numbers import duration, figure, number
from scalestudy.report.section import Headline, Section, not_measured
from scalestudy.report.sentences import Answers

_TIME = "seconds_to_target"


def _choices(findings: Findings) -> list[list[Row]]:
    """One device count is no choice."""
    return [rows for rows in grouped(findings.rows("recommendation"), "task", "device_model", "scenario") if rows[1:]]


def headline(findings: Findings) -> Headline:
    own = [rows for rows in _choices(findings) if rows[0]["scenario"] == SAME_HARDWARE]
    if not own:
        return not_measured(
            "target: {val_accuracy: 0.95}, what_if: {price_per_device_hour: 2}",
            "it takes the time to a target on two device counts",
        )
    rows = max(own, key=lambda rows: (sum(row["basis"] != PREDICTED for row in rows), len(rows)))
    is_predicted = any(row["basis"] == PREDICTED and row[choice] for row in rows for choice in CHOICES)
    text = f"For {rows[0]['model']} to {rows[0]['target']}: {_advice(rows, findings.least_efficiency)}"
    return Headline(text, is_predicted=is_predicted)


def answers(findings: Findings) -> Answers:
    return [
        (f"{rows[0]['task']}; {rows[0]['scenario']}", _advice(rows, findings.least_efficiency))
        for rows in _choices(findings)
    ]


def _advice(rows: list[Row], least_efficiency: float) -> str:
    fastest, cheapest, largest = (next(row for row in rows if row[choice]) for choice in CHOICES)
    text = f"the fastest is {_setup(fastest)}, in {figure(fastest, _TIME, duration)}"
    slowest = _end(fastest, "high")
    if rivals := [str(row["devices"]) for row in rows if row is not fastest and _end(row, "low") <= slowest]:
        text += f", though not clearly ahead of {', '.join(rivals)}"
    if fastest["basis"] == PREDICTED and (measured := [row for row in rows if row["basis"] != PREDICTED]):
        best = min(measured, key=lambda row: row[_TIME])
        text += f"; of those measured, {counted(best['devices'], 'device')}, in {figure(best, _TIME, duration)}"
    hours = f"{'~' * (cheapest['basis'] == PREDICTED)}{number(cheapest['device_hours'])} device-hours"
    cost = hours if is_absent(cheapest["cost"]) else f"a cost of {figure(cheapest, 'cost', number)}"
    text += f". The cheapest is {'the same' if cheapest is fastest else _setup(cheapest)}, at {cost}."
    text += f" The largest that is {least_efficiency:.0%} efficient has {counted(largest['devices'], 'device')}"
    text += f"{' (predicted)' * (largest['basis'] == PREDICTED)}."
    failing = dict.fromkeys(
        f"{row['global_batch']:,}" for row in (fastest, cheapest, largest) if row["parity"] == "fails"
    )
    return text + f" At a batch of {' or '.join(failing)} it meets the target, but fails parity." * bool(failing)


def _end(row: Row, end: str) -> float:
    return float(row[_TIME] if is_absent(row[f"{_TIME}_{end}"]) else row[f"{_TIME}_{end}"])


def _setup(row: Row) -> str:
    sync = f" with {row['algorithm']}" * (row["devices"] > 1 and row["algorithm"] != "unknown")
    return f"{counted(row['devices'], 'device')}{sync} at a global batch of {row['global_batch']:,} ({row['basis']})"


SECTION = Section("What should I run?", answers, headline=headline)
