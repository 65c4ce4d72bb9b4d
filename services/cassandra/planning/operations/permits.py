"""Opening a pod's start gate."""

from collections.abc import Iterator
from dataclasses import replace

from services.cassandra.model import pods
from services.cassandra.planning import journal
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Decision, Stall, Step, Wait
from services.cassandra.planning.retries import TRIES, pause_after
from shared.api import kinds, node
from shared.api.objects import Obj, annotations_of, is_deleting, uid_of
from shared.api.operations import (
    Form,
    Join,
    Operation,
    Replace,
)
from shared.api.report import State
from shared.api.steps import Delete, Ownership, Patch
from shared.workloads.exposed import gossip_address, gossips_outside, replacement_marks


def permit_steps(
    state: ClusterState, operation: Operation, name: str, claim_uid: str | None, terms: node.Permit
) -> tuple[Step, ...]:
    """One permit for each start of the container, and only on the claim that the journal names."""
    pod = state.pod(name)
    if pod is None or not state.can_take_permit(name) or state.claim_uid(name) != claim_uid:
        return ()
    if not state.ring.runs_no_jvm(name):
        return ()
    permit_id = f"{operation.id}-{pods.incarnation(pod)}"
    if annotations_of(pod).get(node.PERMIT, "").startswith(f"id={permit_id} "):
        return ()
    if holds_anothers_address(state, name):
        return () if gossips_outside(pod) else (Delete(kinds.POD, pod, Ownership.FOREIGN),)
    permit = terms.copy_with(id=permit_id, pod_uid=uid_of(pod))
    marks = {node.PERMIT: permit.encode(), **replacement_marks(pod, permit.replace_address)}
    changes = {"metadata": {"annotations": marks}}
    return (Patch(kinds.POD, pod, changes, Ownership.FOREIGN),)


def is_permitted(state: ClusterState, name: str) -> bool:
    """Whether the running container has a permit, on which it may start at any moment."""
    pod = state.pod(name)
    if pod is None or not pods.is_running(pod):
        return False
    return f"-{pods.incarnation(pod)} " in annotations_of(pod).get(node.PERMIT, "")


def terms(mode: node.StartMode, seeds: tuple[str, ...]) -> node.Permit:
    return node.Permit(id="", pod_uid="", mode=mode, seeds=seeds)


def holds_anothers_address(state: ClusterState, name: str) -> bool:
    """Cassandra refuses to start at an address that gossip gives to another host ID."""
    pod = state.pod(name)
    address = gossip_address(pod) if pod else None
    return address is not None and any(
        address in state.ring.addresses_of(member.host_id)
        for other, member in state.record.local_members.items()
        if other != name
    )


def retry_failed_stream(
    state: ClusterState, operation: Join | Replace, decision: Decision
) -> Decision:
    """After a failed stream the JVM idles for ever; a new pod gets a new permit and resumes."""
    name = operation.targets[0].pod
    if operation.failures >= TRIES and decision.wait and decision.wait.state is not State.STALLED:
        message = (
            f"Streaming to {name} has failed {operation.failures} times, and is retried. That "
            "pod's log has the cause; unlockNextOperation lets another operation go first."
        )
        decision = replace(decision, wait=Wait(Stall.OPERATION_FAILING, message))
    pod, view = state.pod(name), state.ring.view(name)
    if pod is None or view is None or is_deleting(pod):
        return decision
    failed = view.mode == "JOINING_FAILED" or (view.mode == "JOINING" and view.setup_completed)
    if not failed or state.now - pods.readiness_changed(pod) < pause_after(operation.failures):
        return decision
    counted = journal.update(state.record, operation.copy_with(failures=operation.failures + 1))
    return Decision(counted, (Delete(kinds.POD, pod, Ownership.FOREIGN),), decision.wait)


def withdraw(pod: Obj | None) -> tuple[Patch, ...]:
    """Only its volume knows that a permit is spent, so an emptied one would start on it again."""
    if pod is None or node.PERMIT not in annotations_of(pod):
        return ()
    changes = {"metadata": {"annotations": {node.PERMIT: None}}}
    return (Patch(kinds.POD, pod, changes, Ownership.FOREIGN),)


def withdrawals(state: ClusterState) -> Iterator[Patch]:
    for name, member in () if state.record.adopting else state.record.local_members.items():
        pod = state.pod(name)
        if pod is None or node.PERMIT not in annotations_of(pod) or is_deleting(pod):
            continue
        is_starting = isinstance(state.operation_on(name), Form | Join | Replace)
        if not is_starting and state.claim_uid(name) == member.claim_uid:
            yield from withdraw(pod)
