"""The commands that read a study: plan, status, rerun and report."""

import argparse
import sys
from collections import Counter
from dataclasses import replace
from functools import cache

from scalestudy.cli.terminal import print_table
from scalestudy.config.experiments import LAYOUT_AXES, finds_layout
from scalestudy.core.errors import StudyError
from scalestudy.core.host_lists import host_list
from scalestudy.core.keys import Role
from scalestudy.core.words import counted
from scalestudy.plan import preflight
from scalestudy.plan.config_files import frozen_plan, load_plan, name_clash
from scalestudy.plan.selection import select
from scalestudy.plan.state import Plan
from scalestudy.results import outputs
from scalestudy.results.speed import SAMPLES
from scalestudy.schedulers.choice import scheduler_to_check_against
from scalestudy.schedulers.slurm.bundles import bundled
from scalestudy.store import checkpoint
from scalestudy.store.root import STORE_HERE

_PLAN_COLUMNS = ["cell", "experiment", "devices", "nodes", "global_batch", "lr", "minutes", "device_hours", "why"]


def show_plan(arguments: argparse.Namespace) -> None:
    plan = load_plan(arguments.configfile)
    jobs = preflight.planned_jobs(plan, plan.jobs_left)
    has_jobs = bool(plan.jobs_left and jobs)
    scheduler = scheduler_to_check_against(arguments.profile, plan.study, plan.store) if has_jobs else None
    billed = cache(scheduler.billed) if scheduler else preflight.as_asked
    if plan.to_train:
        print_table(_PLAN_COLUMNS, [_plan_row(plan, name, billed) for name in plan.to_train])
    to_read = f", {len(plan.to_read):,} to read again from stored output" if plan.to_read else ""
    print(
        f"{plan.study.name}: {counted(len(plan.cells), 'cell')}, {len(plan.cells) - len(plan.to_train):,} finished, "
        f"{len(plan.to_train) - len(plan.to_read):,} to train, {len(plan.to_evaluate):,} to evaluate{to_read}"
    )
    _print_damage(plan)
    _print_waiting(plan, billed)
    if warning := name_clash(plan):
        print(warning)
    if not has_jobs:
        return
    bundles = bundled(jobs, scheduler.bundle_minutes(jobs) if scheduler else plan.study.slurm.bundle_minutes)
    nodes = max(job.request.nodes for job in jobs)
    print(
        f"On SLURM: {counted(len(bundles), 'job')} of up to {counted(nodes, 'node')}, "
        f"at most {preflight.device_hours(jobs, billed):,.1f} device-hours",
        flush=True,
    )
    preflight.check_budget(plan.study, jobs, billed)
    if scheduler is None:
        print("No SLURM answers here, so the jobs were not checked against a cluster.")
    elif verdict := scheduler.check(jobs):
        print(verdict)


def _plan_row(plan: Plan, name: str, billed: preflight.Billed) -> list[object]:
    entry, request = plan.cells[name], billed(plan.request("train", name))
    cell = entry.cell
    learning_rate = f"{cell.lr:g}" if cell.lr else ""
    if name in plan.to_read:
        request = replace(request, nodes=0, minutes=0, requeues=0)
    minutes = f"{1 + request.requeues} x {request.minutes}" if request.requeues else request.minutes
    sizes = [cell.devices, request.nodes, cell.global_batch, learning_rate, minutes, f"{request.device_hours:,.2f}"]
    return [name, entry.axes["experiment"], *sizes, _why_it_trains(plan, name)]


def _why_it_trains(plan: Plan, name: str) -> str:
    stored = plan.stored[name]
    if name in plan.to_read:
        return "read again"
    if name in plan.queue:
        return str(plan.queue[name])
    if stored.running:
        return "running"
    if stored.rerun_requested or stored.awaits_new_run:
        return "rerun"
    if stored.damaged:
        return "damaged"
    if stored.attempts and checkpoint.looks_whole(stored.attempts[-1].checkpoint):
        return "resume"
    if stored.failure:
        return "failed"
    role = plan.cells[name].role
    if role == Role.VISIT:
        return _purpose(plan, name)
    return "new" if role == Role.REPEAT else role.value


def _print_damage(plan: Plan) -> None:
    for name, stored in plan.stored.items():
        if stored.damaged:
            fate = "rebuilds it without training" if name in plan.to_read else "trains the cell again"
            print(f"{name}: {stored.damage}; the next run {fate}")
        elif stored.damage:
            print(f"{name}: {stored.damage}")


def _print_waiting(plan: Plan, billed: preflight.Billed = preflight.as_asked) -> None:
    for trials, is_of_tuning in (("the tuning trials", True), ("`layout: auto`", False)):
        if count := sum(bool(stand_ins[0].searches) == is_of_tuning for stand_ins in plan.waiting):
            print(f"Up to {counted(count, 'more cell')} will repeat the winners of {trials}.")
    additions = (
        ("batch: max", "trial", plan.sizing.possible_trials),
        ("The batch that it finds", "cell", plan.sizing.possible_cells),
        ("Beside those, layout: auto", "cell", plan.layouts.possible_cells),
        ("tune.extend", "trial", plan.tuning.possible_trials),
        ("precision_goal", "repeat", plan.precision.possible_repeats),
    )
    for key, noun, stand_ins in additions:
        if stand_ins:
            hours = preflight.device_hours(preflight.possible_jobs(plan.study, stand_ins), billed)
            print(f"{key} can add up to {counted(len(stand_ins), noun)}: at most {hours:,.1f} device-hours on SLURM.")


def status(arguments: argparse.Namespace) -> None:
    if arguments.watch:
        from scalestudy.cli.watch import watch

        is_the_driver_s_study = watch(STORE_HERE) and not arguments.configfile
        print_ending(frozen_plan(STORE_HERE) if is_the_driver_s_study else load_plan(arguments.configfile))
        return
    plan = load_plan(arguments.configfile)
    if not arguments.summary:
        statuses = plan.statuses()
        has_other_units = any(_unit(plan, name) != SAMPLES.name for name in plan.cells)
        rows = [_status_row(plan, name, statuses[name], has_other_units) for name in plan.cells]
        print_table(["cell", "status", "speed" if has_other_units else "samples/s", "note"], rows)
    _print_summary(plan)


def print_ending(plan: Plan) -> None:
    """How a run ends: with its report's verdict and table; or with the counts, if it has no report of these cells."""
    summary = plan.folder / outputs.SUMMARY
    if not (summary.exists() and outputs.is_current(plan.folder, plan.fingerprint)) or name_clash(plan):
        _print_summary(plan)
        return
    _print_damage(plan)
    print(f"{summary.read_text(encoding='utf-8')}Report: {(plan.folder / 'report.html').absolute()}")


def _print_summary(plan: Plan) -> None:
    statuses = plan.statuses()
    counts = ", ".join(f"{count:,} {name}" for name, count in Counter(statuses.values()).most_common())
    print(f"{plan.study.name}: {counted(len(statuses), 'cell')}, {counts}")
    _print_damage(plan)
    _print_waiting(plan)
    page = plan.folder / "report.html"
    if not page.exists():
        return
    if warning := name_clash(plan):
        print(warning)
        print(f"Report (of the other config, until a run or `scalestudy report` replaces it): {page.absolute()}")
    elif not outputs.is_current(plan.folder, plan.fingerprint):
        print(f"Report (out of date; `scalestudy report` renews it): {page.absolute()}")
    else:
        print(f"Report: {page.absolute()}")


def _status_row(plan: Plan, name: str, status: str, names_its_unit: bool) -> list[object]:
    stored = plan.stored[name]
    notes = []
    if name in plan.queue:
        notes.append(str(plan.queue[name]))
    if stored.rerun_requested:
        notes.append("marked to run again")
    notes.append(_purpose(plan, name))
    if name in plan.to_read and not stored.damaged:
        notes.append("its stored output will be read again")
    notes += [stored.progress, stored.note(plan.failure(name))]
    return [name, status, _speed(plan, name, names_its_unit), "; ".join(note for note in notes if note)]


def _purpose(plan: Plan, name: str) -> str:
    """Words for a cell that a search has asked for. Its name tells little of its layout."""
    entry = plan.cells[name]
    if entry.role == Role.SIZING:
        return "a trial of `batch: max`"
    if entry.role == Role.VISIT:
        return f"visits {host_list(entry.cell.hosts)}"
    if not finds_layout(plan.study.experiments[entry.series.experiment]):
        return ""
    part = {Role.LAYOUT: "a probe or a trial", Role.RUNNER_UP: "the runner-up", Role.REPEAT: "the winner"}[entry.role]
    layout = (f"{axis}={entry.axes[axis]}" for axis in LAYOUT_AXES if axis != "sync")
    return f"{part} of `layout: auto`, with {' '.join(layout)}"


def _unit(plan: Plan, name: str) -> str:
    result = plan.stored[name].result
    if _tokens_per_sample(plan, name):
        return "tokens"
    of_experiment = plan.study.experiments[plan.cells[name].series.experiment].unit
    return str(result.outcome.get("unit", of_experiment)) if result else of_experiment


def _tokens_per_sample(plan: Plan, name: str) -> int:
    """A built-in language model stores its speed in sequences. 0 for any other cell."""
    cell = plan.cells[name].cell
    return cell.sequence_length if cell.trains_language_model else 0


def _speed(plan: Plan, name: str, names_its_unit: bool) -> str:
    result = plan.stored[name].result
    speed = result.outcome.get("samples_per_second") if result else None
    if not speed or plan.cells[name].role == Role.SIZING:
        return ""
    speed *= _tokens_per_sample(plan, name) or 1
    return f"{speed:,.1f} {_unit(plan, name)}/s" if names_its_unit else f"{speed:,.1f}"


def rerun(arguments: argparse.Namespace) -> None:
    plan = load_plan(arguments.configfile)
    chosen = [plan.stored[name] for name in select(plan, arguments.cells)]
    if arguments.cancel:
        marked = [stored for stored in chosen if stored.rerun_requested or stored.awaits_new_run]
        if not marked:
            raise StudyError("none of those cells is marked to run again")
        for stored in marked:
            stored.cancel_rerun()
            print(f"unmarked {stored.name}")
        return
    for stored in chosen:
        if stored.result or stored.name in plan.to_read:
            stored.request_rerun()
            print(f"marked {stored.name}")
        else:
            print(f"{stored.name} has no result yet, and will run anyway")
    print("Run the study next. Each old result stays in use until a new attempt has finished.", file=sys.stderr)


def report(arguments: argparse.Namespace) -> None:
    from scalestudy.report.publish import publish

    print(publish(load_plan(arguments.configfile)))
