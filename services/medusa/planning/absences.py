"""Whether a backup can do without some members. What is not known blocks it."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta

from services.medusa.planning import coverage
from services.medusa.snapshot import Call, Snapshot, Subject
from shared.api.phrases import each_of, listed
from shared.api.record import MaintenanceJob, RingRecord
from shared.api.sidecar import Action, NodeBackup, Result, SidecarRequest
from shared.api.task import TaskType

TOPOLOGY = Subject(Action.TOPOLOGY)
GRACE = timedelta(seconds=20)  # for a member to come back, since a whole backup is the better one
REREAD = timedelta(seconds=30)
RETRY = timedelta(seconds=5)


@dataclass(frozen=True)
class Verdict:
    objection: str | None
    calls: tuple[Call, ...] = ()
    absent: tuple[NodeBackup, ...] = ()


def time_down(snapshot: Snapshot, member: str) -> timedelta:
    return snapshot.view.now - snapshot.down_since.get(member, snapshot.view.now)


def is_out(snapshot: Snapshot, member: str) -> bool:
    """Whether a backup waits no longer for this member, provided that it can do without."""
    return member in snapshot.idle or time_down(snapshot, member) >= GRACE


def judge(snapshot: Snapshot, absent: Collection[str], since: datetime | None = None) -> Verdict:
    """The verdict rests on a recent reading of the ring, which began no earlier than `since`."""
    record, contact, now = snapshot.view.record, snapshot.new_contact, snapshot.view.now
    assert record is not None
    fact = _described(snapshot, absent)
    if not snapshot.up:
        return Verdict(f"{fact}.")
    if contact is None:
        return Verdict(
            f"{fact}, and the others have sidecars of release 0.1.0, which need every member "
            "until their next restart."
        )
    last = snapshot.outcomes.get(TOPOLOGY)
    oldest = max(now - 3 * REREAD, since or now - 3 * REREAD)
    ring = last.result if last and last.began and last.began >= oldest else None
    order = SidecarRequest(verb=Action.TOPOLOGY, id=now.isoformat(), storage=snapshot.location)
    pause = REREAD if ring else RETRY if last and last.error else timedelta()
    calls = snapshot.attempt(Call(TOPOLOGY, contact, order), pause)
    if ring is None:
        error = f": {last.error}" if last and last.error else ""
        others = f"the members other than {listed(sorted(absent))}"
        return Verdict(f"Checking that {others} hold every row{error}.", calls)
    names = {member.host_id: name for name, member in record.local_members.items()}
    # A backup holds no member that others manage, so their replicas do not count.
    ours = [each for each in ring.parts if each.host_id not in record.foreign_members]
    if sorted(each.host_id or "" for each in ours) != sorted(names):
        return Verdict(f"{fact}, and {contact} sees other members than the record has.", calls)
    parts = [each.copy_with(name=names[each.host_id or ""]) for each in ours]
    holders = record.local_members.keys() - set(absent)
    if gap := coverage.gap(parts, _filled(record, ring), holders):
        return Verdict(f"{fact}, and {gap}.", calls)
    return Verdict(None, calls, tuple(each for each in parts if each.name in absent))


def repairs_pending(record: RingRecord) -> list[MaintenanceJob]:
    """The repairs that fill the replicas which a rise in replication or a removal added."""
    return [
        each
        for each in record.maintenance
        if each.required and each.action == TaskType.REPAIR
        if each.keyspaces or each.follows_removal
    ]


def _filled(record: RingRecord, ring: Result) -> dict[str, coverage.Replication]:
    """Replication without the replicas that are still empty."""
    keyspaces: dict[str, coverage.Replication] = dict(ring.replication)
    for job in repairs_pending(record):
        if job.follows_removal:  # which replica of a range is the new one can no longer be told
            return {name: {} for name in keyspaces}
        for name in keyspaces.keys() & set(job.keyspaces):
            keyspaces[name] = _before(keyspaces[name], job.replicas_before)
    return keyspaces


def _before(now: coverage.Replication, before: dict[str, int] | None) -> coverage.Replication:
    """The system keyspaces rise by one replica at a time, and their repairs name no factors."""
    factors = {
        key: min(int(value), before.get(key, 0)) if before is not None else max(int(value) - 1, 0)
        for key, value in now.items()
        if value.isdecimal()
    }
    if not any(factors.values()):  # no replica is known to be filled, so nothing can be worked out
        return {}
    return {**now, **{key: str(factor) for key, factor in factors.items()}}


def _described(snapshot: Snapshot, absent: Collection[str]) -> str:
    idle = sorted({snapshot.idle[each] for each in absent if each in snapshot.idle})
    down = sorted(each for each in absent if each not in snapshot.idle)
    facts = [f"{each_of(idle, 'Datacenter')} does not serve"] if idle else []
    if down:
        facts.append(f"{listed(down)} {'are' if down[1:] else 'is'} not up")
    return ", ".join(facts)
