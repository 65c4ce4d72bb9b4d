"""Which intent a rack's template holds, and so which one a pod that is made now runs.

A StatefulSet has one template, while a rack in the middle of a roll has members on two intents.
The template rests on the old one, so that a drain or a lost node spreads no change. It holds the
new one while a pod is made whose turn it is, or that has had its turn.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from services.cassandra.manifests import exposing
from services.cassandra.manifests.children import WRITTEN_GENERATION
from services.cassandra.manifests.pod import rendering_of
from services.cassandra.model.intent import Intent, intent_of
from services.cassandra.planning import rechecks
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Step
from services.cassandra.planning.layout import Rack, commit_log_in_use, ordinal_of
from services.cassandra.planning.operations import upgrade
from services.cassandra.planning.resources import broken_pods, member_services
from shared.api import kinds
from shared.api.merging import replacing
from shared.api.objects import Obj, annotations_of, generation_of, is_deleting, name_of, uid_of
from shared.api.operations import Replace, Restart
from shared.api.steps import Patch
from shared.workloads.pods import is_ready


def written(stateful_set: Obj, spec: Obj) -> Patch:
    """A patch of these fields of its spec, which may be none."""
    generation = generation_of(stateful_set) + bool(spec)
    changes: Obj = {"metadata": {"annotations": {WRITTEN_GENERATION: str(generation)}}}
    return Patch(kinds.STATEFUL_SET, stateful_set, {**changes, **({"spec": spec} if spec else {})})


def is_stamped(stateful_set: Obj) -> bool:
    return _written_generation(stateful_set) == generation_of(stateful_set)


def spec_changes(state: ClusterState, rack: Rack) -> Obj:
    """For the StatefulSet. With OnDelete, a new template restarts nothing."""
    current, template = rack.stateful_set, rack.template
    assert current is not None and template is not None
    held = intent_of(template)
    edited = generation_of(current) > (_written_generation(current) or generation_of(current))
    changes: Obj = {"ordinals": None} if "ordinals" in current["spec"] else {}
    makes_pods = _is_empty(state, rack) or _has_a_turn(state, rack)
    intent = _to_make(state, rack) if makes_pods else _to_rest_on(state, rack)
    if intent is None and held and held.commit_log and rack.commit_log_turns.is_suspended:
        intent = held
    intent = intent and _with_commit_log(state, rack, intent)
    if edited or makes_pods or (intent and state.differs(template, intent)):
        fresh = state.template_for(replace(rack, intent=intent or held or rack.intent))
        if edited or rendering_of(fresh) != rendering_of(template) or intent_of(fresh) != held:
            return {**changes, "template": replacing(template, _addressed(state, rack, fresh))}
    wanted = _addressed(state, rack, template) if held and held.expose else template
    return changes if wanted == template else {**changes, "template": replacing(template, wanted)}


def intent_set_by(changes: Obj) -> Intent | None:
    """The patch of a StatefulSet's spec has the template's intent whenever that changes."""
    return intent_of({"metadata": {}, **changes.get("template", {})})


def rechecks_for(state: ClusterState, steps: Iterable[Step]) -> Iterator[Step]:
    """A pod that is seen as it once was would take its rack's template back to an old intent."""
    patched = {
        name_of(step.current): intent_set_by(step.changes.get("spec", {}))
        for step in steps
        if isinstance(step, Patch) and step.kind == kinds.STATEFUL_SET
    }
    for rack in state.racks if any(patched.values()) else ():
        if patched.get(rack.name) not in (None, rack.intent):
            yield from rechecks.of_pods(state, _ready_behind(state, rack)[:1])


def for_new_stateful_set(state: ClusterState, rack: Rack) -> Obj:
    """One that is made anew must not bring a change to its rack ahead of the roll."""
    older = None if _has_a_turn(state, rack) else _older_intent(state, rack)
    intent = _with_commit_log(state, rack, older or rack.intent)
    return _addressed(state, rack, state.template_for(replace(rack, intent=intent)))


def _addressed(state: ClusterState, rack: Rack, template: Obj) -> Obj:
    return exposing.with_addresses(template, member_services.for_template(state, rack, template))


def _with_commit_log(state: ClusterState, rack: Rack, intent: Intent) -> Intent:
    """Once it works, a pod keeps its volume however it is recreated: it may hold segments."""
    turns = rack.commit_log_turns
    if turns.is_suspended or not (
        rack.commit_log or commit_log_in_use(state.snapshot, rack.members)
    ):
        return intent.copy_with(commit_log=False)
    return intent.copy_with(commit_log=True) if rack.commit_log and turns.is_proven else intent


def _written_generation(stateful_set: Obj) -> int | None:
    """None for one that release 0.1.0 made, which is adopted as it stands."""
    stamp = annotations_of(stateful_set).get(WRITTEN_GENERATION, "")
    return int(stamp) if stamp.isdecimal() else None


def _is_empty(state: ClusterState, rack: Rack) -> bool:
    return not rack.replicas and not rack.own(state.snapshot.pods)


def _to_make(state: ClusterState, rack: Rack) -> Intent:
    """A stopped datacenter starts on the present spec, but not on a release without approval."""
    held = rack.template and intent_of(rack.template)
    intent = rack.intent
    if not (held and rack.members and _is_empty(state, rack)):
        return intent
    if state.spec.version != state.record.version:
        # Only this template has the release that they ran, so its StatefulSet has to stay.
        intent = intent.copy_with(commit_log=held.commit_log)
    if upgrade.is_canary_turn(state):
        return intent.copy_with(
            version=held.version, image=held.image, auth_reads_one=held.auth_reads_one
        )
    return intent


def _to_rest_on(state: ClusterState, rack: Rack) -> Intent | None:
    """None leaves the template alone, as a pod that is on its way may have been meant for it."""
    if rack.stopped:  # its pods are compared with nothing, and would all pass for current
        return None
    pods = {name: state.pod(name) for name in rack.members}
    going = [name for name, pod in pods.items() if pod is None or is_deleting(pod)]
    if any(pods[name] is None or name in state.behind for name in going):
        return None
    if going or not rack.own(state.behind.intersection(pods)):
        return rack.intent
    # The intent of a rack that has left the spec is its template's.
    return _older_intent(state, rack) if rack.in_spec else None


def _older_intent(state: ClusterState, rack: Rack) -> Intent | None:
    behind = (state.snapshot.pods[name] for name in _ready_behind(state, rack))
    older = next(filter(None, map(intent_of, behind)), None)
    held = rack.template and intent_of(rack.template)
    if older is None or not held:
        return older
    # The machine-scaler reads from the template which machines the rack can move to.
    placed = held if held.machines else older
    return older.copy_with(machines=held.machines, node_selector=placed.node_selector)


def _ready_behind(state: ClusterState, rack: Rack) -> list[str]:
    pods = state.snapshot.pods
    return [name for name in rack.members if name in state.behind and is_ready(pods[name])]


def _has_a_turn(state: ClusterState, rack: Rack) -> bool:
    """Whether a pod is about to be made that is to run the rack's present intent."""
    if rack.stopped:
        return False
    if any(not _is_held_back(state, name) for name in rack.own(state.snapshot.refused_pods)):
        return True
    if rack.own(broken_pods.outdated(state)):
        return True
    if any(_is_restarting(state, rack, each) for each in state.record.operations):
        return True
    coming = [name for name in rack.newcomers if ordinal_of(name) < rack.replicas]
    if any(_is_on_its_way(state, name) for name in coming):
        return True
    replaced = (name for name in rack.own(state.busy) if name in state.record.local_members)
    return not rack.own(state.behind) and any(
        isinstance(state.operation_on(name), Replace) for name in replaced
    )


def _is_held_back(state: ClusterState, name: str) -> bool:
    """A pod that is refused for a moment must not get a change that the roll goes no further on."""
    failed = state.record.failed_restart
    if name == failed or name not in state.record.local_members:
        return False
    return failed in state.down or upgrade.canary_hold(state) is not None


def _is_restarting(state: ClusterState, rack: Rack, operation: object) -> bool:
    if not isinstance(operation, Restart) or state.rack_of(operation.targets[0].pod) is not rack:
        return False
    uids = ((state.pod(each.pod), each.pod_uid) for each in operation.targets)
    unmade = any(pod is None or uid_of(pod) == uid for pod, uid in uids)
    return (
        unmade and not operation.unconditional and operation.intent in (None, rack.intent.digest())
    )


def _is_on_its_way(state: ClusterState, name: str) -> bool:
    pod = state.pod(name)
    return pod is None or is_deleting(pod)
