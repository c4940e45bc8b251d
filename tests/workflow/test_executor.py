"""What reaches SLURM from a workflow that has our rules and one of its own. SLURM's commands are stand-ins."""

import os
import re
import signal
from pathlib import Path

import pytest
from stand_ins import forked_snakemake, snakemake
from support import COMMAND, study_of, succeeded, wait_for

from scalestudy.schedulers.slurm.queue import job_name
from scalestudy.store.root import STORE_HERE

HOST = """
from scalestudy.installation import SNAKEFILE

module scalestudy:
    snakefile: str(SNAKEFILE)

use rule * from scalestudy as my*

rule pretrain:
    output: "{model}.out"
    shell: "touch {output}"
"""
ON_SLURM = [
    *("--profile", "slurm", "--latency-wait", 0),
    *("--seconds-between-status-checks", 1, "--slurm-init-seconds-before-status-checks", 1),
]


@pytest.fixture
def cell(here):
    folder = here(study_of(COMMAND))
    Path("Snakefile").write_text(HOST)
    (name,) = folder.cells()
    return STORE_HERE.cell(name)


def test_our_job_runs_its_command_and_the_host_s_is_submitted_and_watched_as_by_the_plugin(cell, slurm):
    succeeded(snakemake(cell.done_marker, "bert.out", *ON_SLURM, "--slurm-jobname-prefix", "lab"))
    ours, theirs = sorted(slurm.jobs, key=lambda job: job["comment"])

    assert ours["name"] == job_name(STORE_HERE)
    assert ours["script"].endswith(f"scalestudy.cli.jobs --log results/logs/train/{cell.name}.log train {cell.name}")
    assert "-m snakemake" not in ours["script"]
    assert {"-A", "-p"}.isdisjoint(ours["flags"])

    assert re.fullmatch(r"lab_[0-9a-f-]{36}", theirs["name"])
    assert "--executor slurm-jobstep" in theirs["script"]
    assert " -A science -p main " in " ".join(theirs["flags"])
    assert ["--format=%i|%T", "--states=all", "--noheader", "--name", theirs["name"]] in slurm.calls("squeue")


def test_a_host_s_job_that_was_preempted_is_left_to_slurm_and_ctrl_c_cancels_it_by_its_id(cell, slurm):
    slurm.set(new_state="PREEMPTED")
    with forked_snakemake("bert.out", *ON_SLURM) as driver:
        wait_for(lambda: "We leave it to SLURM" in driver.output.read_text(), seconds=30)
        os.kill(driver.pid, signal.SIGINT)
        wait_for(lambda: ["100"] in slurm.calls("scancel"), seconds=30)
    assert ["requeue", "100"] not in slurm.calls("scontrol")


def test_ctrl_c_cancels_our_jobs_by_their_name(cell, slurm):
    slurm.set(new_state="PENDING")
    with forked_snakemake(cell.done_marker, *ON_SLURM) as driver:
        wait_for(lambda: slurm.jobs, seconds=30)
        os.kill(driver.pid, signal.SIGINT)
        driver.join(30)
        assert driver.exitcode == 1
    assert slurm.calls("scancel") == [[f"--name={job_name(STORE_HERE)}"]]


def test_a_job_that_slurm_ended_leaves_the_reason_in_its_cell(cell, slurm):
    slurm.set(new_state="TIMEOUT")
    assert snakemake(cell.done_marker, *ON_SLURM).returncode == 1
    assert cell.refreshed().failure == "SLURM job 100 ended as TIMEOUT; raise `time_limit_minutes`"


def test_an_old_marker_does_not_vouch_for_a_forced_job_that_slurm_has_forgotten(cell, slurm):
    succeeded(snakemake(cell.done_marker, *ON_SLURM))
    cell.new_attempt().record("outcome", {"status": "out_of_memory"})
    slurm.set(new_state="FORGOTTEN")
    done = snakemake(cell.done_marker, "--force", *ON_SLURM)
    assert (done.returncode, "MissingOutputException" in done.stdout) == (1, True)


def test_a_job_that_a_released_driver_left_is_adopted_and_the_host_s_is_not(cell, slurm):
    STORE_HERE.root.mkdir()
    STORE_HERE.slurm_marker.touch()
    slurm.add_job(job_name(STORE_HERE), f"rule_pretrain_wildcards_{cell.name}")
    assert "rule mytrain:" in succeeded(snakemake(cell.done_marker, "--dry-run", *ON_SLURM))
    slurm.add_job(job_name(STORE_HERE), f"rule_mytrain_wildcards_{cell.name}")
    listed = succeeded(snakemake(cell.done_marker, "--dry-run", *ON_SLURM))
    assert ("rule myadopt:" in listed, "rule mytrain:" in listed) == (True, False)


def test_a_local_run_inside_an_allocation_leaves_the_host_s_rules_its_variables(cell, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "42")
    Path("Snakefile").write_text(HOST.replace("touch", "echo $SLURM_JOB_ID >"))
    succeeded(snakemake("bert.out", "--cores", 1))
    assert Path("bert.out").read_text() == "42\n"
