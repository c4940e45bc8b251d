"""What a claim of speedup must be checked for, and how these figures stand."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from scalestudy.analysis.convergence import NOT_REACHED
from scalestudy.analysis.parity import FAILS, HOLDS
from scalestudy.analysis.points import grouped
from scalestudy.core.words import counted
from scalestudy.report.findings import Findings
from scalestudy.report.numbers import times
from scalestudy.report.sections import heavy, parity, target
from scalestudy.report.sentences import has_strong_scaling, supported

PASSED, FAILED, UNDECIDED, NOT_MADE = "passed", "failed", "inconclusive", "not made"


class Check(NamedTuple):
    name: str
    verdict: str
    lack: str = ""  # What is wrong or left out, unless it passed.


def checks(findings: Findings) -> list[Check]:
    speedups = supported(findings)
    found = [
        _made("Has a communication-heavy model", any(map(heavy.is_heavy, speedups)), "no communication-heavy model"),
        _made("Has strong scaling", has_strong_scaling(findings), "no strong scaling"),
        _repeats(findings),
        _accuracy(findings),
        _baseline(findings),
        _sooner(findings),
    ]
    return found if findings.claim else [*found, *_of_cells(findings)]


def _made(name: str, is_made: bool, lack: str) -> Check:
    return Check(name, PASSED) if is_made else Check(name, NOT_MADE, lack)


def _failing(name: str, count: int, noun: str, fault: str) -> Check:
    return Check(name, FAILED, f"{counted(count, noun)} {fault}") if count else Check(name, PASSED)


def _repeats(findings: Findings) -> Check:
    repeats = [row["repeats"] for row in findings.timed if row["repeats"]]
    repeats = repeats or [row["repeats"] for row in findings.rows("convergence") if row["repeats"]]
    if max(repeats, default=0) < 2:
        return Check("Has repeats", NOT_MADE, "no repeats")
    return _failing("Has repeats", repeats.count(1), "point", "without a repeat")


def _accuracy(findings: Findings) -> Check:
    name, verdicts = "Accuracy holds", [row["parity"] for row in parity.judged(findings)]
    if not verdicts:
        return Check(name, NOT_MADE, "no accuracy")
    if (
        FAILS not in verdicts
        and findings.claim
        and any(not rows[1:] for rows in grouped(findings.rows("convergence"), "family"))
    ):
        return Check(name, UNDECIDED, "a score with no baseline of the same model and epochs")
    if FAILS not in verdicts and set(verdicts) != {HOLDS}:
        return Check(name, UNDECIDED, "parity is not shown")
    return _failing(name, verdicts.count(FAILS), "set-up", "below parity")


def _baseline(findings: Findings) -> Check:
    name = "Has a tuned baseline"
    if learnt := [row for row in findings.rows("convergence") if row["repeats"] and not findings.claim]:
        return _made(name, all("untuned" not in row["baseline"] for row in learnt), "an untuned baseline")
    # For speed alone, a baseline is tuned if it is the fastest of several batches.
    gains, alone = [], [row for row in findings.timed if row["is_baseline"] and row["repeats"]]
    used = {row["series"] for row in supported(findings)}
    for same in grouped(alone, "workload", "data_kind", "device_model", "devices"):
        best = max(row["samples_per_second"] for row in same)
        several = len({row["batch_per_device"] for row in same}) > 1
        gains += [best / row["samples_per_second"] if several else None for row in same if row["series"] in used]
    if (gain := max(filter(None, gains), default=1)) > 1.05:
        return Check(name, FAILED, f"an untuned baseline: another batch makes it {times(gain)} as fast")
    return _made(name, bool(gains) and all(gains), "an untuned baseline, for all that is shown")


def _sooner(findings: Findings) -> Check:
    name, rows = "Sooner at the target", [row for row, _ in target.raced(findings)]
    if not rows:
        return Check(name, NOT_MADE, "no time to a target")
    later = sum(row["target_status"] == NOT_REACHED or row[f"{target.least_speedup(row)}_high"] < 1 for row in rows)
    if not later and not all(row[f"{target.least_speedup(row)}_low"] > 1 for row in rows):
        has_ratios = all(row["speedup_to_target"] > 0 for row in rows)
        return Check(name, UNDECIDED, "no gain beyond the noise" if has_ratios else "a baseline with no time to target")
    return _failing(name, later, "set-up", "later, or never")


def _of_cells(findings: Findings) -> Iterator[Check]:
    name, loaded = "The input keeps up", [row for row in findings.timed if row["data_kind"].startswith("real")]
    if any(pd.notna(row["input_share"]) for row in loaded):
        yield _failing(name, sum(row["input_bound"] for row in loaded), "point", "bound by the input")
    else:
        yield Check(name, NOT_MADE, "no real data")
    cells = {row["cell"]: row for row in findings.rows("cells")}.values()
    name = "Reliable timings"
    if any(row["samples_per_second"] > 0 or row["bytes_per_second"] > 0 for row in cells):
        yield _failing(name, sum(row["unreliable"] for row in cells), "cell", "in doubt")
    else:
        yield Check(name, NOT_MADE, "no timings")
    left = sum(row["status"] in ("failed", "out_of_memory", "missing", "pending", "running") for row in cells)
    yield _failing(
        "Every cell finished",
        left + sum(not row["cell"] for row in findings.rows("runs")),
        "cell",
        "failed, out of memory or not run",
    )
