"""Language models, on machines whose speed in tokens, and whose tokens to a loss, are known."""

import math

from simulated.lab import Result, findings_of
from simulated.studies import CLUSTER, LEARN_TEXT, TIME_TEXT, study
from simulated.verdict import Row, first_screen_doubts, has_passed

from scalestudy.report.headlines import headlines
from scalestudy.report.numbers import rounded, times, with_interval
from scalestudy.store.trace import CurvePoint
from scalestudy.training.schedule import Schedule

TRAIN_TOKENS = 10**9
NOISE_SCALE_SEQUENCES = 50


def decoder(loss_after, tokens_per_second=lambda cell: 10_000 * cell.devices**0.9):
    """`loss_after` is called with the cell and the tokens that it has seen."""

    def machine(cell, _):
        speed = tokens_per_second(cell) * (1, 1.004, 0.996)[cell.seed % 3] / cell.sequence_length
        curve = []
        for step in sorted(Schedule(cell, TRAIN_TOKENS // cell.sequence_length).validations):
            samples = step * cell.global_batch
            tokens = samples * cell.sequence_length
            loss = loss_after(cell, tokens) + 0.001 * (cell.seed % 3)
            scores = loss, loss, math.nan, NOISE_SCALE_SEQUENCES, 1.0
            curve.append(CurvePoint(step, samples, tokens / TRAIN_TOKENS, samples / speed, *scores))
        return Result(speed=speed, curve=tuple(curve), evaluation={"test_loss": curve[-1].val_loss} if curve else {})

    return machine


def arriving(tokens_needed):
    """A loss that meets the target of `LEARN_TEXT` after so many tokens."""
    return lambda cell, tokens: 2.0 if tokens >= tokens_needed(cell) else 3.0


def equal_tokens_and_a_worse_loss(_studies):
    machine = decoder(lambda cell, tokens: 2 + 10**6 / tokens + 0.1 * (cell.devices - 1))
    findings = findings_of(study(LEARN_TEXT), machine)
    parity = findings.convergence[1].parity
    holds = parity == "fails" and not has_passed(findings, "Loss holds")
    return Row("Twice the batch ends 0.1 higher in loss, after the same tokens", "fails", parity, holds)


def last_step_far_past_the_budget(_studies):
    findings = findings_of(study(LEARN_TEXT | {"tokens": 1024, "batch": 8}), decoder(lambda cell, tokens: 2.0))
    is_doubted = "unequal_epochs" in first_screen_doubts(findings) and not has_passed(findings, "Loss holds")
    said = "in doubt: unequal epochs" if is_doubted else "with no doubt"
    return Row("One step of the larger batch is twice the budget of tokens", "no comparison", said, is_doubted)


def time_to_a_loss(_studies):
    machine = decoder(arriving(lambda cell: 5.1e6 * 1.2 ** (cell.devices - 1)))
    point = findings_of(study(LEARN_TEXT | {"validations": 100}), machine).convergence[1]
    speedup, tokens, truth = point.speedup_to_target, point.tokens_to_target, 2**0.9 / 1.2
    holds = speedup.low <= truth <= speedup.high and tokens.low <= 6.12e6 <= tokens.high < 6.3e6
    case = "Two devices do 1.87x the tokens a second, and need 1.2 times the tokens"
    return Row(case, times(truth), with_interval(speedup, times), holds)


def critical_batch_in_tokens(_studies):
    config = LEARN_TEXT | {"devices": 1, "global_batch": [16, 64, 256, 1024], "accumulation": 1, "validations": 500}
    machine = decoder(arriving(lambda cell: 10**6 * (1 + cell.global_batch * cell.sequence_length / 20_000)))
    findings = findings_of(study(config), machine)
    (limits,) = findings.batch
    found = limits.critical_batch_tokens
    is_said = f"about {rounded(found.value)} tokens" in headlines(findings)["batch"].text
    holds = found.low <= 20_000 <= found.high < 25_000 and limits.noise_scale_tokens == NOISE_SCALE_SEQUENCES * 128
    return Row(
        "A critical batch, in sequences of 128", "20,000 tokens", with_interval(found, rounded), holds and is_said
    )


def tuned_length_in_tokens(_studies):
    """As under a decaying schedule, the target is met at nine tenths of any run that is long enough."""
    config = LEARN_TEXT | {"tune": {"lr": 0.001, "tokens": [2e6, 4e6], "batch": 16}}
    machine = decoder(arriving(lambda cell: max(0.9 * cell.tokens, 3e6 * cell.devices)))
    points = findings_of(study(config), machine).convergence
    lengths = [point.time_tokens for point in points if point.setup.listed]
    case = "One device needs 3M tokens and two need 6M; lengths of 2M, 4M and 10M are tried"
    return Row(case, "4M and 10M", " and ".join(f"{length / 1e6:g}M" for length in lengths), lengths == [4e6, 1e7])


def search_beyond_the_lengths(_studies):
    config = LEARN_TEXT | {"devices": 1, "tune": {"lr": 0.001, "tokens": 5e6, "batch": 16, "extend": 12}}
    machine = decoder(arriving(lambda cell: max(0.9 * cell.tokens, 1e6)))
    length = findings_of(study(config), machine).convergence[0].time_tokens
    case = "1M tokens are enough, and the search starts from lengths of 5M and 10M"
    return Row(case, "a length just over 1M", f"{length / 1e6:g}M", 1e6 <= length <= 1.25e6)


def divided_models_are_predicted(_studies):
    config = TIME_TEXT | {"devices": [2, 4, 8], "sync": ["allreduce", "fsdp", "hsdp"], "tensor_parallel": [1, 2]}
    findings = findings_of(study(config, hardware=CLUSTER, what_if={"devices": [8, 16]}), decoder(None))
    speeds = [prediction.setup.as_said(prediction.speed).per_second for prediction in findings.predictions]
    right = [speed for speed in speeds if speed.low <= 10_000 * 16**0.9 <= speed.high]
    holds = len(speeds) == len(right) == 6 and "divided_model" not in first_screen_doubts(findings)
    case = "Six layouts on up to 8 devices, five of which divide the model"
    return Row(case, "121,000 tokens/s on 16", f"{len(right)} of {len(speeds)} ranges hold it", holds)


CASES = [
    equal_tokens_and_a_worse_loss,
    last_step_far_past_the_budget,
    time_to_a_loss,
    critical_batch_in_tokens,
    tuned_length_in_tokens,
    search_beyond_the_lengths,
    divided_models_are_predicted,
]
