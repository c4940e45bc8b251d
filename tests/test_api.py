"""The Python API, on the default study with known figures."""

import contextlib
import io
import re
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import COMMAND, ROOT, SPEED, StudyFolder, run, store_result, study_of, succeeded

import scalestudy
from scalestudy.cli.init import init
from scalestudy.cli.main import main
from scalestudy.installation import PACKAGE
from scalestudy.results.columns import TABLES


@pytest.fixture(scope="module")
def demo_folder(tmp_path_factory):
    folder = StudyFolder(tmp_path_factory.mktemp("demo"))
    with contextlib.chdir(folder.path), contextlib.redirect_stdout(None):
        init(folder.path)
        stored = set()
        while cells := [cell for name, cell in folder.cells().items() if name not in stored]:  # Trials, then winners.
            for cell in cells:
                speed = (100 + cell.seed % 7) * cell.devices**0.9
                figures = {"step_seconds": cell.global_batch / speed, "input_seconds": 0.0}
                if cell.measure == "network":
                    figures = {"latency_seconds": 1e-5, "bytes_per_second": 1e10}
                store_result(cell, speed, accuracies=(0.5, 0.96), **figures)
                stored.add(cell.name)
        assert main(["report"]) == 0
    return folder.path


@pytest.fixture
def demo(demo_folder, monkeypatch):
    monkeypatch.chdir(demo_folder)
    return scalestudy.load("results/demo")


def test_the_manual_s_cells_run_and_print_what_it_shows(demo):
    names, printed = {}, io.StringIO()
    blocks = re.findall(r"^```(\w+)\n(.*?)^```$", (ROOT / "docs/python.md").read_text(), re.MULTILINE | re.DOTALL)
    for language, block in blocks:
        if language == "sh":
            assert main(shlex.split(block)[1:]) == 0
        elif language == "python":
            with contextlib.redirect_stdout(printed := io.StringIO()):
                exec(block, names)
        else:
            assert printed.getvalue() == block
    assert "inceptionv3" in names["figure"].get_suptitle()
    assert Path("inception.png").read_bytes().startswith(b"\x89PNG")
    assert names["curve"]["val_accuracy"].tolist() == [0.5, 0.96]
    assert set(names["predicted"]["devices"]) == {64, 128}


@pytest.mark.parametrize("name", TABLES)
def test_a_table_is_its_csv_whether_it_is_read_from_the_folder_or_from_study_h5(demo, name):
    table = getattr(demo, name)
    written = pd.read_csv(f"results/demo/{name}.csv", dtype={"layout": str, "job_id": str})
    pd.testing.assert_frame_equal(table, written, check_dtype=False)
    pd.testing.assert_frame_equal(getattr(scalestudy.load("results/demo/study.h5"), name), table, check_dtype=False)


def test_study_h5_alone_predicts_what_the_command_does_from_the_cells(demo, tmp_path, capsys):
    assert main(["predict", "--devices", "2,16", "--compute-speedup", "10"]) == 0
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out))
    alone = scalestudy.load(shutil.copy("results/demo/study.h5", tmp_path))
    predicted = alone.predict(np.array([2, 16]), compute_speedup=10)
    pd.testing.assert_frame_equal(predicted[printed.columns], printed, check_dtype=False, rtol=1e-4)
    assert list(predicted.columns) == list(alone.predictions.columns)


def test_a_plot_has_the_table_s_figures(demo):
    speedups = demo.plot("scaling").axes[1].containers[0].lines[0].get_ydata()
    assert list(speedups) == pytest.approx([1, 2**0.9])
    assert demo.plot("steps").axes[0].patches


def test_editing_a_table_changes_no_prediction(demo):
    expected = scalestudy.load("results/demo").predict(4)
    demo.scaling["samples_per_second"] *= 2
    pd.testing.assert_frame_equal(demo.predict(4), expected)


def test_names_stay_text(here):
    folder = here({"name": "trial", "experiments": {"=1+1": SPEED, "NA": SPEED}, "hardware": {"label": "1.10"}})
    assert main(["report"]) == 0
    for path in (folder.report.parent, folder.report.with_name("study.h5")):
        table = scalestudy.load(path).cells
        assert table[["experiment", "hardware"]].to_numpy().tolist() == [["=1+1", "1.10"], ["NA", "1.10"]]


@pytest.mark.parametrize("values", [["1.10", "1.1", "007"], ["1", "1.0"], ["1e3", "5"]])
def test_a_param_that_only_looks_like_a_number_stays_text(here, values):
    here(study_of(COMMAND | {"command": "run {version}", "params": {"version": values}}))
    assert main(["report"]) == 0
    assert scalestudy.load("results/trial").scaling["version"].tolist() == values


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda _: scalestudy.load("results/demi"), "results/demi does not exist"),
        (lambda _: scalestudy.load("."), "is no report, but holds some; give results/demo"),
        (lambda _: scalestudy.load("config/config.yaml"), "config.yaml is no report"),
        (lambda demo: demo.steps("resnet"), 'no cell of .* starts with "resnet"'),
        (lambda demo: demo.curve("lenet"), 'cells start with "lenet", such as lenet-d1'),
        (lambda demo: demo.plot("scalling"), 'did you mean "scaling"'),
        (lambda demo: demo.plot("scaling", 9), "no scaling plot number 9: 1 is speed: alexnet"),
        (lambda demo: demo.plot("scaling", "1"), "no scaling plot number '1'"),
        (lambda demo: demo.predict([0]), "devices: should be greater than or equal to 1, not 0"),
        (lambda demo: demo.predict(device="V1000"), 'unknown device "V1000".* add it to /.*/config/devices.yaml'),
        (lambda demo: demo.predict(network_gbits=10), "needs a network cell between nodes"),
        (lambda demo: demo.predict(range(1, 20_000)), "19,999 combinations, over the limit of 10,000"),
    ],
)
def test_what_cannot_be_answered_is_refused_with_its_cause(demo, ask, message):
    with pytest.raises(scalestudy.StudyError, match=message):
        ask(demo)


def test_an_audit_of_accuracies_predicts_nothing_and_joins_no_two_recipes_at_one_batch(tmp_path):
    table = tmp_path / "scores.csv"
    table.write_text("batch,recipe,accuracy\n256,a,76\n1024,a,76\n8192,a,71\n8192,b,75\n16384,b,73\n")
    assert main(["audit", str(table), "--out", str(tmp_path / "audit")]) == 0
    claim = scalestudy.load(tmp_path / "audit")
    with pytest.raises(scalestudy.StudyError, match="has accuracies, but no speeds"):
        claim.predict(8)
    scores = claim.plot("batch").axes[0].containers[0].lines[0]
    assert list(scores.get_xdata()) == [256, 1024, 8192, 8192, 16384]
    assert scores.get_linestyle() == "None"


def test_a_cell_that_has_not_run_has_no_steps(here):
    (name,) = here(study_of(SPEED)).cells()
    assert main(["report"]) == 0
    with pytest.raises(scalestudy.StudyError, match="its status there is missing"):
        scalestudy.load("results/trial").steps(name)


def test_importing_the_package_imports_nothing_else():
    program = (
        f"import sys; sys.path.insert(0, {str(PACKAGE.parent)!r}); before = set(sys.modules); import scalestudy; "
        "print(*set(sys.modules) - before)"
    )
    assert succeeded(run([sys.executable, "-S", "-c", program])).split() == ["scalestudy"]
