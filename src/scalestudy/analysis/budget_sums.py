"""The arithmetic from a full run and a speed to days, device-hours, node-hours, cost and energy."""

import math
from typing import NamedTuple

from scalestudy.analysis.forecast.options import SECONDS_PER_HOUR, Site
from scalestudy.core.errors import StudyError
from scalestudy.core.full_run import FullRun
from scalestudy.results.speed import Speed, Unit
from scalestudy.stats.estimate import NAN, NO_ESTIMATE, Estimate

SECONDS_PER_DAY = 86_400
NO_TIME = Estimate(0.0, 0.0, 0.0)


class UnknownLengthError(StudyError):
    """The full run cannot be counted in a speed's unit."""


class Bill(NamedTuple):
    """What one full run takes. Each range is that of the speed. A figure that cannot be known is NaN."""

    days: Estimate = NO_ESTIMATE
    device_hours: Estimate = NO_ESTIMATE  # Of `billed_devices`.
    node_hours: Estimate = NO_ESTIMATE
    cost: Estimate = NO_ESTIMATE
    kwh: Estimate = NO_ESTIMATE  # Of the devices that work.
    billed_devices: int | None = None


def length_in(unit: Unit, full_run: FullRun, sequence_length: float | None = None) -> float:
    """How many of a speed's units the full run has. Tokens and samples convert only by a known sequence length."""
    amount, counted_in = full_run.amount, str(full_run.unit)
    if counted_in == "epochs" and unit.name != "epochs":
        if full_run.dataset_samples:
            amount, counted_in = amount * full_run.dataset_samples, "samples"
        elif full_run.dataset_tokens:
            amount, counted_in = amount * full_run.dataset_tokens, "tokens"
        else:
            raise UnknownLengthError(
                "the size of an epoch is not known; give --dataset-samples or --dataset-tokens, or in a study "
                "goal.dataset_samples or goal.dataset_tokens"
            )
    if counted_in == unit.name:
        return amount
    tokens_per_sample = unit.per_sample if unit.name == "tokens" and unit.per_sample else sequence_length
    if not tokens_per_sample or math.isnan(tokens_per_sample) or unit.name not in ("tokens", "samples"):
        raise UnknownLengthError(
            f"the speed counts {unit.name} and the goal {counted_in}, and no sequence length is known; "
            f"state it in a column or a key `sequence_length`, or give the goal in {unit.name}"
        )
    return amount * tokens_per_sample if unit.name == "tokens" else amount / tokens_per_sample


def bill_for(
    full_run: FullRun,
    speed: Speed,
    devices: int,
    devices_per_node: int | None = None,
    *,
    price: float | None = None,
    watts_per_device: float = NAN,
) -> Bill:
    """The bill of the steps of one run. Raises `UnknownLengthError` if the goal and the speed share no unit."""
    length = length_in(speed.unit, full_run)
    return bill_for_length(
        length, speed.per_second, devices, devices_per_node, price=price, watts_per_device=watts_per_device
    )


def bill_for_length(
    length: float,
    per_second: Estimate,
    devices: int,
    devices_per_node: int | None,
    *,
    price: float | None,
    watts_per_device: float,
    takes_whole_nodes: bool = False,
    overhead_seconds: Estimate = NO_TIME,
) -> Bill:
    """`length` and `per_second` count the same unit."""
    seconds = Estimate(
        length / per_second.value + overhead_seconds.value,
        length / per_second.high + overhead_seconds.low,
        length / per_second.low + overhead_seconds.high if per_second.low else math.inf,
    )
    hours = seconds.times(1 / SECONDS_PER_HOUR)
    billed_devices = Site(devices_per_node).devices_held(devices, takes_whole_nodes)
    device_hours = hours.times(billed_devices)
    return Bill(
        days=seconds.times(1 / SECONDS_PER_DAY),
        device_hours=device_hours,
        node_hours=hours.times(math.ceil(devices / devices_per_node)) if devices_per_node else NO_ESTIMATE,
        cost=device_hours.times(price or NAN),
        kwh=hours.times(devices * watts_per_device / 1000),
        billed_devices=billed_devices,
    )
