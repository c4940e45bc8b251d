"""Gathers the points that one step-time model explains: one model, engine, algorithm, dataset and device model."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean, harmonic_mean

import numpy as np
import pandas as pd

from scalestudy.analysis.intervals import NAN, logs_behind
from scalestudy.analysis.points import Row
from scalestudy.analysis.step_fit import LEAST_NOISE, Change, Evidence, Setup, StepFit, Timed
from scalestudy.core.cell import SERVER_SYNCS
from scalestudy.core.traffic import FLOAT_BYTES, all_reduce_bytes


def setup_of(row: Row) -> Setup:
    """An unknown batch counts as 1, which changes no speed as long as it is kept."""
    nodes = 1 if row["devices"] == 1 else NAN if pd.isna(row["nodes"]) else row["nodes"]
    return Setup(row["devices"], nodes, 1 if pd.isna(row["batch_per_device"]) else row["batch_per_device"])


@dataclass(frozen=True)
class Workload:
    rows: list[Row]  # Of the scaling table.
    paths: list[Row]  # Of the network table: those that its sync uses.

    @property
    def first(self) -> Row:
        return self.rows[0]

    @cached_property
    def counts(self) -> list[int]:
        return sorted({row["devices"] for row in self.rows})

    @cached_property
    def evidence(self) -> Evidence:
        same: dict[tuple[int, int], dict[float, Row]] = defaultdict(dict)
        for row in self.rows:  # Series share cells, and so have equal rows.
            same[row["devices"], row["global_batch"]][row["samples_per_second"]] = row
        points = [_timed(list(rows.values())) for rows in same.values()]
        return Evidence(points, self._messages(), self.first["data_kind"].startswith("real"))

    def _messages(self) -> list[tuple[Setup, float]]:
        if not self.paths or pd.isna(self.first["parameters"]):
            return []
        size = FLOAT_BYTES * self.first["parameters"]
        if sent := next((row for row in self.rows if row["bytes_per_step"] > 0), None):  # Some algorithms send less.
            whole = 2 * size if sent["sync"] in SERVER_SYNCS else all_reduce_bytes(size, sent["devices"])
            size *= min(1, sent["bytes_per_step"] / whole)
        return [
            (Setup(path["devices"], path["nodes"], 1), path["latency_seconds"] + size / path["bytes_per_second"])
            for path in self.paths
        ]

    @cached_property
    def fit(self) -> StepFit:
        return StepFit(self.evidence)

    @cached_property
    def seen(self) -> list[Setup]:
        """Every set-up whose communication was timed, in a step or alone."""
        return [point.setup for point in self.evidence.points] + [setup for setup, _ in self.evidence.messages]

    @cached_property
    def held_out(self) -> Row:
        """The mean errors at the largest device counts, of a fit without them and of keeping the last efficiency."""
        if len(self.counts) < 2:
            return {"held_out_error": NAN, "held_out_naive_error": NAN, "held_out_points": 0}
        last = self.counts[-3 if len(self.counts) > 3 else -2]
        kept = replace(self.evidence, points=[one for one in self.evidence.points if one.setup.devices <= last])
        fit, errors = StepFit(kept), []
        for setup, seconds, *_ in self.evidence.points:
            if setup.devices > last:
                guesses = float(np.median(fit.speeds(setup, Change()))), naive_speed(kept.nearest(setup), setup.devices)
                errors.append([abs(guess * seconds / (setup.devices * setup.batch) - 1) for guess in guesses])
        own, naive = map(fmean, zip(*errors, strict=True))
        return {"held_out_error": own, "held_out_naive_error": naive, "held_out_points": len(errors)}


def naive_speed(point: Timed, devices: int) -> float:
    """If each device stayed as fast as at that point."""
    return devices * point.setup.batch / point.seconds


def _timed(rows: list[Row]) -> Timed:
    row, speed = rows[0], harmonic_mean([one["samples_per_second"] for one in rows])
    setup, runs = setup_of(row), logs_behind(row["samples_per_second"], row["samples_per_second_high"], row["repeats"])
    seconds = setup.devices * setup.batch / speed
    noise = math.hypot(LEAST_NOISE, runs.deviation / math.sqrt(runs.repeats) if runs.repeats > 1 else 0)
    waited = seconds * row["input_share"] if row["input_bound"] and 0 < row["input_share"] < 1 else 0
    return Timed(setup, seconds, noise, row["sync_seconds"], waited)


def workloads(scaling: pd.DataFrame, network: pd.DataFrame) -> dict[tuple[str, ...], Workload]:
    """From the points that were measured, and whose timings are not in doubt."""
    grouped = defaultdict(list)
    for row in scaling.to_dict("records"):
        if row["samples_per_second"] > 0 and row["basis"] == "measured" and not row["unreliable"]:
            grouped[key_of(row)].append(row)
    paths: dict[tuple[str, bool, str], list[Row]] = defaultdict(list)
    for row in network.to_dict("records"):
        paths[row["engine"], row["sync"] in SERVER_SYNCS, row["device_model"]] += [row] * (not row["unreliable"])
    return {
        key: Workload(rows, paths[rows[0]["engine"], rows[0]["sync"] in SERVER_SYNCS, rows[0]["device_model"]])
        for key, rows in grouped.items()
    }


def key_of(row: Row) -> tuple[str, ...]:
    return row["workload"], row["algorithm"], row["data_kind"], row["device_model"]
