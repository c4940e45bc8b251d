"""Relays a worker's talk with SLURM's PMI server, and corrects one of its answers.

SLURM tells an MPI library that a value may have 1,024 bytes, but reads only 1,024 bytes of the whole request. MPICH
then fails at start-up whenever a network address, with the unused memory that pads it, is that long. Told a smaller
limit, it sends the address in pieces that fit.
"""

import contextlib
import socket
import threading


def relay(server_fd: int) -> socket.socket:
    """Return the socket that the worker is to use in place of the server's."""
    server = socket.socket(fileno=server_fd)
    server.set_inheritable(False)
    ours, theirs = socket.socketpair()
    theirs.set_inheritable(True)
    for source, sink in ((ours, server), (server, ours)):
        threading.Thread(target=_copy, args=(source, sink), daemon=True).start()
    return theirs


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while message := source.recv(65536):  # Each is a short line that waits for its answer, so it arrives whole.
            sink.sendall(message.replace(b"vallen_max=1024", b"vallen_max=512"))
