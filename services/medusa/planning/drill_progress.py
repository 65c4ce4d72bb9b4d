"""How far a drill has come, and whether it can still pass."""

from datetime import datetime, timedelta

from services.medusa.planning import drill_ring
from services.medusa.snapshot import Snapshot
from shared.api.conditions import holding, read_status
from shared.api.drills import DRILL_OF, Proof, Run, Stage
from shared.api.medusa import BANDWIDTH, Drill
from shared.api.objects import Obj, controller_of, generation_of, is_deleting, labels_of, uid_of
from shared.api.phrases import clock
from shared.api.record import Phase, RingRecord

# For a ring that is stalled, since a machine may be on its way, and for a read that keeps failing.
PATIENCE = timedelta(minutes=15)
STANDSTILL = timedelta(hours=1)  # for a ring that says nothing of the kind, and gets no further
# After this service has started or a pause has ended, the ring gets time to show its progress.
SETTLING = timedelta(minutes=5)
CHECKPOINT = timedelta(minutes=1)
_SLOWEST = 1 << 20  # bytes a second at which a download or a repair is still waited for
# A status has no field for the sidecar's verdict, so it is known by its words, which tests hold
# the sidecar to. Were they missed, the drill would still fail, after PATIENCE.
DAMAGED = " is damaged: "


class Failed(Exception):
    """The drill cannot pass. The message is its cause, in whole sentences."""


def own_ring(snapshot: Snapshot, run: Run) -> Obj | None:
    """The only K8ssandra that a drill ever reads or deletes.

    The record and the ring must each name the other, so neither's editor alone can doom a cluster.
    """
    ring = snapshot.drill.ring
    is_marked = ring and labels_of(ring).get(DRILL_OF) == snapshot.view.cluster
    return ring if ring and is_marked and uid_of(ring) == run.ring_uid else None


def with_ring_uid(snapshot: Snapshot, run: Run) -> Run:
    """Takes note of a new ring, if it has the run's random name and is just as it was asked for."""
    ring = snapshot.drill.ring
    if run.ring_uid or ring is None:
        return run
    is_child = (controller_of(ring) or {}).get("uid") == uid_of(snapshot.view.owner)
    asked = ring.get("spec", {}).get("cassandra", {}).get("restoreFrom")
    is_as_made = generation_of(ring) == 1 and asked == drill_ring.origin(run).wire()
    return run.copy_with(ring_uid=uid_of(ring)) if is_child and is_as_made else run


def advance(snapshot: Snapshot, run: Run, drill: Drill) -> Run | Proof:
    """Raises Failed."""
    ring = own_ring(snapshot, run)
    if run.ring_uid is None and snapshot.drill.ring is None:
        return _await_creation(snapshot, run, drill)
    if ring is None or is_deleting(ring):
        raise Failed(f"K8ssandra {run.ring} was deleted, or is not the drill's own.")
    if generation_of(ring) != 1:
        raise Failed(f"K8ssandra {run.ring} was edited, so it proves nothing.")
    record = snapshot.drill.record
    if record and (record.restores > 1 or (record.phase is Phase.RUNNING and not record.restores)):
        raise Failed(f"K8ssandra {run.ring} does not hold that backup's rows.")
    if run.stage is Stage.READING:
        return _read(snapshot, run)
    return _restore(snapshot, run, ring)


def _await_creation(snapshot: Snapshot, run: Run, drill: Drill) -> Run:
    try:
        drill_ring.manifest(snapshot, run, drill)
    except (AttributeError, TypeError):  # the API server lets a podTemplate hold anything
        raise Failed("A podTemplate is malformed; `ringkeeper validate` says where.") from None
    if refusal := snapshot.drill.refusals.get(run.ring):
        raise Failed(f"Its ring cannot be created: {refusal.rstrip('.')}.")
    if _has_lasted(snapshot, run.advanced, PATIENCE):
        raise Failed("Its ring could not be created; the medusa service's log says why.")
    return run


def _restore(snapshot: Snapshot, run: Run, ring: Obj) -> Run:
    now, record, status = snapshot.view.now, snapshot.drill.record, read_status(ring)
    if record and record.phase is Phase.RUNNING:
        return run.copy_with(stage=Stage.READING, restored=now, advanced=now)
    # A restore that is called off begins again, and must run out of time all the same.
    if record and (milestone := _milestone(record)) not in run.milestones:
        return run.copy_with(milestones=(*run.milestones, milestone), advanced=now)
    cassandra, stalled = status.components.get("cassandra"), holding(status, "Stalled")
    says = f"{cassandra.reason}: {cassandra.message}" if cassandra else "It has no status."
    if stalled and cassandra and cassandra.reason == stalled.reason:
        is_damaged = cassandra.reason == "BackupUnusable" and DAMAGED in cassandra.message
        if is_damaged or _has_lasted(snapshot, stalled.last_transition_time, PATIENCE):
            # The rest tells the owner of an ordinary cluster to edit its restoreFrom.
            raise Failed(f"Its ring stalled with {says.partition(' It is tried again;')[0]}")
    if _has_lasted(snapshot, run.advanced, _allowance(snapshot, run)):
        raise Failed(f"Its ring has got no further since {clock(run.advanced)}. {says}")
    return run


def _read(snapshot: Snapshot, run: Run) -> Run | Proof:
    now, reading = snapshot.view.now, snapshot.drill.reading
    if reading is None or reading.ring_uid != run.ring_uid:
        return run
    if reading.finished and snapshot.drill.record and not snapshot.drill.record.restoring:
        restored = run.restored or now
        return Proof(
            drill=run.drill,
            backup=run.backup,
            finished=reading.finished.replace(microsecond=0),
            restore_seconds=round((restored - run.started).total_seconds()),
            read_seconds=round((reading.finished - restored).total_seconds()),
            tables=reading.position.tables,
            rows=reading.position.rows,
        )
    if _has_lasted(snapshot, reading.advanced, PATIENCE):
        what = ".".join(filter(None, reading.position.table)) or "The schema"
        cause = reading.error or f"the record of K8ssandra {run.ring} no longer shows it restored"
        raise Failed(f"{what} cannot be read: {cause.rstrip('.')}.")
    if reading.position != run.position and now - run.advanced >= CHECKPOINT:
        return run.copy_with(position=reading.position, advanced=now)
    return run


def _milestone(record: RingRecord) -> str:
    restore = record.restoring.restore if record.restoring else None
    stage = f" {restore.stage} {len(restore.repaired)}" if restore else ""
    if tables := record.restoring_tables:
        stage = f" {tables.stage} {len(tables.compacted)}"
    return f"{record.phase} {len(record.local_members)} {record.restores}{stage}"


def _allowance(snapshot: Snapshot, run: Run) -> timedelta:
    """A restore's stages show no progress, but a transfer that stands still stalls the ring."""
    record = snapshot.drill.record
    if not (record and (record.restoring or record.restoring_tables)):
        return STANDSTILL
    limit = snapshot.view.spec.medusa.bytes_per_second or BANDWIDTH
    seconds = run.size_bytes / min(limit / 2, _SLOWEST)
    return STANDSTILL + timedelta(seconds=min(seconds, timedelta(days=365).total_seconds()))


def _has_lasted(snapshot: Snapshot, since: datetime, limit: timedelta) -> bool:
    now, watched_since = snapshot.view.now, snapshot.drill.watched_since
    return now - since > limit and watched_since is not None and now - watched_since > SETTLING
