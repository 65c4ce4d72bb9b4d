"""Whether the ring can spare a member: enough replicas, and enough disk. No unlock waives this."""

from collections.abc import Mapping

from services.cassandra.model.replication import user_keyspaces
from services.cassandra.model.ring import Keyspace
from services.cassandra.planning import diagnosis, gates
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Progress, Stall, Wait
from services.cassandra.planning.free_space import free_bytes
from services.cassandra.planning.operations.replication.keyspace_targets import as_planned
from shared.api.placement import BY_DATACENTER, FACTOR
from shared.api.quantity import MIB


def refusal(state: ClusterState, pod: str) -> Wait | None:
    keyspaces = state.snapshot.cql.keyspaces
    if keyspaces is None:
        return gates.READING_KEYSPACES
    datacenter = state.rack_of(pod).datacenter
    return _replica_refusal(state, datacenter, keyspaces) or _disk_refusal(state, pod)


def can_spare_replicas(state: ClusterState, pod: str) -> bool:
    """Whether the size that the spec gives its datacenter is enough for every keyspace."""
    keyspaces, datacenter = state.snapshot.cql.keyspaces, state.rack_of(pod).datacenter
    return keyspaces is not None and _replica_refusal(state, datacenter, keyspaces) is None


def datacenter_refusal(
    state: ClusterState, datacenter: str, keyspaces: Mapping[str, Keyspace]
) -> Wait | None:
    """For any of the members that would leave first."""
    racks = [rack for rack in state.racks_in(datacenter) if len(rack.members) > rack.wanted]
    disks = (_disk_refusal(state, rack.members[-1]) for rack in racks)
    return _replica_refusal(state, datacenter, keyspaces) or next(filter(None, disks), None)


def _replica_refusal(
    state: ClusterState, datacenter: str, keyspaces: Mapping[str, Keyspace]
) -> Wait | None:
    """Judged by the final size, so that a shrink which cannot finish does not start."""
    size = state.wanted_in(datacenter)
    total = min(sum(rack.wanted for rack in state.racks), len(state.record.local_members) - 1)
    for name, keyspace in user_keyspaces(as_planned(state, keyspaces)).items():
        by_datacenter = keyspace.strategy == BY_DATACENTER
        replicas = keyspace.replicas.get(datacenter if by_datacenter else FACTOR, 0)
        if by_datacenter and replicas and not size:
            return Wait(
                Stall.DATACENTER_IN_USE,
                f"Keyspace {name} keeps {replicas} replicas in {datacenter}, which would have 0 "
                f"members. Take {datacenter} out of its replication, or keep the datacenter.",
            )
        left, where = (size, datacenter) if by_datacenter else (total, "the ring")
        if replicas > left:
            return Wait(
                Stall.REPLICATION_TOO_HIGH,
                f"Keyspace {name} keeps {replicas} replicas in {where}, which would have {left} "
                "members. Lower its replication, or raise the size again.",
            )
    return None


def _disk_refusal(state: ClusterState, pod: str) -> Wait | None:
    rack, view = state.rack_of(pod), state.ring.view(pod)
    if view is None or not state.wanted_in(rack.datacenter):
        return None
    # Replicas are spread by rack, so a member's ranges pass to its rack while that has members.
    recipients = [each for each in rack.members if each != pod] or [
        each for each in state.members_in(rack.datacenter) if each != pod
    ]
    for recipient in recipients:
        if state.ring.view(recipient) is None:
            return diagnosis.trouble(state, recipient, Progress.MEMBERS_DOWN)
        if recipient in state.snapshot.unmeasured:
            return Wait(Progress.SHRINKING, f"Measuring the free space of {recipient}.")
        share, room = view.load_bytes // len(recipients), free_bytes(state, recipient)
        if room is not None and room < share:
            return Wait(
                Stall.INSUFFICIENT_DISK,
                f"{recipient} would receive about {share // MIB} MiB from {pod} and has "
                f"{room // MIB} MiB free. Raise storage.size or free some space, and the shrink "
                "goes on by itself.",
            )
    return None
