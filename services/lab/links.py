"""A link between the hubs of two labs, which routes each one's nodes and pods to the other."""

import json

from services.lab import network
from services.lab.commands import run
from services.lab.errors import LabError
from services.lab.processes import Processes
from services.lab.state import State

# Below the routes through the link. A packet for a site that is away then gets no answer at all.
_LAST_RESORT = 4096


def connect(here: Processes, there: Processes) -> None:
    cut(here, there)  # one that was half made, or that led to an earlier lab
    peer = ("peer", "name", _device(here), "netns", network.hub(there))
    run(*network.inside(here), "ip", "link", "add", _device(there), "type", "veth", *peer)
    _route(here, there)
    _route(there, here)


def cut(here: Processes, there: Processes) -> None:
    _require_linkable(here, there)
    for near, far in ((here, there), (there, here)):
        devices = json.loads(run(*network.inside(near), "ip", "-json", "link", "show"))
        if any(each["ifname"] == _device(far) for each in devices):
            run(*network.inside(near), "ip", "link", "delete", _device(far))


def _route(near: Processes, far: Processes) -> None:
    device, ours, theirs = _device(far), _state(near).addresses, _state(far).addresses
    commands = [f"link set {device} up"]
    for own, other in zip(ours.ranges, theirs.ranges, strict=True):
        commands += [f"address add {own.hub} dev {device}", f"route add {other.hub} dev {device}"]
        for each in (other.nodes, other.pods):
            commands.append(f"route add {each} via {other.hub} dev {device}")
            commands.append(f"route replace blackhole {each} metric {_LAST_RESORT}")
    run(*network.inside(near), "ip", "-batch", "-", stdin="\n".join([*commands, ""]))


def _require_linkable(here: Processes, there: Processes) -> None:
    for each in (here, there):
        if _state(each).simulated:
            raise LabError(f"the lab in {each.directory} has simulated nodes, and no network")
    ours, theirs = _state(here).addresses, _state(there).addresses
    if ours.site == theirs.site:
        raise LabError(
            f"both labs are site {ours.site}, and have the same addresses; start one with another "
            "--site"
        )
    if ours.family != theirs.family:
        raise LabError(f"one lab is {ours.family} and the other {theirs.family}")


def _device(leading_to: Processes) -> str:
    return f"site{_state(leading_to).site}"


def _state(lab: Processes) -> State:
    return State.read(lab.directory)
