"""Times the syncs with AlexNet between two nodes, over a link of 1 Gbit/s."""

import statistics
import sys

from link import FRAMING, Link
from rounds import interleaved, judged, main

CASES = {"mxnet": ["allreduce", "fp16", "local-sgd"], "torch": ["allreduce", "fp16", "local-sgd", "hybrid"]}
WELL_AHEAD = ("local-sgd", "hybrid")
LINK_BYTES_PER_SECOND = 1e9 / 8
UNTIMED_STEPS = 2


def compare(engine, rounds):
    common = {"measure": "throughput", "engine": engine, "model": "alexnet", "batch": 16, "devices": 2, "repeats": 1}
    experiments = {
        sync: common | {"sync": sync, "untimed_steps": UNTIMED_STEPS, "steps": 8 if sync == "local-sgd" else 4}
        for sync in CASES[engine]
    }
    with Link.opened() as link, link.cluster.shaped(gbits=1):
        folder = link.study(engine, experiments)
        cells = {cell.sync: name for name, cell in folder.cells().items()}
        runs = interleaved(list(cells), lambda sync: link.run(folder, cells[sync]), rounds)
    speeds = {sync: [outcome["samples_per_second"] for outcome, _ in results] for sync, results in runs.items()}
    met = []
    for sync in CASES[engine]:
        outcome, on_link = runs[sync][-1]
        sending_steps = outcome["steps"]
        if sync == "local-sgd":  # It sends nothing in its untimed steps.
            sending_steps -= UNTIMED_STEPS
        counted = outcome["bytes_per_step"] * sending_steps
        met.append(on_link >= counted)  # Workers whose weights differ also merge them once, off the clock.
        print(
            f"{engine}, {sync}: {statistics.median(speeds[sync]):.1f} samples/s, {outcome['bytes_per_step'] / 1e6:.1f} "
            f"MB a step; the link carried {on_link / counted:.2f}x that"
        )
        if sync in WELL_AHEAD:
            met.append(judged("  against allreduce", speeds[sync], speeds["allreduce"], 2.5))
    wire_seconds = runs["allreduce"][0][0]["bytes_per_step"] * FRAMING / LINK_BYTES_PER_SECOND
    ideal = [32 / (outcome["step_seconds"] + wire_seconds) for outcome, _ in runs["none"]]
    met.append(judged(f"{engine}, allreduce against compute + bytes / rate", speeds["allreduce"], ideal, 0.91))
    return all(met)


if __name__ == "__main__":
    sys.exit(main(__doc__, CASES, compare))
