"""The operation that alters the replication of keyspaces.

A replica that is added is empty, so a rise is journalled with the repair or rebuild that fills it.
"""

from collections.abc import Mapping

from services.cassandra.model.commands import SetOwnReplication, SetReplication
from services.cassandra.model.replication import AUTH, replicas_of
from services.cassandra.model.ring import WorkType
from services.cassandra.planning import diagnosis, gates, journal
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Decision, Progress, Stall, Wait, waiting
from services.cassandra.planning.procedure import (
    OWNERSHIP,
    end_early,
)
from shared.api.operations import (
    Replicate,
    Replication,
)
from shared.api.phrases import listed
from shared.api.record import MaintenanceJob, RingRecord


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
    return Decision(journal.begin_beside(record, operation), wait=altering(wanted))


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
    wait = altering(operation.replication)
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
        return Decision(wait=wait if job else gates.READING_KEYSPACES)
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
        required=True,
        keyspaces=(keyspace,),
        primary_ranges=not everywhere,
    )


def altering(wanted: Replication) -> Wait:
    return Wait(Progress.REPLICATING, f"Changing the replication of {listed(wanted)}.")
