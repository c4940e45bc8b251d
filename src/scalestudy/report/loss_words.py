"""Which points and causes the diagnosis speaks of, and its sentences."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from scalestudy.analysis.diagnosis.losses import Loss
from scalestudy.analysis.scaling import ScalingPoint
from scalestudy.core.grouping import grouped
from scalestudy.core.words import counted
from scalestudy.report.numbers import percent, with_interval
from scalestudy.report.sentences import capital
from scalestudy.results.causes import Cause
from scalestudy.results.doubts import OF_SICK_NODES, Doubt, each_once

NOT_RECORDED = "Not recorded: its cells have no checkup."
LITTLE = 0.05  # A smaller loss needs no cause.
_NEARLY_AS_LARGE = 0.5  # Of the largest cause's share.
_OF_SICK_NODES = (Cause.SLOW_DEVICE, Cause.SLOW_LINK)


@dataclass(frozen=True)
class Split:
    """One point's loss, by cause."""

    losses: Sequence[Loss]

    @property
    def point(self) -> ScalingPoint:
        return self.losses[0].point

    @property
    def is_recorded(self) -> bool:
        return self.losses[0].is_recorded

    @property
    def is_scaled_up(self) -> bool:
        return self.point.setup.devices > self.point.baseline_devices

    @property
    def lost(self) -> float:
        return 1 - self.point.efficiency.value

    @property
    def is_within_noise(self) -> bool:
        return self.point.efficiency.high >= 1

    def share(self, cause: Cause) -> float:
        return sum(loss.share for loss in self.losses if loss.cause is cause)

    @property
    def main_losses(self) -> list[Loss]:
        """The largest, and the next if it is nearly as large. None if little is lost."""
        if self.lost < LITTLE or not self.is_recorded:
            return []
        ranked = sorted(self.losses, key=lambda loss: -loss.share)
        return [loss for loss in ranked[:2] if loss.share >= _NEARLY_AS_LARGE * ranked[0].share]


def splits(losses: Sequence[Loss]) -> list[Split]:
    return [Split(of_point) for of_point in grouped(losses, lambda loss: id(loss.point))]


def on_devices(point: ScalingPoint) -> str:
    return f"on {counted(point.setup.devices, 'device')}"


def _cost(loss: Loss) -> str:
    where = f" ({loss.where})" if loss.where and loss.cause is not Cause.UNEXPLAINED else ""
    return f"{percent(loss.share)} to {loss.cause.words}{where}"


def what_is_lost(split: Split) -> str:
    """A sentence that lacks its subject, such as a model."""
    efficiency = with_interval(split.point.efficiency, percent)
    if split.lost < LITTLE:
        return f"loses {'little' if split.lost > 0 else 'nothing'}: the efficiency is {efficiency}."
    text = f"loses {percent(split.lost)} of the ideal speed"
    costs = ", and ".join(map(_cost, split.main_losses))
    if split.is_within_noise:
        return f"{text}, which is within the noise of an efficiency of {efficiency}. If it is real, it loses {costs}."
    if split.share(Cause.UNEXPLAINED) > split.lost / 2:
        return f"{text}, which is mostly unexplained: {costs}."
    return f"{text}: {costs}."


def remark_on(split: Split) -> str:
    """What a reader must know beside its causes."""
    if not split.is_recorded:
        return NOT_RECORDED
    if split.lost < LITTLE:
        return f"It loses {'little' if split.lost > 0 else 'nothing'}."
    if split.is_within_noise:
        return "The loss is within the noise."
    gain = -split.share(Cause.UNEXPLAINED)
    if gain >= LITTLE:
        return f"The causes add up to more than the loss, as something that was not measured wins back {percent(gain)}."
    return ""


def _is_sick(loss: Loss) -> bool:
    """Healthy GPUs often run at their power cap. That is no doubt, and worth a word only where it costs something."""
    if loss.cause not in _OF_SICK_NODES or not loss.where:
        return False
    return loss.share >= LITTLE or any(doubt.kind.name == loss.cause.name for doubt in loss.point.doubts)


def sick_losses(of_points: Sequence[Split], said: Sequence[Loss]) -> list[Loss]:
    """Each slow device or link that has not been `said`, where it costs most."""
    sick = [loss for split in of_points for loss in split.losses if _is_sick(loss)]
    named = {(loss.cause, loss.where) for loss in said}
    of_culprits = grouped(sorted(sick, key=lambda loss: -loss.share), lambda loss: (loss.cause, loss.where))
    return [worst for worst, *_ in of_culprits if (worst.cause, worst.where) not in named]


def also_lost(loss: Loss, subject: str) -> str:
    return f"{capital(on_devices(loss.point))}, {subject} loses {_cost(loss)}."


def sick_at_no_cost(of_points: Sequence[Split]) -> Iterator[Doubt]:
    """The slow devices and links that have no share: a baseline's, or one that something slower hides."""
    with_share = {
        (str(loss.cause), loss.point.line, loss.setup.size)
        for split in of_points
        for loss in split.losses
        if loss.where
    }
    for split in of_points:
        point = split.point
        for doubt in each_once(point.doubts):
            is_own = doubt.found_at is not None and doubt.found_at.size == point.setup.size
            if doubt.kind in OF_SICK_NODES and is_own and (doubt.kind, point.line, point.setup.size) not in with_share:
                yield doubt
