"""Moving each member into Ringkeeper's pod, and then removing what the old ring had. Pure."""

from collections.abc import Iterator

from services.cassandra.manifests.pod import Place
from services.cli.adoption import kinds as theirs
from services.cli.adoption import quiet_period, steps
from services.cli.adoption.plan import Member, Stage
from services.cli.adoption.state import AdoptionState
from services.cli.adoption.steps import Step
from services.cli.errors import CommandError
from shared.api import kinds, names
from shared.api.merging import replacing
from shared.api.steps import Patch


def moving(state: AdoptionState) -> Iterator[Step]:
    yield from steps.preparations(state)
    for index, member in enumerate(state.plan.members):
        yield from _move(state, index, member)
    last = steps.at_stage(state, Stage.FINISHING)
    yield Step("Every member has moved, and there is no way back.", last, needs_all_up=True)


def _move(state: AdoptionState, index: int, member: Member) -> Iterator[Step]:
    pod = state.new_pod(member)
    if state.keeps(member.pod):
        # Once it has lost its volume, a pod that someone has brought back serves nothing.
        serves = state.holder(member) == member.claim
        if serves and not state.is_attended:
            yield steps.awaiting_ringkeeper(state)  # it might not start the member again
        stop = steps.scale(state, member, member.ordinal)
        yield Step(f"Stop {member.pod}.", stop, needs_all_up=serves, stops_member=serves)
    if member.pod in state.pods:
        yield Step(f"Waiting for {member.pod} to drain and stop.")
    place = Place(state.plan.cluster, member.datacenter, member.rack, pool="")
    yield from steps.bind(state, member, names.claim_name(pod), place.labels)
    if state.moved <= index:
        steps.refuse_if_expired(state, member)
        yield Step(f"Start {pod} as host ID {member.host_id}.", steps.tell_moved(state, index + 1))
    if not state.is_recorded(member):
        yield steps.awaiting_ringkeeper(state)


def finishing(state: AdoptionState) -> Iterator[Step]:
    plan, cluster, record = state.plan, state.cluster, state.record
    if cluster is None or record is None:
        raise CommandError(f"K8ssandra {plan.cluster} or its ring record is gone. Restore it")
    for name, service in state.services.items():
        owners = service["metadata"].get("ownerReferences", ())
        others = [each for each in owners if each["kind"] not in quiet_period.OWNERS]
        selector = replacing(service["spec"].get("selector") or {}, plan.services[name])
        if selector or len(others) < len(owners):
            changes = {
                "metadata": {"ownerReferences": others or None},
                "spec": {"selector": selector},
            }
            message = f"Keep Service {name}, for Ringkeeper's pods."
            yield Step(message, Patch(kinds.SERVICE, service, changes))
    if "adopt" in cluster["spec"]["cassandra"]:
        ended = Patch(kinds.K8SSANDRA, cluster, {"spec": {"cassandra": {"adopt": None}}})
        yield Step("Let Ringkeeper manage the whole ring.", ended)
    if record.adopting:
        yield steps.awaiting_ringkeeper(state)
    yield from steps.deleting(kinds.BUDGET, state.budgets.get(plan.name))
    yield from _remove_old_objects(state)
    claims = {each.host_id: names.claim_name(state.new_pod(each)) for each in plan.members}
    yield from steps.restore_policies(state, claims)
    yield from steps.deleting(kinds.CONFIG_MAP, state.stored)


def _remove_old_objects(state: AdoptionState) -> Iterator[Step]:
    """The claims go last, or a StatefulSet could make empty ones in their place."""
    for each in state.datacenters.values():
        yield from (Step(message, write) for message, write in quiet_period.disarm(each))
    for each in state.sources.values():
        yield from steps.deleting(theirs.SOURCES[state.plan.kind], each)
    for each in state.datacenters.values():
        yield from steps.deleting(theirs.DATACENTER, each)
    for member in state.plan.members:
        yield from steps.deleting(kinds.STATEFUL_SET, state.stateful_sets.get(member.stateful_set))
    for member in state.plan.members:
        yield from steps.deleting(kinds.CLAIM, state.claims.get(member.claim))
