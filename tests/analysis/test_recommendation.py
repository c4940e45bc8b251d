"""Each run reaches its target after 1,000 samples, so the right times follow from the speeds by hand."""

import pytest
from simulated.cases_forecast import LEARN as SIMULATED_LEARN
from simulated.cases_forecast import SPEED as SIMULATED_SPEED
from simulated.cases_forecast import named, result_of, study
from simulated.lab import Result, curve_of
from simulated.lab import findings_of as simulated_findings
from simulated.studies import LEARN as LAB_LEARN
from simulated.studies import arriving_at
from support import COMMAND, LEARN, SPEED

from scalestudy.analysis.recommendation import is_clearly_less
from scalestudy.report.headlines import headlines
from scalestudy.results.doubts import DoubtKind

AT_ONCE = {"accuracies": [0.9]}
IN_TOKENS = COMMAND | {
    "measure": "convergence",
    "command": "run {batch_per_device}",
    "metrics": r"speed (?P<samples_per_second>\d+) (?P<val_accuracy>\d+)",
    "unit": "tokens",
    "target": {"val_accuracy": 0.9},
}


def times(findings):
    return {
        (str(option.scenario), option.devices): option.seconds_to_target.value for option in findings.recommendation
    }


def test_a_time_from_a_speed_in_tokens_counts_the_tokens_of_a_sample(findings_of):
    findings = findings_of(
        {"one": IN_TOKENS | {"tokens_per_sample": 1024}},
        lambda cell: {"speed": 1000 / 640, "samples_per_second": 1600, **AT_ONCE},
        what_if={"devices": 1, "compute_speedup": 2},
    )
    assert times(findings) == pytest.approx({("same hardware", 1): 640, ("2x compute", 1): 320}, rel=0.01)
    assert findings.predictions[0].speed.per_second.value == pytest.approx(3200, rel=0.01)


def test_tokens_that_cannot_be_turned_into_samples_give_a_speed_and_no_time(findings_of):
    findings = findings_of(
        {"one": IN_TOKENS},
        lambda cell: {"speed": 1000 / 640, "samples_per_second": 1600, **AT_ONCE},
        what_if={"devices": 1, "compute_speedup": 2},
    )
    assert times(findings) == pytest.approx({("same hardware", 1): 640})
    assert findings.predictions[0].speed.per_second.value == pytest.approx(3200, rel=0.01)


def test_a_published_speed_in_samples_is_not_set_against_one_in_tokens(findings_of):
    def speedup(**unit):
        program = COMMAND | {"model": "resnet50"} | unit
        what_if = {"devices": 1, "device": "V100"}
        speed = 100 * unit.get("tokens_per_sample", 1)
        (prediction,) = findings_of({"one": program}, lambda cell: {"speed": speed}, what_if=what_if).predictions
        return prediction.speed.per_second.value / speed

    assert speedup(unit="tokens", tokens_per_sample=1024) == pytest.approx(speedup())
    assert not speedup(unit="tokens") > 0


def test_only_a_sync_that_learns_alike_lends_its_speed(findings_of):
    """local-sgd is far the fastest, but the samples that all-reduce needed say nothing of what it would need."""
    learn = LEARN | {"simulate": True, "batch": 8, "devices": 2, "target": {"val_accuracy": 0.9}}
    speed = SPEED | {"devices": 2, "steps": 8, "sync": ["sharded", "local-sgd"]}
    speeds = {"none": 100, "sharded": 125, "local-sgd": 200}
    findings = findings_of(
        {"learn": learn, "speed": speed}, lambda cell: {"speed": speeds[cell.sync], **AT_ONCE}, what_if={"devices": 2}
    )
    (on_two,) = [option for option in findings.recommendation if option.devices == 2]
    assert (str(on_two.algorithm), on_two.seconds_to_target.value) == ("sharded", pytest.approx(8, rel=0.02))


def learnt(devices, speed, what_if=None, **more):
    """The findings of runs that meet the target after 250,000 samples."""
    config = study(what_if, learn=SIMULATED_LEARN | {"devices": devices})
    return simulated_findings(config, lambda cell, _: result_of(cell, speed(cell) * (1 + cell.seed / 200), **more))


@pytest.mark.parametrize(("is_exclusive", "billed"), [(False, [1, 4, 16]), (True, [8, 8, 16])])
def test_every_device_that_a_job_keeps_from_others_is_billed(is_exclusive, billed):
    findings = learnt(
        [1, 4, 12],
        lambda cell: 250 * cell.devices,
        {"devices": 24, "price_per_device_hour": 3600},
        provenance={"slurm": {"exclusive": is_exclusive}},
        outcome={"startup_seconds": 100, "validation_seconds": 60},
    )
    table = findings.table("recommendation").set_index("devices")
    assert table["billed_devices"][[1, 4, 12]].tolist() == billed
    assert table["wall_seconds"][4] == pytest.approx(250 + 100 + 30, rel=0.01)
    assert table["cost"].tolist() == pytest.approx((table["billed_devices"] * table["wall_seconds"]).tolist())
    assert table["billed_devices"][24] == 24
    assert 100 < table["wall_seconds"][24] - table["seconds_to_target"][24] < 130
    assert named(findings, "is_cheapest") == [4 if is_exclusive else 1]


def test_of_counts_that_tie_the_cheapest_is_named_and_no_count_beyond_them():
    findings = learnt([1, 2, 4], lambda cell: {1: 250, 2: 490, 4: 495}[cell.devices], {"devices": 8})
    assert (named(findings, "is_fastest"), named(findings, "is_ruled_out")) == ([2], [8])
    text = headlines(findings)["recommendation"].text
    assert "2 and 4 devices tie for the soonest, and the cheapest of those is 2 devices" in text


def test_a_count_that_is_clearly_ahead_is_the_fastest():
    findings = learnt([1, 2, 4], lambda cell: 250 * cell.devices**0.9)
    assert (named(findings, "is_fastest"), named(findings, "ties_for_fastest")) == ([4], [])
    assert named(findings, "is_largest_efficient") == [4]


def test_a_prediction_and_its_headline_carry_the_doubts_of_the_points_that_it_rests_on():
    findings = learnt(
        [1, 2, 4], lambda cell: 250 * cell.devices / (3 if (cell.devices, cell.seed) == (2, 0) else 1), {"devices": 8}
    )
    (doubt,) = {doubt for point in findings.scaling for doubt in point.doubts if doubt.kind is DoubtKind.WIDE_SPREAD}
    assert doubt in findings.predictions[0].doubts
    assert doubt in findings.recommendation[-1].doubts
    assert all(doubt in headlines(findings)[name].doubts for name in ("what_if", "recommendation"))


def test_a_wide_prediction_does_not_make_a_clearly_later_count_tie_for_the_soonest():
    def machine(cell, _):
        speed = 1000 * cell.devices**0.85 * (1 + cell.seed / 50)
        return Result(speed=speed, curve=curve_of(cell, speed, arriving_at(2.5)))

    experiment = LAB_LEARN | {"devices": [1, 2, 4, 8], "validations_per_epoch": 10}
    findings = simulated_findings({"experiments": {"one": experiment}, "what_if": {"devices": [16, 32]}}, machine)
    options = {option.devices: option for option in findings.recommendation}
    least = min(options.values(), key=lambda option: option.wall_seconds.value)
    assert (least.basis, is_clearly_less(least.wall_seconds, options[1].wall_seconds)) == ("predicted", False)
    assert [count for count, option in options.items() if option.ties_for_fastest] == [8, 16, 32]


def test_a_time_from_speeds_on_synthetic_data_has_its_doubt_in_the_headline():
    learn = SIMULATED_LEARN | {"simulate": True, "devices": [1, 4]}
    config = study({"devices": 4}, learn=learn, speed=SIMULATED_SPEED | {"devices": [1, 4]})
    findings = simulated_findings(config, lambda cell, _: result_of(cell, 250 * cell.devices))
    (doubt,) = [
        doubt for doubt in headlines(findings)["recommendation"].doubts if doubt.kind is DoubtKind.SYNTHETIC_SPEED
    ]
    assert doubt.wanted == (("dataset", "cifar10"),)
