"""Runs the default study in a new folder: its wall time, the share of that in timed steps, and its precision.

The engine's environment is built first, and is not timed. Nothing else may run on the machine.
"""

import argparse
import contextlib
import os
import sys
import tempfile
import time
from pathlib import Path

from rounds import verdict

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

from support import StudyFolder, mxnet_python, succeeded

import scalestudy
from scalestudy.cli.init import init
from scalestudy.training.host_description import describe_host

CORES = 2
MOST_SECONDS = 300
LEAST_TIMED_SHARE = 0.5
WIDEST_MEDIAN_MARGIN = 0.12


def wall_seconds_of_run(folder):
    with contextlib.redirect_stdout(None):
        init(folder.path)
    start = time.monotonic()
    succeeded(folder.scalestudy("run", "--cores", str(CORES)))
    return time.monotonic() - start


def timed_seconds(cells):
    """The timed windows, and the training of convergence cells without validation. A shared cell counts once."""
    cells = cells.drop_duplicates("cell")
    return cells["train_seconds"].where(cells["measure"] == "convergence", cells["timed_seconds"]).sum()


def margins(table, figure):
    """For each speedup over a baseline, the longer side of its interval as a share of it."""
    rows = table[table["devices"] > 1]
    above, below = rows[f"{figure}_high"] / rows[figure] - 1, 1 - rows[f"{figure}_low"] / rows[figure]
    return above.combine(below, max).fillna(float("inf"))  # A speedup without an interval is not precise.


def listed(shares):
    return ", ".join(f"{share:.1%}" for share in shares)


def judge(folder):
    seconds = wall_seconds_of_run(folder)
    results = scalestudy.load(folder.path / "results/demo")
    timed_share = timed_seconds(results.cells) / seconds
    of_speeds, of_target = margins(results.scaling, "speedup"), margins(results.convergence, "speedup_to_target")
    margin = of_speeds.median()
    print(f"{results.cells['cell'].nunique()} cells in {seconds:.0f} s, {timed_share:.1%} of that in timed steps")
    print(f"the speedups' intervals reach {listed(of_speeds)} either way, {margin:.1%} at the median")
    print(f"that of the speedup to target reaches {listed(of_target)}")
    verdicts = [
        verdict(f"at most {MOST_SECONDS} s", seconds <= MOST_SECONDS),
        verdict(f"at least {LEAST_TIMED_SHARE:.0%} in timed steps", timed_share >= LEAST_TIMED_SHARE),
        verdict(f"a median interval within {WIDEST_MEDIAN_MARGIN:.0%}", margin <= WIDEST_MEDIAN_MARGIN),
    ]
    return all(verdicts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="run in this new folder, and leave it")
    kept = parser.parse_args().keep
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    mxnet_python()
    print(f"{describe_host()['cpu_model']}; one run of the default study on {CORES} cores", flush=True)
    if kept:
        kept.mkdir(parents=True)
    with contextlib.nullcontext(kept) if kept else tempfile.TemporaryDirectory() as path:
        return 0 if judge(StudyFolder(Path(path).resolve())) else 1


if __name__ == "__main__":
    sys.exit(main())
