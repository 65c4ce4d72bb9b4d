"""Proving that the pods of members which seem down are as the cache has them.

Pods have their own watch, and one that is seen as it once was is asked at its old address.
"""

from collections.abc import Iterable

from services.cassandra.model.writes import FailedWrite, write_id
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Precondition, as_seen
from shared.api import kinds
from shared.api.steps import Confirm


def of(state: ClusterState, pods: Iterable[str]) -> tuple[Precondition, ...]:
    """Without those that admission refuses, which must not hold up the cure."""
    unprovable = refused(state)
    return tuple(as_seen(kinds.POD, p, state.snapshot.pods) for p in pods if p not in unprovable)


def refused(state: ClusterState) -> dict[str, FailedWrite]:
    """By pod. Admission judges a proof as it does any write."""
    failed = state.snapshot.failed_writes
    pods = {name: pod for name in state.down if (pod := state.pod(name))} if failed else {}
    found = {name: failed.get(write_id(Confirm(kinds.POD, pod))) for name, pod in pods.items()}
    return {name: refusal for name, refusal in found.items() if refusal}
