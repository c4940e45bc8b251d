"""Writes a study's tables, study.h5 and report from whatever has finished."""

from scalestudy.core.locks import lock
from scalestudy.plan.state import Plan
from scalestudy.report.folder import write_report
from scalestudy.report.gather import gather
from scalestudy.report.summary import terminal_summary
from scalestudy.results import outputs


def publish(plan: Plan, driver_running: bool | None = None) -> str:
    """Return a summary for the terminal."""
    folder = plan.folder
    with lock(folder / ".lock", "another job that is writing this report"):
        findings = gather(plan, driver_running)
        tables = {name: getattr(findings, name) for name in outputs.TABLES}
        outputs.write_stamp(folder, "")  # Until all files are new, none counts as current.
        outputs.write_study_file(folder / "study.h5", plan.study.model_dump_json(), tables, plan.stored.values())
        write_report(findings, folder, tables)
        outputs.write_stamp(folder, plan.fingerprint)
    return f"{terminal_summary(findings)}\nReport: {(folder / 'report.html').absolute()}"
