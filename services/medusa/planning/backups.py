"""RingBackups: one is made or discarded at a time, since they share files in storage.

A backup's receipt is written before any member is asked, and each order can be repeated, so after
a crash the same backup goes on. One that cannot go on fails, and makes way for the next.
"""

import hashlib
from collections.abc import Iterator
from datetime import datetime, timedelta

from services.medusa.snapshot import Call, Snapshot, Subject
from shared.api import kinds
from shared.api.backups import BackupReceipt, RingBackupSpec, RingBackupStatus
from shared.api.objects import Obj, condition_of, name_of, uid_of
from shared.api.record import OperationType, RingRecord
from shared.api.report import Report
from shared.api.sidecar import Order, Verb
from shared.api.steps import Confirm, Delete, Hold, KubeStep, Patch, SetStatus
from shared.api.task import TaskPhase
from shared.workloads import pods

Step = KubeStep | Call

TRIES = 3
RETRY = timedelta(seconds=2)
DISCARD_RETRY = timedelta(seconds=30)
PATIENCE = timedelta(minutes=10)  # with a member that is down or silent


def steps(snapshot: Snapshot, problem: Report | None) -> Iterator[Step]:
    """`problem` is why Medusa is not ready."""
    wait = _why_wait(snapshot, problem)
    for backup, receipt in snapshot.backups:
        if receipt is None and _spec(backup).existing:
            yield _sign(backup, _standing_in(snapshot, backup))
        elif receipt is None and _spec(backup).discard:  # nothing of it is in storage
            yield Delete(kinds.RING_BACKUP, backup, Hold.BORROWED)
        elif receipt is None and wait is None:
            yield _sign(backup, _begun(snapshot, backup))
            wait = f"Waiting for RingBackup {name_of(backup)}."
        elif receipt is None:
            yield from _say(backup, RingBackupStatus(phase=TaskPhase.PENDING, message=wait or ""))
        elif not receipt.finished:
            yield from _go_on(snapshot, backup, receipt)
        elif not _spec(backup).discard:
            yield from _say(backup, receipt.status)
    # A backup that can start goes first, so that a discard that keeps failing blocks none.
    begins = _why_wait(snapshot, problem) is None and wait is not None
    yield from _discards(snapshot, busy=begins or _running(snapshot) is not None)


def failed(receipt: BackupReceipt, now: datetime, message: str) -> BackupReceipt:
    status = receipt.status.but(phase=TaskPhase.FAILED, message=message, finished=now)
    return receipt.but(status=status)


def undiscarded(receipt: BackupReceipt, why: str) -> RingBackupStatus:
    return receipt.status.but(message=f"It is yet to be discarded. {why}")


def ring_of(record: RingRecord) -> str:
    """Parts that were made on either side of a change in this would not fit together."""
    hosts = sorted(each.host_id for each in record.members.values())
    return hashlib.sha256(f"{hosts} {record.restores}".encode()).hexdigest()[:16]


def _why_wait(snapshot: Snapshot, problem: Report | None) -> str | None:
    record = snapshot.view.record
    if snapshot.view.paused:
        return "The cluster's spec.paused is true."
    if running := _running(snapshot):
        return f"Waiting for RingBackup {running}."
    if _is_discarding(snapshot):
        return "Waiting for another backup to be discarded."
    if record and record.operation and record.operation.type is not OperationType.MAINTAIN:
        return f"Waiting for the ring's {record.operation.type} to end."
    if problem or record is None:
        return problem.message if problem else "Waiting for the ring."
    if record.upgrade or any(chore.required for chore in record.chores):
        return "Waiting for the ring to finish an upgrade, a repair or a rebuild that it owes."
    if idle := min(snapshot.view.idle, default=None):
        return f"A backup takes every member, and datacenter {idle} does not serve."
    if down := [name for name in snapshot.members if name not in snapshot.able]:
        return f"A backup takes every member, and {down[0]} is not up."
    return None


def _running(snapshot: Snapshot) -> str | None:
    return next((each.name for _, each in snapshot.backups if each and not each.finished), None)


def _is_discarding(snapshot: Snapshot) -> bool:
    outcomes = snapshot.outcomes.items()
    return any(subject.verb is Verb.DELETE and not each.finished for subject, each in outcomes)


def _begun(snapshot: Snapshot, backup: Obj) -> BackupReceipt:
    assert snapshot.view.record is not None
    return BackupReceipt(
        name=name_of(backup),
        id=uid_of(backup),
        location=snapshot.location,
        lineage=snapshot.lineage,
        ring=ring_of(snapshot.view.record),
        status=RingBackupStatus(
            phase=TaskPhase.RUNNING, started=snapshot.view.now, location=snapshot.location.url
        ),
    )


def _standing_in(snapshot: Snapshot, backup: Obj) -> BackupReceipt:
    status = RingBackupStatus(phase=TaskPhase.SUCCEEDED, location=snapshot.location.url)
    return BackupReceipt(
        name=name_of(backup), id=uid_of(backup), location=snapshot.location, ring="", status=status
    )


def _go_on(snapshot: Snapshot, backup: Obj, receipt: BackupReceipt) -> Iterator[Step]:
    record, now = snapshot.view.record, snapshot.view.now
    if record is None:
        return
    restore = record.operation and record.operation.restore
    if ring_of(record) != receipt.ring or (restore and restore.held) or snapshot.view.idle:
        message = "The ring's members changed, or were stopped or restored, during the backup."
        yield _sign(backup, failed(receipt, now, message))
        return
    subjects = {name: Subject(Verb.BACKUP, receipt.id, name) for name in snapshot.members}
    outcomes = {name: snapshot.outcomes.get(subject) for name, subject in subjects.items()}
    results = {name: each.result for name, each in outcomes.items() if each and each.result}
    left = [name for name in subjects if name not in results]
    losses = {name: why for name in left if (why := _why_lost(snapshot, subjects[name]))}
    status = receipt.status.but(progress=f"{len(results)}/{len(subjects)}")
    if not left:
        size = sum(each.size for each in results.values())
        status = status.but(
            phase=TaskPhase.SUCCEEDED,
            message="Every member's part is in storage, and verified.",
            finished=now,
            size=_readable(size),
            size_bytes=size,
            files=sum(each.files for each in results.values()),
        )
        yield _sign(backup, receipt.but(status=status))
    elif losses and not any(each and not each.finished for each in outcomes.values()):
        # Only once no upload runs, or a discard could leave what that one adds.
        name, why = min(losses.items())
        yield _sign(backup, failed(receipt.but(status=status), now, f"On {name}: {why}."))
    else:
        if not losses:
            yield from _calls(snapshot, backup, receipt, [subjects[name] for name in left])
        errors = (f" On {n}: {each.error}." for n, each in outcomes.items() if each and each.error)
        yield from _say(backup, status.but(message=f"Waiting for {left[0]}.{next(errors, '')}"))


def _why_lost(snapshot: Snapshot, subject: Subject) -> str | None:
    outcome, now = snapshot.outcomes.get(subject), snapshot.view.now
    if outcome and outcome.finished is None:
        return None
    if outcome and outcome.failures >= TRIES:
        return outcome.error
    if outcome and outcome.silent_since and now - outcome.silent_since > PATIENCE:
        return outcome.error
    down_since = _down_since(snapshot, subject.pod)
    return "it is not up" if down_since and now - down_since > PATIENCE else None


def _down_since(snapshot: Snapshot, member: str) -> datetime | None:
    pod = snapshot.members[member]
    if pod is None:
        return snapshot.podless_since.get(member)
    condition = condition_of(pod, "Ready") or {}
    if condition.get("status") == "True":
        return None
    moment = condition.get("lastTransitionTime") or pod["metadata"]["creationTimestamp"]
    return datetime.fromisoformat(moment)


def _calls(
    snapshot: Snapshot, backup: Obj, receipt: BackupReceipt, subjects: list[Subject]
) -> Iterator[Step]:
    view = snapshot.view
    assert view.record is not None
    order = Order(
        verb=Verb.BACKUP,
        id=receipt.id,
        backup=receipt.name,
        storage=receipt.location,
        mode=_spec(backup).mode,
        bandwidth=view.spec.medusa.bytes_per_second,
        members={n: (pod and pods.address_of(pod)) or "" for n, pod in snapshot.members.items()},
    )
    calls = [
        call
        for each in subjects
        if each.pod in snapshot.able
        for call in snapshot.attempt(
            Call(each, each.pod, order.but(host_id=view.record.members[each.pod].host_id)), RETRY
        )
    ]
    if calls:
        yield Confirm(kinds.RING_BACKUP, backup)
        yield from calls


def _discards(snapshot: Snapshot, busy: bool) -> Iterator[Step]:
    busy = busy or _is_discarding(snapshot)
    for backup, receipt in snapshot.backups:
        if not (receipt and receipt.finished and _spec(backup).discard):
            continue
        subject, why = Subject(Verb.DELETE, receipt.id), "It waits for its turn."
        outcome = snapshot.outcomes.get(subject)
        if outcome and outcome.result:
            yield Delete(kinds.RING_BACKUP, backup, Hold.BORROWED)
            continue
        if receipt.name in snapshot.in_use:
            why = "A restore needs it."
        elif snapshot.contact and not busy:
            order = Order(
                verb=Verb.DELETE,
                id=receipt.id,
                backup=receipt.name,
                storage=receipt.location,
                by_name=_spec(backup).existing,
            )
            pause = RETRY if outcome and outcome.failures < TRIES else DISCARD_RETRY
            if calls := snapshot.attempt(Call(subject, snapshot.contact, order), pause):
                busy = True
                yield Confirm(kinds.RING_BACKUP, backup)
                yield from calls
        if outcome and outcome.error:
            why = f"The last try failed: {outcome.error}."
        yield from _say(backup, undiscarded(receipt, why))


def _spec(backup: Obj) -> RingBackupSpec:
    return RingBackupSpec.model_validate(backup["spec"])


def _sign(backup: Obj, receipt: BackupReceipt) -> Patch:
    return Patch(kinds.RING_BACKUP, backup, receipt.patch(), Hold.BORROWED)


def _say(backup: Obj, status: RingBackupStatus) -> Iterator[Step]:
    if backup.get("status") != status.wire():
        yield SetStatus(kinds.RING_BACKUP, backup, status.wire())


def _readable(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.4g} {unit}"
        size /= 1024
    return f"{size:.4g} TiB"
