"""Keeping claims from going with their pods, while all other work goes on."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from services.cassandra.model.snapshot import Snapshot
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Decision, Stall, Step, Wait
from shared.api import claims, destruction, kinds, names
from shared.api.merging import is_ours
from shared.api.objects import is_deleting, name_of
from shared.api.operations import Operation
from shared.api.phrases import each_of
from shared.api.report import Concern
from shared.api.steps import Patch


def corrections(snapshot: Snapshot) -> list[Step]:
    """The StatefulSets go first, or Kubernetes would add the owner references again."""
    settings = [
        Patch(kinds.STATEFUL_SET, each, {"spec": changes})
        for each in snapshot.stateful_sets.values()
        if (changes := destruction.unsafe_settings(each))
        and not is_deleting(each)
        and (is_ours(each, snapshot.owner) or not is_deleting(snapshot.owner))
    ]
    return [*settings, *claims.disowning(snapshot.claims.values())]


def must_stay(state: ClusterState, pod: str) -> bool:
    """Whether this pod is all that keeps a member's claim."""
    return hold(state, (pod,)) is not None


def hold(state: ClusterState, pods: Iterable[str]) -> Wait | None:
    """Why some of these pods may not be removed."""
    found = claims.endangered((each for pod in pods for each in state.claims_of(pod)), state.record)
    return Wait(Stall.CLAIM_TERMINATING, claims.how_to_save(found)) if found else None


def is_discarded(state: ClusterState, operation: Operation, name: str) -> bool:
    """Whether a replacement is past calling off. A claim that was deleted earlier can be saved."""
    pod, claim = state.pod(name), state.claim(name)
    if claim is None or not is_deleting(claim):
        return claim is None
    deleted = datetime.fromisoformat(claim["metadata"]["deletionTimestamp"])
    return pod is None or is_deleting(pod) or deleted >= operation.since.replace(microsecond=0)


def withheld(state: ClusterState, decision: Decision) -> Decision:
    """The move, or a wait in its place if the fence would refuse one of its steps halfway."""
    known, record = state.snapshot.claims, decision.record or state.record
    found = {
        name_of(claim): claim
        for step in decision.steps
        for claim in destruction.endangered_by(step, known, record)
    }
    if not found:
        return decision
    return Decision(wait=Wait(Stall.CLAIM_TERMINATING, claims.how_to_save([*found.values()])))


def concerns(state: ClusterState) -> Iterator[Concern]:
    """Of the components' claims too, since a disabled component has no report of its own."""
    snapshot = state.snapshot
    every = (*snapshot.claims.values(), *snapshot.component_claims.values())
    terminating = [each for each in every if is_deleting(each)]
    if found := claims.endangered(terminating, state.record):
        yield Concern(reason=claims.TERMINATING, message=claims.how_to_save(found))
        return
    in_hand = {claim for pod in state.busy for claim in names.claim_names(pod)}
    if lost := {name_of(each) for each in terminating if claims.is_lost(each)} - in_hand:
        yield Concern(
            reason=claims.TERMINATING,
            message=f"{each_of(sorted(lost), 'Claim')} is Terminating and no longer "
            f"bound. Restart its pod, with `ringkeeper task restart {state.cluster} --pod POD` if "
            "it is a member's: the next claim of that name takes the volume that you saved.",
        )
