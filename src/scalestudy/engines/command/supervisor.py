"""Stands where an engine's worker would, and runs one process of the user's program:

python -m scalestudy.engines.command.supervisor [--checkup] SPEC ATTEMPT_FOLDER [WORDS TO PUT BEFORE THE COMMAND...]
"""

import os
import shlex
import signal
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from scalestudy.core.cell import Cell
from scalestudy.core.errors import FullDisk, StudyError
from scalestudy.core.gpus import ask_nvidia_smi
from scalestudy.core.last_error import last_error, names_a_lack_of_memory
from scalestudy.core.visible_gpus import CUDA
from scalestudy.engines.command import placement
from scalestudy.engines.command.divergence import DivergenceWatch
from scalestudy.engines.command.invocation import Command
from scalestudy.engines.command.output import Line
from scalestudy.engines.command.printed import PrintedWriter
from scalestudy.engines.command.probed.site import ProbeSite, was_stopped_by_probe
from scalestudy.engines.command.process_log import ProcessLog
from scalestudy.engines.command.program import Program
from scalestudy.engines.command.stored_output import processes_with_a_log
from scalestudy.store import live
from scalestudy.store.attempts import Attempt, read_spec
from scalestudy.store.rank_trace import RankRecorder
from scalestudy.training.host_description import describe_host
from scalestudy.training.load.meter import LoadMeter
from scalestudy.training.usage.gauges import Gauges

_LOST_PEER_SECONDS = 5.0  # For the rank that was the cause to report first.


class Supervisor:
    def __init__(self, cell: Cell, attempt: Attempt, rank: int, has_checkup: bool = False) -> None:
        self._cell = cell
        self._attempt = attempt
        self._rank = rank
        self._stop_file = attempt.live / "programs.stop"  # It asks every supervisor to stop its program.
        self._heartbeat = live.Heartbeat()
        self._log = ProcessLog(sys.stdout.buffer)
        self._divergence = DivergenceWatch(cell) if rank in processes_with_a_log(cell) else None
        self._has_diverged = False
        self._line_count = 0
        self._last_line_seconds = 0.0
        self._probe = ProbeSite(cell, attempt, rank, has_checkup) if cell.is_probed else None
        self._recorded_bytes = 0
        self._peak_host_bytes = 0  # Until the program's checkup, whose memory does not count.
        self._is_stopped = False  # The program was stopped on purpose, so its exit status does not count.

    def run(self, prefix: Sequence[str]) -> int:
        """Return the status with which this process tells the launcher how the program ended."""
        command = self._command()
        print(f"$ {shlex.join(command.words)}", flush=True)
        inherited = os.environ | placement.gpu_variables(self._cell)
        with RankRecorder(self._attempt, self._cell, self._rank) as recorder:
            description = _describe_process(self._cell)
            recorder.record("worker", description=description)
            gauges = Gauges(self._cell, description["devices"])
            program = Program(command.invocation(prefix, inherited))
            recorder.record("program", started=program.started_at)
            with LoadMeter(self._cell, self._attempt.live, recorder, gauges=gauges).in_pieces():
                self._follow(program, gauges)
            self._after_the_end(program)
            if program.code and not self._is_stopped:
                return self._failure_status(program.code)
            self._note_peak(gauges)
            description |= {"peak_host_bytes": self._peak_host_bytes, "gpu_names": gauges.gpu_names}
            recorder.record("worker", description=description | (self._probe.traffic() if self._probe else {}))
            recorder.record("end", seconds=program.whole_seconds, stopped=self._is_stopped, diverged=self._has_diverged)
        self._finish_with_the_others()
        return 0

    def _command(self) -> Command:
        """Its `variables` and `python_folders` reach the program inside the site's prefix."""
        if self._probe is None:
            return placement.command_of(self._cell, self._attempt)
        command = placement.command_of(self._cell, self._attempt, self._probe.extra_steps)
        folders = [self._probe.python_path, *command.python_folders]
        return replace(command, variables=command.variables | self._probe.variables, python_folders=folders)

    def _tick(self, program: Program, lines: Sequence[Line]) -> None:
        """Called twice a second while the program runs, with its new lines, even if there are none."""
        for line in lines:
            self._line_count += 1
            self._heartbeat.stepped(self._line_count, line.seconds - self._last_line_seconds)
            self._last_line_seconds = line.seconds
            if self._divergence and not self._is_stopped and self._divergence.shows_divergence(line.text):
                self._has_diverged = True
                self._stop_all(program)
        if self._stop_file.exists() or (self._probe and self._probe.is_overdue()):
            self._stop(program)
        if self._probe and (recorded_bytes := self._probe.recorded_bytes()) > self._recorded_bytes:
            self._recorded_bytes = recorded_bytes
            self._heartbeat.beat()
        elif self._probe and self._probe.is_in_checkup():
            self._heartbeat.beat()

    def _note_peak(self, gauges: Gauges) -> None:
        peak_bytes = gauges.peak_host_bytes
        if not (self._probe and self._probe.has_reached_checkup()):
            self._peak_host_bytes = peak_bytes

    def _after_the_end(self, program: Program) -> None:
        """Called when nothing is left of the program, before its exit status is judged."""
        # It may have lost a peer that was stopped. On NFS only a listing is sure to show a file that was missing.
        if program.code and self._stop_file in self._attempt.live.iterdir():
            self._is_stopped = True
        if self._probe:
            self._probe.keep_files()
            # A rank whose own probe has met a fault is not ended with the others, and loses them.
            self._is_stopped |= was_stopped_by_probe(self._attempt) or self._probe.was_lost_in_checkup()

    def _stop(self, program: Program) -> None:
        """End this process's program, and all that it has started."""
        if not self._is_stopped:
            self._is_stopped = True
            program.end()

    def _stop_all(self, program: Program) -> None:
        self._stop_file.touch()
        self._stop(program)

    def _follow(self, program: Program, gauges: Gauges) -> None:
        self._heartbeat.start_posting(self._attempt.live, self._rank)
        with PrintedWriter(self._cell, self._attempt, self._rank) as printed:
            for lines in program.ticks():
                self._log.add(lines)
                printed.add(lines)
                self._tick(program, lines)
                self._note_peak(gauges)

    def _failure_status(self, code: int) -> int:
        error = last_error(self._log.last_lines)
        live.post(self._attempt.live, f"rank-{self._rank}", "error", line=error.line)
        is_killed = code < 0 and code != -signal.SIGABRT  # C++ aborts at an exception that nothing catches.
        is_full = self._cell.device == "gpu" and error.is_full_gpu
        if (is_full or (self._cell.sizing and names_a_lack_of_memory(error.line))) and not is_killed:
            return live.OUT_OF_MEMORY_EXIT
        if error.is_lost_peer:
            time.sleep(_LOST_PEER_SECONDS)
        if code < 0:
            killed = f"the program was killed by signal {-code} ({signal.strsignal(-code)})"
            live.post(self._attempt.live, f"rank-{self._rank}", "error", line=killed)
            raise StudyError(killed)
        is_ours = code in (live.OUT_OF_MEMORY_EXIT, live.FULL_DISK_EXIT)  # The program means something else by it.
        return 1 if is_ours else code

    def _finish_with_the_others(self) -> None:
        """The cell has finished only when every rank has, as the others may yet fail."""
        folder = self._attempt.live
        live.post(folder, f"rank-{self._rank}", "ended", ended=True)
        if self._rank == 0:
            for other_rank in range(1, len(self._cell.worker_devices)):
                self._wait_for(other_rank, "ended")
            live.post(folder, "rank-0", "finished", whole=True)
        self._wait_for(0, "finished")  # A process that left before that was posted would look like a fault.

    def _wait_for(self, rank: int, kind: str) -> None:
        while not live.read(self._attempt.live, f"rank-{rank}", kind):
            time.sleep(0.05)


def _describe_process(cell: Cell) -> dict[str, Any]:
    device_numbers = [int(number) for number in os.environ["SCALESTUDY_DEVICES"].split(",")]
    description = describe_host() | {"devices": device_numbers, "versions": {}, "rdma_devices": []}
    if cell.device == "gpu":
        names = ask_nvidia_smi("--query-gpu=name", "--format=csv,noheader") or ["an unknown GPU"]
        description["device_model"] = " + ".join(sorted(set(names)))
        description["program_gpus"] = placement.gpu_variables(cell)[CUDA].split(",")
    return description


def main() -> int:
    has_checkup = sys.argv[1] == "--checkup"
    spec, folder, *prefix = sys.argv[2 if has_checkup else 1 :]
    signal.signal(signal.SIGUSR2, lambda *_: None)  # The launcher asks for stacks, which a program has none to give.
    sys.setswitchinterval(0.0005)  # The thread that times the output waits this long for the other at most.
    try:
        cell, attempt = read_spec(Path(spec)), Attempt(Path(folder))
        return Supervisor(cell, attempt, int(os.environ["RANK"]), has_checkup).run(prefix)
    except StudyError as error:
        print(error, file=sys.stderr)
        return live.FULL_DISK_EXIT if isinstance(error, FullDisk) else 1


if __name__ == "__main__":
    sys.exit(main())
