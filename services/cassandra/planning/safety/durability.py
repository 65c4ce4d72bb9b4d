"""May a member's copy be discarded? Only if another member that is up has each of its rows."""

from collections.abc import Collection, Mapping

from services.cassandra.model.members import Health, Member, token_owners
from services.cassandra.model.ring import Keyspace
from services.cassandra.planning.safety.refusal import Refusal
from shared.api.phrases import listed
from shared.api.placement import BY_DATACENTER, FACTOR, LOCAL, SIMPLE, replica_sets


def may_discard(
    members: Mapping[str, Member],
    keyspaces: Mapping[str, Keyspace] | None,
    discarded: Collection[str],
    unrepaired: Collection[str] = (),
) -> Refusal | None:
    """`unrepaired` are the keyspaces in which one replica of each range may still be empty."""
    if keyspaces is None:
        return Refusal(None, "the keyspaces cannot be read, so other copies cannot be counted")
    missing = {name for name, each in members.items() if each.health is not Health.UP}
    missing.update(discarded)
    for name, keyspace in keyspaces.items():
        if keyspace.strategy == LOCAL:
            continue
        if keyspace.strategy not in (SIMPLE, BY_DATACENTER):
            return Refusal(name, f"the replicas of {name} are unknown under {keyspace.strategy}")
        copies = _fewest_copies(members, keyspace, discarded, missing)
        if copies is not None and copies <= (name in unrepaired):
            reason = (
                f"with {listed(sorted(missing))} out, keyspace {name} may have no other copy of "
                "some rows"
            )
            return Refusal(name, reason)
    return None


def _fewest_copies(
    members: Mapping[str, Member], keyspace: Keyspace, discarded: Collection[str], missing: set[str]
) -> int | None:
    """What remains of the worst range that the discarded hold. None if they hold none."""
    own = {members[name].datacenter for name in discarded}
    holders = {
        name
        for name, each in members.items()
        if name not in missing and (each.filled or each.datacenter in own)
    }
    if nodes := token_owners(members.values()):
        ranges = replica_sets(nodes, keyspace.strategy, keyspace.replicas)
        held = (replicas for replicas in ranges if not replicas.isdisjoint(discarded))
        return min((len(replicas & holders) for replicas in held), default=None)
    # Without the tokens, every member that is out may be a replica of the same range.
    by_datacenter = keyspace.strategy == BY_DATACENTER
    if by_datacenter and not any(keyspace.replicas.get(each) for each in own):
        return None
    groups: dict[str, set[str]] = {}
    for name, each in members.items():
        groups.setdefault(each.datacenter if by_datacenter else FACTOR, set()).add(name)
    return max(
        min(keyspace.replicas.get(group, 0), len(names)) - len(names - holders)
        for group, names in groups.items()
    )
