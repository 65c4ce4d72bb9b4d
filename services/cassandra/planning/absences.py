"""Members that are down while the others take writes, and on what terms they come back.

Within the hint window, hints make good what a member missed. After it, the member starts with its
CQL port closed and is repaired first. After gc_grace_seconds its peers may have purged deletions
that it never saw, and the rows would spread from it again, so it does not start.
"""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta

from services.cassandra.config.live_settings import HINT_WINDOW
from services.cassandra.config.quantities import Quantity
from services.cassandra.model import pods
from services.cassandra.model.commands import StartCql, StartJob
from services.cassandra.model.replication import DISPOSABLE
from services.cassandra.model.ring import Keyspace, WorkType
from services.cassandra.planning import diagnosis, journal
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Stall, Wait
from shared.api.objects import Obj, name_of
from shared.api.operations import RemoveNode, Replace, Restart
from shared.api.phrases import listed
from shared.api.placement import BY_DATACENTER
from shared.api.record import Absence, AbsenceStage, MaintenanceJob, Phase, RingRecord
from shared.api.task import TaskType
from shared.workloads.pods import is_ready

DEFAULT_HINT_WINDOW = timedelta(hours=3)
BRIEF = timedelta(minutes=1)  # an absence is not written down before it has lasted this long
STOPPING = timedelta(minutes=15)  # how far apart the members of a ring that is stopped may go
_CAUSE = "an absence of more than the hint window"


def updated_record(state: ClusterState) -> RingRecord:
    record = state.record
    if record.phase is not Phase.RUNNING or record.replaces_data:
        return record.copy_with(absences={})
    if (waived := _waived(state)) != record:
        return waived
    absences, closed, serving = {}, [], []
    for pod, member in record.local_members.items():
        known = record.absences.get(member.host_id)
        if pod in state.ring.up:
            serving += [pod] if known and _has_missed_writes(state, pod, known) else []
        elif absence := _next(state, pod, known) if known else _first(state, pod):
            absences[member.host_id] = absence
            has_begun = known is not None and known.stage is AbsenceStage.REPAIRING
            closed += [pod] if absence.stage is AbsenceStage.REPAIRING and not has_begun else []
    record = _with_repair(state, record.copy_with(absences=absences), closed, catches_up=True)
    return _with_repair(state, record, [*serving, *_half_repaired(state)], catches_up=False)


def pods_at(state: ClusterState, *stages: AbsenceStage) -> list[str]:
    members, absences = state.record.members.root, state.record.absences.items()
    return sorted(
        members[host].pod for host, a in absences if a.stage in stages and host in members
    )


def has_returned(state: ClusterState, pod: str) -> bool:
    """It is back among its peers, whether or not it serves clients."""
    view = state.ring.trusted_views.get(pod)
    return view is not None and view.setup_completed and pod not in state.ring.cut_off


def openings(state: ClusterState) -> Iterator[StartJob]:
    for pod in pods_at(state, AbsenceStage.REPAIRED):
        view = state.ring.trusted_views.get(pod)
        if view and view.setup_completed and not view.serving_cql:
            yield from state.attempt(f"start-cql-{pod}", StartCql(pod))


def lack_of_a_source(state: ClusterState, job: MaintenanceJob) -> Wait | None:
    """The repair leaves out replicas that are down, so it needs one that has kept serving."""
    if state.up or any(map(state.ring.is_alive, state.record.foreign_members)):
        return None
    return Wait(
        Stall.DATACENTER_STOPPED if state.stopped_datacenter else Stall.OPERATION_FAILING,
        f"{listed(job.pods)} missed writes, and no member that has them is up. Start those "
        "members, or set unlockNextOperation to serve without these writes until then.",
    )


def hint_window(state: ClusterState, pod: str) -> timedelta:
    stated = Quantity.parse(state.rack_of(pod).intent.cassandra_yaml.get(HINT_WINDOW))
    count = stated.counted_in("ms") if stated else None
    return DEFAULT_HINT_WINDOW if count is None else timedelta(milliseconds=min(int(count), 2**31))


def least_grace(keyspaces: Mapping[str, Keyspace], window: timedelta) -> int | None:
    """Returns the shortest gc_grace_seconds that a table with a second replica relies on."""
    graces = (
        grace
        for name, each in keyspaces.items()
        if sum(each.replicas.values()) > 1 and name not in DISPOSABLE
        for grace in each.tables.values()
    )
    return min((each for each in graces if each > window.total_seconds()), default=None)


def _half_repaired(state: ClusterState) -> list[str]:
    """Their repair leaves out a member that is down, which may alone have what they missed."""
    repairing = pods_at(state, AbsenceStage.REPAIRING)
    if not repairing or not state.ring.trusted_views:
        return []
    # One that is to be repaired itself hands its writes over then.
    due = {*repairing, *pods_at(state, AbsenceStage.UNHINTED, AbsenceStage.EXPIRED)}
    return repairing if any(_is_away(state, pod) for pod in set(state.down) - due) else []


def _takes_writes(state: ClusterState) -> bool:
    """Foreign members do so unseen, even while all of ours are down."""
    return bool(state.up or state.record.foreign_members)


def _first(state: ClusterState, name: str) -> Absence | None:
    if not _takes_writes(state) or not _is_away(state, name):
        return None
    pod = state.pod(name)
    if pod is None:
        is_expected = isinstance(state.operation_on(name), Restart | Replace | RemoveNode)
        return None if is_expected else Absence(since=state.now)
    changed = pods.readiness_changed(pod)
    if state.now - changed <= min(BRIEF, hint_window(state, name)):
        return None
    # A ready pod is cut off from its peers, and says nothing of how long that has been so.
    if is_ready(pod):
        return Absence(since=state.now)
    return Absence(
        since=changed if state.record.foreign_members else max(changed, _serving_since(state))
    )


def _next(state: ClusterState, pod: str, known: Absence) -> Absence | None:
    stage, length = known.stage, state.now - known.since
    if not state.ring.trusted_views and not state.record.foreign_members:
        is_idle = all(map(state.ring.runs_no_jvm, state.record.local_members))
        stopped_together = is_idle and stage is AbsenceStage.HINTED and length <= STOPPING
        return None if stopped_together else known
    if not _is_away(state, pod):
        if stage is AbsenceStage.UNHINTED and has_returned(state, pod):
            return known.copy_with(stage=AbsenceStage.REPAIRING)
        if stage is AbsenceStage.REPAIRING and _may_open(state, pod):
            return Absence(since=state.now, stage=AbsenceStage.REPAIRED)
        return known
    if (
        not _takes_writes(state)
        or length <= hint_window(state, pod)
        or stage is AbsenceStage.EXPIRED
    ):
        return known
    # One that has a table already was let in again regardless.
    if not known.table and (table := _purged_table(state, pod, length)):
        return known.copy_with(stage=AbsenceStage.EXPIRED, table=table)
    return known.copy_with(stage=AbsenceStage.UNHINTED)


def _is_away(state: ClusterState, pod: str) -> bool:
    ring = state.ring
    return pod in ring.cut_off or not ring.is_alive(state.record.local_members[pod].host_id)


def _serving_since(state: ClusterState) -> datetime:
    return min(pods.readiness_changed(state.snapshot.pods[pod]) for pod in state.up)


def _has_missed_writes(state: ClusterState, pod: str, known: Absence) -> bool:
    """For one that serves already: it came back in time for its gate, or has an older gate."""
    if known.stage is not AbsenceStage.HINTED:
        return known.stage in (AbsenceStage.UNHINTED, AbsenceStage.EXPIRED)
    ready = pods.readiness_changed(state.snapshot.pods[pod])
    return (ready if ready > known.since else state.now) - known.since > hint_window(state, pod)


def _may_open(state: ClusterState, pod: str) -> bool:
    """A coordinator reads from its datacenter, so those that return together open together."""
    if state.record.upgrade:  # no repair runs before the roll has ended, which needs this member
        return True
    jobs = (job for job in state.record.maintenance if job.catches_up)
    unrepaired = {each for job in jobs for each in job.pods}
    unrepaired.update(pods_at(state, AbsenceStage.UNHINTED))
    return not any(
        (found := state.pod(name)) and (has_returned(state, name) or _is_coming(state, found))
        for name in unrepaired.intersection(state.members_in(state.rack_of(pod).datacenter))
    )


def _is_coming(state: ClusterState, pod: Obj) -> bool:
    if name_of(pod) in state.snapshot.lost_hosts or name_of(pod) in state.record.fenced:
        return False
    return diagnosis.is_starting(state, pod) or not diagnosis.is_broken(state, pod)


def _purged_table(state: ClusterState, pod: str, length: timedelta) -> str | None:
    """A table whose grace is within the hint window does not rely on it, and is left out."""
    datacenter, window = state.rack_of(pod).datacenter, hint_window(state, pod).total_seconds()
    serving = {state.rack_of(each).datacenter for each in state.up}
    serving |= state.record.foreign_datacenters
    graces = []
    for name, keyspace in (state.snapshot.cql.keyspaces or {}).items():
        replicas = keyspace.replicas
        is_shared = keyspace.strategy != BY_DATACENTER or (
            replicas.get(datacenter) and any(map(replicas.get, serving))
        )
        if is_shared and sum(replicas.values()) > 1 and name not in DISPOSABLE:
            graces += [(grace, f"{name}.{table}") for table, grace in keyspace.tables.items()]
    passed = (each for each in graces if window < each[0] < length.total_seconds())
    return min(passed, default=(0, None))[1]


def _waived(state: ClusterState) -> RingRecord:
    """A restart task with acceptDataLoss lets an expired member start; an unlock lets one serve."""
    record = state.record
    for job in record.maintenance:
        if job.catches_up and record.unlocked and (job.error or not state.up):
            return journal.with_job(
                record.copy_with(unlocked_at=None), job.copy_with(catches_up=False)
            )
        if job.action != TaskType.RESTART or not job.accept_data_loss:
            continue
        if expired := set(job.pods).intersection(pods_at(state, AbsenceStage.EXPIRED)):
            hosts = (record.local_members[pod].host_id for pod in expired)
            let_in = {h: record.absences[h].copy_with(stage=AbsenceStage.UNHINTED) for h in hosts}
            record = record.copy_with(absences=record.absences | let_in)
            return journal.mark_done(record, job.id, expired, state.now)
    return record


def _with_repair(
    state: ClusterState, record: RingRecord, members: list[str], *, catches_up: bool
) -> RingRecord:
    alike = (j for j in record.maintenance if (j.cause, j.catches_up) == (_CAUSE, catches_up))
    if job := next(alike, None):
        added = [pod for pod in members if pod not in job.pods]
        grown = job.copy_with(pods=(*job.pods, *added), total=job.total + len(added))
        if catches_up and job.repaired and job.repaired.pod in members:
            grown = grown.copy_with(repaired=None)  # it has been away again since it began
        return journal.with_job(record, grown)
    job = MaintenanceJob(
        action=WorkType.REPAIR,
        cause=_CAUSE,
        since=state.now,
        pods=tuple(members),
        required=True,
        catches_up=catches_up,
    )
    return journal.add_job(record, job)
