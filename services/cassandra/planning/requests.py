"""RingTasks and RingRestores as the ring record knows them, so that each runs once.

A request runs only if nothing says that it has run: no entry in the record, no final status and no
receipt. Its outcome is believed only from the record or from its status.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from services.cassandra.planning import journal
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Decision, Step
from shared.api import kinds
from shared.api.kinds import Kind
from shared.api.objects import Obj, is_deleting, name_of, uid_of
from shared.api.operations import (
    OperationType,
    RestoreRing,
    RestoreStage,
    RestoreTables,
    TableStage,
)
from shared.api.record import RingRecord
from shared.api.report import PastOperation
from shared.api.requests import NO_ENTRY, RequestEntry, fingerprint_of, has_ended, receipt_id
from shared.api.steps import Confirm, Ownership, Patch, SetStatus
from shared.api.task import RingTaskStatus, TaskPhase

# Of each kind. An older request keeps its status and its receipt, and so still does not run again.
KEPT = 200
# A plan stays short however many requests there are, so that the ring's own work is not held up.
WRITES_PER_PASS = 20
# The progress of a failed restore that has changed rows, which clients may have built on.
_PAST_RETURN = (RestoreStage.OPENING, TableStage.LOADING)


@dataclass(frozen=True)
class Request:
    kind: Kind
    obj: Obj
    entry: RequestEntry | None
    running: bool  # it is in the journal
    result: RingTaskStatus | None

    @property
    def is_new(self) -> bool:
        return not (self.entry or has_ended(self.obj) or receipt_id(self.obj))

    @property
    def new_entry(self) -> RequestEntry:
        return RequestEntry.of(self.obj, fingerprint_of(self.obj["spec"]))

    @property
    def is_current(self) -> Confirm:
        return Confirm(self.kind, self.obj)


@dataclass(frozen=True)
class _Ledger:
    """The part of the record that is about one kind."""

    entries: dict[str, RequestEntry]
    results: dict[str, RingTaskStatus]
    running: Mapping[str, str]  # from ID to name


def requests_of(state: ClusterState, kind: Kind) -> list[Request]:
    """Oldest first. One that is being deleted has been withdrawn, and is left out."""
    snapshot, ledger = state.snapshot, _ledger(state.record, kind)
    objects = snapshot.tasks if kind == kinds.RING_TASK else snapshot.restores
    by_uid = {entry.uid: entry for entry in ledger.entries.values()}
    found = []
    for obj in sorted(objects.values(), key=_age):
        if is_deleting(obj):
            continue
        entry = by_uid.get(uid_of(obj)) or _entry_by_receipt(ledger, obj)
        running = entry is not None and entry.id in ledger.running
        result = ledger.results.get(entry.id) if entry else None
        found.append(Request(kind, obj, entry, running, result))
    return found


def request_with_id(state: ClusterState, kind: Kind, request_id: str) -> Request | None:
    found = requests_of(state, kind)
    return next((each for each in found if each.entry and each.entry.id == request_id), None)


def still_asked(state: ClusterState, kind: Kind, request_id: str | None) -> tuple[Confirm, ...]:
    """Returns the step that proves it, since the cache may show a request that has been deleted."""
    request = request_with_id(state, kind, request_id) if request_id else None
    return (request.is_current,) if request else ()


def account_for(state: ClusterState, kind: Kind) -> Decision | None:
    record = _updated(state, kind, requests_of(state, kind))
    return Decision(record) if record != state.record else None


def admitted(record: RingRecord, request: Request) -> RingRecord:
    ledger, entry = _ledger(record, request.kind), request.new_entry
    return _with(record, request.kind, {**ledger.entries, entry.id: entry}, ledger.results)


def refuse(state: ClusterState, request: Request, message: str) -> Decision:
    result = journal.result(journal.Outcome.FAILED, message, state.now)
    record = admitted(state.record, request)
    ledger = _ledger(record, request.kind)
    results = {**ledger.results, uid_of(request.obj): result}
    return Decision(
        _with(record, request.kind, ledger.entries, results),
        (SetStatus(request.kind, request.obj, result.wire()),),
        preconditions=(request.is_current,),
    )


def repeats(state: ClusterState, request: Request) -> str | None:
    """Why a request that destroys data may not run, if an equal one of its name has done so.

    `kubectl replace --force` and GitOps tools delete and create objects without anyone meaning it.
    """
    ledger, asked = _ledger(state.record, request.kind), request.new_entry
    for entry in ledger.entries.values():
        result = ledger.results.get(entry.id)
        took_effect = result is not None and (
            result.phase is TaskPhase.SUCCEEDED or result.progress in _PAST_RETURN
        )
        if took_effect and entry.asks_the_same(request.obj, asked.fingerprint):
            return (
                f"It was not run. An earlier {request.kind.name} with this name and spec has "
                "replaced the data, and a second run would discard newer rows. To run it again, "
                "give it another name."
            )
    return None


def status_steps(statuses: Iterator[tuple[Request, RingTaskStatus]]) -> list[Step]:
    """`statuses` is what each request should say if it has not ended. Receipts come last, since
    the API server refuses one on an object whose annotations are full."""
    steps: list[Step] = []
    receipts: list[Step] = []
    for request, unfinished in statuses:
        kind, obj, entry = request.kind, request.obj, request.entry
        if entry is None and has_ended(obj):
            continue
        unknown = RingTaskStatus(phase=TaskPhase.FAILED, message=NO_ENTRY)
        status = request.result or (unfinished if entry or request.is_new else unknown)
        if status.wire() != obj.get("status"):
            steps.append(SetStatus(kind, obj, status.wire()))
        if entry and receipt_id(obj) != entry.id:
            receipts.append(Patch(kind, obj, entry.receipt_patch(), Ownership.FOREIGN))
    return [*steps[:WRITES_PER_PASS], *receipts[:WRITES_PER_PASS]]


def _age(obj: Obj) -> tuple[str, str]:
    return obj["metadata"]["creationTimestamp"], name_of(obj)


def _ledger(record: RingRecord, kind: Kind) -> _Ledger:
    if kind == kinds.RING_TASK:
        running = {job.id: job.task for job in record.maintenance if job.task}
        return _Ledger(record.task_entries, record.task_results, running)
    running = {}
    for operation in record.operations:
        if isinstance(operation, RestoreRing) and operation.restore.request:
            running[operation.restore.id] = operation.restore.request
        elif isinstance(operation, RestoreTables) and operation.request:
            running[operation.restore_id] = operation.request
    return _Ledger(record.restore_entries, record.restore_results, running)


def _with(
    record: RingRecord,
    kind: Kind,
    entries: dict[str, RequestEntry],
    results: dict[str, RingTaskStatus],
) -> RingRecord:
    if kind == kinds.RING_TASK:
        return record.copy_with(task_entries=entries, task_results=results)
    return record.copy_with(restore_entries=entries, restore_results=results)


def _entry_by_receipt(ledger: _Ledger, obj: Obj) -> RequestEntry | None:
    """For a restored object, or one that release 0.1.0 journalled without an entry."""
    fingerprint = fingerprint_of(obj["spec"])
    for request_id in filter(None, (uid_of(obj), receipt_id(obj))):
        if entry := ledger.entries.get(request_id):
            return entry if entry.describes(obj, fingerprint) else None
        if ledger.running.get(request_id) == name_of(obj) or request_id in ledger.results:
            return RequestEntry.of(obj, fingerprint, id=request_id)
    return None


def _updated(state: ClusterState, kind: Kind, found: list[Request]) -> RingRecord:
    ledger = _ledger(state.record, kind)
    entries, results = dict(ledger.entries), dict(ledger.results)
    recent = {uid_of(each.obj) for each in found[-KEPT:]}
    needed, old = set(ledger.running), set[str]()
    for request in found:
        entry, result = request.entry, request.result
        if entry is None and uid_of(request.obj) in recent:
            entry, result = _outcome_from_elsewhere(state.record, request, entries)
        if entry is None:
            continue
        if not request.running and result is None:
            lost = "The journal has no trace of it; create it again."
            result = journal.result(journal.Outcome.FAILED, lost, state.now)
        entries[entry.id] = entry.copy_with(uid=uid_of(request.obj))
        if result:
            results[entry.id] = result
        said = result is not None and result.wire() == request.obj.get("status")
        (old if said and uid_of(request.obj) not in recent else needed).add(entry.id)
    # Entries outlive their requests, which may be missing only from the cache or from a restore.
    absent = [each for each in {**entries, **results} if each not in needed | old]
    absent.sort(key=lambda each: (str(each in results and results[each].finished), each))
    kept = needed | set(absent[::-1][: max(0, KEPT - len(needed))])
    return _with(
        state.record,
        kind,
        {key: each for key, each in entries.items() if key in kept},
        {key: each for key, each in results.items() if key in kept},
    )


def _outcome_from_elsewhere(
    record: RingRecord, request: Request, entries: dict[str, RequestEntry]
) -> tuple[RequestEntry | None, RingTaskStatus | None]:
    """For a request that ended under release 0.1.0, or under a record that has been rebuilt."""
    obj, claimed = request.obj, receipt_id(request.obj)
    if claimed in entries:
        return None, None
    entry = request.new_entry.copy_with(id=claimed or uid_of(obj))
    if has_ended(obj) and obj["status"].get("message") != NO_ENTRY:
        return entry, RingTaskStatus.model_validate(obj["status"])
    past = next((each for each in record.history[::-1] if _tells_of(each, request)), None)
    if past is None:
        return None, None
    message = past.detail or f"{past.type.lower()} is done"
    return entry, journal.result(
        journal.Outcome(past.outcome), message, past.finished, past.started
    )


def _tells_of(past: PastOperation, request: Request) -> bool:
    claimed, name = receipt_id(request.obj), name_of(request.obj)
    if claimed is None:
        return False
    if request.kind == kinds.RING_TASK:
        return (past.id, past.cause) == (claimed, f"RingTask {name}")
    # The history names a point in time by the backup that was chosen for it, which no spec has.
    backup = request.obj["spec"].get("backup")
    is_restore = past.type in (OperationType.RESTORE, OperationType.RESTORE_TABLES)
    return bool(backup) and is_restore and past.cause == f"RingRestore {name}, backup {backup}"
