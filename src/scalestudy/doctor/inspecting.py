"""Stands where a worker would, and records what that would find:

python -m scalestudy.doctor.inspecting VISIT_FOLDER OUTPUT_FOLDER [WORDS TO PUT BEFORE A COMMAND...]

Like a command's supervisor it runs outside the site's set-up lines and container, and sends its questions through them.
"""

import contextlib
import os
import re
import shutil
import string
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from scalestudy.core.errors import StudyError
from scalestudy.core.locks import has_locks, is_held
from scalestudy.core.memory import is_in_memory
from scalestudy.core.physical_cores import whole_cores
from scalestudy.doctor import gpu_listing
from scalestudy.doctor.records import (
    Agenda,
    FoundProgram,
    Gpu,
    Inspection,
    NodeFacts,
    Program,
    Scratch,
    TorchBuild,
    Visit,
)
from scalestudy.doctor.space import nearest_existing
from scalestudy.training.host_description import describe_host
from scalestudy.training.transport import interfaces

_MARK = "scalestudy-answer"  # Set-up lines and login scripts may print before it.
_LOOK_ROUND = """
cat /proc/self/status; printf '\\0'
for proof; do [ -r "$proof" ] || printf '%s\\n' "$proof"; done; printf '\\0'
cat /proc/self/environ
"""
_FIND_PROGRAM = """
cd "$1" || exit
[ -z "$2" ] || PATH=$2:$PATH
word=$3; shift 3
for setting; do export "$setting"; done
case $word in /*) folders=/ word=${word#/} ;; */*) folders=$PWD ;; *) folders=$PATH ;; esac
set -f; IFS=:
for folder in $folders; do  # `command -v` would take the shell's own commands for programs.
    [ -f "$folder/$word" ] && [ -x "$folder/$word" ] && cd "$folder" && echo "${PWD%/}/$word" && exit
done
exit 1
"""
_ASK_NVIDIA_SMI = """
command -v nvidia-smi >/dev/null || { echo "there is no nvidia-smi"; exit 1; }
nvidia-smi "$@" 2>&1
"""
# It runs in the user's Python, whatever its version. `get_arch_list` would be empty wherever the driver does not serve.
_DESCRIBE_TORCH = """
import json, torch
flags = torch._C._cuda_getArchFlags() if hasattr(torch._C, "_cuda_getArchFlags") else ""
build = dict(version=str(torch.__version__), cuda=torch.version.cuda, rocm=torch.version.hip)
print(json.dumps(dict(build, architectures=(flags or "").split())))
"""
_PYTHON_LAUNCHERS = ("torchrun", "accelerate", "deepspeed")


@dataclass(frozen=True)
class Shell:
    """A shell where the workers run."""

    prefix: Sequence[str]

    def run(self, script: str, *arguments: str) -> tuple[bool, str]:
        """Whether the script succeeded, and what it printed. Raises if the shell could not be started."""
        command = [*self.prefix, "sh", "-c", f"echo {_MARK}\n{script}", "sh", *arguments]
        try:
            done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, check=False)
        except OSError as error:
            raise StudyError(str(error)) from error
        before, has_started, printed = os.fsdecode(done.stdout).partition(f"{_MARK}\n")
        if not has_started:  # Its own last words, on the standard error, say why.
            raise StudyError(before.strip())
        return done.returncode == 0, printed


def inspect(visit: Visit, shell: Shell, is_first_of_node: bool) -> Inspection:
    agenda = Agenda.read(visit.agenda)
    _, printed = shell.run(_LOOK_ROUND, *(path.proof for path in agenda.paths if path.is_for_workers))
    status, missing, *settings = printed.split("\0")
    variables = dict(setting.split("=", 1) for setting in settings if "=" in setting)
    cpus = allowed_cpus(status) or sorted(os.sched_getaffinity(0))
    facts = _facts_of_node(visit, agenda, shell, variables, missing.splitlines()) if is_first_of_node else None
    return Inspection(node=describe_host()["node"], cpus=cpus, cores=whole_cores(cpus), facts=facts)


def allowed_cpus(status: str) -> list[int]:
    """The CPUs that a process may use, from its /proc/PID/status, which lists them as in `0-3,8`."""
    match = re.search(r"^Cpus_allowed_list:\s*(\S+)", status, re.MULTILINE)
    if match is None:
        return []
    cpus: list[int] = []
    for span in match[1].split(","):
        first, _, last = span.partition("-")
        cpus += range(int(first), int(last or first) + 1)
    return cpus


def _facts_of_node(
    visit: Visit, agenda: Agenda, shell: Shell, variables: Mapping[str, str], missing: list[str]
) -> NodeFacts:
    gpus, gpu_fault = _gpus(shell, variables) if agenda.uses_gpus else ([], "")
    return NodeFacts(
        missing=missing,
        gpus=gpus,
        gpu_fault=gpu_fault,
        programs=[find_program(program, shell, agenda.uses_gpus) for program in agenda.programs],
        interfaces=list(interfaces()),
        link_gbits=rated_gbits(),
        has_locks=has_locks(visit.folder),
        sees_lock=is_held(visit.held_lock),
        tmpdir=scratch_at(variables.get("TMPDIR") or "/tmp", {}),
        stages=[scratch_at(place, variables) for place in agenda.stages],
    )


def _gpus(shell: Shell, variables: Mapping[str, str]) -> tuple[list[Gpu], str]:
    """The GPUs that a worker may use, and why there are none if that is so."""
    for fields in gpu_listing.QUERIES:
        has_answered, printed = shell.run(_ASK_NVIDIA_SMI, f"--query-gpu={fields}", "--format=csv,noheader")
        if has_answered:
            gpus = gpu_listing.nvidia_gpus(printed, variables)
            return gpus, "" if gpus else f"CUDA_VISIBLE_DEVICES is {variables.get('CUDA_VISIBLE_DEVICES')!r}"
    return gpu_listing.amd_gpus(variables), printed.strip().partition("\n")[0]


def find_program(program: Program, shell: Shell, asks_for_torch: bool) -> FoundProgram:
    settings = [f"{name}={value}" for name, value in program.variables.items()]
    is_found, printed = shell.run(_FIND_PROGRAM, program.workdir, program.first_folder, program.word, *settings)
    if not is_found:
        return FoundProgram(path="")
    path = Path(printed.strip())
    python = path.with_name("python") if path.name in _PYTHON_LAUNCHERS else path
    build = None
    if asks_for_torch and not program.borrows and python.name.startswith("python"):
        _, printed = shell.run('env "$@"', *settings, str(python), "-c", _DESCRIBE_TORCH)
        with contextlib.suppress(ValidationError):  # It has no PyTorch.
            build = TorchBuild.model_validate_json(printed.strip().rpartition("\n")[2])
    return FoundProgram(path=str(path), torch=build)


def scratch_at(place: str, variables: Mapping[str, str]) -> Scratch:
    expanded = string.Template(place).safe_substitute(variables)
    if "$" in expanded:
        return Scratch(path=place, fault="names a variable that is not set")
    folder = nearest_existing(Path(expanded).expanduser())
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        return Scratch(path=expanded, fault=f"cannot be written ({error.strerror})")
    return Scratch(path=expanded, is_memory=is_in_memory(folder), free_bytes=shutil.disk_usage(folder).free)


def rated_gbits(sysfs: Path = Path("/sys")) -> dict[str, float]:
    rates = {}
    for path in sysfs.glob("class/net/*/speed"):
        with contextlib.suppress(OSError, ValueError):  # The kernel refuses to tell that of an interface with no link.
            rates[path.parent.name] = int(path.read_text()) / 1000
    for path in sysfs.glob("class/infiniband/*/ports/1/rate"):
        with contextlib.suppress(OSError, ValueError):
            rates[path.parents[2].name] = float(path.read_text().partition(" ")[0])  # As in `200 Gb/sec (4X HDR)`.
    return {name: rate for name, rate in rates.items() if rate > 0}


def main() -> int:
    visit_folder, output_folder, *prefix = sys.argv[1:]
    try:
        inspection = inspect(Visit(Path(visit_folder)), Shell(prefix), os.environ["LOCAL_RANK"] == "0")
    except StudyError as error:
        print(error, file=sys.stderr)
        return 1
    inspection.write(Path(output_folder) / f"rank-{os.environ['RANK']}.json")
    return 0


if __name__ == "__main__":
    sys.exit(main())
