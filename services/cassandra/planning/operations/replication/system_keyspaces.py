"""The replication of the system keyspaces, which follows the sizes of the datacenters."""

from services.cassandra.model.members import token_owners
from services.cassandra.model.replication import AUTH, SYSTEM_KEYSPACES, replicas_of
from services.cassandra.planning import gates, journal
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Decision, Wait
from services.cassandra.planning.layout import with_datacenter
from services.cassandra.planning.operations.replication.alter import (
    altering,
    begin_replicating,
    full_repair,
    unmet,
)
from services.cassandra.planning.procedure import (
    OWNERSHIP,
    Offer,
    Proposal,
)
from services.cassandra.planning.shared_ring import lock_table
from shared.api.operations import (
    Replication,
)
from shared.api.placement import FACTOR, owner_of
from shared.api.record import DatacenterState, Phase, RingRecord
from shared.api.site import LOCK_KEYSPACE

SYSTEM_REPLICAS = 3
DEFAULT_ROLE_TOKEN = 356242581507269238  # of the key "cassandra", by Murmur3


def replicate_new_ring(state: ClusterState) -> Decision | None:
    """No client is served yet, so the full replication is set in one step."""
    sizes = {name: len(state.members_in(name)) for name in state.record.datacenters}
    replicas = {name: min(SYSTEM_REPLICAS, size) for name, size in sizes.items() if size}
    wanted = unmet(state, dict.fromkeys(SYSTEM_KEYSPACES, replicas))
    if not wanted:
        return None
    record = _add_auth_repair(state, replicas, "a new cluster", _holder_of_default_role(state))
    return begin_replicating(state, record, wanted, "a new cluster")


def _holder_of_default_role(state: ClusterState) -> str | None:
    """Until its first change of replication, system_auth has that one row, on one member."""
    nodes = token_owners(state.ring.members.values())
    if nodes is None or (state.snapshot.cql.keyspaces or {})[AUTH].replicas != {FACTOR: 1}:
        return None
    return owner_of(nodes, DEFAULT_ROLE_TOKEN)


def adjust_system_replication(state: ClusterState) -> Offer:
    if state.record.phase is not Phase.RUNNING or not state.up:
        return None
    if state.snapshot.cql.keyspaces is None:
        return Decision(wait=gates.READING_KEYSPACES)
    wanted = _next_system_replication(state)
    if not wanted or (_auth_rises(state, wanted) and _still_reads_one(state)):
        return None
    return Proposal(OWNERSHIP, lambda _: _begin_system_change(state, wanted))


def _still_reads_one(state: ClusterState) -> bool:
    """Such a member could check a password against the empty replica alone."""
    changes = state.live_changes.items()
    return any(change.auth_reads_one is False and pod in state.up for pod, change in changes)


def auth_reads(state: ClusterState) -> RingRecord:
    """With two replicas, logins read one, or each restart would fail them. Writes reach both.

    Not while a replica is empty, when a read of one would refuse a good password.
    """
    record, keyspaces = state.record, state.snapshot.cql.keyspaces
    is_filling = any(job.required and AUTH in job.keyspaces for job in record.maintenance)
    for name, known in record.datacenters.items():
        members, size = len(state.members_in(name)), state.wanted_in(name)
        # A member takes this setting live only after its first login, so a new datacenter keeps it.
        is_forming = not members or (members < 2 and known.auth_reads_one and not known.has_served)
        wanted = record.auth and (size == 2 if is_forming else members == 2 and size >= 2)
        # In a shared ring, a datacenter may begin to serve with one replica.
        may_rise = record.shares_ring and known.has_served and keyspaces is not None
        if wanted and not is_forming and (may_rise or not known.auth_reads_one):
            wanted = replicas_of(keyspaces or {}, AUTH).get(name, 0) >= 2 and not is_filling
        elif not wanted and known.auth_reads_one and not is_forming and members <= 2:
            # The second member may be lost, and lowering the replication then needs a login.
            wanted = keyspaces is None or replicas_of(keyspaces, AUTH).get(name, 0) >= 2
        if wanted != known.auth_reads_one:
            record = with_datacenter(record, name, auth_reads_one=wanted)
    return record


def system_shortfall(state: ClusterState) -> Wait | None:
    """Whether the system keyspaces are yet to follow the ring."""
    if state.up and state.snapshot.cql.keyspaces is None:
        return gates.READING_KEYSPACES
    wanted = _next_system_replication(state) if state.up else None
    return altering(wanted) if wanted else None


def _next_system_replication(state: ClusterState) -> Replication:
    if state.record.raised_for_join:  # that rise is first used or taken back
        return {}
    keyspaces = state.snapshot.cql.keyspaces or {}
    stepped = {name: _next_step(state, replicas_of(keyspaces, name)) for name in SYSTEM_KEYSPACES}
    if lock := lock_table.next_replicas(state):
        # The others wait for the lock, which may have no quorum before this.
        stepped = {LOCK_KEYSPACE: lock} | ({} if lock_table.departed(state) else stepped)
    return unmet(state, {name: each for name, each in stepped.items() if each})


def _begin_system_change(state: ClusterState, wanted: Replication) -> Decision:
    cause = "the system keyspaces follow the datacenters' sizes"
    record = state.record
    if _auth_rises(state, wanted):
        record = _add_auth_repair(state, wanted[AUTH], cause)
    return begin_replicating(state, record, wanted, cause)


def _auth_rises(state: ClusterState, wanted: Replication) -> bool:
    before, after = replicas_of(state.snapshot.cql.keyspaces or {}, AUTH), wanted.get(AUTH, {})
    return any(count > before.get(datacenter, 0) for datacenter, count in after.items())


def lowered_for(state: ClusterState, datacenter: str, members: int) -> Replication:
    """What must change before a datacenter can have so few members."""
    keyspaces = state.snapshot.cql.keyspaces or {}
    current = {name: replicas_of(keyspaces, name) for name in (LOCK_KEYSPACE, *SYSTEM_KEYSPACES)}
    return {
        name: {**replicas, datacenter: members}
        for name, replicas in current.items()
        if replicas.get(datacenter, 0) > members
    }


def _next_step(state: ClusterState, current: dict[str, int]) -> dict[str, int]:
    """One replica more at a time, so that every quorum includes a replica that has the data."""
    step: dict[str, int] = {}
    for name, known in state.record.datacenters.items():
        members, now = len(state.members_in(name)), current.get(name, 0)
        if known.state is not DatacenterState.SERVING:
            step[name] = now if members else 0
        elif now < min(SYSTEM_REPLICAS, members, state.wanted_in(name)):
            step[name] = now + 1
        else:
            step[name] = min(now, SYSTEM_REPLICAS, members)
    return {name: count for name, count in step.items() if count}


def _add_auth_repair(
    state: ClusterState, replicas: dict[str, int], cause: str, only: str | None = None
) -> RingRecord:
    job = full_repair(state, AUTH, replicas, cause)
    if only and job.primary_ranges:
        job = job.copy_with(pods=(only,), total=1)
    return journal.add_job(state.record, job) if state.record.auth else state.record
