"""The driver's side of SLURM: what it asks for, whether the cluster can ever give that, and what a job runs."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from scalestudy.config.schema import Study
from scalestudy.config.slurm_keys import Slurm
from scalestudy.core.cell import Cell
from scalestudy.core.errors import StudyError
from scalestudy.launch.environments import check_programs
from scalestudy.launch.job import Job
from scalestudy.schedulers.interface import PlannedJob
from scalestudy.schedulers.requests import Request
from scalestudy.schedulers.slurm import client, queue
from scalestudy.store.root import Store

# The resources of Snakemake's SLURM plugin, with the flag of sbatch that it makes of each.
_FLAG_OF_RESOURCE = {
    "nodes": "--nodes",
    "tasks": "--ntasks",
    "cpus_per_task": "--cpus-per-task",
    "mem_mb": "--mem",
    "runtime": "--time",
    "slurm_account": "--account",
    "slurm_partition": "--partition",
    "qos": "--qos",
    "constraint": "--constraint",
}


class SlurmScheduler:
    resource_names: tuple[str, ...] = (*_FLAG_OF_RESOURCE, "slurm_extra")

    def resources(self, study: Study, request: Request) -> dict[str, Any]:
        site = study.slurm
        return {
            "nodes": request.nodes,
            "tasks": request.nodes * request.tasks_per_node,
            "cpus_per_task": request.cpus_per_task,
            "mem_mb": request.memory_mb,
            "runtime": request.minutes,
            "slurm_account": site.account,
            "slurm_partition": _partition(site, request),
            "qos": site.qos,
            "constraint": site.constraint if request.on_study_hardware else None,
            "slurm_extra": shlex.join(_extra_flags(site, request)),
        }

    def check(self, study: Study, jobs: Sequence[PlannedJob]) -> str:
        site = study.slurm
        first_jobs: dict[Request, PlannedJob] = {}
        for job in jobs:
            first_jobs.setdefault(job.request, job)
        for request, job in first_jobs.items():
            if refusal := self._refusal(study, request):
                subject = "a tuned repeat" if job.awaits_tuning else job.cell.name
                raise StudyError(
                    f"experiments.{job.experiment}: SLURM can never run the {job.rule} job of {subject} on "
                    f"the nodes that are up in {_partition(site, request) or 'the default partition'}.\n"
                    f"It needs {request}: {refusal}\n"
                    "Check slurm/site.yaml against `sinfo`; then the experiment's `devices`, `time_limit_minutes` and "
                    "`memory_gb`, and `hardware.devices_per_node`."
                )
            # A program may exist only in the site's container, or after its set-up lines.
            if not (job.awaits_tuning or site.setup or site.container):
                check_programs(job.cell, job.python, job.experiment)
        return "SLURM accepts every job."

    def _refusal(self, study: Study, request: Request) -> str:
        """Why SLURM would never run the job, if so. sbatch itself accepts such a job, which then waits for good."""
        site, resources = study.slurm, self.resources(study, request)
        flags = [f"{flag}={resources[name]}" for name, flag in _FLAG_OF_RESOURCE.items() if resources[name] is not None]
        try:
            client.run("sbatch", "--test-only", *flags, *_extra_flags(site, request), "--wrap=true")
        except StudyError as error:
            return str(error)
        longest_minutes = client.longest_seconds(_partition(site, request)) / 60  # --test-only passes over this limit.
        if request.minutes > longest_minutes and not (site.qos and client.lifts_time_limit(site.qos)):
            return f"the partition's time limit is {longest_minutes:g} minutes"
        return ""

    def begin(self, store: Store, rule_names: Mapping[str, str], forced: Sequence[tuple[Cell, Job]]) -> None:
        for cell, job in forced:
            job.install(cell)  # Compute nodes may have no internet.
        queue.record_rule_names(store, rule_names)


def job_script(store: Store, command: str) -> str:
    """The shell line that a submitted job runs. It makes the job's one process the launcher of its cell."""
    return f"cd {shlex.quote(str(store.study_folder))} && exec env {client.LAUNCHER_VARIABLE}=slurm {command}"


def _partition(site: Slurm, request: Request) -> str | None:
    if request.on_study_hardware:
        return site.partition
    return site.cpu_partition or site.partition


def _extra_flags(site: Slurm, request: Request) -> list[str]:
    flags = [f"--ntasks-per-node={request.tasks_per_node}", "--open-mode=append"]
    if request.exclusive:
        flags.append("--exclusive")
    if request.gpus_per_node:  # The plugin's own `gpu` resource would multiply the tasks by the GPUs.
        gpus = f"{site.gpu_type}:{request.gpus_per_node}" if site.gpu_type else request.gpus_per_node
        flags.append(f"--gpus-per-node={gpus}")
    if request.whole_cores:
        flags.append("--threads-per-core=1")
    for text in site.sbatch_flags:
        flags += shlex.split(text)
    return flags
