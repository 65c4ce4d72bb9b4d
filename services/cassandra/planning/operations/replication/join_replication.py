"""Raising replication before the join that makes room for it, so that no replica is ever empty.

While a datacenter has a replica on every member, a higher factor moves nothing, and the next node
streams the whole keyspace before it answers a read. Until then requests at ALL fail, and with one
member so do quorums. So the rise comes at the last moment, and is taken back if no join follows.
"""

from services.cassandra.model.replication import SYSTEM_KEYSPACES, replicas_of
from services.cassandra.planning import gates
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Decision
from services.cassandra.planning.operations.replication import alter, keyspace_changes
from services.cassandra.planning.operations.replication.keyspace_targets import (
    managed_keyspaces,
    serves,
)
from services.cassandra.planning.operations.replication.system_keyspaces import SYSTEM_REPLICAS
from services.cassandra.planning.procedure import Offer
from shared.api.operations import Replication
from shared.api.phrases import listed


def prepare(state: ClusterState, datacenter: str) -> Offer:
    """What must come before a join in this datacenter that nothing else holds up."""
    members, keyspaces = len(state.members_in(datacenter)), state.snapshot.cql.keyspaces
    if not serves(state, datacenter):
        return None
    if keyspaces is None:
        unsure = members < _highest_factor(state, datacenter)
        return Decision(wait=gates.READING_KEYSPACES) if unsure else None
    if decision := keyspace_changes.catch_up(state, datacenter):
        return decision
    current = {name: replicas_of(keyspaces, name) for name in _rising(state, datacenter)}
    wanted = {
        name: {**replicas, datacenter: members + 1}
        for name, replicas in current.items()
        if replicas.get(datacenter) == members
    }
    if not wanted:
        return None
    raised = {name: {datacenter: members + 1} for name in wanted}
    record = state.record.copy_with(raised_for_join=state.record.raised_for_join | raised)
    cause = f"the next member of {datacenter} is to stream {listed(wanted)} as it joins"
    return alter.begin_replicating(state, record, wanted, cause)


def take_back(state: ClusterState, growing: str | None) -> Decision | None:
    """Undo each rise that no join has used, except where one is about to begin in `growing`.

    No member gives up a range, so this needs neither a repair nor a cleanup.
    """
    record, keyspaces = state.record, state.snapshot.cql.keyspaces
    if keyspaces is None or record.upgrade or state.down or gates.settled_ring(state):
        return None
    unused: Replication = {}
    wanted: Replication = {}
    for name, raised in record.raised_for_join.items():
        ((datacenter, count),) = raised.items()
        members, current = len(state.members_in(datacenter)), replicas_of(keyspaces, name)
        if 0 < members < count == current.get(datacenter):
            unused[name] = raised
            if datacenter != growing or name not in _rising(state, datacenter):
                wanted[name] = {**current, datacenter: members}
    if unused != record.raised_for_join:
        return Decision(record.copy_with(raised_for_join=unused))
    cause = f"no member is joining to hold another replica of {listed(wanted)}"
    return alter.begin_replicating(state, record, wanted, cause) if wanted else None


def system_rises_before_join(members: int, size: int) -> bool:
    """Not with one member: since 4.1 every login and permission check reads a quorum."""
    return 1 < members < min(SYSTEM_REPLICAS, size)


def _rising(state: ClusterState, datacenter: str) -> list[str]:
    members = len(state.members_in(datacenter))
    system = system_rises_before_join(members, state.wanted_in(datacenter))
    managed = managed_keyspaces(state)
    return [
        *(each.name for each in managed if each.rises_before_join(datacenter, members)),
        *(SYSTEM_KEYSPACES if system else ()),
    ]


def _highest_factor(state: ClusterState, datacenter: str) -> int:
    specs = (each["spec"] for each in state.snapshot.keyspaces.values())
    stated = ((spec.get("replication") or {}).get(datacenter, 0) for spec in specs)
    return max([SYSTEM_REPLICAS, *stated])
