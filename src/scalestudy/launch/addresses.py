"""Chooses the network of a node's processes."""

import platform
import socket
from pathlib import Path

from scalestudy.core.errors import StudyError
from scalestudy.training.transport import interfaces


def own_address(interface: str | None, peer: str) -> str:
    """The address of the interface, or else the one from which this node reaches the peer."""
    if interface:
        addresses = interfaces()
        if interface not in addresses:
            raise StudyError(
                f'slurm.interface: {platform.node()} has no interface "{interface}" with an IPv4 address; '
                f"it has {', '.join(addresses)}"
            )
        return addresses[interface]
    try:
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.connect((peer, 1))  # This only looks up the route.
            return str(probe.getsockname()[0])
    except OSError as error:
        raise StudyError(f"{platform.node()} has no route to {peer} ({error}); set `slurm.interface`") from error


def interface_of(address: str) -> str:
    for interface, first_address in interfaces().items():
        if first_address == address:
            return interface
    raise StudyError(f"{address} is not the first address of any interface of {platform.node()}; set `slurm.interface`")


def ucx_devices(interface: str, sysfs: Path = Path("/sys")) -> str:
    """Given only an InfiniBand interface's name, UCX would use TCP over it. It must be given the adapter's port."""
    folder = sysfs / "class/net" / interface
    port_file = folder / "dev_port"
    port = int(port_file.read_text()) + 1 if port_file.exists() else 1  # The kernel counts from 0, and UCX from 1.
    adapters = [f"{adapter.name}:{port}" for adapter in folder.glob("device/infiniband/*")]
    return ",".join([*adapters, interface])
