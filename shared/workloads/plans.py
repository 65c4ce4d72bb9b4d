"""A component's plan, from the children that it wants.

Workloads go when they are no longer wanted. Keyspaces and roles stay as long as the resource.
Claims, Secrets and pinned defaults outlive it, unless its deletionPolicy is Delete.
"""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from shared.api import claims, destruction, kinds, labels, names
from shared.api.kinds import Kind
from shared.api.merging import is_marked, is_ours
from shared.api.objects import Obj, annotations_of, is_deleting, labels_of, name_of
from shared.api.report import Report, State
from shared.api.steps import Confirm, Create, Delete, KubeStep, Ownership, Patch, PatchOwner, Plan
from shared.workloads import build, reports
from shared.workloads.build import Child
from shared.workloads.changes import steps_for
from shared.workloads.view import View, finalizer_of

OwnStep = TypeVar("OwnStep")

CHECK_SECONDS = 5.0  # between health checks


def plan(
    view: View,
    wanted: Sequence[Child],
    report: Report,
    *,
    complete: bool = True,
    then: Sequence[KubeStep | OwnStep] = (),
    wake_after: float | None = CHECK_SECONDS,
) -> Plan[OwnStep]:
    """Make the children as `wanted`, in that order, and do `then`.

    Pass `complete=False` while waiting for something: what is missing from `wanted` then stays.
    """
    if view.defaults:
        wanted = (build.config_map(view, view.pins_name, view.pinned, retained=True), *wanted)
    if clash := _clash(view, wanted):
        return Plan((), clash, wake_after)
    for each in [each for each in wanted if each.kind == kinds.INGRESS]:
        if rival := _rival_ingress(view, each):
            wanted = [other for other in wanted if other is not each]
            message = f"Ingress {rival} has this host and path. Set {view.component}.ingress.host."
            report = report.copy_with(
                state=State.STALLED, reason="IngressConflict", message=message
            )
    if larger := tuple(reports.larger_volumes(view, wanted)):
        report = report.copy_with(warnings=(*report.warnings, *larger))
    steps: list[KubeStep] = [*_finalizer(view, present=view.erases_data), *_disowning(view)]
    for each in wanted:
        ownership = Ownership.RETAINED if _is_retained(each.kind, each.obj) else Ownership.OWNED
        steps += steps_for(each, view.get(each.kind, each.name), view.owner, ownership)
    # A StorageClass may refuse growth for ever, which must hold up nothing else.
    growth = [each for each in steps if isinstance(each, Patch) and each.kind == kinds.CLAIM]
    steps = [each for each in steps if each not in growth]
    if complete:
        steps += _removals(view, {(each.kind, each.name) for each in wanted})
    steps, kept_claims = _sparing_claims(view, steps)
    if kept_claims and any(map(is_deleting, kept_claims)):
        message = claims.how_to_save(kept_claims)
        report = report.copy_with(state=State.STALLED, reason=claims.TERMINATING, message=message)
    if view.paused:
        if steps or growth or report.state is State.RECONCILING:
            message = f"spec.paused is true, so changes wait. {report.message}"
            report = report.copy_with(state=State.SUSPENDED, reason="Paused", message=message)
        return Plan((), report, wake_after)
    if report.state is State.READY and any(map(_changes_service, steps)):
        report = report.copy_with(
            state=State.RECONCILING, reason="Updating", message="Applying changes."
        )
    proof = _proof_of_record(view, (*steps, *then))
    return Plan((*proof, *steps, *then, *growth), report, wake_after)


def withdraw(view: View) -> Plan[OwnStep]:
    """The plan of a component that is not `active`: disabled, or its resource is being deleted.

    It runs for every event of every such cluster, so it leaves `view.spec` unread.
    """
    if not is_deleting(view.owner):
        if view.paused:
            return Plan()
        erasable = view.erases_data and any(
            _is_retained(kind, obj) for kind, obj in _children(view)
        )
        removals, _ = _sparing_claims(view, _removals(view, set()))
        marks: list[KubeStep] = [*_finalizer(view, present=erasable), *_disowning(view)]
        return Plan((*marks, *_owning(view), *removals))
    release = _finalizer(view, present=False)
    if not release or not view.erases_data:
        return Plan(release)
    if destruction.is_orphaning(view.owner, _owned_children(view)):
        return Plan(release)
    # Kubernetes keeps a claim until the pods that use it have gone with their owner.
    erasures = [
        Delete(kind, obj, Ownership.RETAINED)
        for kind, obj in _children(view)
        if _is_retained(kind, obj)
    ]
    return Plan((*erasures, *release))


def _proof_of_record(view: View, steps: Sequence[object]) -> tuple[Confirm, ...]:
    """An old ring record beside a current Deployment would restart or remove its pods."""
    stored = view.get(kinds.CONFIG_MAP, names.record_name(view.cluster))
    changes = (each for each in steps if isinstance(each, Patch | Delete))
    disturbs = any(each.kind == kinds.DEPLOYMENT for each in changes)
    return (Confirm(kinds.CONFIG_MAP, stored),) if stored and disturbs else ()


def _owned_children(view: View) -> list[Obj]:
    seeds = view.get(kinds.CONFIG_MAP, names.seeds_name(view.cluster))
    others = (view.objects.get(kind, {}) for kind in (kinds.DEPLOYMENT, kinds.SERVICE))
    return [*filter(None, [seeds]), *(obj for each in others for obj in each.values())]


def _disowning(view: View) -> list[Patch]:
    return claims.disowning(view.of(kinds.CLAIM))


def _owning(view: View) -> list[Patch]:
    """What stays of a disabled component still goes with the resource, by its owner reference."""
    return [
        Patch(kind, obj, {})
        for kind, obj in _children(view)
        if kind in (kinds.KEYSPACE, kinds.ROLE) and not is_marked(obj, view.owner)
    ]


def _sparing_claims(view: View, steps: Sequence[KubeStep]) -> tuple[list[KubeStep], list[Obj]]:
    """The steps that remove no pod whose claim would go with it, and the claims so spared."""
    known = view.objects.get(kinds.CLAIM, {})
    judged = [(step, destruction.endangered_by(step, known, None)) for step in steps]
    spared = {name_of(claim): claim for _, found in judged for claim in found}
    # A workload that stays still needs its Service, its NetworkPolicy and its settings.
    safe = [s for s, found in judged if not found and not (spared and isinstance(s, Delete))]
    return safe, [*spared.values()]


def _clash(view: View, wanted: Sequence[Child]) -> Report | None:
    """The fence tells owners apart, but not one owner's components: release 0.1.0 let a
    datacenter's Service take the name of the default backup store's.

    Any other child with another component's label has only been edited, and gets its own back.
    """
    for each in (each for each in wanted if each.kind == kinds.SERVICE):
        marks = labels_of(view.get(each.kind, each.name) or each.obj)
        if marks.get(labels.COMPONENT) == "cassandra" and labels.DATACENTER in marks:
            message = f"Service {each.name} belongs to datacenter {marks[labels.DATACENTER]}."
            return reports.stalled("NameTaken", f"{message} Disable {view.component}.")
    return None


def _rival_ingress(view: View, wanted: Child) -> str | None:
    """Another component's older Ingress for the same route. One would shadow the other."""

    def routes(ingress: Obj) -> set[tuple[str | None, str]]:
        rules = ingress["spec"].get("rules", ())
        return {
            (r.get("host"), p["path"]) for r in rules for p in r.get("http", {}).get("paths", ())
        }

    def age(ingress: Obj) -> tuple[str, str]:
        return ingress["metadata"].get("creationTimestamp", ""), name_of(ingress)

    current = view.get(kinds.INGRESS, wanted.name)
    our_class = wanted.obj["spec"].get("ingressClassName")
    for name, other in view.objects.get(kinds.INGRESS, {}).items():
        if (
            name != wanted.name
            and our_class in (None, other["spec"].get("ingressClassName"))
            and routes(other) & routes(wanted.obj)
            and (current is None or age(other) < age(current))
        ):
            return name
    return None


def _children(view: View) -> Iterator[tuple[Kind, Obj]]:
    for kind in view.objects:
        for obj in view.of(kind):
            if is_ours(obj, view.owner) and not is_deleting(obj):
                yield kind, obj


def _removals(view: View, wanted: set[tuple[Kind, str]]) -> list[Delete]:
    return [
        Delete(kind, obj)
        for kind, obj in _children(view)
        if (kind, name_of(obj)) not in wanted
        and kind not in (kinds.KEYSPACE, kinds.ROLE, kinds.RING_BACKUP, kinds.RING_RESTORE)
        and not _is_retained(kind, obj)
    ]


def _is_retained(kind: Kind, obj: Obj) -> bool:
    return kind in (kinds.CLAIM, kinds.SECRET) or build.RETAINED in annotations_of(obj)


def _finalizer(view: View, present: bool) -> tuple[PatchOwner, ...]:
    """With owner references instead, a change back to Retain could come too late."""
    ours = finalizer_of(view.component)
    finalizers = view.owner["metadata"].get("finalizers") or []
    if (ours in finalizers) == present:
        return ()
    wanted = [*finalizers, ours] if present else [each for each in finalizers if each != ours]
    return (PatchOwner({"metadata": {"finalizers": wanted}}),)


def _changes_service(step: KubeStep) -> bool:
    return isinstance(step, Create) or (isinstance(step, Patch) and "spec" in step.changes)
