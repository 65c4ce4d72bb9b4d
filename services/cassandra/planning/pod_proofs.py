"""Proving that pods are as the cache has them, since their watch may lag behind the record's."""

from collections.abc import Iterable

from services.cassandra.model.writes import FailedWrite, write_id
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Precondition, as_seen
from shared.api import kinds
from shared.api.steps import Confirm


def of(state: ClusterState, pods: Iterable[str]) -> tuple[Precondition, ...]:
    """Without those that admission refuses, which must not hold up the cure."""
    provable = (pod for pod in pods if not _refusal(state, pod))
    return tuple(as_seen(kinds.POD, pod, state.snapshot.pods) for pod in provable)


def refused(state: ClusterState) -> dict[str, FailedWrite]:
    """By pod that is down."""
    return {pod: refusal for pod in state.down if (refusal := _refusal(state, pod))}


def _refusal(state: ClusterState, name: str) -> FailedWrite | None:
    """Admission judges a proof as it does any write."""
    failed, pod = state.snapshot.failed_writes, state.pod(name)
    return failed.get(write_id(Confirm(kinds.POD, pod))) if failed and pod else None
