"""Entries in the ring record: operations begun and ended, maintenance jobs, and history."""

from datetime import datetime
from enum import StrEnum

from shared.api.operations import Operation, OperationType, Reconfigure, RemoveSite
from shared.api.phrases import count, listed
from shared.api.record import MaintenanceJob, RingRecord
from shared.api.report import PastOperation
from shared.api.task import RingTaskStatus, TaskPhase

HISTORY_LENGTH = 100
# Messages quote Cassandra, and the record must fit in a ConfigMap.
MESSAGE_LENGTH = 500


class Outcome(StrEnum):
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    ABANDONED = "Abandoned"


def begin(record: RingRecord, operation: Operation) -> RingRecord:
    """Whichever operation comes next spends an unlock."""
    record, number = _numbered(record)
    begun = operation.copy_with(id=number, unlocked=record.unlocked)
    return record.copy_with(operations=(*record.operations, begun), unlocked_at=None)


def begin_beside(record: RingRecord, operation: Operation) -> RingRecord:
    """For one that has no use for an unlock, which is kept for the operation that has."""
    begun = begin(record.copy_with(unlocked_at=None), operation)
    return begun.copy_with(unlocked_at=record.unlocked_at)


def update(record: RingRecord, operation: Operation) -> RingRecord:
    operations = (operation if each.id == operation.id else each for each in record.operations)
    return record.copy_with(operations=tuple(operations))


def end(
    record: RingRecord,
    operation: Operation,
    now: datetime,
    outcome: Outcome = Outcome.SUCCEEDED,
    detail: str | None = None,
) -> RingRecord:
    others = tuple(each for each in record.operations if each.id != operation.id)
    record = record.copy_with(operations=others)
    if operation.type is OperationType.MAINTAIN and outcome is not Outcome.ABANDONED:
        return record  # its job gets one entry for all its turns
    if operation.unlocked:
        detail = "; ".join(filter(None, (detail, "begun under unlockNextOperation")))
    entry = PastOperation(
        id=operation.id,
        type=operation.type,
        node=nodes_of(operation),
        cause=operation.cause,
        started=operation.since,
        finished=now,
        outcome=outcome,
        detail=detail,
    )
    return _remembered(record, entry)


def end_with_job(
    record: RingRecord, operation: Operation, now: datetime, outcome: Outcome, detail: str
) -> RingRecord:
    """Ends the operation, and with the same outcome the job that it is a turn of."""
    record = end(record, operation, now, outcome, detail)
    job = record.maintenance_job(operation.job_id)
    return close_job(record, job, now, outcome, detail) if job else record


def note(
    record: RingRecord,
    now: datetime,
    what: str,
    cause: str,
    node: str | None = None,
    since: datetime | None = None,
) -> RingRecord:
    """History for something that needed no operation of its own."""
    record, number = _numbered(record)
    entry = PastOperation(
        id=number,
        type=what,
        node=node,
        cause=cause,
        started=since or now,
        finished=now,
        outcome=Outcome.SUCCEEDED,
    )
    return _remembered(record, entry)


def add_job(record: RingRecord, job: MaintenanceJob) -> RingRecord:
    if not job.pods and not job.lost_datacenters:
        return record
    if not job.id:
        record, number = _numbered(record)
        job = job.copy_with(id=number)
    return record.copy_with(maintenance=(*record.maintenance, job))


def replace_job(record: RingRecord, job: MaintenanceJob) -> RingRecord:
    """In place of the same work on the same datacenter and keyspaces, however far that has got."""
    same = job.action, job.datacenter, job.keyspaces
    others = (c for c in record.maintenance if (c.action, c.datacenter, c.keyspaces) != same)
    return add_job(record.copy_with(maintenance=tuple(others)), job)


def with_job(record: RingRecord, job: MaintenanceJob) -> RingRecord:
    return record.copy_with(
        maintenance=tuple(job if c.id == job.id else c for c in record.maintenance)
    )


def mark_done(record: RingRecord, job_id: str | None, done: set[str], now: datetime) -> RingRecord:
    job = record.maintenance_job(job_id)
    if job is None:
        return record
    left = tuple(pod for pod in job.pods if pod not in done)
    job = job.copy_with(
        pods=left, repaired=None, prepared=None, failures=0, error=None, retry_at=None
    )
    return with_job(record, job) if left else close_job(record, job, now)


def close_job(
    record: RingRecord,
    job: MaintenanceJob,
    now: datetime,
    outcome: Outcome = Outcome.SUCCEEDED,
    detail: str | None = None,
) -> RingRecord:
    record = record.copy_with(
        maintenance=tuple(each for each in record.maintenance if each.id != job.id)
    )
    if job.task:
        done = f"{job.action} {job.tag} is done" if job.tag else f"{job.action} is done"
        ended = result(outcome, detail or done, now, job.since)
        ended = ended.copy_with(progress=progress_of(job))
        record = record.copy_with(task_results={**record.task_results, job.id: ended})
    entry = PastOperation(
        id=job.id,
        type=job.action.capitalize(),
        node=count(job.total, "member"),
        cause=job.cause,
        started=job.since,
        finished=now,
        outcome=outcome,
        detail=detail,
    )
    return _remembered(record, entry)


def result(
    outcome: Outcome, message: str, finished: datetime, started: datetime | None = None
) -> RingTaskStatus:
    phase = TaskPhase.SUCCEEDED if outcome is Outcome.SUCCEEDED else TaskPhase.FAILED
    return RingTaskStatus(
        phase=phase, message=message[:MESSAGE_LENGTH], started=started, finished=finished
    )


def progress_of(job: MaintenanceJob) -> str:
    return f"{job.total - len(job.pods)}/{job.total}"


def nodes_of(operation: Operation) -> str | None:
    if isinstance(operation, Reconfigure):
        return listed(operation.pods)
    if isinstance(operation, RemoveSite):
        return listed(operation.datacenters)
    return listed(target.pod for target in operation.targets) or None


def job_name(purpose: str, operation: Operation) -> str:
    """A record that is restored or rebuilt uses its numbers again, while jobs are remembered."""
    return f"{purpose}-{operation.id}-{operation.since:%Y%m%dT%H%M%S}"


def _numbered(record: RingRecord) -> tuple[RingRecord, str]:
    return record.copy_with(sequence=record.sequence + 1), str(record.sequence + 1)


def _remembered(record: RingRecord, entry: PastOperation) -> RingRecord:
    entry = entry.copy_with(detail=entry.detail and entry.detail[:MESSAGE_LENGTH])
    return record.copy_with(history=(*record.history, entry)[-HISTORY_LENGTH:])
