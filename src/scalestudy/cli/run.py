"""`scalestudy run`: runs Snakemake with its output in a file, and shows the study's progress in its place."""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

from scalestudy.cli.commands import print_ending
from scalestudy.cli.display import Display
from scalestudy.cli.standing import LOOK_SECONDS, Observer
from scalestudy.core.errors import StudyError
from scalestudy.core.lifetimes import dying_with
from scalestudy.core.words import counted
from scalestudy.launch.watch import ending, tail
from scalestudy.plan.config_files import frozen_plan
from scalestudy.store.root import STORE_HERE, Store
from scalestudy.workflow import progress
from scalestudy.workflow.progress import Progress

ERROR_LINES = 20
_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_STOPPING = "Stopping, and writing the report of the cells that have finished."
_WAITING = "Submitting no more jobs, and waiting for those in the queue. Ctrl-C cancels them."
_GOES_ON = "The same command goes on with the study, and keeps what has finished."


def run(arguments: argparse.Namespace) -> int:
    flags = list(arguments.passed_on)
    if arguments.configfile:
        flags += ["--configfile", *arguments.configfile]
    if arguments.directory:
        flags += ["--directory", arguments.directory]
    if arguments.snakefile:
        flags += ["--snakefile", arguments.snakefile]
    elif not any(Path(name).exists() for name in ("Snakefile", "workflow/Snakefile")):
        raise StudyError(f"{Path.cwd()} has no Snakefile; `scalestudy init DIR` makes a study folder")
    return run_study(Path(arguments.directory or ""), arguments.profile, flags, start_in=Path())


def run_study(folder: Path, profile: str | None, flags: Sequence[str], start_in: Path) -> int:
    """Run the study in that folder to its end, and return the exit status."""
    where = ["--cores", "all"] if profile in (None, "local") else ["--profile", str(profile)]
    store = Store(folder / STORE_HERE.root)
    log = store.job_log("snakemake", f"{datetime.now():%Y-%m-%d-%H%M%S}-{os.getpid()}")
    with _snakemake([*where, *flags], start_in, log) as (driver, signals), Display() as display:
        last = _follow(driver, store, display, signals, log)
    if signals:
        print(f"scalestudy: the run was stopped after {display.elapsed}. {_GOES_ON}", file=sys.stderr)
        return 128 + signals[0]
    if driver.returncode == 0 and last is None:  # It was asked for no run, as by --dry-run or --help.
        print(log.read_text(errors="replace"), end="")
        log.unlink()
        return 0
    if last and (driver.returncode == 0 or last.failures):
        print(f"The run took {display.elapsed}." if last.has_jobs else "Nothing is left to run.", flush=True)
        with contextlib.chdir(folder):
            print_ending(frozen_plan(STORE_HERE))
    if driver.returncode:
        sys.stdout.flush()
        print(_error(driver.returncode, last, log), file=sys.stderr)
    return 1 if driver.returncode < 0 else driver.returncode


@contextlib.contextmanager
def _snakemake(flags: Sequence[str], folder: Path, log: Path) -> Iterator[tuple[subprocess.Popen[bytes], list[int]]]:
    """Yield Snakemake at work, and a list that gains each signal that was passed on to end it.

    It has a process group of its own. A signal then reaches it and its jobs once, whether that was sent to this process
    alone or to its whole group, as Ctrl-C is.
    """
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("wb") as output:
        driver = subprocess.Popen(
            [sys.executable, "-u", "-P", "-m", "snakemake", *flags],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            process_group=0,
            preexec_fn=dying_with(os.getpid()),
        )
    signals: list[int] = []

    def pass_on(number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(driver.pid, number)

    def end(number: int, _: object) -> None:
        if number == signal.SIGINT or number not in signals:  # `make` and `timeout` each send SIGTERM again.
            pass_on(number)
        signals.append(number)

    def suspend(number: int, _: object) -> None:
        pass_on(number)
        signal.raise_signal(signal.SIGSTOP)
        pass_on(signal.SIGCONT)

    handlers = dict.fromkeys(_ENDING_SIGNALS, end) | {signal.SIGTSTP: suspend}
    heeded = [number for number in handlers if signal.getsignal(number) != signal.SIG_IGN]  # nohup ignores SIGHUP.
    earlier = {number: signal.signal(number, handlers[number]) for number in heeded}
    try:
        yield driver, signals
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _follow(
    driver: subprocess.Popen[bytes], store: Store, display: Display, signals: list[int], log: Path
) -> Progress | None:
    """Show the run until it has ended, and return the last that its driver posted."""
    waiter = threading.Thread(target=driver.wait, daemon=True)  # A wait with a timeout would wake 20 times a second.
    waiter.start()
    observer, last = Observer(store), None
    while True:
        waiter.join(LOOK_SECONDS)
        has_ended = not waiter.is_alive()
        posted = progress.read(store)
        if posted and posted.driver_pid == driver.pid:  # Else it is that of an earlier run, or of one in the way.
            if last is None:
                display.say(f"Snakemake's log: {log}")
            last = posted
        if has_ended:
            if last and not signals:
                display.say_news(last)
            return last
        if signals:
            waits = last and last.is_on_cluster and signals[-1] == signal.SIGTERM
            display.stop(_WAITING if waits else _STOPPING)
        if last:
            display.show(observer.look(last))


def _error(exit_status: int, last: Progress | None, log: Path) -> str:
    """Our own last words in the log; or else the count of failures; or else the end of the log."""
    lines = tail(log, lines=200).splitlines()
    starts = [number for number, line in enumerate(lines) if line.startswith("scalestudy: ")]
    has_shown_failures = last is not None and bool(last.failures)
    if starts:
        return lines[starts[-1]] if has_shown_failures else "\n".join(lines[starts[-1] :][:ERROR_LINES])
    if last and has_shown_failures and exit_status > 0:
        failed = counted(last.cells_failed, "cell") if last.cells_failed else "a job"
        return f"scalestudy: {failed} failed, as shown above. {_GOES_ON}"
    return "\n".join([*lines[-ERROR_LINES:], f"scalestudy: Snakemake {ending(exit_status)}; its log is {log}"])
