"""The queue of RingBackups: one is made or erased at a time, since they share files in storage."""

from collections.abc import Iterator
from datetime import timedelta

from services.medusa.planning import absences, entries, erasing, running
from services.medusa.planning.absences import Verdict
from services.medusa.planning.entries import Step, Store, say
from services.medusa.snapshot import Snapshot
from shared.api import backup_record, kinds
from shared.api.backup_record import BackupEntry, Erasure
from shared.api.backups import RingBackupStatus
from shared.api.node import pod_format
from shared.api.objects import Obj, name_of
from shared.api.operations import OperationType
from shared.api.record import RingRecord
from shared.api.report import Report
from shared.api.requests import NO_ENTRY, has_ended, receipt_id
from shared.api.steps import Confirm, Delete, Ownership, Patch
from shared.api.task import TaskPhase

BETWEEN_JOINS = timedelta(seconds=30)
# These take members down and move no range, so one that lasts leaves members that are down.
_DOWNING = (OperationType.RESTART, OperationType.STOP, OperationType.REPLACE)
_RESIZING = (OperationType.JOIN, OperationType.DECOMMISSION)


def steps(snapshot: Snapshot, verdict: Verdict) -> Iterator[Step]:
    """`verdict` is that of `can_begin`."""
    for entry in snapshot.entries.values():
        if decision := erasing.decide(snapshot, entry):
            yield from decision
        elif entry.running and entry.erasure:
            yield from erasing.stop(snapshot, entry)
        elif entry.running:
            yield from running.go_on(snapshot, snapshot.resources[entry.id], entry)
    yield from statuses(snapshot)
    busy = snapshot.running_backup
    if not busy and waiting(snapshot):
        yield from verdict.calls
    for backup, known in waiting(snapshot):
        if wait := _turn(snapshot, backup, busy) or verdict.objection:
            yield from say(backup, RingBackupStatus(phase=TaskPhase.PENDING, message=wait))
        else:
            yield from _begin(snapshot, backup, known)
            busy = name_of(backup)
    for backup, known in snapshot.backups:
        if known is None:
            yield from _unrecorded(snapshot, backup)
        elif receipt_id(backup) != known.id:
            yield Patch(kinds.RING_BACKUP, backup, known.receipt_patch(), Ownership.FOREIGN)
    # A backup that can start goes first, so that a discard that keeps failing blocks none.
    yield from erasing.steps(snapshot, busy=busy is not None)
    yield from entries.make_room(snapshot)


def statuses(snapshot: Snapshot) -> Iterator[Step]:
    """The status of each backup that has ended."""
    for backup, entry in snapshot.backups:
        if entry is None or not entry.finished or entry.erasure:
            continue
        if not backup["spec"].get("discard"):
            yield from say(backup, entry.shown)
        elif entry.name in snapshot.in_use:
            yield from say(backup, erasing.undiscarded(entry, "A restore needs it."))


def waiting(snapshot: Snapshot) -> list[tuple[Obj, BackupEntry | None]]:
    """The RingBackups that are yet to begin, or to begin again."""
    return [
        (backup, entry)
        for backup, entry in snapshot.backups
        if not backup["spec"].get("discard")
        if (
            entry.status.phase is TaskPhase.PENDING and not entry.erasure
            if entry
            else _is_new(backup)
        )
    ]


def can_begin(snapshot: Snapshot, problem: Report | None) -> Verdict:
    """Whether a backup could begin if it were its turn. `problem` is why Medusa cannot work."""
    record = snapshot.view.record
    if snapshot.view.paused:
        return Verdict("The cluster's spec.paused is true.")
    if record and (change := _change_under_way(snapshot, record)):
        return Verdict(change)
    if problem or record is None:
        return Verdict(problem.message if problem else "Waiting for the ring.")
    if entries.size_of(snapshot.entries.values()) > entries.ROOM:
        return Verdict(
            f"The record of backups is full, at {len(snapshot.entries)}. Discard some, or delete "
            "their RingBackups."
        )
    absent = [name for name in snapshot.members if name not in snapshot.up]
    # With a member down this work cannot end, and then only the filled replicas count.
    is_filling = snapshot.idle or any(job.required for job in record.maintenance)
    if record.upgrade or (is_filling and len(snapshot.able) == len(snapshot.members)):
        return Verdict("Waiting for the ring to finish an upgrade, a repair or a rebuild.")
    if not absent:
        return Verdict(None)
    verdict = absences.judge(snapshot, absent)
    if expected := [name for name in absent if not absences.is_out(snapshot, name)]:
        return Verdict(f"Waiting a moment for {expected[0]}, which is not up.", verdict.calls)
    return verdict


def _change_under_way(snapshot: Snapshot, record: RingRecord) -> str | None:
    now = snapshot.view.now
    for operation in record.member_operations:
        lasts = operation.type in _DOWNING and now - operation.since >= absences.GRACE
        if operation.type is not OperationType.MAINTAIN and not lasts:
            return f"Waiting for the ring's {operation.type} to end."
    wanted = sum(each.total for each in snapshot.view.spec.cassandra.datacenters)
    resized = (each.finished for each in record.history if each.type in _RESIZING)
    if wanted != len(record.local_members) and any(now - each < BETWEEN_JOINS for each in resized):
        return "Waiting for the ring to reach its size."
    return None


def _turn(snapshot: Snapshot, backup: Obj, busy: str | None) -> str | None:
    if busy:
        return f"Waiting for RingBackup {busy}."
    if erasing.is_under_way(snapshot):
        return "Waiting for another backup to be discarded."
    if any(each.erasure and each.name == name_of(backup) for each in snapshot.entries.values()):
        return "Waiting for an earlier backup of this name to be erased."
    return None


def _begin(snapshot: Snapshot, backup: Obj, earlier: BackupEntry | None) -> Iterator[Step]:
    record, location = snapshot.view.record, snapshot.location
    assert record is not None
    status = RingBackupStatus(
        phase=TaskPhase.RUNNING, started=snapshot.view.now, location=location.url
    )
    entry = (earlier or _new_entry(snapshot, backup, status)).copy_with(
        location=location,
        lineage=snapshot.lineage,
        ring=entries.ring_of(record),
        shape=entries.shape_of(record),
        restores=record.restores,
        unfilled=bool(absences.repairs_pending(record)),
        status=status,
    )
    if _would_spoil_a_namesake(snapshot, entry):
        message = f"The storage already holds another backup named {entry.name}."
        entry = entries.failed(entry, snapshot.view.now, message)
    yield from (Confirm(kinds.RING_BACKUP, backup), Store(entry))


def _would_spoil_a_namesake(snapshot: Snapshot, new: BackupEntry) -> bool:
    """A sidecar of format 1 that has no part in the earlier backup would add one to it."""
    return any(pod_format(pod) == 1 for pod in snapshot.able.values()) and any(
        (each.name, each.location) == (new.name, new.location) and each.succeeded and not each.lost
        for each in snapshot.entries.values()
    )


def _unrecorded(snapshot: Snapshot, backup: Obj) -> Iterator[Step]:
    spec = backup["spec"]
    if spec.get("existing") and receipt_id(backup) is None:
        status = RingBackupStatus(phase=TaskPhase.SUCCEEDED, location=snapshot.location.url)
        entry = _new_entry(snapshot, backup, status).copy_with(
            erasure=Erasure.DISCARDED, by_name=True
        )
        yield from (Confirm(kinds.RING_BACKUP, backup), Store(entry))
    elif _is_new(backup) and spec.get("discard"):  # nothing of it is in storage
        yield Delete(kinds.RING_BACKUP, backup, Ownership.FOREIGN)
    elif not _is_new(backup) and not has_ended(backup):
        yield from say(backup, unknown())


def unknown() -> RingBackupStatus:
    message = f"{NO_ENTRY} A backup of this name in storage can still be listed and restored."
    return RingBackupStatus(phase=TaskPhase.FAILED, message=message)


def _is_new(backup: Obj) -> bool:
    return receipt_id(backup) is None and not has_ended(backup)


def _new_entry(snapshot: Snapshot, backup: Obj, status: RingBackupStatus) -> BackupEntry:
    asked = backup_record.fingerprint(backup)
    return BackupEntry.of(backup, asked, location=snapshot.location, status=status)
