"""Gathers the measured points that one step-time model explains: those of one workload, on one device model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean, harmonic_mean
from typing import NamedTuple

import numpy as np

from scalestudy.analysis.forecast.step_fit import LEAST_NOISE, Change, Evidence, Scale, StepFit, TimedStep
from scalestudy.analysis.layout_evidence import LayoutEvidence
from scalestudy.analysis.layout_runs import layout_runs
from scalestudy.analysis.network import NetworkPath
from scalestudy.analysis.scaling import ScalingPoint
from scalestudy.core.cell import SERVER_SYNCS
from scalestudy.core.grouping import by_key, grouped
from scalestudy.core.traffic import FLOAT_BYTES, all_reduce_bytes
from scalestudy.layouts.records import LayoutRun
from scalestudy.results.doubts import Doubt, each_once
from scalestudy.results.setup import Setup
from scalestudy.results.workload import DataKind, WorkloadKey
from scalestudy.stats.estimate import NAN
from scalestudy.stats.holding_out import most_devices_kept

_LARGE_ERROR = 0.25
_LARGE_SHORTFALL = 0.4  # Under strong scaling, a fit to few batches often predicts a third too little.
_FAR_OFF = 1.0  # A prediction of twice the truth.


class HeldOut(NamedTuple):
    """The mean errors at the largest device counts: of a fit without them, and of keeping the last efficiency."""

    error: float = NAN
    naive_error: float = NAN
    points: int | None = None
    was_too_slow: bool = False  # The fit predicted less than was measured, at every one of them.

    @property
    def is_large(self) -> bool:
        return self.error > (_LARGE_SHORTFALL if self.was_too_slow else _LARGE_ERROR)

    @property
    def is_far_off(self) -> bool:
        return self.error > _FAR_OFF


def scale_of(setup: Setup) -> Scale:
    """An unknown batch counts as 1, which changes no speed as long as it is kept."""
    nodes = 1 if setup.devices == 1 else setup.nodes or NAN
    return Scale(setup.devices, nodes, setup.samples_per_device or 1, setup.accumulation or 1)


@dataclass(frozen=True, eq=False)
class Workload:
    points: list[ScalingPoint]
    paths: list[NetworkPath]  # Those that its sync uses.
    unreliable: list[ScalingPoint]  # Its points that are left out of the fit.
    layouts: LayoutEvidence  # That of all the workloads, for a series that the step-time model does not cover.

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
    def doubts(self) -> tuple[Doubt, ...]:
        """Those of its points and its network cells. Every prediction rests on all of them."""
        return each_once(*(point.doubts for point in self.points), *(path.doubts for path in self.paths))

    @cached_property
    def evidence(self) -> Evidence:
        alike = grouped(self.points, lambda point: (point.setup.size, point.setup.accumulation or 1))
        steps = [self._timed_step(points) for points in alike]
        return Evidence(steps, self._messages(), loads_data=self.setup.data.kind is DataKind.REAL)

    def _timed_step(self, points: list[ScalingPoint]) -> TimedStep:
        """The step of the points of one size. Series that share their cells have equal speeds, which count once."""
        by_speed = {point.speed.per_second.value: point for point in points}
        point = next(iter(by_speed.values()))
        scale, speed = scale_of(point.setup), point.speed.per_second
        seconds = scale.devices * scale.batch * self.units_per_sample / harmonic_mean(list(by_speed))
        noise = math.hypot(LEAST_NOISE, speed.log_error if speed.has_interval else 0)
        waited = seconds * point.input_share if point.input_bound and 0 < point.input_share < 1 else 0
        return TimedStep(scale, seconds, noise, point.timings.sync_seconds, waited, point.input_bound)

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
        steps = self.evidence.points
        last_kept = most_devices_kept(self.counts, (step.scale.devices for step in steps if step.scale.nodes > 1))
        kept = replace(self.evidence, points=[step for step in steps if step.scale.devices <= last_kept])
        fit, errors, naive_errors = StepFit(kept), [], []
        for step in steps:
            devices = step.scale.devices
            if devices > last_kept:
                measured = step.naive_speed(devices)
                errors.append(float(np.median(fit.speeds(step.scale, Change()))) / measured - 1)
                naive_errors.append(abs(kept.nearest(step.scale).naive_speed(devices) / measured - 1))
        return HeldOut(fmean(map(abs, errors)), fmean(naive_errors), len(errors), was_too_slow=max(errors) < 0)


def workloads(
    scaling: Sequence[ScalingPoint], network: Sequence[NetworkPath] = (), layouts: Sequence[LayoutRun] = ()
) -> list[Workload]:
    """The workloads of the points that were measured, and whose timings are reliable.

    `layouts` are the rows of that table, which also has the trials. Without them, the points stand in.
    """
    evidence = LayoutEvidence(layouts or layout_runs(scaling, cells=()), network)
    timed = [point for point in scaling if point.speed.is_known and point.setup.basis.is_real]
    unreliable = by_key((point for point in timed if point.unreliable), _fit_key)
    return [
        Workload(
            points,
            paths=[path for path in network if _is_path_of(path, points[0]) and not path.unreliable],
            unreliable=unreliable.get(_fit_key(points[0]), []),
            layouts=evidence,
        )
        for points in grouped((point for point in timed if not point.unreliable), _fit_key)
    ]


def _fit_key(point: ScalingPoint) -> tuple[WorkloadKey, str]:
    return point.setup.workload_key, point.device_model


def _is_path_of(path: NetworkPath, point: ScalingPoint) -> bool:
    """Every sync sends either through parameter servers or by all-reduce."""
    is_same_way = (path.sync in SERVER_SYNCS) == (point.setup.algorithm.sync in SERVER_SYNCS)
    return is_same_way and path.engine == point.setup.engine and path.device_model == point.device_model
