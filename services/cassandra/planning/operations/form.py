"""Forming a ring: every node at once, on tokens worked out beforehand."""

from collections.abc import Iterator
from dataclasses import replace

from services.cassandra.planning import diagnosis, journal
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Decision, Progress, Stall, Step, Wait, waiting
from services.cassandra.planning.layout import with_datacenter
from services.cassandra.planning.operations import adopt, secure
from services.cassandra.planning.operations.permits import permit_steps, terms
from services.cassandra.planning.operations.restore import restore_sources
from services.cassandra.planning.procedure import (
    Procedure,
    Proposer,
    Purpose,
    end_early,
)
from services.cassandra.planning.resources import encryption
from services.cassandra.planning.shared_ring import membership
from shared.api.node import StartMode
from shared.api.operations import (
    Footprint,
    Form,
)
from shared.api.phrases import count
from shared.api.record import DatacenterState, Member, Phase, RingRecord


def begin_forming(state: ClusterState) -> Decision | None:
    if state.record.phase is not Phase.PROVISIONING:
        return None
    if state.spec.adopt:
        return adopt.begin(state, state.spec.adopt)
    initial_members = state.wanted_pods
    if not initial_members:
        return None
    if state.spec.join:
        return membership.enter(state)
    if state.spec.tls.enabled and (wait := encryption.shortfall(state)):
        return Decision(wait=wait)  # a ring that asks for TLS never starts without it
    if late := [pod for pod in initial_members if not state.can_take_permit(pod)]:
        return Decision(wait=diagnosis.trouble_among(state, late, Progress.PROVISIONING))
    # The order of the targets fixes their tokens.
    ordered = [
        pod
        for datacenter in sorted(state.record.datacenters)
        for pod in state.across_racks(datacenter, initial_members)
    ]
    tokens = restore_sources.for_initial_members(state, ordered)
    if isinstance(tokens, Decision):
        return tokens
    operation = Form(
        footprint=Footprint(whole_ring=True),
        cause="a new cluster",
        since=state.now,
        targets=tuple(state.target(pod).copy_with(tokens=tokens.get(pod)) for pod in ordered),
    )
    record = journal.begin(state.record.copy_with(phase=Phase.FORMING), operation)
    return Decision(
        record, wait=Wait(Progress.FORMING, f"Starting {count(len(ordered), 'member')}.")
    )


def step(state: ClusterState, operation: Form, refusal: Wait | None) -> Decision:
    ring = state.ring
    initial_members = tuple(target.pod for target in operation.targets)
    late = [pod for pod in initial_members if not ring.settled_host_id(pod)]
    if not late:
        return Decision(journal.end(_close_formation(state, operation), operation, state.now))
    seeds = state.seeds_among(initial_members)
    steps: list[Step] = []
    for target in operation.targets:
        if state.claim_uid(target.pod) not in (target.claim_uid, None) and target.pod in late:
            return waiting(
                Stall.CLAIM_MISSING,
                f"The claim of {target.pod} was replaced while the ring was forming. Set "
                "unlockNextOperation to go on with the members that are up.",
            )
        tokens = _tokens(state, initial_members, target.pod) if target.pod in late else ()
        wanted = terms(StartMode.FORM, seeds).copy_with(tokens=target.tokens or tokens)
        steps += permit_steps(state, operation, target.pod, target.claim_uid, wanted)
    wait = diagnosis.trouble_among(state, late, Progress.FORMING)
    if wait.reason is Progress.FORMING:
        up = len(initial_members) - len(late)
        wait = Wait(wait.reason, f"{up} of {len(initial_members)} members are up. {wait.message}")
    return Decision(steps=tuple(steps), wait=wait)


def abandon(state: ClusterState, operation: Form, cause: str) -> RingRecord:
    return end_early(replace(state, record=_close_formation(state, operation)), operation, cause)


def describe(state: ClusterState) -> Iterator[str]:
    if state.spec.adopt:
        yield adopt.describe(state.spec.adopt)
        return
    is_new = state.record.phase is Phase.PROVISIONING
    for rack in state.racks if is_new else ():
        pods = count(0 if rack.stopped else rack.wanted, "pod")
        yield f"Create StatefulSet {rack.name} with {pods}, each with {rack.volume.size}."
    if state.spec.join or not is_new:
        yield from membership.describe(state)
        return
    members = count(len(state.wanted_pods), "member")
    yield f"Form a ring of {members} of Cassandra {state.spec.version}, all at once."
    yield "Replicate the system keyspaces."
    if state.spec.auth.enabled:
        yield "Create Ringkeeper's role and the superuser, and disable the default superuser."


def _close_formation(state: ClusterState, operation: Form) -> RingRecord:
    """Record the initial members that came up. From here on any other node joins by streaming."""
    members = {
        target.pod: Member(host_id=view.host_id, pod=target.pod, claim_uid=claim_uid)
        for target in operation.targets
        if (view := state.ring.trusted_views.get(target.pod))
        and view.host_id
        and (claim_uid := state.claim_uid(target.pod))
    }
    if not members:
        return state.record.copy_with(phase=Phase.PROVISIONING)
    record = state.record.copy_with(phase=Phase.SECURING).with_members(members.values())
    for datacenter in {state.rack_of(pod).datacenter for pod in members}:
        record = with_datacenter(record, datacenter, state=DatacenterState.REBUILDING)
    return record


def balanced_tokens(position: int, peers: int, per_node: int, offset: int) -> tuple[int, ...]:
    """Evenly spaced over Murmur3's range, with the peers taking turns."""
    slots = peers * per_node
    return tuple(
        -(2**63) + 1 + offset + (turn * peers + position) * 2**64 // slots
        for turn in range(per_node)
    )


def _tokens(state: ClusterState, initial_members: tuple[str, ...], pod: str) -> tuple[int, ...]:
    """Each datacenter is balanced by itself; a small offset keeps their tokens distinct."""
    datacenter = state.rack_of(pod).datacenter
    peers = [each for each in initial_members if state.rack_of(each).datacenter == datacenter]
    per_node = state.record.num_tokens_in(datacenter)
    return balanced_tokens(peers.index(pod), len(peers), per_node, initial_members.index(peers[0]))


PROCEDURE = Procedure(
    proposers=(
        Proposer(Purpose.FORM, begin_forming, describe),
        Proposer(Purpose.SECURE, secure.secure, secure.steps_ahead),
    ),
    step=step,
    abandon=abandon,
)
