"""Sets a language model's result beside the published runs that are most like it."""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from scalestudy.analysis.scaling import ScalingPoint
from scalestudy.core.grouping import by_key, grouped
from scalestudy.core.keys import UNKNOWN
from scalestudy.layouts.records import LayoutRun
from scalestudy.results.published.shipped import ShippedRun, shipped_runs
from scalestudy.stats.estimate import NAN

# Two runs are alike if they are within these factors of each other.
NEAR_PARAMETERS, NEAR_SEQUENCE, NEAR_DEVICES = 2, 2, 8
MOST_LIKE_RUNS = 3
_CHIPS = {"A100": "A100", "H100": "H100", "H200": "H100", "GH200": "H100"}  # The last three have the same arithmetic.
# A cell records a processor with its family and model, or with its part's number.
_CPU = re.compile(r"\b(?:cpu|xeon|epyc)\b|\((?:family .*|0x\w+)\)$", re.IGNORECASE)


class Result(NamedTuple):
    """A user's or a published one. Its TFLOP/s are those of one device, by scalestudy's convention."""

    model: str
    parameters: float
    sequence_length: float
    device: str
    devices: int
    precision: str
    tokens_per_second: float
    tflops: float
    mfu: float

    @classmethod
    def of(cls, run: LayoutRun, tokens_per_second: float) -> "Result":
        return cls(
            model=run.model.name,
            parameters=run.model.parameters,
            sequence_length=run.sequence_length,
            device=run.device.name,
            devices=run.layout.devices,
            precision=run.precision,
            tokens_per_second=tokens_per_second,
            tflops=run.flops_per_device_at(tokens_per_second) / 1e12,
            mfu=run.mfu_at(tokens_per_second),
        )

    @property
    def task(self) -> tuple[object, ...]:
        """All but its layout and its software."""
        return self.model, self.parameters, self.sequence_length, self.device, self.devices, self.precision

    @property
    def kind(self) -> tuple[str, str]:
        """What runs that are alike must share: the chip, which is empty if none was published, and the bits."""
        words = re.findall(r"[A-Z\d]+", self.device.upper())
        is_whole = "MIG" not in words and " + " not in self.device
        chip = next((_CHIPS[word] for word in words if word in _CHIPS and is_whole), "")
        return chip, "16 bits" if self.precision in ("bf16", "fp16") else self.precision


class LikeRun(NamedTuple):
    """The fastest of a source's runs of one task."""

    result: Result
    origin: ShippedRun
    best_of: int


@dataclass(frozen=True)
class Beside:
    """The fastest of the user's set-ups of one task, and the published runs that are like it, nearest first."""

    point: ScalingPoint
    result: Result
    best_of: int
    all_like: list[LikeRun]
    why_none: str

    @property
    def fastest(self) -> LikeRun:
        """The one to measure it by. The nearest may have had a slow layout, and would flatter it."""
        return max(self.all_like, key=lambda like: like.result.tflops)

    @property
    def like(self) -> list[LikeRun]:
        """Those to show: the nearest few, and the fastest."""
        nearest, others = self.all_like[:MOST_LIKE_RUNS], self.all_like[MOST_LIKE_RUNS:]
        return [*nearest, self.fastest] if others and self.fastest not in nearest else nearest


def beside_published(points: Sequence[ScalingPoint], own_speeds: Collection[tuple[int, float]] = ()) -> list[Beside]:
    """A published run is left out if its devices and its tokens a second are among `own_speeds`: it is the user's."""
    results = [(point, result) for point in points if (result := _result_of(point))]
    own = {(devices, round(speed)) for devices, speed in own_speeds}
    has_chip = any(result.kind[0] for _, result in results)  # Reading the tables takes a second.
    published = by_key(_fastest_published(own), lambda like: like.result.kind) if has_chip else {}
    compared = []
    for rivals in grouped(results, lambda pair: pair[1].task):
        point, result = max(rivals, key=lambda pair: (not pair[0].unreliable, pair[1].tflops))
        of_kind = published.get(result.kind, [])
        near = [like for like in of_kind if max(_gaps(result, like.result)) <= 1]
        near.sort(key=lambda like: _distance(result, like.result))
        best_of = len({result.tokens_per_second for _, result in rivals})  # Series may share a baseline.
        compared.append(Beside(point, result, best_of, near, "" if near else _why(result, of_kind)))
    return compared


def _result_of(point: ScalingPoint) -> Result | None:
    """None unless it is a language model on GPUs, whose FLOPs are known."""
    setup, run = point.setup, point.setup.layout_run
    if not point.speed.is_known or _CPU.search(point.device_model):
        return None
    tokens_per_second = point.speed.per_second.value
    if setup.unit.name != "tokens":
        tokens_per_second *= setup.sequence_length or NAN
    if run:
        return None if run.device.is_cpu else Result.of(run, tokens_per_second)
    usage = point.usage
    if not (usage.model_tflops > 0 and point.parameters and setup.sequence_length):
        return None
    return Result(
        model=setup.model,
        parameters=point.parameters,
        sequence_length=setup.sequence_length,
        device=point.device_model or UNKNOWN,
        devices=setup.devices,
        precision=usage.flops_precision.partition("+")[0],
        tokens_per_second=tokens_per_second,
        tflops=usage.model_tflops,
        mfu=usage.mfu,
    )


def _fastest_published(own: Collection[tuple[int, int]]) -> Iterator[LikeRun]:
    """A task that has a run of the user's is left out whole, or its slower runs would flatter that one."""
    runs = [LikeRun(Result.of(each.run, each.run.tokens_per_second), each, best_of=1) for each in shipped_runs()]
    for rivals in grouped(runs, lambda like: (like.origin.source, like.result.task)):
        if not any((like.result.devices, round(like.result.tokens_per_second)) in own for like in rivals):
            yield max(rivals, key=lambda like: like.result.tflops)._replace(best_of=len(rivals))


def _gaps(result: Result, other: Result) -> list[float]:
    """In parameters, sequence length and devices. Each is 1 at the edge of what is near."""
    return [
        abs(math.log(result.parameters / other.parameters, NEAR_PARAMETERS)),
        abs(math.log(result.sequence_length / other.sequence_length, NEAR_SEQUENCE)),
        round(abs(math.log(result.devices / other.devices, NEAR_DEVICES)), 9),
    ]


def _distance(result: Result, other: Result) -> float:
    """Another part of the family, such as one with less memory, counts as half a gap."""
    return sum(_gaps(result, other)) + (0 if other.device == result.device else 0.5)


def _why(result: Result, of_kind: list[LikeRun]) -> str:
    chip, bits = result.kind
    if not chip:
        return "the published runs are on A100s, H100s and H200s only"
    if not of_kind:
        return f"no other was published on that family of devices in {bits}"
    return "none on that family of devices is near it in parameters, sequence length and devices"
