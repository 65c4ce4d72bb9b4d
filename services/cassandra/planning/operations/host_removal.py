"""Asking a member to run `nodetool removenode`, for the removal of a member or of a site."""

from collections.abc import Set

from services.cassandra.model.commands import Job, RemoveHost, StartJob
from services.cassandra.planning.cluster_state import ClusterState
from shared.api.node import pod_format
from shared.api.operations import RemoveNode, RemoveSite

Removal = RemoveNode | RemoveSite


def coordinators(state: ClusterState) -> list[str]:
    """Returns the members that can be asked. Pods of format 1 do not allow the call."""
    return [pod for pod in state.up if pod_format(state.snapshot.pods[pod]) > 1]


def needs_coordinator(state: ClusterState, operation: Removal, call: Job | None) -> bool:
    """A coordinator that has gone down is replaced only once the call to it has ended."""
    return operation.coordinator not in coordinators(state) and not (call and call.running)


def is_leaving(state: ClusterState, host_id: str | None) -> bool:
    return not state.ring.addresses_of(host_id or "").isdisjoint(state.ring.leaving)


def attempt(
    state: ClusterState, operation: Removal, name: str, host_id: str, given_up: Set[str]
) -> tuple[StartJob, ...]:
    """`given_up` are the addresses of the hosts that this operation is to remove."""
    assert operation.coordinator is not None
    # Cassandra forces out every node that is leaving, a live one too.
    force = operation.forced and state.ring.leaving <= given_up
    return state.attempt(name, RemoveHost(operation.coordinator, host_id, force))
