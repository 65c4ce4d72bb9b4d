"""A step of an adoption, and those that both of its directions take. Pure.

Each function yields what is yet to be done. Only the first step is taken, and then all is read
again, so whatever follows a `yield` may rely on that step being over.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta

from services.cli.adoption import quiet_period
from services.cli.adoption.members import login_data
from services.cli.adoption.plan import STOPPED_AT, Member, Stage
from services.cli.adoption.state import AdoptionState
from services.cli.errors import CommandError
from shared.api import kinds, labels
from shared.api.cluster_summary import summarize
from shared.api.kinds import Kind
from shared.api.merging import overlay
from shared.api.objects import Obj, annotations_of, is_deleting, labels_of, name_of, uid_of
from shared.api.phrases import clock
from shared.api.steps import Create, Delete, Patch, SetStatus

Write = Create | Patch | Delete | SetStatus
# Without it, k8ssandra-operator may delete a Secret with the K8ssandraCluster that replicates it.
_ORPHAN = {"replicatedresource.k8ssandra.io/orphan": "true"}


@dataclass(frozen=True)
class Step:
    message: str
    write: Write | None = None  # none: it waits
    needs_all_up: bool = False
    stops_member: bool = False


def preparations(state: AdoptionState) -> Iterator[Step]:
    """All that must hold whenever a member is away from its old pod."""
    plan = state.plan
    for member in plan.members:
        yield from reclaim_by(state, member, "Retain")
    yield from _keep_login(state)
    if plan.name not in state.budgets:
        selector = {"matchLabels": plan.adoption.pod_labels}
        spec = {"minAvailable": len(plan.members), "selector": selector}
        budget = Create(kinds.BUDGET, {"metadata": {"name": plan.name}, "spec": spec})
        yield Step(f"Stop evictions with budget {plan.name}.", budget)
    if state.cluster is None:
        moved = sum(state.is_recorded(each) for each in plan.members)
        manifest = overlay(plan.manifest, _moved(moved))
        yield Step(f"Create K8ssandra {plan.cluster}.", Create(kinds.K8SSANDRA, manifest))
    elif is_deleting(state.cluster):
        yield Step(f"Waiting for K8ssandra {plan.cluster} to go, to create it again.")
    if state.record is None:  # until Ringkeeper is known to run, the old operator is needed
        yield awaiting_ringkeeper(state)
    for each in state.datacenters.values():
        yield from (Step(message, write) for message, write in quiet_period.hold(each))
    for name in map(name_of, plan.budgets):
        if name in state.budgets and labels.CLUSTER not in labels_of(state.budgets[name]):
            yield from deleting(kinds.BUDGET, state.budgets[name])
    if state.record and not state.record.adopting:
        yield awaiting_ringkeeper(state)


def _keep_login(state: AdoptionState) -> Iterator[Step]:
    login, copy = state.plan.login, state.plan.copied_secret
    secret = state.secrets.get(login.secret) if login else None
    if login and copy and copy not in state.secrets:
        made = {"metadata": {"name": copy}, "data": login_data(login, secret)}
        yield Step(f"Copy the login to Secret {copy}.", Create(kinds.SECRET, made))
    elif secret and not copy:
        owners = secret["metadata"].get("ownerReferences", ())
        others = [each for each in owners if each["kind"] not in quiet_period.OWNERS]
        if len(others) < len(owners) or not _ORPHAN.items() <= annotations_of(secret).items():
            changes = {"metadata": {"ownerReferences": others or None, "annotations": _ORPHAN}}
            message = f"Let Secret {name_of(secret)} outlive the old operator."
            yield Step(message, Patch(kinds.SECRET, secret, changes))


def awaiting_ringkeeper(state: AdoptionState) -> Step:
    overall = summarize(state.cluster) if state.cluster else None
    said = f"{overall.reason}: {overall.message}" if overall else "it has no K8ssandra."
    return Step(f"Waiting for Ringkeeper. {said}")


def reclaim_by(state: AdoptionState, member: Member, policy: str) -> Iterator[Step]:
    volume = state.volumes.get(member.volume)
    if volume and volume["spec"]["persistentVolumeReclaimPolicy"] != policy:
        changes = {"spec": {"persistentVolumeReclaimPolicy": policy}}
        message = f"Set the reclaim policy of volume {member.volume} to {policy}."
        yield Step(message, Patch(kinds.VOLUME, volume, changes))


def restore_policies(state: AdoptionState, holders: Mapping[str, str]) -> Iterator[Step]:
    """`holders` are claims by host ID. A volume that is not bound to its own would be deleted."""
    for member in state.plan.members:
        if is_bound(state, member, holders[member.host_id]):
            yield from reclaim_by(state, member, member.reclaim_policy)


def bind(
    state: AdoptionState, member: Member, name: str, marks: Mapping[str, str]
) -> Iterator[Step]:
    """The claim that loses the volume stays, as Lost, so that no pod starts on an empty one."""
    volume, claim = state.volumes.get(member.volume), state.claims.get(name)
    if volume is None:
        raise CommandError(f"volume {member.volume} is gone. Restore it. {_if_lost(member)}")
    if claim and is_deleting(claim):
        yield Step(f"Waiting for claim {name} to go, to create it again.")
    if claim and claim["spec"].get("volumeName") != member.volume:
        raise CommandError(
            f"claim {name} is not for volume {member.volume}, which holds {member.pod}. Delete "
            f"that claim if it holds nothing that you need. {_if_lost(member)}"
        )
    reserved = volume["spec"].get("claimRef", {})
    uid = uid_of(claim) if claim else None
    if reserved.get("name") != name or reserved.get("uid") not in (uid, None):
        reference = {"name": name, "namespace": state.namespace, "uid": uid}
        changes = {"spec": {"claimRef": {**reference, "resourceVersion": None}}}
        message = f"Give volume {member.volume} to claim {name}."
        yield Step(message, Patch(kinds.VOLUME, volume, changes))
    if claim is None:
        made = {"metadata": {"name": name, "labels": marks}, "spec": member.claim_spec}
        yield Step(f"Create claim {name}.", Create(kinds.CLAIM, made))
    if not is_bound(state, member, name):
        yield Step(f"Waiting for Kubernetes to bind claim {name}.")


def _if_lost(member: Member) -> str:
    return f"If the member is lost, run this with --take-back --lost {member.pod}."


def refuse_if_expired(state: AdoptionState, member: Member) -> None:
    """For the member that was stopped last, which a command that was killed has left down."""
    stopped, grace = annotations_of(state.stored).get(STOPPED_AT), state.plan.grace_seconds
    if stopped and grace and stopped < clock(state.now - timedelta(seconds=grace)):
        raise CommandError(
            f"{member.pod} has been down since {stopped}, longer than a table's gc_grace_seconds, "
            f"so deleted rows could return from it. To replace it, delete claim {member.claim} "
            f"and run this with --take-back --lost {member.pod}. To start it regardless, remove "
            f"the annotation {STOPPED_AT} from ConfigMap {state.plan.name}."
        )


def is_bound(state: AdoptionState, member: Member, name: str) -> bool:
    claim, volume = state.claims.get(name), state.volumes.get(member.volume)
    if claim is None or volume is None or is_deleting(claim):
        return False
    is_reserved = volume["spec"].get("claimRef", {}).get("uid") == uid_of(claim)
    return bool(is_reserved and (claim.get("status") or {}).get("phase") == "Bound")


def tell_moved(state: AdoptionState, moved: int, *, unlocks: bool = False) -> Patch:
    assert state.cluster is not None
    unlock = {"spec": {"unlockNextOperation": True}} if unlocks else {}
    return Patch(kinds.K8SSANDRA, state.cluster, overlay(_moved(moved), unlock))


def _moved(count: int) -> Obj:
    return {"spec": {"cassandra": {"adopt": {"moved": count}}}}


def old_stateful_set(state: AdoptionState, member: Member) -> Obj:
    if member.stateful_set not in state.stateful_sets:
        cause = f"StatefulSet {member.stateful_set} is gone"
        raise CommandError(f"{cause}. Restore it, or run this without --take-back.")
    return state.stateful_sets[member.stateful_set]


def scale(state: AdoptionState, member: Member, replicas: int) -> Patch:
    changes = {"spec": {"replicas": replicas}}
    return Patch(kinds.STATEFUL_SET, old_stateful_set(state, member), changes)


def at_stage(state: AdoptionState, stage: Stage) -> Patch:
    changed = state.plan.copy_with(stage=stage).config_map()
    return Patch(kinds.CONFIG_MAP, state.stored, {"data": changed["data"]})


def deleting(kind: Kind, obj: Obj | None) -> Iterator[Step]:
    if obj and is_deleting(obj):
        holders = ", ".join(obj["metadata"].get("finalizers", ()))
        yield Step(f"Waiting for {kind.name} {name_of(obj)} to go. Its finalizers: {holders}.")
    elif obj:
        yield Step(f"Delete {kind.name} {name_of(obj)}.", Delete(kind, obj))
