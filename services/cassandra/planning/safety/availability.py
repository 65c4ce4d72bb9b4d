"""May a member go down now? Only if no token range then misses two replicas in a datacenter.

Members that this cluster does not manage count too. Their operators do not wait for ours, so in
their datacenters it is enough that no range loses a QUORUM of the whole ring for want of them.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache

from services.cassandra.model.members import Health, Location, Member, token_owners
from services.cassandra.model.ring import Keyspace
from services.cassandra.planning.safety.refusal import Refusal
from shared.api.caching import cached_property
from shared.api.placement import BY_DATACENTER, FACTOR, LOCAL, SIMPLE, Node, replica_sets


@dataclass(frozen=True)
class Availability:
    members: Mapping[str, Member]
    keyspaces: Mapping[str, Keyspace] | None
    is_site: bool = False  # it looks after its members while another site is out of reach

    def may_go_down(self, name: str, out: Collection[str]) -> Refusal | None:
        """`out` are the members of ours that are down, or are to go down with this one."""
        return self._in_its_datacenter(name, out) or self._across_datacenters(name, out)

    @cached_property
    def unmanaged_out(self) -> frozenset[str]:
        """Those of no pod of ours that are known to be down."""
        return frozenset(
            name
            for name, each in self.members.items()
            if each.location is not Location.LOCAL_POD and each.health is Health.DOWN
        )

    def _across_datacenters(self, name: str, out: Collection[str]) -> Refusal | None:
        """A quorum that is lost already holds nothing up, so a site that is cut off can restart."""
        foreign = {e for e in self.unmanaged_out if self.members[e].location is Location.FOREIGN}
        if self.is_site:
            heard = {each.datacenter for name, each in self.members.items() if name not in foreign}
            foreign = {each for each in foreign if self.members[each].datacenter in heard}
        if not foreign:
            return None
        if self.keyspaces is None or self._nodes is None:
            return Refusal(None, f"the ranges that {name} shares with them cannot be read")
        ours = {*out} - {name}
        for keyspace, each in self._distinct.items():
            is_placed = each.strategy in (SIMPLE, BY_DATACENTER)
            quorum = sum(each.replicas.values()) // 2 + 1
            ranges = replica_sets(self._nodes, each.strategy, each.replicas) if is_placed else ()
            for held in ranges:
                if name in held and held & foreign and len(held - foreign - ours) == quorum:
                    return Refusal(keyspace, f"some ranges of {keyspace} would lose their QUORUM")
        return None

    def _in_its_datacenter(self, name: str, out: Collection[str]) -> Refusal | None:
        member = self.members[name]
        # A host that nothing accounts for may be in any datacenter.
        others = {
            each
            for each in (*out, *self.unmanaged_out)
            if each != name and self.members[each].datacenter in (member.datacenter, "")
        }
        if not others:
            return None
        if self.keyspaces is None:
            reason = f"the keyspaces cannot be read, so {name} may share ranges with {min(others)}"
            return Refusal(None, reason)
        for keyspace, replication in self._distinct.items():
            if sharing := self._sharing(member, others, replication):
                reason = f"{name} and {min(sharing)} are replicas of the same ranges of {keyspace}"
                return Refusal(keyspace, reason)
        return None

    @cached_property
    def _distinct(self) -> dict[str, Keyspace]:
        """One keyspace for each way of replicating, and a user's where there is one."""
        first: dict[object, str] = {}
        keyspaces = self.keyspaces or {}
        for name in sorted(keyspaces, key=lambda each: (each.startswith("system"), each)):
            each = keyspaces[name]
            first.setdefault((each.strategy, frozenset(each.replicas.items())), name)
        return {name: keyspaces[name] for name in first.values()}

    @cached_property
    def _nodes(self) -> tuple[Node, ...] | None:
        return token_owners(self.members.values())

    @cached_property
    def _rack_counts(self) -> dict[str, int]:
        racks = defaultdict(set)
        for member in self.members.values():
            racks[member.datacenter].add(member.rack)
        return {datacenter: len(names) for datacenter, names in racks.items()}

    def _sharing(self, member: Member, others: set[str], keyspace: Keyspace) -> set[str]:
        if keyspace.strategy == LOCAL:
            return set()
        if keyspace.strategy not in (SIMPLE, BY_DATACENTER):
            return others
        by_datacenter = keyspace.strategy == BY_DATACENTER
        factor = keyspace.replicas.get(member.datacenter if by_datacenter else FACTOR, 0)
        if factor < 2:
            return set()
        if by_datacenter and factor <= self._rack_counts[member.datacenter]:
            # Each replica is then in a rack of its own, wherever the tokens are.
            others = {each for each in others if self.members[each].rack != member.rack}
        if not others or self._nodes is None:
            return others
        ranges = replica_sets(self._nodes, keyspace.strategy, keyspace.replicas)
        return others & _neighbours(ranges).get(member.name, set())


@lru_cache(maxsize=64)
def _neighbours(ranges: frozenset[frozenset[str]]) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for replicas in ranges:
        for name in replicas:
            found.setdefault(name, set()).update(replicas)
    return found
