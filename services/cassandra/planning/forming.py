"""Forming a ring: every node at once, on tokens worked out beforehand."""

from services.cassandra.planning import encrypting, gates, journal, restore_sources
from services.cassandra.planning.layout import with_datacenter
from services.cassandra.planning.moves import Move, Progress, Stall, Step, Wait, waiting
from services.cassandra.planning.permits import permit_steps, terms
from services.cassandra.planning.situation import Situation
from shared.api.node import StartMode
from shared.api.record import DatacenterState, Member, Operation, OperationType, Phase, RingRecord


def begin_forming(situation: Situation) -> Move | None:
    if situation.record.phase is not Phase.PROVISIONING:
        return None
    founders = situation.wanted_pods
    if not founders:
        return None
    if situation.spec.tls.enabled and (wait := encrypting.shortfall(situation)):
        return Move(wait=wait)  # a ring that asks for TLS never starts without it
    if late := [pod for pod in founders if not situation.can_take_permit(pod)]:
        return Move(wait=gates.trouble_among(situation, late, Progress.PROVISIONING))
    # The order of the targets fixes their tokens.
    ordered = [
        pod
        for datacenter in sorted(situation.record.datacenters)
        for pod in situation.across_racks(datacenter, founders)
    ]
    tokens = restore_sources.for_founders(situation, ordered)
    if isinstance(tokens, Move):
        return tokens
    operation = Operation(
        type=OperationType.FORM,
        cause="a new cluster",
        since=situation.now,
        targets=tuple(situation.target(pod).but(tokens=tokens.get(pod)) for pod in ordered),
    )
    record = journal.begin(situation.record.but(phase=Phase.FORMING), operation)
    return Move(record, wait=Wait(Progress.FORMING, f"Starting {len(ordered)} members."))


def resume_forming(situation: Situation, operation: Operation) -> Move:
    ring = situation.ring
    founders = tuple(target.pod for target in operation.targets)
    late = [pod for pod in founders if not ring.settled_host_id(pod)]
    if not late:
        return Move(journal.end(close_formation(situation, operation), situation.now))
    seeds = situation.seeds_among(founders)
    steps: list[Step] = []
    for target in operation.targets:
        if situation.claim_uid(target.pod) not in (target.claim_uid, None) and target.pod in late:
            return waiting(
                Stall.CLAIM_MISSING,
                f"The claim of {target.pod} was replaced while the ring was forming. Set "
                "unlockNextOperation to go on with the members that are up.",
            )
        tokens = _tokens(situation, founders, target.pod) if target.pod in late else ()
        wanted = terms(StartMode.FORM, seeds).but(tokens=target.tokens or tokens)
        steps += permit_steps(situation, operation, target.pod, target.claim_uid, wanted)
    wait = gates.trouble_among(situation, late, Progress.FORMING)
    if wait.reason is Progress.FORMING:
        up = len(founders) - len(late)
        wait = Wait(wait.reason, f"{up} of {len(founders)} members are up. {wait.message}")
    return Move(steps=tuple(steps), wait=wait)


def close_formation(situation: Situation, operation: Operation) -> RingRecord:
    """Record the founders that came up. From here on any other node joins by streaming."""
    members = {
        target.pod: Member(host_id=view.host_id, claim_uid=claim_uid)
        for target in operation.targets
        if (view := situation.ring.witnesses.get(target.pod))
        and view.host_id
        and (claim_uid := situation.claim_uid(target.pod))
    }
    if not members:
        return situation.record.but(phase=Phase.PROVISIONING)
    record = situation.record.but(phase=Phase.SECURING, members=members)
    for datacenter in {situation.rack_of(pod).datacenter for pod in members}:
        record = with_datacenter(record, datacenter, state=DatacenterState.REBUILDING)
    return record


def balanced_tokens(position: int, peers: int, per_node: int, offset: int) -> tuple[int, ...]:
    """Evenly spaced over Murmur3's range, with the peers taking turns."""
    slots = peers * per_node
    return tuple(
        -(2**63) + 1 + offset + (turn * peers + position) * 2**64 // slots
        for turn in range(per_node)
    )


def _tokens(situation: Situation, founders: tuple[str, ...], pod: str) -> tuple[int, ...]:
    """Each datacenter is balanced by itself; a small offset keeps their tokens distinct."""
    datacenter = situation.rack_of(pod).datacenter
    peers = [each for each in founders if situation.rack_of(each).datacenter == datacenter]
    per_node = situation.record.defaults.num_tokens
    return balanced_tokens(peers.index(pod), len(peers), per_node, founders.index(peers[0]))
