"""Fencing a member: its gate stops Cassandra and keeps the pod up, for offline tools.

The operation lasts only until the gate has been told. From then on the fence is in the record,
where the member counts as down, so that a fence of days holds no lane and no unlock ends it.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import partial

from services.cassandra.model import pods
from services.cassandra.model.members import Health
from services.cassandra.planning import absences, diagnosis, fences, journal
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Decision, Progress, Step, Wait, as_seen, waiting
from services.cassandra.planning.journal import Outcome
from services.cassandra.planning.procedure import (
    Offer,
    Procedure,
    Proposal,
    Proposer,
    Purpose,
    end_early,
    fail_job,
)
from shared.api import kinds, names, node
from shared.api.objects import Obj, is_deleting
from shared.api.operations import FenceMember, Footprint, Lane, RemoveNode, Replace, Restart
from shared.api.record import AbsenceStage, Fence, MaintenanceJob, RingRecord
from shared.api.steps import Confirm, Delete, Evict, Ownership, Patch
from shared.api.task import TaskType
from shared.workloads.pods import failure_of, is_ready

# A kubelet may take this long to show a gate a fence, even one that has been lifted since.
DELIVERY = timedelta(minutes=2)


def propose(state: ClusterState) -> Offer:
    return tuple(_offers(state))


def footprint(state: ClusterState, operation: FenceMember) -> Footprint:
    pod = operation.targets[0].pod
    return Footprint() if pod in fences.told(state) else Footprint(down=(pod,))


def abandon(state: ClusterState, operation: FenceMember, cause: str) -> RingRecord:
    """A gate that has been told is stopping Cassandra, and that cannot be taken back."""
    if operation.targets[0].pod in fences.told(state):
        return _recorded(state, operation)
    return end_early(state, operation, cause)


def step(state: ClusterState, operation: FenceMember, refusal: Wait | None) -> Decision:
    name, seeds_name = operation.targets[0].pod, names.seeds_name(state.cluster)
    if name in fences.told(state):
        return Decision(_recorded(state, operation))
    pod, seeds = state.pod(name), state.snapshot.config_maps.get(seeds_name)
    is_withdrawn = state.record.maintenance_job(operation.job_id) is None
    has_recovered = operation.footprint.lane is Lane.RECOVERY and not _is_down(state, name)
    if is_withdrawn or refusal or has_recovered or seeds is None:
        detail = "it was called off" if is_withdrawn else "the ring changed before it began"
        return Decision(
            journal.end(state.record, operation, state.now, Outcome.ABANDONED, detail),
            preconditions=(as_seen(kinds.CONFIG_MAP, seeds_name, state.snapshot.config_maps),),
        )
    listing = ",".join(sorted({*fences.for_gates(state), name}))
    steps: list[Step] = [Patch(kinds.CONFIG_MAP, seeds, {"data": {node.FENCED_KEY: listing}})]
    message = f"Fencing {name}."
    if pod and is_ready(pod) and not (operation.unlocked or _is_down(state, name)):
        # The budget has heard of a drain's eviction that no pod shows yet.
        steps.insert(0, Evict(pod, dry_run=True))
        message = f"Asking PodDisruptionBudget {state.cluster} whether {name} may be fenced."
    record = state.snapshot.config_maps[names.record_name(state.cluster)]
    return waiting(Progress.FENCING, message, Confirm(kinds.CONFIG_MAP, record), *steps)


def _recorded(state: ClusterState, operation: FenceMember) -> RingRecord:
    is_wanted = state.record.maintenance_job(operation.job_id) is not None
    fence = Fence(since=state.now, lifted=None if is_wanted else state.now)
    record = journal.end(state.record, operation, state.now)
    return record.copy_with(fences={**record.fences, operation.targets[0].pod: fence})


def updated_record(state: ClusterState) -> RingRecord:
    """Apart from any proposal, since none is made while an operation takes the whole ring."""
    kept = {}
    for name, fence in state.record.fences.items():
        if name not in state.record.local_members or _is_over(state, name, fence):
            continue
        # A gate that is yet to hear of its fence may start Cassandra once more.
        has_stayed_so = fence.stopped and state.ring.view(name) is None
        kept[name] = fence.copy_with(stopped=has_stayed_so or _waits_at_its_gate(state, name))
    return state.record.copy_with(fences=kept)


def _is_over(state: ClusterState, name: str, fence: Fence) -> bool:
    """Once it is lifted, and no tool can be running any more."""
    if fence.lifted is None:
        return False
    pod = state.pod(name)
    if pod is None or not pods.is_running(pod) or _created(pod) > fence.lifted:
        return True
    if isinstance(state.operation_on(name), Replace | RemoveNode):
        return True
    may_yet_stop = not fence.stopped and state.now - fence.lifted < DELIVERY
    return state.ring.view(name) is not None and not may_yet_stop


def _waits_at_its_gate(state: ClusterState, name: str) -> bool:
    pod = state.pod(name)
    if pod is None or is_deleting(pod) or not pods.is_running(pod):
        return False
    return state.ring.runs_no_jvm(name)


def _offers(state: ClusterState) -> Iterator[Offer]:
    for job in state.record.maintenance:
        if job.action == TaskType.FENCE:
            yield _offer(state, job)
        elif job.action == TaskType.UNFENCE:
            yield from (_await_return(state, job, name) for name in job.pods)


def _offer(state: ClusterState, job: MaintenanceJob) -> Offer:
    """A member that serves nothing is fenced whoever else is down."""
    (name,) = job.pods
    if isinstance(state.operation_on(name), FenceMember):
        return None
    if name in state.record.fenced:
        return _await_stop(state, job, name)
    if name in state.record.fences and _waits_at_its_gate(state, name):
        again = state.record.fences | {name: Fence(since=state.now)}
        return Decision(state.record.copy_with(fences=again))
    if isinstance(state.operation_on(name), Restart):  # which ends by itself if it cannot start
        return Decision(wait=Wait(Progress.FENCING, f"The restart of {name} comes first."))
    if refusal := _refusal(state, name):
        return fail_job(state, job, refusal)
    lane = Lane.RECOVERY if _is_down(state, name) else Lane.RING
    wanted = Footprint(lane=lane, locked=(name,), down=(name,))
    return Proposal(wanted, partial(_begin, state, job))


def _refusal(state: ClusterState, name: str) -> str | None:
    rack = state.rack_of(name)
    if rack.stopped:
        return f"Refused: datacenter {rack.datacenter} is stopped, so {name} has no pod."
    pod_or_template = state.pod(name) or rack.template
    if pod_or_template and node.pod_format(pod_or_template) == 1:
        return (
            f"Refused: {name} is a pod of an earlier release, whose start script knows no fence. "
            f"Run `ringkeeper task restart {state.cluster} --pod {name} --wait`, and then fence "
            "it, even if Cassandra does not come back."
        )
    return None


def _begin(state: ClusterState, job: MaintenanceJob, granted: Footprint) -> Decision:
    (name,) = granted.down
    operation = FenceMember(
        footprint=granted,
        cause=job.cause,
        since=state.now,
        targets=(state.target(name),),
        job_id=job.id,
    )
    wait = Wait(Progress.FENCING, f"Fencing {name}.")
    return Decision(journal.begin(state.record, operation), wait=wait)


def _await_stop(state: ClusterState, job: MaintenanceJob, name: str) -> Decision:
    if _waits_at_its_gate(state, name):
        return Decision(journal.mark_done(state.record, job.id, {name}, state.now))
    pod, wait = state.pod(name), diagnosis.trouble(state, name, Progress.FENCING)
    since = state.record.fences[name].since.replace(microsecond=0)
    if pod and _backs_off(pod) and _created(pod) < since:
        # The kubelet would wait for up to five minutes before it ran the gate again.
        return Decision(steps=(Delete(kinds.POD, pod, Ownership.FOREIGN),), wait=wait)
    return Decision(wait=wait)


def _await_return(state: ClusterState, job: MaintenanceJob, name: str) -> Decision:
    if name in state.record.fenced:
        return fail_job(state, job, f"{name} has been fenced again.")
    if name in state.ring.up or state.rack_of(name).stopped:
        return Decision(journal.mark_done(state.record, job.id, {name}, state.now))
    pod, wait = state.pod(name), diagnosis.trouble(state, name, Progress.FENCING)
    is_refused = name in absences.pods_at(state, AbsenceStage.EXPIRED)
    if is_refused or name in state.snapshot.lost_disks or (pod and _backs_off(pod)):
        return fail_job(
            state, job, f"The fence is lifted, but {name} does not start. {wait.message}"
        )
    return Decision(wait=wait)


def _is_down(state: ClusterState, name: str) -> bool:
    return state.ring.members[name].health is Health.DOWN


def _backs_off(pod: Obj) -> bool:
    return failure_of(pod) is not None and not (pods.is_running(pod) or is_deleting(pod))


def _created(pod: Obj) -> datetime:
    return datetime.fromisoformat(pod["metadata"]["creationTimestamp"])


PROCEDURE = Procedure((Proposer(Purpose.FENCE, propose),), step, footprint, abandon)
