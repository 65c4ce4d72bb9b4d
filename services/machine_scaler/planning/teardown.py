"""Deleting a Machine: holds, cordon, drain, detach, the instance, and last its Node.

No timeout overrides a hold, so a machine that has data on a local volume outlives any deletion.
"""

from dataclasses import dataclass, replace
from datetime import datetime

from services.machine_scaler.planning import health, nodes, patches, restores
from services.machine_scaler.planning.conditions import Verdict, conditions, since, status_steps
from services.machine_scaler.planning.instances import Call, DestroyInstance, EvictPods
from services.machine_scaler.planning.machine import created_at
from services.machine_scaler.planning.machine_state import MachineState
from shared.api import claims, kinds, labels
from shared.api import machines as api
from shared.api.disks import why_kept
from shared.api.durations import duration
from shared.api.machines import LastOperation, MachinePhase, MachineStatus, NodeReference
from shared.api.objects import (
    Key,
    Obj,
    annotations_of,
    has_condition,
    is_deleting,
    key_of,
    labels_of,
)
from shared.api.phrases import clock, listed
from shared.api.steps import Delete, KubeStep, Ownership, Patch, Plan
from shared.workloads.pods import has_terminated

POLL = 1.0  # most pods are not on the bus, and no VolumeAttachment is
HELD_BY_RING = "HeldByRing"
CASSANDRA = {labels.COMPONENT: "cassandra"}

_MIRROR = "kubernetes.io/config.mirror"


@dataclass(frozen=True)
class _Stage:
    reason: str
    message: str
    steps: tuple[KubeStep | Call, ...] = ()
    draining: bool = False


def plan(state: MachineState) -> Plan[Call]:
    machine = state.machine.obj
    if not patches.has_finalizer(machine):
        return Plan()
    if steps := restores.rescue(machine):
        return Plan(steps)
    if state.destroyed and not state.contents.endangered:
        last: tuple[KubeStep, ...] = (*_remains(state), patches.without_finalizer(machine))
        if not state.refusal:
            return Plan(last)
        stage = _Stage(state.refusal.reason, state.refusal.message, last)
    else:
        stage = _held(state) or _emptying(state) or _destroying(state)
    draining = Verdict(True, stage.reason) if stage.draining else None
    if state.refusal and stage.steps:
        stage = replace(stage, reason=state.refusal.reason, message=state.refusal.message)
    status = MachineStatus.model_validate(state.machine.status).copy_with(
        phase=MachinePhase.TERMINATING,
        node_ref=NodeReference(name=state.node_name) if state.node_name else None,
        last_operation=LastOperation(type="Delete", reason=stage.reason, description=stage.message),
        conditions=conditions(machine, state.now, {"Draining": draining}),
    )
    return Plan((*status_steps(kinds.MACHINE, machine, status), *stage.steps), wake_after=POLL)


def ring_hold(state: MachineState) -> str | None:
    """It follows from what the Node carries, so nothing has to remember to set or lift it."""
    node, contents = state.node, state.contents
    if held := [str(key_of(d.claim)) for d in contents.disks if claims.is_cassandras(d.claim)]:
        return (
            f"It holds the disk of claim {listed(held)}. A rack with `machines` moves its "
            "member; otherwise cordon the Node and replace that with a RingTask, or delete the "
            "claim to give it up."
        )
    if node is None or labels.MACHINE_POOL not in labels_of(node) or _is_dead(state):
        return None
    members = [pod for pod in contents.pods if CASSANDRA.items() <= labels_of(pod).items()]
    if members:
        return (
            f"It runs {listed(str(key_of(pod)) for pod in members)}. A rack with `machines` moves "
            "its member; otherwise cordon the Node and restart that with a RingTask."
        )
    return None


def _held(state: MachineState) -> _Stage | None:
    marks = annotations_of(state.machine.obj)
    if holds := sorted(key for key in marks if key.startswith(api.HOLD_PREFIX)):
        return _Stage("Held", f"Waiting for annotation {listed(holds)} to be removed.")
    if why := ring_hold(state):
        return _Stage(HELD_BY_RING, why)  # not cordoned, or its member could not restart
    if disks := state.contents.disks:
        return _Stage("HeldByVolume", why_kept(disks))
    if endangered := state.contents.endangered:
        return _Stage(claims.TERMINATING, claims.how_to_save(endangered))
    if obstacle := state.obstacle:
        return _Stage(obstacle.reason, obstacle.message)
    return None


def _cordon(node: Obj) -> tuple[Patch, ...]:
    changes = {"spec": {"unschedulable": True}}
    return () if nodes.is_cordoned(node) else (Patch(kinds.NODE, node, changes, Ownership.FOREIGN),)


def _is_dead(state: MachineState) -> bool:
    """No kubelet will stop its pods or unmount its volumes, so only its end can free them."""
    silent_since = _silent_since(state)
    if silent_since is None:
        return False
    if state.machine.status.get("failureReason"):
        return True
    overdue = state.now - silent_since >= duration(state.spec.health_timeout)
    return overdue and not _freeze(state)


def _silent_since(state: MachineState) -> datetime | None:
    node = state.node
    if node is None or has_condition(node, "Ready"):
        return None
    return health.unhealthy_since(node) or created_at(node)


def _freeze(state: MachineState) -> str | None:
    """Cut off with many others, its pods may be serving still. Only a user can know better."""
    machine, silent_since = state.machine, _silent_since(state)
    deleted = datetime.fromisoformat(machine.obj["metadata"]["deletionTimestamp"])
    by_hand = machine.mark is None and api.ORPHAN not in annotations_of(machine.obj)
    timeout = state.spec.drain_timeout
    if silent_since is None or (by_hand and deleted >= silent_since):
        return None
    if timeout and state.now - deleted >= duration(timeout):
        return None
    return health.freeze(machine, state.peers)


def _emptying(state: MachineState) -> _Stage | None:
    node = state.node
    if node is None:
        return None
    if cordon := _cordon(node):
        # The next pass looks again, at a Node that no pod can enter.
        return _Stage("Cordoning", f"Cordoning Node {state.node_name}.", cordon)
    if _is_dead(state):
        return None
    if outage := _freeze(state):
        advice = "Mend what they share, or set drainTimeout if this one is lost for good."
        return _Stage("Frozen", f"{outage}, so it is not destroyed undrained. {advice}")
    if leaving := [pod for pod in state.contents.pods if not _stays(pod)]:
        return _draining(state, leaving)
    if attached := _attached(state):
        message = f"Waiting for volume {listed(attached)} to be detached, lest it go too."
        return _Stage("Detaching", message)
    return None


def _stays(pod: Obj) -> bool:
    owners = pod["metadata"].get("ownerReferences") or ()
    per_node = _MIRROR in annotations_of(pod) or any(o["kind"] == "DaemonSet" for o in owners)
    return per_node or has_terminated(pod)


def _draining(state: MachineState, leaving: list[Obj]) -> _Stage:
    began = since(state.machine.obj, "Draining", True, state.now)
    message = f"Waiting since {clock(began)} for {listed(str(key_of(p)) for p in leaving)} to stop."
    unasked = tuple(pod for pod in leaving if not is_deleting(pod))
    timeout, refusal = state.spec.drain_timeout, state.failures.get(EvictPods)
    steps: tuple[KubeStep | Call, ...] = ()
    if unasked and refusal:
        message += f" {refusal.message} Make room in the budget, or set drainTimeout."
    if timeout and refusal and state.now - began >= duration(timeout):
        steps = tuple(Delete(kinds.POD, pod, Ownership.FOREIGN) for pod in unasked)
    elif unasked and not (refusal and refusal.retry_in > 0):
        steps = (EvictPods(unasked),)
    return _Stage("Draining", message, steps, draining=True)


def _attached(state: MachineState) -> list[str]:
    """Without the volumes of the pods that stay, which nothing will detach."""
    contents = state.contents
    in_use = {
        Key(key_of(pod).namespace, volume["persistentVolumeClaim"]["claimName"])
        for pod in contents.pods
        if not has_terminated(pod)
        for volume in pod["spec"].get("volumes", ())
        if "persistentVolumeClaim" in volume
    }
    kept = {v for v, ref in contents.claims.items() if Key(ref["namespace"], ref["name"]) in in_use}
    volumes = (
        each["spec"]["source"].get("persistentVolumeName") or each["metadata"]["name"]
        for each in contents.attachments
    )
    return sorted(volume for volume in volumes if volume not in kept)


def _destroying(state: MachineState) -> _Stage:
    steps = (patches.PROVE_OWNER, state.destruction)
    if failure := state.failures.get(DestroyInstance):
        return _Stage("ProviderFailing", failure.message, steps if failure.retry_in <= 0 else ())
    return _Stage("Destroying", "Waiting for the provider to destroy it.", steps)


def _remains(state: MachineState) -> tuple[Delete, ...]:
    """Safe only now that the instance is gone, and so cannot still be writing to a volume."""
    contents, node = state.contents, state.node
    return (
        *(
            Delete(kinds.POD, pod, Ownership.FOREIGN, grace_seconds=0)
            for pod in contents.pods
            if pod["metadata"].get("deletionGracePeriodSeconds") != 0
        ),
        *(
            Delete(kinds.ATTACHMENT, each, Ownership.FOREIGN)
            for each in contents.attachments
            if not is_deleting(each)
        ),
        *([Delete(kinds.NODE, node, Ownership.FOREIGN)] if node and not is_deleting(node) else ()),
    )
