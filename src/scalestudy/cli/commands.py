"""The commands that read a study: plan, status, rerun and report."""

import argparse
import sys
from collections import Counter

from scalestudy.cli.terminal import print_table
from scalestudy.core.errors import StudyError
from scalestudy.core.keys import Role
from scalestudy.core.words import counted
from scalestudy.plan import preflight
from scalestudy.plan.config_files import load_plan, name_clash
from scalestudy.plan.selection import select
from scalestudy.plan.state import Plan
from scalestudy.results import outputs
from scalestudy.results.estimate import SAMPLES
from scalestudy.schedulers.choice import scheduler_to_check_against

_PLAN_COLUMNS = ["cell", "experiment", "devices", "nodes", "global_batch", "lr", "minutes", "device_hours", "why"]


def show_plan(arguments: argparse.Namespace) -> None:
    plan = load_plan(arguments.configfile)
    if plan.to_train:
        print_table(_PLAN_COLUMNS, [_plan_row(plan, name) for name in plan.to_train])
    print(
        f"{plan.study.name}: {counted(len(plan.cells), 'cell')}, {len(plan.cells) - len(plan.to_train):,} finished, "
        f"{len(plan.to_train):,} to train, {len(plan.to_evaluate):,} to evaluate"
    )
    _print_waiting(plan)
    if warning := name_clash(plan):
        print(warning)
    if not plan.jobs_left:
        return
    jobs = preflight.planned_jobs(plan, plan.jobs_left)
    nodes = max(job.request.nodes for job in jobs)
    print(
        f"On SLURM: {counted(len(jobs), 'job')} of up to {counted(nodes, 'node')}, "
        f"at most {preflight.device_hours(jobs):,.1f} device-hours",
        flush=True,
    )
    preflight.check_budget(plan.study, jobs)
    scheduler = scheduler_to_check_against(arguments.profile)
    if scheduler is None:
        print("No SLURM answers here, so the jobs were not checked against a cluster.")
    elif verdict := scheduler.check(plan.study, jobs):
        print(verdict)


def _plan_row(plan: Plan, name: str) -> list[object]:
    entry, request = plan.cells[name], plan.request("train", name)
    cell = entry.cell
    learning_rate = f"{cell.lr:g}" if cell.lr else ""
    minutes = f"{1 + request.requeues} x {request.minutes}" if request.requeues else request.minutes
    sizes = [cell.devices, request.nodes, cell.global_batch, learning_rate, minutes, f"{request.device_hours:,.2f}"]
    return [name, entry.axes["experiment"], *sizes, _why_it_trains(plan, name)]


def _why_it_trains(plan: Plan, name: str) -> str:
    stored = plan.stored[name]
    if name in plan.queue:
        return str(plan.queue[name])
    if stored.running:
        return "running"
    if stored.rerun_requested:
        return "rerun"
    if stored.attempts and stored.attempts[-1].checkpoint.exists():
        return "resume"
    if stored.failure:
        return "failed"
    return "trial" if plan.cells[name].role == Role.TRIAL else "new"


def _print_waiting(plan: Plan) -> None:
    if plan.waiting:
        print(f"Up to {counted(len(plan.waiting), 'more cell')} will repeat the winners of the tuning trials.")


def status(arguments: argparse.Namespace) -> None:
    plan = load_plan(arguments.configfile)
    statuses = plan.statuses()
    if not arguments.summary:
        rows = [_status_row(plan, name, statuses[name]) for name in plan.cells]
        print_table(["cell", "status", "samples/s", "note"], rows)
    counts = ", ".join(f"{count:,} {name}" for name, count in Counter(statuses.values()).most_common())
    print(f"{plan.study.name}: {counted(len(statuses), 'cell')}, {counts}")
    _print_waiting(plan)
    page = plan.folder / "report.html"
    if not page.exists():
        return
    if warning := name_clash(plan):
        print(warning)
        print(f"Report (of the other config, until a run or `scalestudy report` replaces it): {page.absolute()}")
    elif outputs.stamp_of(plan.folder) != plan.fingerprint:
        print(f"Report (out of date; `scalestudy report` renews it): {page.absolute()}")
    else:
        print(f"Report: {page.absolute()}")


def _status_row(plan: Plan, name: str, status: str) -> list[object]:
    stored = plan.stored[name]
    notes = []
    if name in plan.queue:
        notes.append(str(plan.queue[name]))
    if stored.rerun_requested:
        notes.append("marked to run again")
    notes += [stored.progress, stored.note(plan.failure(name))]
    return [name, status, _speed(plan, name), "; ".join(note for note in notes if note)]


def _speed(plan: Plan, name: str) -> str:
    """A cell's speed. Its column is headed samples a second, so any other unit is named."""
    result = plan.stored[name].result
    speed = result.outcome.get("samples_per_second") if result else None
    if not speed:
        return ""
    unit = plan.study.experiments[plan.cells[name].series.experiment].unit
    return f"{speed:,.1f}" if unit == SAMPLES.name else f"{speed:,.1f} {unit}"


def rerun(arguments: argparse.Namespace) -> None:
    plan = load_plan(arguments.configfile)
    chosen = [plan.stored[name] for name in select(plan, arguments.cells)]
    if arguments.cancel:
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
            print(f"marked {stored.name}")
        else:
            print(f"{stored.name} has no result yet, and will run anyway")
    print("Run snakemake next. Each old result stays in use until a new attempt has finished.", file=sys.stderr)


def report(arguments: argparse.Namespace) -> None:
    from scalestudy.report.publish import publish

    print(publish(load_plan(arguments.configfile)))
