"""Whose turn of a maintenance job is next: one member's, or a whole rack's."""

from collections.abc import Iterator
from functools import partial

from services.cassandra.model.ring import WorkType
from services.cassandra.planning import absences, diagnosis, journal
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Decision, Progress, Stall, Wait
from services.cassandra.planning.operations import repair_segments
from services.cassandra.planning.operations.maintenance_turn import make_way, step, working
from services.cassandra.planning.procedure import (
    Offer,
    Procedure,
    Proposal,
    Proposer,
    Purpose,
)
from services.cassandra.planning.retries import TRIES
from shared.api.operations import (
    Footprint,
    Lane,
    Maintain,
)
from shared.api.phrases import listed
from shared.api.record import MaintenanceJob, Phase
from shared.api.report import Concern

_LIGHT = (WorkType.FLUSH, WorkType.SNAPSHOT, WorkType.CLEAR_SNAPSHOT)
_STREAMING = (WorkType.REPAIR, WorkType.REBUILD)


def propose_required(state: ClusterState) -> Offer:
    jobs = state.record.maintenance
    return propose_turn(state, [job for job in jobs if job.required and not job.catches_up])


def propose_catching_up(state: ClusterState) -> Offer:
    begun = {each.job_id for each in state.record.operations}
    jobs = state.record.maintenance
    return propose_turn(state, [job for job in jobs if job.catches_up and job.id not in begun])


def propose_optional(state: ClusterState) -> Offer:
    if state.record.phase is not Phase.RUNNING:
        return None
    actions = {action.value for action in WorkType}
    jobs = [
        job
        for job in state.record.maintenance
        if not job.required and job.action in actions and not _premature(state, job)
    ]
    return propose_turn(state, jobs)


def failing(state: ClusterState) -> Iterator[Concern]:
    for job in state.record.maintenance:
        if not job.required and job.failures >= TRIES:
            yield Concern(reason="MaintenanceFailing", message=working(job, "").message)


def _premature(state: ClusterState, job: MaintenanceJob) -> bool:
    """Each further join would call for another cleanup."""
    if job.datacenter is None:
        return False
    return len(state.members_in(job.datacenter)) < state.wanted_in(job.datacenter)


def propose_turn(state: ClusterState, jobs: list[MaintenanceJob]) -> Offer:
    return tuple(_offer(state, job) for job in jobs)


def _offer(state: ClusterState, job: MaintenanceJob) -> Offer:
    free = [
        each for each in job.pods if _can_work(state, job, each) and not state.operation_on(each)
    ]
    begun = job.repaired.pod if job.repaired else job.prepared
    pod = begun if begun and begun in free else next(iter(free), job.pods[0])
    if wait := _obstacle(state, job, pod):
        return Decision(wait=wait)
    spreads = state.spec.concurrency == "Rack" and job.action not in _STREAMING and pod in free
    wanted = Footprint(
        lane=Lane.RECOVERY if job.catches_up else Lane.RING if job.required else Lane.MAINTENANCE,
        locked=state.rack_of(pod).own(free) if spreads else (pod,),
        streams=job.action in _STREAMING,
        needs_steady_ownership=job.action in (*_STREAMING, WorkType.CLEANUP),
    )
    is_heavy = not job.required and job.action not in _LIGHT
    return Proposal(wanted, partial(_begin, state, job), spreads=spreads, voluntary=is_heavy)


def _can_work(state: ClusterState, job: MaintenanceJob, pod: str) -> bool:
    return absences.has_returned(state, pod) if job.catches_up else pod in state.ring.up


def _begin(state: ClusterState, job: MaintenanceJob, granted: Footprint) -> Decision:
    is_repair = job.action == WorkType.REPAIR
    operation = Maintain(
        cause=job.cause,
        since=state.now,
        footprint=granted,
        targets=tuple(map(state.target, granted.locked)),
        job_id=job.id,
        segment=repair_segments.next_segment(state, job, granted.locked[0]) if is_repair else None,
    )
    wait = working(job, listed(granted.locked), operation.segment)
    return Decision(journal.begin(state.record, operation), wait=wait)


def _obstacle(state: ClusterState, job: MaintenanceJob, pod: str) -> Wait | None:
    if state.rack_of(pod).stopped:
        message = f"The {job.action} of {pod} waits for its datacenter to be started."
        return Wait(Stall.DATACENTER_STOPPED, message)
    if not _can_work(state, job, pod):
        return diagnosis.trouble(state, pod, Progress.MEMBERS_DOWN)
    if job.catches_up and (wait := absences.lack_of_a_source(state, job)):
        return wait
    if job.retry_at and state.now < job.retry_at:
        return working(job, pod)
    if job.action == WorkType.SNAPSHOT:
        return None
    if state.record.upgrade and (job.action in _STREAMING or not job.required):
        mixed = len({view.release.rpartition(".")[0] for view in state.ring.trusted_views.values()})
        if mixed > 1 or not job.required:
            return Wait(Progress.UPGRADING, f"The {job.action} waits for the upgrade to end.")
    return None


PROCEDURE = Procedure(
    proposers=(
        Proposer(Purpose.CATCH_UP, propose_catching_up),
        Proposer(Purpose.REQUIRED_MAINTENANCE, propose_required),
        Proposer(Purpose.OPTIONAL_MAINTENANCE, propose_optional),
    ),
    step=step,
    make_way=make_way,
)
