"""Shrinking a ring. A member's claim goes only after its peers confirm that it has left."""

from collections.abc import Iterator
from datetime import timedelta

from services.cassandra.model.commands import RunWork, StartJob
from services.cassandra.model.replication import user_keyspaces
from services.cassandra.model.ring import Work, WorkType
from services.cassandra.model.ring_state import LEAVING_MODES
from services.cassandra.planning import diagnosis, gates, journal
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import (
    Decision,
    Progress,
    Stall,
    Wait,
    waiting,
)
from services.cassandra.planning.journal import Outcome
from services.cassandra.planning.layout import ordinal_of, with_datacenter
from services.cassandra.planning.operations import leavers, permits
from services.cassandra.planning.operations.discarding import discard_pod
from services.cassandra.planning.operations.replication import (
    alter,
    keyspace_changes,
    system_keyspaces,
)
from services.cassandra.planning.procedure import (
    OWNERSHIP,
    Offer,
    Procedure,
    Proposal,
    Proposer,
    Purpose,
    end_early,
)
from services.cassandra.planning.resources import commit_logs
from services.cassandra.planning.safety import capacity
from shared.api import kinds
from shared.api.objects import is_deleting, uid_of
from shared.api.operations import (
    Decommission,
    Footprint,
)
from shared.api.placement import FACTOR
from shared.api.record import DatacenterState, Phase, RingRecord
from shared.api.steps import Delete, Ownership

# A node that has the request starts leaving at once; one still normal by now never got it.
UNHEARD = timedelta(seconds=5)


def propose(state: ClusterState) -> Offer:
    if state.record.phase is not Phase.RUNNING:
        return None
    return tuple(_offer(state, pod) for pod in _surplus(state))


def _finish_stray_departure(state: ClusterState) -> Offer:
    """A decommission that is not in the journal, say an abandoned one, cannot be taken back."""
    for rack in state.active_racks:
        pod = rack.members[-1] if rack.members else None
        if pod is None:
            continue
        host_id, view = state.record.local_members[pod].host_id, state.ring.view(pod)
        if view and view.host_id == host_id and view.mode in (*LEAVING_MODES, "DECOMMISSIONED"):
            if view.mode in LEAVING_MODES and _is_needed_after_a_removal(state, rack.datacenter):
                hindered = f"Datacenter {rack.datacenter} cannot keep enough replicas"
                return leavers.turn_back(state, hindered, Progress.SHRINKING)
            return _journalled(state, pod, "it was found leaving the ring")
        if ordinal_of(pod) >= rack.wanted and state.ring.has_left(host_id):
            return _journalled(state, pod, "it is no longer in the ring")
    return None


def _is_needed_after_a_removal(state: ClusterState, datacenter: str) -> bool:
    """The replicas were counted before that, and a decommission that resumes is forced."""
    jobs = (job for job in state.record.maintenance if job.datacenter == datacenter)
    keyspaces = user_keyspaces(state.snapshot.cql.keyspaces or {}).values()
    most = max((each.replicas.get(datacenter, 0) for each in keyspaces), default=0)
    return any(job.follows_removal for job in jobs) and len(state.members_in(datacenter)) <= most


def footprint(state: ClusterState, operation: Decommission) -> Footprint:
    view = state.ring.trusted_views.get(operation.targets[0].pod)
    return Footprint(changes_ownership=view is not None and view.mode == "NORMAL")


def abandon(state: ClusterState, operation: Decommission, cause: str) -> RingRecord:
    """A member that has left the ring only has its volume to lose, which must not be used again."""
    return state.record if operation.left_ring else end_early(state, operation, cause)


def make_way(state: ClusterState, operation: Decommission, cause: str) -> Decision | None:
    """One that keeps failing does so for want of the dead member. It is resumed afterwards."""
    job = state.snapshot.jobs.get(journal.job_name("decommission", operation))
    is_failing = job and job.failure and not job.running
    return (
        Decision(end_early(state, operation, cause))
        if is_failing and not operation.left_ring
        else None
    )


def describe(state: ClusterState) -> Iterator[str | Wait]:
    keyspaces = state.snapshot.cql.keyspaces
    for name, known in sorted(state.record.datacenters.items(), reverse=True):
        racks, shrinks = state.racks_in(name), len(state.members_in(name)) > state.wanted_in(name)
        if (
            keyspaces
            and shrinks
            and (refusal := capacity.datacenter_refusal(state, name, keyspaces))
        ):
            yield refusal
            continue
        turns = [(turn, pod) for r in racks for turn, pod in [*enumerate(r.members)][r.wanted :]]
        if turns and not state.wanted_in(name):
            yield f"Delete Service {known.service}."
        elif shrinks:
            yield from keyspace_changes.describe_room(state, name)
        for _, pod in sorted(turns, reverse=True):
            yield f"Decommission {pod}, then delete its volume."
        for rack in racks:
            for pod in rack.own(state.snapshot.pods):
                if pod not in (*rack.members, *rack.wanted_pods):
                    yield f"Drop {pod}, which never joined, and its empty claim."
            if rack.stateful_set and not rack.in_spec:
                yield f"Delete StatefulSet {rack.name}."


def step(state: ClusterState, operation: Decommission, refusal: Wait | None) -> Decision:
    (target,) = operation.targets
    assert target.host_id is not None
    if operation.left_ring:
        return _clear_away(state, operation)
    pod, ring, record = target.pod, state.ring, state.record
    view = ring.view(pod)
    is_target = view is not None and view.host_id == target.host_id
    if view and is_target and state.claim_uid(pod) not in (target.claim_uid, None):
        rebound = target.copy_with(claim_uid=state.claim_uid(pod))  # restored with a new UID
        return Decision(journal.update(record, operation.copy_with(targets=(rebound,))))
    stopped = ring.runs_no_jvm(pod) or (view is not None and view.mode == "DECOMMISSIONED")
    if ring.has_left(target.host_id) and (stopped or pod in state.snapshot.lost_hosts):
        left = operation.copy_with(left_ring=True)
        return Decision(journal.update(record.without_member(pod), left))
    if pod not in ring.trusted_views or not is_target:
        return _without_its_node(state, operation, target.host_id)
    return _drive(state, operation, pod, refusal)


def _surplus(state: ClusterState) -> list[str]:
    """Each rack's highest ordinal, fullest rack first, where a datacenter has some to spare."""
    racks = [
        rack
        for rack in state.racks
        if rack.members
        and ordinal_of(rack.members[-1]) >= rack.wanted
        and len(state.members_in(rack.datacenter)) > state.wanted_in(rack.datacenter)
    ]
    racks.sort(key=lambda rack: (rack.datacenter, len(rack.members), rack.name), reverse=True)
    return [rack.members[-1] for rack in racks]


def _offer(state: ClusterState, pod: str) -> Offer:
    if refusal := capacity.refusal(state, pod):
        return Decision(wait=refusal)
    return Proposal(OWNERSHIP.copy_with(locked=(pod,)), lambda _: _begin(state, pod))


def _begin(state: ClusterState, pod: str) -> Decision:
    rack, record = state.rack_of(pod), state.record
    datacenter = rack.datacenter
    if pod not in state.ring.up:
        return Decision(wait=diagnosis.trouble(state, pod, Progress.SHRINKING))
    if not state.wanted_in(datacenter):
        return _begin_retiring(state, pod)
    if decision := keyspace_changes.make_room(state, datacenter):
        return decision
    if any((c.action, c.datacenter) == (WorkType.CLEANUP, datacenter) for c in record.maintenance):
        # Rows that a member gave up, and that were deleted since, would come back with the range.
        return waiting(Progress.MAINTAINING, f"Cleaning up {datacenter} before it shrinks.")
    remaining = len(state.members_in(datacenter)) - 1
    cause = f"rack {rack.place.rack} of {datacenter} shrinks to {rack.wanted}"
    if lowered := system_keyspaces.lowered_for(state, datacenter, remaining):
        return alter.begin_replicating(state, record, lowered, cause)
    return _journalled(state, pod, cause)


def _begin_retiring(state: ClusterState, pod: str) -> Decision:
    """Clients go first. The system keyspaces go last, as 4.1 and later insist."""
    datacenter, record = state.rack_of(pod).datacenter, state.record
    if not any(
        known.state is DatacenterState.SERVING and state.wanted_in(name)
        for name, known in record.datacenters.items()
    ):
        message = f"{datacenter} stays until another datacenter holds the roles and serves clients."
        return waiting(Progress.SHRINKING, message)
    if record.datacenters[datacenter].state is not DatacenterState.LEAVING:
        return Decision(with_datacenter(record, datacenter, state=DatacenterState.LEAVING))
    if decision := keyspace_changes.make_room(state, datacenter):
        return decision
    return _journalled(state, pod, f"datacenter {datacenter} is being removed")


def _journalled(state: ClusterState, pod: str, cause: str) -> Decision:
    operation = Decommission(
        footprint=OWNERSHIP.copy_with(locked=(pod,)),
        cause=cause,
        since=state.now,
        targets=(state.target(pod),),
    )
    return Decision(journal.begin(state.record, operation), wait=_streaming(pod))


def _drive(state: ClusterState, operation: Decommission, pod: str, closed: Wait | None) -> Decision:
    """Send the request until the node has gone. Cassandra turns down a second while one runs."""
    name, rack = journal.job_name("decommission", operation), state.rack_of(pod)
    job, wait = state.snapshot.jobs.get(name), _streaming(pod)
    begun = state.ring.trusted_views[pod].mode != "NORMAL"
    unheard = job and job.running and job.started and state.now - job.started > UNHEARD
    if job and job.running and (begun or not unheard):
        return Decision(wait=_failing(state, pod, job.failure) if job.failure else wait)
    if not begun:
        refusal = (
            capacity.refusal(state, pod)
            or keyspace_changes.crowding(state, rack.datacenter)
            or closed
        )
        if refusal == gates.READING_KEYSPACES:
            return Decision(wait=wait)
        if state.snapshot.refusal and not (job and (job.running or job.outcome_unknown)):
            # The accepted spec asks for this shrink, but the refused one may have taken it back.
            refusal = Wait(Stall.INVALID_SPEC, state.snapshot.refusal.message)
        if refusal or ordinal_of(pod) < rack.wanted:
            detail = refusal.message if refusal else "the spec wants the member again"
            return Decision(
                journal.end(state.record, operation, state.now, Outcome.ABANDONED, detail)
            )
    if job and job.failure:
        wait = _failing(state, pod, job.failure)
    # Force skips Cassandra's replica count. The system keyspaces of a retiring datacenter would
    # fail it, and 5.0 gets it wrong when resuming. The users' keyspaces were counted above.
    retiring = state.record.datacenters[rack.datacenter].state is not DatacenterState.SERVING
    force = retiring or begun
    holds_rows = not retiring or _holds_users_rows(state, rack.datacenter)
    work = RunWork(pod, Work(WorkType.DECOMMISSION, force=force, holds_rows=holds_rows))
    order = (StartJob(name, work),) if unheard else state.attempt(name, work)
    # Where a policy has kept the permit on, a restore of etcd could start the pod again, empty.
    return Decision(steps=(*permits.withdraw(state.pod(pod)), *order), wait=wait)


def _holds_users_rows(state: ClusterState, datacenter: str) -> bool:
    """Where none are, no login is needed, which a retiring datacenter may be unable to check."""
    keyspaces = state.snapshot.cql.keyspaces
    return keyspaces is None or any(
        each.replicas.get(datacenter) or each.replicas.get(FACTOR)
        for each in user_keyspaces(keyspaces).values()
    )


def _without_its_node(state: ClusterState, operation: Decommission, host_id: str) -> Decision:
    ring, pod = state.ring, operation.targets[0].pod
    if host_id in ring.owners and not ring.is_alive(host_id):
        found = state.pod(pod)
        if pod in state.snapshot.lost_disks or (found and diagnosis.is_broken(state, found)):
            # Give up the journal, so that the member can be restarted or replaced.
            detail = "the member broke down while it was still in the ring"
            return Decision(journal.end(state.record, operation, state.now, Outcome.FAILED, detail))
    message = f"Waiting for the other members to confirm that {pod} has left; its volume is kept."
    others = (each for each in state.down if each != pod)
    if not ring.trusted_views and (outage := next(diagnosis.outages(state, others), None)):
        return waiting(outage.reason, f"{message} {outage.message}")
    return waiting(Progress.SHRINKING, message)


def _clear_away(state: ClusterState, operation: Decommission) -> Decision:
    (target,) = operation.targets
    pod, claim = state.pod(target.pod), state.claim(target.pod)
    if pod:
        is_orphan = state.rack_of(target.pod).stateful_set is None
        steps = discard_pod(state, pod) if is_deleting(pod) or is_orphan else ()
        return waiting(Progress.SHRINKING, f"Waiting for pod {target.pod} to stop.", *steps)
    if claim is None or uid_of(claim) != target.claim_uid:
        return Decision(journal.end(state.record, operation, state.now))
    # The commit log's goes first, since this ends with the data's.
    steps = commit_logs.deletion(state.commit_log_claim(target.pod))
    steps += () if is_deleting(claim) else (Delete(kinds.CLAIM, claim, Ownership.FOREIGN),)
    return waiting(Progress.SHRINKING, f"Deleting the volume of {target.pod}.", *steps)


def _streaming(pod: str) -> Wait:
    return Wait(Progress.SHRINKING, f"{pod} is streaming its data to the other members.")


def _failing(state: ClusterState, pod: str, error: str) -> Wait:
    outage = next(diagnosis.outages(state, (each for each in state.down if each != pod)), None)
    return Wait(
        Stall.OPERATION_FAILING,
        f"Decommissioning {pod} fails: {error}. It is retried; unlockNextOperation lets one other "
        f"operation go first.{f' {outage.message}' if outage else ''}",
    )


PROCEDURE = Procedure(
    proposers=(
        Proposer(Purpose.FINISH_DECOMMISSION, _finish_stray_departure),
        Proposer(Purpose.SHRINK, propose, describe),
        Proposer(Purpose.RESUME_DECOMMISSION, _finish_stray_departure),
    ),
    step=step,
    footprint=footprint,
    abandon=abandon,
    make_way=make_way,
)
