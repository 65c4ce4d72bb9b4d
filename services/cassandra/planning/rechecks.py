"""Reading pods and claims again before acting on them: their watches may lag behind the record's.

A write would be the better proof, but admission may refuse one, or be down, and that must not hold
up a cure.
"""

from collections.abc import Iterable, Mapping

from services.cassandra.manifests.pod import COMPONENT
from services.cassandra.planning.cluster_state import ClusterState
from shared.api import kinds, labels
from shared.api.kinds import Kind
from shared.api.objects import Obj
from shared.api.steps import Recheck


def of_pods(state: ClusterState, names: Iterable[str]) -> tuple[Recheck, ...]:
    return _of(state, kinds.POD, names, state.snapshot.pods)


def of_claims(state: ClusterState, names: Iterable[str]) -> tuple[Recheck, ...]:
    return _of(state, kinds.CLAIM, names, state.snapshot.claims)


def _of(
    state: ClusterState, kind: Kind, names: Iterable[str], seen: Mapping[str, Obj]
) -> tuple[Recheck, ...]:
    selector = labels.component_selector(state.cluster, COMPONENT)
    return tuple(Recheck(kind, name, seen.get(name), selector) for name in names)
