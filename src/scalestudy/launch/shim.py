"""Stands between a launcher and each process of a cell: pins it, keeps its output, and reports how it ended.

mpiexec tells only that some rank failed, and mixes all output. With a shim the first rank to fail is known.
"""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from scalestudy.core.errors import StudyError
from scalestudy.core.lifetimes import dying_with
from scalestudy.launch import pmi
from scalestudy.launch.addresses import interface_of, own_address, ucx_devices
from scalestudy.store import live

# As a process name, each of these gets the number that mpiexec or srun gives.
RANK = "rank"
SERVER = "server"
_RANK_VARIABLES = ("PMI_RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "SLURM_PROCID")


def _node_variables(plan: dict[str, Any]) -> dict[str, str]:
    """The variables whose values can be known only on the process's own node."""
    if plan["node"] is None:
        return {}
    node = int(os.environ["SLURM_NODEID"])
    if node != plan["node"]:
        raise StudyError(f"SLURM put this process on node {node} of the job, not {plan['node']}; the layout is wrong")
    variables = {"SCALESTUDY_NODE": os.environ["SLURMD_NODENAME"]}
    if "PMI_FD" in os.environ:
        variables["PMI_FD"] = str(pmi.relay(int(os.environ["PMI_FD"])).detach())
    root, interface = plan["variables"].get("DMLC_PS_ROOT_URI"), plan["interface"]
    if root or interface:
        variables["DMLC_NODE_HOST"] = own_address(interface, root)
    if interface:
        variables["UCX_NET_DEVICES"] = ucx_devices(interface)
    if master := plan["variables"].get("MASTER_ADDR"):
        # Left to itself, gloo takes the address of the node's name, which on many systems is the loopback.
        variables["GLOO_SOCKET_IFNAME"] = interface or interface_of(own_address(None, master))
        if interface:
            variables["NCCL_SOCKET_IFNAME"] = f"={interface}"  # Without the = NCCL takes it for a prefix.
    return variables


def _ended(folder: Path, name: str, code: int) -> int:
    live.post(folder, name, "exit", code=code, time=time.time())
    return 0 if code == 0 else 1


def main(folder: Path, name: str) -> int:
    dying_with(os.getppid())()
    if name in (RANK, SERVER):
        number = next(os.environ[key] for key in _RANK_VARIABLES if key in os.environ)
        name = f"{name}-{number}"
    plan = live.read(folder, name, "plan")
    if plan["cores"]:
        os.sched_setaffinity(0, plan["cores"])
    with Path(plan["log"]).open("a") as output:
        try:
            child = subprocess.Popen(
                plan["command"],
                env=os.environ | plan["variables"] | _node_variables(plan),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                close_fds=False,  # MPI talks to its launcher over an inherited socket.
                preexec_fn=dying_with(os.getpid()),
            )
        except (StudyError, OSError) as error:
            print(error, file=output, flush=True)
            return _ended(folder, name, 1)
    signal.signal(signal.SIGUSR2, lambda number, _: os.kill(child.pid, number))
    state = {"pid": child.pid, "stopped": False}
    while True:
        live.post(folder, name, "state", **state)
        _, status = os.waitpid(child.pid, os.WUNTRACED | os.WCONTINUED)
        if os.WIFEXITED(status) or os.WIFSIGNALED(status):
            return _ended(folder, name, os.waitstatus_to_exitcode(status))
        state |= {"stopped": os.WIFSTOPPED(status), "paused": True}


if __name__ == "__main__":
    os._exit(main(Path(sys.argv[1]), sys.argv[2]))
