"""Telling drains what the scheduler would allow.

A budget can only count pods, so at rest it lets any one go. Once one is down, or about to be, the
pods that may go with it are exempt, and all the others must stay.
"""

from collections.abc import Iterable, Iterator

from services.cassandra.manifests import children as build
from services.cassandra.model.members import Health
from services.cassandra.model.writes import FailedWrite, write_id
from services.cassandra.planning import rechecks
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Step, as_seen
from services.cassandra.planning.scheduler import admission
from shared.api import kinds
from shared.api.merging import converge, overlay
from shared.api.objects import Obj, annotations_of, is_deleting, uid_of
from shared.api.operations import Join, Operation, Replace
from shared.api.steps import Confirm, Ownership, Patch
from shared.workloads.pods import is_ready

# Unlike the autoscaler's mark, which every pod has, it would keep a node from ever being replaced.
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
_MARKED = "ringkeeper.dev/streaming"  # beside it, so that a user's own is never removed


def budget_steps(state: ClusterState) -> Iterator[Step]:
    current = state.snapshot.budgets.get(state.cluster)
    yield from converge(kinds.BUDGET, _budget(state, current), current, state.snapshot.owner)
    yield from _marks(state)


def proofs(state: ClusterState, steps: Iterable[Step]) -> Iterator[Step]:
    """Pods that are seen as they once were would be exempt, and could be evicted together.

    They would also bar drains for nothing. One pod that really is down is reason enough for that.
    """
    for step in steps:
        if isinstance(step, Patch) and step.kind == kinds.BUDGET:
            gained = _exempt(overlay(step.current, step.changes)) - _exempt(step.current)
            exempt = sorted(gained.intersection(state.down))
            yield from (as_seen(kinds.POD, pod, state.snapshot.pods) for pod in exempt)
            if not exempt:
                yield from rechecks.of_pods(state, (_miscounted(state) or sorted(state.down))[:1])


def refused_proofs(state: ClusterState) -> dict[str, FailedWrite]:
    """By pod. Admission judges a proof as it does any write, and must not hold up the cure."""
    failed = state.snapshot.failed_writes
    pods = {name: pod for name in state.down if (pod := state.pod(name))} if failed else {}
    found = {name: failed.get(write_id(Confirm(kinds.POD, pod))) for name, pod in pods.items()}
    return {name: refusal for name, refusal in found.items() if refusal}


def _exempt(budget: Obj) -> set[str]:
    rules = (budget["spec"].get("selector") or {}).get("matchExpressions") or ()
    return {pod for each in rules for pod in each.get("values") or ()}


def widening_steps(state: ClusterState) -> Iterator[Step]:
    """For when nothing else is changed: a budget that was narrowed for a moment must not stay."""
    current = state.snapshot.budgets.get(state.cluster)
    if current and annotations_of(current).get(build.NARROWED) == "true":
        yield from converge(kinds.BUDGET, _at_rest(state), current, state.snapshot.owner)


def _counted(state: ClusterState) -> set[str]:
    """A joining pod turns ready before it is recorded, so it counts from the start."""
    joining = (pod for pod in state.busy if isinstance(state.operation_on(pod), Join))
    return {*(state.active_members or state.wanted_pods), *joining}


def _at_rest(state: ClusterState) -> Obj:
    all_but_one = max(0, len(_counted(state)) - 1)
    return build.budget(state.cluster, all_but_one, state.spec.max_pod_unavailable)


def _budget(state: ClusterState, current: Obj | None) -> Obj:
    # The budget hears of an eviction before its pod does.
    evicted = set(((current or {}).get("status") or {}).get("disruptedPods") or ())
    free = set(admission.free_to_go(state, evicted))
    streams = [each for each in state.record.operations if _streams(state, each)]
    others_out = not free.issuperset(state.down)
    if not (streams or _miscounted(state) or len(free) > 1 or (free and others_out)):
        return _at_rest(state)
    dead = {pod for pod in state.down if state.ring.members[pod].health is Health.DOWN}
    exempt = free | dead.difference(each.targets[0].pod for each in streams)
    exempt -= refused_proofs(state).keys() - (_exempt(current) if current else set())
    needed = len(_counted(state) - exempt)
    return build.budget(state.cluster, needed, state.spec.max_pod_unavailable, exempt)


def _miscounted(state: ClusterState) -> list[str]:
    """Kubernetes counts a ready pod as serving, even one that is cut off from its peers."""
    return sorted(name for name in state.down if (pod := state.pod(name)) and is_ready(pod))


def _streams(state: ClusterState, operation: Operation) -> bool:
    """Whether ranges move, which starts again from the beginning if either end is evicted."""
    if not (operation.footprint.changes_ownership and operation.targets):
        return False
    target, pod = operation.targets[0], state.pod(operation.targets[0].pod)
    if isinstance(operation, Replace) and pod and state.claim_uid(target.pod) == target.claim_uid:
        return False  # it has yet to be evicted, even if it was down when this began
    to_be_evicted = operation.footprint.down and pod and uid_of(pod) == target.pod_uid
    return not to_be_evicted


def _marks(state: ClusterState) -> Iterator[Step]:
    streaming = {op.targets[0].pod for op in state.record.operations if _streams(state, op)}
    marked = (
        name for name, pod in state.snapshot.pods.items() if DO_NOT_DISRUPT in annotations_of(pod)
    )
    for name in sorted(streaming.symmetric_difference(marked)):
        pod = state.pod(name)
        if pod is None or is_deleting(pod):
            continue
        is_ours = annotations_of(pod).get(_MARKED) == "true"
        if name in streaming or is_ours:
            value = "true" if name in streaming else None
            changes = {"metadata": {"annotations": {DO_NOT_DISRUPT: value, _MARKED: value}}}
            yield Patch(kinds.POD, pod, changes, Ownership.FOREIGN)
