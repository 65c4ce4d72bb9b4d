"""Drills: on a schedule, the newest backup is restored into a throwaway ring, read, and removed.

One runs at a time. Each pass either changes the record or acts on what the record already says, so
a crash at any step loses nothing. The ring's volumes go as those of any K8ssandra that is deleted
under `deletionPolicy: Delete`.
"""

from collections.abc import Iterator
from datetime import timedelta

from services.medusa.planning import backups, drill_progress, drill_ring, entries, listing
from services.medusa.planning.drill_progress import Failed, own_ring
from services.medusa.snapshot import ReadRing, Snapshot
from shared.api import drills, kinds, names
from shared.api.backup_record import BackupEntry
from shared.api.conditions import read_status
from shared.api.drills import DrillRecord, Failure, Proof, Run, Served, Stage
from shared.api.medusa import Drill
from shared.api.objects import is_deleting, name_of
from shared.api.phrases import clock, each_of, shortened
from shared.api.record import Phase
from shared.api.report import Concern, Report
from shared.api.steps import Confirm, ConfirmAbsent, Create, Delete, KubeStep, Ownership, Patch
from shared.workloads import build, reports
from shared.workloads.build import Child

FIRST_BACKUP = timedelta(minutes=2)  # for a schedule with the same times to begin one
_LONGEST_RING_NAME = 36  # so that the names of its children stay readable
_LONGEST_CAUSE = 700


def problem(snapshot: Snapshot) -> Report | None:
    for drill in snapshot.view.spec.medusa.drills:
        if fault := drill.fault(snapshot.view.now):
            return reports.stalled("InvalidSchedule", f"medusa.drills[{drill.name}].{fault}.")
    return None


def backups_in_use(snapshot: Snapshot) -> frozenset[str]:
    run = snapshot.drills.run
    return frozenset([run.backup] if run and run.stage is not Stage.REMOVING else ())


def children(snapshot: Snapshot) -> list[Child]:
    """The record as it is. `steps` changes it, after the proofs that a change rests on."""
    stored = snapshot.drill_record
    if stored is None or _is_unused(snapshot):
        return []
    return [build.config_map(snapshot.view, name_of(stored), stored.get("data") or {})]


def steps(snapshot: Snapshot) -> list[KubeStep | ReadRing]:
    if _is_unused(snapshot):
        return []
    view, stored, record = snapshot.view, snapshot.drill_record, snapshot.drills
    wanted = _following(snapshot, _as_scheduled(snapshot, record))
    if wanted == record:
        acts = _acts(snapshot, record.run) if record.run else []
        return [Confirm(kinds.CONFIG_MAP, stored), *acts] if stored and acts else []
    data = {drills.DATA_KEY: wanted.encode()}
    if stored is None:
        made = build.config_map(view, drills.record_name(view.cluster), data)
        return [Create(kinds.CONFIG_MAP, made.obj)]
    proofs = []
    if record.run and (wanted.run is None or wanted.run.stage is Stage.REMOVING):
        proofs.append(_ring_as_seen(snapshot, record.run))
    return [*proofs, Patch(kinds.CONFIG_MAP, stored, {"data": data})]


def withdrawal(snapshot: Snapshot) -> list[KubeStep]:
    """Comes before the record goes with Medusa. A deleted cluster's ring goes with its owner."""
    run = snapshot.drills.run
    if run is None or snapshot.view.paused or is_deleting(snapshot.view.owner):
        return []
    run = drill_progress.with_ring_uid(snapshot, run)
    return _removal(snapshot, run) or [_ring_as_seen(snapshot, run)]


def news(snapshot: Snapshot) -> str:
    """What the component's message says of drills."""
    record, said = snapshot.drills, []
    if record.proof or snapshot.view.spec.medusa.drills:
        said.append(drills.last_proved(record.proof))
    if run := record.run:
        doing = {
            Stage.RESTORING: f"restoring backup {run.backup} into",
            Stage.READING: f"reading backup {run.backup}, {run.position.rows:,} rows so far, in",
            Stage.REMOVING: "removing",
        }[run.stage]
        said.append(
            f"Drill {run.drill}, begun at {clock(run.started)}, is {doing} K8ssandra {run.ring}."
        )
    return " ".join(said)


def degradations(snapshot: Snapshot) -> Iterator[Concern]:
    run, failure = snapshot.drills.run, snapshot.drills.failure
    if failure:
        message = f"Drill {failure.drill} failed at {clock(failure.finished)}. {failure.cause}"
        yield Concern(reason="DrillFailed", message=message)
    is_late = run and snapshot.view.now - run.advanced > drill_progress.PATIENCE
    if run and is_late and run.stage is Stage.REMOVING and (ring := own_ring(snapshot, run)):
        cassandra = read_status(ring).components.get("cassandra")
        yield Concern(
            reason="DrillNotRemoved",
            message=f"K8ssandra {run.ring} of drill {run.drill} is still there, and no other drill "
            f"begins until it has gone. {cassandra.message if cassandra else ''}".rstrip(),
        )


def warnings(snapshot: Snapshot) -> Iterator[Concern]:
    run = snapshot.drills.run
    if strays := [name for name in snapshot.drill.marked if not run or name != run.ring]:
        yield Concern(
            reason="DrillRingLeft",
            message=f"{each_of(strays, 'K8ssandra')} is labelled as a drill's, but no record says "
            "so, and it is left alone. Delete it, or remove its label and its owner reference.",
        )


def _is_unused(snapshot: Snapshot) -> bool:
    record = snapshot.drills
    return not (snapshot.view.spec.medusa.drills or record.run or record.proof)


def _as_scheduled(snapshot: Snapshot, record: DrillRecord) -> DrillRecord:
    """A drill that is new, or has new times, owes nothing for the past."""
    served, now = {}, snapshot.view.now
    for drill in snapshot.view.spec.medusa.drills:
        fresh = Served(cron=drill.cron, time_zone=drill.time_zone, until=now)
        known = record.served.get(drill.name)
        served[drill.name] = known if known and known.copy_with(until=now) == fresh else fresh
    failure = record.failure if record.failure and record.failure.drill in served else None
    return record.copy_with(served=served, failure=failure)


def _following(snapshot: Snapshot, record: DrillRecord) -> DrillRecord:
    if record.run is None:
        return _begin(snapshot, record)
    run, now = drill_progress.with_ring_uid(snapshot, record.run), snapshot.view.now
    if run != record.run:
        return record.copy_with(run=run)
    if run.stage is Stage.REMOVING:
        if own_ring(snapshot, run):
            return record
        return _served(snapshot, record, run.drill).copy_with(run=None)
    ended = record.copy_with(run=run.copy_with(stage=Stage.REMOVING, advanced=now))
    if (drill := _drill(snapshot, run)) is None:
        return ended
    try:
        result = drill_progress.advance(snapshot, run, drill)
    except Failed as failed:
        cause = shortened(f"Backup {run.backup} is not proved. {failed}", _LONGEST_CAUSE)
        return ended.copy_with(failure=Failure(drill=run.drill, finished=now, cause=cause))
    if isinstance(result, Proof):
        return ended.copy_with(proof=result, failure=None)
    return record.copy_with(run=result)


def _begin(snapshot: Snapshot, record: DrillRecord) -> DrillRecord:
    view, now = snapshot.view, snapshot.view.now
    due = [
        (turn, drill.name)
        for drill in view.spec.medusa.drills
        if not drill.fault(now) and (turn := drill.turn(record.served[drill.name].until))
        if turn <= now
    ]
    if not due or view.record is None or view.record.phase is not Phase.RUNNING:
        return record
    turn, name = min(due)
    if strays := snapshot.drill.marked:  # or whatever left one would leave another at each turn
        cause = f"{each_of(strays, 'K8ssandra')} is left from an earlier drill. Delete it."
        return _not_begun(snapshot, record, name, cause)
    if (backup := _newest_backup(snapshot)) is None:
        if snapshot.running_backup or now - turn < FIRST_BACKUP:
            return record
        cause = "The storage holds no whole backup of this ring."
        if backups.waiting(snapshot):
            cause += " A RingBackup is waiting to begin."
        return _not_begun(snapshot, record, name, cause)
    # Nobody can take a random name ahead of it, and no earlier ring's volumes fit it.
    nonce = view.fresh_password("drill")[:8]
    run = Run(
        drill=name,
        backup=backup.name,
        location=backup.location,
        shape=backup.shape or entries.shape_of(view.record),
        size_bytes=backup.status.size_bytes or 0,
        started=now,
        advanced=now,
        ring=names.child_name(view.cluster, "drill", nonce, limit=_LONGEST_RING_NAME),
    )
    return record.copy_with(run=run)


def _not_begun(snapshot: Snapshot, record: DrillRecord, name: str, cause: str) -> DrillRecord:
    failure = Failure(drill=name, finished=snapshot.view.now, cause=cause)
    return _served(snapshot, record, name).copy_with(failure=failure)


def _newest_backup(snapshot: Snapshot) -> BackupEntry | None:
    doomed = {name_of(each) for each, _ in snapshot.backups if each["spec"].get("discard")}
    kept = (each for each in listing.good_backups(snapshot) if each.name not in doomed)
    return max(kept, key=entries.finish_time, default=None)


def _served(snapshot: Snapshot, record: DrillRecord, name: str) -> DrillRecord:
    """The turns that came while a drill ran are skipped."""
    served = {
        drill: each.copy_with(until=snapshot.view.now) if drill == name else each
        for drill, each in record.served.items()
    }
    return record.copy_with(served=served)


def _acts(snapshot: Snapshot, run: Run) -> list[KubeStep | ReadRing]:
    if run.stage is Stage.REMOVING:
        return [*_removal(snapshot, run)]
    if run.ring_uid is None and (drill := _drill(snapshot, run)):
        # Unstamped, since the record says whose it is.
        ring = drill_ring.manifest(snapshot, run, drill)
        return [Create(kinds.K8SSANDRA, ring, Ownership.FOREIGN)]
    reading = snapshot.drill.reading
    is_read = reading is not None and reading.ring_uid == run.ring_uid
    return [ReadRing(run)] if run.stage is Stage.READING and not is_read else []


def _removal(snapshot: Snapshot, run: Run) -> list[KubeStep]:
    ring = own_ring(snapshot, run)
    if ring is None or is_deleting(ring):
        return []
    return [Delete(kinds.K8SSANDRA, ring, Ownership.FOREIGN)]


def _ring_as_seen(snapshot: Snapshot, run: Run) -> KubeStep:
    """The cache may lack a ring that was just made, or show one from before an edit."""
    ring = snapshot.drill.ring
    return Confirm(kinds.K8SSANDRA, ring) if ring else ConfirmAbsent(kinds.K8SSANDRA, run.ring)


def _drill(snapshot: Snapshot, run: Run) -> Drill | None:
    return next((each for each in snapshot.view.spec.medusa.drills if each.name == run.drill), None)
