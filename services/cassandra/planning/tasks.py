"""RingTasks: each becomes a job in the journal once, and is called off when it is deleted."""

from collections import Counter
from collections.abc import Iterator

from services.cassandra.model.ring import WorkType
from services.cassandra.planning import fences, journal, requests, snapshot_expiry
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Decision, Step, Wait, as_seen
from services.cassandra.planning.operations import remove_site
from services.cassandra.planning.procedure import fail_job
from services.cassandra.planning.requests import Request
from shared.api import kinds, sidecar
from shared.api.backups import snapshot_name
from shared.api.node import pod_format
from shared.api.objects import name_of, uid_of
from shared.api.phrases import listed
from shared.api.record import MaintenanceJob, Phase
from shared.api.requests import fingerprint_of
from shared.api.task import RingTaskSpec, RingTaskStatus, TaskPhase, TaskType

# The record is one ConfigMap, so further tasks wait outside it. Each type that is not
# maintenance has this much room of its own, since it may be the cure for what holds the others up.
JOURNAL_BYTES = 16 * 1024
_QUEUED = "Waiting for earlier tasks to end."


def account_for_tasks(state: ClusterState) -> Decision | None:
    if decision := requests.account_for(state, kinds.RING_TASK):
        return decision
    tasks = requests.requests_of(state, kinds.RING_TASK)
    if decision := _call_off_deleted(state, tasks) or _start_repairs_again(state, tasks):
        return decision
    record = state.record
    if record.phase in (Phase.PROVISIONING, Phase.FORMING) or not record.local_members:
        return None
    full = _full_queues(state)
    waiting = (task for task in tasks if task.is_new and _queue_of_task(task) not in full)
    return next((_admit(state, task) for task in waiting), None)


def status_steps(state: ClusterState, wait: Wait | None) -> list[Step]:
    return requests.status_steps(_statuses(state, wait))


def _queue(action: str) -> str:
    return "maintenance" if action in list(WorkType) else action


def _queue_of_task(task: Request) -> str:
    return _queue(task.obj["spec"]["type"])


def _full_queues(state: ClusterState) -> set[str]:
    sizes: Counter[str] = Counter()
    for job in state.record.maintenance:
        if job.task:
            sizes[_queue(job.action)] += len(job.model_dump_json())
    return {queue for queue, size in sizes.items() if size >= JOURNAL_BYTES}


def _scope(state: ClusterState, spec: RingTaskSpec) -> tuple[str, ...]:
    if spec.type is TaskType.REMOVE_SITE:
        return remove_site.hosts_in(state, spec.lost_datacenters)
    return tuple(
        pod
        for rack in state.racks
        if spec.datacenter in (None, rack.datacenter)
        and spec.rack in (None, rack.place.rack)
        and not (spec.type is TaskType.REBUILD and rack.datacenter == spec.source_datacenter)
        for pod in rack.members
        if spec.pod in (None, pod)
    )


def _start_repairs_again(state: ClusterState, tasks: list[Request]) -> Decision | None:
    """When a member comes or goes, ranges pass to members that have had their turn."""
    record = state.record
    for task in tasks:
        job = record.maintenance_job(task.entry.id) if task.entry and task.running else None
        if job is None or job.action != TaskType.REPAIR or job.ring == _digest(state):
            continue
        # One that release 0.1.0 admitted has no digest, and keeps what it has done.
        members = _scope(state, RingTaskSpec.model_validate(task.obj["spec"]))
        if not members:
            return fail_job(state, job, "its members have left the ring")
        if job.ring:
            everyone = len(members) == len(record.local_members)
            job = job.copy_with(pods=members, total=len(members), primary_ranges=everyone)
        return Decision(journal.with_job(record, job.copy_with(ring=_digest(state))))
    return None


def _digest(state: ClusterState) -> str:
    """By pod, since a replacement keeps its member's tokens."""
    return fingerprint_of(dict.fromkeys(state.record.local_members))


def _admit(state: ClusterState, task: Request) -> Decision:
    spec = RingTaskSpec.model_validate(task.obj["spec"])
    members = _scope(state, spec)
    if spec.type is TaskType.UNFENCE and spec.pod is None and members:
        members = tuple(sorted(fences.asked_for(state.record).intersection(members)))
        if not members:
            return requests.refuse(state, task, "No member is fenced.")
    if refusal := _refusal(state, task, spec, members):
        return requests.refuse(state, task, refusal)
    job = MaintenanceJob(
        id=uid_of(task.obj),
        action=spec.type,
        cause=f"RingTask {name_of(task.obj)}",
        since=state.now,
        pods=members,
        task=name_of(task.obj),
        keyspaces=spec.keyspaces if _queue(spec.type) != spec.type else (),
        tables=spec.tables,
        tag=_new_tag(state, task) if spec.type is TaskType.SNAPSHOT else spec.tag,
        source_datacenter=spec.source_datacenter,
        lost_datacenters=tuple(sorted(set(spec.lost_datacenters))),
        primary_ranges=len(members) == len(state.record.local_members),
        accept_data_loss=spec.accept_data_loss,
        ring=_digest(state) if spec.type is TaskType.REPAIR else None,
    )
    if spec.type in (TaskType.REPLACE, TaskType.FENCE):
        job = job.copy_with(host_id=state.record.local_members[members[0]].host_id)
    # An old version of the task may lack the status which says that it has already run.
    record = journal.add_job(requests.admitted(state.record, task), job)
    if spec.type is TaskType.UNFENCE:  # here and only once, so that it ends no later fence
        record = fences.lift(record, members, job.cause, state.now)
    return Decision(record, preconditions=(task.is_current,))


def _new_tag(state: ClusterState, task: Request) -> str:
    """Never a user's choice, lest an older snapshot of that name pass for this one."""
    return f"task-{state.now:%Y%m%d%H%M%S}-{name_of(task.obj)[:100]}"


def _snapshot_refusal(
    state: ClusterState, spec: RingTaskSpec, members: tuple[str, ...]
) -> str | None:
    if spec.tag is None:
        return None
    if spec.tag.startswith(sidecar.SNAPSHOT_PREFIX):
        return "That snapshot belongs to a backup, which clears it by itself."
    if spec.tag.startswith(snapshot_expiry.PREFIX) and state.record.upgrade:
        return "That snapshot may be the way back from the upgrade that is under way."
    restore = state.record.restoring_tables
    if restore and restore.request and spec.tag == snapshot_name(restore.request):
        return "That snapshot is the way back from the restore that is under way."
    if old := [pod for pod in members if (found := state.pod(pod)) and pod_format(found) == 1]:
        return (
            f"{listed(old)} cannot be asked that before its next restart. Run `ringkeeper nodetool "
            f"{state.cluster} --all -- clearsnapshot -t {spec.tag}`."
        )
    return None


def _table_refusal(state: ClusterState, spec: RingTaskSpec) -> str | None:
    keyspace = (state.snapshot.cql.keyspaces or {}).get(spec.keyspaces[0]) if spec.tables else None
    if keyspace and keyspace.tables and (unknown := set(spec.tables) - keyspace.tables.keys()):
        return f"Keyspace {spec.keyspaces[0]} has no table {listed(sorted(unknown))}."
    return None


def _refusal(
    state: ClusterState, task: Request, spec: RingTaskSpec, members: tuple[str, ...]
) -> str | None:
    if unused := next(spec.unused_fields(), None):
        return f"{unused}."
    if spec.type is TaskType.REMOVE_SITE:
        return requests.repeats(state, task) or remove_site.refusal(state, spec.lost_datacenters)
    if spec.type is TaskType.REMOVE_NODE and spec.datacenter in state.record.foreign_datacenters:
        command = f"ringkeeper task removesite {state.cluster} --datacenter {spec.datacenter}"
        return f"Others manage datacenter {spec.datacenter}. If it is lost, run `{command}`."
    source = spec.source_datacenter
    if source and not state.members_in(source) and source not in state.record.foreign_datacenters:
        return f"There is no datacenter {source} to stream from."
    if not members:
        scope = {"pod": spec.pod, "rack": spec.rack, "datacenter": spec.datacenter}
        asked = " in ".join(f"{field} {value}" for field, value in scope.items() if value)
        known = listed(state.record.local_members)
        return f"No member matches {asked or 'it'}. The members are {known}."
    if refusal := _snapshot_refusal(state, spec, members) or _table_refusal(state, spec):
        return refusal
    destroys = spec.type in (TaskType.REPLACE, TaskType.REMOVE_NODE) and spec.accept_data_loss
    return requests.repeats(state, task) if destroys else None


def _call_off_deleted(state: ClusterState, tasks: list[Request]) -> Decision | None:
    record, present = state.record, {task.entry.id for task in tasks if task.entry}
    for job in record.maintenance:
        if job.task and job.id not in present:
            gone = as_seen(kinds.RING_TASK, job.task, state.snapshot.tasks)
            closed = journal.close_job(
                record, job, state.now, journal.Outcome.ABANDONED, "it was deleted"
            )
            return Decision(closed, preconditions=(gone,))
    return None


def _statuses(state: ClusterState, wait: Wait | None) -> Iterator[tuple[Request, RingTaskStatus]]:
    record, full = state.record, _full_queues(state)
    message = wait.message if wait else "Waiting for its turn."
    for task in requests.requests_of(state, kinds.RING_TASK):
        job = record.maintenance_job(task.entry.id) if task.entry else None
        if job is None:
            queued = _queue_of_task(task) in full
            yield (
                task,
                RingTaskStatus(phase=TaskPhase.PENDING, message=_QUEUED if queued else message),
            )
            continue
        has_turn = any(each.job_id == job.id for each in record.operations)
        begun = has_turn or len(job.pods) < job.total or job.failures
        status = RingTaskStatus(
            phase=TaskPhase.RUNNING if begun else TaskPhase.PENDING,
            message=message,
            progress=journal.progress_of(job),
            started=job.since,
        )
        yield task, status
