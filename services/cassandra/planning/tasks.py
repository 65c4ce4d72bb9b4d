"""RingTasks: each becomes a chore in the journal, once, and keeps its result.

The result is also kept in an annotation, since a restore from backup drops status and a finished
task must not run again.
"""

from collections.abc import Iterator

from services.cassandra.planning import journal
from services.cassandra.planning.moves import Move, Step, Wait, as_seen
from services.cassandra.planning.situation import Situation
from shared.api import kinds
from shared.api.base import Model
from shared.api.labels import RECEIPT
from shared.api.objects import Obj, annotations_of, name_of, uid_of
from shared.api.phrases import listed
from shared.api.record import Chore, Phase
from shared.api.steps import Confirm, Hold, Patch, SetStatus
from shared.api.task import RingTaskSpec, RingTaskStatus, TaskPhase, TaskType


class Receipt(Model):
    task: str  # a copy of a task under another name is a new task
    chore: str
    result: RingTaskStatus | None = None


def receipt_of(task: Obj) -> Receipt | None:
    try:
        receipt = Receipt.model_validate_json(annotations_of(task).get(RECEIPT, ""))
    except ValueError:
        return None
    return receipt if receipt.task == name_of(task) else None


def account_for_tasks(situation: Situation) -> Move | None:
    tasks = sorted(
        situation.snapshot.tasks.values(),
        key=lambda task: (task["metadata"]["creationTimestamp"], name_of(task)),
    )
    for task in tasks:
        if move := _account_for(situation, task):
            return move
    return _forget_deleted(situation, {_chore_id(task) for task in tasks})


def status_steps(situation: Situation, wait: Wait | None) -> Iterator[Step]:
    for task in situation.snapshot.tasks.values():
        status = _status(situation, task, wait)
        if status and status.wire() != task.get("status"):
            yield SetStatus(kinds.RING_TASK, task, status.wire())


def _chore_id(task: Obj) -> str:
    receipt = receipt_of(task)
    return receipt.chore if receipt else uid_of(task)


def _account_for(situation: Situation, task: Obj) -> Move | None:
    record, receipt, chore_id = situation.record, receipt_of(task), _chore_id(task)
    result = record.task_results.get(chore_id)
    if receipt and receipt.result:
        kept = {key: each for key, each in record.task_results.items() if key != chore_id}
        return Move(record.but(task_results=kept)) if result else None
    if result or (record.chore(chore_id) and not receipt):
        return _sign(task, chore_id, result)
    if record.chore(chore_id):
        return None
    if receipt:
        return _refuse(situation, task, "The journal has no trace of this task; create it again.")
    if record.phase in (Phase.PROVISIONING, Phase.FORMING) or not record.members:
        return None
    return _admit(situation, task)


def _admit(situation: Situation, task: Obj) -> Move:
    spec = RingTaskSpec.model_validate(task["spec"])
    members = tuple(
        pod
        for rack in situation.racks
        if spec.datacenter in (None, rack.datacenter)
        and spec.rack in (None, rack.place.rack)
        and not (spec.type is TaskType.REBUILD and rack.datacenter == spec.source_datacenter)
        for pod in rack.members
        if spec.pod in (None, pod)
    )
    source = spec.source_datacenter
    if source and not situation.members_in(source):
        return _refuse(situation, task, f"There is no datacenter {source} to stream from.")
    if not members:
        scope = {"pod": spec.pod, "rack": spec.rack, "datacenter": spec.datacenter}
        asked = " in ".join(f"{field} {value}" for field, value in scope.items() if value)
        known = listed(situation.record.members)
        return _refuse(
            situation, task, f"No member matches {asked or 'it'}. The members are {known}."
        )
    chore = Chore(
        id=uid_of(task),
        action=spec.type,
        cause=f"RingTask {name_of(task)}",
        since=situation.now,
        pods=members,
        total=len(members),
        task=name_of(task),
        keyspaces=spec.keyspaces,
        source_datacenter=source,
        primary_ranges=len(members) == len(situation.record.members),
        accept_data_loss=spec.accept_data_loss,
    )
    if spec.type is TaskType.REPLACE:
        chore = chore.but(host_id=situation.record.members[members[0]].host_id)
    # An old version of the task lacks the receipt which says that it has already run.
    return Move(journal.owe(situation.record, chore), premises=(Confirm(kinds.RING_TASK, task),))


def _refuse(situation: Situation, task: Obj, message: str) -> Move:
    result = RingTaskStatus(phase=TaskPhase.FAILED, message=message, finished=situation.now)
    return _sign(task, _chore_id(task), result)


def _sign(task: Obj, chore_id: str, result: RingTaskStatus | None) -> Move:
    receipt = Receipt(task=name_of(task), chore=chore_id, result=result)
    changes = {"metadata": {"annotations": {RECEIPT: receipt.model_dump_json(by_alias=True)}}}
    return Move(steps=(Patch(kinds.RING_TASK, task, changes, Hold.BORROWED),))


def _forget_deleted(situation: Situation, present: set[str]) -> Move | None:
    """Deleting a task cancels the turns that have not begun."""
    record, now = situation.record, situation.now
    for chore in record.chores:
        if chore.task and chore.id not in present:
            gone = as_seen(kinds.RING_TASK, chore.task, situation.snapshot.tasks)
            closed = journal.close_chore(
                record, chore, now, journal.Outcome.ABANDONED, "it was deleted"
            )
            return Move(closed.but(task_results=record.task_results), premises=(gone,))
    results = {
        key: each
        for key, each in record.task_results.items()
        if key in present or journal.may_be_claimed(each, now)
    }
    return Move(record.but(task_results=results)) if results != record.task_results else None


def _status(situation: Situation, task: Obj, wait: Wait | None) -> RingTaskStatus | None:
    receipt, record = receipt_of(task), situation.record
    if receipt and receipt.result:
        return receipt.result
    chore, operation = record.chore(_chore_id(task)), record.operation
    if chore is None:
        if receipt or wait is None or uid_of(task) in record.task_results:
            return None
        return RingTaskStatus(phase=TaskPhase.PENDING, message=wait.message)
    begun = (operation and operation.chore == chore.id) or len(chore.pods) < chore.total
    return RingTaskStatus(
        phase=TaskPhase.RUNNING if begun or chore.failures else TaskPhase.PENDING,
        message=wait.message if wait else "Waiting for its turn.",
        progress=journal.progress_of(chore),
        started=chore.since,
    )
