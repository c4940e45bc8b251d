"""The machine is noisy, so only ratios within a round count."""

import argparse
import contextlib
import statistics
import tempfile

from scalestudy.training.host_description import describe_host


def interleaved(names, measure, rounds):
    speeds = {name: [] for name in names}
    for number in range(rounds):
        for name in names[:: -1 if number % 2 else 1]:
            speeds[name].append(measure(name))
    return speeds


def verdict(target, is_met):
    """Print whether the target was met, and return that."""
    print(f"{target}: {'met' if is_met else 'MISSED'}", flush=True)
    return is_met


def _ratios(ours, theirs):
    return [mine / other for mine, other in zip(ours, theirs, strict=True)]


def compared(ours, theirs, unit="samples/s"):
    """The median and the range of the rounds' ratios, and both sides' medians."""
    ratios = _ratios(ours, theirs)
    return (
        f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f}), "
        f"{statistics.median(ours):,.1f} against {statistics.median(theirs):,.1f} {unit}"
    )


def judged(title, ours, theirs, target, unit="samples/s"):
    """Print the comparison, and return whether the target was met."""
    met = statistics.median(_ratios(ours, theirs)) >= target
    verdict = "met" if met else "MISSED"
    print(f"{title}: {compared(ours, theirs, unit)}; the target of {target:.3g}x is {verdict}", flush=True)
    return met


def main(description, cases, compare):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--case", action="append", choices=cases, help="default: all")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    print(f"{describe_host()['cpu_model']}; medians of {arguments.rounds} rounds, with the range of the ratio")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        met = [compare(case, arguments.rounds) for case in arguments.case or cases]
    return 0 if all(met) else 1
