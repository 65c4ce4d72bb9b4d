"""Putting back the labels and annotations by which a ring's objects are selected and known."""

from collections.abc import Iterator, Mapping

from services.cassandra.manifests.pod import COMPONENT, rendering_of
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.layout import Rack
from services.cassandra.planning.resources import templates
from shared.api import kinds, labels, names, node
from shared.api.kinds import Kind
from shared.api.merging import is_ours
from shared.api.objects import Obj, is_deleting, labels_of
from shared.api.steps import Ownership, Patch


def label_steps(state: ClusterState) -> Iterator[Patch]:
    """Without them a pod leaves its Service, its budget and its StatefulSet, though it runs on."""
    stored = state.snapshot.config_maps[names.record_name(state.cluster)]
    ring = labels.component_labels(state.cluster, COMPONENT)
    yield from _restored(kinds.CONFIG_MAP, stored, ring, ring, Ownership.RETAINED)
    for secret in state.snapshot.secrets.values():
        if labels_of(secret).get(labels.CLUSTER) != state.cluster:
            yield from _restored(kinds.SECRET, secret, ring, ring, Ownership.FOREIGN)
    if state.spec.adopt:  # it moves claims between two sets of labels
        return
    for rack in state.racks:
        selector, usual = rack.place.selector, rack.place.labels
        if rack.stateful_set:
            # The fence adopts one that has lost its stamp only once it has its labels.
            is_stamped = is_ours(rack.stateful_set, state.snapshot.owner)
            ownership = Ownership.OWNED if is_stamped else Ownership.FOREIGN
            yield from _restored(kinds.STATEFUL_SET, rack.stateful_set, usual, usual, ownership)
        for pod in dict.fromkeys((*rack.members, *rack.newcomers, *rack.own(state.busy))):
            if found := state.pod(pod):
                own = _of_template(rack, found) | usual
                yield from _restored(kinds.POD, found, selector, own, Ownership.FOREIGN)
        for pod in dict.fromkeys((*rack.members, *rack.own(state.busy))):
            for claim in state.claims_of(pod):
                yield from _restored(kinds.CLAIM, claim, selector, usual, Ownership.FOREIGN)


def _of_template(rack: Rack, pod: Obj) -> dict[str, str]:
    """Meshes and the user's policies select by these. A pod of another rendering had others."""
    template = rack.template
    is_its_own = template and rendering_of(template) == rendering_of(pod)
    return dict(labels_of(template)) if template and is_its_own else {}


def annotation_steps(state: ClusterState) -> Iterator[Patch]:
    wanted = dict(_formats(state)) | dict(state.snapshot.lost_annotations)
    for name, annotations in wanted.items():
        changes = {"metadata": {"annotations": dict(annotations)}}
        yield Patch(kinds.POD, state.snapshot.pods[name], changes, Ownership.FOREIGN)


def _formats(state: ClusterState) -> Iterator[tuple[str, Mapping[str, str]]]:
    """A pod's format says how to talk to it, and pods of one rendering have the same."""
    for rack in state.racks:
        if not (rack.stateful_set and rack.template and templates.is_stamped(rack.stateful_set)):
            continue
        rendering, wanted = rendering_of(rack.template), node.pod_format(rack.template)
        for name in rack.members:
            pod = state.pod(name)
            if pod and node.pod_format(pod) != wanted and rendering_of(pod) == rendering:
                yield name, {node.POD_FORMAT: str(wanted)}


def _restored(
    kind: Kind, obj: Obj, needed: dict[str, str], usual: dict[str, str], ownership: Ownership
) -> Iterator[Patch]:
    present = labels_of(obj)
    is_gone = kind != kinds.CLAIM and is_deleting(obj)  # a Terminating claim can still be saved
    if not (is_gone or needed.items() <= present.items()):
        changes = {"metadata": {"labels": {**usual, **present, **needed}}}
        yield Patch(kind, obj, changes, ownership)
