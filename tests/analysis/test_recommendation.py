"""Each run reaches its target after 1,000 samples, so the right times follow from the speeds by hand."""

import pytest
from support import COMMAND, LEARN, SPEED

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
