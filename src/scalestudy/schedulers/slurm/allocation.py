"""The driver's side of an allocation that the user holds: whether the study's cells fit into it."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import cached_property

from scalestudy.config.schema import Study
from scalestudy.config.slurm_keys import NONE
from scalestudy.core.cell import Cell
from scalestudy.core.errors import StudyError
from scalestudy.core.host_lists import host_list
from scalestudy.core.words import counted
from scalestudy.launch.job import Job
from scalestudy.schedulers.interface import PlannedJob
from scalestudy.schedulers.requests import Request
from scalestudy.schedulers.slurm import client, nodes, queue
from scalestudy.schedulers.slurm.place import Place
from scalestudy.schedulers.slurm.scheduler import check_all_programs
from scalestudy.schedulers.slurm.step_starter import StepStarter
from scalestudy.schedulers.slurm.waiting import Hooks
from scalestudy.store.root import Store


class AllocationScheduler:
    def __init__(self, study: Study, store: Store) -> None:
        self._site = study.slurm
        self._store = store

    @cached_property
    def _place(self) -> Place:
        if "SLURM_JOB_ID" not in os.environ:
            raise StudyError(
                "the profile slurm/allocation runs inside an allocation; get one first, as with "
                "`salloc --nodes=2 --exclusive`, or use `--profile slurm`"
            )
        return Place.of_job(os.environ["SLURM_JOB_ID"])

    def billed(self, request: Request) -> Request:
        return request

    def bundle_minutes(self, jobs: Sequence[PlannedJob]) -> int:
        return 0

    def check(self, jobs: Sequence[PlannedJob]) -> str:
        place = self._place
        check_all_programs(jobs, has_prefix=bool(self._site.setup or self._site.container))
        if outside := {name for job in jobs for name in job.request.hosts} - set(place.nodes):
            raise StudyError(
                f"`hosts` lists {host_list(outside)}, which the allocation {place.job_id} does not have; ask for "
                "one with --nodelist, or use `--profile slurm`"
            )
        kinds = nodes.node_kinds(names=place.nodes)
        # It is written as in `8(x2),4`.
        cpus = min(map(int, re.findall(r"(?:^|,)(\d+)", os.environ.get("SLURM_JOB_CPUS_PER_NODE", ""))), default=None)
        gpus = nodes.fewest_gpus(client.ask("scontrol", "--details", "show", "job", place.job_id))
        threads_per_core = max((kind.cpus // kind.cores for kind in kinds), default=1)
        for request, job in {job.request: job for job in jobs if job.request.on_study_hardware}.items():
            if request.nodes > len(place.nodes):
                lack = f"has {counted(len(place.nodes), 'node')}"
            elif cpus and cpus // threads_per_core < request.tasks_per_node * request.cpus_per_task:
                lack = f"has {counted(cpus // threads_per_core, 'core')} on a node"
            elif self._site.gpu_flag != NONE and gpus < request.gpus_per_node:
                lack = f"has {counted(gpus, 'GPU')} on a node"
            elif not all(nodes.suits(self._site, request, kind) for kind in kinds):
                lack = "has a node without that, or without the site's `gpu_type` or `constraint`"
            else:
                continue
            raise StudyError(
                f"experiments.{job.experiment}: a cell needs {request}, and the allocation {place.job_id} {lack}; "
                "ask for a larger one, with --exclusive, or run fewer `devices`"
            )
        return ""

    def begin(
        self, jobs: Sequence[PlannedJob], rule_names: Mapping[str, str], forced: Sequence[tuple[Cell, Job]]
    ) -> None:
        place = self._place
        if queue.active_jobs(self._store):
            raise StudyError("this folder still has jobs in SLURM's queue; wait for them, or cancel them")
        client.drop_job_variables()
        if jobs and (reason := place.why_unusable()):
            raise StudyError(
                f"no step can start in the allocation {place.job_id}: {reason}. A shell from `srun --pty` holds its "
                "node's CPUs unless it was given --overlap; one from salloc does not."
            )
        for cell, job in forced:
            job.install(cell)

    def dispatcher(self, hooks: Hooks) -> StepStarter:
        return StepStarter(self._site, self._store, self._place, hooks)
