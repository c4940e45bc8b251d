from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import COMMAND, LEARN, SPEED, store_result, study_of

from scalestudy.analysis.comparison import Side, compare_studies
from scalestudy.analysis.scaling import scaling_points
from scalestudy.cli.main import main
from scalestudy.results.published.speed_runs import speed_runs
from scalestudy.results.published.speeds import SpeedRow


@pytest.fixture
def measured(here):
    folder = here({})

    def measure(label, factor, repeats=3, **top):
        folder.configure(study_of(SPEED | {"devices": 2, "repeats": repeats}, hardware={"label": label}, **top))
        for cell in folder.cells().values():
            store_result(cell, speed=(100 + cell.seed) * (1, 2 * factor)[cell.devices - 1], device_model=label)

    return measure


@pytest.mark.parametrize(
    ("factor", "flags", "status", "verdict"),
    [
        (0.8, [], 3, "slower"),
        (0.99, [], 0, "within noise"),
        (1.3, [], 0, "faster"),
        (0.8, ["--tolerance", "0.3"], 0, "within noise"),
    ],
)
def test_only_a_slowdown_beyond_the_noise_fails(measured, capsys, factor, flags, status, verdict):
    measured("old", 1)
    measured("new", factor)
    assert main(["compare", "old", "new", "--out", "out", *flags]) == status
    table = pd.read_csv("out/comparison.csv")
    assert table["ratio"].tolist() == pytest.approx([1, factor])
    assert table["verdict"].tolist() == ["within noise", verdict]
    assert f"{factor:.2f}x" in capsys.readouterr().out


def test_a_study_is_named_by_its_folder_or_its_file(measured):
    for name, factor in (("first", 1), ("second", 0.5)):
        measured(name, factor, name=name)
        assert main(["report"]) == 0
    assert main(["compare", "first", "results/second/study.h5"]) == 3
    assert main(["compare", "results/second", "results/first/study.h5"]) == 0
    assert main(["compare", "first", "third"]) == 1


def test_without_repeats_nothing_passes(measured):
    measured("old", 1, repeats=1)
    measured("new", 0.5, repeats=1)
    assert main(["compare", "old", "new"]) == 4


def test_equal_studies_of_many_points_seldom_show_a_slowdown():
    rng = np.random.default_rng(0)

    def study():
        speeds = np.exp(rng.normal(5, 0.1, (40, 3)))
        rows = [
            SpeedRow(1, {"model": "m"}, devices, None, None, 8, speed, "", "samples")
            for devices, repeats in enumerate(speeds, start=1)
            for speed in repeats
        ]
        return Side(scaling_points(speed_runs(rows, 1)), convergence=[])

    verdicts = [{pair.verdict for pair in compare_studies(study(), study())} for _ in range(60)]
    assert sum("slower" in one for one in verdicts) <= 5
    assert sum("perhaps slower" in one for one in verdicts) > 15


def test_a_lost_result_fails_whatever_the_experiment_is_called(here):
    folder, learn = here({}), LEARN | {"lr": [0.01, 0.1], "target": {"val_accuracy": 0.9}}
    for name in ("old", "new"):
        folder.configure({"name": name, "hardware": {"label": name}, "experiments": {name: learn}})
        Path(f"{name}.yaml").write_text(Path("config/config.yaml").read_text())
        for cell in folder.cells().values():
            store_result(cell, accuracies=[0.5, 0.6 if (name, cell.lr) == ("new", 0.1) else 0.9])
    assert main(["compare", "old.yaml", "new.yaml"]) == 3


@pytest.mark.parametrize(("status", "verdict"), [("out_of_memory", "out of memory in B"), ("failed", "failed in B")])
def test_a_point_that_lost_its_speed_fails_with_its_cause(here, status, verdict):
    folder = here({})
    for label in ("old", "new"):
        for cell in folder.configure(study_of(SPEED | {"devices": 2}, hardware={"label": label})).cells().values():
            store_result(cell, status=status if (label, cell.devices) == ("new", 2) else "done")
    assert main(["compare", "old", "new", "--out", "out"]) == 3
    assert pd.read_csv("out/comparison.csv")["verdict"].tolist() == ["no interval", verdict]


def test_tokens_are_never_compared_with_samples(here):
    folder = here({})
    for unit, speed in (("tokens", 100_000), ("samples", 100)):
        study = study_of(COMMAND | {"unit": unit, "repeats": 2}, name=unit, hardware={"label": unit})
        for cell in folder.configure(study).cells().values():
            store_result(cell, speed + cell.seed)
        assert main(["report"]) == 0
    assert main(["compare", "tokens", "samples"]) == 4


@pytest.mark.parametrize(
    "experiment",
    [
        LEARN | {"warmup_epochs": [0.1, 0.2], "target": {"val_accuracy": 0.9}},
        SPEED | {"augmentation": ["none", "light"]},  # On synthetic data, the two series share their cells.
    ],
)
def test_series_that_differ_only_in_their_recipe_are_matched_under_another_name(here, experiment):
    folder = here({})
    for name, speed in (("old", 100), ("new", 50)):
        study = {"name": name, "hardware": {"label": name}, "experiments": {name: experiment | {"repeats": 3}}}
        for cell in folder.configure(study).cells().values():
            store_result(cell, speed + cell.seed + 10 * cell.warmup_epochs)
        assert main(["report"]) == 0
    assert main(["compare", "old", "new", "--out", "out"]) == 3
    assert set(pd.read_csv("out/comparison.csv")["verdict"]) == {"slower"}


def test_two_models_in_files_of_one_name_are_never_compared(here):
    folder = here({})
    for name, speed in (("small", 30_000), ("big", 2_000)):
        Path(name).mkdir()
        Path(name, "net.py").write_text(f"def build(classes):\n    return {name!r}\n")
        study = study_of(SPEED | {"model": f"{name}/net.py:build", "repeats": 3}, name=name)
        for cell in folder.configure(study).cells().values():
            store_result(cell, speed + cell.seed)
        assert main(["report"]) == 0
    assert main(["compare", "small", "big", "--out", "out"]) == 4
    assert pd.read_csv("out/comparison.csv")["verdict"].tolist() == ["only in A", "only in B"]


def test_a_folder_s_tables_are_compared_although_its_study_h5_is_damaged(measured):
    measured("old", 1)
    assert main(["report"]) == 0
    Path("results/trial/study.h5").write_text("a pointer to a large file")
    assert main(["compare", "trial", "trial"]) == 0
