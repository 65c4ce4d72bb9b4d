"""Each rack's StatefulSet, and the pods and claims that never became members.

Replicas never fall below a member, and a claim goes only on proof that it holds none.
"""

from collections.abc import Iterable, Iterator

from services.cassandra.manifests import children as build
from services.cassandra.model import pods
from services.cassandra.model.intent import Volume, intent_of
from services.cassandra.planning.adoption import places
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Stall, Step, Wait
from services.cassandra.planning.layout import Rack, commit_log_in_use, ordinal_of, usable_nodes
from services.cassandra.planning.operations import stop
from services.cassandra.planning.resources import claim_safety, commit_logs, templates
from shared.api import claims, kinds, names, node
from shared.api.merging import is_marked
from shared.api.objects import Obj, annotations_of, is_deleting, name_of
from shared.api.operations import Decommission, Replace
from shared.api.phrases import listed
from shared.api.quantity import amount
from shared.api.record import Phase
from shared.api.steps import Create, Delete, Ownership
from shared.api.task import TaskType


def stateful_set_steps(state: ClusterState) -> Iterator[Step]:
    if corrections := claim_safety.corrections(state.snapshot):
        yield from corrections
        return
    for rack in state.racks:
        yield from _stateful_set(state, rack)
        if state.spec.adopt:  # a claim with no pod holds a member that is on its way
            continue
        yield from _spare_claims(state, rack)
        yield from _spare_commit_logs(state, rack)
        yield from commit_logs.released_claims(state, rack)


def missing_claims(state: ClusterState) -> Wait | None:
    unmade = (rack for rack in state.racks if not rack.stateful_set)
    absent = [claim for rack in unmade for claim in _awaited_claims(state, rack)]
    if not absent:
        return None
    return Wait(
        Stall.CLAIM_MISSING,
        f"Claim {listed(absent)} held a member and is missing, so its rack "
        "is not started on an empty one. Restore it, or replace that member with a RingTask.",
    )


def _stateful_set(state: ClusterState, rack: Rack) -> Iterator[Step]:
    current, replicas = rack.stateful_set, _replicas(state, rack)
    for pod in _claimed(state, rack):
        if ordinal_of(pod) >= replicas and _is_kept_for_its_claim(state, rack, pod):
            replicas = ordinal_of(pod) + 1
    if current is None:
        if (rack.in_spec or replicas) and not _awaited_claims(state, rack):
            template = templates.for_new_stateful_set(state, rack)
            volumes = _volumes(state, rack, template)
            wanted = build.stateful_set(rack.name, rack.place, replicas, template, volumes)
            yield Create(kinds.STATEFUL_SET, wanted)
    elif is_deleting(current):
        return
    elif not rack.in_spec and not replicas and not rack.members:
        yield Delete(kinds.STATEFUL_SET, current)
    else:
        yield from _update(state, rack, current, _spec_changes(state, rack, replicas))


def _update(state: ClusterState, rack: Rack, current: Obj, changes: Obj) -> Iterator[Step]:
    """Claim templates are immutable. The pods run on, and the next StatefulSet adopts them."""
    has_claim = build.claim_template(current, node.COMMIT_LOG_VOLUME) is not None
    intent = templates.intent_set_by(changes) or intent_of(current["spec"]["template"])
    is_mismatched = intent is not None and intent.commit_log != has_claim
    is_outdated = is_mismatched or (
        rack.in_spec and _claim_template_differs(rack, current) and _all_claimed(state, rack)
    )
    is_remade = is_outdated and not _awaited_claims(state, rack)
    # A new member's claim is for life, so it must come from the new claim template.
    grows = is_remade and changes.get("replicas", 0) > rack.replicas
    left_to_the_next = {"template": is_mismatched, "replicas": grows}
    changes = {field: to for field, to in changes.items() if not left_to_the_next.get(field)}
    if changes or not _is_marked(state, current):
        yield templates.written(current, changes)
    elif is_remade:
        yield Delete(kinds.STATEFUL_SET, current, orphan=True)


def _volumes(state: ClusterState, rack: Rack, template: Obj) -> dict[str, Volume]:
    volumes, intent = {node.DATA_VOLUME: rack.volume}, intent_of(template)
    if intent and intent.commit_log:
        commit_log = rack.commit_log or commit_log_in_use(state.snapshot, rack.members)
        assert commit_log is not None
        volumes[node.COMMIT_LOG_VOLUME] = commit_log
    return volumes


def _spec_changes(state: ClusterState, rack: Rack, replicas: int) -> Obj:
    scaling = {"replicas": replicas} if replicas != rack.replicas else {}
    return {**scaling, **templates.spec_changes(state, rack)}


def _is_marked(state: ClusterState, current: Obj) -> bool:
    return is_marked(current, state.snapshot.owner) and templates.is_stamped(current)


def _is_kept_for_its_claim(state: ClusterState, rack: Rack, pod: str) -> bool:
    """One that is already scaled away is past keeping, and must not bring lower ordinals back."""
    counted = rack.stateful_set is None or ordinal_of(pod) < rack.replicas
    return counted and claim_safety.must_stay(state, pod)


def _claim_template_differs(rack: Rack, current: Obj) -> bool:
    for name, wanted in (
        (node.DATA_VOLUME, rack.volume),
        (node.COMMIT_LOG_VOLUME, rack.commit_log),
    ):
        if wanted and (template := build.claim_template(current, name)):
            held = build.volume_of(template)
            if (
                amount(held.size) != amount(wanted.size)
                or held.storage_class != wanted.storage_class
            ):
                return True
    return False


def _all_claimed(state: ClusterState, rack: Rack) -> bool:
    return all(state.claim(pod) for pod in rack.members)


def _awaited_claims(state: ClusterState, rack: Rack) -> list[str]:
    """A StatefulSet made before these are restored would put empty claims in their place."""
    replaced = {
        p for job in state.record.maintenance if job.action == TaskType.REPLACE for p in job.pods
    }
    replaced |= {pod for pod in state.busy if isinstance(state.operation_on(pod), Replace)}
    kept = [state.record.local_members[pod] for pod in rack.members if pod not in replaced]
    wanted = [names.claim_name(each.pod) for each in kept]
    if rack.intent.commit_log:
        unmade = (each for each in kept if each.commit_log_uid and not state.pod(each.pod))
        wanted += [names.commit_log_claim_name(each.pod) for each in unmade]
    return [claim for claim in wanted if claim not in state.snapshot.claims]


def _replicas(state: ClusterState, rack: Rack) -> int:
    if rack.stopped:
        # A claim that calls the stop off must not cost the other racks a restart.
        running = set(stop.still_running(state)).intersection(state.members_in(rack.datacenter))
        return rack.replicas if claim_safety.hold(state, running) else 0
    if state.spec.adopt:
        return places.replicas(state, state.spec.adopt, rack)
    busy = rack.own(state.busy)
    left = [
        p for p in busy if isinstance(op := state.operation_on(p), Decommission) and op.left_ring
    ]
    if left:
        # Even if the spec wants it again: the next pod of that name needs a fresh volume.
        return max([ordinal_of(left[0]), *(ordinal_of(pod) + 1 for pod in rack.members)])
    kept = [*rack.members, *busy]
    spare = (*rack.own(_not_members(state, state.snapshot.pods)), *_spare_claimed(state, rack))
    if state.ring.unknown_hosts or not state.record.local_members:
        # One of these may hold a member that the record lacks; only running it will tell.
        kept += [pod for pod in spare if not _never_joined(state, pod)]
    else:
        kept += [p for p in spare if ordinal_of(p) < rack.replicas and not _never_joined(state, p)]
    return max([_room_for(state, rack), *(ordinal_of(pod) + 1 for pod in kept)])


def _room_for(state: ClusterState, rack: Rack) -> int:
    """The machine comes before its pod, so that no pod waits on capacity."""
    if not rack.intent.machines:
        return rack.wanted
    snapshot = state.snapshot
    taken = {pods.host_of(snapshot.pods[pod]) for pod in rack.own(snapshot.pods)} - {None}
    usable = usable_nodes(snapshot, rack.place.pool)
    return min(rack.wanted, max(rack.replicas, len(taken | usable)))


def _claimed(state: ClusterState, rack: Rack) -> tuple[str, ...]:
    return rack.own(state.claimed)


def _spare_claimed(state: ClusterState, rack: Rack) -> tuple[str, ...]:
    return rack.own(_not_members(state, state.claimed))


def _not_members(state: ClusterState, found: Iterable[str]) -> set[str]:
    return set(found) - state.record.local_members.keys()


def _never_joined(state: ClusterState, pod: str) -> bool:
    record, claim = state.record, state.claim(pod)
    if pod in record.local_members or pod in state.busy:
        return False
    if record.phase is Phase.PROVISIONING and not record.inherited:
        return True
    if claim is None or not claim["spec"].get("volumeName"):
        return state.ring.runs_no_jvm(pod)
    return state.ring.runs_no_jvm(pod) and state.ring.is_accounted_for


def _spare_claims(state: ClusterState, rack: Rack) -> Iterator[Step]:
    for pod in _spare_claimed(state, rack):
        claim, found = state.claim(pod), state.pod(pod)
        if claim is None or is_deleting(claim) or not _never_joined(state, pod):
            continue
        unwanted = ordinal_of(pod) >= max(rack.wanted, rack.replicas)
        if unwanted and found is None:
            yield Delete(kinds.CLAIM, claim, Ownership.FOREIGN)
        elif unwanted and rack.stateful_set is None and found and not is_deleting(found):
            yield Delete(kinds.POD, found, Ownership.FOREIGN)
        elif not unwanted and _is_outdated_claim(rack, claim, rack.volume):
            # The StatefulSet controller makes the claim anew for a pod that is still pending.
            yield Delete(kinds.CLAIM, claim, Ownership.FOREIGN)


def _spare_commit_logs(state: ClusterState, rack: Rack) -> Iterator[Step]:
    """Deletes those that are unbound and not as wanted, or that have outlived their data."""
    for pod in _claimed(state, rack):
        claim = state.commit_log_claim(pod)
        if claim is None or claims.holds_data(claim, state.record):
            continue
        is_bound = bool(claim["spec"].get("volumeName"))
        if ordinal_of(pod) >= max(rack.wanted, rack.replicas) and pod not in rack.members:
            is_empty = not is_bound or state.ring.is_accounted_for or not state.record.local_members
            is_spare = is_empty and not (state.pod(pod) or state.claim(pod) or pod in state.busy)
        elif rack.commit_log:
            is_spare = rack.in_spec and _is_outdated_claim(rack, claim, rack.commit_log)
        else:
            is_spare = not is_bound and commit_logs.is_given_up(state, rack)
        yield from commit_logs.deletion(claim) if is_spare else ()


def _is_outdated_claim(rack: Rack, claim: Obj, wanted: Volume) -> bool:
    """Unbound, and made from a claim template that the user has since corrected."""
    current = rack.stateful_set
    if claim["spec"].get("volumeName") or not current or is_deleting(current):
        return False
    if _claim_template_differs(rack, current):
        return False
    held = build.volume_of(claim)
    if wanted.storage_class:
        wrong_class = held.storage_class != wanted.storage_class
    elif name_of(claim).startswith(names.commit_log_claim_name("")):
        wrong_class = build.DEFAULT_CLASS not in annotations_of(claim)
    else:  # the default class has been filled in, so only age can tell
        wrong_class = (
            claim["metadata"]["creationTimestamp"] < current["metadata"]["creationTimestamp"]
        )
    return wrong_class or amount(held.size) != amount(wanted.size)
