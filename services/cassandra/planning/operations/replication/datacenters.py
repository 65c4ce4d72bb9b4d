"""A datacenter added to a running ring: all its members, then replication, rebuild, clients."""

from collections.abc import Iterator, Mapping
from functools import partial

from services.cassandra.model.replication import (
    AUTH,
    SYSTEM_KEYSPACES,
    alter_statement,
    replicas_of,
    user_keyspaces,
)
from services.cassandra.model.ring import Keyspace, WorkType
from services.cassandra.planning import gates, journal
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Decision, Progress, Stall, Wait, waiting
from services.cassandra.planning.layout import with_datacenter
from services.cassandra.planning.operations.replication import (
    alter,
    keyspace_changes,
    system_keyspaces,
)
from services.cassandra.planning.operations.replication.keyspace_targets import (
    managed_keyspaces,
    serves,
)
from services.cassandra.planning.procedure import (
    OWNERSHIP,
    Offer,
    Proposal,
)
from shared.api.operations import (
    Footprint,
    Replication,
)
from shared.api.phrases import each_of, listed
from shared.api.placement import BY_DATACENTER
from shared.api.record import DatacenterState, MaintenanceJob, Phase


def open_datacenter(state: ClusterState) -> Offer:
    if state.record.phase is not Phase.RUNNING:
        return None
    for name, known in sorted(state.record.datacenters.items()):
        complete = not any(rack.newcomers for rack in state.racks_in(name))
        if not state.wanted_in(name) or known.stopped:
            continue
        if known.state is DatacenterState.JOINING and complete:
            return Proposal(OWNERSHIP, partial(_replicate_and_rebuild, state, name))
        if known.state is DatacenterState.REBUILDING and (decision := _serve(state, name)):
            return decision
    return _receive_more(state)


def describe(state: ClusterState) -> Iterator[str | Wait]:
    keyspaces = state.snapshot.cql.keyspaces
    for name, known in sorted(state.record.datacenters.items()):
        if late := _asked_later(state, name):
            problem = rebuild_problem(state, name, keyspaces or {})
            yield problem or f"Replicate {listed(late)} to {name} and rebuild its members."
        if known.state is DatacenterState.SERVING or not state.wanted_in(name):
            continue
        is_new = keyspaces and known.state is DatacenterState.JOINING
        if keyspaces and is_new and (problem := rebuild_problem(state, name, keyspaces)):
            yield problem
            continue
        yield f"Replicate to {name} and rebuild its members."
        yield f"Create Service {known.service}."


def rebuild_problem(
    state: ClusterState, name: str, keyspaces: Mapping[str, Keyspace]
) -> Wait | None:
    wanted = state.spec.datacenter(name)
    assert wanted is not None
    field = f"datacenters[{name}].rebuild"
    source = wanted.rebuild.source_datacenter
    if source and source not in _serving(state):
        return Wait(Stall.INVALID_SPEC, f"{field}: datacenter {source} serves no data to stream.")
    if state.record.shares_ring:  # its datacenters may well hold different keyspaces
        source = _source(state, name)
        lacking = [k for k in SYSTEM_KEYSPACES if source not in replicas_of(keyspaces, k)]
        if source and lacking and not serves(state, name):
            whole = {**replicas_of(keyspaces, lacking[0]), source: 1}
            return Wait(
                Stall.JOIN_REFUSED,
                f"{name} is to stream from {source}, which has no replica of {lacking[0]}. On that "
                f"ring run: {alter_statement(lacking[0], whole)}",
            )
    for keyspace, count in (_asked_later(state, name) or wanted.rebuild.keyspaces).items():
        replicas = replicas_of(keyspaces, keyspace)
        if not replicas or keyspace not in user_keyspaces(keyspaces):
            problem = f"there is no user keyspace {keyspace!r} with {BY_DATACENTER}"
        elif source and source not in replicas:
            problem = f"keyspace {keyspace!r} has no replica in {source}"
        elif count > wanted.total:
            problem = (
                f"keyspace {keyspace!r} cannot have {count} replicas on {wanted.total} members"
            )
        else:
            continue
        return Wait(Stall.INVALID_SPEC, f"{field}.keyspaces: {problem}.")
    return None


def _replicate_and_rebuild(state: ClusterState, name: str, granted: Footprint) -> Decision:
    keyspaces, wanted = state.snapshot.cql.keyspaces, state.spec.datacenter(name)
    assert wanted is not None
    if keyspaces is None:
        return Decision(wait=gates.READING_KEYSPACES)
    if problem := rebuild_problem(state, name, keyspaces):
        return waiting(problem.reason, problem.message)
    cause = f"datacenter {name} is new"
    record = with_datacenter(state.record, name, state=DatacenterState.REBUILDING)
    job = _rebuild_job(state, name, cause)
    if state.record.datacenters[name].has_served:
        # Cassandra skips the ranges that it remembers rebuilding, however stale they now are.
        job = job.copy_with(action=WorkType.REPAIR)
    record = journal.add_job(record, job)
    return alter.begin_replicating(state, record, _wanted(state, name), cause)


def _rebuild_job(state: ClusterState, name: str, cause: str) -> MaintenanceJob:
    members = state.members_in(name)
    return MaintenanceJob(
        action=WorkType.REBUILD,
        cause=cause,
        since=state.now,
        pods=members,
        required=True,
        datacenter=name,
        source_datacenter=_source(state, name),
    )


def _receive_more(state: ClusterState) -> Offer:
    """A keyspace that was left out when the ring was joined comes in the same way."""
    for name in sorted(state.record.datacenters):
        if counts := _asked_later(state, name):
            if problem := rebuild_problem(state, name, state.snapshot.cql.keyspaces or {}):
                return Decision(wait=problem)
            return Proposal(OWNERSHIP, partial(_rebuild_keyspaces, state, name, counts))
    return None


def shortfall(state: ClusterState) -> Wait | None:
    for name in sorted(state.record.datacenters):
        if counts := _asked_later(state, name):
            return Wait(Progress.REPLICATING, f"{each_of(counts)} is yet to come to {name}.")
    return None


def on_their_way(state: ClusterState) -> set[str]:
    """The keyspaces that `rebuild` is yet to bring to some datacenter."""
    return {
        keyspace
        for each in state.spec.datacenters
        for keyspace in (
            _asked_later(state, each.name) if serves(state, each.name) else each.rebuild.keyspaces
        )
    }


def _asked_later(state: ClusterState, name: str) -> dict[str, int]:
    """The keyspaces in `rebuild` that a datacenter lacks though it serves."""
    keyspaces, wanted = state.snapshot.cql.keyspaces, state.spec.datacenter(name)
    if not (state.record.foreign_members and keyspaces and wanted and serves(state, name)):
        return {}
    managed = {each.name for each in managed_keyspaces(state)}
    return {
        each: count
        for each, count in sorted(wanted.rebuild.keyspaces.items())
        if each not in managed and name not in replicas_of(keyspaces, each)
    }


def _rebuild_keyspaces(
    state: ClusterState, name: str, counts: dict[str, int], granted: Footprint
) -> Decision:
    cause = f"rebuild.keyspaces of {name} names {listed(counts)}"
    record, keyspaces = state.record, state.snapshot.cql.keyspaces or {}
    job = _rebuild_job(state, name, cause)
    for each in counts:
        record = journal.add_job(record, job.copy_with(keyspaces=(each,)))
    wanted = {each: {**replicas_of(keyspaces, each), name: n} for each, n in counts.items()}
    return alter.begin_replicating(state, record, wanted, cause)


def _serve(state: ClusterState, name: str) -> Offer:
    record = state.record
    if any(job.required and job.datacenter == name for job in record.maintenance):
        return None
    if state.snapshot.cql.keyspaces is None:
        return Decision(wait=gates.READING_KEYSPACES)
    # What was rebuilt is not what is wanted if the spec moved on or the change was abandoned.
    if alter.unmet(state, _wanted(state, name)):
        return Decision(with_datacenter(record, name, state=DatacenterState.JOINING))
    serving = with_datacenter(record, name, state=DatacenterState.SERVING)
    return keyspace_changes.fill(state, name) or Decision(serving)


def _wanted(state: ClusterState, name: str) -> Replication:
    """A managed keyspace that the source lacks comes later, by repair."""
    keyspaces, source = state.snapshot.cql.keyspaces or {}, _source(state, name)
    managed = {each.name for each in managed_keyspaces(state)}
    return {
        each: {**replicas_of(keyspaces, each), name: count}
        for each, count in _counts(state, name).items()
        if each not in managed or source in replicas_of(keyspaces, each)
    }


def _counts(state: ClusterState, name: str) -> dict[str, int]:
    """By keyspace, the replicas that the datacenter is to have before it serves."""
    wanted, members = state.spec.datacenter(name), len(state.members_in(name))
    assert wanted is not None
    counts = dict(wanted.rebuild.keyspaces)
    for each in managed_keyspaces(state):
        counts.pop(each.name, None)
        if name in each.final and name not in each.current:
            # No more than it has already, or the empty ones alone could make up a QUORUM.
            counts[each.name] = min(each.final[name], members, sum(each.whole.values()))
    system = min(system_keyspaces.SYSTEM_REPLICAS, members)
    counts |= dict.fromkeys(SYSTEM_KEYSPACES, system)
    if state.record.shares_ring:
        # A member that finds no role at QUORUM creates the default superuser, for the whole ring.
        auth = replicas_of(state.snapshot.cql.keyspaces or {}, AUTH)
        elsewhere = sum(count for each, count in auth.items() if each != name)
        counts[AUTH] = min(system, max(elsewhere, 1))
    return counts


def _serving(state: ClusterState) -> list[str]:
    ours = (name for name in state.record.datacenters if serves(state, name))
    return sorted((*ours, *state.record.foreign_datacenters))


def _source(state: ClusterState, name: str) -> str | None:
    """A datacenter that holds every keyspace bound for this one.

    Given no source, Cassandra may stream from the new datacenter's other, empty replicas.
    """
    keyspaces, wanted = state.snapshot.cql.keyspaces or {}, state.spec.datacenter(name)
    if wanted and wanted.rebuild.source_datacenter:
        return wanted.rebuild.source_datacenter
    bound = [*_asked_later(state, name)] or [
        *_counts(state, name),
        *(k for k in keyspaces if name in replicas_of(keyspaces, k)),
    ]
    return max(
        (each for each in _serving(state) if each != name),
        key=lambda source: sum(source in replicas_of(keyspaces, each) for each in bound),
        default=None,
    )
