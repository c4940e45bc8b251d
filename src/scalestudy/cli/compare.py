"""`scalestudy compare`: two studies side by side."""

import argparse
import sys
from collections import Counter
from pathlib import Path

from scalestudy.analysis.comparison import Compared, Side, compare_studies
from scalestudy.analysis.syncs import Figure
from scalestudy.cli.terminal import print_table
from scalestudy.config.load import DEFAULT_CONFIG, load_study
from scalestudy.core.errors import StudyError
from scalestudy.core.files import write_text
from scalestudy.report.findings import Findings
from scalestudy.report.numbers import number, times, whole, with_interval
from scalestudy.report.stored_findings import findings_of
from scalestudy.results import outputs
from scalestudy.results.columns import COMPARISON, TABLES
from scalestudy.results.stored import StoredReport
from scalestudy.store.root import STORE_HERE

SLOWDOWN_EXIT, UNDECIDED_EXIT = 3, 4
_HEADER = ["series", "devices", "global_batch", "figure", "A", "B", "B's speed over A's", "verdict"]


def compare(arguments: argparse.Namespace) -> int:
    sides = [_open(name, arguments.configfile) for name in (arguments.a, arguments.b)]
    first, second = (Side(findings.scaling, findings.convergence) for findings in sides)
    pairs = compare_studies(first, second, arguments.tolerance)
    counts = Counter(pair.verdict for pair in pairs)
    verdicts = ", ".join(f"{count:,} {verdict}" for verdict, count in counts.items())
    summary = f"A is {arguments.a}, and B is {arguments.b}: {verdicts}"
    print_table(_HEADER, [_line(pair) for pair in pairs])
    print(summary)
    if arguments.out:
        _write(pairs, summary, arguments.out)
    if any(pair.contrast.is_regression for pair in pairs):
        return SLOWDOWN_EXIT
    if not any(pair.contrast.is_judged for pair in pairs):
        print("scalestudy: nothing could be judged; that takes a point with reliable repeats in both", file=sys.stderr)
        return UNDECIDED_EXIT
    return 0


def _line(pair: Compared) -> list[str]:
    setup = pair.setup
    return [
        str(setup.series),
        whole(setup.devices),
        whole(setup.global_batch),
        f"{setup.unit}/s" if pair.figure is Figure.SPEED else "s to target",
        number(pair.a),
        number(pair.b),
        with_interval(pair.ratio, times),
        pair.verdict,
    ]


def _write(pairs: list[Compared], summary: str, folder: Path) -> None:
    from scalestudy.report.page import fill

    outputs.write_csv(folder / "comparison.csv", COMPARISON.frame(pairs))
    lines = [(_line(pair), pair.contrast.is_regression) for pair in pairs]
    write_text(folder / "comparison.html", fill("comparison.html", summary=summary, header=_HEADER, lines=lines))
    print(f"Report: {(folder / 'comparison.html').absolute()}")


def _open(name: str, configs: list[Path]) -> Findings:
    """A report's folder or one of its files, a study's name or config, or a hardware label of the study here."""
    path = Path(name)
    is_bare_word = path.name == name
    if path.is_file() and path.suffix in (".yaml", ".yml"):
        return _from_cells(name, [path], {})
    if path.is_file() and (path.suffix == ".h5" or path.name in outputs.FILES):
        return findings_of(StoredReport.read(path))
    for folder in [path, STORE_HERE.report_folder(name)] if is_bare_word else [path]:
        if (folder / "scaling.csv").exists():
            return findings_of(StoredReport.read(folder))
    if not is_bare_word or path.is_file() or not (configs or DEFAULT_CONFIG.exists()):
        raise StudyError(
            f"{name} is no report; give a folder such as results/demo, its study.h5, a config, or a hardware label"
        )
    return _from_cells(name, configs, {"hardware": {"label": name}})


def _from_cells(name: str, configs: list[Path], overrides: dict[str, object]) -> Findings:
    from scalestudy.plan.state import Plan
    from scalestudy.report.gather import gather

    plan = Plan(load_study(configs, overrides | {"what_if": None}))
    if not any(stored.result for stored in plan.stored.values()):
        raise StudyError(
            f"{name} is no report under results/, and as a config or hardware label it has no finished cell"
        )
    # Through its tables, so that it is matched exactly as its report would be.
    findings = gather(plan)
    return findings_of(StoredReport(plan.folder, {table: findings.table(table) for table in TABLES}))
