"""`scalestudy compare`: two studies side by side."""

import argparse
import sys
from collections import Counter
from pathlib import Path

import pandas as pd

from scalestudy.analysis.comparison import DOUBTFUL, FASTER, LOST, SAME, SLOWER, comparison_table
from scalestudy.cli.terminal import print_table
from scalestudy.config.load import DEFAULT_CONFIG, load_study
from scalestudy.core.errors import StudyError
from scalestudy.core.files import write_text
from scalestudy.report.numbers import number, times, whole, with_interval
from scalestudy.results import outputs
from scalestudy.store.root import STORE_HERE

SLOWDOWN_EXIT, UNDECIDED_EXIT = 3, 4
_TABLES = ("scaling", "convergence")
_UNITS = {"samples_per_second": "samples/s", "seconds_to_target": "s to target"}


def compare(arguments: argparse.Namespace) -> int:
    first, second = (_open(name, arguments.configfile) for name in (arguments.a, arguments.b))
    table = comparison_table(first, second, arguments.tolerance)
    rows, verdicts = table.to_dict("records"), Counter(table["verdict"])
    header = ["series", "devices", "global_batch", "figure", "A", "B", "B's speed over A's", "verdict"]
    lines = [
        [
            *(row["series"], whole(row["devices"]), whole(row["global_batch"]), _UNITS[row["figure"]]),
            *(number(row["a"]), number(row["b"]), with_interval(row, "ratio", times), row["verdict"]),
        ]
        for row in rows
    ]
    summary = f"A is {arguments.a}, and B is {arguments.b}: " + ", ".join(
        f"{count:,} {name}" for name, count in verdicts.items()
    )
    print_table(header, lines)
    print(summary)
    if arguments.out:
        from scalestudy.report.page import fill

        outputs.write_csv(arguments.out / "comparison.csv", table)
        write_text(
            arguments.out / "comparison.html",
            fill("comparison.html", summary=summary, header=header, lines=lines, bad=(SLOWER, *LOST)),
        )
        print(f"Report: {(arguments.out / 'comparison.html').absolute()}")
    if verdicts.keys() & {SLOWER, *LOST}:
        return SLOWDOWN_EXIT
    if not verdicts.keys() & {FASTER, DOUBTFUL, SAME}:
        print("scalestudy: nothing could be judged; that takes a point with reliable repeats in both", file=sys.stderr)
        return UNDECIDED_EXIT
    return 0


def _open(name: str, configs: list[Path]) -> dict[str, pd.DataFrame]:
    """A report's folder or one of its files, a study's name or config, or a hardware label of the study here."""
    path = Path(name)
    if path.is_file() and path.suffix in (".yaml", ".yml"):
        return _from_cells(name, [path], {})
    if path.is_file() and path.suffix == ".h5":
        return outputs.read_tables(path, _TABLES)
    is_ours = path.is_file() and path.name in outputs.FILES
    for folder in (path.parent if is_ours else path, STORE_HERE.report_folder(name) if path.name == name else path):
        if (folder / "scaling.csv").exists():
            return _from_folder(folder)
    if path.name != name or path.is_file() or not (configs or DEFAULT_CONFIG.exists()):
        raise StudyError(
            f"{name} is no report; give a folder such as results/demo, its study.h5, a config, or a hardware label"
        )
    return _from_cells(name, configs, {"hardware": {"label": name}})


def _from_folder(folder: Path) -> dict[str, pd.DataFrame]:
    try:
        tables = {name: pd.read_csv(folder / f"{name}.csv") for name in _TABLES}
        tables["scaling"][["workload", "samples_per_second_high", "repeats"]]
    except (ValueError, KeyError) as error:
        raise StudyError(
            f"{folder} has tables that scalestudy did not write so ({error}); write its report again"
        ) from None
    return tables


def _from_cells(name: str, configs: list[Path], overrides: dict[str, object]) -> dict[str, pd.DataFrame]:
    from scalestudy.plan.state import Plan
    from scalestudy.report.gather import gather

    plan = Plan(load_study(configs, overrides | {"what_if": None}))
    if not any(stored.result for stored in plan.stored.values()):
        raise StudyError(
            f"{name} is no report under results/, and as a config or hardware label it has no finished cell"
        )
    findings = gather(plan)
    return {table: getattr(findings, table) for table in _TABLES}
