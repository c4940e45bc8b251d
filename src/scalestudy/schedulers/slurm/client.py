"""Runs SLURM's commands, and reads their answers."""

import os
import re
import subprocess
import time

from scalestudy.core.errors import StudyError

LAUNCHER_VARIABLE = "SCALESTUDY_LAUNCHER"  # "slurm" in the jobs that the driver submits.


def run(*command: str, tries: int = 1) -> str:
    """Return what the command prints. More `tries` are for questions, which a busy controller may leave unanswered."""
    # A user's own filters would hide jobs and partitions.
    variables = {key: value for key, value in os.environ.items() if not key.startswith(("SQUEUE_", "SINFO_"))}
    try:
        done = subprocess.run(
            command, env=variables, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120
        )
    except FileNotFoundError:
        raise StudyError(f"{command[0]} is not on the PATH; run this on a cluster's submit host") from None
    except subprocess.TimeoutExpired:
        raise StudyError(f"{command[0]} gave no answer in two minutes; check that SLURM is up") from None
    if done.returncode and tries > 1 and re.search("timed out|Unable to contact", done.stderr):
        time.sleep(10)
        return run(*command, tries=tries - 1)
    if done.returncode:
        raise StudyError("; ".join(done.stderr.strip().splitlines()) or f"{command[0]} failed")
    return done.stdout


def ask(*command: str) -> str:
    return run(*command, tries=4)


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
    for key in os.environ.keys() - {"SLURM_CONF", *keep}:
        if key.startswith(("SLURM_", "SRUN_", "PMI_", "PMIX_")):
            del os.environ[key]


def seconds_left(job_id: str) -> float:
    return parse_duration(ask("squeue", "--noheader", f"--jobs={job_id}", "--format=%L").strip())


def longest_seconds(partition: str | None) -> float:
    """The time limit of the partition, or the longest of a list of them, or that of the default one."""
    chosen = partition or os.environ.get("SBATCH_PARTITION")
    limits = []
    for line in run("sinfo", "--noheader", "--all", "--format=%P %l").splitlines():
        name, limit = line.split()
        is_chosen = name.rstrip("*") in chosen.split(",") if chosen else name.endswith("*")  # * marks the default.
        if is_chosen:
            limits.append(parse_duration(limit))
    return max(limits, default=float("inf"))


def lifts_time_limit(qos: str) -> bool:
    try:
        return "PartitionTimeLimit" in run("sacctmgr", "--noheader", "--parsable2", "show", "qos", qos, "format=flags")
    except StudyError:  # Without accounting a QOS does nothing.
        return False


def parse_duration(text: str) -> float:
    """squeue writes [[days-]hours:]minutes:seconds; INVALID when the time is over; else a word for no limit."""
    if not (match := re.fullmatch(r"(?:(?:(\d+)-)?(\d+):)?(\d+):(\d+)", text)):
        return 0 if text == "INVALID" else float("inf")
    days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def is_being_preempted(job_id: str) -> bool:
    return bool(re.search(r"\bPreemptTime=\d", ask("scontrol", "show", "job", job_id)))


def nodes_of(job_id: str) -> list[str]:
    hostlist = ask("squeue", "--noheader", f"--jobs={job_id}", "--format=%N").strip()
    return ask("scontrol", "show", "hostnames", hostlist).split()


def address_of(node: str) -> str:
    """The host name or address at which SLURM reaches the node, which need not be the node's name."""
    match = re.search(r"\bNodeAddr=(\S+)", ask("scontrol", "show", "node", node))
    return match[1] if match else node
