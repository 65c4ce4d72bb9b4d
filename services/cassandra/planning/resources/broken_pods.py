"""Help for pods that serve nothing. It disrupts nothing, so no gate or operation holds it up."""

from collections.abc import Iterable, Iterator
from datetime import timedelta

from services.cassandra.model import pods
from services.cassandra.model.commands import ReloadSeeds, StartJob
from services.cassandra.model.intent import differences, intent_of
from services.cassandra.planning import diagnosis, fences, journal, rechecks
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Decision, Progress, Wait
from services.cassandra.planning.operations import upgrade
from services.cassandra.planning.operations.permits import holds_anothers_address, is_permitted
from services.cassandra.planning.resources import claim_safety
from shared.api import kinds
from shared.api.objects import Obj, is_deleting
from shared.api.operations import OperationType, Restart
from shared.api.steps import Delete, Ownership
from shared.workloads.exposed import awaits_address, gossip_address, gossips_outside
from shared.workloads.pods import failure_of, is_ready

# Gossip normally finds a restarted node within a few of its one-second rounds.
GOSSIP_GRACE = timedelta(seconds=5)
# Only a restart ends a drain, but whoever asked for it may be about to stop the pod.
DRAIN_GRACE = timedelta(seconds=20)


def recreate_pod(state: ClusterState) -> Decision | None:
    for name, cause in _to_recreate(state):
        takes_change = name in state.changes and not _spared(state, name)
        if takes_change and not state.is_current(state.rack_of(name)):
            continue
        record = None
        if name in state.record.local_members:
            record = journal.note(state.record, state.now, "Cure", cause, name)
        # Conditional on the pod's version, so it fails if the pod has become ready since.
        deletion = Delete(kinds.POD, state.snapshot.pods[name], Ownership.FOREIGN)
        wait = Wait(Progress.APPLYING, f"Recreating pod {name}: {cause}.")
        return Decision(record, (deletion,), wait, preconditions=rechecks.of_pods(state, [name]))
    return None


def outdated(state: ClusterState) -> list[str]:
    """The pods that are to be recreated on their rack's present intent."""
    return [name for name, _ in _to_recreate(state, state.changes) if not _spared(state, name)]


def _to_recreate(
    state: ClusterState, among: Iterable[str] | None = None
) -> Iterator[tuple[str, str]]:
    found = state.snapshot.pods
    unready = [name for name in (found if among is None else among) if not is_ready(found[name])]
    for name in (name for rack in state.active_racks for name in rack.own(unready)):
        cause = None if is_deleting(found[name]) else _reason_to_recreate(state, name, found[name])
        if cause and not (
            claim_safety.must_stay(state, name) or fences.may_run_a_tool(state, name)
        ):
            yield name, cause


def reintroductions(state: ClusterState) -> tuple[StartJob, ...]:
    """Nodes that all came back at new addresses may each know only themselves."""
    trusted_views = state.ring.trusted_views
    addresses = {
        gossip_address(pod)
        for name in trusted_views
        if (pod := state.pod(name))
        and is_ready(pod)
        and state.now - pods.readiness_changed(pod) > GOSSIP_GRACE
    }
    short = {live for live in {view.live for view in trusted_views.values()} if addresses - live}
    return tuple(
        job
        for name, view in trusted_views.items()
        if view.live in short
        for job in state.attempt(f"reload-seeds-{name}", ReloadSeeds(name), GOSSIP_GRACE)
    )


def _reason_to_recreate(state: ClusterState, name: str, pod: Obj) -> str | None:
    if failure_of(pod) and not gossips_outside(pod) and holds_anothers_address(state, name):
        return "it was given another member's address"
    view = state.ring.view(name)
    if view and view.mode == "DRAINED" and state.now - pods.readiness_changed(pod) > DRAIN_GRACE:
        return "its Cassandra was drained"
    if _keeps_an_unused_claim(state, name):
        return "its claim was deleted before it joined"
    if name in state.changes and _is_idle(state, name, pod) and not _spared(state, name):
        return f"{', '.join(state.changes[name])} changed"
    return None


def _keeps_an_unused_claim(state: ClusterState, name: str) -> bool:
    """A Terminating claim gets no permit, and stays for as long as its pod does."""
    members, ring = state.record.local_members, state.ring
    if name in members or not any(map(is_deleting, state.claims_of(name))):
        return False
    is_at_gate = ring.runs_no_jvm(name) and not is_permitted(state, name)
    return is_at_gate and not state.spec.adopt and (ring.is_accounted_for or not members)


def _spared(state: ClusterState, name: str) -> bool:
    """A member that merely crashed must not be handed a change that the roll is holding back."""
    record = state.record
    if name not in record.local_members or name == record.failed_restart or record.unlocked:
        return False
    operation = state.operation_on(name)
    if isinstance(operation, Restart) and operation.unconditional and not operation.job_id:
        return True  # it was restarted for its address alone
    if operation and operation.type is not OperationType.STOP and not _is_restoring(state):
        return False
    if state.changes[name] == ("version",) and upgrade.canary_hold(state):
        return True
    failed = state.pod(record.failed_restart or "")
    if failed is None or not failure_of(failed) or "nodeSelector" in state.changes[name]:
        return False
    return set(differences(intent_of(failed), state.rack_of(name).intent)) <= {"nodeSelector"}


def _is_idle(state: ClusterState, name: str, pod: Obj) -> bool:
    view, operation = state.ring.view(name), state.operation_on(name)
    # A datacenter can be started again before its stop has left the journal.
    busy = operation is not None and operation.type is not OperationType.STOP
    if view and view.mode != "STARTING" and not view.has_stopped:
        return False  # it is streaming, or has just become normal
    if operation and operation.type is OperationType.DECOMMISSION:
        return False
    if name not in state.record.local_members and not busy:
        return state.ring.runs_no_jvm(name)
    streams = operation and operation.type in (OperationType.JOIN, OperationType.REPLACE)
    if streams and view is None and not state.ring.runs_no_jvm(name):
        return False  # a timeout proves nothing, and a stream keeps a pod unready for hours
    # A pod at the gate is not given a permit while it is outdated, so it would wait for ever.
    # One whose restart has failed takes a correction at once, say for a volume that it lacks.
    has_turn = busy or name == state.record.failed_restart
    at_gate = has_turn and state.ring.runs_no_jvm(name) and not _is_restoring(state)
    return at_gate or awaits_address(pod) or diagnosis.is_broken(state, pod)


def _is_restoring(state: ClusterState) -> bool:
    """A restore stops every member at its gate, which must not hand all of them a new intent."""
    return state.record.restoring is not None
