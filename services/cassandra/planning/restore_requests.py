"""What asks for a restore: RingRestores, each run once and in turn, and restoreFrom."""

from collections.abc import Iterator
from dataclasses import replace

from services.cassandra.planning import journal, restore_sources, restoring
from services.cassandra.planning.moves import Move, Progress, Step, Wait, waiting
from services.cassandra.planning.restore_sources import Source, Unusable
from services.cassandra.planning.situation import Situation
from shared.api import kinds
from shared.api.backups import RestoreReceipt
from shared.api.medusa import RestoreFrom
from shared.api.objects import Obj, is_deleting, name_of, uid_of
from shared.api.record import Phase, Restore
from shared.api.steps import Confirm, Hold, Patch, SetStatus
from shared.api.task import RingTaskStatus, TaskPhase


def account_for_restores(situation: Situation) -> Move | None:
    """Hands each result from the journal to its resource."""
    record, owed, signed = situation.record, set(), set()
    for request in _requests(situation):
        receipt, request_id = RestoreReceipt.of(request), RestoreReceipt.id_of(request)
        if receipt and receipt.result:
            signed.add(request_id)
            continue
        owed.add(request_id)
        result, running = record.restore_results.get(request_id), _running(situation, request)
        if result or (running and not receipt):
            return _sign(request, result)
        if receipt and not running:
            return _refuse(situation, request, "The journal has no trace of it; create it again.")
    results = {
        key: each
        for key, each in record.restore_results.items()
        if key in owed or (key not in signed and journal.may_be_claimed(each, situation.now))
    }
    return Move(record.but(restore_results=results)) if results != record.restore_results else None


def next_request(situation: Situation) -> Obj | None:
    return next((each for each in _requests(situation) if not RestoreReceipt.of(each)), None)


def begin_requested(situation: Situation) -> Move | None:
    request = next_request(situation)
    if request is None or situation.record.phase is not Phase.RUNNING:
        return None
    if stopped := situation.stopped_datacenter:
        return waiting(Progress.RESTORING, f"A restore needs datacenter {stopped} to be started.")
    if situation.record.upgrade or not situation.record.members:
        return waiting(Progress.RESTORING, "A restore waits for the ring to run one version.")
    asked = RestoreFrom.model_validate(request["spec"])
    found = restore_sources.for_members(situation, uid_of(request), asked)
    if isinstance(found, Unusable):
        message = f"Backup {asked.backup} cannot be used: {found.reason}. Nothing was changed."
        return _refuse(situation, request, message)
    if isinstance(found, Source):
        begun = restoring.begin(situation, asked, found, uid_of(request), name_of(request))
        # An old version of the request lacks the receipt which says that it has already run.
        return replace(begun, premises=(Confirm(kinds.RING_RESTORE, request),))
    return found


def begin_from_spec(situation: Situation) -> Move | None:
    """A new ring has its superuser, and no client has been sent to it yet."""
    asked = situation.spec.restore_from
    if asked is None or situation.record.restores:
        return None
    found = restore_sources.for_members(situation, "", asked)
    if isinstance(found, Source):
        restore_id = f"{uid_of(situation.snapshot.owner)}-{situation.record.sequence}"
        return restoring.begin(situation, asked, found, restore_id, None)
    return restore_sources.stalled_on(asked, found) if isinstance(found, Unusable) else found


def status_steps(situation: Situation, wait: Wait | None) -> Iterator[Step]:
    for request in _requests(situation):
        status = _status(situation, request, wait)
        if status and status.wire() != request.get("status"):
            yield SetStatus(kinds.RING_RESTORE, request, status.wire())


def _status(situation: Situation, request: Obj, wait: Wait | None) -> RingTaskStatus | None:
    receipt, operation = RestoreReceipt.of(request), situation.record.operation
    if receipt and receipt.result:
        return receipt.result
    message = wait.message if wait else "Waiting for its turn."
    if operation and (restore := _running(situation, request)):
        return RingTaskStatus(
            phase=TaskPhase.RUNNING,
            message=message,
            progress=restore.stage,
            started=operation.since,
        )
    if receipt or uid_of(request) in situation.record.restore_results:
        return None
    return RingTaskStatus(phase=TaskPhase.PENDING, message=message)


def _requests(situation: Situation) -> list[Obj]:
    present = (each for each in situation.snapshot.restores.values() if not is_deleting(each))
    return sorted(present, key=lambda each: (each["metadata"]["creationTimestamp"], name_of(each)))


def _running(situation: Situation, request: Obj) -> Restore | None:
    restore = situation.record.operation and situation.record.operation.restore
    return restore if restore and restore.id == RestoreReceipt.id_of(request) else None


def _refuse(situation: Situation, request: Obj, message: str) -> Move:
    result = RingTaskStatus(phase=TaskPhase.FAILED, message=message, finished=situation.now)
    return _sign(request, result)


def _sign(request: Obj, result: RingTaskStatus | None) -> Move:
    receipt = RestoreReceipt(name=name_of(request), id=RestoreReceipt.id_of(request), result=result)
    return Move(steps=(Patch(kinds.RING_RESTORE, request, receipt.patch(), Hold.BORROWED),))
