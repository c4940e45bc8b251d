"""Stands where an engine's worker would, and runs one process of the user's program:

python -m scalestudy.engines.command.supervisor SPEC ATTEMPT_FOLDER [WORDS TO PUT BEFORE THE COMMAND...]
"""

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
from scalestudy.engines.command.output import Program
from scalestudy.engines.command.reading import Reading
from scalestudy.engines.command.result import store
from scalestudy.store import live
from scalestudy.store.attempts import Attempt, read_spec
from scalestudy.training.host import describe_host

_FULL_GPU = re.compile(r"CUDA (error: )?out of memory|RESOURCE_EXHAUSTED|CUDA_ERROR_OUT_OF_MEMORY")


def _words(cell: Cell, attempt: Attempt) -> list[str]:
    (folder := (attempt.folder / "output").absolute()).mkdir(exist_ok=True)
    own = {name: os.environ[name.upper()] for name in ("node_rank", "master_addr", "master_port")}
    own |= {"output_dir": str(folder), "devices_per_node": str(cell.layout[int(own["node_rank"])])}
    return placeholders.filled(cell.command, placeholders.values_of(cell) | own)


def _own_gpus(cell: Cell) -> dict[str, str]:
    """A program that takes every GPU that it sees would run the baseline on all of them."""
    count = cell.layout[int(os.environ["NODE_RANK"])] * (cell.device == "gpu")
    visible = os.environ.get("CUDA_VISIBLE_DEVICES") or ",".join(map(str, range(count)))
    return {"CUDA_VISIBLE_DEVICES": ",".join(visible.split(",")[:count])}


def _describe(cell: Cell) -> dict[str, Any]:
    numbers = [int(number) for number in os.environ["SCALESTUDY_DEVICES"].split(",")]
    found = describe_host() | {"devices": numbers, "versions": {}, "rdma_devices": []}
    if cell.device == "gpu":
        query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
        try:
            names = subprocess.run(query, capture_output=True, text=True, check=True, timeout=60).stdout.splitlines()
        except (OSError, subprocess.SubprocessError):
            names = ["an unknown GPU"]
        found["device_model"] = " + ".join(sorted(set(names)))
    return found | {"peak_host_bytes": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024}


def _wait_for(folder: Path, process: str, kind: str) -> dict[str, Any]:
    while not (found := live.read(folder, process, kind)):
        time.sleep(0.05)
    return found


def _run(cell: Cell, attempt: Attempt, prefix: list[str], rank: int) -> int:
    heartbeat, reading, last_lines = live.Heartbeat(), Reading(cell), deque[str](maxlen=50)
    heartbeat.start_posting(attempt.live, rank)
    print(f"$ {shlex.join(words := _words(cell, attempt))}", flush=True)
    program, before = Program([*prefix, *words], _own_gpus(cell)), 0.0
    with (attempt.printed if rank == 0 else Path(os.devnull)).open("w", encoding="utf-8") as printed:
        for count, (seconds, line) in enumerate(program.lines(), start=1):
            print(line, flush=True)
            printed.write(f"{seconds:.6f}\t{line}\n")
            last_lines.append(line)
            heartbeat.stepped(count, seconds - before)
            before = seconds
            if rank == 0:
                reading.add(seconds, line)
                if reading.diverged:
                    break
    if not reading.diverged and (code := program.process.returncode):
        if code < 0:
            raise StudyError(f"the program was killed by signal {-code} ({signal.strsignal(-code)})")
        is_full = cell.device == "gpu" and any(map(_FULL_GPU.search, last_lines))
        return live.OUT_OF_MEMORY_EXIT if is_full else 1 if code == live.OUT_OF_MEMORY_EXIT else code
    seconds = program.seconds
    live.post(attempt.live, f"rank-{rank}", "ended", **_describe(cell))
    if rank == 0:  # The others may yet fail, unless the run is over anyway.
        ranks = range(1 if reading.diverged else len(cell.worker_devices))
        store(attempt, reading, seconds, [_wait_for(attempt.live, f"rank-{one}", "ended") for one in ranks])
        live.post(attempt.live, "rank-0", "finished", whole=True)
    _wait_for(attempt.live, "rank-0", "finished")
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
