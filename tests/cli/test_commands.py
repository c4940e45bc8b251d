import os
import sys

import pytest
from support import BIN, COMMAND, SPEED, run, store_result, study_of, succeeded

from scalestudy.cli.main import main

MATRIX = study_of(SPEED | {"devices": 2, "sync": ["allreduce", "ps"], "repeats": 2}, hardware={"oversubscribe": True})


@pytest.fixture
def say(capsys):
    def command(*words):
        capsys.readouterr()
        status = main([*words, *["--profile", "local"] * (words == ("plan",))])
        return status, "".join(capsys.readouterr())

    return command


def test_plan_lists_what_is_left_with_repeats_interleaved(here, say):
    cells = list(here(MATRIX).cells().values())
    store_result(cells[0])
    status, text = say("plan")
    assert [cell.seed for cell in cells] == [0, 0, 0, 1, 1, 1]
    assert [line.split()[0] for line in text.splitlines()[1:6]] == [cell.name for cell in cells[1:]]
    assert (status, text.splitlines()[6]) == (0, "trial: 6 cells, 1 finished, 5 to train, 0 to evaluate")


def test_plan_refuses_more_devices_than_the_machine_has(here, say):
    here(study_of(SPEED | {"devices": os.cpu_count() + 1}))
    status, text = say("plan")
    assert status == 1
    assert "experiments.one.devices" in text
    assert "hardware.oversubscribe: true" in text


def test_gpus_never_fall_back_to_the_cpu(here, say, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    here(study_of(SPEED, hardware={"device": "gpu", "label": "a", "oversubscribe": True}))
    status, text = say("plan")
    assert (status, "gpu is asked for" in text) == (1, True)


def test_status_shows_each_cell_and_why_it_failed(here, say):
    first, second, *_ = here(MATRIX).cells().values()
    store_result(first, speed=1234.5)
    store_result(second, status="failed")
    rows = [line.split(maxsplit=2) for line in say("status")[1].splitlines()]
    assert rows[1:3] == [[first.name, "done", "1,234.5"], [second.name, "failed", "it broke"]]
    assert rows[3][1] == "missing"


@pytest.mark.parametrize(
    ("selectors", "count"),
    [(["lenet-d2"], 4), (["sync=ps"], 2), (["sync=ps", "seed=1"], 1), (["devices=1", "devices=2"], 6)],
)
def test_rerun_marks_cells_by_prefix_or_axis(here, say, selectors, count):
    for cell in here(MATRIX).cells().values():
        store_result(cell)
    say("rerun", *selectors)
    assert f"{count} to train" in say("plan")[1]
    say("rerun", "--cancel", *selectors)
    assert "0 to train" in say("plan")[1]


@pytest.mark.parametrize(
    ("selector", "message"), [("vgg", 'starts with "vgg"'), ("device=2", '"devices"?'), ("devices=7", "from 1, 2")]
)
def test_rerun_refuses_what_matches_nothing(here, say, selector, message):
    here(MATRIX)
    status, text = say("rerun", selector)
    assert (status, message in text) == (1, True)


def test_init_never_overwrites_a_config(here, say):
    folder = here(MATRIX)
    assert say("init", ".")[0] == 1
    (folder.path / "Snakefile").unlink()
    assert say("init", ".")[0] == 0
    assert len(folder.cells()) == 6


@pytest.mark.parametrize("arguments", [["--help"], ["status"]])
def test_the_quick_commands_import_no_framework_and_no_table_library(here, arguments):
    here(MATRIX)
    printed = succeeded(run([sys.executable, "-X", "importtime", BIN / "scalestudy", *arguments]))
    imported = {line.rpartition("|")[2].strip() for line in printed.splitlines()}
    assert "scalestudy.cli.main" in imported
    assert not imported & {"mxnet", "torch", "snakemake", "pandas", "matplotlib", "scipy"}


def test_status_names_a_unit_other_than_samples(here, capsys):
    (cell,) = here(study_of(COMMAND | {"unit": "tokens"})).cells().values()
    store_result(cell, speed=2048)
    assert main(["status"]) == 0
    assert "2,048.0 tokens" in capsys.readouterr().out
