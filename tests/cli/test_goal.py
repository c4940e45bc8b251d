"""The flags and the keys of a full run, on each command that takes them."""

import io
import random
import re
from pathlib import Path

import pandas as pd
import pytest
from support import SPEED, store_result

import scalestudy
from scalestudy.cli.arguments import parser_for_all
from scalestudy.cli.main import main
from scalestudy.cli.measure import study_of
from scalestudy.config.load import validate
from scalestudy.core.errors import StudyError
from scalestudy.core.full_run import amount_in_words, parse_amount
from scalestudy.report.budget_terms import epoch_sizes

NAME = r"50% \input{x} & <b>_"
TABLE = "model,devices,nodes,batch_per_device,samples_per_second\n" + "".join(
    f"{NAME},{devices},{max(1, devices // 4)},32,{speed}\n" for devices, speed in ((1, 100), (4, 380), (8, 720))
)


@pytest.mark.parametrize(
    "text", ["3e11", "3.0E+11", "300B", "300b", "0.3T", "300 billion", "300G", "300,000,000,000", "300_000M"]
)
def test_an_amount_may_be_written_in_many_ways(text):
    assert parse_amount(text) == 3e11


@pytest.mark.parametrize(
    "text", ["1,5T", "1,500", "1.500", "2.000", "1.5", "300GB", "1Ki", "0", "-1B", "1e19", "1e999", "nan", "B", ""]
)
def test_an_amount_that_is_ambiguous_or_out_of_range_is_refused(text):
    with pytest.raises(ValueError, match=re.escape(text or '""')):
        parse_amount(text)


def test_an_amount_in_words_reads_back_exactly():
    draws = random.Random(0)
    for _ in range(500):
        amount = draws.randrange(1, 10**6) * 10 ** draws.randrange(10)
        assert parse_amount(amount_in_words(amount).replace(",", "")) == amount


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        ({}, "goal: give the full run's length"),
        ({"tokens": 1e9, "epochs": 3}, "goal: it has tokens and epochs; keep one"),
        ({"tokens": "1,5T"}, "goal.tokens: the comma"),
        ({"tokens": True}, "goal.tokens: .* is no number"),
        ({"token": 1e9}, 'goal: unknown key "token"; choose from tokens'),
        ({"tokens": 1e9, "price": 2}, "under `what_if`"),
        ({"tokens": 1e9, "dataset_tokens": 5}, "serves only `epochs`"),
        ("300B", "goal: needs `key: value` lines"),
    ],
)
def test_a_bad_goal_is_refused_with_its_cause(goal, message):
    with pytest.raises(StudyError, match=message):
        validate({"name": "trial", "experiments": {"one": SPEED}, "goal": goal})


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("speeds.csv").write_text(TABLE)
    return "speeds.csv"


@pytest.fixture
def no_plots(monkeypatch):
    monkeypatch.setattr("scalestudy.report.folder.MOST_PLOTS", 0)


def printed_by(capsys, *words):
    capsys.readouterr()
    assert main(list(words)) == 0
    return pd.read_csv(io.StringIO(capsys.readouterr().out))


def test_predict_adds_the_bill_after_its_released_columns(table, capsys):
    plain = printed_by(capsys, "predict", table, "--devices", "16")
    billed = printed_by(capsys, "predict", table, "--devices", "16", "--samples", "1.5B", "--price", "2")
    assert list(billed)[: len(plain.columns) + 1] == [*plain, "days"]
    (row,) = billed.itertuples()
    hours = 1.5e9 / row.samples_per_second / 3600
    assert (row.days, row.device_hours, row.node_hours, row.cost) == pytest.approx(
        (hours / 24, 16 * hours, 4 * hours, 32 * hours), rel=1e-4
    )
    assert row.days_low == pytest.approx(1.5e9 / row.high / 86_400, rel=1e-4)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("predict --tokens 1B", "no sequence length is known; state it in a column or a key `sequence_length`"),
        ("predict --epochs 3", "the size of an epoch is not known"),
        ("predict --price 3", "--price needs the length"),
        ("predict --samples 1B --price 3 --compute-speedup 2", "a price is that of the measured device"),
        ("audit --out out --samples 1B --price 3 --compute-speedup 2", "a price is that of the measured device"),
        ("audit --out out --epochs 3", "--epochs needs the size of an epoch"),
        ("audit --out out --samples 1B --dataset-samples 5", "give --epochs too"),
        ("import --out out --runs 2", "--runs counts full runs"),
    ],
)
def test_flags_that_give_no_budget_are_refused_with_the_cause(table, capsys, flags, message):
    assert main([*flags.split(), table]) != 0
    assert message in capsys.readouterr().err
    assert not Path("out").exists()


def test_an_audit_writes_the_budget_and_a_proposal_with_names_as_text(table):
    assert main(["audit", table, "--out", "out", "--epochs", "90", "--dataset-samples", "1M", "--devices", "8"]) == 0
    budget = scalestudy.load("out").budget
    assert budget["days"].tolist() == pytest.approx([9e7 / speed / 86_400 for speed in (100, 380, 720)])
    assert budget["is_recommended"].tolist() == [False, False, True]
    markdown, latex, page = (Path("out", name).read_text() for name in ("scaling.md", "scaling.tex", "report.html"))
    assert "Hours requested: 1 run x 351,562 steps x 0.00019753 node-hours a step = 69.444 node-hours" in markdown
    assert "| 2 | 8 | 256 | 0.356 | 720 | 7.20x | 8x | 90% |" in markdown
    assert "](figures/budget-1.svg)" in markdown
    assert r"\includegraphics[width=\linewidth]{\scalingfolder figures/budget-1.pdf}" in latex
    assert "ideal" in Path("out/figures/budget-1.svg").read_text()
    assert r"\input" not in latex
    assert "<b>_" not in markdown + page


@pytest.mark.usefixtures("no_plots")
def test_an_audit_removes_an_earlier_budget_and_no_file_of_the_user_s(table):
    assert main(["audit", table, "--out", "out", "--samples", "1B"]) == 0
    Path("out/layouts.csv").write_text("mine\n1\n")
    assert main(["audit", table, "--out", "out"]) == 0
    assert not Path("out/budget.csv").exists()
    Path("out/budget.csv").write_text("item,euros\nchairs,3\n")
    assert main(["audit", table, "--out", "out"]) == 0
    assert Path("out/budget.csv").read_text().startswith("item")
    results = scalestudy.load("out")
    assert results.budget.empty
    assert results.layouts.empty


@pytest.mark.usefixtures("no_plots")
def test_an_import_has_a_budget(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for devices in (1, 2):
        Path(f"run-{devices}.log").write_text(f"speed {1000 * devices}\n" * 20)
    flags = ["--devices-from", r"run-(\d+)", "--metrics", r"speed (?P<tokens_per_second>\d+)", "--tokens", "86.4M"]
    assert main(["import", "run-1.log", "run-2.log", "--out", "out", *flags]) == 0
    budget = scalestudy.load("out/study.h5").budget
    assert budget.query("basis == 'imported'")["days"].tolist() == pytest.approx([1, 0.5])


@pytest.mark.usefixtures("no_plots")
def test_a_study_its_report_and_python_give_one_budget(here, capsys):
    config = {"name": "trial", "experiments": {"one": SPEED | {"devices": [1, 2]}}, "goal": {"samples": "1M"}}
    for cell in here(config | {"what_if": {"price_per_device_hour": 3}}).cells().values():
        figures = {"startup_seconds": 500.0, "train_seconds": 10.0, "validation_seconds": 1.0}
        store_result(cell, 100 * cell.devices**0.9, watts=50.0 * cell.devices, **figures)
    assert main(["report"]) == 0
    results = scalestudy.load("results/trial/study.h5")
    expected = results.budget.query("devices == 4")[["days", "cost", "kwh"]].to_numpy()
    assert results.budget["days"][0] * 86_400 == pytest.approx(500 + 11_000)
    from_cells, from_report = (printed_by(capsys, "predict", *at, "--devices", "4") for at in ([], ["results/trial"]))
    for table in (from_cells, from_report, results.predict(4)):
        assert table[["days", "cost", "kwh"]].to_numpy() == pytest.approx(expected, rel=1e-4)
    assert results.predict(4, samples="2M", price=1).eval("cost / device_hours").item() == pytest.approx(1)
    with pytest.raises(StudyError, match="it has tokens and samples"):
        results.predict(4, samples=1, tokens=1)


@pytest.mark.usefixtures("no_plots")
def test_a_divided_model_has_one_budget_from_its_table_and_from_its_report(table, capsys):
    head = "model,layers,hidden,heads,sequence_length,device,devices,tensor_parallel,batch_per_device,global_batch"
    rows = (f"gpt,24,2048,16,2048,A100-80GB,{count},2,4,512,{14_000 * count**0.97}\n" for count in (8, 16, 32))
    Path(table).write_text(f"{head},tokens_per_second\n" + "".join(rows))
    flags = ["--devices", "64", "--tokens", "300B"]
    assert main(["audit", table, "--out", "out", *flags]) == 0
    layout = "32-way data parallelism x 2-way tensor parallelism, a micro-batch of 4 x 4 passes"
    assert f"gpt: on 64, {layout}, a global batch of 512" in capsys.readouterr().out
    results = scalestudy.load("out")
    assert results.layouts["devices"].tolist() == [8, 16, 32]
    days = results.budget["days"].iloc[-1]
    assert days == pytest.approx(3e11 / (14_000 * 64**0.97) / 86_400, rel=0.1)
    assert printed_by(capsys, "predict", "out", *flags)["days"].item() == pytest.approx(days, rel=1e-3)


def test_a_study_s_own_goal_never_stops_a_prediction(here, capsys):
    config = {"name": "trial", "experiments": {"one": SPEED | {"devices": [1, 2]}}, "goal": {"tokens": "1M"}}
    for cell in here(config).cells().values():
        store_result(cell, 100 * cell.devices**0.9)
    (row,) = printed_by(capsys, "predict", "--devices", "4").itertuples()
    assert row.samples_per_second > 200
    assert pd.isna(row.days)
    assert "no sequence length is known" in row.note


def test_measure_writes_the_goal_into_its_study(tmp_path):
    flags = f"measure --devices 1 --device cpu --out {tmp_path} --tokens 1.5T --runs 2 --price 4 -- python train.py"
    config = study_of(parser_for_all().parse_args(flags.split()))
    assert config["goal"] == {"tokens": 1_500_000_000_000, "runs": 2}
    assert validate(config).what_if.price_per_device_hour == {"measured": 4}


def test_an_epoch_is_the_training_split():
    images = {"images_per_class": {"train": [30, 12], "val": [5, 5]}}
    sizes = epoch_sizes({"images": images, "text": {"tokens": {"train": 900, "val": 9}}, "unpacked": None})
    assert sizes == {"images": {"samples": 42}, "text": {"tokens": 900}}


@pytest.mark.usefixtures("no_plots")
def test_an_audit_doubts_a_batch_at_which_its_accuracies_fail(table):
    Path(table).write_text(
        "model,devices,batch_per_device,data,samples_per_second\n"
        + "".join(f"net,{devices},32,real,{100 * devices}\n" for devices in (1, 2, 4))
    )
    rows = (
        f"net,{batch},{score + run / 1e4}\n" for batch, score in ((32, 0.9), (64, 0.9), (128, 0.8)) for run in range(3)
    )
    Path("scores.csv").write_text("model,global_batch,accuracy\n" + "".join(rows))
    assert main(["audit", table, "scores.csv", "--out", "out", "--samples", "1B", "--devices", "4"]) == 0
    budget = scalestudy.load("out").budget
    assert budget["doubts"].str.contains("beyond_critical_batch").tolist() == [False, False, True]
    assert budget["is_recommended"].tolist() == [False, True, False]
