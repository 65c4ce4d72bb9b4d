"""Getting rid of a pod whose node may no longer answer."""

from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Step
from shared.api import kinds
from shared.api.objects import Obj, is_deleting, name_of
from shared.api.steps import Delete, Ownership


def discard_pod(state: ClusterState, pod: Obj) -> tuple[Step, ...]:
    """Only for a pod that the ring shows dead or gone, as a lost node's pod is not waited for."""
    if not is_deleting(pod):
        return (Delete(kinds.POD, pod, Ownership.FOREIGN),)
    stuck = name_of(pod) in state.snapshot.lost_hosts
    if stuck and pod["metadata"].get("deletionGracePeriodSeconds") != 0:
        return (Delete(kinds.POD, pod, Ownership.FOREIGN, grace_seconds=0),)
    return ()
