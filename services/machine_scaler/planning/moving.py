"""Moving members off machines that are to go, and onto a rack's own: one RingTask at a time.

The cassandra service carries a task out behind its own gates, and refuses to discard a disk that
may hold the last copy of a row.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta

from services.machine_scaler.planning import nodes, patches
from services.machine_scaler.planning.machine import moment
from services.machine_scaler.planning.pools import Pool, Snapshot
from services.machine_scaler.planning.sizing import COMPONENT
from shared.api import kinds, labels, names
from shared.api import machines as api
from shared.api.objects import Obj, annotations_of, has_condition, labels_of, name_of, uid_of
from shared.api.record import Phase, RingRecord
from shared.api.report import Report, State
from shared.api.steps import Create, Delete, KubeStep, Ownership, Patch
from shared.api.task import TaskPhase, TaskType

RETRY_AFTER = timedelta(minutes=5)
_ENDS = (TaskPhase.SUCCEEDED, TaskPhase.FAILED)


@dataclass(frozen=True)
class Move:
    pool: Pool
    pod: str
    type: TaskType
    identity: str  # the UID of the claim or pod that the task ends
    is_down: bool

    @property
    def task_name(self) -> str:
        """Named for what it ends, so that no stale view can have a member moved twice."""
        return names.child_name("move", self.pod, self.identity[:8], limit=253)

    @property
    def node(self) -> str:
        return self.pool.homes[self.pod]


@dataclass(frozen=True)
class Moving:
    steps: tuple[KubeStep, ...]
    report: Report | None  # None when no member has to move


def plan(snapshot: Snapshot, record: RingRecord, pools: Sequence[Pool]) -> Moving:
    moves = sorted(
        (move for pool in pools for pod in pool.members if (move := _move_of(pool, pod))),
        key=lambda move: (not move.is_down, move.pod),
    )
    tasks = {n: task for n, task in snapshot.tasks.items() if api.VACATES in annotations_of(task)}
    ended = {n: task for n, task in tasks.items() if _phase(task) in _ENDS}
    active = next((task for name, task in tasks.items() if name not in ended), None)
    failed = [move for move in moves if _phase(ended.get(move.task_name)) is TaskPhase.FAILED]
    # After a failure only the members that serve nothing anyway are moved.
    possible = [
        move
        for move in moves
        if move.pool.has_room_to_move
        and move.task_name not in ended
        and (move.is_down or not failed)
    ]
    due = {move.task_name for move in moves}
    steps: list[KubeStep] = [
        Delete(kinds.RING_TASK, task)
        for name, task in ended.items()
        if name not in due or _may_retry(snapshot, task)
    ]
    chosen = possible[0] if possible and not active and record.phase is Phase.RUNNING else None
    if chosen and record.member_operations and not chosen.is_down:
        chosen = None  # the Node stays open until the ring has time for the move
    mover = chosen.pod if chosen else active["spec"]["pod"] if active else None
    steps += _cordons(pools, record, mover)
    if chosen:
        steps.append(_task(snapshot, chosen))
    elif active and _is_overtaken(active, record, possible):
        steps.append(Delete(kinds.RING_TASK, active))
    return Moving(tuple(steps), _report(moves, active, [ended[m.task_name] for m in failed]))


def _phase(task: Obj | None) -> TaskPhase | None:
    return TaskPhase(task.get("status", {}).get("phase", TaskPhase.PENDING)) if task else None


def _may_retry(snapshot: Snapshot, task: Obj) -> bool:
    finished = moment(task["status"].get("finished"))
    return finished is not None and snapshot.now - finished >= RETRY_AFTER


def _move_of(pool: Pool, name: str) -> Move | None:
    disk, pod = pool.disk_of(name), pool.snapshot.pods.get(name)
    # A claim that the record does not know is a replacement still under way, or a stale view.
    if disk is None or uid_of(disk.claim) != pool.record.local_members[name].claim_uid:
        return None
    if pool.stopped or not _is_misplaced(pool, name):
        return None
    is_down = pod is None or not has_condition(pod, "Ready")
    if pool.local_disk_of(name):
        return Move(pool, name, TaskType.REPLACE, uid_of(disk.claim), is_down)
    node = pool.snapshot.nodes.get(pool.homes[name])
    if pod and node and has_condition(node, "Ready"):  # a dead machine is fenced instead
        return Move(pool, name, TaskType.RESTART, uid_of(pod), is_down)
    return None


def _is_misplaced(pool: Pool, name: str) -> bool:
    """Only on positive proof: a Machine that is merely missing from view moves nobody."""
    machine, node = pool.machine_of(name), pool.snapshot.nodes.get(pool.homes.get(name, ""))
    if machine is None:
        elsewhere = node is not None and labels_of(node).get(labels.MACHINE_POOL) != pool.label
        return elsewhere and pool.class_name is not None
    if machine.deleting:
        return True
    pod = pool.snapshot.pods.get(name)
    stranded = pod is not None and not pod["spec"].get("nodeName")
    return stranded and pool.is_left_behind(machine)


def _is_overtaken(task: Obj, record: RingRecord, possible: Sequence[Move]) -> bool:
    """A task that has not begun gives way when it is pointless, or to a member that is down."""
    if record.member_operations or _phase(task) is not TaskPhase.PENDING:
        return False
    own = next((move for move in possible if move.task_name == name_of(task)), None)
    return own is None or (possible[0].is_down and not own.is_down)


def _cordons(pools: Sequence[Pool], record: RingRecord, mover: str | None) -> Iterator[Patch]:
    """Closed while its member moves, lest that land there again; open otherwise, for restarts."""
    movers = {
        mover,
        *(p for c in record.maintenance if c.action == TaskType.REPLACE for p in c.pods),
    }
    movers.update(pod for each in record.footprints for pod in each.discarded)
    for pool in pools:
        for pod in pool.members:
            machine, node = pool.machine_of(pod), pool.snapshot.nodes.get(pool.homes.get(pod, ""))
            if machine is None or node is None or not machine.deleting:
                continue
            if pod in movers and not nodes.is_cordoned(node):
                yield _cordoning(node, pod)
            elif pod not in movers and api.CORDONED_FOR in annotations_of(node):
                yield _cordoning(node, None)
        # A restore can take a Machine's deletion back, and leave its Node as it was.
        for kept in (each for each in pool.machines if not each.deleting):
            node = pool.snapshot.nodes.get(kept.node_name or "")
            closed_for = annotations_of(node).get(api.CORDONED_FOR) if node else None
            if node and closed_for and closed_for not in movers:
                yield _cordoning(node, None)


def _cordoning(node: Obj, pod: str | None) -> Patch:
    changes = {
        **patches.annotating({api.CORDONED_FOR: pod}),
        "spec": {"unschedulable": True if pod else None},
    }
    return Patch(kinds.NODE, node, changes, Ownership.FOREIGN)


def _task(snapshot: Snapshot, move: Move) -> Create:
    cluster = name_of(snapshot.owner)
    metadata = {
        "name": move.task_name,
        "labels": labels.component_labels(cluster, COMPONENT),
        "annotations": {api.VACATES: move.node},
    }
    spec = {"cluster": cluster, "type": move.type.value, "pod": move.pod}
    return Create(kinds.RING_TASK, {"metadata": metadata, "spec": spec})


def _report(moves: Sequence[Move], active: Obj | None, failed: Sequence[Obj]) -> Report | None:
    if failed:
        task = failed[0]
        message = (
            f"{_describe(task)} failed: {task['status'].get('message', '').rstrip('.')}. Its disk "
            f"and its machine are kept. Delete RingTask {name_of(task)} to try again at once."
        )
        return Report(state=State.STALLED, reason="MoveFailed", message=message)
    if lost := next((m for m in moves if not m.pool.class_name and not m.pool.is_selected), None):
        message = (
            f"{lost.pod} must leave Node {lost.node}, and its rack has no `machines` any more. "
            f"Cordon the Node and run a {lost.type} RingTask for that pod."
        )
        return Report(state=State.STALLED, reason="NowhereToMove", message=message)
    if active:
        message = f"{_describe(active)} is RingTask {name_of(active)}."
    elif moves:
        move = moves[0]
        lack = "its turn" if move.pool.has_room_to_move else "a free machine"
        message = f"{move.pod} must leave Node {move.node}, and waits for {lack}."
    else:
        return None
    return Report(state=State.RECONCILING, reason="MovingMember", message=message)


def _describe(task: Obj) -> str:
    return f"Moving {task['spec']['pod']} off Node {annotations_of(task)[api.VACATES]}"
