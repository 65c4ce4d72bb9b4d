"""Replacing a member: its volume is discarded, and a new node streams its tokens' data back."""

from collections.abc import Iterator
from functools import partial

from services.cassandra.model.ring import WorkType
from services.cassandra.planning import diagnosis, gates, journal, requests
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Decision, Progress, Stall, Step, Wait, waiting
from services.cassandra.planning.journal import Outcome
from services.cassandra.planning.operations import leavers
from services.cassandra.planning.operations.discarding import discard_pod
from services.cassandra.planning.operations.join import join_terms, joined
from services.cassandra.planning.operations.permits import (
    permit_steps,
    retry_failed_stream,
    terms,
)
from services.cassandra.planning.procedure import (
    Offer,
    Procedure,
    Proposal,
    Proposer,
    Purpose,
    fail_job,
)
from services.cassandra.planning.resources import claim_safety, commit_logs
from shared.api import kinds
from shared.api.node import Permit, StartMode
from shared.api.objects import Obj, is_deleting, uid_of
from shared.api.operations import (
    Footprint,
    Lane,
    RemoveNode,
    Replace,
    Target,
)
from shared.api.record import MaintenanceJob
from shared.api.steps import Delete, Evict, Ownership
from shared.api.task import TaskType
from shared.workloads.pods import failure_of, is_ready

_NO_SOURCES = "Unable to find sufficient sources"  # Cassandra's words


def propose(state: ClusterState) -> Offer:
    return tuple(_offer(state, pod, job) for pod, job in _requests(state))


def footprint(state: ClusterState, operation: Replace) -> Footprint:
    (target,) = operation.targets
    claim, job = state.claim(target.pod), state.record.maintenance_job(operation.job_id)
    if claim is None or uid_of(claim) != target.claim_uid:
        return Footprint()
    if claim_safety.is_discarded(state, operation, target.pod):
        return Footprint()
    is_given_up = target.pod in state.snapshot.lost_disks or (job and job.accept_data_loss)
    return Footprint(
        down=(target.pod,) if target.pod in state.ring.up else (),
        discarded=() if is_given_up else (target.pod,),
    )


def step(state: ClusterState, operation: Replace, refusal: Wait | None) -> Decision:
    (target,) = operation.targets
    pod, record, claim_uid = target.pod, state.record, state.claim_uid(target.pod)
    if claim_uid is not None and claim_uid == target.claim_uid:
        return _discard_volume(state, operation, refusal)
    member = joined(state, pod)
    if member and member.host_id == target.host_id:
        detail = "the member came back on a restored volume"
        return Decision(
            journal.end_with_job(state.record, operation, state.now, Outcome.ABANDONED, detail)
        )
    if member and target.host_id not in state.ring.owners:
        record = journal.end(record.with_members([member]), operation, state.now)
        record = journal.mark_done(record, operation.job_id, {pod}, state.now)
        return Decision(journal.add_job(record, repair_after(state, pod)))
    if old := _old_commit_log(state, pod):
        return _discard_commit_log(state, pod, old)
    if claim_uid is not None and claim_uid != operation.new_claim_uid:
        return _bind_claim(state, operation, claim_uid)
    found = state.pod(pod)
    if found and len(state.down) > 1 and _NO_SOURCES in (failure_of(found) or ""):
        # Cassandra cannot replace it then. A new pod forgets the failure, for the next try.
        hint = diagnosis.removal_hint(state, pod, True)
        detail = f"It cannot be replaced: {diagnosis.NO_SOURCE}. {hint}"
        ended = journal.end_with_job(state.record, operation, state.now, Outcome.FAILED, detail)
        return Decision(ended, discard_pod(state, found))
    steps: tuple[Step, ...] = ()
    if found and (uid_of(found) == target.pod_uid and claim_uid is None):
        steps = discard_pod(state, found)
    elif wanted := _terms(state, target):
        steps = permit_steps(state, operation, pod, operation.new_claim_uid, wanted)
    decision = Decision(steps=steps, wait=_progress(state, target))
    return retry_failed_stream(state, operation, decision)


def _requests(state: ClusterState) -> Iterator[tuple[str, MaintenanceJob | None]]:
    begun = {each.job_id for each in state.record.operations}
    for job in state.record.maintenance:
        if job.action == TaskType.REPLACE and job.id not in begun:
            yield job.pods[0], job
    # Trouble in several racks is more likely an outage that will pass than disks that are gone.
    one_rack = len({state.rack_of(pod).name for pod in state.down}) == 1
    if state.spec.replace_lost_members and one_rack:
        lost = (pod for pod in state.down if pod in state.snapshot.lost_disks)
        for pod in filter(state.is_wanted, lost):
            is_in_hand = isinstance(state.operation_on(pod), Replace | RemoveNode)
            if not is_in_hand and not diagnosis.found_no_source(state, pod):
                yield pod, None


def _offer(state: ClusterState, pod: str, job: MaintenanceJob | None) -> Offer:
    """A dead member is replaced whoever else is down; a live one waits like any disruption."""
    record = state.record
    lost = pod in state.snapshot.lost_disks or state.claim(pod) is None
    if job and len(record.local_members) == 1:
        alone = f"Refused: {pod} is the only member, so it has none to stream from."
        alone += gates.way_back_in(state)
        return fail_job(state, job, alone)
    alive = state.ring.is_alive(record.local_members[pod].host_id)
    if wait := _obstacle(state, pod):
        return Decision(wait=wait)
    if alive and lost:
        return waiting(Progress.REPLACING, f"Waiting for gossip to mark {pod} as down.")
    if not alive and (restart_first := _turn_back_a_leaver(state, pod)):
        return restart_first
    wanted = Footprint(
        lane=Lane.RING if alive else Lane.RECOVERY,
        locked=(pod,),
        down=(pod,) if alive else (),
        discarded=(pod,),
        changes_ownership=True,
    )
    return Proposal(
        wanted,
        granted=partial(_begin, state, pod, job),
        refused=partial(_refused, state, job),
        accepts_data_loss=lost or bool(job and job.accept_data_loss),
    )


def _turn_back_a_leaver(state: ClusterState, dead: str) -> Offer:
    other_way = (
        f"Or remove {dead} with `ringkeeper task removenode {state.cluster} --pod {dead}`, which "
        "takes none down."
    )
    return leavers.turn_back(state, f"{dead} cannot be replaced", Progress.REPLACING, other_way)


def _begin(
    state: ClusterState, pod: str, job: MaintenanceJob | None, granted: Footprint
) -> Decision:
    operation = Replace(
        cause=job.cause if job else "its node and its disk are gone",
        since=state.now,
        footprint=granted,
        targets=(state.target(pod),),
        job_id=job.id if job else None,
    )
    wait = Wait(Progress.REPLACING, f"Replacing {pod}.")
    record = state.record
    if claim := state.commit_log_claim(pod):
        member = record.local_members[pod].copy_with(commit_log_uid=uid_of(claim))
        record = record.with_members([member])
    return Decision(journal.begin(record, operation), wait=wait)


def _refused(state: ClusterState, job: MaintenanceJob | None, refusal: Wait) -> Decision:
    if job is None or refusal.reason is not Stall.LAST_COPY:
        return Decision(wait=refusal)
    return fail_job(state, job, refusal.message)


def _obstacle(state: ClusterState, pod: str) -> Wait | None:
    ring, rack = state.ring, state.rack_of(pod)
    if rack.stopped:
        return Wait(Stall.DATACENTER_STOPPED, f"Start {rack.datacenter} to replace {pod}.")
    if not ring.trusted_views.keys() - {pod}:
        message = f"No other member is up for {pod} to stream from.{gates.way_back_in(state)}"
        return Wait(Progress.MEMBERS_DOWN, message)
    return gates.unsettled(state) if ring.unknown_hosts else None


def _discard_volume(state: ClusterState, operation: Replace, refusal: Wait | None) -> Decision:
    """The claim outlives its deletion for as long as a pod uses it, so the pod goes too.

    The claim goes first, or the next pod would start the old member again.
    """
    (target,) = operation.targets
    pod, claim = state.pod(target.pod), state.claim(target.pod)
    assert claim is not None
    can_stop = not claim_safety.is_discarded(state, operation, target.pod)
    if can_stop and operation.job_id and not state.record.maintenance_job(operation.job_id):
        detail = "its task was deleted before the volume was discarded"
        return Decision(journal.end(state.record, operation, state.now, Outcome.ABANDONED, detail))
    if can_stop and refusal:
        detail = "the ring changed before the volume was discarded"
        return Decision(journal.end(state.record, operation, state.now, Outcome.ABANDONED, detail))
    steps: list[Step] = (
        [] if is_deleting(claim) else [Delete(kinds.CLAIM, claim, Ownership.FOREIGN)]
    )
    # After the data's claim, which alone decides whether this can still be called off.
    steps += commit_logs.deletion(_old_commit_log(state, target.pod))
    if pod and is_ready(pod) and not operation.unlocked and _is_alive(state, target):
        steps = [Evict(pod, dry_run=True), *steps, Evict(pod)]
    elif pod:
        steps += discard_pod(state, pod)
    if can_stop:
        steps = [*requests.still_asked(state, kinds.RING_TASK, operation.job_id), *steps]
    return waiting(Progress.REPLACING, f"Discarding the pod and volume of {target.pod}.", *steps)


def _old_commit_log(state: ClusterState, pod: str) -> Obj | None:
    claim, member = state.commit_log_claim(pod), state.record.local_members.get(pod)
    return claim if claim and member and uid_of(claim) == member.commit_log_uid else None


def _discard_commit_log(state: ClusterState, name: str, claim: Obj) -> Decision:
    """On a local disk it would tie the new member to the old one's host."""
    pod = state.pod(name)
    steps = (*commit_logs.deletion(claim), *(discard_pod(state, pod) if pod else ()))
    return waiting(Progress.REPLACING, f"Discarding the commit log's volume of {name}.", *steps)


def _bind_claim(state: ClusterState, operation: Replace, claim_uid: str) -> Decision:
    """No permit was given on this claim, so an unknown host in the ring is not its node.

    It may be a successor that a restored journal has forgotten, so this node would be an extra.
    """
    if state.ring.unknown_hosts:
        return Decision(wait=gates.unsettled(state))
    if not state.ring.trusted_views:
        return Decision(wait=diagnosis.trouble_among(state, state.down, Progress.REPLACING))
    return Decision(journal.update(state.record, operation.copy_with(new_claim_uid=claim_uid)))


def _is_alive(state: ClusterState, target: Target) -> bool:
    return target.host_id is not None and state.ring.is_alive(target.host_id)


def _terms(state: ClusterState, target: Target) -> Permit | None:
    """The address comes from live gossip: one remembered from earlier may be someone else's."""
    assert target.host_id is not None
    ring = state.ring
    joining = join_terms(state, state.rack_of(target.pod), target.pod)
    addresses = ring.addresses_of(target.host_id)
    if joining is None or ring.is_alive(target.host_id):
        return None
    if ring.has_left(target.host_id):  # removed by hand, so there are no tokens to take over
        return joining
    if len(addresses) != 1:
        return None
    address = addresses.pop()
    hosts = (*ring.host_ids, *state.record.foreign_members)
    others = (each for each in hosts if each != target.host_id and not ring.is_alive(each))
    dead = sorted({at for each in others for at in ring.addresses_of(each)})
    wanted = terms(StartMode.REPLACE, joining.seeds)
    return wanted.copy_with(replace_address=address, dead=tuple(dead))


def _progress(state: ClusterState, target: Target) -> Wait:
    if state.can_take_permit(target.pod) and state.ring.runs_no_jvm(target.pod):
        return Wait(Progress.REPLACING, f"Starting a new member in {target.pod}.")
    wait = diagnosis.trouble(state, target.pod, Progress.REPLACING)
    if wait.reason is Stall.MEMBER_LOST:
        return Wait(wait.reason, f"{wait.message} First set unlockNextOperation to end this try.")
    return wait


def repair_after(state: ClusterState, pod: str) -> MaintenanceJob:
    """Streaming copies one replica, which may lack writes that only the dead member had seen."""
    return MaintenanceJob(
        action=WorkType.REPAIR,
        cause=f"{pod} was replaced",
        since=state.now,
        pods=(pod,),
        required=True,
    )


PROCEDURE = Procedure((Proposer(Purpose.REPLACE, propose),), step, footprint)
