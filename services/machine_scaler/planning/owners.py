"""Which deployment owns a set, and which set a machine, also after a restore changed their UIDs."""

from collections.abc import Iterable

from services.machine_scaler.planning.restores import is_copy, settling
from shared.api import kinds
from shared.api import machines as api
from shared.api.kinds import Kind
from shared.api.objects import (
    Obj,
    controller_of,
    controller_reference,
    is_deleting,
    labels_of,
    name_of,
    uid_of,
)
from shared.api.steps import Ownership, Patch

_PARENT_LABELS = {
    kinds.MACHINE_DEPLOYMENT: api.DEPLOYMENT_LABEL,
    kinds.MACHINE_SET: api.SET_LABEL,
}


def parent_name(child: Obj, parent_kind: Kind) -> str | None:
    """By name and not by UID, so that it holds after a restore."""
    controller = controller_of(child)
    if controller is None:
        return labels_of(child).get(_PARENT_LABELS[parent_kind])
    theirs = controller["apiVersion"], controller["kind"]
    return controller["name"] if theirs == (parent_kind.api_version, parent_kind.name) else None


def is_disowned(machine_set: Obj, deployments: Iterable[Obj]) -> bool:
    controller = controller_of(machine_set)
    if controller is None or parent_name(machine_set, kinds.MACHINE_DEPLOYMENT) is None:
        return False
    return controller["uid"] not in map(uid_of, deployments)


def children_of(parent: Obj, parent_kind: Kind, among: Iterable[Obj]) -> list[Obj]:
    return [each for each in among if parent_name(each, parent_kind) == name_of(parent)]


def adoptions(parent: Obj, parent_kind: Kind, kind: Kind, children: Iterable[Obj]) -> list[Patch]:
    steps = []
    for child in children:
        controller = controller_of(child)
        marks = settling(child) if kind == kinds.MACHINE and is_copy(child) else {}
        if is_deleting(child) or (controller and controller["uid"] == uid_of(parent) and not marks):
            continue
        others = [each for each in _references(child) if each is not controller]
        metadata = {
            "ownerReferences": [*others, controller_reference(parent, parent_kind)],
            "annotations": marks,
        }
        steps.append(Patch(kind, child, {"metadata": metadata}, Ownership.FOREIGN))
    return steps


def _references(child: Obj) -> list[Obj]:
    return child["metadata"].get("ownerReferences") or []
