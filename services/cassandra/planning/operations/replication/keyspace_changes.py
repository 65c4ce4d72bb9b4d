"""Changing the replication of managed keyspaces, under the journal.

A rise is one replica, then a repair. Reads can meet that replica while it is empty, so where
clients are served it needs consent; join_replication.py has the rise that needs neither. A fall is
a repair, so that the replicas that stay hold what the others do, then one replica; a cleanup
follows the last.
"""

from collections.abc import Iterator, Mapping

from services.cassandra.model import pods
from services.cassandra.model.replication import replicas_of
from services.cassandra.model.ring import WorkType
from services.cassandra.planning import journal
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Decision, Progress, Stall, Wait
from services.cassandra.planning.operations import maintenance
from services.cassandra.planning.operations.replication import alter
from services.cassandra.planning.operations.replication.keyspace_targets import (
    CONSENT_REQUIRED,
    Managed,
    Replicas,
    losers,
    managed_keyspaces,
)
from services.cassandra.planning.procedure import (
    OWNERSHIP,
    Offer,
    Proposal,
)
from services.cassandra.planning.retries import TRIES
from shared.api.phrases import count, each_of, listed
from shared.api.record import MaintenanceJob, Phase, RingRecord
from shared.api.report import Concern

# A job that no member runs. Once no repair is pending, it is the proof that one came first.
LOWER = "lower"


def adjust(state: ClusterState) -> Offer:
    if state.record.phase is not Phase.RUNNING or state.snapshot.cql.keyspaces is None:
        return None
    managed, agreed = managed_keyspaces(state), len(state.ring.schemas) == 1
    if agreed and (record := _without_moot_jobs(state, managed)) != state.record:
        return Decision(record)
    if decision := _undo_rises(state, managed):
        return decision
    if converted := {each.name: new for each in managed if (new := each.converted)}:
        return Proposal(OWNERSHIP, lambda _: _begin(state, state.record, converted))
    allowed = [each for each in managed if each.may_add_empty_replica]
    rise = _rise(state, {each.name: new for each in allowed if (new := each.raised)})
    falling = {each.name: new for each in managed if (new := each.lowered)}
    return rise, Proposal(OWNERSHIP, lambda _: _lower(state, falling)) if falling else None


def catch_up(state: ClusterState, datacenter: str) -> Offer:
    """Before a join, put a replica on every member, so that the newcomer can stream the next one.

    A cleanup that keeps failing does not hold up the join, which may be what frees the disk.
    """
    members = len(state.members_in(datacenter))
    behind = [
        each
        for each in managed_keyspaces(state)
        if each.may_add_empty_replica and each.rises_before_join(datacenter, members)
    ]
    wanted = {
        name: replicas
        for name, replicas in _one_more(state, behind, datacenter).items()
        if all(job.failures < TRIES for job in _cleanups_before(state, name, replicas))
    }
    return _rise(state, wanted)


def fill(state: ClusterState, datacenter: str) -> Offer:
    """Give a rebuilt datacenter the rest of its replicas while no client reads from it."""
    managed = [each for each in managed_keyspaces(state) if datacenter in each.final]
    if any(pending_repair(state.record, each.name) for each in managed):
        return Proposal(OWNERSHIP, lambda _: None)  # which says what it waits for
    return _rise(state, _one_more(state, managed, datacenter))


def warnings(state: ClusterState) -> Iterator[Concern]:
    if waiting := [each.name for each in managed_keyspaces(state) if each.needs_consent]:
        message = (
            f"Fewer replicas than wanted: {listed(waiting)}. "
            "`kubectl get cassandrakeyspaces -o wide` says what to set."
        )
        yield Concern(reason=CONSENT_REQUIRED, message=message)


def crowding(state: ClusterState, datacenter: str) -> Wait | None:
    """While a keyspace has more replicas in a datacenter than that is to have members."""
    if crowded := _crowded(state, datacenter):
        stuck = any(each.needs_consent for each in crowded)
        return Wait(
            Stall.REPLICATION_TOO_HIGH if stuck else Progress.REPLICATING,
            f"{datacenter} shrinks once {each_of(each.name for each in crowded)} has fewer "
            "replicas there. `kubectl get cassandrakeyspaces -o wide` shows what that waits for.",
        )
    return None


def make_room(state: ClusterState, datacenter: str) -> Decision | None:
    """What must come before a shrink that nothing else holds up."""
    wait, size = crowding(state, datacenter), state.wanted_in(datacenter)
    if wait is None:
        return None
    falling = {
        each.name: step
        for each in _crowded(state, datacenter)
        if not (each.stated or each.converted or each.raised) and each.reachable
        if (step := each.step_down_to({**each.current, datacenter: size}))
    }
    return _lower(state, falling) if falling else Decision(wait=wait)


def describe_room(state: ClusterState, datacenter: str) -> Iterator[str]:
    """The replicas that a shrink costs, of which an edit of the size says nothing."""
    size = state.wanted_in(datacenter)
    for each in _crowded(state, datacenter):
        if each.current.get(datacenter, 0) > size and (left := each.final.get(datacenter)):
            replicas = count(left, "replica")
            yield f"Repair {each.name}, lower it to {replicas} in {datacenter}, and clean up."


def pending_repair(record: RingRecord, keyspace: str) -> MaintenanceJob | None:
    return next((c for c in record.maintenance if c.required and c.keyspaces == (keyspace,)), None)


def describe(replicas: Mapping[str, int]) -> str:
    return ", ".join(f"{name}: {count}" for name, count in sorted(replicas.items()))


def _crowded(state: ClusterState, datacenter: str) -> list[Managed]:
    size = state.wanted_in(datacenter)
    return [
        each
        for each in managed_keyspaces(state)
        if each.converted or each.current.get(datacenter, 0) > size
    ]


def _begin(state: ClusterState, record: RingRecord, wanted: dict[str, Replicas]) -> Decision:
    cause = listed(_cause(name, replicas) for name, replicas in wanted.items())
    return alter.begin_replicating(state, record, wanted, cause)


def _one_more(state: ClusterState, managed: list[Managed], datacenter: str) -> dict[str, Replicas]:
    members = len(state.members_in(datacenter))
    return {
        each.name: {**each.current, datacenter: count + 1}
        for each in managed
        if not each.converted
        and (count := each.current.get(datacenter, 0)) < min(each.final[datacenter], members)
    }


def _rise(state: ClusterState, wanted: dict[str, Replicas]) -> Offer:
    """Rows that a member gave up, and that were deleted since, would come back with its replica."""
    if not wanted:
        return None
    pending = {name: _cleanups_before(state, name, each) for name, each in wanted.items()}
    if clean := {name: each for name, each in wanted.items() if not pending[name]}:
        return Proposal(OWNERSHIP, lambda _: _raise(state, clean))
    # Left to its own turn, a cleanup would wait for a growth that may never end.
    return maintenance.propose_turn(state, [job for each in pending.values() for job in each])


def _raise(state: ClusterState, wanted: dict[str, Replicas]) -> Decision:
    record, keyspaces = state.record, state.snapshot.cql.keyspaces or {}
    for name, replicas in wanted.items():
        repair = alter.full_repair(state, name, replicas, _cause(name, replicas))
        before = alter.own_part(state, replicas_of(keyspaces, name))
        record = journal.add_job(record, repair.copy_with(replicas_before=before))
    return _begin(state, record, wanted)


def _undo_rises(state: ClusterState, managed: list[Managed]) -> Offer:
    """The way out of a repair that keeps failing, say for want of disk, and holds up the ring.

    Each quorum write since reached an earlier replica too. The repair is pending until the keyspace
    is seen without the empty one.
    """
    record, wanted = state.record, {}
    for each in managed:
        repair = pending_repair(record, each.name)
        before = repair.replicas_before if repair else None
        if repair is None or before is None or not (risen := losers(each.current, before)):
            continue
        if not set(risen) & set(losers(each.final, before)):
            wanted[each.name] = before
            record = _add_cleanups(state, record, each.name, each.current, before)
    if not wanted:
        return None
    return Proposal(OWNERSHIP, lambda _: _begin(state, record, wanted), settles_maintenance=True)


def _lower(state: ClusterState, wanted: dict[str, Replicas]) -> Decision:
    record, keyspaces = state.record, state.snapshot.cql.keyspaces or {}
    before = {name: replicas_of(keyspaces, name) for name in wanted}
    marked = {job.keyspaces[0] for job in record.maintenance if job.action == LOWER}
    for name in sorted(wanted.keys() - marked):
        # A datacenter that never served clients has no row that the others lack.
        if any(_has_served(state, each) for each in losers(before[name], wanted[name])):
            repair = alter.full_repair(state, name, before[name], _before_fall(name))
            mark = repair.copy_with(action=LOWER, required=False)
            record = journal.add_job(journal.add_job(record, repair), mark)
    if record != state.record:
        return Decision(record)
    spent = [c for c in record.maintenance if c.action == LOWER and c.keyspaces[0] in wanted]
    record = record.copy_with(
        maintenance=tuple(job for job in record.maintenance if job not in spent)
    )
    for name, replicas in wanted.items():
        record = _add_cleanups(state, record, name, before[name], replicas)
    return _begin(state, record, wanted)


def _add_cleanups(
    state: ClusterState, record: RingRecord, keyspace: str, before: Replicas, after: Replicas
) -> RingRecord:
    for datacenter in filter(state.wanted_in, losers(before, after)):
        members = state.members_in(datacenter)
        cleanup = MaintenanceJob(
            action=WorkType.CLEANUP,
            cause=_cause(keyspace, after),
            since=state.now,
            pods=members,
            datacenter=datacenter,
            keyspaces=(keyspace,),
        )
        record = journal.replace_job(record, cleanup)
    return record


def _without_moot_jobs(state: ClusterState, managed: list[Managed]) -> RingRecord:
    """A required repair of a keyspace that was dropped would otherwise fail for ever."""
    record, present = state.record, state.snapshot.cql.keyspaces or {}
    falling = {_before_fall(each.name) for each in managed if losers(each.current, each.final)}
    settled = {each.name: each.current for each in managed if not losers(each.final, each.current)}
    for job in record.maintenance:
        if job.task or len(job.keyspaces) != 1:
            continue
        (name,) = job.keyspaces
        if name not in present:
            detail = f"keyspace {name} no longer exists"
        elif job.cause == _before_fall(name) and job.cause not in falling:
            detail = f"keyspace {name} keeps its replicas"
        elif job.replicas_before is not None and job.replicas_before == settled.get(name):
            detail = f"the rise of keyspace {name} was taken back"
        elif job.action == LOWER and _may_have_missed_writes(state, job):
            detail = f"a member has been down, so keyspace {name} is repaired again"
        else:
            continue
        record = journal.close_job(record, job, state.now, journal.Outcome.ABANDONED, detail)
    return record


def _may_have_missed_writes(state: ClusterState, mark: MaintenanceJob) -> bool:
    """Pods remember an outage that Ringkeeper did not see."""
    (name,) = mark.keyspaces
    if pending_repair(state.record, name):
        return False
    holding = replicas_of(state.snapshot.cql.keyspaces or {}, name)
    return any(
        member not in state.ring.up
        or pods.readiness_changed(state.snapshot.pods[member]) > mark.since
        for datacenter in holding
        for member in state.members_in(datacenter)
    )


def _has_served(state: ClusterState, datacenter: str) -> bool:
    known = state.record.datacenters.get(datacenter)
    return known is not None and known.has_served


def _cleanups_before(state: ClusterState, keyspace: str, wanted: Replicas) -> list[MaintenanceJob]:
    """The cleanups that are pending of this keyspace, or of all, where it is to gain a replica."""
    current = replicas_of(state.snapshot.cql.keyspaces or {}, keyspace)
    return [
        job
        for job in state.record.maintenance
        if job.action == WorkType.CLEANUP
        and not job.task
        and job.keyspaces in ((), (keyspace,))
        and job.datacenter in losers(wanted, current)
    ]


def _cause(keyspace: str, replicas: Replicas) -> str:
    return f"keyspace {keyspace} goes to {{{describe(replicas)}}}"


def _before_fall(keyspace: str) -> str:
    return f"keyspace {keyspace} is to have fewer replicas"
