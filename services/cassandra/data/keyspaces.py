"""The planner of one CassandraKeyspace: it creates the keyspace, and says how it stands.

A new keyspace is empty, so creating it moves no data and needs no turn in the journal. Every later
change of its replication is the ring planner's, in planning/keyspace_changes.py.
"""

from dataclasses import dataclass

from services.cassandra.data import verdicts
from services.cassandra.data.verdicts import Reason, Subject, Verdict
from services.cassandra.planning import journal
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Progress
from services.cassandra.planning.operations.replication.keyspace_changes import (
    describe,
    pending_repair,
)
from services.cassandra.planning.operations.replication.keyspace_targets import (
    CONSENT_REQUIRED,
    Managed,
    Replicas,
)
from services.cassandra.planning.retries import TRIES
from services.cassandra.planning.scheduler.admission import ownership_wait
from shared.api import kinds, names
from shared.api.data import KeyspaceStatus
from shared.api.steps import Confirm, Plan


@dataclass(frozen=True)
class CreateKeyspace:
    name: str
    replicas: Replicas


def plan(subject: Subject) -> Plan[CreateKeyspace]:
    state = subject.state
    if verdict := verdicts.disqualification(subject) or verdicts.unreachable(subject):
        return verdicts.status_plan(subject, verdict, KeyspaceStatus())
    assert state is not None
    keyspaces = state.snapshot.cql.keyspaces
    if keyspaces is None or len(state.ring.schemas) != 1:
        verdict = verdicts.awaiting_ring(subject, "to agree on its schema", unsure=True)
        return verdicts.status_plan(subject, verdict, verdicts.last_status(subject, KeyspaceStatus))
    keyspace = Managed(state, subject.name, subject.resource, keyspaces.get(subject.name))
    details = KeyspaceStatus(replication=keyspace.whole or None)
    if refusal := keyspace.refusal:
        return verdicts.status_plan(subject, Verdict(*refusal, stalled=True), details)
    if keyspace.actual is None:
        return _create(subject, state, keyspace)
    return verdicts.status_plan(subject, _progress(subject, state, keyspace), details)


def _create(subject: Subject, state: ClusterState, keyspace: Managed) -> Plan[CreateKeyspace]:
    record, details = state.record, KeyspaceStatus()
    obstacle = None
    if record.upgrade or record.version != state.spec.version:
        obstacle = "to finish its upgrade"
    elif record.reshaping:
        obstacle = f"to finish its {record.reshaping}"
    elif not keyspace.reachable or (keyspace.stated and keyspace.reachable != keyspace.final):
        obstacle = f"to have members that serve for {{{describe(keyspace.final)}}}"
    held_up = verdicts.awaiting_ring(subject, obstacle) if obstacle else None
    if verdict := verdicts.paused(subject) or held_up:
        return verdicts.status_plan(subject, verdict, details)
    verdict, pause = verdicts.trying(subject, "Creating the keyspace")
    if pause:
        return verdicts.status_plan(subject, verdict, details, pause)
    stored = state.snapshot.config_maps[names.record_name(state.cluster)]
    return Plan(
        (
            verdicts.status_step(subject, verdict, details),
            Confirm(kinds.CONFIG_MAP, stored),
            CreateKeyspace(keyspace.name, keyspace.reachable),
        )
    )


def _progress(subject: Subject, state: ClusterState, keyspace: Managed) -> Verdict:
    record, current = state.record, keyspace.current
    repair = pending_repair(record, keyspace.name)
    if repair and repair.error and repair.failures >= TRIES:
        earlier = describe(repair.replicas_before or current)
        message = (
            f"The repair fails on {repair.error}. It is retried; that pod's log has more. To take "
            f"the change back, set replication to {{{earlier}}}."
        )
        return Verdict(Reason.STATEMENT_FAILING, message, stalled=True)
    if current == keyspace.final == keyspace.reachable and not repair:
        return Verdict(Reason.READY, f"Its replication is {{{describe(current)}}}.")
    if keyspace.needs_consent and not repair:
        message = (
            f"It has {{{describe(current)}}}. Going to {{{describe(keyspace.final)}}} adds "
            "replicas that are empty until a repair has filled them. Meanwhile reads at ONE and "
            "LOCAL_ONE, the drivers' default, can miss rows that exist, and so can LOCAL_QUORUM in "
            "a datacenter that had no replica. Have clients read at a quorum or stop them, then "
            "set acceptStaleReads: true; or set replication to what it has."
        )
        return Verdict(CONSENT_REQUIRED, message, stalled=True)
    if repair:
        doing = f"Repairing ({journal.progress_of(repair)}), as {repair.cause}."
    elif operation := record.foremost_operation:
        doing = f"The ring is busy with {operation.type}, as {operation.cause}."
    elif wait := ownership_wait(state):
        doing = wait.message
    else:
        doing = f"It goes on as the ring does; the status of K8ssandra {state.cluster} has more."
    message = f"On its way to {{{describe(keyspace.final)}}}. {doing}"
    return verdicts.paused(subject) or Verdict(Progress.REPLICATING, message)
