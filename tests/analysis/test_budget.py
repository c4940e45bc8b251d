"""The budget of a full run, against a made-up machine whose true speeds are known."""

import math
from dataclasses import replace

import pytest
from pages import Page
from simulated.lab import Lab, Result, curve_of, findings_of
from simulated.studies import LEARN, LEARN_TEXT, SPEED, TIME_TEXT, study

from scalestudy.analysis.budget_sums import UnknownLengthError, bill_for, length_in
from scalestudy.config.yaml_files import merged
from scalestudy.core.full_run import FullRun
from scalestudy.report import proposal
from scalestudy.report.headlines import headlines
from scalestudy.report.summary import terminal_summary
from scalestudy.results.doubts import DoubtKind, has_kind
from scalestudy.results.speed import SAMPLES, Speed, Unit
from scalestudy.stats.estimate import Estimate

DAY = 86_400
NODES_OF_4 = {"label": "cluster", "device": "gpu", "devices_per_node": 4}
SWEEP = SPEED | {"devices": [1, 2, 4, 8, 16], "repeats": 3}


def true_speed(devices):
    return 100 * devices / (1 + 0.02 * math.log2(devices))


def machine(speed=true_speed, **outcome):
    def run(cell, _):
        watts = {"watts": 300.0 * cell.devices} if outcome.get("watts") else {}
        noise = 1 + 0.002 * (cell.seed % 3 - 1)
        return Result(speed=speed(cell.devices) * noise, outcome=outcome | watts)

    return run


def by_devices(findings):
    return {row.devices: row for row in findings.budget}


def answer(findings):
    return headlines(findings)["recommendation"]


@pytest.fixture(scope="module")
def swept():
    config = study(SWEEP, hardware=NODES_OF_4, goal={"samples": "2B", "runs": 3})
    config["what_if"] = {"devices": [6, 32, 64], "price_per_device_hour": 2.5}
    return findings_of(config, machine(watts=True))


def test_a_measured_row_is_the_goal_over_its_speed_with_its_start_up(swept):
    row, hours = by_devices(swept)[8], (2e9 / true_speed(8) + 2) / 3600
    assert row.overhead_seconds == 2
    assert [figure.value for figure in row.bill[:5]] == pytest.approx(
        [hours / 24, 8 * hours, 2 * hours, 2.5 * 8 * hours, 2.4 * hours], rel=1e-4
    )
    assert row.bill.days.low < hours / 24 < row.bill.days.high


def test_a_predicted_row_holds_the_truth_and_says_where_its_power_is_from(swept):
    row = by_devices(swept)[64]
    assert row.bill.days.low < 2e9 / true_speed(64) / DAY < row.bill.days.high
    assert row.naive_days == pytest.approx(2e9 / (4 * true_speed(16)) / DAY, rel=1e-3)
    assert row.held_out.points
    assert row.bill.kwh.value == pytest.approx(64 * 0.3 * 24 * row.bill.days.value)
    assert "the 300 W that were measured on 16 devices" in row.caveats.note
    assert "no time of validation was measured" in row.caveats.note


def test_idle_devices_are_billed_and_draw_no_counted_power(swept):
    bill = by_devices(swept)[6].bill
    hours = 24 * bill.days.value
    assert bill.billed_devices == 8
    assert [figure.value for figure in bill[1:5]] == pytest.approx([8 * hours, 2 * hours, 20 * hours, 1.8 * hours])


def test_whole_nodes_are_billed_where_the_study_asks_for_them():
    config = study(SPEED, hardware=NODES_OF_4, goal={"samples": 1e9})
    shared, whole = (findings_of(config | {"slurm": {"exclusive": flag}}, machine()) for flag in (False, True))
    assert [by_devices(each)[1].bill.billed_devices for each in (shared, whole)] == [1, 4]
    assert not any(row.bill.kwh.is_known or row.bill.cost.is_known for row in whole.budget)


def test_the_first_answer_is_the_one_line(swept):
    (pick,) = swept.picks
    assert f"Run resnet50 on 64 GPUs: it takes about {pick.bill.days.value:.2f} days" in terminal_summary(swept)
    assert next(iter(headlines(swept))) == "recommendation"
    first = Page.of(swept).section("recommendation")
    assert first.startswith(f"For resnet50, 2 billion samples take ~{pick.bill.days.value:.2f} days [")
    assert " on 64 GPUs, with allreduce, a micro-batch of 32 and a global batch of 2,048, for ~" in first
    assert "Nothing here shows that so large a batch learns as well" in first


def test_the_proposal_s_sum_adds_up_to_the_hours_of_all_runs(swept):
    (line,) = (line for line in proposal.markdown(swept).splitlines() if line.startswith("Hours requested"))
    words = line.replace(",", "").replace("\\~", "").replace("(", "").split()
    runs, steps, each, overhead = (float(words[place]) for place in (2, 5, 8, 13))
    total = float(words[words.index("=") + 1])
    assert (runs, steps) == (3, round(2e9 / 2048))
    assert total == pytest.approx(runs * (steps * each + overhead), rel=2e-4)
    assert total == pytest.approx(3 * 16 * 2e9 / true_speed(64) / 3600, rel=0.05)


def test_a_goal_runs_no_cell_again_and_predicts_the_default_counts():
    lab = Lab(machine())
    assert not lab.run(study(SPEED)).budget
    config = study(SPEED, goal={"samples": 1e9})
    assert not lab.plan(config).to_train
    rows = [(row.devices, row.basis) for row in lab.run(config).budget]
    assert rows == [(1, "measured"), (2, "measured"), (4, "predicted"), (8, "predicted")]


@pytest.mark.parametrize(("least", "devices"), [(0.95, 1), (0.7, 4), (0.6, 8)])
def test_the_choice_is_the_largest_count_above_the_least_efficiency(least, devices):
    efficiencies = {1: 1, 2: 0.9, 4: 0.8, 8: 0.65, 16: 0.4}
    config = study(SWEEP, goal={"samples": 1e9}, what_if={"least_efficiency": least, "devices": 16})
    findings = findings_of(config, machine(lambda count: 100 * count * efficiencies[count]))
    assert [row.devices for row in findings.budget if row.is_recommended] == [devices]


def test_no_prediction_is_recommended_beyond_a_count_that_gained_nothing():
    config = study(SPEED | {"devices": [1, 2, 4], "repeats": 3}, goal={"samples": 1e9})
    findings = findings_of(config | {"what_if": {"least_efficiency": 0.01}}, machine(lambda count: 100 * min(count, 2)))
    assert all(row.is_ruled_out for row in findings.budget if row.is_predicted and row.bill.days.is_known)
    assert [pick.devices for pick in findings.picks] == [2]


def test_a_slow_series_does_not_win_by_its_efficiency():
    def two_syncs(cell, _):
        is_quick = cell.precision == "fp16"
        return Result(speed={1: 200, 2: 360, 4: 500}[cell.devices] if is_quick else 100 * cell.devices)

    experiment = SPEED | {"devices": [1, 2, 4], "precision": ["fp32", "fp16"]}
    config = study(experiment, hardware=NODES_OF_4, goal={"samples": 1e9}, what_if={"devices": 4})
    findings = findings_of(config, two_syncs)
    assert [(pick.setup.computation.precision, pick.devices) for pick in findings.picks] == [("fp16", 2)]
    assert "fp16" in answer(findings).text


def test_doubts_travel_into_the_budget_and_unreliable_timings_choose_nothing():
    def suspended(cell, _):
        return Result(speed=100 * cell.devices, provenance={"unreliable": "it was oversubscribed"})

    findings = findings_of(study(SPEED, goal={"samples": 1e9}), suspended)
    assert findings.table("budget")["doubts"].str.contains("unreliable").all()
    assert answer(findings).text == "The time of 1 billion samples is not known: there is no reliable speed."


def test_tokens_and_samples_convert_only_by_a_known_sequence_length():
    text = TIME_TEXT | {"sequence_length": 128}
    in_tokens = findings_of(study(text, goal={"tokens": "1.28B"}), machine(startup_seconds=0))
    assert by_devices(in_tokens)[1].bill.days.value == pytest.approx(1e7 / 100 / DAY, rel=0.003)
    images = findings_of(study(SPEED, goal={"tokens": 1e9}), machine())
    assert images.table("budget")["days"].isna().all()
    assert "counts samples and the goal tokens, and no sequence length is known" in answer(images).text
    with pytest.raises(UnknownLengthError, match="counts tokens and the goal samples"):
        length_in(Unit("tokens", None), FullRun(10, "samples"))
    assert length_in(Unit("tokens", 512), FullRun(2, "epochs", dataset_samples=10)) == 10_240


def test_an_epoch_is_the_packed_dataset_s_unless_its_size_is_stated():
    experiments = {"real": SPEED | {"dataset": "mnist-5k", "model": "lenet"}, "made": SPEED | {"model": "lenet"}}
    lab = Lab(machine(startup_seconds=0))
    unpacked = lab.run({"experiments": experiments, "goal": {"epochs": 10}})
    assert "the size of an epoch is not known" in answer(unpacked).text
    stated = lab.run({"experiments": experiments, "goal": {"epochs": 10, "dataset_samples": "1M"}})
    for findings, size in ((unpacked, 4000), (stated, 1e6)):
        packed = replace(findings, terms=findings.terms._replace(epoch_sizes={"mnist-5k": {"samples": 4000}}))
        days = [row.bill.days.value for row in packed.budget if row.devices == 1]
        assert days == pytest.approx([10 * size / 100 / DAY] * 2, rel=0.003)


def test_validation_grows_with_the_epochs_but_not_with_a_language_model_s_tokens():
    def validating(cell, _):
        return Result(speed=100, outcome={"train_seconds": 50.0, "validation_seconds": 5.0, "startup_seconds": 0})

    images = findings_of(study(LEARN | {"devices": 1}, goal={"samples": 1e6}), validating)
    text = findings_of(study(LEARN_TEXT | {"devices": 1}, goal={"samples": 1e6}), validating)
    seconds = [by_devices(each)[1].bill.days.value * DAY for each in (images, text)]
    assert seconds == pytest.approx([11_000, 10_005])


def test_a_weakly_scaled_batch_beyond_the_critical_one_is_doubted_and_the_advice_settles_it():
    critical = 200

    def learning(cell, _):
        speed = true_speed(cell.devices) * (1 + 0.002 * (cell.seed % 3))
        if not cell.measures_convergence:
            return Result(speed=speed)
        needed = 1 + cell.global_batch / critical
        curve = curve_of(cell, speed, lambda epoch: (0.91, 0.3) if epoch >= needed else (0.5, 1.0))
        return Result(speed=speed, curve=curve)

    batches = LEARN | {"simulate": True, "global_batch": [32, 128, 512], "epochs": 5, "validations_per_epoch": 50}
    del batches["devices"]
    config = {"experiments": {"speed": SWEEP | {"model": "lenet"}, "batches": batches}, "goal": {"samples": 1e9}}
    lab = Lab(learning)
    findings = lab.run(config | {"what_if": {"devices": 32}})
    doubted = [row.devices for row in findings.budget if has_kind(row.doubts, DoubtKind.BEYOND_CRITICAL_BATCH)]
    assert doubted == [8, 16, 32]  # With 32 samples each.
    assert [pick.devices for pick in findings.picks] == [4]
    assert has_kind(answer(findings).doubts, DoubtKind.BEYOND_CRITICAL_BATCH)

    (doubt,) = (doubt for doubt in findings.doubts if doubt.kind is DoubtKind.BEYOND_CRITICAL_BATCH)
    (pick,) = lab.run(merged(config, doubt.advice.changes)).picks
    assert pick.devices >= 32
    assert pick.global_batch <= critical


def test_a_bill_s_range_is_its_speed_s_turned_round():
    bill = bill_for(FullRun(DAY * 100, "samples"), Speed(Estimate(100, 50, 200), SAMPLES), devices=3)
    assert (bill.days.value, bill.days.low, bill.days.high) == pytest.approx((1, 0.5, 2))
    assert bill.device_hours.value == pytest.approx(72)
    assert not bill.node_hours.is_known
