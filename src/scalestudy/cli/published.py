"""`scalestudy audit` and `scalestudy predict`."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from scalestudy.analysis.budget import EpochSizes, Terms
from scalestudy.analysis.forecast.scenarios import WhatIf
from scalestudy.analysis.forecast.workloads import workloads
from scalestudy.cli.goal_arguments import check_price, full_run_from, full_run_without_dataset
from scalestudy.cli.remarks import tell
from scalestudy.core.errors import StudyError
from scalestudy.core.keys import UNKNOWN
from scalestudy.report import audit as audit_findings
from scalestudy.report.budget_terms import KEYS_OF_TERMS, epoch_sizes, predictions_table, terms_of
from scalestudy.report.findings import Findings
from scalestudy.report.questions import predict_or_refuse, priced_as_asked, what_if_of
from scalestudy.report.stated_mfu_table import STATED_MFUS
from scalestudy.report.stored_findings import findings_of
from scalestudy.results.columns import BUDGET, DIAGNOSIS, LAYOUTS
from scalestudy.results.outputs import as_csv
from scalestudy.results.published.claim import Published
from scalestudy.results.published.column_flags import ColumnFlag
from scalestudy.results.stored import StoredReport, holds_a_study, is_written_table
from scalestudy.store.root import STUDY_FILE

_AUDIT_TABLES = ("scaling", "convergence", "predictions", "doubts")
_TABLES_IF_ANY_ROWS = (BUDGET, DIAGNOSIS, LAYOUTS, STATED_MFUS)
_FIRST_COLUMNS = ("model", "devices", "samples_per_second", "low", "high")
_WHAT_IF_FLAGS = ("devices", "compute_speedup", "device", "measured_on", "network_speedup", "network_gbits", "batch")


def what_if_from(arguments: argparse.Namespace, devices_per_node: int | None = None) -> WhatIf:
    settings = {flag: getattr(arguments, flag) for flag in _WHAT_IF_FLAGS}
    for flag, values in settings.items():
        if isinstance(values, list):  # A flag may be given again, with the same value.
            settings[flag] = list(dict.fromkeys(values))
    settings["devices_per_node"] = arguments.devices_per_node or devices_per_node
    settings["price_per_device_hour"] = arguments.price
    return priced_as_asked(what_if_of(settings, arguments.devices_file))


def terms_from(arguments: argparse.Namespace, what_if: WhatIf, are_epochs_timed: bool = False) -> Terms | None:
    """For figures that come without a study, and so without a dataset."""
    full_run = full_run_without_dataset(arguments, are_epochs_timed)
    return Terms(full_run, what_if) if full_run else None


def _read(arguments: argparse.Namespace) -> tuple[Published, Findings]:
    """The tables, and what their speeds show. It says how they were read."""
    flags = [ColumnFlag.parse(text) for text in arguments.column]
    published = Published.read(
        arguments.tables, arguments.decimal, arguments.devices_file, flags, arguments.devices_per_node
    )
    tell("\n".join(uses.lines()) for uses in published.uses)
    findings = audit_findings.of_speeds(published, arguments.tables, arguments.baseline_devices)
    assert findings.claim is not None
    tell(findings.claim.remarks)
    return published, findings


def predict(arguments: argparse.Namespace) -> None:
    if arguments.at:
        from scalestudy.cli.predict_at import predict_at

        predict_at(arguments)
        return
    if arguments.column and all(map(_stands_for_report, arguments.tables)):
        raise StudyError("--column names a column of a table, and no table is given")
    full_run = full_run_from(arguments)
    config: dict[str, Any] = {}
    sizes: EpochSizes = {}
    if len(arguments.tables) == 1 and _stands_for_report(arguments.tables[0]):
        report = StoredReport.read(arguments.tables[0])
        findings = findings_of(report, report.config.get("experiments"))
        what_if = what_if_from(arguments, report.devices_per_node)
        config, sizes = report.config, report.epoch_sizes
    elif arguments.tables:
        _, findings = _read(arguments)
        what_if = what_if_from(arguments)
        if not findings.scaling:
            raise StudyError('there are no speeds to predict from; head a column "samples_per_second"')
    else:
        from scalestudy.config.load import load_study
        from scalestudy.plan.state import Plan
        from scalestudy.report.gather import gather

        study = load_study(arguments.configfile)
        findings = gather(Plan(study.model_copy(update={"what_if": None, "goal": None})))
        what_if = what_if_from(arguments, study.hardware.devices_per_node)
        config, sizes = study.model_dump(include=KEYS_OF_TERMS), epoch_sizes(findings.datasets)
    terms = terms_of(config, what_if, sizes, full_run)
    check_price(arguments, has_goal=terms is not None)
    predicted = predict_or_refuse(workloads(findings.scaling, findings.network, findings.layouts), what_if)
    refused = (prediction for prediction in predicted if not prediction.speed.is_known)
    tell(f"{prediction.setup.series} is not predicted: {prediction.note}" for prediction in refused)
    table = predictions_table(predicted, findings, terms, needs_bill=full_run is not None)
    print(as_csv(_for_the_terminal(table, [axis.header for axis in findings.axes])), end="")


def _stands_for_report(path: Path) -> bool:
    """An import's table would lose its unit and its accumulation, if it were read as anyone's."""
    is_of_import = path.name == "scaling.csv" and (path.parent / STUDY_FILE).exists() and not holds_a_study(path.parent)
    return path.is_dir() or path.name == STUDY_FILE or is_of_import


def _for_the_terminal(table: pd.DataFrame, axes: list[str]) -> pd.DataFrame:
    """Without the columns that say nothing, and with no more digits than could mean anything."""
    optional = [name for name in (*axes, "algorithm") if name not in _FIRST_COLUMNS]
    silent = [name for name in optional if table[name].isin([UNKNOWN, "published"]).all()]
    table = table.drop(columns=[*silent, "measure"])
    for column in table.select_dtypes(float):
        table[column] = table[column].map(lambda value: float(f"{value:.6g}"))
    return table[list(dict.fromkeys([*_FIRST_COLUMNS, *table]))]


def audit(arguments: argparse.Namespace) -> None:
    from scalestudy.report.folder import write_report
    from scalestudy.report.summary import terminal_summary

    published, findings = _read(arguments)
    what_if = what_if_from(arguments)
    are_epochs_timed = any(point.setup.unit.name == "epochs" for point in findings.scaling)
    findings = replace(findings, terms=terms_from(arguments, what_if, are_epochs_timed))
    _check_out(arguments.out, arguments.tables, _AUDIT_TABLES)
    findings = audit_findings.completed(findings, published, what_if, arguments.baseline_batch, arguments.parity_margin)
    with_rows = [table.name for table in _TABLES_IF_ANY_ROWS if getattr(findings, table.name)]
    _check_out(arguments.out, arguments.tables, with_rows)
    _remove_earlier_tables(arguments.out, arguments.tables)
    screen = write_report(
        findings, arguments.out, {name: findings.table(name) for name in (*_AUDIT_TABLES, *with_rows)}
    )
    print(f"{terminal_summary(findings, screen)}\nReport: {(arguments.out / 'report.html').absolute()}")


def _remove_earlier_tables(out: Path, inputs: list[Path]) -> None:
    """An earlier audit's budget, diagnosis, layouts or MFUs would pass for this one's."""
    for table in _TABLES_IF_ANY_ROWS:
        path = out / f"{table.name}.csv"
        if is_written_table(path, table) and not any(map(path.samefile, inputs)):
            path.unlink()


def _check_out(out: Path, tables: list[Path], names: Sequence[str]) -> None:
    if out.exists() and not out.is_dir():
        raise StudyError(f"{out} is a file; give a folder for the report")
    if (out / STUDY_FILE).exists():
        raise StudyError(
            f"{out} holds a study's report or an import's, which the audit would replace; choose another folder"
        )
    written = {(out / name).resolve() for name in (*(f"{name}.csv" for name in names), "scaling.md")}
    for table in tables:
        if table.resolve() in written:
            raise StudyError(f"the audit would replace {table}; choose another folder")
