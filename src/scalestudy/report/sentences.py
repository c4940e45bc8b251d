"""The findings in words, for the top of the report and the end of a run."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from scalestudy.analysis.convergence import NOT_MEASURED
from scalestudy.report.findings import Findings
from scalestudy.report.numbers import accuracy, number, percent, points, times, with_interval
from scalestudy.report.words import counted

Row = Mapping[Any, Any]
MOST_TERMINAL_LINES = 12


def _largest_points(table: pd.DataFrame) -> Iterator[tuple[Row, Row]]:
    """For each series, its largest point that has results, and its baseline. Never the best one."""
    for _, series in table.groupby("series", sort=False):
        rows = series.to_dict("records")
        point = max(rows, key=lambda row: (row["repeats"] > 0, row["devices"], row["global_batch"]))
        baselines = [row for row in rows if row["is_baseline"]]
        yield point, next((row for row in baselines if row["device_model"] == point["device_model"]), baselines[0])


def _caveats(row: Row) -> str:
    notes = [row["note"], "the timings are unreliable, and cells.csv says why" * bool(row["unreliable"])]
    return f" Note: {'; '.join(filter(None, notes))}." if any(notes) else ""


def _where(row: Row) -> str:
    return f"on {counted(row['devices'], 'device')} at a global batch of {row['global_batch']:,}"


def throughput(findings: Findings) -> list[tuple[str, str]]:
    return [
        (row["series"], _throughput(row, findings.data_kind(row["series"])) + _caveats(row))
        for row, _ in _largest_points(findings.scaling)
    ]


def _throughput(row: Row, data: str) -> str:
    if not row["repeats"]:
        return f"{NOT_MEASURED}."
    speed = f"{number(row['samples_per_second'])} samples/s {_where(row)}, on {data}"
    if row["is_baseline"]:
        return f"{speed}. This is the baseline; no other point has a result."
    if pd.isna(row["speedup"]):
        return f"{speed}. No speedup can be given."
    return (
        f"{speed}: {with_interval(row, 'speedup', times)} the baseline's "
        f"{number(row['baseline_samples_per_second'])} samples/s ({row['baseline']}), "
        f"an efficiency of {percent(row['efficiency'])}."
    )


def convergence(findings: Findings) -> list[tuple[str, str]]:
    return [
        (row["series"], f"{_parity(row, base)}{_time(row, base)}{_caveats(row)}")
        for row, base in _largest_points(findings.convergence)
    ]


def _parity(row: Row, base: Row) -> str:
    if pd.isna(row["test_accuracy"]):
        verdict = "; parity fails" if row["parity"] == "fails" else ""
        return f"no test accuracy {_where(row)}{verdict}." if row["repeats"] else f"{NOT_MEASURED}."
    scored = f"test accuracy is {accuracy(row['test_accuracy'])} {_where(row)}"
    if row["is_baseline"] or row["parity"] == NOT_MEASURED:
        return f"{scored}, with nothing to compare it with."
    verdict = "is inconclusive" if row["parity"] == "inconclusive" else row["parity"]
    return (
        f"{scored}, against the baseline's {accuracy(base['test_accuracy'])} ({row['baseline']}): "
        f"{with_interval(row, 'accuracy_difference', points)} points, "
        f"so parity within {100 * row['parity_margin']:g} points {verdict}."
    )


def _time(row: Row, base: Row) -> str:
    if not (row["target"] and row["repeats"]):
        return ""
    target = f" The target, {row['target']},"
    if pd.isna(row["seconds_to_target"]):
        return f"{target} was not reached in {row['repeats'] - row['reached']} of {counted(row['repeats'], 'cell')}."
    reached = f"{target} took {number(row['seconds_to_target'])} s"
    if row["is_baseline"]:
        return f"{reached}."
    if pd.isna(row["speedup_to_target"]):
        return f"{reached}; the baseline has no time to compare it with."
    return (
        f"{reached} against the baseline's {number(base['seconds_to_target'])} s: "
        f"a speedup of {with_interval(row, 'speedup_to_target', times)}."
    )


def cell_counts(findings: Findings) -> str:
    statuses = findings.cells.drop_duplicates("cell")["status"]
    parts = (f"{count:,} {str(status).replace('_', ' ')}" for status, count in statuses.value_counts().items())
    return f"{counted(len(statuses), 'cell')}: {', '.join(parts)}"


def terminal_summary(findings: Findings) -> str:
    def section(lines: list[str]) -> list[str]:
        more = len(lines) - MOST_TERMINAL_LINES
        return lines[:MOST_TERMINAL_LINES] + [f"... and {more:,} more in the report"] * (more > 0)

    return "\n".join(
        [
            *section([f"{series} (throughput)\n  {text}" for series, text in throughput(findings)]),
            *section([f"{series} (accuracy)\n  {text}" for series, text in convergence(findings)]),
            *section([f"FAILED {failure.cell}: {failure.reason}" for failure in findings.failures]),
            cell_counts(findings),
        ]
    )
