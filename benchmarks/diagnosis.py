"""On the tests' private SLURM cluster, as root: faults planted in real runs, healthy runs, and the checkup's cost."""

import argparse
import math
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

from clusters import Cluster
from planting import FAULTS, HEALTHY, KINDS, Plot
from rounds import interleaved, judged, verdict
from support import StudyFolder, study_of, succeeded

from scalestudy.launch.environments import Environment
from scalestudy.training.host_description import describe_host

LEAST_FOUND, MOST_BLAMED, MOST_TIME = 0.9, 0.05, 0.1
WINDOW_SECONDS = 4
# Models that really compute, so that the cores' own noise is in every step.
REAL_WORK = {
    "mxnet": {"model": "lenet", "dataset": "mnist-5k", "batch": 32},
    "ddp": {"engine": "torch", "model": "lenet", "dataset": "mnist-5k", "batch": 32},
    "fsdp": {"engine": "torch", "model": "llama-tiny", "sequence_length": 64, "batch": 4, "sync": "fsdp"},
}


def planted(kinds, rounds, folder):
    """Return whether each fault was found, whether each run without a sick node blamed one, and the checkups' times."""
    found, blamed, time_shares = [], [], []
    with Cluster.started() as cluster:
        for kind in kinds:
            plot = Plot(cluster, folder / kind, kind, WINDOW_SECONDS)
            for name, fault in [("healthy", HEALTHY), *FAULTS.items()] * rounds:
                trial = plot.trial(fault)
                time_shares.append(trial.run.checkup.taken_seconds / trial.wall_seconds)
                if not fault.has_sick_node:
                    blamed.append(trial.blames)
                words = "blames a device or a link" if trial.blames and not fault.has_sick_node else "right"
                if fault.places:
                    mistakes = trial.mistakes(fault)
                    found.append(not mistakes)
                    shares = f"{trial.found_share(fault):.0%} against a truth of {trial.truth:.0%}"
                    words = f"{shares}; {'; '.join(mistakes) or words}"
                print(f"{kind}, {name}: {words}", flush=True)
    return found, blamed, time_shares


def on_this_machine(kind, rounds, path):
    """Two devices, with the checkup and without it. Return whether the speed holds, and whether each run blamed one."""
    experiment = REAL_WORK[kind] | {"measure": "throughput", "devices": 2, "baseline_devices": 2, "repeats": 1}
    folder, blamed = StudyFolder.create(path, {}), []

    def measure(has_checkup):
        folder.configure(study_of(experiment | {"seconds": WINDOW_SECONDS, "checkup": has_checkup}))
        succeeded(folder.snakemake("--forcerun", "train"))
        (cell,) = folder.table("cells").itertuples()
        blamed.append("slow_" in str(cell.doubts))
        return cell.samples_per_second

    speeds = interleaved([True, False], measure, rounds)
    return judged(f"{kind}, with the checkup over without", speeds[True], speeds[False], target=0.97), blamed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kind", action="append", choices=KINDS, help="default: all")
    parser.add_argument("--rounds", type=int, default=2, help="of all the faults")
    parser.add_argument("--pairs", type=int, default=5, help="of runs with the checkup and without it")
    arguments = parser.parse_args()
    kinds = arguments.kind or list(KINDS)
    print(describe_host()["cpu_model"], flush=True)
    Environment("torch").ensure()
    with tempfile.TemporaryDirectory() as folder:
        found, blamed, time_shares = planted(kinds, arguments.rounds, Path(folder))
        met = []
        for kind in kinds:
            if kind not in REAL_WORK or not arguments.pairs:
                continue
            is_as_fast, blamed_here = on_this_machine(kind, arguments.pairs, Path(folder, f"local-{kind}"))
            met.append(is_as_fast)
            blamed += blamed_here
    longest, usual = max(time_shares), statistics.median(time_shares)
    met += [
        verdict(
            f"{sum(found)} of {len(found)} planted faults found", sum(found) >= math.ceil(LEAST_FOUND * len(found))
        ),
        verdict(
            f"{sum(blamed)} of {len(blamed)} runs without a sick node blame one",
            sum(blamed) <= MOST_BLAMED * len(blamed),
        ),
        verdict(f"a checkup takes {usual:.1%} of its cell's time, and at most {longest:.1%}", longest <= MOST_TIME),
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
