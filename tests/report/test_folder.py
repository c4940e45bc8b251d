import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from pages import Page
from support import LEARN, SPEED, store_result

from scalestudy.cli.main import main
from scalestudy.config.load import load_study
from scalestudy.plan.state import Plan
from scalestudy.report.gather import gather
from scalestudy.report.headlines import headlines

NAME = r"=1+1 | 50% \input{x} & <b>_"


@pytest.fixture
def reported(here, capsys):
    def report(experiment, name="one", **results):
        folder = here({"name": "trial", "experiments": {name: experiment}})
        for cell in folder.cells().values():
            attempt = store_result(cell, **{key: value(cell) for key, value in results.items() if key != "doubt"})
            attempt.record("provenance", {"unreliable": results.get("doubt", "")})
        assert main(["report"]) == 0
        return folder.report.parent, capsys.readouterr().out

    return report


def test_figures_and_the_scaling_table_are_written_for_a_proposal_with_names_as_text(reported):
    folder, _ = reported(SPEED | {"devices": 4}, NAME, speed=lambda cell: (100, 300)[cell.devices > 1])
    assert (folder / "figures/throughput-1.pdf").read_bytes().startswith(b"%PDF")
    assert "Efficiency" in "".join(ElementTree.parse(folder / "figures/throughput-1.svg").getroot().itertext())
    markdown, latex = ((folder / f"scaling.{kind}").read_text() for kind in ("md", "tex"))
    assert markdown.startswith(r"\=1+1 \| 50% \\input{x} &amp; &lt;b&gt;\_: lenet")
    assert "| 1 | 4 | 32 | 0.107 | 300 | 3.00x | 4x | 75% |" in markdown
    assert r"=1+1 \textbar{} 50\% \textbackslash{}input\{x\} \& \textless{}b\textgreater{}\_: lenet" in latex
    assert r"1 & 4 & 32 & 0.107 & 300 & 3.00x & 4x & 75\% \\" in latex
    assert not any(re.search(r"(^|,)\"?=", path.read_text(), re.MULTILINE) for path in folder.glob("*.csv"))


def test_unreliable_timings_make_no_headline(reported):
    experiment = LEARN | {"devices": 2, "target": {"val_accuracy": 0.9}}
    folder, printed = reported(experiment, speed=lambda cell: 100 * cell.devices, doubt="it was oversubscribed")
    assert "Nothing can be recommended yet.\nThe timings are unreliable." in printed
    assert Page.at(folder / "report.html").part("not-measured").count("the timings are unreliable") == 2
    assert "2.00x" not in printed


def test_a_target_that_one_run_missed_is_no_speedup_and_fails_its_check(reported):
    experiment = LEARN | {"devices": 2, "repeats": 2, "target": {"val_accuracy": 0.9}}
    folder, printed = reported(
        experiment, accuracies=lambda cell: (0.5, 0.6 if (cell.devices, cell.seed) == (2, 1) else 0.9)
    )
    page = Page.at(folder / "report.html")
    assert "Run lenet on 1 device at a global batch of 32: on 2 it misses the target." in printed
    assert "did not reach 90% validation accuracy in 1 of 2 runs" in page.section("target")
    assert "failed Sooner at the target — 1 set-up later, or never" in page.part("checks")


def test_a_heavy_model_is_set_beside_a_flattering_one(reported):
    experiment = SPEED | {"model": ["alexnet", "inceptionv3"], "devices": 2, "repeats": 3}
    folder, _ = reported(
        experiment,
        speed=lambda cell: (100 + cell.seed) * (1.2 if cell.model == "alexnet" else 1.9) ** (cell.devices - 1),
    )
    said = Page.at(folder / "report.html").section("heavy")
    assert re.search(r"alexnet, .* 60% efficient, against 95% for inceptionv3.* That is clearly lower", said)


def test_a_batch_study_that_finds_no_limit_is_told_to_go_further(reported):
    experiment = LEARN | {"simulate": True, "batch": 16, "global_batch": [16, 4096], "lr_rule": "none", "repeats": 3}
    folder, _ = reported(experiment, test_accuracy=lambda cell: 0.9 + cell.seed / 10_000)
    page = Page.at(folder / "report.html")
    assert "accuracy holds up to a batch of 4,096, and no batch is shown to harm it" in page.section("batch")
    assert "experiments: {one: {global_batch: [16, 4096, 16384]}}" in page.part("not-measured")


def test_cells_without_a_checkup_show_their_slow_worker_and_their_long_tail(reported):
    figures = {"step_seconds": 0.1, "input_seconds": 0.01, "sync_seconds": 0.03, "median_step_seconds": 0.09}
    figures |= {"p95_step_seconds": 0.2, "slowest_rank": 1, "slowest_node": "n7", "slowest_factor": 1.5}
    folder, _ = reported(
        SPEED | {"devices": 2}, **{key: lambda _, value=value: value for key, value in figures.items()}
    )
    page = (folder / "report.html").read_text()
    assert "<td>90.0</td><td>200</td>" in page
    assert "<td>rank 1 on n7</td><td>1.50x</td>" in page
    assert "waiting for input" in (folder / "figures/steps-1.svg").read_text()


def test_the_fashion_mnist_study_has_the_cells_for_all_eight_answers(here):
    here({})
    study = load_study([Path("config/studies/fashion-mnist.yaml")])
    while (plan := Plan(study)).to_train:  # The trials, and then their winners.
        for cell in (plan.cells[name].cell for name in plan.to_train):
            link = {"latency_seconds": 1e-5, "bytes_per_second": 1e9} if cell.measure == "network" else {}
            store_result(cell, speed=100 * cell.devices + cell.seed % 7, **link)
    answers = headlines(gather(plan))
    assert len(answers) == 8
    assert [name for name, headline in answers.items() if not headline.is_measured] == ["diagnosis"]  # No checkups.
    assert "scaling" not in answers["throughput"].gap
