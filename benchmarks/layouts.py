"""The error of the layout model on published runs that are left out of its fit, and how soon `advise` answers.

With --table, it tests the model on that table alone: any with the columns that `predict --at` takes.
"""

import argparse
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from rounds import verdict

from scalestudy.config.devices import shipped_devices
from scalestudy.core.grouping import grouped
from scalestudy.layouts.model import LayoutModel
from scalestudy.results import published
from scalestudy.results.published.layout_runs import read_layouts
from scalestudy.results.published.sheet_reader import read_sheet

TABLES = Path(published.__file__).parent / "tables"
COVERED = (0.85, 0.97)
ADVISE = "advise --model llama3-70b --device H100 --devices 1024 --sequence-length 8192 --global-batch 2048"
MOST_ADVISE_SECONDS = 5


class Split(NamedTuple):
    table: str
    series: str  # How its rows' series start.
    is_fitted: object  # Of a run, and the device counts of its series.
    most_error: float | None = None
    most_first_loss: float | None = None
    is_flat: bool = False  # It must then be no worse than the naive guess.


def up_to(devices):
    return lambda run, counts: run.layout.devices <= devices


SPLITS = {
    # The formulas and the priors were chosen on these two.
    "foundry H100 bf16, to 64": Split("foundry", "H100 bf16", up_to(64), 0.035, is_flat=True),
    "vtrain, to 4": Split("vtrain", "", up_to(4), 0.06, most_first_loss=0.04),
    # The speeds of these had no part in that.
    "foundry A100-40GB, to 16": Split("foundry", "A100-40GB", up_to(16), 0.05, is_flat=True),
    "nemo, each series' three smallest": Split(
        "nemo", "", lambda run, counts: run.layout.devices in counts[:3], 0.035, is_flat=True
    ),
    "torchtitan, to 64": Split("torchtitan", "", up_to(64)),
}


def runs_of(path):
    return read_layouts(read_sheet(path), shipped_devices()).runs


def forecasts_of(runs, is_fitted):
    fitted, left_out = [], []
    for series in grouped(runs, lambda run: run.software):
        counts = sorted({run.layout.devices for run in series})
        for run in series:
            (fitted if is_fitted(run, counts) else left_out).append(run)
    # A forecast is made of a run's set-up and its probe, and never looks at its results.
    return LayoutModel(fitted).forecasts(left_out)


def speeds(forecasts):
    """Prints the errors. Gives the mean error, the naive guess's, and whether each range held."""
    timed = [
        forecast for forecast in forecasts if forecast.run.tokens_per_second > 0 and forecast.tokens_per_second.is_known
    ]
    errors = [abs(forecast.tokens_per_second.value / forecast.run.tokens_per_second - 1) for forecast in timed]
    naive = [abs(forecast.naive_tokens_per_second / forecast.run.tokens_per_second - 1) for forecast in timed]
    held, width = ranges((forecast.tokens_per_second, forecast.run.tokens_per_second) for forecast in timed)
    guess = f" (naive {statistics.fmean(naive):.1%}, {statistics.median(naive):.1%})" if timed[0].nearest else ""
    print(
        f"  {len(timed)} speeds: mean error {statistics.fmean(errors):.1%}, median {statistics.median(errors):.1%}"
        f"{guess}; {statistics.fmean(held):.0%} in a range {width:.0%} wide"
    )
    return statistics.fmean(errors), statistics.fmean(naive), held


def ranges(pairs):
    pairs = list(pairs)
    held = [estimate.low <= true <= estimate.high for estimate, true in pairs]
    return held, statistics.median((estimate.high - estimate.low) / estimate.value for estimate, _ in pairs)


def picks(forecasts):
    """Prints what the first picks lose against the best layout, and gives the first one's mean loss."""

    def question(forecast):
        run = forecast.run
        return run.model.name, run.sequence_length, run.layout.devices, run.layout.global_batch, run.precision

    losses = []
    for rivals in grouped((forecast for forecast in forecasts if forecast.run.tokens_per_second > 0), question):
        rivals.sort(key=lambda forecast: -forecast.tokens_per_second.value)
        layouts = grouped(rivals, lambda forecast: forecast.run.layout)
        true = [statistics.median(forecast.run.tokens_per_second for forecast in runs) for runs in layouts]
        if len(true) > 3:
            losses.append([1 - max(true[:taken]) / max(true) for taken in (1, 3)])
    if not losses:
        return None
    first, of_three = map(statistics.fmean, zip(*losses, strict=True))
    print(f"  {len(losses)} choices: the first pick loses {first:.1%}, and the best of three {of_three:.1%}")
    return first


def memories(forecasts):
    if sized := [forecast for forecast in forecasts if forecast.run.memory_gib > 0]:
        error = statistics.median(abs(forecast.memory_gib.value / forecast.run.memory_gib - 1) for forecast in sized)
        naive = statistics.median(abs(forecast.naive_memory_gib / forecast.run.memory_gib - 1) for forecast in sized)
        held, width = ranges((forecast.memory_gib, forecast.run.memory_gib) for forecast in sized)
        print(
            f"  {len(sized)} memories: median error {error:.1%} (the plain formula {naive:.1%}); "
            f"{statistics.fmean(held):.0%} in a range {width:.0%} wide"
        )
    for words, is_full in (("fitted", False), ("ran out of memory", True)):
        if calls := [forecast.fits is (not is_full) for forecast in forecasts if forecast.run.out_of_memory == is_full]:
            print(f"  {len(calls)} {words}: {statistics.fmean(calls):.1%} called rightly")


def shipped():
    met, held = [], []
    for title, split in SPLITS.items():
        runs = [run for run in runs_of(TABLES / f"llm-{split.table}.csv") if run.software.startswith(split.series)]
        print(title)
        forecasts = forecasts_of(runs, split.is_fitted)
        error, naive, in_range = speeds(forecasts)
        first_loss = picks(forecasts)
        memories(forecasts)
        held += in_range
        if split.most_error:
            met.append(verdict(f"  an error of {split.most_error:.1%}", error <= split.most_error))
        if split.is_flat:
            met.append(verdict("  no worse than the naive guess", error <= naive))
        if split.most_first_loss:
            met.append(verdict(f"  a loss of {split.most_first_loss:.0%}", first_loss <= split.most_first_loss))
        if (unfitted := LayoutModel().forecasts(runs))[0].tokens_per_second.is_known:
            print("  and with no run fitted:")
            speeds(unfitted)
    share = statistics.fmean(held)
    print(f"The fitted ranges hold {share:.0%}")
    least, most = COVERED
    met.append(verdict(f"  {least:.0%} to {most:.0%}", least <= share <= most))
    return all(met)


def advise(rounds=5):
    seconds = []
    for _ in range(rounds):
        start = time.perf_counter()
        subprocess.run([Path(sys.executable).with_name("scalestudy"), *ADVISE.split()], check=True, capture_output=True)
        seconds.append(time.perf_counter() - start)
    print(f"scalestudy {ADVISE}: {statistics.median(seconds):.1f} s ({min(seconds):.1f} to {max(seconds):.1f})")
    return verdict(f"  under {MOST_ADVISE_SECONDS} s", statistics.median(seconds) < MOST_ADVISE_SECONDS)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", type=Path)
    parser.add_argument("--fit-to", type=int, default=32, metavar="DEVICES", help="of --table; default: %(default)s")
    arguments = parser.parse_args()
    if arguments.table is None:
        return 0 if all([shipped(), advise()]) else 1
    print(f"{arguments.table.name}, to {arguments.fit_to}")
    forecasts = forecasts_of(runs_of(arguments.table), up_to(arguments.fit_to))
    if not any(forecast.run.tokens_per_second > 0 for forecast in forecasts):
        parser.error(f"no run of that table has a speed on more than {arguments.fit_to} devices")
    speeds(forecasts)
    picks(forecasts)
    memories(forecasts)
    return 0


if __name__ == "__main__":
    sys.exit(main())
