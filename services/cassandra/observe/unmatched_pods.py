"""Pods that no uncordoning would help. The scheduler names each cordon, however far away."""

from collections.abc import Mapping

from services.cassandra.planning.diagnosis import CORDONED
from shared.api import kinds
from shared.api.objects import Obj, labels_of
from shared.kube.client import Kube
from shared.kube.errors import KubeError
from shared.workloads.pods import unschedulable_reason


async def find_unmatched(kube: Kube, by_name: Mapping[str, Obj]) -> frozenset[str]:
    """Of the pods that were told of a cordon, those whose nodeSelector matches no Node."""
    selectors = {
        name: pod["spec"]["nodeSelector"]
        for name, pod in by_name.items()
        if CORDONED in (unschedulable_reason(pod) or "") and pod["spec"].get("nodeSelector")
    }
    if not selectors:
        return frozenset()
    try:
        nodes = (await kube.listing(kinds.NODE, metadata_only=True)).items
    except KubeError:
        return frozenset()  # the scheduler's words stand
    return frozenset(
        name
        for name, selector in selectors.items()
        if not any(selector.items() <= labels_of(node).items() for node in nodes)
    )
