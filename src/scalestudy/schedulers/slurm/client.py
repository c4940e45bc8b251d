"""SLURM's commands, and this study folder's jobs in its queue."""

import hashlib
import os
import re
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from scalestudy.core.errors import StudyError

LAUNCHER_VARIABLE = "SCALESTUDY_LAUNCHER"  # "slurm" in the jobs that the driver submits.
_ENDED = "BOOT_FAIL CANCELLED COMPLETED DEADLINE FAILED NODE_FAIL OUT_OF_MEMORY PREEMPTED REVOKED TIMEOUT"


def run(*command: str, tries: int = 1) -> str:
    """`tries` is for questions, which a busy controller may leave unanswered."""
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


def own_job_id() -> str | None:
    """The id of the job that this process runs in, if the driver submitted it."""
    return os.environ["SLURM_JOB_ID"] if os.environ.get(LAUNCHER_VARIABLE) == "slurm" else None


def drop_job_variables(*keep: str) -> None:
    """srun and sbatch take a job's variables for options, which then conflict with those that they are given."""
    for key in os.environ.keys() - {"SLURM_CONF", *keep}:
        if key.startswith(("SLURM_", "SRUN_", "PMI_", "PMIX_")):
            del os.environ[key]


def job_name() -> str:
    """That of every job of this folder, so that a new driver finds those of an earlier one."""
    return f"scalestudy-{hashlib.sha256(os.fsencode(Path.cwd())).hexdigest()[:10]}"


@dataclass(frozen=True)
class QueuedJob:
    id: str
    state: str
    reason: str
    rule: str
    subject: str  # The name of its cell or dataset.

    @property
    def ended(self) -> bool:
        return self.state in _ENDED.split()

    @property
    def waiting(self) -> bool:
        return not self.ended and self.state not in ("RUNNING", "COMPLETING")

    def __str__(self) -> str:
        why = f" ({self.reason})" if self.waiting and self.reason != "None" else ""
        return f"{self.rule} job {self.id} is {self.state.lower()}{why}"


def jobs() -> list[QueuedJob]:
    """Oldest first. SLURM forgets a job some minutes after its end."""
    listing = ask("squeue", "--noheader", "--all", "--states=all", f"--name={job_name()}", "--format=%i|%T|%k|%r")
    found = []
    for number, state, comment, reason in (line.split("|", 3) for line in listing.splitlines()):
        # As Snakemake's plugin writes it. A workflow that imports the rules may add to their names.
        match = re.search(r"rule_\w*(train|evaluate|pack)\w*?_wildcards_([\w.-]+)", comment)
        found.append(QueuedJob(number, state, reason, *(match.groups() if match else ("", ""))))
    return sorted(found, key=lambda job: int(job.id))


def seconds_left(job_id: str) -> float:
    return parse_duration(ask("squeue", "--noheader", f"--jobs={job_id}", "--format=%L").strip())


def longest_seconds(partition: str | None) -> float:
    """The time limit of the partition, or the longest of a list of them, or that of the default one."""
    rows = [line.split() for line in run("sinfo", "--noheader", "--all", "--format=%P %l").splitlines()]
    chosen = partition or os.environ.get("SBATCH_PARTITION")
    limits = [limit for name, limit in rows if (name.rstrip("*") in chosen.split(",") if chosen else "*" in name)]
    return max(map(parse_duration, limits), default=float("inf"))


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
    """Its name or address as SLURM reaches it, which need not be its SLURM name."""
    match = re.search(r"\bNodeAddr=(\S+)", ask("scontrol", "show", "node", node))
    return match[1] if match else node
