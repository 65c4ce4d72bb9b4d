"""A deleted resource. Garbage collection takes its workloads; this takes its data, if asked."""

from services.cassandra.model.snapshot import Snapshot
from services.cassandra.planning.decision import Progress, Step, Wait
from services.cassandra.planning.initialize import FINALIZER
from services.cassandra.planning.resources import claim_safety
from shared.api import claims, destruction, kinds, names
from shared.api.merging import is_ours
from shared.api.objects import Obj, annotations_of, is_deleting, name_of
from shared.api.phrases import listed
from shared.api.steps import Confirm, Delete, Ownership, PatchOwner
from shared.workloads.build import RETAINED


def tear_down(snapshot: Snapshot) -> tuple[tuple[Step, ...], Wait]:
    owner = snapshot.owner
    finalizers = owner["metadata"].get("finalizers") or []
    leaving = Wait(Progress.DELETING, "The resource is being deleted.")
    if FINALIZER not in finalizers:
        return (), leaving
    release = PatchOwner({"metadata": {"finalizers": [f for f in finalizers if f != FINALIZER]}})
    record = snapshot.config_maps.get(names.record_name(name_of(owner)))
    children = _owned_children(snapshot)
    if destruction.is_orphaning(owner, children):
        return (release,), leaving
    # A record with another stamp means that these volumes are a namesake's.
    if not destruction.erases_data(owner, children) or not record or not is_ours(record, owner):
        # The fence refuses the release while a claim would go with the workloads.
        disowned = claims.disowning(
            each for each in snapshot.component_claims.values() if is_ours(each, owner)
        )
        return (*claim_safety.corrections(snapshot), *disowned, release), leaving

    confirm = Confirm(kinds.CONFIG_MAP, record)
    deletions = [
        Delete(kinds.STATEFUL_SET, each)
        for each in snapshot.stateful_sets.values()
        if is_ours(each, owner) and not is_deleting(each)
    ] or [
        Delete(kinds.CLAIM, claim, Ownership.FOREIGN)
        for claim in snapshot.claims.values()
        if not is_deleting(claim)
    ]
    if deletions:
        return (confirm, *deletions), leaving
    if snapshot.claims:
        message = f"Waiting for {listed(snapshot.claims)} to go, which takes their pods to stop."
        return (), Wait(Progress.DELETING, message)
    # A component erases its own too, but only if it saw the policy before the deletion.
    pins = (each for each in snapshot.config_maps.values() if RETAINED in annotations_of(each))
    retained = [
        Delete(kind, each, Ownership.RETAINED)
        for kind, found in (
            (kinds.CLAIM, snapshot.component_claims.values()),
            (kinds.CONFIG_MAP, pins),
            (kinds.SECRET, snapshot.secrets.values()),
        )
        for each in found
        if is_ours(each, owner) and not is_deleting(each)
    ]
    return (
        confirm,
        *retained,
        Delete(kinds.CONFIG_MAP, record, Ownership.RETAINED),
        release,
    ), leaving


def _owned_children(snapshot: Snapshot) -> list[Obj]:
    seeds = snapshot.config_maps.get(names.seeds_name(name_of(snapshot.owner)))
    others = (snapshot.stateful_sets, snapshot.services, snapshot.budgets)
    return [*filter(None, [seeds]), *(obj for each in others for obj in each.values())]
