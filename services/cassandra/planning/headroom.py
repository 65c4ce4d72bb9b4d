"""Whether the ring can spare a member: enough replicas, and enough disk. No unlock waives this."""

from collections.abc import Mapping

from services.cassandra.manifests.children import capacity_of
from services.cassandra.planning import gates, replication
from services.cassandra.planning.keyspace_targets import as_planned
from services.cassandra.planning.moves import Progress, Stall, Wait
from services.cassandra.planning.situation import Situation
from services.cassandra.ring import Keyspace
from shared.api.quantity import MIB, amount


def refusal(situation: Situation, pod: str) -> Wait | None:
    keyspaces = situation.snapshot.cql.keyspaces
    if keyspaces is None:
        return replication.READING_KEYSPACES
    datacenter = situation.rack_of(pod).datacenter
    return _replica_refusal(situation, datacenter, keyspaces) or _disk_refusal(situation, pod)


def datacenter_refusal(
    situation: Situation, datacenter: str, keyspaces: Mapping[str, Keyspace]
) -> Wait | None:
    """For any of the members that would leave first."""
    racks = [rack for rack in situation.racks_in(datacenter) if len(rack.members) > rack.wanted]
    disks = (_disk_refusal(situation, rack.members[-1]) for rack in racks)
    return _replica_refusal(situation, datacenter, keyspaces) or next(filter(None, disks), None)


def _replica_refusal(
    situation: Situation, datacenter: str, keyspaces: Mapping[str, Keyspace]
) -> Wait | None:
    """Judged by the final size, so that a shrink which cannot finish does not start."""
    size = situation.wanted_in(datacenter)
    total = min(sum(rack.wanted for rack in situation.racks), len(situation.record.members) - 1)
    for name, keyspace in replication.user_keyspaces(as_planned(situation, keyspaces)).items():
        by_datacenter = keyspace.strategy == replication.BY_DATACENTER
        replicas = keyspace.replicas.get(datacenter if by_datacenter else "replication_factor", 0)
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


def _disk_refusal(situation: Situation, pod: str) -> Wait | None:
    rack, view = situation.rack_of(pod), situation.ring.view(pod)
    if view is None or not situation.wanted_in(rack.datacenter):
        return None
    # Replicas are spread by rack, so a member's ranges pass to its rack while that has members.
    heirs = [each for each in rack.members if each != pod] or [
        each for each in situation.members_in(rack.datacenter) if each != pod
    ]
    for heir in heirs:
        if situation.ring.view(heir) is None:
            return gates.trouble(situation, heir, Progress.MEMBERS_DOWN)
        share, room = view.load_bytes // len(heirs), _room(situation, heir)
        if room is not None and room < share:
            return Wait(
                Stall.INSUFFICIENT_DISK,
                f"{heir} would receive about {share // MIB} MiB from {pod} and has "
                f"{room // MIB} MiB free. Raise storage.size or free some space, and the shrink "
                "goes on by itself.",
            )
    return None


def _room(situation: Situation, pod: str) -> int | None:
    """Cassandra cannot tell its free space, so this is the claim's capacity less its live data."""
    view, claim = situation.ring.view(pod), situation.claim(pod)
    capacity = capacity_of(claim)
    if view is None or capacity is None:
        return None
    return max(0, int(amount(capacity)) - view.load_bytes)
