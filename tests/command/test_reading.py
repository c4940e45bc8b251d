"""What is read from lines with known times must be what a hand calculation gives."""

import contextlib
import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import COMMAND, cells_of

from scalestudy.command.placeholders import filled
from scalestudy.command.reading import Reading
from scalestudy.errors import StudyError

SPEED = r"speed (?P<samples_per_second>\S+)"


def read(lines, **settings):
    """Of two devices with 8 samples each. `lines` has each line by its time."""
    reading = Reading(cells_of(COMMAND | {"devices": 2, "metrics": SPEED} | settings)[1])
    for seconds, line in lines.items():
        reading.add(seconds, line)
    return reading.result(whole_seconds=99)


@pytest.mark.parametrize(("scope", "expected"), [("job", 1500), ("device", 3000)])
def test_speeds_are_a_harmonic_mean_without_the_warm_up(scope, expected):
    lines = dict(enumerate(["speed 0", "speed 5", "hello", "speed 1,000.0", "speed 3e3"]))
    assert read(lines, untimed_steps=2, metrics_scope=scope)[0]["samples_per_second"] == pytest.approx(expected)


@pytest.mark.parametrize(("unit", "expected"), [({}, 160), ({"unit": "tokens", "tokens_per_sample": 100}, 16_000)])
def test_steps_are_timed_by_their_lines_even_if_the_count_starts_again(unit, expected):
    lines = {50: "step 10", 51: "step 20", 51.5: "step 20", 52: "step 30", 80: "step 10", 81: "step 20"}
    outcome, *_ = read(lines, metrics=r"step (?P<step>\d+)", untimed_steps=1, **unit)
    assert outcome["samples_per_second"] == pytest.approx(expected)


def test_a_curve_joins_lines_and_turns_percent_into_fractions():
    patterns = ["(?P<start>go)", r"it (?P<step>\d+)", r"acc (?P<val_accuracy>[\d.]+)", r"loss (?P<val_loss>\S+)"]
    lines = {4: "go", 5: "it 10", 6: "acc 0.9", 7: "loss 2", 8: "it 20 acc 80 loss 1", 9: "test 0.5%"}
    outcome, curve, scores = read(lines, measure="convergence", metrics=[*patterns, r"test (?P<test_accuracy>[\d.]+)"])
    found = [(one.samples, one.train_seconds, one.val_accuracy, one.val_loss) for one in curve]
    assert found == [(160, 2, pytest.approx(0.009), 2), (320, 4, 0.8, 1)]
    assert (scores, outcome["clock"]) == ({"test_accuracy": 0.005}, "its clock includes the program's own evaluation")


def mllog(milliseconds, key, value=None, **metadata):
    return f"0: :::MLLOG {json.dumps({'time_ms': milliseconds, 'key': key, 'value': value, 'metadata': metadata})}"


def test_mlperf_s_lines_keep_their_own_clock():
    lines = [
        mllog(1000, "init_start"),
        mllog(5000, "run_start"),
        mllog(6000, "tracked_stats", {"throughput": 70.0}),
        ':::MLLOG {"cut sho',
        mllog(7500, "eval_accuracy", 0.759, epoch_num=4),
    ]
    outcome, (point,), _ = read(dict(enumerate(lines)), measure="convergence", metrics="mlperf")
    assert (outcome["samples_per_second"], point.train_seconds, point.epoch, point.val_accuracy) == (70, 2.5, 4, 0.759)
    assert math.isnan(point.samples)


@pytest.mark.parametrize(
    ("lines", "metrics", "message"),
    [
        ({1: "speed 5"}, [SPEED, r"acc (?P<val_accuracy>\S+)"], "matches the pattern 'acc"),
        ({1: "speed 1,234.5 img/s"}, "speed (?P<samples_per_second>[0-9.]+)", 'took only "1"'),
        ({1: "speed 1.2e+04"}, "speed (?P<samples_per_second>[0-9.]+)", 'took only "1.2"'),
        ({1: "speed 12,5"}, SPEED, "which is no number"),
        ({1: "step 1", 1.001: "step 2"}, r"step (?P<step>\d+)", "all printed at once"),
        ({1: "step 1"}, r"step (?P<step>\d+)", "no two steps"),
    ],
)
def test_output_that_would_give_a_wrong_figure_fails(lines, metrics, message):
    with pytest.raises(StudyError, match=message):
        read(lines, metrics=metrics)


@given(st.lists(st.text("0123456789.,e-naif% ", max_size=8), max_size=5))
def test_any_text_gives_a_speed_above_zero_or_a_clear_error(texts):
    with contextlib.suppress(StudyError):
        assert 0 < read({n: f"speed {text}" for n, text in enumerate(texts)})[0]["samples_per_second"] < math.inf


@given(st.text())
def test_a_value_is_filled_in_once_and_as_it_is(value):
    words = ["--a={a}", "{a}", '{"k": 1}', "${HOME}", "{{a}}"]
    assert filled(words, {"a": value}) == [f"--a={value}", value, '{"k": 1}', "${HOME}", "{a}"]
