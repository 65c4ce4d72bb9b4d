"""Putting back the labels by which Kubernetes and Ringkeeper select a ring's objects."""

from collections.abc import Iterator

from services.cassandra.manifests.pod import COMPONENT
from services.cassandra.planning.cluster_state import ClusterState
from shared.api import kinds, labels, names
from shared.api.kinds import Kind
from shared.api.objects import Obj, is_deleting, labels_of
from shared.api.steps import Ownership, Patch


def label_steps(state: ClusterState) -> Iterator[Patch]:
    """Without them a pod leaves its Service, its budget and its StatefulSet, though it runs on."""
    stored = state.snapshot.config_maps[names.record_name(state.cluster)]
    ring = labels.component_labels(state.cluster, COMPONENT)
    yield from _restored(kinds.CONFIG_MAP, stored, ring, ring, Ownership.RETAINED)
    if state.spec.adopt:  # it moves claims between two sets of labels
        return
    for rack in state.racks:
        selector, usual = rack.place.selector, rack.place.labels
        if rack.stateful_set:
            yield from _restored(
                kinds.STATEFUL_SET, rack.stateful_set, usual, usual, Ownership.OWNED
            )
        for pod in (*rack.members, *rack.newcomers):
            if found := state.pod(pod):
                yield from _restored(kinds.POD, found, selector, usual, Ownership.FOREIGN)
        for pod in dict.fromkeys((*rack.members, *rack.own(state.busy))):
            for claim in state.claims_of(pod):
                yield from _restored(kinds.CLAIM, claim, selector, usual, Ownership.FOREIGN)


def _restored(
    kind: Kind, obj: Obj, needed: dict[str, str], usual: dict[str, str], ownership: Ownership
) -> Iterator[Patch]:
    present = labels_of(obj)
    is_gone = kind != kinds.CLAIM and is_deleting(obj)  # a Terminating claim can still be saved
    if not (is_gone or needed.items() <= present.items()):
        changes = {"metadata": {"labels": {**usual, **present, **needed}}}
        yield Patch(kind, obj, changes, ownership)
