"""The keys of `slurm/site.yaml`, which a study's `slurm` section overrides."""

import shlex
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from scalestudy.config.declaring import ConfigSection, key
from scalestudy.config.values import Lines, Text, Word, as_list

# The flags of sbatch that scalestudy sets, with what to do in their place.
_RESERVED_FLAGS = {
    "account partition qos constraint exclusive": "use the key of that name",
    "time": "use an experiment's time_limit_minutes",
    "mem mem-per-cpu mem-per-gpu": "use an experiment's memory_gb",
    "nodes ntasks ntasks-per-node ntasks-per-gpu cpus-per-task cpus-per-gpu": "use `devices` and `hardware`",
    "gres gpus gpus-per-node gpus-per-task": "use `devices` and `gpu_type`",
    "job-name comment output error export chdir parsable clusters array no-requeue wrap": "remove it",
}


def _shell_words(text: str) -> str:
    shlex.split(text)  # Raises if a quotation mark is not closed.
    return text


def _sbatch_flags(text: str) -> str:
    for word in shlex.split(text):
        if not word.startswith("--"):
            raise ValueError(f'"{word}" is not a long flag; write each as --name or --name=value')
        name = word[2:].partition("=")[0]
        for flags, advice in _RESERVED_FLAGS.items():
            if name in flags.split():
                raise ValueError(f"--{name} is set by scalestudy; {advice}")
    return text


class Slurm(ConfigSection):
    """A site's settings. Only `gpu_type` and `constraint` choose hardware, so only they are in a cell's name."""

    account: Word | None = key(None, description="The account that jobs are billed to.")
    partition: Word | None = key(None, description="The partition that cells run in.")
    cpu_partition: Word | None = key(
        None,
        default_text="`partition`",
        description="The partition for packing data, if `partition` takes only jobs with a GPU.",
    )
    qos: Word | None = key(None, description="The quality of service of every job.")
    constraint: Word | None = key(
        None, description="Node features, as for `sbatch --constraint`. Part of every cell's name."
    )
    gpu_type: Word | None = key(
        None, description="The `v100` of `--gpus-per-node=v100:8`. Part of the name of every cell on GPUs."
    )
    exclusive: bool | None = key(
        None,
        default_text="true, except for convergence",
        description="Whether a cell takes whole nodes. Other jobs on a node bend its timings.",
    )
    interface: Word | None = key(
        None,
        default_text="MPI's choice, or the route between the nodes",
        description="The network interface between the nodes, such as `ib0`. If you change it, change "
        "`hardware.label` too, or the old results stay in use.",
    )
    mpi: Word = key("pmi2", description="The value of `srun --mpi`. Your own Python with Open MPI needs `pmix`.")
    sbatch_flags: Annotated[list[Annotated[Text, AfterValidator(_sbatch_flags)]], BeforeValidator(as_list)] = key(
        [], description="More long flags for sbatch, as in `[--mail-type=FAIL, --exclude=node7]`."
    )
    setup: Lines = key([], description="Shell lines that run before each worker, on its node.")
    container: Annotated[Text, AfterValidator(_shell_words)] | None = key(
        None,
        description="Put before each worker's command, as in `apptainer exec --nv image.sif`. It must see the study "
        "folder and the installed scalestudy under the same paths.",
    )
