"""Shows a run's progress: redrawn in place on a terminal, and as a bounded number of lines anywhere else."""

import math
import os
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from scalestudy.cli.standing import RunningJob, Standing
from scalestudy.core.words import counted
from scalestudy.workflow.progress import Failure, Progress

MOST_RUNNING_SHOWN = 4
OUTPUT_LINES = 8  # Of the first job that fails.
MOST_WARNINGS = 4
MOST_OTHER_LINES = 6  # When piped, beside one for each tenth of the cells.
_DOING = {
    "environment": "preparing the {} environment",
    "fetch": "fetching {}",
    "pack": "packing {}",
    "train": "training {}",
    "evaluate": "scoring {}",
    "report": "writing the report",
}


class Display:
    def __init__(self) -> None:
        self._start = time.monotonic()
        self._live: Live | None = None
        self._has_introduced = False
        self._failures_shown = 0
        self._warnings_shown = 0
        self._tenths_shown = 0
        self._states_shown: set[object] = set()
        self._stopping = ""

    def __enter__(self) -> "Display":
        console = Console(highlight=False)
        if sys.stdout.isatty() and not console.is_dumb_terminal:
            # It is redrawn only by `show`. rich's own thread would take time from the cell that is being timed.
            self._live = Live(console=console, auto_refresh=False, transient=True)
            self._live.start()
            console.show_cursor()  # Ctrl-Z or `kill -9` would leave the shell without one.
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            with _outliving_its_reader():
                self._live.stop()

    @property
    def elapsed(self) -> str:
        minutes, seconds = divmod(int(time.monotonic() - self._start), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"

    def say(self, text: str) -> None:
        """Print lines that stay."""
        with _outliving_its_reader():
            if self._live:
                self._live.console.print(Text(text), soft_wrap=True)
            else:
                print(text, flush=True)

    def stop(self, words: str) -> None:
        """Say that the run is being stopped. The jobs that this ends are not shown as failures."""
        if words != self._stopping:
            self._stopping = words
            self.say(words)

    def show(self, standing: Standing) -> None:
        if standing.progress and not self._stopping:
            self.say_news(standing.progress)
        if self._live:
            with _outliving_its_reader():
                self._live.update(Text("") if self._stopping else self._drawn(standing), refresh=True)
        elif not self._stopping and self._is_worth_a_line(standing):
            activity = _activities(standing, most_running=1)
            self.say(f"[{self.elapsed}] {'; '.join([_headline(standing), *activity])}")

    def say_news(self, progress: Progress) -> None:
        if progress.has_jobs and progress.cells and not self._has_introduced:
            self._has_introduced = True
            self.say(_introduction(progress))
        for warning in progress.warnings[self._warnings_shown : MOST_WARNINGS]:
            self._warnings_shown += 1
            self.say(" ".join(warning.split()))
        for failure in progress.failures[self._failures_shown :]:
            self.say(_failure_text(failure, is_first=not self._failures_shown))
            self._failures_shown += 1

    def _drawn(self, standing: Standing) -> RenderableType:
        progress = standing.progress
        row = Table.grid(padding=(0, 1))
        bar = ProgressBar(total=progress.cells or 1, completed=progress.cells_ended, width=20) if progress else ""
        row.add_row(self.elapsed, bar, Text(_headline(standing)))
        lines = _activities(standing, MOST_RUNNING_SHOWN)
        return Group(row, *(Text(f"  {line}", "dim", no_wrap=True, overflow="ellipsis") for line in lines))

    def _is_worth_a_line(self, standing: Standing) -> bool:
        """Another tenth of the cells has ended; or, a few times at most, the run does something that it has not yet."""
        progress = standing.progress
        if not standing.has_jobs:
            return False
        state = (frozenset(running.job.rule for running in standing.running), standing.is_estimating(time.time()))
        is_new = state not in self._states_shown and len(self._states_shown) < MOST_OTHER_LINES
        if is_new:
            self._states_shown.add(state)
        tenths = 10 * progress.cells_ended // progress.cells if progress and progress.cells else 0
        has_advanced = tenths > self._tenths_shown
        self._tenths_shown = max(tenths, self._tenths_shown)
        return is_new or has_advanced


@contextmanager
def _outliving_its_reader() -> Iterator[None]:
    """A run goes on when its terminal or the end of its pipe has gone."""
    try:
        yield
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _introduction(progress: Progress) -> str:
    text = f"{progress.study}: {counted(progress.cells, 'cell')} to run"
    if progress.cells_kept:
        text += f", and {progress.cells_kept:,} finished earlier"
    if progress.cells_possible:
        text += f". Results may add up to {progress.cells_possible:,} more"
    return f"{text}."


def _headline(standing: Standing) -> str:
    progress = standing.progress
    if progress is None or not progress.has_jobs:
        return "jobs of an earlier run" if standing.has_jobs else "no job has started"
    parts = [f"{progress.cells_ended:,} of {counted(progress.cells, 'cell')}"] if progress.cells else []
    if progress.cells_failed:
        parts.append(f"{progress.cells_failed:,} failed")
    return ", ".join([*parts, time_left(standing, time.time())])


def time_left(standing: Standing, now: float) -> str:
    seconds = standing.seconds_left(now)
    if seconds is None:
        return "estimating the time left"
    least, most = seconds
    if standing.is_estimating(now):
        return f"estimating the time left (over {_rounded(least)})" if least >= 60 else "estimating the time left"
    if _rounded(most) != _rounded(least):
        return f"{_rounded(least)} to {_rounded(most)} left"
    return f"about {_rounded(least)} left"


def _rounded(seconds: float) -> str:
    if seconds <= 90:
        return f"{10 * max(1, math.ceil(seconds / 10))} s"
    if seconds <= 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 10 * 3600 else f"{seconds / 3600:,.0f} h"


def _activities(standing: Standing, most_running: int) -> list[str]:
    lines = [_activity(running) for running in standing.running[:most_running]]
    if len(standing.running) > most_running:
        lines[-1] += f", and {len(standing.running) - most_running:,} more"
    if standing.queued:
        reasons = Counter(job.reason for job in standing.queued if job.reason != "None")
        why = f" ({', '.join(reason for reason, _ in reasons.most_common(2))})" if reasons else ""
        lines.append(f"{counted(len(standing.queued), 'job')} queued{why}")
    return lines


def _activity(running: RunningJob) -> str:
    return f"{_DOING[running.job.rule].format(running.job.subject)} {running.position}".rstrip()


def _failure_text(failure: Failure, is_first: bool) -> str:
    """Only the first failure has its output shown. A later one has a single line, which must then hold its cause."""
    output = [line for line in failure.output.splitlines() if line.strip() not in failure.reason][-OUTPUT_LINES:]
    reason = failure.reason if failure.reason or is_first else " ".join(output[-2:])
    headline = f"Failed in {_activity(RunningJob(failure.job))}"
    if reason:
        headline += f": {' '.join(reason.split())}"
    if failure.log:
        headline += f" (log: {os.path.relpath(failure.log)})"
    return "\n    ".join([headline, *output]) if is_first else headline
