"""A release's folder runs with its own Snakefile and profiles, and its checkpoints resume."""

import json
import shlex
import sys

import h5py
import numpy as np
import pytest
from clusters import NEEDS_SLURM, Cluster, ClusterFolder
from released.opening import files_in
from support import ROOT, StudyFolder, largest_difference, mxnet_python, run, succeeded

pytestmark = pytest.mark.slow

UNFINISHED = ("--configfile", "config/unfinished.yaml")
# Another CPU rounds differently. A resume that loses the optimiser's or the sync's state is off by over 1e-3.
WEIGHT_TOLERANCE = 5e-5


def read_json(path):
    return json.loads(path.read_text())


def packed_files(study):
    return {path: path.stat().st_mtime_ns for path in study.glob("results/data/*/*")}


def killed_cell(study, engine, sync):
    for expected in (study.parent / "expected").iterdir():
        spec = read_json(study / "results/cells" / expected.name / "spec.json")
        if (spec["engine"], spec["sync"]) == (engine, sync):
            return expected.name
    raise LookupError(f"the release left no checkpoint of {sync} on {engine}")


def assert_resumed(folder, cell):
    """Its second attempt went on from the checkpoint, and ended as the release did without an interruption."""
    expected = folder.path.parent / "expected" / cell
    outcome = folder.record(cell, "outcome", 2)
    assert outcome["first_step"] == int((expected / "saved_steps").read_text()) > 0
    assert [part["attempt"] for part in outcome["resumed_from"]] == ["0001"]
    assert largest_difference(folder.weights(cell, 2), dict(np.load(expected / "weights.npz"))) < WEIGHT_TOLERANCE


def assert_scored_as_released(scores, released):
    assert scores["test_images"] == released["test_images"]
    assert scores["test_loss"] == pytest.approx(released["test_loss"], rel=1e-3)


def test_snakemake_trains_only_the_cell_that_is_marked_and_tells_it_the_same(study):
    folder = StudyFolder(study)
    attempts, packed = folder.attempts(), packed_files(study)
    jobs = {path: read_json(path) for path in study.glob("results/cells/*/job.json")}
    assert "rule train" not in succeeded(folder.snakemake("--dry-run"))

    cell = min(name for name in attempts if name.startswith("made-up-d2-"))
    succeeded(folder.scalestudy("rerun", cell))
    succeeded(folder.snakemake())

    assert folder.attempts() == attempts | {cell: 2}
    assert packed_files(study) == packed
    of_attempt = dict.fromkeys(["output_dir", "master_port", "MASTER_PORT"])
    for rank in (0, 1):
        released, told = (read_json(folder.attempt(cell, number) / f"output/told-{rank}.json") for number in (1, 2))
        assert told | of_attempt == released | of_attempt
    # The run wrote each job.json anew, which shows the defaults that are not part of a cell's name.
    for path, released in jobs.items():
        limits = ("stall_seconds", "startup_seconds", "checkpoint_seconds", "time_limit_minutes", "continuations")
        for key in (*limits, "exclusive", "oversubscribe"):
            assert read_json(path)[key] == released[key], f"{key} of {path.parent.name}"


def test_snakemake_resumes_the_checkpoints_of_both_engines(study):
    folder, packed = StudyFolder(study), packed_files(study)
    cells = [killed_cell(study, "mxnet", "allreduce"), killed_cell(study, "torch", "smoothed.py:Smoothed")]
    succeeded(folder.snakemake(*(f"results/cells/{cell}/done" for cell in cells), *UNFINISHED))
    for cell in cells:
        assert_resumed(folder, cell)
    assert packed_files(study) == packed

    # The curve has the points from before the interruption too.
    succeeded(folder.scalestudy("report", *UNFINISHED))
    with h5py.File(study / "results/unfinished/study.h5") as file:
        for cell in cells:
            with h5py.File(study.parent / "expected" / cell / "trace.h5") as uninterrupted:
                for name in ("curve/step", "curve/val_loss", "steps/loss", "steps/lr"):
                    np.testing.assert_allclose(file["cells"][cell][name], uninterrupted[name], rtol=1e-3)


def test_a_job_that_the_release_left_in_a_queue_runs_from_its_job_file(study):
    """The release submitted this command line, and no newer driver has written the cell's job.json anew."""
    cell = killed_cell(study, "torch", "allreduce")
    succeeded(run([sys.executable, "-P", "-m", "scalestudy.cli.jobs", "--log", "job.log", "train", cell], cwd=study))
    assert_resumed(StudyFolder(study), cell)


def test_a_recorded_worker_command_runs(study):
    (provenance,) = study.glob("results/cells/lenet-d1-*/attempts/0001/provenance.json")
    attempt = str(provenance.parent.relative_to(study))
    words = shlex.split(read_json(provenance)["worker_command"].replace(attempt, "by-hand"))
    module = words.index("scalestudy.worker")
    succeeded(run([mxnet_python().python, "-I", ROOT / "src/scalestudy/boot.py", *words[module:]], cwd=study))
    assert files_in(study / "by-hand")


@NEEDS_SLURM[-1]
def test_the_slurm_profile_resumes_a_parameter_servers_checkpoint(study):
    cell = killed_cell(study, "mxnet", "ps")
    with Cluster.started() as cluster:
        folder = ClusterFolder(study, cluster)
        succeeded(folder.snakemake(f"results/cells/{cell}/evaluated", *UNFINISHED))
    assert_resumed(folder, cell)
    assert folder.record(cell, "provenance", 2)["slurm"]["job_id"]
    released = read_json(study.parent / "expected" / cell / "evaluation.json")
    assert_scored_as_released(folder.record(cell, "evaluation", 2), released)
