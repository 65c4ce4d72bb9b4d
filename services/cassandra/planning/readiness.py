"""Whether Cassandra is ready, and if not, the one reason that is most worth giving."""

from collections.abc import Iterator

from services.cassandra.planning import (
    diagnosis,
    gates,
    rebuilt_record,
)
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Progress, Rest, Wait, most_urgent
from services.cassandra.planning.layout import ordinal_of
from services.cassandra.planning.operations import secure, stop
from services.cassandra.planning.operations.replication import (
    datacenters,
    system_keyspaces,
)
from services.cassandra.planning.outside_addresses import shortfall as address_shortfall
from services.cassandra.planning.resources import claim_safety, encryption, volumes
from services.cassandra.planning.resources.stateful_sets import missing_claims
from services.cassandra.planning.shared_ring import lock_table
from services.cassandra.planning.shared_ring import report as shared_ring
from shared.api.operations import (
    Lane,
    Operation,
)
from shared.api.phrases import each_of, listed
from shared.api.record import DatacenterState, Phase


def unreadiness(state: ClusterState, proposed: Wait | None) -> Wait | None:
    """Judged from the facts alone. What the planner is waiting for only explains it better."""
    if wait := shared_ring.shortfall(state):
        return wait
    found = most_urgent(_shortfalls(state))
    if found is None or found.reason is Rest.STOPPED or proposed is None:
        return found
    if _change_under_way(state):
        # Its own account comes first, since its target is expected to be down. But it would wait
        # for ever for a member that cannot be asked.
        return most_urgent((proposed, diagnosis.lockout(state, state.snapshot.views)))
    return most_urgent((proposed, found))


def _change_under_way(state: ClusterState) -> Operation | None:
    operation = state.record.foremost_operation
    return operation if operation and operation.footprint.lane is not Lane.MAINTENANCE else None


def _shortfalls(state: ClusterState) -> Iterator[Wait | None]:
    record, racks = state.record, state.active_racks
    yield claim_safety.hold(state, stop.still_running(state))
    if operation := _change_under_way(state):
        yield Wait(Progress.APPLYING, f"{operation.type} is under way.")
    elif not any(rack.wanted or rack.members for rack in racks):
        yield Wait(Rest.STOPPED, "Every datacenter is stopped; the volumes are kept.")
        return
    yield missing_claims(state)
    yield rebuilt_record.shortfall(state)
    yield encryption.shortfall(state)
    yield address_shortfall(state)
    if state.down:
        yield diagnosis.trouble_among(state, state.down, Progress.MEMBERS_DOWN)
    if newcomers := [pod for rack in racks for pod in rack.newcomers]:
        yield diagnosis.trouble_among(state, newcomers, Progress.GROWING)
    if record.phase is Phase.RUNNING:
        yield from _ring_shortfalls(state)
    else:
        yield Wait(Progress.PROVISIONING, "The ring is not complete yet.")
    yield volumes.expansion_wait(state)


def _ring_shortfalls(state: ClusterState) -> Iterator[Wait | None]:
    record = state.record
    if surplus := [p for r in state.racks for p in r.members if ordinal_of(p) >= r.wanted]:
        yield Wait(Progress.SHRINKING, f"{each_of(surplus)} is yet to leave the ring.")
    if record.upgrade or state.spec.version != record.version:
        yield Wait(Progress.UPGRADING, f"Upgrading to {state.spec.version}.")
    if state.outdated:
        yield Wait(Progress.RESTARTING, f"{each_of(state.outdated)} is yet to be restarted.")
    if state.live_changes:
        yield Wait(
            Progress.RECONFIGURING, f"{each_of(state.live_changes)} is yet to take settings."
        )
    if pending := next((job for job in record.maintenance if job.required), None):
        yield Wait(
            Progress.MAINTAINING, f"The {pending.action} of {listed(pending.pods)} is pending."
        )
    for name, known in record.datacenters.items():
        wanted = state.spec.datacenter(name)
        if wanted and wanted.stopped != known.stopped:
            yield Wait(Progress.STOPPING, f"Datacenter {name} is yet to be stopped.")
        if state.members_in(name) and known.state is not DatacenterState.SERVING:
            yield Wait(Progress.REPLICATING, f"Datacenter {name} does not serve clients yet.")
    yield gates.unsettled(state, excusing_foreign=True)
    yield secure.login_problem(state)
    yield lock_table.shortfall(state)
    yield system_keyspaces.system_shortfall(state)
    yield datacenters.shortfall(state)
