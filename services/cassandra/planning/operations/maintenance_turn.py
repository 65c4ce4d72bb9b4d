"""One turn of a maintenance job: asking its members, and recording what came of it."""

from collections.abc import Mapping
from datetime import timedelta

from services.cassandra.model import pods
from services.cassandra.model.commands import ForgetRebuiltRanges, Job, RunWork, StartJob, StopWork
from services.cassandra.model.ring import Work, WorkType
from services.cassandra.planning import journal
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Decision, Progress, Stall, Step, Wait
from services.cassandra.planning.journal import Outcome
from services.cassandra.planning.operations import repair_segments
from services.cassandra.planning.retries import TRIES, pause_after
from shared.api.operations import (
    Maintain,
    RepairCommand,
    RepairSegment,
    Target,
)
from shared.api.phrases import listed
from shared.api.record import MaintenanceJob, RingRecord
from shared.workloads.pods import is_ready

# In the error of 5.0 in a pod of format 1, when it is asked to go on with a rebuild.
_WILL_NOT_RESUME = "reset_bootstrap_progress"
SHORT_REPAIR = timedelta(seconds=3)  # one that has not lasted this long is cheaper run twice
# A call's outcome is soon forgotten, so it is journalled if the rest of its rack takes this long.
LONGEST_UNRECORDED = timedelta(minutes=1)


def make_way(state: ClusterState, operation: Maintain, cause: str) -> Decision | None:
    """The members keep their turn, and take it again later."""
    job = state.record.maintenance_job(operation.job_id)
    record = journal.end(state.record, operation, state.now, Outcome.ABANDONED, cause)
    return Decision(record, _stops(state, operation, WorkType(job.action)) if job else ())


def step(state: ClusterState, operation: Maintain, refusal: Wait | None) -> Decision:
    record, now = state.record, state.now
    job = record.maintenance_job(operation.job_id)
    if job is None:
        return _interrupt(state, operation) or Decision(journal.end(record, operation, now))
    calls = {t.pod: state.snapshot.jobs.get(_call(operation, t.pod)) for t in operation.targets}
    done = {pod for pod, call in calls.items() if call and call.succeeded}
    errors = {t.pod: e for t in operation.targets if (e := _error(state, job, t, calls[t.pod]))}
    busy = [pod for pod in calls if pod not in done and pod not in errors]
    if not busy:
        return _end_turn(state, operation, job, done, errors)
    if decision := _release_finished(state, operation, job, calls):
        return decision
    if decision := _journal_command(state, operation) or _prepare(state, operation, job):
        return decision
    steps = tuple(
        step
        for pod in busy
        if state.ring.view(pod)
        for step in state.attempt(_call(operation, pod), RunWork(pod, _work(state, operation, job)))
    )
    return Decision(steps=steps, wait=working(job, listed(busy), operation.segment))


def _release_finished(
    state: ClusterState, operation: Maintain, job: MaintenanceJob, calls: Mapping[str, Job | None]
) -> Decision | None:
    """Takes members out of a turn that others go on with. One that has failed gets a later turn."""
    ended = {
        pod: call
        for pod, call in calls.items()
        if call and call.finished and not call.outcome_unknown
        if state.now - call.finished >= LONGEST_UNRECORDED
    }
    if not ended:
        return None
    targets = tuple(each for each in operation.targets if each.pod not in ended)
    footprint = operation.footprint.copy_with(locked=tuple(each.pod for each in targets))
    record = journal.update(state.record, operation.copy_with(targets=targets, footprint=footprint))
    done = {pod for pod, call in ended.items() if call.succeeded}
    return Decision(journal.mark_done(record, job.id, done, state.now) if done else record)


def _call(operation: Maintain, pod: str, purpose: str = "maintain") -> str:
    return journal.job_name(f"{purpose}-{pod}", operation)


def _error(
    state: ClusterState, job: MaintenanceJob, target: Target, call: Job | None
) -> str | None:
    if call and not call.running and not call.outcome_unknown:
        return call.error and f"{target.pod}: {call.error}"
    pod, view = state.pod(target.pod), state.ring.view(target.pod)
    is_gone = state.ring.runs_no_jvm(target.pod) or target.pod in state.snapshot.lost_hosts
    is_closed = job.catches_up and not is_gone
    if pod is None or not (is_ready(pod) or is_closed) or (view and view.host_id != target.host_id):
        return f"{target.pod} went down"
    return None


def _work(state: ClusterState, operation: Maintain, job: MaintenanceJob) -> Work:
    command, segment = operation.command, operation.segment
    pod = state.snapshot.pods[operation.targets[0].pod] if command else None
    return Work(
        WorkType(job.action),
        keyspaces=(segment.end.keyspace,) if segment else job.keyspaces,
        tables=job.tables,
        source_datacenter=job.source_datacenter,
        tag=job.tag,
        force=job.catches_up,
        primary_ranges=repair_segments.takes_primary_ranges(state, job),
        segment=segment,
        resumes=command
        if pod and command and command.incarnation == pods.incarnation(pod)
        else None,
    )


def _journal_command(state: ClusterState, operation: Maintain) -> Decision | None:
    """So that this service, once restarted, follows that repair and starts no second beside it."""
    name = operation.targets[0].pod
    call, pod = state.snapshot.jobs.get(_call(operation, name)), state.pod(name)
    if not (call and pod and isinstance(call.result, RepairCommand)):
        return None
    command = call.result.copy_with(incarnation=pods.incarnation(pod))
    if command == operation.command or state.now - operation.since < SHORT_REPAIR:
        return None
    return Decision(journal.update(state.record, operation.copy_with(command=command)))


def _prepare(state: ClusterState, operation: Maintain, job: MaintenanceJob) -> Decision | None:
    """A rebuild skips the ranges that any earlier one fetched, which is right only for a retry."""
    pod = operation.targets[0].pod
    is_of_new_datacenter = not (job.task or job.keyspaces)
    if job.action != WorkType.REBUILD or is_of_new_datacenter or job.prepared == pod:
        return None
    name = _call(operation, pod, "forget")
    call = state.snapshot.jobs.get(name)
    if call and call.succeeded:
        return Decision(journal.with_job(state.record, job.copy_with(prepared=pod)))
    if call and not call.running:
        return _end_turn(state, operation, job, set(), {pod: f"{pod}: {call.error}"})
    return Decision(steps=state.attempt(name, ForgetRebuiltRanges(pod)), wait=working(job, pod))


def _end_turn(
    state: ClusterState,
    operation: Maintain,
    job: MaintenanceJob,
    done: set[str],
    errors: dict[str, str],
) -> Decision:
    record, segment = journal.end(state.record, operation, state.now), operation.segment
    if done and segment and not segment.is_last:
        progress = repair_segments.progress(state, min(done), segment)
        later = job.copy_with(repaired=progress, failures=0, error=None, retry_at=None)
        return Decision(journal.with_job(record, later))
    record = journal.mark_done(record, job.id, done, state.now) if done else record
    left = record.maintenance_job(job.id)
    return Decision(
        _failed(state, record, left, min(errors.values())) if errors and left else record
    )


def _interrupt(state: ClusterState, operation: Maintain) -> Decision | None:
    """Stop the turn of a task that was deleted. It is tried once, so it holds nothing up."""
    record = state.record
    closed = next((each for each in record.history if each.id == operation.job_id), None)
    if operation.job_id not in record.task_results or closed is None:
        return None
    present = [each.pod for each in operation.targets if state.pod(each.pod)]
    stops = (state.snapshot.jobs.get(_call(operation, pod, "stop")) for pod in present)
    if all(stop and not stop.running for stop in stops):
        return None
    action = WorkType(closed.type.lower())
    wait = Wait(Progress.MAINTAINING, f"Stopping the {action} on {listed(present)}.")
    return Decision(steps=_stops(state, operation, action), wait=wait)


def _stops(state: ClusterState, operation: Maintain, action: WorkType) -> tuple[Step, ...]:
    names = {each.pod: _call(operation, each.pod, "stop") for each in operation.targets}
    return tuple(
        StartJob(name, StopWork(pod, action, _call(operation, pod)))
        for pod, name in names.items()
        if state.pod(pod) and name not in state.snapshot.jobs
    )


def _failed(state: ClusterState, record: RingRecord, job: MaintenanceJob, error: str) -> RingRecord:
    failures = job.failures + 1
    if job.task and failures >= TRIES:
        detail = f"{job.action} failed {failures} times, last on {error}"
        return journal.close_job(record, job, state.now, Outcome.FAILED, detail)
    later = job.copy_with(
        failures=failures, error=error, retry_at=state.now + pause_after(failures)
    )
    if _WILL_NOT_RESUME in error:
        # A datacenter that is still being rebuilt may take no login, which forgetting needs.
        later = later.copy_with(prepared=None, action=job.action if job.task else WorkType.REPAIR)
    return journal.with_job(record, later)


def working(job: MaintenanceJob, pod: str, segment: RepairSegment | None = None) -> Wait:
    if job.error is None:
        part = f", at table {segment.end.keyspace}.{segment.end.table}" if segment else ""
        return Wait(Progress.MAINTAINING, f"Running {job.action} on {pod}{part}: {job.cause}.")
    way_out = " unlockNextOperation lets its members serve without it." if job.catches_up else ""
    return Wait(
        Stall.OPERATION_FAILING if job.failures >= TRIES else Progress.MAINTAINING,
        f"The {job.action} failed on {job.error}. It is retried; that pod's log has more.{way_out}",
    )
