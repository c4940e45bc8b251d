"""Runs SLURM's commands, and reads their answers."""

import logging
import os
import re
import subprocess
import time

from scalestudy.core.errors import StudyError
from scalestudy.schedulers.slurm import refusals

log = logging.getLogger(__name__)

PATIENCE_SECONDS = (5, 10, 20, 40, 60)  # The pauses between the tries of a question.
# Variables of a user's that would hide jobs and partitions, or have sbatch wait for its job.
_OWN_OPTIONS = ("SQUEUE_", "SINFO_", "SCANCEL_", "SBATCH_WAIT")
_FOR_FINDING_THE_CLUSTER = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT")
LAUNCHER_VARIABLE = "SCALESTUDY_LAUNCHER"  # "slurm" in the jobs that the driver submits.


def run(*command: str, cluster: str | None = None, given: str = "") -> str:
    """Return what the command prints. `cluster` names one of a site's several, and `given` is the command's input."""
    program, *arguments = command
    if cluster:
        arguments.insert(0, f"--clusters={cluster}")
    variables = {key: value for key, value in os.environ.items() if not key.startswith(_OWN_OPTIONS)}
    try:
        done = subprocess.run(
            [program, *arguments], env=variables, input=given, capture_output=True, text=True, timeout=120
        )
    except FileNotFoundError:
        raise StudyError(f"{program} is not on the PATH; run this on a cluster's submit host") from None
    except subprocess.TimeoutExpired:
        raise StudyError(f"{program} gave no answer in two minutes; check that SLURM is up") from None
    if done.returncode < 0:
        raise StudyError(f"{program} gave no answer, as a signal ended it")
    if done.returncode:  # A site's own filter may give its reason on either stream.
        said = (done.stderr.strip() or done.stdout.strip()).splitlines()
        raise StudyError("; ".join(line.strip() for line in said if line.strip()) or f"{program} failed")
    return re.sub(r"(?m)^CLUSTER: .*\n", "", done.stdout)  # Some releases print this despite --noheader.


def ask(*command: str, cluster: str | None = None, given: str = "") -> str:
    """Run a command that changes nothing, and run it again while the controller is busy or away."""
    for seconds in PATIENCE_SECONDS:
        try:
            return run(*command, cluster=cluster, given=given)
        except StudyError as error:
            if not refusals.is_outage(error):
                raise
            log.warning("SLURM does not answer, and is asked again in %d s: %s", seconds, error)
        time.sleep(seconds)
    return run(*command, cluster=cluster, given=given)


def is_reachable() -> bool:
    try:
        return " is UP" in run("scontrol", "ping")
    except StudyError:
        return False


def submitted_job_id() -> str | None:
    """The id of the job that this process runs in, if the driver submitted it."""
    return os.environ["SLURM_JOB_ID"] if os.environ.get(LAUNCHER_VARIABLE) == "slurm" else None


def drop_job_variables(*keep: str) -> None:
    """srun and sbatch take a job's variables for options, which then conflict with those that they are given."""
    for key in os.environ.keys() - {*_FOR_FINDING_THE_CLUSTER, *keep}:
        if key.startswith(("SLURM_", "SRUN_", "PMI_", "PMIX_")):
            del os.environ[key]


def seconds_left(job_id: str) -> float:
    return parse_duration(ask("squeue", "--noheader", f"--jobs={job_id}", "--format=%L").strip())


def parse_duration(text: str) -> float:
    """squeue writes [[days-]hours:]minutes:seconds; INVALID when the time is over; else a word for no limit."""
    if not (match := re.fullmatch(r"(?:(?:(\d+)-)?(\d+):)?(\d+):(\d+)", text)):
        return 0 if text == "INVALID" else float("inf")
    days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def is_being_preempted(job_id: str) -> bool:
    return bool(re.search(r"\bPreemptTime=\d", ask("scontrol", "show", "job", job_id)))


def names_in(hostlist: str) -> list[str]:
    """The nodes of a list such as `g[1-3,7]`. scontrol works that out without the controller."""
    return run("scontrol", "show", "hostnames", hostlist).split()


def is_running(job_id: str) -> bool:
    try:
        state = ask("squeue", "--noheader", f"--jobs={job_id}", "--format=%T").strip()
    except StudyError as error:
        if "Invalid job id" not in str(error):
            raise
        return False
    return state in ("RUNNING", "SUSPENDED", "STOPPED")


def address_of(node: str) -> str:
    """The host name or address at which SLURM reaches the node, which need not be the node's name."""
    match = re.search(r"\bNodeAddr=(\S+)", ask("scontrol", "show", "node", node))
    return match[1] if match else node
