"""Trials with known curves are stored; the winners, their repeats and the tables must follow from them."""

import math
import re

import pytest
from damages import wrong_shape
from pages import Page
from support import COMMAND, LEARN, store_result, study_of

from scalestudy.cli.main import main
from scalestudy.plan.config_files import load_plan
from scalestudy.store.trace import CurvePoint, Progress, StepLog, write_trace

TRIAL_SEED = 1_000_000
TUNED = LEARN | {"devices": 2, "repeats": 2, "target": {"val_accuracy": 0.9}}
RATES = [0.01, 0.1, 1]


def reaching(epoch, final=0.95):
    return {"accuracies": [0.5] * (epoch - 1) + [0.9] * (8 - epoch) + [final]}


@pytest.fixture
def run(here):
    def until_done(experiment, result):
        """Give each cell what `result` says of it, as a run would: first the trials, and then what they ask for."""
        folder = here(study_of(experiment))
        for _ in range(2):
            for name, cell in folder.cells().items():
                if name not in folder.attempts() and (figures := result(cell)) is not None:
                    store_result(cell, **figures)
        assert main(["report"]) == 0
        return folder

    return until_done


def best_at(rates):
    return lambda cell: reaching(2 if cell.lr == rates[cell.global_batch] else 5)


def repeats(folder):
    return sorted((c.devices, c.global_batch, c.lr, c.seed) for c in folder.cells().values() if c.seed < TRIAL_SEED)


def test_each_batch_tries_every_candidate_and_repeats_its_own_winner_unscaled_on_fresh_seeds(run):
    folder = run(TUNED | {"lr": 0.5, "tune": {"lr": RATES, "batch": 32}}, best_at({32: 0.1, 64: 1}))
    trials = folder.table("cells").query("role == 'trial'")
    assert sorted(zip(trials["global_batch"], trials["lr"], strict=True)) == [(b, lr) for b in (32, 64) for lr in RATES]
    assert repeats(folder) == [(1, 32, 0.1, 0), (1, 32, 0.1, 1), (2, 64, 1, 0), (2, 64, 1, 1)]
    table = folder.table("convergence")
    assert table["baseline"].tolist() == ["1 x 32, tuned rate"] * 2
    assert table["tuning_note"].fillna("").tolist() == ["", "the tuned rate is at the upper edge of its range"]
    assert "at the upper edge" in folder.report.read_text()
    assert folder.table("tuning").query("winner")["lr"].tolist() == [0.1, 1]


@pytest.mark.parametrize(("goal", "rate"), [("target", 0.1), ("accuracy", 0.01)])
def test_the_goal_chooses_between_soonest_and_best_and_a_diverged_trial_never_wins(run, goal, rate):
    curves = {0.01: reaching(5, 0.99), 0.1: reaching(3), 1: reaching(1, 1.0) | {"status": "diverged"}}
    folder = run(TUNED | {"devices": 1, "tune": {"lr": RATES, "batch": 32, "goal": goal}}, lambda cell: curves[cell.lr])
    assert folder.table("convergence")["lr"][0] == rate


def test_the_speedup_is_over_the_fastest_baseline_and_its_factors_multiply_to_it(run):
    speeds = {(1, 16): 50, (1, 32): 100, (1, 64): 200, (2, 64): 180}
    epochs = {(1, 16): 2, (1, 32): 2, (1, 64): 3, (2, 64): 4}

    def result(cell):
        return reaching(epochs[cell.devices, cell.global_batch]) | {"speed": speeds[cell.devices, cell.global_batch]}

    folder = run(TUNED | {"tune": {"lr": [0.1, 0.2]}}, result)
    base, point, fastest = folder.table("convergence").to_dict("records")
    assert (point["baseline"], point["time_baseline"]) == ("1 x 32, tuned rate", "1 x 64, tuned rate and batch")
    assert "the tuned batch is at the upper edge" in fastest["note"]
    assert [row["speedup_to_target"] for row in (base, point, fastest)] == pytest.approx([0.75, 0.675, 1])
    factors = [point[key] for key in ("throughput_speedup", "baseline_factor", "samples_factor", "other_factor")]
    assert factors == pytest.approx([1.8, 0.5, 0.75, 1])
    assert math.prod(factors) == pytest.approx(point["speedup_to_target"])
    assert folder.table("scaling")["speedup"].tolist() == pytest.approx([1, 1.8])


def test_a_tuned_baseline_that_loses_on_fresh_seeds_does_not_flatter_the_first_screen(run, capsys):
    def result(cell):
        on_trial = {(1, 64): 300} if cell.seed >= TRIAL_SEED else {(1, 64): 50}
        speed = on_trial.get((cell.devices, cell.global_batch), 100)
        return {"accuracies": [0.5] * 19 + [0.9], "speed": speed + cell.seed % 2}

    folder = run(TUNED | {"tune": {"lr": [0.1, 0.2]}}, result)
    _, point, _ = folder.table("convergence").to_dict("records")
    assert (point["speedup_to_target"], point["speedup_over_configured"]) == pytest.approx((2, 1), abs=0.02)
    assert point["speedup_to_target_low"] > 1
    printed, page = capsys.readouterr().out, Page.at(folder.report)
    assert "Run lenet on 1 device" in printed
    assert re.search(r"\n +2 .* 1\.00x\n", printed)
    assert "the configured baseline (1 x 32, tuned rate) was sooner, and over it the speedup is 1.00." in page.text
    assert "inconclusive Sooner at the target — no gain beyond the noise" in page.part("checks")


def test_a_point_waits_for_all_its_trials_and_keeps_its_row(run, capsys):
    def result(cell):
        return {"status": "failed"} if (cell.devices, cell.lr) == (2, 1) else reaching(2)

    folder = run(TUNED | {"tune": {"lr": RATES, "batch": 32}}, result)
    assert {devices for devices, *_ in repeats(folder)} == {1}
    _, point = folder.table("convergence").to_dict("records")
    assert (point["parity"], point["target_status"]) == ("not measured", "not measured")
    assert "its trials have not finished" in point["note"]
    assert main(["plan", "--profile", "slurm"]) == 0
    assert "Up to 2 more cells" in capsys.readouterr().out


def test_the_budget_counts_the_repeats_that_are_yet_to_be_chosen(here, capsys):
    tuned = LEARN | {"tune": {"lr": RATES}, "repeats": 2, "time_limit_minutes": 60, "continuations": 0}
    here(study_of(tuned, max_device_hours=4))
    assert main(["plan"]) == 1
    assert "can cost 5.7 device-hours" in capsys.readouterr().err  # Five cells, and two evaluations of 20 minutes.


def test_if_every_candidate_diverges_the_point_says_so(run):
    folder = run(
        TUNED | {"tune": {"lr": RATES, "batch": 32}}, lambda c: {"status": "diverged"} if c.devices > 1 else {}
    )
    _, point = folder.table("convergence").to_dict("records")
    assert (point["lr"], point["parity"], point["target_status"], point["diverged"]) == (
        0.01,
        "fails",
        "not reached",
        2,
    )


def test_strong_scaling_tunes_its_one_global_batch_once(run):
    folder = run(TUNED | {"scaling": "strong", "tune": {"lr": RATES, "batch": 32}}, best_at({32: 0.1}))
    assert folder.table("tuning")["devices"].tolist() == [1, 1, 1]
    assert repeats(folder)[2:] == [(2, 32, 0.1, 0), (2, 32, 0.1, 1)]


def test_a_batch_study_brackets_both_limits_and_says_what_helped(run):
    def result(cell):
        """Unchanged, it learns up to 64. At 256 it needs another `lr` and augmentation; at 1,024 nothing helps."""
        helped = (cell.lr == 1) + (cell.augmentation == "light")
        final = {32: 0.95 - 0.01 * helped, 64: 0.95 - 0.001 * helped, 256: 0.91 + 0.02 * helped, 1024: 0.6}
        final = final[cell.global_batch] + cell.seed % 2 * 1e-4
        curve = reaching({32: 2, 64: 3, 256: 7}[cell.global_batch], final) if final > 0.9 else {"accuracies": [final]}
        return curve | {"test_accuracy": final}

    study = LEARN | {"simulate": True, "global_batch": [64, 256, 1024], "repeats": 2, "target": {"val_accuracy": 0.9}}
    folder = run(study | {"tune": {"lr": [0.1, 1], "augmentation": ["none", "light"]}}, result)
    (row,) = folder.table("batch").to_dict("records")
    assert [row[key] for key in ("x_holds", "x_fails", "y_holds", "y_fails")] == [64, 256, 256, 1024]
    assert row["y_helped"] == (
        "a higher learning rate (+2.0 points in the trials) and more augmentation (+2.0 points in the trials)"
    )
    assert row["critical_batch_low"] < 50 < row["critical_batch_high"]
    assert "leaves out 1,024, where the target was not reached" in row["note"]
    table = folder.table("convergence")
    assert table["devices"].tolist() == [1, 2, 8, 32] * 2
    assert set(table["basis"]) == {"simulated"}
    assert table["target_status"].tolist() == ["reached", "reached", "reached", "not reached"] * 2
    said = "holds up to a batch of 64, and is worse at 256. With the best recipe that was tried, accuracy holds up to"
    assert f"{said} a batch of 256, and is worse at 1,024." in Page.at(folder.report).section("batch")


def test_without_tuning_the_limits_come_from_the_rate_rules(run):
    def result(cell):
        return {"test_accuracy": (0.9 if cell.lr / cell.global_batch > 1e-4 else 0.5) + cell.seed * 1e-4}

    folder = run(LEARN | {"global_batch": [64, 128], "lr_rule": ["none", "linear"], "repeats": 2}, result)
    (row,) = folder.table("batch").to_dict("records")
    assert [row[key] for key in ("x_holds", "x_fails", "y_holds", "y_helped")] == [
        64,
        128,
        128,
        "a higher learning rate",
    ]
    assert (math.isnan(row["y_fails"]), row["baseline"]) == (True, "1 x 32, untuned")


def test_the_baseline_for_time_is_the_soonest_recipe_even_if_the_goal_is_accuracy(run):
    curves = {0.1: reaching(7, 0.99), 0.2: reaching(2)}
    folder = run(TUNED | {"tune": {"lr": [0.1, 0.2], "batch": 32, "goal": "accuracy"}}, lambda cell: curves[cell.lr])
    table = folder.table("convergence")
    assert table[["recipe", "lr"]].to_numpy().tolist() == [["tuned", 0.1], ["tuned", 0.1], ["fastest", 0.2]]
    assert table["speedup_to_target"].tolist() == pytest.approx([2 / 7, 2 / 7, 1])


def test_a_winner_that_was_only_lucky_does_not_flatter_the_speedup_unsaid(run):
    def result(cell):
        return reaching((1 if cell.seed == TRIAL_SEED else 6) if (cell.devices, cell.global_batch) == (1, 64) else 3)

    _, point, _ = run(TUNED | {"tune": {"lr": 0.1}}, result).table("convergence").to_dict("records")
    assert point["speedup_to_target"] == pytest.approx(2)
    assert "over it the speedup is 1.00x" in point["note"]


def test_a_batch_whose_tuning_has_not_finished_does_not_fail(run):
    def result(cell):
        if cell.global_batch == 256 and cell.lr == 1:
            return {"status": "failed"}
        return {"test_accuracy": (0.9 if cell.global_batch == 32 else 0.5) + cell.seed * 1e-4}

    folder = run(LEARN | {"global_batch": 256, "repeats": 2, "tune": {"lr": [0.1, 1]}}, result)
    (row,) = folder.table("batch").to_dict("records")
    assert (row["x_fails"], math.isnan(row["y_fails"])) == (256, True)
    assert "for Y, parity is not measured at 256" in row["note"]


def test_a_command_that_counts_epochs_from_zero_and_no_steps_is_tuned_by_its_validations(here):
    command = COMMAND | {"measure": "convergence", "command": "run {lr}", "metrics": "(?P<val_accuracy>.+)"}
    folder = here(study_of(command | {"target": {"val_accuracy": 0.9}, "tune": {"lr": [0.1, 1], "batch": 8}}))
    for cell in folder.cells().values():
        attempt = store_result(cell)
        scores = {0.1: (0.5, 0.99), 1: (0.9, 0.9)}[cell.lr]
        curve = [
            CurvePoint(*[math.nan] * 2, epoch, 1 + epoch, *[math.nan] * 2, one) for epoch, one in enumerate(scores)
        ]
        write_trace(attempt.trace, Progress(curve=curve), [StepLog.empty(0)], [], attempt.outcome)
    assert repeats(folder) == [(1, 8, 1, 0)]


def test_a_trial_whose_curve_cannot_be_read_decides_nothing_and_runs_again(here):
    folder = here(study_of(TUNED | {"devices": 1, "tune": {"lr": RATES, "batch": 32}}))
    trials = {name: store_result(cell, **reaching(2)) for name, cell in folder.cells().items()}
    assert len(folder.cells()) > len(trials)
    name, attempt = trials.popitem()
    wrong_shape(attempt.trace, None)
    plan = load_plan([])
    assert (plan.to_train, "trace.h5 of attempt 1 is damaged" in plan.failure(name)) == ((name,), True)
