"""Removing the datacenters of a site that is lost for good, from a site that survives.

They leave the keyspaces, then the ring, and `system_auth` last, as Cassandra demands from 4.1.
None of it takes the sites' lock, which has no quorum once half of the ring is gone.
Each step is chosen from what the ring shows, so a crash anywhere only repeats one.
"""

from collections.abc import Collection
from datetime import timedelta
from functools import partial

from services.cassandra.model import pods
from services.cassandra.model.commands import ChangeLock, SetOwnReplication
from services.cassandra.model.replication import AUTH, SYSTEM_KEYSPACES, replicas_of, user_keyspaces
from services.cassandra.model.ring import WorkType
from services.cassandra.model.ring_lock import Release, RingLock, site_of
from services.cassandra.planning import diagnosis, gates, journal, requests
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Decision, Progress, Stall, Wait, waiting
from services.cassandra.planning.journal import Outcome
from services.cassandra.planning.operations import host_removal
from services.cassandra.planning.procedure import (
    Offer,
    Procedure,
    Proposal,
    Proposer,
    Purpose,
    end_early,
    fail_job,
)
from services.cassandra.planning.shared_ring import lock_table, turns
from shared.api import kinds
from shared.api.operations import Footprint, Lane, RemoveSite, Replication
from shared.api.phrases import clock, each_of, listed
from shared.api.placement import SIMPLE
from shared.api.record import MaintenanceJob, RingRecord
from shared.api.site import LOCK_KEYSPACE
from shared.api.task import TaskType

# A member that has just started, or has paused, takes live peers for dead for a few seconds.
SILENCE = timedelta(seconds=30)
_NOBODY = "nobody"  # no site has this token
_NO_COORDINATOR = Wait(
    Progress.MEMBERS_DOWN,
    "No member that is up can be asked to remove a site, as pods of an earlier release cannot. "
    "Restart one.",
)


def hosts_in(state: ClusterState, datacenters: Collection[str]) -> tuple[str, ...]:
    foreign = sorted(state.record.foreign_members.items())
    return tuple(host_id for host_id, each in foreign if each.datacenter in datacenters)


def refusal(state: ClusterState, datacenters: Collection[str]) -> str | None:
    """Why a task with these names means nothing. One that has left is taken, to tidy up."""
    record, keyspaces = state.record, state.snapshot.cql.keyspaces or {}
    if ours := sorted(record.datacenters.keys() & datacenters):
        command = f"ringkeeper task removenode {state.cluster} --datacenter {ours[0]}"
        return f"Datacenter {ours[0]} is this cluster's own. If it is lost, run `{command}`."
    named = {each for name in keyspaces for each in replicas_of(keyspaces, name)}
    named.update(job.source_datacenter or "" for job in _rebuilds_from(state, datacenters))
    if unknown := sorted(set(datacenters) - record.foreign_datacenters - named):
        others = listed(sorted(record.foreign_datacenters)) or "none"
        return f"The ring has no datacenter {listed(unknown)}. Those of other sites: {others}."
    return None


def propose(state: ClusterState) -> Offer:
    if any(isinstance(each, RemoveSite) for each in state.record.operations):
        return None
    jobs = (job for job in state.record.maintenance if job.action == TaskType.REMOVE_SITE)
    return tuple(_offer(state, job) for job in jobs)


def footprint(state: ClusterState, operation: RemoveSite) -> Footprint:
    job = state.record.maintenance_job(operation.job_id)
    if operation.were_silent or job is None or job.accept_data_loss:
        return Footprint()
    return Footprint(discarded=hosts_in(state, operation.datacenters))


def abandon(state: ClusterState, operation: RemoveSite, cause: str) -> RingRecord:
    """Cassandra cannot take the removal of a host back, but can end it early."""
    if host_removal.is_leaving(state, operation.removing) and not operation.forced:
        return journal.update(state.record, operation.copy_with(forced=True))
    return end_early(state, operation, cause)


def make_way(state: ClusterState, operation: RemoveSite, cause: str) -> Decision | None:
    """Not during the removal of a host. The task stays, and goes on afterwards."""
    if operation.removing:
        return None
    return Decision(journal.end(state.record, operation, state.now, Outcome.ABANDONED, cause))


def step(state: ClusterState, operation: RemoveSite, refused: Wait | None) -> Decision:
    record, hosts = state.record, hosts_in(state, operation.datacenters)
    job = record.maintenance_job(operation.job_id)
    if job and job.pods != hosts:
        progress = job.copy_with(pods=hosts, total=max(job.total, len(hosts)))
        return Decision(journal.with_job(record, progress))
    if operation.removing and operation.removing not in hosts:
        idle = operation.copy_with(removing=None, coordinator=None, forced=False)
        return Decision(journal.update(record, idle))
    if alive := _alive(state, hosts):
        return _end(state, operation, Outcome.FAILED, _is_alive(job, alive))
    if operation.removing and (job or _is_being_removed(state, operation)):
        return _remove_host(state, operation, operation.removing)
    if job is None:
        return _end(state, operation, Outcome.ABANDONED, "its task was deleted")
    if refused:  # the task stays, and is judged again
        detail = "the ring changed before it began"
        return Decision(journal.end(record, operation, state.now, Outcome.ABANDONED, detail))
    if wait := _missing_facts(state):
        return Decision(wait=wait)
    if not operation.were_silent:
        return _await_silence(state, operation, job)
    if decision := _rewrite_lock(state, operation, "before") or _leave_keyspaces(state, operation):
        return decision
    if hosts:
        return Decision(journal.update(record, operation.copy_with(removing=hosts[0])))
    return (
        _rewrite_lock(state, operation, "after")
        or _free_lock(state, operation)
        or _finish(state, operation, job)
    )


def _offer(state: ClusterState, job: MaintenanceJob) -> Offer:
    hosts = hosts_in(state, job.lost_datacenters)
    if alive := _alive(state, hosts):
        return fail_job(state, job, _is_alive(job, alive))
    if wait := _missing_facts(state):
        return Decision(wait=wait)
    if not job.accept_data_loss and (doubt := _unfilled(state, job)):
        return fail_job(state, job, f"Refused: {doubt}. To go on regardless, set acceptDataLoss.")
    return Proposal(
        Footprint(lane=Lane.RECOVERY, discarded=hosts, changes_ownership=True),
        granted=partial(_begin, state, job),
        refused=partial(_refused, state, job),
        accepts_data_loss=job.accept_data_loss,
    )


def _unfilled(state: ClusterState, job: MaintenanceJob) -> str | None:
    """Replicas that are still being rebuilt are no copies, and only their own site knows them."""
    if rebuilds := _rebuilds_from(state, job.lost_datacenters):
        what = listed(sorted({name for each in rebuilds for name in each.keyspaces}))
        source = rebuilds[0].source_datacenter
        return f"{what or 'a datacenter'} is still being rebuilt from {source}, and may lack rows"
    lock = turns.last_known(state)
    if job.pods and lock and _is_elsewhere(state, lock, job.lost_datacenters):
        return (
            f"site {site_of(lock.holder)} holds the ring's lock, and may not have finished "
            "streaming from the lost one. Run the task there"
        )
    return None


def _missing_facts(state: ClusterState) -> Wait | None:
    if not state.up:
        return diagnosis.trouble_among(state, state.down, Progress.MEMBERS_DOWN)
    if state.ring.unknown_hosts:  # they may be live members of those very datacenters
        return gates.unsettled(state)
    if state.cql_contact is None or state.snapshot.cql.keyspaces is None:
        return gates.READING_KEYSPACES
    return None if host_removal.coordinators(state) else _NO_COORDINATOR


def _begin(state: ClusterState, job: MaintenanceJob, granted: Footprint) -> Decision:
    operation = RemoveSite(
        cause=job.cause,
        since=state.now,
        footprint=granted,
        job_id=job.id,
        datacenters=job.lost_datacenters,
    )
    return Decision(journal.begin_beside(state.record, operation))


def _refused(state: ClusterState, job: MaintenanceJob, wait: Wait) -> Decision:
    if wait.reason is not Stall.LAST_COPY:
        return Decision(wait=wait)
    if only := _only_in(state, job.lost_datacenters):
        return fail_job(
            state,
            job,
            f"Refused: only {listed(job.lost_datacenters)} has replicas of keyspace "
            f"{listed(only, most=10)}. To give those up, set acceptDataLoss.",
        )
    return fail_job(state, job, wait.message)


def _await_silence(state: ClusterState, operation: RemoveSite, job: MaintenanceJob) -> Decision:
    up_since = min(pods.readiness_changed(state.snapshot.pods[pod]) for pod in state.up)
    until = max(operation.since, up_since) + SILENCE
    if state.now < until and job.pods:
        message = (
            f"{each_of(operation.datacenters)} is removed if it is silent until {clock(until)}"
        )
        return waiting(Progress.SHRINKING, f"{message}. Deleting the task calls that off.")
    begun = journal.update(state.record, operation.copy_with(were_silent=True))
    begun = journal.with_job(begun, job.copy_with(has_begun=True))
    return Decision(begun, preconditions=requests.still_asked(state, kinds.RING_TASK, job.id))


def _leave_keyspaces(state: ClusterState, operation: RemoveSite) -> Decision | None:
    """Cassandra alters none while a dead node was stopped cleanly, or was joining or leaving.

    The hosts then go first. That moves no data, as no other datacenter takes over their ranges.
    """
    has_hosts = bool(hosts_in(state, operation.datacenters))
    wanted = _without(state, operation.datacenters)
    if has_hosts:
        wanted.pop(AUTH, None)
    name = journal.job_name("leave-first" if has_hosts else "leave-last", operation)
    call = state.snapshot.jobs.get(name)
    if call and not call.running and call.error and has_hosts:
        return None
    if not wanted and not (call and call.running):
        return None
    what = f"Taking {listed(operation.datacenters)} out of {listed(wanted) or 'the keyspaces'}"
    kept = state.record.foreign_datacenters.difference(operation.datacenters)
    steps = state.attempt(name, SetOwnReplication(state.cql_contact, wanted, kept))
    if call and call.error:
        message = f"{what} fails: {call.error}. It is retried; unlockNextOperation abandons it."
        return waiting(Stall.OPERATION_FAILING, message, *steps)
    return waiting(Progress.REPLICATING, f"{what}.", *steps)


def _without(state: ClusterState, lost: Collection[str]) -> Replication:
    """Our own entries of each keyspace that names them and has others, with `system_auth` last."""
    keyspaces, only = state.snapshot.cql.keyspaces or {}, _only_in(state, lost)
    ours = [each for each in state.record.datacenters if state.members_in(each)]
    return {
        name: {each: replicas[each] for each in ours if each in replicas}
        for name in (*user_keyspaces(keyspaces), LOCK_KEYSPACE, *SYSTEM_KEYSPACES)
        if name not in only
        and not (replicas := replicas_of(keyspaces, name)).keys().isdisjoint(lost)
    }


def _only_in(state: ClusterState, lost: Collection[str]) -> list[str]:
    keyspaces, record = state.snapshot.cql.keyspaces or {}, state.record
    ours = filter(state.members_in, record.datacenters)
    surviving = record.foreign_datacenters.union(ours).difference(lost)
    held = {name: replicas_of(keyspaces, name).keys() for name in sorted(keyspaces)}
    return [n for n, each in held.items() if each.isdisjoint(surviving) and each & set(lost)]


def _remove_host(state: ClusterState, operation: RemoveSite, host_id: str) -> Decision:
    name = _call_name(operation)
    call = state.snapshot.jobs.get(name)
    if host_removal.needs_coordinator(state, operation, call):
        if not (able := host_removal.coordinators(state)):
            return Decision(wait=_missing_facts(state))
        return Decision(journal.update(state.record, operation.copy_with(coordinator=able[0])))
    lost = {state.record.foreign_members[e].address for e in hosts_in(state, operation.datacenters)}
    steps = host_removal.attempt(state, operation, name, host_id, lost)
    what = f"Removing {gates.described(state, (host_id,))}"
    if call and call.failure:
        message = f"{what} fails: {call.error}. It is retried; unlockNextOperation ends it."
        return waiting(Stall.OPERATION_FAILING, message, *steps)
    return waiting(Progress.SHRINKING, f"{what}. If it hangs, unlockNextOperation ends it.", *steps)


def _call_name(operation: RemoveSite) -> str:
    purpose = "force-removal" if operation.forced else "remove"
    return journal.job_name(f"{purpose}-{operation.removing}", operation)


def _is_being_removed(state: ClusterState, operation: RemoveSite) -> bool:
    call = state.snapshot.jobs.get(_call_name(operation))
    return host_removal.is_leaving(state, operation.removing) or bool(call and not call.error)


def _rewrite_lock(state: ClusterState, operation: RemoveSite, when: str) -> Decision | None:
    """Unchanged, and tried once, as there may be no quorum.

    Before the lost replicas are dropped, that keeps a third site's holding in every later quorum.
    Afterwards it shows a holding that the watched replica has missed.
    """
    if state.record.site is None or not lock_table.is_in(state.snapshot.cql.keyspaces):
        return None
    name = journal.job_name(f"rewrite-lock-{when}", operation)
    if (call := state.snapshot.jobs.get(name)) and not call.running:
        return None
    steps = state.attempt(name, ChangeLock(state.cql_contact, Release(_NOBODY)))
    return waiting(Progress.SHRINKING, "Checking the ring's lock.", *steps)


def _free_lock(state: ClusterState, operation: RemoveSite) -> Decision | None:
    """As site.breakLock would, and only if the holder has no datacenter left."""
    call = state.snapshot.jobs.get(journal.job_name("rewrite-lock-after", operation))
    answer, site = call.result if call else None, state.record.site
    lock = answer if isinstance(answer, RingLock) else turns.last_known(state)
    if site is None or lock is None or not lock.holder or lock.id == site.broken:
        return None
    if set(lock.datacenters).isdisjoint(operation.datacenters) or _is_elsewhere(state, lock, ()):
        return None
    record = state.record.copy_with(site=site.copy_with(broken=lock.id))
    cause = f"{operation.cause} removed the site that took {lock.id} for {lock.operation}"
    return Decision(journal.note(record, state.now, "BreakLock", cause))


def _finish(state: ClusterState, operation: RemoveSite, job: MaintenanceJob) -> Decision:
    """The lost site's last writes may have reached only some replicas, and its hints are gone."""
    lost, members = listed(operation.datacenters), tuple(state.record.local_members)
    keyspaces = (state.snapshot.cql.keyspaces or {}).values()
    record = journal.end(state.record, operation, state.now)
    for each in _rebuilds_from(state, operation.datacenters):
        repaired = each.copy_with(action=WorkType.REPAIR, source_datacenter=None, retry_at=None)
        record = journal.with_job(record, repaired)
    repair = MaintenanceJob(
        action=WorkType.REPAIR,
        cause=f"datacenter {lost} was removed",
        since=state.now,
        pods=members,
        required=True,
        primary_ranges=True,
        follows_removal=any(each.strategy == SIMPLE for each in keyspaces),
    )
    detail = f"{lost} has left the ring. The cluster is ready once its members are repaired."
    if only := [each for each in _only_in(state, operation.datacenters) if each != LOCK_KEYSPACE]:
        detail += (
            f" {each_of(only, 'Keyspace', most=10)} has no replica left: drop it, or alter it."
        )
    if elsewhere := [name for name in _held_elsewhere(state) if name not in only]:
        detail += f" Run a repair task for {listed(elsewhere, most=10)} in a site that holds it."
    return Decision(
        journal.close_job(journal.add_job(record, repair), job, state.now, detail=detail)
    )


def _held_elsewhere(state: ClusterState) -> list[str]:
    keyspaces = state.snapshot.cql.keyspaces or {}
    held = {name: replicas_of(keyspaces, name) for name in user_keyspaces(keyspaces)}
    return [
        n for n, each in held.items() if each and state.record.datacenters.keys().isdisjoint(each)
    ]


def _is_elsewhere(state: ClusterState, lock: RingLock, lost: Collection[str]) -> bool:
    """Whether its holder is another site that survives."""
    return not state.record.foreign_datacenters.difference(lost).isdisjoint(lock.datacenters)


def _rebuilds_from(state: ClusterState, lost: Collection[str]) -> list[MaintenanceJob]:
    required = (job for job in state.record.maintenance if job.required)
    return [j for j in required if j.action == WorkType.REBUILD and j.source_datacenter in lost]


def _alive(state: ClusterState, hosts: Collection[str]) -> str:
    return gates.described(state, filter(state.ring.is_alive, hosts))


def _is_alive(job: MaintenanceJob | None, alive: str) -> str:
    if job and not job.has_begun:
        return (
            f"Refused: {alive} is alive. Nothing was changed. If that site has just been lost, run "
            "the task again once status shows its members Down. To retire a site, stop it first."
        )
    return (
        f"{alive} is alive again, and keyspaces may no longer be replicated to it. Keep clients "
        "away from that site, stop it for good, and run the task again."
    )


def _end(state: ClusterState, operation: RemoveSite, outcome: Outcome, detail: str) -> Decision:
    return Decision(journal.end_with_job(state.record, operation, state.now, outcome, detail))


PROCEDURE = Procedure((Proposer(Purpose.REMOVE_SITE, propose),), step, footprint, abandon, make_way)
