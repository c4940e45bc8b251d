"""Stands between a launcher and each process of a cell: pins it, keeps its output, and reports how it ended.

mpiexec tells only that some rank failed, and mixes all output. With a shim the first rank to fail is known.
"""

import ctypes
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from scalestudy.store import live

RANK = "rank"  # As a process name, it stands for the rank that MPI's launcher gives.
_RANK_VARIABLES = ("PMI_RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK")
_PR_SET_PDEATHSIG = 1


def dying_with(parent: int) -> Callable[[], None]:
    """A function that has the kernel kill the calling process when its parent ends, even by `kill -9`."""
    prctl = ctypes.CDLL(None).prctl

    def arrange() -> None:
        prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            os._exit(1)

    return arrange


def main(folder: Path, name: str) -> int:
    dying_with(os.getppid())()
    if name == RANK:
        name = f"{RANK}-{next(os.environ[key] for key in _RANK_VARIABLES if key in os.environ)}"
    plan = live.read(folder, name, "plan")
    os.sched_setaffinity(0, plan["cores"])
    with Path(plan["log"]).open("ab") as output:
        child = subprocess.Popen(
            plan["command"],
            env=os.environ | plan["variables"],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            close_fds=False,  # MPI talks to its launcher over an inherited socket.
            preexec_fn=dying_with(os.getpid()),
        )
    state = {"pid": child.pid, "stopped": False}
    while True:
        live.post(folder, name, "state", **state)
        _, status = os.waitpid(child.pid, os.WUNTRACED | os.WCONTINUED)
        if os.WIFEXITED(status) or os.WIFSIGNALED(status):
            code = os.waitstatus_to_exitcode(status)
            live.post(folder, name, "exit", code=code, time=time.time())
            return int(code != 0)
        state["stopped"] = os.WIFSTOPPED(status)


if __name__ == "__main__":
    os._exit(main(Path(sys.argv[1]), sys.argv[2]))
