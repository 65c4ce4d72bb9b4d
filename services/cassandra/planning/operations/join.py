"""Growing a ring, one streaming node at a time.

A join begins only for a pod that already waits at its gate, so a pod that cannot be scheduled
never holds the journal.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from services.cassandra.model.replication import user_keyspaces
from services.cassandra.model.ring import WorkType
from services.cassandra.planning import diagnosis, gates, journal
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Decision, Progress, Stall, Step, Wait
from services.cassandra.planning.journal import Outcome
from services.cassandra.planning.layout import Rack, ordinal_of
from services.cassandra.planning.operations import growth_forecast
from services.cassandra.planning.operations.permits import (
    is_permitted,
    permit_steps,
    retry_failed_stream,
    terms,
)
from services.cassandra.planning.operations.replication import join_replication
from services.cassandra.planning.procedure import (
    OWNERSHIP,
    Offer,
    Procedure,
    Proposal,
    Proposer,
    Purpose,
    end_early,
)
from services.cassandra.planning.shared_ring import membership
from shared.api.node import Permit, StartMode
from shared.api.operations import (
    Footprint,
    Join,
)
from shared.api.phrases import each_of
from shared.api.placement import BY_DATACENTER, SIMPLE
from shared.api.record import DatacenterState, MaintenanceJob, Member, Phase, RingRecord


def propose(state: ClusterState) -> Offer:
    pod = _next_to_join(state)
    if not isinstance(pod, str):
        return Decision(wait=pod)
    return Proposal(OWNERSHIP.copy_with(locked=(pod,)), partial(_begin, state, pod))


def take_back_unused_rises(state: ClusterState) -> Offer:
    if not state.record.raised_for_join:
        return None
    pod = _next_to_join(state)
    if not isinstance(pod, str):
        return join_replication.take_back(state, None)
    return Proposal(
        OWNERSHIP,
        granted=lambda _: join_replication.take_back(state, state.rack_of(pod).datacenter),
        refused=lambda _: join_replication.take_back(state, None),
    )


def _begin(state: ClusterState, pod: str, footprint: Footprint) -> Offer:
    rack = state.rack_of(pod)
    if wait := membership.first_member_problem(state) or _simple_strategy(state, rack.datacenter):
        return Decision(wait=wait)
    if first := join_replication.prepare(state, rack.datacenter):
        return first
    operation = Join(
        cause=f"rack {rack.place.rack} of {rack.datacenter} grows to {rack.wanted}",
        since=state.now,
        footprint=footprint,
        targets=(state.target(pod),),
    )
    wait = Wait(Progress.GROWING, f"Starting {pod}.")
    return Decision(journal.begin(state.record, operation), wait=wait)


def _simple_strategy(state: ClusterState, datacenter: str) -> Wait | None:
    """That strategy knows no datacenters, so a new one would take replicas from the others."""
    if state.members_in(datacenter):
        return None
    if (keyspaces := state.snapshot.cql.keyspaces) is None:
        return gates.READING_KEYSPACES
    users = user_keyspaces(keyspaces)
    if simple := [name for name, each in users.items() if each.strategy == SIMPLE]:
        return Wait(
            Stall.SIMPLE_STRATEGY,
            f"Datacenter {datacenter} is not added while {each_of(simple, 'keyspace')} uses "
            f"{SIMPLE}, whose replicas would move there. Change it to {BY_DATACENTER}, which a "
            "CassandraKeyspace does where that is safe, or remove the datacenter.",
        )
    return None


def _next_to_join(state: ClusterState) -> str | Wait | None:
    """The pod that is to join next, or else what a growing ring waits for."""
    if state.record.phase is not Phase.RUNNING:
        return None
    growing = [rack for rack in state.active_racks if rack.newcomers]
    if not growing:
        return None
    # A datacenter that has members goes first, as one without may yet be refused.
    growing.sort(key=lambda r: (not state.members_in(r.datacenter), r.datacenter, len(r.members)))
    next_up = [rack.newcomers[0] for rack in growing]
    at_gate = [pod for pod in next_up if state.can_take_permit(pod) and state.ring.runs_no_jvm(pod)]
    if not at_gate:
        return diagnosis.trouble_among(state, next_up, Progress.GROWING)
    return at_gate[0]


def step(state: ClusterState, operation: Join, refusal: Wait | None) -> Decision:
    (target,) = operation.targets
    pod, ring, record = target.pod, state.ring, state.record
    rack = state.rack_of(pod)
    if member := joined(state, pod):
        record = add_cleanup(state, record.with_members([member]), pod)
        return Decision(journal.end(record, operation, state.now))
    obsolete = ordinal_of(pod) >= rack.wanted or state.claim_uid(pod) != target.claim_uid
    outage = next(diagnosis.outages(state, state.down), None)
    wait = diagnosis.trouble(state, pod, Progress.GROWING)
    # A node that streams may yet finish without that member.
    if outage and (state.snapshot.lost_disks.intersection(state.down) or ring.runs_no_jvm(pod)):
        wait = outage
    is_absent = ring.is_accounted_for or membership.has_left_no_trace(state)
    if obsolete and ring.runs_no_jvm(pod) and is_absent:
        detail = "the pod had not joined, and it or its claim is no longer wanted"
        return Decision(journal.end(record, operation, state.now, Outcome.ABANDONED, detail))
    has_new_claim = state.claim_uid(pod) not in (target.claim_uid, None)
    if has_new_claim and ring.unknown_hosts and ring.runs_no_jvm(pod):
        return Decision(wait=gates.unsettled(state))  # it had joined, on the volume that is gone
    steps: tuple[Step, ...] = ()
    # An unknown host may be this pod, stopped just before its volume was marked.
    if not obsolete or ring.unknown_hosts:
        wanted = join_terms(state, rack, pod)
        steps = permit_steps(state, operation, pod, target.claim_uid, wanted) if wanted else ()
    return retry_failed_stream(state, operation, Decision(steps=steps, wait=wait))


def abandon(state: ClusterState, operation: Join, cause: str) -> RingRecord:
    """The node may yet finish, so the cleanup after it is due all the same."""
    record = add_cleanup(state, state.record, operation.targets[0].pod)
    return end_early(replace(state, record=record), operation, cause)


def make_way(state: ClusterState, operation: Join, cause: str) -> Decision | None:
    """No node can bootstrap while a replica is dead, so between tries a join makes way."""
    joiner, ring = operation.targets[0].pod, state.ring
    if not ring.runs_no_jvm(joiner) or not ring.is_accounted_for or is_permitted(state, joiner):
        return None
    return Decision(end_early(state, operation, cause))


def describe(state: ClusterState) -> Iterator[str | Wait]:
    for name, known in sorted(state.record.datacenters.items()):
        racks = state.racks_in(name)
        turns = [(rack.wanted_pods.index(pod), pod) for rack in racks for pod in rack.newcomers]
        newcomers = [pod for _, pod in sorted(turns)]
        wait = _simple_strategy(state, name) if newcomers else None
        if wait and wait.reason is Stall.SIMPLE_STRATEGY:
            yield wait
        elif known.state is not DatacenterState.SERVING:
            yield from (f"Join {pod} by streaming." for pod in newcomers)
        elif newcomers:
            yield from growth_forecast.steps(state, name, newcomers)


def joined(state: ClusterState, pod: str) -> Member | None:
    host_id, claim_uid = state.ring.settled_host_id(pod), state.claim_uid(pod)
    ring = state.ring
    has_peers = len(ring.trusted_views) > 1 or not ring.owners.isdisjoint(
        state.record.foreign_members
    )
    if host_id and claim_uid and has_peers:
        return Member(host_id=host_id, pod=pod, claim_uid=claim_uid)
    return None


def join_terms(state: ClusterState, rack: Rack, pod: str) -> Permit | None:
    peers = tuple(each for each in state.ring.trusted_views if each != pod)
    seeds = state.seeds_among(peers)
    if membership.is_first(state):
        seeds = seeds or membership.first_seeds(state, pod)
    if not seeds:
        return None
    racks = {each.name for each in state.racks_in(rack.datacenter) if each.members}
    # Cassandra's allocator takes one rack, or at least as many racks as replicas.
    replicas = 2 if 2 in (len(racks), len(racks | {rack.name})) else 3
    return terms(StartMode.JOIN, seeds).copy_with(allocate_for=replicas)


def add_cleanup(state: ClusterState, record: RingRecord, newest: str) -> RingRecord:
    """The older members keep the rows that they handed over until each is cleaned up."""
    datacenter = state.rack_of(newest).datacenter
    if record.datacenters[datacenter].state is not DatacenterState.SERVING:
        return record
    older = tuple(pod for pod in state.members_in(datacenter) if pod != newest)
    job = MaintenanceJob(
        action=WorkType.CLEANUP,
        cause=f"datacenter {datacenter} has grown",
        since=state.now,
        pods=older,
        datacenter=datacenter,
    )
    return journal.replace_job(record, job)


PROCEDURE = Procedure(
    proposers=(
        Proposer(Purpose.GROW, propose, describe),
        Proposer(Purpose.TAKE_BACK_RISES, take_back_unused_rises),
    ),
    step=step,
    abandon=abandon,
    make_way=make_way,
)
