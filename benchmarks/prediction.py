"""The error of predictions, on published points that are left out of the fit, and on a link whose rate is changed."""

import statistics
import sys
from enum import Enum
from pathlib import Path

from rounds import main

from scalestudy.analysis.forecast.predictions import predictions
from scalestudy.analysis.forecast.scenarios import WhatIf
from scalestudy.analysis.forecast.workloads import workloads
from scalestudy.analysis.scaling import scaling_points
from scalestudy.results.columns import PREDICTIONS
from scalestudy.results.published.claim import Published
from scalestudy.results.published.speed_runs import speed_axes, speed_runs

HERE = Path(__file__).resolve().parent
MXNET, TENSORFLOW = HERE.parent / "examples/mxnet-2016.csv", HERE / "published/tensorflow-2017.csv"
AZURE = HERE / "published/azure-2018-infiniband.csv"
LEAST_COVERED = 0.8
Role = Enum("Role", ["FITTED", "LEFT_OUT", "UNUSED"])


def up_to(devices, series=""):
    def role(speed):
        if series not in speed.labels["series"]:
            return Role.UNUSED
        return Role.FITTED if speed.devices <= devices else Role.LEFT_OUT

    return role


def from_device(old, *new):
    def role(speed):
        if "resnet" not in speed.labels["model"] or speed.labels["device"] not in (old, *new):
            return Role.UNUSED
        if speed.labels["device"] == old or speed.devices == 1:
            return Role.FITTED
        return Role.LEFT_OUT if speed.devices >= 8 else Role.UNUSED

    return role


# A table; what gives the role of each of its rows; and the most error that is wanted.
TABLES = {
    "MXNet, to 32": (MXNET, up_to(32), 0.03),
    "TensorFlow distributed, to 16": (TENSORFLOW, up_to(16, "dist"), 0.08),
    "Azure ResNets, P100 to P40 and V100": (AZURE, from_device("P100", "P40", "V100"), 0.10),
    "MXNet, to 16 (one node)": (MXNET, up_to(16), None),
    "TensorFlow, to 4": (TENSORFLOW, up_to(4), None),
    "Azure, to 4 (one node)": (AZURE, up_to(4), None),
    "Azure, to 8": (AZURE, up_to(8), None),
    "Azure ResNets, K80 to the others": (AZURE, from_device("K80", "P100", "P40", "V100"), None),
    "Azure ResNets, V100 to P100 and P40": (AZURE, from_device("V100", "P100", "P40"), None),
}


def key_of(row):
    return *(row.labels[key] for key in ("series", "model", "device")), row.batch, row.devices


def published():
    met, covered = [], []
    for title, (path, role_of, target) in TABLES.items():
        speeds = Published.read([path], None).speeds
        left_out = [speed for speed in speeds if role_of(speed) is Role.LEFT_OUT]
        fitted_speeds = [speed for speed in speeds if role_of(speed) is Role.FITTED]
        fitted = workloads(scaling_points(speed_runs(fitted_speeds, 1)))
        what_if = WhatIf(devices=sorted({speed.devices for speed in left_out}))
        table = PREDICTIONS.frame(predictions(fitted, what_if, what_if.scenarios()), speed_axes(speeds))
        rows = table.set_index(["source_series", "model", "device", "batch_per_device", "devices"]).sort_index()
        pairs = [(speed.per_second, rows.loc[key]) for speed in left_out if (key := key_of(speed)) in rows.index]
        error, naive = (
            statistics.fmean(abs(row[key] / true - 1) for true, row in pairs)
            for key in ("samples_per_second", "naive_samples_per_second")
        )
        inside = [row["low"] <= true <= row["high"] for true, row in pairs]
        width = statistics.median((row["high"] - row["low"]) / row["samples_per_second"] for _, row in pairs)
        verdict = ""
        if target:
            covered += inside
            met.append(error <= target and len(pairs) == len(left_out))
            verdict = f"; the target of {target:.0%} is {'met' if met[-1] else 'MISSED'}"
        met.append(error <= naive)
        if not met[-1]:
            verdict += "; it LOSES to the naive guess"
        print(
            f"{title}: {len(pairs)} points ({len(left_out) - len(pairs)} withheld), "
            f"error {error:.1%} (naive {naive:.1%}), "
            f"{statistics.fmean(inside):.0%} in a range {width:.0%} wide{verdict}"
        )
    share = statistics.fmean(covered)
    print(
        f"The ranges of those with a target hold {share:.0%}; {LEAST_COVERED:.0%} is "
        f"{'met' if share >= LEAST_COVERED else 'MISSED'}"
    )
    return all(met) and share >= LEAST_COVERED


def other_rate(rounds, fitted_gbits=1, other_gbits=0.5):
    from link import FRAMING, Link, succeeded

    speed = {"measure": "throughput", "model": ["alexnet", "inceptionv3"], "batch": {"alexnet": 16, "inceptionv3": 2}}
    speed |= {"devices": 2, "untimed_steps": 2, "steps": 4, "repeats": rounds}
    experiments = {"speed": speed, "link": {"measure": "network", "repeats": rounds}}
    with Link.opened() as link:
        what_if = {"devices": 2, "network_gbits": other_gbits / FRAMING}
        first = link.study("fitted", experiments, what_if=what_if)
        second = link.study("other", {"speed": speed | {"baseline_devices": 2}})
        for folder, gbits in ((first, fitted_gbits), (second, other_gbits)):
            with link.cluster.shaped(gbits):
                succeeded(folder.snakemake("--jobs", "1"))  # The nodes share this machine's cores.
    print(f"A link of {fitted_gbits} Gbit/s was measured at {first.table('network')['link_gbits'].item():.3f}")
    measured = second.table("scaling").set_index("model")["samples_per_second"]
    errors = []
    for row in first.table("predictions").itertuples():
        errors.append(row.samples_per_second / measured[row.model] - 1)
        print(
            f"{row.model} at {other_gbits} Gbit/s: predicted {row.samples_per_second:.2f} ({row.low:.2f} to "
            f"{row.high:.2f}), "
            f"naive {row.naive_samples_per_second:.2f}, measured {measured[row.model]:.2f} samples/s; "
            f"{errors[-1]:+.1%}, so the target of 10% is {'met' if abs(errors[-1]) <= 0.1 else 'MISSED'}"
        )
    return max(map(abs, errors)) <= 0.1


def compare(case, rounds):
    return other_rate(rounds) if case == "link" else published()


if __name__ == "__main__":
    sys.exit(main(__doc__, ["published", "link"], compare))
