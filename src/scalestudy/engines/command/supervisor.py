"""Stands where an engine's worker would, and runs one process of the user's program:

python -m scalestudy.engines.command.supervisor SPEC ATTEMPT_FOLDER [WORDS TO PUT BEFORE THE COMMAND...]
"""

import contextlib
import os
import re
import resource
import shlex
import signal
import subprocess
import sys
import time
from collections import deque
from pathlib import Path
from typing import Any

from scalestudy.core.cell import Cell
from scalestudy.core.errors import StudyError
from scalestudy.engines.command import placeholders
from scalestudy.engines.command.program import Program
from scalestudy.engines.command.reading import Reading
from scalestudy.store import live
from scalestudy.store.attempts import Attempt, read_spec
from scalestudy.store.rank_trace import RankRecorder
from scalestudy.training.host_description import describe_host

_FULL_GPU = re.compile(r"CUDA (error: )?out of memory|RESOURCE_EXHAUSTED|CUDA_ERROR_OUT_OF_MEMORY")


def _command_words(cell: Cell, attempt: Attempt) -> list[str]:
    """The cell's command, with its placeholders filled in for this process."""
    output_folder = (attempt.folder / "output").absolute()
    output_folder.mkdir(exist_ok=True)
    node_rank = os.environ["NODE_RANK"]
    process_values = {
        "output_dir": str(output_folder),
        "node_rank": node_rank,
        "devices_per_node": str(cell.layout[int(node_rank)]),
        "master_addr": os.environ["MASTER_ADDR"],
        "master_port": os.environ["MASTER_PORT"],
    }
    return placeholders.filled(cell.command, placeholders.values_of(cell) | process_values)


def _gpu_variables(cell: Cell) -> dict[str, str]:
    """Show the program only the cell's GPUs. One that takes every GPU would run the baseline on all of them."""
    count = cell.layout[int(os.environ["NODE_RANK"])] if cell.device == "gpu" else 0
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = visible.split(",") if visible else [str(number) for number in range(count)]
    return {"CUDA_VISIBLE_DEVICES": ",".join(gpus[:count])}


def _describe_process(cell: Cell) -> dict[str, Any]:
    device_numbers = [int(number) for number in os.environ["SCALESTUDY_DEVICES"].split(",")]
    description = describe_host() | {"devices": device_numbers, "versions": {}, "rdma_devices": []}
    if cell.device == "gpu":
        query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
        try:
            names = subprocess.run(query, capture_output=True, text=True, check=True, timeout=60).stdout.splitlines()
        except (OSError, subprocess.SubprocessError):
            names = ["an unknown GPU"]
        description["device_model"] = " + ".join(sorted(set(names)))
    return description


def _follow(program: Program, attempt: Attempt, rank: int, reading: Reading, recorder: RankRecorder) -> deque[str]:
    """Keep the program's lines until it ends, or until the first rank's show a divergence. Return the last ones."""
    heartbeat = live.Heartbeat()
    heartbeat.start_posting(attempt.live, rank)
    last_lines: deque[str] = deque(maxlen=50)
    previous_seconds = 0.0
    with attempt.printed.open("w", encoding="utf-8") if rank == 0 else contextlib.nullcontext() as printed:
        for count, (seconds, line) in enumerate(program.lines(), start=1):
            print(line, flush=True)
            recorder.record("line", seconds=seconds, text=line)
            last_lines.append(line)
            heartbeat.stepped(count, seconds - previous_seconds)
            previous_seconds = seconds
            if printed:
                printed.write(f"{seconds:.6f}\t{line}\n")
                reading.add(seconds, line)
                if reading.diverged:
                    break
    return last_lines


def _failure_status(cell: Cell, code: int, last_lines: deque[str]) -> int:
    """The status with which this process tells the launcher how the program failed."""
    if code < 0:
        raise StudyError(f"the program was killed by signal {-code} ({signal.strsignal(-code)})")
    if cell.device == "gpu" and any(_FULL_GPU.search(line) for line in last_lines):
        return live.OUT_OF_MEMORY_EXIT
    if code == live.OUT_OF_MEMORY_EXIT:  # The program means something else by that status.
        return 1
    return code


def _wait_for(attempt: Attempt, rank: int, kind: str) -> None:
    while not live.read(attempt.live, f"rank-{rank}", kind):
        time.sleep(0.05)


def _run(cell: Cell, attempt: Attempt, prefix: list[str], rank: int) -> int:
    words = _command_words(cell, attempt)
    print(f"$ {shlex.join(words)}", flush=True)
    reading = Reading(cell)
    with RankRecorder(attempt, cell, rank) as recorder:
        description = _describe_process(cell)
        recorder.record("worker", description=description)
        program = Program([*prefix, *words], _gpu_variables(cell))
        last_lines = _follow(program, attempt, rank, reading, recorder)
        if program.process.returncode and not reading.diverged:
            return _failure_status(cell, program.process.returncode, last_lines)
        peak_host_bytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
        recorder.record("worker", description=description | {"peak_host_bytes": peak_host_bytes})
        recorder.record("end", seconds=program.seconds)
    live.post(attempt.live, f"rank-{rank}", "ended", ended=True)
    if rank == 0:
        if not reading.diverged:  # The other ranks may yet fail.
            for other_rank in range(1, len(cell.worker_devices)):
                _wait_for(attempt, other_rank, "ended")
        live.post(attempt.live, "rank-0", "finished", whole=True)
    _wait_for(attempt, 0, "finished")  # A process that left before that was posted would look like a fault.
    return 0


def main() -> int:
    spec, folder, *prefix = sys.argv[1:]
    signal.signal(signal.SIGUSR2, lambda *_: None)  # The launcher asks for stacks, which a program has none to give.
    try:
        return _run(read_spec(Path(spec)), Attempt(Path(folder)), prefix, int(os.environ["RANK"]))
    except StudyError as error:
        print(error, file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
