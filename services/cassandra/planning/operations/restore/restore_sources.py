"""Judging a backup before a restore begins. Nothing is changed, and no operation is held up."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from services.cassandra.model.commands import InspectBackup, Inspection, ReadTokens, StartJob
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Decision, Progress, Stall, waiting
from services.cassandra.planning.operations.restore import matching
from shared.api.medusa import Medusa, RestoreFrom, Storage
from shared.api.node import pod_format
from shared.api.objects import is_deleting, key_of
from shared.api.phrases import listed
from shared.api.sidecar import NodeBackup, has_sidecar

UNANSWERED_PAUSE = timedelta(seconds=1)
REFUSED_PAUSE = timedelta(seconds=10)
_TOO_OLD = (
    "If it was made with members down, this ring's sidecars are too old to read it; "
    "run `ringkeeper task restart NAME` first"
)


@dataclass(frozen=True)
class Source:
    location: Storage
    parts: dict[str, NodeBackup]  # by pod

    @property
    def names(self) -> dict[str, str]:
        """By pod, the part to download. An absent member takes the schema from another's."""
        present = min(part.name for part in self.parts.values() if not part.absent)
        return {pod: present if part.absent else part.name for pod, part in self.parts.items()}


@dataclass(frozen=True)
class Unusable:
    reason: str
    retry: tuple[StartJob, ...] = ()


@dataclass(frozen=True)
class OtherShape:
    """The backup's files cannot go back as they are, so its tables must be loaded."""


def medusa_of(state: ClusterState) -> Medusa:
    return Medusa.model_validate(state.snapshot.owner["spec"].get("medusa", {}))


def for_initial_members(
    state: ClusterState, pods: Sequence[str]
) -> dict[str, tuple[int, ...]] | Decision:
    """The tokens that restoreFrom gives each initial member."""
    if (asked := state.spec.restore_from) is None:
        return {}
    found = _matched(state, "", asked, pods)
    if isinstance(found, OtherShape):
        return {}
    if isinstance(found, Source):
        return {pod: part.tokens for pod, part in found.parts.items()}
    return stalled_on(asked, found) if isinstance(found, Unusable) else found


def for_members(
    state: ClusterState, request: str, asked: RestoreFrom
) -> Source | OtherShape | Unusable | Decision:
    members = state.record.local_members
    found = _matched(state, request, asked, tuple(members))
    if not isinstance(found, Source):
        return found
    # A host ID keeps its tokens for life. Only another's has to be asked, which takes CQL.
    others = {
        pod: part for pod, part in found.parts.items() if part.host_id != members[pod].host_id
    }
    steps: list[StartJob] = []
    unknown = []
    for pod, part in others.items():
        name = f"tokens-{members[pod].host_id}"
        job = state.snapshot.jobs.get(name)
        if not (job and job.succeeded):
            unknown.append(pod)
            if pod in state.up:
                steps += state.attempt(name, ReadTokens(pod))
        elif job.result != part.tokens:
            return _other_shape(asked, f"{pod} owns other tokens than {part.name} did")
    if unknown:
        message = f"Waiting for {listed(unknown)} to say over CQL which tokens it owns."
        return waiting(Progress.RESTORING, message, *steps)
    return found


def stalled_on(asked: RestoreFrom, unusable: Unusable) -> Decision:
    return waiting(
        Stall.BACKUP_UNUSABLE,
        f"restoreFrom cannot use backup {asked.backup}: {unusable.reason}. It is tried again; "
        "correct the spec, or remove restoreFrom to start an empty cluster.",
        *unusable.retry,
    )


def _matched(
    state: ClusterState, request: str, asked: RestoreFrom, pods: Sequence[str]
) -> Source | OtherShape | Unusable | Decision:
    found = inspect(state, request, asked, pods)
    if not isinstance(found, Inspection):
        return found
    if reason := matching.unreadable(state, found.parts):
        return Unusable(reason)
    try:
        return Source(found.location, matching.parts_for(state, pods, found.parts))
    except matching.ShapeMismatch as mismatch:
        return _other_shape(asked, str(mismatch))


def _other_shape(asked: RestoreFrom, difference: str) -> OtherShape | Unusable:
    if asked.restore_auth:
        return Unusable(f"restoreAuth needs a ring of the backup's shape, but {difference}")
    return OtherShape()


def inspect(
    state: ClusterState, request: str, asked: RestoreFrom, pods: Sequence[str]
) -> Inspection | Unusable | Decision:
    medusa = medusa_of(state)
    if not medusa.enabled:
        return Unusable("medusa.enabled is not true")
    if wait := await_sidecars(state, pods):
        return wait
    formats = {pod: pod_format(state.snapshot.pods[pod]) for pod in sorted(pods)}
    reader = max(formats, key=formats.__getitem__)
    command = InspectBackup(reader, asked, medusa.location(key_of(state.snapshot.owner)))
    name = f"inspect-{hashlib.sha256(f'{request} {command}'.encode()).hexdigest()[:16]}"
    job = state.snapshot.jobs.get(name)
    if job and job.succeeded and isinstance(job.result, Inspection):
        return job.result
    if job and job.failure:
        too_old = formats[reader] == 1 and "is incomplete" in job.failure
        reason = f"{job.failure}. {_TOO_OLD}" if too_old else job.failure
        return Unusable(reason, state.attempt(name, command, REFUSED_PAUSE))
    detail = f": {job.error}" if job and job.error else ""
    steps = state.attempt(name, command, UNANSWERED_PAUSE)
    return waiting(Progress.RESTORING, f"Checking backup {asked.backup}{detail}.", *steps)


def await_sidecars(state: ClusterState, pods: Sequence[str]) -> Decision | None:
    if lacking := [pod for pod in pods if not _has_sidecar(state, pod)]:
        return waiting(Progress.RESTORING, f"Waiting for a Medusa sidecar in {listed(lacking)}.")
    return None


def _has_sidecar(state: ClusterState, name: str) -> bool:
    pod = state.pod(name)
    return pod is not None and not is_deleting(pod) and has_sidecar(pod)
