"""Gathers the measured points that one step-time model explains: those of one workload, on one device model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean, harmonic_mean
from typing import NamedTuple

import numpy as np

from scalestudy.analysis.forecast.step_fit import LEAST_NOISE, Change, Evidence, Scale, StepFit, TimedStep
from scalestudy.analysis.network import NetworkPath
from scalestudy.analysis.scaling import ScalingPoint
from scalestudy.core.cell import SERVER_SYNCS
from scalestudy.core.grouping import grouped
from scalestudy.core.traffic import FLOAT_BYTES, all_reduce_bytes
from scalestudy.results.estimate import NAN
from scalestudy.results.setup import Basis, Setup
from scalestudy.results.workload import DataKind


class HeldOut(NamedTuple):
    """The mean errors at the largest device counts: of a fit without them, and of keeping the last efficiency."""

    error: float = NAN
    naive_error: float = NAN
    points: int | None = None


def scale_of(setup: Setup) -> Scale:
    """An unknown batch counts as 1, which changes no speed as long as it is kept."""
    nodes = 1 if setup.devices == 1 else setup.nodes or NAN
    return Scale(setup.devices, nodes, setup.batch_per_device or 1)


@dataclass(frozen=True, eq=False)
class Workload:
    points: list[ScalingPoint]
    paths: list[NetworkPath]  # Those that its sync uses.

    @property
    def setup(self) -> Setup:
        """The set-up of its first point, which has the workload's key."""
        return self.points[0].setup

    @property
    def device_model(self) -> str:
        return self.points[0].device_model

    @property
    def units_per_sample(self) -> int:
        """Turns the fit's samples a second into the measured unit.

        Where that is not known, the fit takes a sample to be one unit. Its times are then right only in proportion,
        which is enough to predict a speed in that unit, and not to predict a time.
        """
        return self.setup.unit.per_sample or 1

    @cached_property
    def counts(self) -> list[int]:
        return sorted({point.setup.devices for point in self.points})

    @cached_property
    def evidence(self) -> Evidence:
        steps = [self._timed_step(points) for points in grouped(self.points, lambda point: point.setup.size)]
        return Evidence(steps, self._messages(), loads_data=self.setup.data.kind is DataKind.REAL)

    def _timed_step(self, points: list[ScalingPoint]) -> TimedStep:
        """The step of the points of one size. Series that share their cells have equal speeds, which count once."""
        by_speed = {point.speed.per_second.value: point for point in points}
        point = next(iter(by_speed.values()))
        scale, speed = scale_of(point.setup), point.speed.per_second
        seconds = scale.devices * scale.batch * self.units_per_sample / harmonic_mean(list(by_speed))
        noise = math.hypot(LEAST_NOISE, speed.log_error if speed.has_interval else 0)
        waited = seconds * point.input_share if point.input_bound and 0 < point.input_share < 1 else 0
        return TimedStep(scale, seconds, noise, point.timings.sync_seconds, waited)

    def _messages(self) -> list[tuple[Scale, float]]:
        """How long each timed path would take to sync this model's gradients."""
        if not (parameters := self.points[0].parameters):
            return []
        size = float(FLOAT_BYTES * parameters)
        # Some algorithms send less than the gradients.
        if sender := next((point for point in self.points if point.timings.bytes_per_step > 0), None):
            has_servers = self.setup.algorithm.sync in SERVER_SYNCS
            uncompressed = 2 * size if has_servers else all_reduce_bytes(size, sender.setup.devices)
            size *= min(1, sender.timings.bytes_per_step / uncompressed)
        return [
            (Scale(path.devices, path.nodes, 1), path.latency_seconds.value + size / path.bytes_per_second.value)
            for path in self.paths
        ]

    @cached_property
    def fit(self) -> StepFit:
        return StepFit(self.evidence)

    @cached_property
    def scales_seen(self) -> list[Scale]:
        """Every scale at which communication was timed, in a step or alone."""
        return [step.scale for step in self.evidence.points] + [scale for scale, _ in self.evidence.messages]

    @cached_property
    def held_out(self) -> HeldOut:
        if len(self.counts) < 2:
            return HeldOut(points=0)
        last_kept = self.counts[-3 if len(self.counts) > 3 else -2]
        steps = self.evidence.points
        kept = replace(self.evidence, points=[step for step in steps if step.scale.devices <= last_kept])
        fit, errors, naive_errors = StepFit(kept), [], []
        for step in steps:
            devices = step.scale.devices
            if devices > last_kept:
                measured = step.naive_speed(devices)
                errors.append(abs(float(np.median(fit.speeds(step.scale, Change()))) / measured - 1))
                naive_errors.append(abs(kept.nearest(step.scale).naive_speed(devices) / measured - 1))
        return HeldOut(fmean(errors), fmean(naive_errors), len(errors))


def workloads(scaling: Sequence[ScalingPoint], network: Sequence[NetworkPath] = ()) -> list[Workload]:
    """The workloads of the points that were measured, and whose timings are not in doubt."""
    usable = [
        point
        for point in scaling
        if point.speed.is_known and point.setup.basis is Basis.MEASURED and not point.unreliable
    ]
    return [
        Workload(points, [path for path in network if _is_path_of(path, points[0]) and not path.unreliable])
        for points in grouped(usable, lambda point: (point.setup.workload_key, point.device_model))
    ]


def _is_path_of(path: NetworkPath, point: ScalingPoint) -> bool:
    """Every sync sends either through parameter servers or by all-reduce."""
    is_same_way = (path.sync in SERVER_SYNCS) == (point.setup.algorithm.sync in SERVER_SYNCS)
    return is_same_way and path.engine == point.setup.engine and path.device_model == point.device_model
