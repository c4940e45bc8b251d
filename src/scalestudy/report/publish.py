"""Writes a study's tables, study.h5 and report from whatever has finished."""

from scalestudy.core.locks import lock
from scalestudy.plan.config_files import name_clash, record_origin
from scalestudy.plan.state import Plan
from scalestudy.report.folder import write_report
from scalestudy.report.gather import gather
from scalestudy.report.summary import terminal_summary
from scalestudy.results import outputs
from scalestudy.results.columns import TABLES


def publish(plan: Plan, driver_running: bool | None = None) -> str:
    """Return a summary for the terminal."""
    folder = plan.folder
    with lock(folder / ".lock", "another job that is writing this report"):
        warning = name_clash(plan)
        findings = gather(plan, driver_running)
        tables = {name: findings.table(name) for name in TABLES}
        outputs.write_stamp(folder, "")  # Until all files are new, none counts as current.
        outputs.write_study_file(
            folder / outputs.STUDY_FILE, plan.study.model_dump_json(), tables, plan.stored.values()
        )
        write_report(findings, folder, tables)
        record_origin(plan)
        outputs.write_stamp(folder, plan.fingerprint)
    lines = [terminal_summary(findings), warning, f"Report: {(folder / 'report.html').absolute()}"]
    return "\n".join(line for line in lines if line)
