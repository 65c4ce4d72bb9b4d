"""The findings that need a look at the ring. None quotes a load, so growing data changes none."""

from collections.abc import Iterable, Iterator, Mapping

from services.cassandra.config.schemas import CHECKED_PATCH
from services.cassandra.model.replication import user_keyspaces
from services.cassandra.model.ring import Keyspace
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.free_space import free_bytes
from shared.api.checkup import Check, Checkup, Finding, Unchecked
from shared.api.conditions import read_status
from shared.api.phrases import listed
from shared.api.placement import BY_DATACENTER, FACTOR, SIMPLE
from shared.api.report import Concern

# A size-tiered compaction can need as much room again as the data that it rewrites. These
# are shares of live data in the sum of that and the free space.
FULL = 0.5
# Load falls and rises with each compaction, so a finding lasts until it is well below that.
ROOMY = 0.45
_DISK_FILLING = "DiskFilling"
# Warnings that stand in the way of production, each with its check and its cure.
_CURES = {
    "SharedHost": (
        Check.HOSTS,
        "Add hosts and set cassandra.antiAffinity: Required. A member whose volume is local to "
        "its host moves only with `ringkeeper task replace`.",
    ),
    "CertificatesNeedCare": (
        Check.CERTIFICATES,
        "Restore or renew the CA, and give clients the new one. Ringkeeper renews the members' "
        "certificate while the cluster is not paused and its spec is accepted.",
    ),
}


def checkup(state: ClusterState, warnings: Iterable[Concern]) -> Checkup:
    return Checkup.of(
        *_replication(state),
        *_among(warnings),
        *(result for name in state.record.datacenters for result in _disks(state, name)),
        *_release(state),
    )


def with_one_replica(keyspaces: Mapping[str, Keyspace], datacenter: str) -> list[str]:
    """The user keyspaces of which any member of this datacenter holds rows alone there."""
    return [
        name
        for name, each in user_keyspaces(keyspaces).items()
        if each.replicas.get(FACTOR if each.strategy == SIMPLE else datacenter) == 1
    ]


def _among(warnings: Iterable[Concern]) -> Iterator[Finding]:
    for each in warnings:
        if each.reason in _CURES:
            check, cure = _CURES[each.reason]
            yield Finding(check=check, reason=each.reason, message=each.message, cure=cure)


def _replication(state: ClusterState) -> Iterator[Finding | Unchecked]:
    if state.snapshot.cql.keyspaces is None:
        yield Unchecked(check=Check.REPLICATION, message="The keyspaces cannot be read now.")
        return
    keyspaces = user_keyspaces(state.snapshot.cql.keyspaces)
    if simple := [name for name, each in keyspaces.items() if each.strategy == SIMPLE]:
        yield Finding(
            check=Check.REPLICATION,
            reason=SIMPLE,
            message=f"{SIMPLE} ignores racks and datacenters when it places {listed(simple)}.",
            cure=f"Declare a CassandraKeyspace for each. That converts it to {BY_DATACENTER} if no "
            "row changes place, and otherwise says what to do.",
        )
    for datacenter in state.record.datacenters:
        if not state.wanted_in(datacenter):
            continue
        if single := with_one_replica(keyspaces, datacenter):
            yield Finding(
                check=Check.REPLICATION,
                datacenter=datacenter,
                reason="OneReplica",
                message=f"{datacenter} has only one replica of {listed(single)}. Each restart "
                "makes rows unavailable there, and a lost disk loses that copy.",
                cure="Raise each to 3 replicas with a CassandraKeyspace, which repairs as it goes.",
            )
        yield from _racks(state, datacenter, keyspaces)


def _racks(
    state: ClusterState, datacenter: str, keyspaces: Mapping[str, Keyspace]
) -> Iterator[Finding]:
    """Judged by the wanted sizes, since a datacenter that grows is uneven on the way."""
    sizes = [rack.wanted for rack in state.racks_in(datacenter) if rack.wanted]
    factors = {
        name: each.replicas.get(datacenter, 0)
        for name, each in keyspaces.items()
        if each.strategy == BY_DATACENTER
    }
    if exposed := {name: n for name, n in factors.items() if _rack_holds_quorum(sizes, n)}:
        yield Finding(
            check=Check.REPLICATION,
            datacenter=datacenter,
            reason="TooFewRacks",
            message=f"{datacenter} has fewer racks than replicas of {listed(exposed)}, so the loss "
            "of one rack can take a quorum with it.",
            cure=f"Give it {max(exposed.values())} racks of equal size, each in a zone of its own.",
        )
    if len(set(sizes)) > 1 and (whole := [name for name, n in factors.items() if n == len(sizes)]):
        yield Finding(
            check=Check.REPLICATION,
            datacenter=datacenter,
            reason="UnevenRacks",
            message=f"Each rack of {datacenter} holds all of {listed(whole)}, so the members of "
            "its smaller racks hold more than the others.",
            cure=f"Make its size a multiple of {len(sizes)}.",
        )


def _rack_holds_quorum(sizes: list[int], factor: int) -> bool:
    """Whether one rack may hold so many replicas of a range that the rest are no quorum."""
    # Cassandra gives each rack one replica, and the others to whichever members come next.
    most = min(factor - len(sizes) + 1, max(sizes))
    return most > 1 and factor - most <= factor // 2


def _disks(state: ClusterState, datacenter: str) -> Iterator[Finding | Unchecked]:
    fullest, is_whole = 0.0, True
    for pod in state.members_in(datacenter):
        view, free = state.ring.view(pod), free_bytes(state, pod)
        # A member that is starting has not counted its SSTables yet.
        if view and view.mode != "STARTING" and free is not None:
            fullest = max(fullest, view.load_bytes / (view.load_bytes + free or 1))
        else:
            is_whole = False
    if fullest > FULL or (fullest > ROOMY and _was_filling(state, datacenter)):
        yield Finding(
            check=Check.DISKS,
            datacenter=datacenter,
            reason=_DISK_FILLING,
            message=f"A volume in {datacenter} has about as much live data as free space, or more, "
            "which may leave too little for compactions and snapshots.",
            cure="Raise storage.size, clear snapshots, or add members. `ringkeeper status` gives "
            "each member's figures.",
        )
    elif not is_whole:
        message = f"The load or the volume of a member of {datacenter} is unknown now."
        yield Unchecked(check=Check.DISKS, datacenter=datacenter, message=message)


def _was_filling(state: ClusterState, datacenter: str) -> bool:
    before = read_status(state.snapshot.owner).checkup or Checkup()
    return any((f.reason, f.datacenter) == (_DISK_FILLING, datacenter) for f in before.findings)


def _release(state: ClusterState) -> Iterator[Finding]:
    line, _, patch = state.record.version.rpartition(".")
    if int(patch) < CHECKED_PATCH[line]:
        newest = f"{line}.{CHECKED_PATCH[line]}"
        yield Finding(
            check=Check.RELEASE,
            reason="NewerPatch",
            message=f"The ring runs Cassandra {line}.{patch}, and lacks the fixes of {newest}.",
            cure=f'Set cassandra.version to "{newest}" or later.',
        )
