"""`scalestudy audit` and `scalestudy predict`."""

import argparse
import sys

import pandas as pd

from scalestudy.analysis.batches import batch_table
from scalestudy.analysis.predictions import prediction_table, unmeasured
from scalestudy.analysis.scenarios import WhatIf
from scalestudy.analysis.syncs import sync_table
from scalestudy.analysis.workloads import workloads
from scalestudy.config.devices import load_devices, unknown_device
from scalestudy.core.errors import StudyError
from scalestudy.results.outputs import as_csv
from scalestudy.results.published import accuracies
from scalestudy.results.published.claim import Published
from scalestudy.results.published.series import oddities, scaling_of

_TABLES = ("scaling", "convergence", "predictions")
_FIRST = ("model", "devices", "samples_per_second", "low", "high")


def _what_if(arguments: argparse.Namespace, devices_per_node: int | None = None) -> WhatIf:
    known = load_devices(arguments.devices_file)
    for name in filter(None, [*arguments.device, arguments.measured_on]):
        if name.upper() not in known:
            raise StudyError(unknown_device(name, list(known)))
    keys = ("devices", "compute_speedup", "device", "measured_on", "network_speedup", "network_gbits", "batch")
    node_size = arguments.devices_per_node or devices_per_node
    return WhatIf(**{key: getattr(arguments, key) for key in keys}, devices_per_node=node_size, known_devices=known)


def _read(arguments: argparse.Namespace) -> tuple[Published, pd.DataFrame, list[str]]:
    """The tables; and their scaling table, with its axes."""
    published = Published.read(arguments.tables, arguments.decimal)
    scaling, axes = scaling_of(published.speeds, arguments.baseline_devices)
    published.remarks.extend(oddities(scaling))
    for remark in published.remarks:
        print(f"scalestudy: {remark}", file=sys.stderr)
    return published, scaling, axes


def predict(arguments: argparse.Namespace) -> None:
    if arguments.tables:
        (_, scaling, axes), network, what_if = _read(arguments), pd.DataFrame(), _what_if(arguments)
        if scaling.empty:
            raise StudyError('there are no speeds to predict from; head a column "samples_per_second"')
    else:
        from scalestudy.config.load import load_study
        from scalestudy.plan.state import Plan
        from scalestudy.report.gather import gather
        from scalestudy.study.matrix import table_axes

        study = load_study(arguments.configfile)
        findings = gather(Plan(study.model_copy(update={"what_if": None})))
        axes = [axis.name for axis in table_axes(study)]
        scaling, network = findings.scaling, findings.network
        what_if = _what_if(arguments, study.hardware.devices_per_node)
    table = prediction_table(workloads(scaling, network), axes, what_if, what_if.scenarios(also_without=False))
    if table["samples_per_second"].isna().all():
        raise StudyError(next(iter(table["note"]), "no cell has a reliable speed to predict from; run the study first"))
    for row in table[table["samples_per_second"].isna()].drop_duplicates(["series", "note"]).itertuples():
        print(f"scalestudy: {row.series} is not predicted: {row.note}", file=sys.stderr)
    # What says nothing is left out; and no more digits are printed than could mean anything.
    silent = [
        axis for axis in (*axes, "algorithm") if axis not in _FIRST and table[axis].isin(["unknown", "published"]).all()
    ]
    table = table.drop(columns=[*silent, "is_measured", "measure"])
    for column in table.select_dtypes(float):
        table[column] = table[column].map(lambda value: float(f"{value:.6g}"))
    print(as_csv(table[list(dict.fromkeys([*_FIRST, *table]))]), end="")


def audit(arguments: argparse.Namespace) -> None:
    from scalestudy.report.findings import Claim, Findings
    from scalestudy.report.folder import write_report
    from scalestudy.report.summary import terminal_summary

    out, (published, scaling, axes), what_if = arguments.out, _read(arguments), _what_if(arguments)
    if out.exists() and not out.is_dir():
        raise StudyError(f"{out} is a file; give a folder for the report")
    if (out / "study.h5").exists():
        raise StudyError(f"{out} holds a study's report, which the audit would replace; choose another folder")
    for table in arguments.tables:
        if table.resolve() in [(out / name).resolve() for name in (*(f"{name}.csv" for name in _TABLES), "scaling.md")]:
            raise StudyError(f"the audit would replace {table}; choose another folder")
    convergence = accuracies.convergence_of(published.scores, arguments.baseline_batch, arguments.parity_margin)
    nothing = pd.DataFrame()
    findings = Findings(
        name=", ".join(table.stem for table in arguments.tables),
        scaling=scaling,
        convergence=convergence,
        syncs=sync_table(scaling, nothing, axes),
        batch=batch_table(convergence, nothing, accuracies.AXES),
        network=nothing,
        predictions=unmeasured(prediction_table(workloads(scaling, nothing), axes, what_if, what_if.scenarios())),
        recommendation=nothing,
        focus_devices=max(set(what_if.devices) & set(scaling["devices"]), default=None),
        claim=Claim([table.name for table in arguments.tables], published.remarks),
    )
    write_report(findings, out, _TABLES)
    print(f"{terminal_summary(findings)}\nReport: {(out / 'report.html').absolute()}")
