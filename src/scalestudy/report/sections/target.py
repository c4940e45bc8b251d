"""How much sooner is the target reached than on one device tuned as hard?"""

import pandas as pd

from scalestudy.analysis.convergence import NOT_MEASURED, NOT_REACHED
from scalestudy.analysis.points import Row
from scalestudy.core.words import counted
from scalestudy.report.findings import Findings
from scalestudy.report.numbers import number, times, whole, with_interval
from scalestudy.report.section import Headline, Section, not_measured
from scalestudy.report.sentences import Answers, capital, caveats, largest_points, short_name, where


def _largest(findings: Findings) -> list[tuple[Row, Row | None]]:
    """Each with its baseline for time."""
    rows = [row for row in findings.rows("convergence") if row["target"]]
    fastest = {(row["family"], row["device_model"]): row for row in rows if row["is_time_baseline"]}
    points = largest_points(row for row in rows if row["listed"])
    return [(row, fastest.get((row["family"], row["device_model"]))) for row, _ in points]


def raced(findings: Findings) -> list[tuple[Row, Row]]:
    """Those on more real devices than their baseline, where both have results whose timings are not in doubt."""
    return [
        (row, base)
        for row, base in _largest(findings)
        if base
        and row["basis"] == "measured"
        and row["repeats"]
        and row["devices"] > base["devices"]
        and not row["unreliable"]
    ]


def least_speedup(row: Row) -> str:
    """The column with the speedup over whichever baseline was sooner."""
    return "speedup_over_configured" if row["speedup_over_configured"] > 0 else "speedup_to_target"


def _over_configured(row: Row) -> str:
    if pd.isna(row["speedup_over_configured"]):
        return ""
    speedup = with_interval(row, "speedup_over_configured", times)
    return f" But the configured baseline ({row['baseline']}) was sooner, and over it the speedup is {speedup}."


def headline(findings: Findings) -> Headline:
    if not (pairs := raced(findings)):
        if any(row["unreliable"] for row, _ in _largest(findings)):
            return not_measured("", "the timings are unreliable")
        return not_measured("devices: [1, 2], target: {val_accuracy: 0.95}, tune: {lr: [0.01, 0.03, 0.1]}")
    rows = [row for row, _ in pairs]
    # One that missed the target is the worst. One whose baseline missed it cannot be ranked.
    pairs = [
        pair for pair in pairs if pair[0]["speedup_to_target"] > 0 or pair[0]["target_status"] == NOT_REACHED
    ] or pairs[:1]
    pairs.sort(key=lambda pair: pair[0][least_speedup(pair[0])] if pair[0]["speedup_to_target"] > 0 else 0)
    (row, base), (best, _) = pairs[0], pairs[-1]
    text = f"{f'worst of {len(pairs):,} series, ' * (best is not row)}for {short_name(row, rows)} {_time(row, base)}"
    text += _over_configured(row)
    if best is not row and best["speedup_to_target"] > 0:
        text += (
            f" The best is {with_interval(best, least_speedup(best), times)}, for {short_name(best, rows)} on "
            f"{best['devices']}."
        )
    elif row[f"{least_speedup(row)}_low"] <= 1 <= row[f"{least_speedup(row)}_high"]:
        text += " That is within the noise of no gain."
    if any("untuned" in one["time_baseline"] for one in rows):
        return Headline(f"{capital(text)} An untuned baseline may flatter this.", "tune: {lr: [0.01, 0.03, 0.1]}")
    return Headline(capital(text))


def answers(findings: Findings) -> Answers:
    return [
        (row["series"], _time(row, base) + _factors(row) + caveats(row, _of_baseline(row, base)))
        for row, base in _largest(findings)
    ]


def _of_baseline(row: Row, base: Row | None) -> str:
    other = base and base["tuning_note"] and not row["is_time_baseline"]
    return f"for the baseline, {base['tuning_note']}" if base and other else ""


def _time(row: Row, base: Row | None) -> str:
    if row["target_status"] == NOT_MEASURED:
        return f"{NOT_MEASURED}."
    target = f"{where(row)} the target, {row['target']},"
    if row["target_status"] == NOT_REACHED:
        return f"{target} was not reached in {row['repeats'] - row['reached']} of {counted(row['repeats'], 'cell')}."
    if row["basis"] == "simulated":
        return f"{target} took {whole(row['steps_to_target'])} steps. A simulation gives no time."
    reached = f"{target} took {number(row['seconds_to_target'])} s"
    if row["is_time_baseline"]:
        return f"{reached}. This is the baseline ({row['time_baseline']})."
    if base is None or pd.isna(row["speedup_to_target"]):
        missed = base and base["target_status"] == NOT_REACHED
        return f"{reached}; the baseline {'did not reach it' if missed else 'has no time to compare it with'}."
    return (
        f"{reached} against the baseline's {number(base['seconds_to_target'])} s ({row['time_baseline']}): "
        f"a speedup of {with_interval(row, 'speedup_to_target', times)}."
    )


def _factors(row: Row) -> str:
    if pd.isna(row["other_factor"]) or row["is_time_baseline"]:
        return ""
    batch = f"{times(row['baseline_factor'])} for the baseline's tuned batch, " * (row["baseline_factor"] != 1)
    return (
        f" That is the throughput's {times(row['throughput_speedup'])}, times {batch}"
        f"{times(row['samples_factor'])} for the samples needed and {times(row['other_factor'])} for the rest."
    )


SECTION = Section("How much sooner is the target reached than on one device tuned as hard?", answers, headline=headline)
