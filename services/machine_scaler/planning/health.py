"""When an unhealthy machine is given up, and when too many are unhealthy to blame any of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from services.machine_scaler.planning.machine import Machine, moment
from shared.api import machines as api
from shared.api.machines import MachinePhase
from shared.api.objects import Obj, condition_of, has_condition, labels_of

BAD_CONDITIONS = ("KernelDeadlock", "ReadonlyFilesystem", "DiskPressure", "NetworkUnavailable")
FREEZE_SHARE = 0.4
FREEZE_COUNT = 2


@dataclass(frozen=True)
class Peer:
    """A machine of the namespace. Its health is read from its Node, since its status may lag."""

    machine: Machine
    node: Obj | None

    @property
    def is_unhealthy(self) -> bool:
        return self.machine.joined_as is not None and problem_of(self.node) is not None


def problem_of(node: Obj | None) -> str | None:
    if node is None:
        return "is gone"
    if not has_condition(node, "Ready"):
        return "is not ready"
    return next((f"reports {name}" for name in BAD_CONDITIONS if has_condition(node, name)), None)


def unhealthy_since(node: Obj | None) -> datetime | None:
    """By the Node's own account, which holds even if a recovery in between went unseen."""
    if node is None:
        return None
    bad = [name for name in BAD_CONDITIONS if has_condition(node, name)]
    found = (
        condition_of(node, name) for name in (bad if has_condition(node, "Ready") else ["Ready"])
    )
    times = (moment(each.get("lastTransitionTime")) for each in found if each)
    return min(filter(None, times), default=None)


def freeze(machine: Machine, peers: Sequence[Peer]) -> str | None:
    """Machines that fail together have most likely lost their network, and not their disks.

    The namespace counts as well as the deployment, because a rack may have a single machine.
    """
    # Deleting the lost ones must lift a freeze, but not let a scale-down slip through it.
    counted = (peer for peer in peers if machine.deleting or not peer.machine.deleting)
    joined = [peer for peer in counted if peer.machine.joined_as]
    scopes = {"this namespace": joined, _group(machine): _of_group(machine, joined)}
    for scope, members in scopes.items():
        unhealthy = sum(peer.is_unhealthy for peer in members)
        if unhealthy >= FREEZE_COUNT and unhealthy > FREEZE_SHARE * len(members):
            return f"{unhealthy} of the {len(members)} machines of {scope} are unhealthy"
    return None


def repair_ahead(machine: Machine, unhealthy_at: datetime, peers: Sequence[Peer]) -> str | None:
    """The machine whose turn comes first: a deployment repairs one at a time."""
    for peer in _of_group(machine, peers):
        other = peer.machine
        if other.name == machine.name or other.deleting:
            continue
        if other.phase is MachinePhase.FAILED or other.joined_as is None:
            return other.name
        healthy = condition_of(other.obj, "Healthy")
        if peer.is_unhealthy and healthy and healthy["status"] == "False":
            theirs = datetime.fromisoformat(healthy["lastTransitionTime"])
            if (theirs, other.name) < (unhealthy_at, machine.name):
                return other.name
    return None


def _group(machine: Machine) -> str:
    labels = labels_of(machine.obj)
    return labels.get(api.DEPLOYMENT_LABEL) or labels.get(api.SET_LABEL) or machine.name


def _of_group(machine: Machine, peers: Sequence[Peer]) -> list[Peer]:
    return [peer for peer in peers if _group(peer.machine) == _group(machine)]
