"""Giving one order of a restore to every member's sidecar, and telling who is still awaited."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta

from services.cassandra.model.commands import CallSidecar, Job
from services.cassandra.planning import diagnosis, journal
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Decision, Progress, Step, waiting
from services.cassandra.planning.operations.restore import restore_sources
from services.cassandra.planning.operations.restore.restore_sources import REFUSED_PAUSE
from shared.api.node import pod_format
from shared.api.objects import is_deleting, uid_of
from shared.api.operations import (
    Restore,
    RestoreRing,
)
from shared.api.sidecar import Action, Result, SidecarRequest
from shared.workloads.pods import address_of

ASK_AGAIN = timedelta(seconds=0.5)


@dataclass(frozen=True)
class Round:
    """One order, given to every member."""

    left: tuple[str, ...]
    untried: tuple[str, ...]
    steps: tuple[Step, ...]
    refusal: str | None
    silence: str | None
    unfilled: bool = False  # a member has found that every replica needs a repair


def ask(
    state: ClusterState,
    operation: RestoreRing,
    verb: Action,
    *,
    until_stopped: bool = False,
    among: Iterable[str] | None = None,
) -> Round:
    """A member that an unlock has left out gets one try, and is not waited for after that."""
    restore = operation.restore
    left: list[str] = []
    untried: list[str] = []
    refusals: list[str] = []
    silences: list[str] = []
    steps: list[Step] = []
    unfilled = False
    for member in restore.sources if among is None else among:
        pod = state.pod(member)
        pod = None if pod is None or is_deleting(pod) else pod
        name = journal.job_name(f"restore-{verb}-{member}", operation)
        if until_stopped or verb is Action.APPLY:  # these are about one pod, and not its volume
            name += f"-{uid_of(pod) if pod else 'none'}"
        job = state.snapshot.jobs.get(name, Job())
        stopped = isinstance(job.result, Result) and job.result.stopped
        unfilled |= isinstance(job.result, Result) and job.result.unfilled
        if job.succeeded and (stopped or not until_stopped):
            continue
        # The sidecar of format 1 can misplace files, and erases the data that it replaces.
        reachable = pod and address_of(pod) and (pod_format(pod) > 1 or verb is Action.ABORT)
        if member in restore.left_out and (job.finished or job.error or not reachable):
            continue
        left.append(member)
        refused = bool(job.failure)
        if job.error:
            (refusals if refused else silences).append(f"{member}: {job.error}")
        if reachable:
            untried += [] if job.error else [member]
            command = CallSidecar(member, _order(state, restore, verb, member))
            steps += state.attempt(name, command, REFUSED_PAUSE if refused else ASK_AGAIN)
    refusal, silence = (next(iter(each), None) for each in (refusals, silences))
    return Round(tuple(left), tuple(untried), tuple(steps), refusal, silence, unfilled)


def awaiting(state: ClusterState, doing: str, asked: Round, way_out: str) -> Decision:
    snapshot = state.snapshot
    broken = [
        name
        for name in asked.left
        if name in snapshot.lost_disks
        or name in snapshot.lost_hosts
        or name in snapshot.refused_pods
        or ((pod := state.pod(name)) and diagnosis.is_broken(state, pod))
    ]
    # A member whose Cassandra is broken can still be restored, as long as its sidecar answers.
    if broken and (asked.silence or asked.refusal or not asked.untried):
        trouble = diagnosis.trouble_among(state, broken, Progress.RESTORING)
        return waiting(trouble.reason, f"{doing}. {trouble.message} {way_out}", *asked.steps)
    problem = asked.refusal or asked.silence
    message = f"{doing}; {problem}. {way_out}" if problem else f"{doing}."
    return waiting(Progress.RESTORING, message, *asked.steps)


def _order(state: ClusterState, restore: Restore, verb: Action, member: str) -> SidecarRequest:
    order = SidecarRequest(
        verb=verb,
        id=restore.id if restore.attempt == 1 else f"{restore.id}-{restore.attempt}",
        at=restore.at,
        restore_grants=restore.restore_auth,
        # In place, another ring's newer password for a role of the same name would lock us out.
        add_roles=restore.restore_auth and restore.request is None,
    )
    if verb is not Action.DOWNLOAD:
        return order
    return order.copy_with(
        backup=restore.asked.backup,
        storage=restore.location,
        source=restore.sources[member],
        schema_only=member in restore.absent,
        bandwidth=restore_sources.medusa_of(state).bytes_per_second,
    )
