"""One pass of the scheduler: the next step of each running operation, and what may begin."""

from dataclasses import replace

from services.cassandra.planning import fences, journal
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Decision, Progress, Wait, most_urgent
from services.cassandra.planning.operations.registry import PROCEDURES
from services.cassandra.planning.procedure import Offer, Proposal, Purpose
from services.cassandra.planning.resources import claim_safety
from services.cassandra.planning.scheduler import admission, conflicts, order, unlocking
from services.cassandra.planning.shared_ring import turns
from shared.api.operations import Footprint, Lane, Operation
from shared.api.phrases import listed
from shared.api.report import State
from shared.api.steps import Evict


def decide(state: ClusterState) -> Decision:
    """The record changes once a pass, so each change is judged against all those before it."""
    if unlocking.has_expired(state):
        return Decision(state.record.copy_with(unlocked_at=None))
    operations = sorted(state.record.operations, key=lambda each: each.footprint.lane.rank)
    running = [_step(state, operation) for operation in operations]
    if recorded := next((each for each in running if each.record), None):
        return recorded
    proposed, waits = _propose(state)
    if proposed.record:
        return proposed
    if not proposed.acts and unlocking.is_of_no_use(state, waits):
        return Decision(state.record.copy_with(unlocked_at=None))
    # A plan ends at an eviction that the budget refuses, so those go last.
    decisions = sorted((*running, proposed), key=_evicts)
    steps = (*turns.upkeep(state), *(step for each in decisions for step in each.steps))
    wait = fences.with_likely_cause(state, _foremost_wait(operations, running, proposed))
    return Decision(steps=steps, wait=wait)


def _step(state: ClusterState, operation: Operation) -> Decision:
    procedure = PROCEDURES[operation.type]
    refusal = admission.reconsider(state, operation, procedure.footprint(state, operation))
    return claim_safety.withheld(state, procedure.step(state, operation, refusal))


def _propose(state: ClusterState) -> tuple[Decision, list[Wait]]:
    waits: list[Wait] = []
    held_up, awaiting = None, Decision()  # the most urgent work that lacks only the sites' lock
    for proposer in order.PROPOSERS:
        if not conflicts.is_free(order.LANES[proposer.purpose], state.record.footprints):
            continue
        if state.snapshot.refusal and proposer.purpose in order.NEED_THE_PRESENT_SPEC:
            continue
        if proposer.purpose is Purpose.FINISH_DECOMMISSION and state.record.unlocked:
            continue  # the unlock has just abandoned it, so that something else may go first
        decision = _resolve(state, proposer.propose(state))
        work = None if proposer.purpose in order.NEED_NO_LOCK else turns.work_in(state, decision)
        if work:
            if granted := turns.granted(state, work, decision):
                return granted, []
            if held_up is None:
                held_up, awaiting = work, decision
            if turns.is_at_hand(state):
                break
        elif decision.acts:
            return decision, []
        elif decision.wait and proposer.purpose is Purpose.UPGRADE:
            waits.append(turns.in_line(state, decision.wait))
        elif decision.wait:
            waits.append(decision.wait)
    turn = turns.pursue(state, held_up, waits)
    waits = [turn.wait, *waits] if turn.wait else waits
    return replace(turn, wait=most_urgent(waits), preconditions=awaiting.preconditions), waits


def _resolve(state: ClusterState, offer: Offer) -> Decision:
    if isinstance(offer, tuple):
        waits = []
        for each in offer:
            if (decision := _resolve(state, each)).acts:
                return decision
            waits.append(decision.wait)
        return Decision(wait=most_urgent(waits))
    if isinstance(offer, Proposal):
        return _consider(state, offer)
    if offer is None:
        return Decision()
    known = {each.id for each in state.record.operations}
    for begun in offer.record.operations if offer.record else ():
        if begun.id in known:
            continue
        if wait := fences.hold(state, (target.pod for target in begun.targets)):
            return Decision(wait=wait)
        if blocked := _blocked(state, begun.footprint):
            return blocked
    return claim_safety.withheld(state, offer)


def _consider(state: ClusterState, proposal: Proposal) -> Decision:
    if wait := fences.hold(state, (*proposal.footprint.locked, *proposal.footprint.discarded)):
        return Decision(wait=wait)
    # A recovery ends other work only once it is sure to begin. Anything else just waits for it.
    recovers = proposal.footprint.lane is Lane.RECOVERY
    if not recovers:
        proposal = _without_locked(state, proposal)
        if blocked := _blocked(state, proposal.footprint):
            return blocked
    verdict = admission.admit(state, proposal, state.record.unlocked)
    if isinstance(verdict, Wait):
        if not recovers and proposal.footprint.changes_ownership:
            verdict = turns.in_line(state, verdict)
        return _resolve(state, proposal.refused(verdict))
    blocked = _blocked(state, verdict) if recovers else None
    return blocked or _resolve(state, proposal.granted(verdict))


def _without_locked(state: ClusterState, proposal: Proposal) -> Proposal:
    """Of several members that it could take down, those that are free go first."""
    locked = {pod for each in state.record.footprints for pod in each.locked}
    free = tuple(pod for pod in proposal.footprint.down if pod not in locked)
    if not free or free == proposal.footprint.down:
        return proposal
    return replace(proposal, footprint=proposal.footprint.copy_with(down=free, locked=free))


def _blocked(state: ClusterState, footprint: Footprint) -> Decision | None:
    """What happens instead, while a running operation conflicts with this footprint."""
    rivals = [
        each for each in state.record.operations if conflicts.conflict(footprint, each.footprint)
    ]
    if not rivals:
        return None
    if footprint.lane is Lane.RECOVERY:
        cause = f"{listed(footprint.locked)} must be recovered first"
        ways = [PROCEDURES[each.type].make_way(state, each, cause) for each in rivals]
        if all(ways):
            return ways[0]
    return Decision(wait=_waiting_for(state, rivals[0]))


def _waiting_for(state: ClusterState, rival: Operation) -> Wait:
    job = state.record.maintenance_job(rival.job_id)
    what, nodes = job.action if job else rival.type.lower(), journal.nodes_of(rival)
    way_out = f"Deleting RingTask {job.task}" if job and job.task else "unlockNextOperation"
    return Wait(
        Progress.AWAITING_OPERATION,
        f"Waiting for the {what}{f' of {nodes}' if nodes else ''} to end. {way_out} calls it off.",
    )


def _evicts(decision: Decision) -> bool:
    return any(isinstance(step, Evict) for step in decision.steps)


def _foremost_wait(
    operations: list[Operation], running: list[Decision], proposed: Decision
) -> Wait | None:
    """An operation's own account comes first, unless it is maintenance or the user is needed."""
    own = running[0].wait if running else None
    if own is None or proposed.wait is None:
        return own or proposed.wait
    # A recovery that an operation holds up says more than that operation's own failure.
    needs_user = proposed.wait.state is State.STALLED and (
        own.state is not State.STALLED or operations[0].footprint.lane is Lane.RING
    )
    in_background = operations[0].footprint.lane is Lane.MAINTENANCE
    return proposed.wait if needs_user or in_background else own
