"""`scalestudy import`."""

import argparse
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from scalestudy.cli.published import terms_from, what_if_from
from scalestudy.cli.remarks import tell
from scalestudy.config.convergence_keys import Target
from scalestudy.core.errors import StudyError
from scalestudy.report.imported import findings_of_imported, write_imported
from scalestudy.report.summary import terminal_summary
from scalestudy.results.imported.collection import Collection
from scalestudy.results.imported.listing import Listing, check_metrics, listing_of_paths
from scalestudy.results.imported.runs import Judging
from scalestudy.results.imported.runs_table import listing_of_tables
from scalestudy.results.outputs import FILES
from scalestudy.results.stored import holds_a_study

# Each of these flags gives the column of its name, for the runs that do not have it.
_COLUMN_FLAGS = (
    *("metrics", "metrics_scope", "accuracy_unit", "unit", "untimed_steps", "log_rank", "model", "scaling"),
    *("batch_per_device", "global_batch", "accumulation", "sequence_length", "tensor_parallel", "devices_per_node"),
)


def run(arguments: argparse.Namespace) -> None:
    what_if, out = what_if_from(arguments), arguments.out
    terms = terms_from(arguments, what_if)
    listing = _listing(arguments)
    _check_out(out, [*arguments.paths, *(listed.path for listed in listing.runs)])
    collection = Collection.read(listing)
    tell(f"{name} cannot be read: {cause}" for name, cause in collection.unread)
    tell(f"{name} is left out: {cause}" for name, cause in collection.copies)
    if not collection.runs:
        raise StudyError("no run could be read, so there is no report")
    judging = Judging(Target(**arguments.target) if arguments.target else None, arguments.parity_margin)
    findings = findings_of_imported(out.resolve().name, collection, arguments.baseline_devices, judging, what_if)
    findings = replace(findings, terms=terms)
    assert findings.imported is not None
    tell(findings.imported.remarks)
    write_imported(findings, out, what_if.devices_per_node)
    print(f"{terminal_summary(findings)}\nReport: {(out / 'report.html').absolute()}")


def _listing(arguments: argparse.Namespace) -> Listing:
    check_metrics(arguments.metrics)
    flags = {flag: getattr(arguments, flag) for flag in _COLUMN_FLAGS} | {"device": arguments.measured_on}
    defaults = {name: value for name, value in flags.items() if value}
    if arguments.devices_from is None:
        return listing_of_tables(arguments.paths, defaults, arguments.decimal)
    return listing_of_paths(arguments.paths, arguments.devices_from, defaults)


def _check_out(out: Path, inputs: Iterable[Path]) -> None:
    if out.exists() and not out.is_dir():
        raise StudyError(f"{out} is a file; give a folder for the report")
    if holds_a_study(out):
        raise StudyError(f"{out} holds a study's report, which the import would replace; choose another folder")
    if any(folder.match("results/cells") for folder in (out.resolve(), *out.resolve().parents)):
        raise StudyError(f"{out} is among a study's cells, where nothing is imported; choose another folder")
    written = {(out / name).resolve() for name in FILES}
    for path in inputs:
        if path.resolve() in written:
            raise StudyError(f"the import would replace {path}; choose another folder")
