"""A rack's MachineDeployment. It grows with the spec, and shrinks only by idle machines."""

from collections.abc import Iterator
from typing import Any

from services.machine_scaler.planning import patches, triggers
from services.machine_scaler.planning.machine import in_deletion_order
from services.machine_scaler.planning.pools import Pool, zone_of
from shared.api import kinds, labels
from shared.api import machines as api
from shared.api.merging import is_ours, replacing
from shared.api.objects import Obj, is_deleting, name_of
from shared.api.phrases import clock
from shared.api.steps import Create, Delete, KubeStep, Ownership, Patch

COMPONENT = "machines"
# A member needs a free machine to move to, and has no other to run on meanwhile.
_STRATEGY = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}


def size_of(pool: Pool) -> int:
    uses_pool = pool.class_name or pool.is_selected or pool.selector is None
    return len(pool.places) if uses_pool else 0


def steps(pool: Pool, deletion_policy: str) -> Iterator[KubeStep]:
    deployment, ownership = pool.deployment, _ownership(pool, deletion_policy)
    if pool.awaited:  # adopt before counting
        return
    yield from _occupancy(pool)
    if deployment is None:
        yield Create(kinds.MACHINE_DEPLOYMENT, _deployment(pool), ownership)
        return
    if is_deleting(deployment):
        return
    if pool.class_name is None and not pool.machines and deployment["spec"].get("replicas") == 0:
        yield Delete(kinds.MACHINE_DEPLOYMENT, deployment, ownership)
        return
    changes = _resizing(pool, deployment)
    if pool.class_name and (reshaped := _reshaping(pool, deployment)):
        changes["spec"] = {**changes.get("spec", {}), **reshaped}
    is_owned = any(r.get("controller") for r in deployment["metadata"].get("ownerReferences", ()))
    if (
        changes
        or is_owned != (ownership is Ownership.OWNED)
        or not is_ours(deployment, pool.snapshot.owner)
    ):
        yield Patch(kinds.MACHINE_DEPLOYMENT, deployment, changes, ownership)


def lags(pool: Pool, deployment: Obj) -> bool:
    """Whether the deployment has yet to be told what the spec asks for."""
    return deployment["spec"].get("replicas") != pool.wanted or bool(_reshaping(pool, deployment))


def _occupancy(pool: Pool) -> Iterator[Patch]:
    """Tell the deployment which machines are not for it to call surplus."""
    residents = {node: pod for pod, node in sorted(pool.homes.items())}
    for machine in pool.staying:
        resident = residents.get(machine.node_name or "")
        if bool(resident) != machine.holds_member and (resident or pool.is_placed):
            changes = patches.annotating({api.HOLDS_MEMBER: resident})
            yield Patch(kinds.MACHINE, machine.obj, changes, Ownership.FOREIGN)


def _ownership(pool: Pool, deletion_policy: str) -> Ownership:
    """Volumes that outlive the cluster keep the machines that they are part of."""
    has_disks = any(map(pool.disk_of, pool.places))
    portable = has_disks and not any(map(pool.local_disk_of, pool.places))
    return Ownership.OWNED if portable or deletion_policy == "Delete" else Ownership.RETAINED


def _settings(pool: Pool) -> Obj:
    """The zone is the provider's to label: a label from here could be untrue."""
    selected = {k: v for k, v in (pool.node_selector or {}).items() if k != api.ZONE}
    taint = {"key": labels.MACHINE_POOL, "value": pool.label, "effect": "NoSchedule"}
    return {
        "class": {"name": pool.class_name},
        **({"failureDomain": zone} if (zone := zone_of(pool)) else {}),
        "nodeTemplate": {
            "labels": {**selected, labels.MACHINE_POOL: pool.label},
            "taints": [taint],
        },
    }


def _deployment(pool: Pool) -> Obj:
    cluster = name_of(pool.snapshot.owner)
    return {
        "metadata": {"name": pool.name, "labels": labels.component_labels(cluster, COMPONENT)},
        "spec": {
            "replicas": size_of(pool),
            "selector": {"matchLabels": {labels.MACHINE_POOL: pool.label}},
            "strategy": _STRATEGY,
            "template": {"spec": _settings(pool)},
        },
    }


def _reshaping(pool: Pool, deployment: Obj) -> Obj:
    """The version, the timeouts and `paused` are left to the user."""
    held = deployment["spec"]["template"]["spec"]
    wanted = {key: value for key, value in held.items() if key != "failureDomain"}
    template = replacing(held, {**wanted, **_settings(pool)})
    limits = deployment["spec"].get("strategy", {}).get("rollingUpdate")
    return {
        **({"template": {"spec": template}} if template else {}),
        **({"strategy": _STRATEGY} if limits != _STRATEGY["rollingUpdate"] else {}),
    }


def _resizing(pool: Pool, deployment: Obj) -> dict[str, Any]:
    replicas, size = deployment["spec"].get("replicas", 0), size_of(pool)
    if size > replicas:
        return {"spec": {"replicas": size}}
    if not pool.is_placed:
        return {}
    idle = sorted(in_deletion_order(pool.idle), key=pool.is_outdated, reverse=True)
    unmade = max(0, replicas - len(pool.staying))
    chosen = idle[: max(0, replicas - size - unmade)]
    lowered = max(size, replicas - unmade - len(chosen))
    if not deployment["spec"].get("paused"):
        # A roll would count these as available, and so never make room for the next member.
        chosen += [each for each in idle[len(chosen) :] if pool.is_left_behind(each)]
    if lowered == replicas and not chosen:
        return {}
    now = clock(pool.snapshot.now)
    entries = [
        *(entry.text for entry in triggers.entries_of(deployment)),
        *(f"{machine.name}~{now}" for machine in chosen),
    ]
    marks = {api.TRIGGER: ",".join(entries) or None, api.STAMP: now}
    return {"metadata": {"annotations": marks}, "spec": {"replicas": lowered}}
