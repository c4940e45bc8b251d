"""Writes a study's tables, study.h5 and report from whatever has finished."""

from scalestudy.core.errors import DamagedFile
from scalestudy.core.files import write_text
from scalestudy.core.full_disk import naming_a_full_disk
from scalestudy.core.locks import lock
from scalestudy.launch.rebuilding import rebuild
from scalestudy.plan.config_files import name_clash, record_origin
from scalestudy.plan.state import Plan
from scalestudy.report.budget_terms import epoch_sizes
from scalestudy.report.folder import move_report, scratch_in, write_report
from scalestudy.report.gather import gather
from scalestudy.report.summary import terminal_summary
from scalestudy.results import outputs
from scalestudy.results.columns import TABLES
from scalestudy.store.root import STUDY_FILE
from scalestudy.store.stored_cell import StoredCell
from scalestudy.store.trace import check_trace


def publish(plan: Plan, driver_running: bool | None = None) -> str:
    """Return a summary for the terminal."""
    folder = plan.folder
    with naming_a_full_disk(folder), lock(folder / ".lock", "another job that is writing this report"):
        plan = checked(plan)
        warning = name_clash(plan)
        findings = gather(plan, driver_running)
        tables = {name: findings.table(name) for name in TABLES}
        with scratch_in(folder) as scratch:
            config = plan.study.model_dump_json()
            sizes = epoch_sizes(findings.datasets)
            outputs.write_study_file(scratch / STUDY_FILE, config, tables, plan.stored.values(), epoch_sizes=sizes)
            summary = terminal_summary(findings, write_report(findings, scratch, tables))
            write_text(scratch / outputs.SUMMARY, f"{summary}\n")
            outputs.write_checksums(scratch)
            outputs.write_stamp(folder, "")  # Until all files are new, none counts as current.
            move_report(scratch, folder)
        record_origin(plan)
        outputs.write_stamp(folder, plan.fingerprint)
    lines = [summary, warning, f"Report: {(folder / 'report.html').absolute()}"]
    return "\n".join(line for line in lines if line)


def checked(plan: Plan) -> Plan:
    """The plan after all of each result has been checked, and whatever is damaged has been rebuilt or set aside."""
    seen: set[str] = set()
    while True:
        unchecked = [name for name in plan.cells if name not in seen]
        seen.update(unchecked)
        damaged = [name for name in unchecked if _is_damaged(plan.stored[name])]
        for name in damaged:
            rebuild(plan.store, name, plan.cells[name].cell)
        if not damaged:
            break
        plan = plan.refreshed(plan.queue)  # A trial that is back, or gone, may change which cells there are.
    for name, stored in plan.stored.items():
        if stored.result:
            stored.write_spec(plan.cells[name].cell)
    return plan


def _is_damaged(stored: StoredCell) -> bool:
    try:
        if stored.result and stored.result.outcome["status"] != "out_of_memory":
            check_trace(stored.result.trace)
    except DamagedFile:
        return True
    return stored.damaged is not None
