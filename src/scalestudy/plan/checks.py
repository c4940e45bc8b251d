"""Whether the jobs that are left may run, and can."""

from collections.abc import Iterable

from scalestudy.errors import StudyError
from scalestudy.launch.environments import site_interpreter
from scalestudy.launch.machine import Machine
from scalestudy.plan.state import Plan

Jobs = Iterable[tuple[str, str]]  # A rule and a cell, for each job.


def device_hours(plan: Plan, jobs: Jobs) -> float:
    return sum(plan.request(rule, name).device_hours for rule, name in jobs)


def check_budget(plan: Plan, jobs: Jobs) -> None:
    limit = plan.study.max_device_hours
    if limit is not None and (hours := device_hours(plan, jobs)) > limit:
        raise StudyError(
            f"max_device_hours: the jobs that are left can cost {hours:,.1f} device-hours, which is over {limit:,g}; "
            "run fewer cells, lower `time_limit_minutes` or `continuations`, or raise the limit"
        )


def check_machine(plan: Plan, jobs: Jobs) -> None:
    """Finished cells are not checked. They may come from a larger machine."""
    machine = Machine.detect(plan.study.hardware.device)
    for rule, name in jobs:
        entry = plan.cells[name]
        if rule == "train":
            key = f"experiments.{entry.axes['experiment']}.devices"
            machine.check(entry.cell, plan.study.hardware.oversubscribe, key)
        _check_python(plan, name)


def check_cluster(plan: Plan, jobs: Jobs) -> None:
    site = plan.study.slurm
    for request, (rule, name) in {plan.request(*job): job for job in reversed(list(jobs))}.items():
        if refusal := request.refusal(site):
            raise StudyError(
                f"experiments.{plan.cells[name].axes['experiment']}: SLURM can never run the {rule} job of {name} on "
                f"the nodes that are up in {request.partition(site) or 'the default partition'}.\n"
                f"It needs {request}: {refusal}\n"
                "Check slurm/site.yaml against `sinfo`; then the experiment's `devices`, `time_limit_minutes` and "
                "`memory_gb`, and `hardware.devices_per_node`."
            )
        if not (site.setup or site.container):
            _check_python(plan, name)


def _check_python(plan: Plan, name: str) -> None:
    if python := plan.job(name).python:
        site_interpreter(plan.cells[name].cell.engine, python)
