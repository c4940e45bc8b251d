"""What a worker's traffic really went over. The kernel is asked, so it holds for any MPI and for a parameter server."""

import contextlib
import fcntl
import os
import socket
import struct
from collections import Counter
from pathlib import Path
from typing import Any

_SIOCGIFADDR = 0x8915
_BYTES_ACKED = struct.Struct("120xQ")  # Its place in Linux's struct tcp_info.


def interfaces() -> dict[str, str]:
    """The IPv4 address of each interface that has one."""
    found = {}
    with socket.socket() as probe:
        for _, name in socket.if_nameindex():
            with contextlib.suppress(OSError):
                found[name] = socket.inet_ntoa(
                    fcntl.ioctl(probe, _SIOCGIFADDR, struct.pack("40s", name.encode()))[20:24]
                )
    return found


def describe_traffic() -> dict[str, Any]:
    """`tcp_bytes` are those that this process's open connections have sent to other hosts, by interface."""
    names = {address: name for name, address in interfaces().items()}
    sent: Counter[str] = Counter()
    rdma_open = False
    for link in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(OSError):
            target = str(link.readlink())
            rdma_open |= target.startswith("/dev/infiniband/uverbs")
            if target.startswith("socket:"):
                with socket.socket(fileno=os.dup(int(link.name))) as connection:
                    info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _BYTES_ACKED.size)
                    here, there = connection.getsockname()[0], connection.getpeername()[0]
                if there != here and there not in names and len(info) == _BYTES_ACKED.size:
                    sent[names.get(here, here)] += _BYTES_ACKED.unpack(info)[0]
    devices = sorted(path.name for path in Path("/sys/class/infiniband").glob("*"))
    return {"tcp_bytes": dict(sent), "rdma_open": rdma_open, "rdma_devices": devices}


def transport(workers: list[dict[str, Any]], sent_bytes: float, has_servers: bool = False) -> str:
    """How gradients went between nodes. `sent_bytes` are those of one worker, over all its steps."""
    if len({worker["node"] for worker in workers}) == 1:
        return "one node"
    sent = sum((Counter(worker["tcp_bytes"]) for worker in workers), Counter[str]())
    # Any sync sends at least a quarter of that between two nodes. MPI's set-up uses TCP too, but sends far less.
    # Servers know nothing but TCP.
    if carrying := sorted(name for name in sent if has_servers or sent[name] >= sent_bytes / 8):
        return f"tcp ({', '.join(carrying)})"
    return "rdma" if all(worker["rdma_open"] for worker in workers) else "neither tcp nor rdma"
