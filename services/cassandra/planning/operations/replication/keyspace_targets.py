"""What each CassandraKeyspace asks of the ring, and how much of that the ring can give now."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from services.cassandra.model.replication import SYSTEM_KEYSPACES, replicas_of
from services.cassandra.model.ring import Keyspace
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.operations.replication.alter import own_part
from shared.api import data
from shared.api.merging import is_ours
from shared.api.objects import Obj
from shared.api.phrases import listed
from shared.api.placement import BY_DATACENTER, FACTOR, SIMPLE
from shared.api.record import DatacenterState
from shared.api.site import LOCK_KEYSPACE

FOLLOWING_REPLICAS = 3
CONSENT_REQUIRED = "ConsentRequired"
_RESERVED = {
    *SYSTEM_KEYSPACES,
    LOCK_KEYSPACE,
    *("system", "system_schema", "system_views", "system_virtual_schema"),
}

Replicas = dict[str, int]  # by datacenter, with no zero


class Refusal(StrEnum):
    STRATEGY_DIFFERS = "StrategyDiffers"
    SYSTEM_KEYSPACE = "SystemKeyspace"
    TOO_FEW_MEMBERS = "TooFewMembers"
    UNKNOWN_DATACENTER = "UnknownDatacenter"


@dataclass(frozen=True)
class Managed:
    """One keyspace that a resource names."""

    state: ClusterState
    name: str
    resource: Obj
    actual: Keyspace | None

    @property
    def stated(self) -> Mapping[str, int]:
        """The replication in the spec, which is empty for a keyspace that follows the ring."""
        return self.resource["spec"].get("replication") or {}

    @property
    def current(self) -> Replicas:
        """All but the entries of foreign datacenters, which no resource governs."""
        return own_part(self.state, self.whole)

    @property
    def whole(self) -> Replicas:
        return replicas_of({self.name: self.actual} if self.actual else {}, self.name)

    @property
    def final(self) -> Replicas:
        """Once the ring is as its spec asks."""
        sizes = {each.name: each.total for each in self.state.spec.datacenters if each.total}
        return dict(self.stated) or {
            name: min(FOLLOWING_REPLICAS, size) for name, size in sizes.items()
        }

    @property
    def reachable(self) -> Replicas:
        """The part of `final` that members which serve clients can hold now."""
        return {
            name: min(count, len(self.state.members_in(name)))
            for name, count in self.final.items()
            if serves(self.state, name)
        }

    @property
    def raised(self) -> Replicas | None:
        """One replica more in all, so that every quorum, local or not, holds each quorum write."""
        current = self.current
        short = [name for name, count in self.reachable.items() if current.get(name, 0) < count]
        if not short:
            return None
        neediest = min(short, key=lambda name: (current.get(name, 0), name))
        return {**current, neediest: current.get(neediest, 0) + 1}

    @property
    def may_add_empty_replica(self) -> bool:
        """Whether its user accepts reads that miss rows, or it is ours, or it has none to miss."""
        return bool(
            self.resource["spec"].get("acceptStaleReads")
            or is_ours(self.resource, self.state.snapshot.owner)
            or (self.actual and not self.actual.has_tables)
        )

    @property
    def needs_consent(self) -> bool:
        return bool(self.raised and not self.converted and not self.may_add_empty_replica)

    def rises_before_join(self, datacenter: str, members: int) -> bool:
        """Whether to add a replica for the next node of a datacenter with so many members.

        A quorum of two replicas is two, which one member cannot give.
        """
        keeps_quorum = members > 1 or self.resource["spec"].get("acceptQuorumOutage", False)
        return keeps_quorum and members < self.final.get(datacenter, 0)

    @property
    def lowered(self) -> Replicas | None:
        """A step towards the replicas that are wanted, once all of those hold their data.

        One that follows the ring keeps what it has for as long as the members do, since the
        shrink may yet be refused. It also keeps the replica of a removed member that is to have a
        successor.
        """
        current = self.current
        if self.stated:
            kept = self.final if self.reachable == self.final else current
        else:
            kept = {
                name: min(count, FOLLOWING_REPLICAS, max(members, self.final.get(name, 0)))
                for name, count in current.items()
                if (members := len(self.state.members_in(name)))
            }
        return self.step_down_to(kept) if kept and not self.raised else None

    def step_down_to(self, kept: Replicas) -> Replicas | None:
        """One replica fewer, which leaves one of every quorum write; or one datacenter fewer."""
        current = self.current
        name = next(iter(losers(current, kept)), None)
        if name is None:
            return None
        others = {each: count for each, count in current.items() if each != name}
        return {**others, name: current[name] - 1} if kept.get(name) else others

    @property
    def converted(self) -> Replicas | None:
        """A SimpleStrategy keyspace by datacenter, if that leaves every row where it is."""
        if self.actual is None or self.actual.strategy != SIMPLE:
            return None
        if self.state.record.shares_ring:
            return None
        racks = [rack for rack in self.state.racks if rack.members]
        factor = self.actual.replicas.get(FACTOR, 0)
        members = len(self.state.record.local_members)
        if len({rack.datacenter for rack in racks}) != 1 or not factor:
            return None
        same_places = len(racks) == 1 or factor == 1 or factor >= members
        return {racks[0].datacenter: min(factor, members)} if same_places else None

    @property
    def refusal(self) -> tuple[Refusal, str] | None:
        """While there is one, the keyspace is left as it is."""
        if self.name.lower() in _RESERVED:
            owner = "Ringkeeper" if self.name.lower() == LOCK_KEYSPACE else "Cassandra"
            message = f"{self.name} is {owner}'s own, and its replication follows the ring."
            return Refusal.SYSTEM_KEYSPACE, f"{message} Delete this resource."
        sizes = {each.name: each.total for each in self.state.spec.datacenters}
        for name, count in sorted(self.stated.items()):
            if name in self.state.record.foreign_datacenters:
                message = f"replication names datacenter {name!r}, which others manage."
                return Refusal.UNKNOWN_DATACENTER, f"{message} Leave it out; it keeps its replicas."
            if name not in sizes:
                message = f"replication names datacenter {name!r}; the cluster has {listed(sizes)}."
                return Refusal.UNKNOWN_DATACENTER, message
            if count > sizes[name]:
                message = f"{count} replicas do not fit in {name}, whose size is {sizes[name]}."
                return Refusal.TOO_FEW_MEMBERS, f"{message} Lower them, or raise the size."
        if self.actual and self.actual.strategy != BY_DATACENTER and not self.converted:
            return Refusal.STRATEGY_DIFFERS, (
                f"{self.name} uses {self.actual.strategy}, and a change of strategy would send "
                f"reads to members that lack its rows. Alter it to {BY_DATACENTER} and repair it "
                "while no client reads it."
            )
        return None


def managed_keyspaces(state: ClusterState) -> list[Managed]:
    """Those that exist and whose resource can be followed. None while keyspaces are unread."""
    actual = state.snapshot.cql.keyspaces or {}
    found = (
        Managed(state, name, resource, actual[name])
        for name, resource in sorted(data.holders(state.snapshot.keyspaces.values()).items())
        if name in actual
    )
    return [each for each in found if not each.refusal]


def as_planned(state: ClusterState, keyspaces: Mapping[str, Keyspace]) -> dict[str, Keyspace]:
    """The keyspaces as they will be once their resources have been followed."""
    managed = managed_keyspaces(state)
    return {**keyspaces, **{each.name: Keyspace(BY_DATACENTER, each.final) for each in managed}}


def losers(before: Replicas, after: Replicas) -> list[str]:
    return sorted(name for name, count in before.items() if count > after.get(name, 0))


def serves(state: ClusterState, datacenter: str) -> bool:
    known = state.record.datacenters.get(datacenter)
    return bool(known and known.state is DatacenterState.SERVING and state.members_in(datacenter))
