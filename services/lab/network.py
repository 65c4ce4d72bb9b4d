"""The private network of a lab with real nodes.

One network namespace, the hub, holds a bridge, the control plane and the services. Each node
is a namespace on that bridge with a routed pod subnet. Only processes keep these namespaces
alive, so ending them leaves no mount, link or route on the host.
"""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from services.lab.addresses import Addresses, IpFamily
from services.lab.commands import run
from services.lab.errors import LabError
from services.lab.processes import Processes

SLOTS = range(2, 255)
HOLDER = "network"
CLONE_NEWNET = 0x40000000

_left: list[int] = []  # handles of the namespaces that threads have left, the host's first


def start(processes: Processes, addresses: Addresses) -> None:
    script = f"""
        {forwarding(addresses.family)}
        ip link set lo up
        ip link add br0 address 02:00:0a:4d:00:01 type bridge
        {"; ".join(f"ip address add {each.interface(1)} dev br0" for each in addresses.ranges)}
        ip link set br0 up
        exec sleep infinity
    """
    processes.start(HOLDER, ["unshare", "--net", "sh", "-ec", script])
    program = Path(f"/proc/{processes.pid(HOLDER)}/comm")
    processes.wait_until(HOLDER, lambda: program.exists() and program.read_text() == "sleep\n")


def forwarding(family: IpFamily) -> str:
    """Commands that make a new namespace a router. These settings are each namespace's own."""
    settings = {
        4: ["ipv4/ip_forward=1"],
        # An address cannot be bound while the kernel looks for its duplicate, and none has one.
        6: ["ipv6/conf/all/forwarding=1", "ipv6/conf/default/accept_dad=0"],
    }
    pairs = (each.split("=") for version in family.versions for each in settings[version])
    return "; ".join(f"echo {value} > /proc/sys/net/{name}" for name, value in pairs)


def node_script(addresses: Addresses, slot: int) -> str:
    """What a node runs once `connect` has given it an eth0."""
    lines = [forwarding(addresses.family), "ip link set lo up", "ip link set eth0 up"]
    for each in addresses.ranges:
        at_once = " nodad" if each.version == 6 else ""  # eth0 is older than the setting
        lines.append(f"ip address add {each.interface(slot)} dev eth0{at_once}")
        lines.append(f"ip route add {each.everywhere} via {each.hub}")
    return "\n".join([*lines, ""])


def hub(processes: Processes) -> Path:
    if pid := processes.pid(HOLDER):
        return Path(f"/proc/{pid}/ns/net")
    raise LabError("the lab's network is gone; `ringkeeper lab up` starts it again")


def inside(processes: Processes) -> list[str | Path]:
    """The start of a command line that runs the rest in the hub."""
    return ["nsenter", f"--net={hub(processes)}", "--"]


def connect(processes: Processes, addresses: Addresses, slot: int, node_pid: int) -> None:
    """Give the namespace of `node_pid` an eth0 on the bridge, and route its pods to it."""
    # The kernel frees a dead node's link lazily, so a restarted node cannot reuse the name.
    link = f"v{slot}-{node_pid}"
    routes = (
        f"route replace {each.pod_subnet(slot)} via {each.node(slot)}" for each in addresses.ranges
    )
    commands = f"""
        link add {link} type veth peer name eth0 address 02:00:0a:4d:00:{slot:02x} netns {node_pid}
        link set {link} master br0 up
    """
    run(*inside(processes), "ip", "-batch", "-", stdin="\n".join([commands.strip(), *routes, ""]))


@contextmanager
def entered(namespace: Path) -> Iterator[None]:
    """Move this thread, and the threads and processes that it starts, into a namespace."""
    with Path("/proc/thread-self/ns/net").open() as home, namespace.open() as target:
        _set_namespace(target.fileno())
        _left.append(home.fileno())
        try:
            yield
        finally:
            _left.remove(home.fileno())
            _set_namespace(home.fileno())


@contextmanager
def outside() -> Iterator[None]:
    """Back in the host's network, since no download is possible from within a lab's."""
    with entered(Path(f"/proc/self/fd/{_left[0]}")) if _left else nullcontext():
        yield


def _set_namespace(handle: int) -> None:
    # os.setns arrives with Python 3.12.
    if ctypes.CDLL(None, use_errno=True).setns(handle, CLONE_NEWNET):
        raise LabError(f"cannot enter the lab's network: {os.strerror(ctypes.get_errno())}")
