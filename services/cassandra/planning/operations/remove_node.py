"""Removing a dead member: the others take over its ranges from the replicas that remain.

Its volume goes only once its peers confirm that. If the spec still wants its pod, a new member
then joins there.
"""

from collections.abc import Iterator
from functools import partial

from services.cassandra.model.ring import WorkType
from services.cassandra.planning import diagnosis, gates, journal, requests
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Decision, Progress, Stall, Step, Wait, waiting
from services.cassandra.planning.journal import Outcome
from services.cassandra.planning.layout import with_datacenter
from services.cassandra.planning.operations import host_removal, leavers
from services.cassandra.planning.operations.discarding import discard_pod
from services.cassandra.planning.procedure import (
    Offer,
    Procedure,
    Proposal,
    Proposer,
    Purpose,
    end_early,
    fail_job,
)
from services.cassandra.planning.resources import commit_logs
from services.cassandra.planning.safety import capacity
from shared.api import kinds
from shared.api.objects import is_deleting, uid_of
from shared.api.operations import Footprint, Lane, RemoveNode
from shared.api.phrases import each_of, listed
from shared.api.record import DatacenterState, MaintenanceJob, RingRecord
from shared.api.steps import Delete, Ownership
from shared.api.task import TaskType


def propose(state: ClusterState) -> Offer:
    running = next((each for each in state.record.operations if isinstance(each, RemoveNode)), None)
    if running and running.forced and not running.left_ring:
        hindered = f"The removal of {running.targets[0].pod} cannot be ended"
        return leavers.turn_back(state, hindered, Progress.SHRINKING)
    if running:
        return None
    return tuple(_offer(state, members, job) for members, job in _requests(state))


def footprint(state: ClusterState, operation: RemoveNode) -> Footprint:
    job = state.record.maintenance_job(operation.job_id)
    is_settled = operation.coordinator or operation.left_ring or (job and job.accept_data_loss)
    return Footprint() if is_settled else Footprint(discarded=operation.footprint.discarded)


def abandon(state: ClusterState, operation: RemoveNode, cause: str) -> RingRecord:
    """Cassandra cannot take a removal back, but can end it early. The repair makes that good."""
    if operation.left_ring or host_removal.is_leaving(state, operation.targets[0].host_id):
        return journal.update(state.record, operation.copy_with(forced=True))
    return end_early(state, operation, cause)


def step(state: ClusterState, operation: RemoveNode, refusal: Wait | None) -> Decision:
    (target,) = operation.targets
    assert target.host_id is not None
    if operation.left_ring:
        return _clear_away(state, operation)
    if state.ring.has_left(target.host_id):
        return Decision(_removed(state, operation))
    name = journal.job_name("force-removal" if operation.forced else "remove", operation)
    call, job = state.snapshot.jobs.get(name), state.record.maintenance_job(operation.job_id)
    has_begun = host_removal.is_leaving(state, target.host_id)
    if not has_begun and not (call and (call.running or call.succeeded)):
        withdrawn = operation.job_id and job is None
        if refusal or withdrawn or state.ring.is_alive(target.host_id):
            detail = "its task was deleted" if withdrawn else "the ring changed before it began"
            return Decision(
                journal.end(state.record, operation, state.now, Outcome.ABANDONED, detail)
            )
    if host_removal.needs_coordinator(state, operation, call):
        if not (able := host_removal.coordinators(state)):
            return Decision(wait=_no_coordinator(state, target.pod))
        asked = requests.still_asked(state, kinds.RING_TASK, job.id if job else None)
        chosen = journal.update(state.record, operation.copy_with(coordinator=able[0]))
        return Decision(chosen, preconditions=asked)
    given_up = state.ring.addresses_of(target.host_id)
    steps = host_removal.attempt(state, operation, name, target.host_id, given_up)
    if call and call.failure:
        message = f"Removing {target.pod} fails: {call.error}. It is retried."
        return waiting(Stall.OPERATION_FAILING, f"{message} unlockNextOperation ends it.", *steps)
    return Decision(steps=steps, wait=_streaming(target.pod))


def _requests(state: ClusterState) -> Iterator[tuple[tuple[str, ...], MaintenanceJob | None]]:
    for job in state.record.maintenance:
        if job.action == TaskType.REMOVE_NODE:
            yield job.pods, job
    if state.snapshot.refusal is None:
        # Such a member could leave only by being replaced first.
        lost = (pod for pod in state.down if pod in state.snapshot.lost_disks)
        unwanted = (pod for pod in lost if not (state.is_wanted(pod) or state.operation_on(pod)))
        yield from (((pod,), None) for pod in unwanted if capacity.can_spare_replicas(state, pod))


def _offer(state: ClusterState, members: tuple[str, ...], job: MaintenanceJob | None) -> Offer:
    ring, hosts = state.ring, state.record.local_members
    if not ring.trusted_views:
        message = f"No member is up to remove {listed(members)}.{gates.way_back_in(state)}"
        return waiting(Progress.MEMBERS_DOWN, message)
    if alive := [pod for pod in members if ring.is_alive(hosts[pod].host_id)]:
        # A pod that has gone with its Node names no host any more, but its disk still does.
        lost = state.snapshot.lost_hosts | state.snapshot.lost_disks
        if job is None or lost.issuperset(alive):
            return waiting(Progress.SHRINKING, f"Waiting for gossip to mark {alive[0]} as down.")
        advice = "To take a live member out, lower the size; to renew it, replace it."
        return fail_job(state, job, f"Refused: {each_of(alive)} is alive. {advice}")
    if not host_removal.coordinators(state) and not ring.has_left(hosts[members[0]].host_id):
        return Decision(wait=_no_coordinator(state, members[0]))
    # They are judged together, so that a task which cannot finish does not start.
    wanted = Footprint(
        lane=Lane.RECOVERY, locked=members[:1], discarded=members, changes_ownership=True
    )
    return Proposal(
        wanted,
        granted=partial(_begin, state, job),
        refused=partial(_refused, state, members[0], job),
        accepts_data_loss=bool(job and job.accept_data_loss),
    )


def _begin(state: ClusterState, job: MaintenanceJob | None, granted: Footprint) -> Decision:
    (pod,) = granted.locked
    operation = RemoveNode(
        cause=job.cause if job else "its disk is gone, and the spec no longer wants it",
        since=state.now,
        footprint=granted.copy_with(discarded=(pod,)),
        targets=(state.target(pod),),
        job_id=job.id if job else None,
    )
    return Decision(journal.begin_beside(state.record, operation), wait=_streaming(pod))


def _refused(state: ClusterState, pod: str, job: MaintenanceJob | None, refusal: Wait) -> Decision:
    if job is None:
        return waiting(
            refusal.reason, f"{refusal.message} {diagnosis.removal_hint(state, pod, True)}"
        )
    if refusal.reason is Stall.LAST_COPY:
        return fail_job(state, job, refusal.message)
    return Decision(wait=refusal)


def _no_coordinator(state: ClusterState, pod: str) -> Wait:
    return Wait(
        Stall.OPERATION_FAILING if state.up else Progress.MEMBERS_DOWN,
        f"No member that is up can be asked to remove {pod}, as pods of an earlier release cannot. "
        f"Run `nodetool removenode {state.record.local_members[pod].host_id}` on one.",
    )


def _removed(state: ClusterState, operation: RemoveNode) -> RingRecord:
    """Cassandra counts a stream that failed as done, and takes each range from one replica."""
    pod = operation.targets[0].pod
    datacenter = state.rack_of(pod).datacenter
    record = journal.update(state.record.without_member(pod), operation.copy_with(left_ring=True))
    others = tuple(each for each in state.members_in(datacenter) if each != pod)
    if not others:  # so that members which join it later serve no client before they are filled
        emptied = (
            DatacenterState.JOINING if state.wanted_in(datacenter) else DatacenterState.LEAVING
        )
        return with_datacenter(record, datacenter, state=emptied)
    repair = MaintenanceJob(
        action=WorkType.REPAIR,
        cause=f"{pod} was removed",
        since=state.now,
        pods=others,
        required=True,
        datacenter=datacenter,
        follows_removal=True,
        primary_ranges=len(others) == len(record.local_members),
    )
    return journal.replace_job(record, repair) if state.wanted_in(datacenter) else record


def _clear_away(state: ClusterState, operation: RemoveNode) -> Decision:
    """The claim goes first, or the next pod would mount the removed member again."""
    (target,) = operation.targets
    pod, claim = state.pod(target.pod), state.claim(target.pod)
    is_held = claim is not None and uid_of(claim) == target.claim_uid
    steps: list[Step] = []
    if is_held:  # the commit log's goes first, since this ends with the data's
        steps += commit_logs.deletion(state.commit_log_claim(target.pod))
    if claim and is_held and not is_deleting(claim):
        steps.append(Delete(kinds.CLAIM, claim, Ownership.FOREIGN))
    if pod and (is_held or uid_of(pod) == target.pod_uid):
        steps += discard_pod(state, pod)
    elif not is_held:
        record = journal.end(state.record, operation, state.now)
        return Decision(journal.mark_done(record, operation.job_id, {target.pod}, state.now))
    return waiting(Progress.SHRINKING, f"Deleting the pod and volume of {target.pod}.", *steps)


def _streaming(pod: str) -> Wait:
    return Wait(
        Progress.SHRINKING,
        f"The other members take over the ranges of {pod}. If one of them goes down meanwhile, "
        "unlockNextOperation ends the removal without waiting for it.",
    )


PROCEDURE = Procedure((Proposer(Purpose.REMOVE_NODE, propose),), step, footprint, abandon)
