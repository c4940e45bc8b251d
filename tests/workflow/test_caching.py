"""What a second run does. Each study here is a copy of a finished one, with new time stamps."""

import os
import re
import shutil

import pytest
from support import ROOT, SMALL_STUDY, changed, succeeded

pytestmark = pytest.mark.slow


def would_train(folder):
    return set(re.findall(r"output: results/cells/(\S+)/done", succeeded(folder.snakemake("--dry-run"))))


def test_a_second_run_does_nothing(finished):
    assert "Nothing to be done" in succeeded(finished.snakemake())


def test_a_copy_without_packed_data_and_with_newer_source_retrains_nothing(folder, finished):
    shutil.rmtree(folder.path / "results/data")
    for path in [*ROOT.glob("rules/*"), ROOT / "src/scalestudy/training/loop.py", folder.path / "Snakefile"]:
        os.utime(path)
    succeeded(folder.snakemake())
    assert folder.attempts() == finished.attempts()
    assert not (folder.path / "results/data").exists()


def test_a_new_repeat_runs_alone_even_if_the_data_must_be_packed_again(folder, finished):
    shutil.rmtree(folder.path / "results/data")
    succeeded(folder.configure(changed(learn={"repeats": 2})).snakemake())
    assert folder.attempts() == dict.fromkeys(folder.cells(), 1)
    assert len(folder.table("cells")) == 4

    succeeded(folder.configure(SMALL_STUDY).snakemake())
    assert folder.table("cells").equals(finished.table("cells"))


@pytest.mark.parametrize(
    ("study", "expected"),
    [
        (changed(learn={"devices": [1, 2]}), ["lenet-d2-b64"]),
        (changed(learn={"lr": 0.03}), ["lenet-d1-b32"]),
        (changed(speed={"sync": "ps"}), ["lenet-d2-b16"]),
        (changed(learn={"target": {"val_loss": 1}}) | {"name": "other"}, []),
        (SMALL_STUDY | {"hardware": {"label": "new"}}, ["lenet-d1-b32", "lenet-d1-b8", "lenet-d2-b16"]),
    ],
)
def test_a_change_runs_only_the_cells_that_it_affects(folder, study, expected):
    assert sorted(name.rsplit("-", 3)[0] for name in would_train(folder.configure(study))) == expected


def test_rerun_adds_an_attempt_to_that_cell_alone(folder, finished):
    *_, name = folder.cells()
    succeeded(folder.scalestudy("rerun", name))
    succeeded(folder.snakemake())
    assert folder.attempts() == finished.attempts() | {name: 2}
    row = folder.table("cells").set_index("cell").loc[name]
    assert (row["attempt"], row["test_images"]) == (2, 1000)
    assert would_train(folder) == set()


def test_force_adds_an_attempt_to_that_cell_alone(folder, finished):
    *_, name = folder.cells()
    shutil.rmtree(folder.path / "results/data")
    succeeded(folder.snakemake("--force", f"results/cells/{name}/done"))
    succeeded(folder.snakemake())
    assert folder.attempts() == finished.attempts() | {name: 2}
    row = folder.table("cells").set_index("cell").loc[name]
    assert (row["attempt"], row["test_images"]) == (2, 1000)


def test_a_rerun_that_fails_loses_nothing(folder, finished):
    name, *_ = folder.cells()
    folder.configure(SMALL_STUDY | {"engines": {"mxnet": {"python": "false"}}})
    assert folder.snakemake("--force", f"results/cells/{name}/done").returncode != 0
    assert folder.attempts()[name] == 2
    assert folder.table("scaling").equals(finished.table("scaling"))
    assert "a later attempt failed" in folder.report.read_text()
    assert would_train(folder) == set()
