"""The commands that read a study: plan, status, rerun and report."""

import sys
from collections import Counter

from scalestudy.cli.terminal import print_table
from scalestudy.core.errors import StudyError
from scalestudy.core.keys import Role
from scalestudy.core.words import counted
from scalestudy.plan import preflight as checks
from scalestudy.plan.selection import select
from scalestudy.plan.state import Plan
from scalestudy.results import outputs
from scalestudy.schedulers.slurm import client as slurm


def plan(study: Plan, profile: str | None) -> None:
    rows: list[list[object]] = []
    for name in study.to_train:
        entry, request = study.cells[name], study.request("train", name)
        cell, limit = entry.cell, f"{request.turns} x " * (request.turns > 1) + str(request.minutes)
        sizes = [
            cell.devices,
            request.nodes,
            cell.global_batch,
            f"{cell.lr:g}" * bool(cell.lr),
            limit,
            f"{request.device_hours:,.2f}",
        ]
        rows.append([name, entry.axes["experiment"], *sizes, _why(study, name)])
    if rows:
        columns = ["cell", "experiment", "devices", "nodes", "global_batch", "lr", "minutes", "device_hours", "why"]
        print_table(columns, rows)
    print(
        f"{study.study.name}: {counted(len(study.cells), 'cell')}, {len(study.cells) - len(rows):,} finished, "
        f"{len(rows):,} to train, {len(study.to_evaluate):,} to evaluate"
    )
    _print_waiting(study)
    if not (jobs := study.jobs_left):
        return
    nodes = max(study.request(*job).nodes for job in jobs)
    print(
        f"On SLURM: {counted(len(jobs) + len(study.later_requests), 'job')} of up to {counted(nodes, 'node')}, "
        f"at most {checks.device_hours(study, jobs):,.1f} device-hours",
        flush=True,
    )
    checks.check_budget(study, jobs)
    if profile != "local" and slurm.is_reachable():
        checks.check_cluster(study, jobs)
        print("SLURM accepts every job.")
    elif profile == "slurm":
        print("No SLURM answers here, so the jobs were not checked against a cluster.")
    else:
        checks.check_machine(study, jobs)


def _print_waiting(study: Plan) -> None:
    if study.waiting:
        print(f"Up to {counted(len(study.waiting), 'more cell')} will repeat the winners of the tuning trials.")


def _why(study: Plan, name: str) -> str:
    stored = study.stored[name]
    reasons = {
        str(study.queue.get(name)): name in study.queue,
        "running": stored.running,
        "rerun": stored.rerun_requested,
        "resume": bool(stored.attempts) and stored.attempts[-1].checkpoint.exists(),
        "failed": stored.failure,
        "trial": study.cells[name].role == Role.TRIAL,
    }
    return next((reason for reason, holds in reasons.items() if holds), "new")


def status(study: Plan, summary: bool) -> None:
    statuses = study.statuses()
    if not summary:
        rows: list[list[object]] = []
        for name, stored in study.stored.items():
            speed = stored.result and stored.result.outcome.get("samples_per_second")
            marked = "marked to run again" * stored.rerun_requested
            notes = [str(study.queue.get(name, "")), marked, stored.progress, stored.note(study.failure(name))]
            rows.append([name, statuses[name], f"{speed:,.1f}" if speed else "", "; ".join(n for n in notes if n)])
        print_table(["cell", "status", "samples/s", "note"], rows)
    counts = ", ".join(f"{count:,} {name}" for name, count in Counter(statuses.values()).most_common())
    print(f"{study.study.name}: {counted(len(statuses), 'cell')}, {counts}")
    _print_waiting(study)
    if (page := study.folder / "report.html").exists():
        current = outputs.stamp_of(study.folder) == study.fingerprint
        print(f"Report{'' if current else ' (out of date; `scalestudy report` renews it)'}: {page.absolute()}")


def rerun(study: Plan, selectors: list[str], cancel: bool) -> None:
    chosen = [study.stored[name] for name in select(study, selectors)]
    if cancel:
        marked = [stored for stored in chosen if stored.rerun_requested]
        if not marked:
            raise StudyError("none of those cells is marked to run again")
        for stored in marked:
            stored.cancel_rerun()
            print(f"unmarked {stored.name}")
        return
    for stored in chosen:
        if stored.result:
            stored.request_rerun()
        print(f"marked {stored.name}" if stored.result else f"{stored.name} has no result yet, and will run anyway")
    print("Run snakemake next. Each old result stays in use until a new attempt has finished.", file=sys.stderr)


def report(study: Plan) -> None:
    from scalestudy.report.publish import publish

    print(publish(study))
