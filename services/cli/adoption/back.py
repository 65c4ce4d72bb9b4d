"""Giving each member back to its old pod, the last first, and then removing what is ours. Pure."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from services.cli.adoption import quiet_period, steps
from services.cli.adoption.plan import Member
from services.cli.adoption.state import AdoptionState
from services.cli.adoption.steps import Step
from shared.api import kinds, labels, names
from shared.api.objects import labels_of, name_of
from shared.api.steps import Create


def returning(state: AdoptionState, lost: Collection[str]) -> Iterator[Step]:
    """`lost` are the old pods of members that the user has given up, and nothing waits for."""
    for index, member in reversed(list(enumerate(state.plan.members))):
        is_lost = member.pod in lost
        has_volume = is_lost or steps.is_bound(state, member, member.claim)
        if index < state.moved or not (has_volume and state.keeps(member.pod)):
            yield from steps.preparations(state)
            yield from _stop(state, index, member, unlocks=bool(lost))
            yield from _start(state, member, is_lost)
    yield from _remove_ours(state)


def _stop(state: AdoptionState, index: int, member: Member, *, unlocks: bool) -> Iterator[Step]:
    pod = state.new_pod(member)
    if state.moved > index:
        if (serves := state.is_ready(pod)) and (blocker := _blocker(state, member)):
            yield Step(
                f"Waiting for {blocker} to be ready, as its StatefulSet starts pods in order and "
                f"would not start {member.pod}. Repair or replace that member."
            )
        stop = steps.tell_moved(state, index, unlocks=unlocks)
        yield Step(f"Stop {pod}.", stop, needs_all_up=serves, stops_member=True)
    if state.is_recorded(member) or state.keeps(pod) or pod in state.pods:
        yield steps.awaiting_ringkeeper(state)


def _blocker(state: AdoptionState, member: Member) -> str | None:
    if steps.old_stateful_set(state, member)["spec"].get("podManagementPolicy") == "Parallel":
        return None
    earlier = (f"{member.stateful_set}-{ordinal}" for ordinal in range(member.ordinal))
    return next((pod for pod in earlier if not state.is_ready(pod)), None)


def _start(state: AdoptionState, member: Member, is_lost: bool) -> Iterator[Step]:
    claim = state.claims.get(member.claim)
    is_kept = claim is not None and claim["spec"].get("volumeName") == member.volume
    if not is_lost or (is_kept and member.volume in state.volumes):
        yield from steps.bind(state, member, member.claim, member.claim_labels)
        steps.refuse_if_expired(state, member)
    # Before the old pod, since the member counts as given back from then on.
    yield from steps.deleting(
        kinds.CLAIM, state.claims.get(names.claim_name(state.new_pod(member)))
    )
    if not state.keeps(member.pod):
        yield Step(f"Start {member.pod}.", steps.scale(state, member, member.ordinal + 1))


def _once_all_are_up(step: Step) -> Step:
    return replace(step, needs_all_up=step.write is not None)


def _remove_ours(state: AdoptionState) -> Iterator[Step]:
    plan = state.plan
    # Ringkeeper starts the last old pod too, as the old operator may not be running.
    yield from map(_once_all_are_up, steps.deleting(kinds.K8SSANDRA, state.cluster))
    for each in state.datacenters.values():
        yield from (Step(message, write) for message, write in quiet_period.resume(each))
    for budget in plan.budgets:
        found = state.budgets.get(name := name_of(budget))
        if found is None:
            yield Step(f"Put budget {name} back.", Create(kinds.BUDGET, budget))
        elif labels.CLUSTER in labels_of(found):
            yield from steps.deleting(kinds.BUDGET, found)
    for kind, made in ((kinds.CONFIG_MAP, state.config_maps), (kinds.CLAIM, state.claims)):
        for each in made.values():
            if labels_of(each).get(labels.CLUSTER) == plan.cluster:
                yield from steps.deleting(kind, each)
    for name, each in state.secrets.items():
        if name == plan.copied_secret or labels.CLUSTER in labels_of(each):
            yield from steps.deleting(kinds.SECRET, each)
    yield from steps.restore_policies(state, {each.host_id: each.claim for each in plan.members})
    yield from steps.deleting(kinds.BUDGET, state.budgets.get(plan.name))
    yield from steps.deleting(kinds.CONFIG_MAP, state.stored)
