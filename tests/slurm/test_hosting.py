import os
import re
import shutil

import pytest
from clusters import NEEDS_SLURM
from support import COMMAND, study_of, succeeded

pytestmark = NEEDS_SLURM

HOST = """
from scalestudy.installation import SNAKEFILE

module scalestudy:
    snakefile: str(SNAKEFILE)

use rule * from scalestudy as scale_*

rule pretrain:
    output: "{model}.job"
    resources: runtime=5, mem_mb=500
    shell: "echo $SLURM_JOB_ID > {output}"

rule both:
    default_target: True
    input: "bert.job", "results/trial/cells.csv"
"""


@pytest.fixture
def _srun_finds_the_cluster(tmp_path_factory, monkeypatch):
    """The plugin's job step drops SLURM_CONF, and the private cluster's file is not in the usual place."""
    srun = tmp_path_factory.mktemp("bin") / "srun"
    srun.write_text(f'#!/bin/sh\nSLURM_CONF=/run/cluster/slurm.conf exec {shutil.which("srun")} "$@"\n')
    srun.chmod(0o755)
    monkeypatch.setenv("PATH", f"{srun.parent}{os.pathsep}{os.environ['PATH']}")


@pytest.mark.usefixtures("_srun_finds_the_cluster")
def test_a_host_workflow_s_own_rule_runs_as_the_plugin_runs_it_beside_a_cell(cluster, tmp_path):
    echo = COMMAND | {"command": "sh -c 'for i in 1 2 3 4 5; do echo speed 70; done'"}
    folder = cluster.study(tmp_path, study_of(echo))
    (tmp_path / "Snakefile").write_text(HOST)
    succeeded(folder.snakemake("--slurm-init-seconds-before-status-checks", "1", "--slurm-jobname-prefix", "lab"))

    (row,) = folder.table("cells").itertuples()
    assert (row.status, row.samples_per_second) == ("done", 70)
    assert " JobName=scalestudy-" in cluster.job(row.job_id)
    assert re.search(r" JobName=lab_\S{36} ", cluster.job((tmp_path / "bert.job").read_text().strip()))
