"""Starting the members that `ringkeeper adopt` hands over, and stopping those that it takes back.

One operation lasts from before the first member to the removal of `adopt`, and nothing runs beside
it. The command stops the old pods and moves the volumes, for which the controller has no rights.
"""

from datetime import timedelta

from services.cassandra.model.ring import WorkType
from services.cassandra.planning import absences, diagnosis, journal
from services.cassandra.planning.adoption import places
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Decision, Progress, Stall, Step, Wait, waiting
from services.cassandra.planning.layout import with_datacenter
from services.cassandra.planning.operations.permits import permit_steps, terms
from services.cassandra.planning.procedure import Procedure
from shared.api.adoption import Adoption
from shared.api.join import Joined
from shared.api.node import StartMode
from shared.api.operations import Adopt, Footprint
from shared.api.phrases import clock, listed
from shared.api.record import DatacenterState, MaintenanceJob, Member, Phase, RingRecord
from shared.workloads.pods import is_ready

_WHOLE_RING = Footprint(whole_ring=True)


def begin(state: ClusterState, adoption: Adoption) -> Decision:
    """In place of forming a ring."""
    # As in any ring that others formed, clients may log in as the default superuser.
    record = state.record.copy_with(phase=Phase.RUNNING, joined=Joined(ended=state.now))
    for name in record.datacenters:
        record = with_datacenter(record, name, state=DatacenterState.SERVING)
    operation = Adopt(
        cause="ringkeeper adopt",
        since=state.now,
        footprint=_WHOLE_RING,
        host_ids=tuple(each.host_id for each in adoption.members),
    )
    return Decision(journal.begin(record, operation))


def step(state: ClusterState, operation: Adopt, refusal: Wait | None) -> Decision:
    adoption, record = state.spec.adopt, state.record
    if adoption is None:
        return Decision(_ended(state, operation))
    if (noted := _noted(state, adoption, operation)) != operation:
        return Decision(journal.update(record, noted))
    if pod := _to_give_back(state, adoption):
        return _give_back(state, operation, pod, refusal)
    if operation.expired:
        return Decision(wait=_refusal_to_start(state, adoption, operation))
    if operation.targets:
        return _start(state, adoption, operation)
    progress = f"{adoption.moved} of {len(adoption.members)} members have moved."
    if state.down:
        cause = diagnosis.trouble_among(state, state.down, Progress.MEMBERS_DOWN)
        return waiting(cause.reason, f"{progress} {cause.message}")
    if state.ring.trusted_views:
        down = [each.pod for each in adoption.unmoved if not state.ring.is_alive(each.host_id)]
        progress += f" Down, in or between old pods: {listed(down)}." if down else ""
    return waiting(
        Progress.ADOPTING, f"{progress} `ringkeeper adopt` goes on, and can be run again."
    )


def _noted(state: ClusterState, adoption: Adoption, operation: Adopt) -> Adopt:
    """The operation, brought into line with the spec and the ring."""
    record, ring = state.record, state.ring
    coming = [pod for pod in places.handed_over(state, adoption) if pod not in record.local_members]
    host_ids = places.host_ids(state, adoption)
    targets = [state.target(pod).copy_with(host_id=host_ids[pod], pod_uid=None) for pod in coming]
    is_whole = all(map(ring.is_alive, operation.host_ids))
    since = operation.short_since
    window = absences.hint_window(state, next(iter(host_ids)))
    is_leaving = operation.returning == _to_give_back(state, adoption)
    return _with_absences(state, adoption, operation, window).copy_with(
        targets=tuple(targets),
        returning=operation.returning if is_leaving else None,
        unlocked=operation.unlocked and record.unlocked,
        short_since=None if is_whole else since or state.now,
        missed_writes=operation.missed_writes or bool(since and state.now - since > window),
    )


def _with_absences(
    state: ClusterState, adoption: Adoption, operation: Adopt, window: timedelta
) -> Adopt:
    """The members in old pods take writes unseen, so an absence counts even if no pod answers."""
    host_ids, keyspaces = places.host_ids(state, adoption), state.snapshot.cql.keyspaces
    grace = absences.least_grace(keyspaces or {}, window) or operation.grace_seconds
    ours = sorted({*places.handed_over(state, adoption), *state.record.local_members})
    down = [pod for pod in ours if _is_down(state, pod, host_ids[pod])]
    since = {pod: operation.down_since.get(pod, state.now) for pod in down}
    expired = (pod for pod in down if (state.now - since[pod]).total_seconds() > grace)
    return operation.copy_with(grace_seconds=grace, down_since=since, expired=tuple(expired))


def _is_down(state: ClusterState, pod: str, host_id: str) -> bool:
    """While no member answers, a ready pod is the only evidence there is."""
    if not state.ring.trusted_views and (found := state.pod(pod)) and is_ready(found):
        return False
    return not state.ring.is_alive(host_id)


def _refusal_to_start(state: ClusterState, adoption: Adoption, operation: Adopt) -> Wait:
    pod = operation.expired[0]
    old = dict(zip(places.host_ids(state, adoption), adoption.members, strict=True))[pod]
    return Wait(
        Stall.MEMBER_EXPIRED,
        f"{pod} has been down since {clock(operation.down_since[pod])}, longer than a table's "
        "gc_grace_seconds, so deleted rows could return from it. To replace it, delete "
        f"PersistentVolume {old.volume}, and run `ringkeeper adopt` with --take-back --lost "
        f"{old.pod}. To start {listed(operation.expired)} regardless, set unlockNextOperation.",
    )


def _start(state: ClusterState, adoption: Adoption, operation: Adopt) -> Decision:
    """There are several targets only after the record was lost."""
    steps: list[Step] = []
    for target in operation.targets:
        pod, claim_uid = target.pod, target.claim_uid
        assert target.host_id is not None
        if claim_uid and state.ring.settled_host_id(pod) == target.host_id:
            member = Member(host_id=target.host_id, pod=pod, claim_uid=claim_uid)
            cause = f"host ID {target.host_id} has moved here"
            record = journal.note(state.record, state.now, "Adopt", cause, pod)
            return Decision(record.with_members([member]))
        wanted = terms(StartMode.ADOPT, places.seeds(state, adoption))
        wanted = wanted.copy_with(host_id=target.host_id)
        steps += permit_steps(state, operation, pod, claim_uid, wanted)
    wait = diagnosis.trouble_among(state, state.busy, Progress.ADOPTING)
    return Decision(steps=tuple(steps), wait=wait)


def _to_give_back(state: ClusterState, adoption: Adoption) -> str | None:
    """The last that came, since a StatefulSet shrinks from its end."""
    taken_back = tuple(places.host_ids(state, adoption))[adoption.moved :]
    return next((pod for pod in reversed(taken_back) if pod in state.record.local_members), None)


def _give_back(state: ClusterState, operation: Adopt, pod: str, refusal: Wait | None) -> Decision:
    record = state.record
    if operation.returning is None:
        if refusal:
            return Decision(wait=refusal)
        returning = operation.copy_with(returning=pod, unlocked=False)
        return Decision(journal.update(record, returning).copy_with(unlocked_at=None))
    # Until its peers miss it, the next member would be judged as if this one were up.
    if state.pod(pod) or state.ring.is_alive(record.local_members[pod].host_id):
        return waiting(Progress.ADOPTING, f"Stopping {pod}, to give its member back.")
    record = journal.note(record, state.now, "GiveBack", "adopt.moved was lowered", pod)
    return Decision(record.without_member(pod))


def _ended(state: ClusterState, operation: Adopt) -> RingRecord:
    record = journal.end(state.record, operation, state.now)
    if not operation.missed_writes:
        return record
    job = MaintenanceJob(
        action=WorkType.REPAIR,
        cause="an absence of more than the hint window during the adoption",
        since=state.now,
        pods=state.active_members,
        required=True,
        primary_ranges=True,
    )
    return journal.add_job(record, job)


def footprint(state: ClusterState, operation: Adopt) -> Footprint:
    adoption = state.spec.adopt
    pod = _to_give_back(state, adoption) if adoption and not operation.returning else None
    return Footprint(down=(pod,) if pod else ())


def abandon(state: ClusterState, operation: Adopt, cause: str) -> RingRecord:
    """Half a ring cannot be left as it is, so an unlock never ends the operation.

    It lets one member be given back or, if none is to be, lets those that have expired start.
    """
    adoption = state.spec.adopt
    if operation.expired and adoption and _to_give_back(state, adoption) is None:
        afresh = operation.down_since | dict.fromkeys(operation.expired, state.now)
        return journal.update(state.record, operation.copy_with(down_since=afresh, expired=()))
    return journal.update(state.record, operation.copy_with(unlocked=True))


def describe(adoption: Adoption) -> str:
    return f"Start each of {len(adoption.members)} members as `ringkeeper adopt` hands it over."


PROCEDURE = Procedure(proposers=(), step=step, footprint=footprint, abandon=abandon)
