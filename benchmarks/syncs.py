"""Times the syncs with AlexNet between two nodes, over a link of 1 Gbit/s."""

import sys

from link import FRAMING, Link
from rounds import compared, interleaved, judged, main

from scalestudy.core.cell import NO_SYNC

CASES = {"mxnet": ["allreduce", "fp16", "local-sgd"], "torch": ["allreduce", "fp16", "local-sgd", "hybrid"]}
GBITS = 1
BATCH, DEVICES, UNTIMED_STEPS = 16, 2, 2
TARGET = 1 / 1.1  # A step may take a tenth longer than its computing plus its bytes over the link's rate.
UNSHAPED_HYBRID = "hybrid on an unshaped link"


def timed_runs(engine, rounds):
    """For each sync, and for one device, each round's outcome and the bytes that the link carried."""
    common = {"measure": "throughput", "engine": engine, "model": "alexnet", "repeats": 1}
    common |= {"batch": BATCH, "devices": DEVICES, "untimed_steps": UNTIMED_STEPS}
    experiments = {sync: common | {"sync": sync, "steps": 8 if sync == "local-sgd" else 4} for sync in CASES[engine]}
    with Link.opened() as link:
        folder = link.study(engine, experiments)
        cells = {cell.sync: name for name, cell in folder.cells().items()}

        def measure(sync):
            if sync == UNSHAPED_HYBRID:
                return link.run(folder, cells["hybrid"])
            with link.cluster.shaped(gbits=GBITS):
                return link.run(folder, cells[sync])

        names = [NO_SYNC, *CASES[engine]]
        if "hybrid" in names:
            names.append(UNSHAPED_HYBRID)
        return interleaved(names, measure, rounds)


def ideal_speeds(runs, sync):
    """For each round, the speed of a step that only computes, and then sends at the link's rate."""
    computing_seconds = [outcome["step_seconds"] for outcome, _ in runs[NO_SYNC]]
    if sync == "hybrid":  # Each worker updates half of the dense layers, so it may compute less than one device does.
        unshaped_seconds = [outcome["step_seconds"] for outcome, _ in runs[UNSHAPED_HYBRID]]
        computing_seconds = list(map(min, computing_seconds, unshaped_seconds))
    outcome, _ = runs[sync][-1]
    sending_seconds = outcome["bytes_per_step"] * FRAMING * 8 / (GBITS * 1e9)
    return [BATCH * DEVICES / (seconds + sending_seconds) for seconds in computing_seconds]


def compare(engine, rounds):
    runs = timed_runs(engine, rounds)
    speeds = {sync: [outcome["samples_per_second"] for outcome, _ in runs[sync]] for sync in CASES[engine]}
    met = []
    for sync in CASES[engine]:
        title = f"{engine}, {sync}, against computing + bytes / rate"
        met.append(judged(title, speeds[sync], ideal_speeds(runs, sync), TARGET))
        if sync != "allreduce":
            print(f"  against allreduce: {compared(speeds[sync], speeds['allreduce'])}")
        outcome, on_link = runs[sync][-1]
        sending_steps = outcome["steps"]
        if sync == "local-sgd":  # It sends nothing in its untimed steps.
            sending_steps -= UNTIMED_STEPS
        counted = outcome["bytes_per_step"] * sending_steps
        met.append(on_link >= counted)  # Workers whose weights differ also merge them once, off the clock.
        print(f"  {outcome['bytes_per_step'] / 1e6:.1f} MB a step; the link carried {on_link / counted:.2f}x that")
    return all(met)


if __name__ == "__main__":
    sys.exit(main(__doc__, CASES, compare))
