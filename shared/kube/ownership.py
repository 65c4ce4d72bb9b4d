"""Whose an object is, and how to say that it is ours. Nothing here does I/O."""

from typing import Any

from shared.api.kinds import K8SSANDRA, RING_TASK, Kind
from shared.api.labels import CLUSTER, OWNER_GENERATION, OWNER_UID
from shared.api.objects import (
    Obj,
    annotations_of,
    controller_reference,
    generation_of,
    labels_of,
    name_of,
    uid_of,
)
from shared.api.steps import Ownership

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def cluster_of(kind: Kind, obj: Obj) -> str | None:
    """The name of the K8ssandra that an object belongs to."""
    if kind == K8SSANDRA:
        return name_of(obj)
    if kind.api_version == RING_TASK.api_version and (obj.get("spec") or {}).get("cluster"):
        return str(obj["spec"]["cluster"])
    return labels_of(obj).get(CLUSTER)


def stamped_uid(obj: Obj) -> str | None:
    return annotations_of(obj).get(OWNER_UID) or None


def stamped(
    body: Obj, current: Obj, ownership: Ownership, owner_kind: Kind, owner: Obj
) -> dict[str, Any]:
    """`body`, a new object or a merge patch of `current`, with the marks of its `ownership`."""
    metadata = dict(body.get("metadata") or {})
    if ownership is not Ownership.FOREIGN:
        metadata["annotations"] = {
            **(metadata.get("annotations") or {}),
            OWNER_UID: uid_of(owner),
            OWNER_GENERATION: str(generation_of(owner)),
        }
        if cluster := cluster_of(owner_kind, owner):
            metadata["labels"] = {CLUSTER: cluster, **(metadata.get("labels") or {})}
        existing = current["metadata"].get("ownerReferences") or []
        wanted = [
            each for each in existing if not each.get("controller") and each["uid"] != uid_of(owner)
        ]
        if ownership is Ownership.OWNED:
            wanted.append(controller_reference(owner, owner_kind))
        if wanted != existing:
            metadata["ownerReferences"] = wanted
    return {**body, "metadata": metadata}
