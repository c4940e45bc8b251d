"""What the jobs that are left can cost, and whether the study's budget allows that."""

from collections.abc import Iterable

from scalestudy.config.schema import Study
from scalestudy.core.errors import StudyError
from scalestudy.plan.job_settings import own_python
from scalestudy.plan.state import Plan
from scalestudy.schedulers.interface import PlannedJob
from scalestudy.schedulers.requests import request_for


def planned_jobs(plan: Plan, jobs: Iterable[tuple[str, str]]) -> list[PlannedJob]:
    """The jobs, each given as a rule and a cell; and after them those of the winners that tuning has yet to choose."""
    study, planned = plan.study, []
    for rule, name in jobs:
        entry = plan.cells[name]
        python = own_python(study, entry.cell)
        planned.append(PlannedJob(rule, entry.cell, entry.axes["experiment"], plan.request(rule, name), python))
    for stand_ins in plan.waiting:
        cell, experiment = stand_ins[0].cell, stand_ins[0].axes["experiment"]
        for rule in ("train", "evaluate") if cell.keeps_weights else ("train",):
            request = request_for(rule, study, stand_ins)
            planned.append(PlannedJob(rule, cell, experiment, request, own_python(study, cell), awaits_tuning=True))
    return planned


def device_hours(jobs: Iterable[PlannedJob]) -> float:
    """The most that the jobs can cost."""
    return sum(job.request.device_hours for job in jobs)


def check_budget(study: Study, jobs: Iterable[PlannedJob]) -> None:
    limit = study.max_device_hours
    if limit is None:
        return
    hours = device_hours(jobs)
    if hours > limit:
        raise StudyError(
            f"max_device_hours: the jobs that are left can cost {hours:,.1f} device-hours, which is over {limit:g}; "
            "run fewer cells, lower `time_limit_minutes` or `continuations`, or raise the limit"
        )
