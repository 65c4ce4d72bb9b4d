"""Replication of the system keyspaces, and of those that a new datacenter is to receive.

A replica that is added is empty, so a rise is journalled with the repair or rebuild that fills it.
"""

from collections.abc import Mapping

from services.cassandra.model.commands import SetOwnReplication, SetReplication
from services.cassandra.model.members import token_owners
from services.cassandra.model.ring import Keyspace, WorkType
from services.cassandra.model.schema import quoted, text_literal
from services.cassandra.planning import diagnosis, gates, journal
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Decision, Progress, Stall, Wait, waiting
from services.cassandra.planning.layout import with_datacenter
from services.cassandra.planning.procedure import (
    OWNERSHIP,
    Offer,
    Proposal,
    end_early,
)
from services.cassandra.planning.shared_ring import lock_table
from shared.api.operations import (
    Replicate,
    Replication,
)
from shared.api.phrases import listed
from shared.api.placement import BY_DATACENTER, FACTOR, owner_of
from shared.api.record import DatacenterState, MaintenanceJob, Phase, RingRecord
from shared.api.site import LOCK_KEYSPACE

AUTH = "system_auth"
# system_auth is last: once it has empty replicas, a new login may fail until the repair.
SYSTEM_KEYSPACES = ("system_distributed", "system_traces", AUTH)
SYSTEM_REPLICAS = 3
DEFAULT_ROLE_TOKEN = 356242581507269238  # of the key "cassandra", by Murmur3

READING_KEYSPACES = Wait(Progress.CHECKING_CQL, "Waiting to read the keyspaces over CQL.")


def replicas_of(keyspaces: Mapping[str, Keyspace], name: str) -> dict[str, int]:
    keyspace = keyspaces.get(name)
    if keyspace is None or keyspace.strategy != BY_DATACENTER:
        return {}
    return {datacenter: count for datacenter, count in keyspace.replicas.items() if count}


def user_keyspaces(keyspaces: Mapping[str, Keyspace]) -> dict[str, Keyspace]:
    return {
        name: keyspace
        for name, keyspace in sorted(keyspaces.items())
        if name not in (*SYSTEM_KEYSPACES, LOCK_KEYSPACE) and keyspace.strategy != "LocalStrategy"
    }


def statement(keyspace: str, replicas: Mapping[str, int]) -> str:
    """For a user to run."""
    name = keyspace if keyspace in SYSTEM_KEYSPACES else quoted(keyspace)
    factors = ", ".join(f"{text_literal(each)}: {n}" for each, n in sorted(replicas.items()))
    return f"ALTER KEYSPACE {name} WITH replication = {{'class': '{BY_DATACENTER}', {factors}}};"


def own_part(state: ClusterState, replicas: Mapping[str, int]) -> dict[str, int]:
    """Without the entries of foreign datacenters.

    That of one which has lost its last member stays in, to be dropped: Cassandra refuses any
    change that names it, and in system_auth it fails every change of a role.
    """
    foreign = state.record.foreign_datacenters
    return {name: count for name, count in replicas.items() if name not in foreign}


def unmet(state: ClusterState, wanted: Replication) -> Replication:
    keyspaces = state.snapshot.cql.keyspaces or {}
    return {
        name: each
        for name, each in wanted.items()
        if own_part(state, replicas_of(keyspaces, name)) != own_part(state, each)
    }


def begin_replicating(
    state: ClusterState, record: RingRecord, wanted: Replication, cause: str
) -> Decision:
    if state.down:  # Cassandra refuses the change unless every member is normal
        return Decision(wait=diagnosis.trouble_among(state, state.down, Progress.MEMBERS_DOWN))
    if AUTH in wanted:
        wanted = {**wanted, AUTH: _in_every_datacenter(state, wanted[AUTH])}
    wanted = {name: own_part(state, replicas) for name, replicas in wanted.items()}
    operation = Replicate(
        footprint=OWNERSHIP,
        cause=cause,
        since=state.now,
        replication=wanted,
        schema_before=min(state.ring.schemas),
    )
    return Decision(journal.begin_beside(record, operation), wait=_altering(wanted))


def _in_every_datacenter(state: ClusterState, replicas: dict[str, int]) -> dict[str, int]:
    """From 4.1, Cassandra refuses a system_auth that leaves out a datacenter with members.

    One that is still being added serves no client, and its rebuild fills this replica.
    """
    populated = filter(state.members_in, state.record.datacenters)
    return {**dict.fromkeys(populated, 1), **replicas}


def step(state: ClusterState, operation: Replicate, refusal: Wait | None) -> Decision:
    ring, contact = state.ring, state.cql_contact
    keyspaces = state.snapshot.cql.keyspaces
    name = journal.job_name("replicate", operation)
    job = state.snapshot.jobs.get(name)
    wait = _altering(operation.replication)
    # In a shared ring, a node that is in none of our views may have taken the statement.
    if job and job.succeeded and not state.record.shares_ring:
        return Decision(journal.end(state.record, operation, state.now))
    if state.down and not (job and job.running):
        detail = f"{listed(state.down)} went down"
        return Decision(
            journal.end(state.record, operation, state.now, journal.Outcome.FAILED, detail)
        )
    if (job and job.running) or len(ring.schemas) != 1:
        return Decision(wait=wait)
    seeds, record = state.snapshot.seeds, state.record
    by_seed = record.shares_ring and seeds.of_ring(record.cluster_name) is not None
    if keyspaces is None or not (contact or by_seed):
        cql = state.snapshot.cql
        locked_out = bool(cql.logins or seeds.refuse_login) and not (contact or by_seed)
        if locked_out and operation.schema_before not in ring.schemas:
            # Empty system_auth replicas may be what fails the login; the repair is the cure.
            return Decision(journal.end(state.record, operation, state.now))
        return Decision(wait=wait if job else READING_KEYSPACES)
    left = {ks: each for ks, each in unmet(state, operation.replication).items() if ks in keyspaces}
    # Another site's last change must have arrived, or this one would write the old entries back.
    if (not left or record.site) and (behind := _foreign_members_behind(state)):
        if left:
            message = f"Waiting for {gates.described(state, behind)} to agree on the schema."
            return waiting(Progress.REPLICATING, f"{message} unlockNextOperation abandons it.")
        message = f"Waiting for {gates.described(state, behind)} to learn the new replication."
        return waiting(Progress.REPLICATING, f"{message} unlockNextOperation goes on regardless.")
    if not left:
        return Decision(journal.end(state.record, operation, state.now))
    if job and job.error:
        wait = Wait(
            Stall.OPERATION_FAILING,
            f"Changing the replication of {listed(left)} fails: {job.error}. It is retried; "
            "unlockNextOperation abandons it.",
        )
    if contact is None or record.shares_ring:
        own = SetOwnReplication(contact, left, record.foreign_datacenters)
        return Decision(steps=state.attempt(name, own), wait=wait)
    return Decision(steps=state.attempt(name, SetReplication(contact, left)), wait=wait)


def make_way(state: ClusterState, operation: Replicate, cause: str) -> Decision | None:
    """A site that is lost will never learn the change, and its removal must not wait for that."""
    job = state.snapshot.jobs.get(journal.job_name("replicate", operation))
    if not (state.record.site and state.ring.foreign_down) or (job and job.running):
        return None
    return Decision(end_early(state, operation, cause))


def _foreign_members_behind(state: ClusterState) -> list[str]:
    """Until they have the new schema, the writes that they coordinate miss the new replicas."""
    peers = state.snapshot.cql.peers
    return [
        host_id
        for host_id in sorted(state.record.foreign_members)
        if host_id not in peers or peers[host_id].schema not in state.ring.schemas
    ]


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
        return Decision(wait=READING_KEYSPACES)
    wanted = _next_system_replication(state)
    return Proposal(OWNERSHIP, lambda _: _begin_system_change(state, wanted)) if wanted else None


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
        if wanted != known.auth_reads_one:
            record = with_datacenter(record, name, auth_reads_one=wanted)
    return record


def system_shortfall(state: ClusterState) -> Wait | None:
    """Whether the system keyspaces are yet to follow the ring."""
    if state.up and state.snapshot.cql.keyspaces is None:
        return READING_KEYSPACES
    wanted = _next_system_replication(state) if state.up else None
    return _altering(wanted) if wanted else None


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
    before, after = replicas_of(state.snapshot.cql.keyspaces or {}, AUTH), wanted.get(AUTH, {})
    record = state.record
    if any(count > before.get(datacenter, 0) for datacenter, count in after.items()):
        record = _add_auth_repair(state, after, cause)
    return begin_replicating(state, record, wanted, cause)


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


def full_repair(
    state: ClusterState, keyspace: str, replicas: dict[str, int], cause: str
) -> MaintenanceJob:
    holders = tuple(pod for name in sorted(replicas) for pod in state.members_in(name))
    everywhere = len(holders) <= sum(own_part(state, replicas).values())
    pods = holders[:1] if everywhere else holders  # one node that holds it all repairs it all
    return MaintenanceJob(
        action=WorkType.REPAIR,
        cause=cause,
        since=state.now,
        pods=pods,
        total=len(pods),
        required=True,
        keyspaces=(keyspace,),
        primary_ranges=not everywhere,
    )


def _altering(wanted: Replication) -> Wait:
    return Wait(Progress.REPLICATING, f"Changing the replication of {listed(wanted)}.")
