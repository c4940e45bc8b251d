"""Whether the jobs that are left may run, and can."""

import shutil
from collections.abc import Iterable

from scalestudy.core.errors import StudyError
from scalestudy.launch.environments import site_interpreter
from scalestudy.plan.state import Plan
from scalestudy.schedulers.machine import Machine

Jobs = Iterable[tuple[str, str]]  # A rule and a cell, for each job.


def device_hours(plan: Plan, jobs: Jobs) -> float:
    """With the repeats of the winners that tuning has yet to choose."""
    return sum(request.device_hours for request in [*(plan.request(*job) for job in jobs), *plan.later_requests])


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
    entries = list(plan.waiting)
    for rule, name in jobs:
        entries += [plan.cells[name]] * (rule == "train")
        _check_python(plan, name)
    for entry in entries:
        key = f"experiments.{entry.axes['experiment']}.{'real_' * bool(entry.cell.simulated_devices)}devices"
        machine.check(entry.cell, plan.study.hardware.oversubscribe, key)


def check_cluster(plan: Plan, jobs: Jobs) -> None:
    site = plan.study.slurm
    requests = {plan.request_of("train", entry): ("train", "a tuned repeat", entry) for entry in plan.waiting}
    for rule, name in reversed(list(jobs)):
        requests[plan.request(rule, name)] = rule, name, plan.cells[name]
    for request, (rule, name, entry) in requests.items():
        if refusal := request.refusal(site):
            raise StudyError(
                f"experiments.{entry.axes['experiment']}: SLURM can never run the {rule} job of {name} on "
                f"the nodes that are up in {request.partition(site) or 'the default partition'}.\n"
                f"It needs {request}: {refusal}\n"
                "Check slurm/site.yaml against `sinfo`; then the experiment's `devices`, `time_limit_minutes` and "
                "`memory_gb`, and `hardware.devices_per_node`."
            )
        if name in plan.cells and not (site.setup or site.container):
            _check_python(plan, name)


def _check_python(plan: Plan, name: str) -> None:
    entry = plan.cells[name]
    if python := plan.own_python(entry.cell):
        site_interpreter(entry.cell.framework, python)
    for program in entry.cell.command[:1] if not entry.cell.framework else ():
        if "{" not in program and not shutil.which(program):
            raise StudyError(
                f"experiments.{entry.axes['experiment']}.command: {program} is not on the PATH, or cannot be run; "
                "activate its environment first, or give its path"
            )
