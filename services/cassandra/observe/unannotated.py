"""Pods that have lost the annotation that says what they run, and would be restarted for that."""

from collections.abc import Mapping
from itertools import islice

from services.cassandra.model.intent import intent_of
from services.cassandra.model.snapshot import Snapshot
from services.cassandra.planning.layout import stateful_set_of
from services.cassandra.planning.resources.templates import is_stamped
from shared.api import kinds
from shared.api.objects import Obj, annotations_of, is_deleting, key_of, labels_of, uid_of
from shared.kube.client import Kube

_MOST_READS = 8  # in one pass


async def find_lost_annotations(kube: Kube, snapshot: Snapshot) -> dict[str, Mapping[str, str]]:
    """By pod, those of its template, if its spec shows that it was made from that.

    The cache holds too little of a pod's spec to tell.
    """
    suspects = (
        (name, pod, stateful_set["spec"]["template"])
        for name, pod in snapshot.pods.items()
        if intent_of(pod) is None
        and not is_deleting(pod)
        and (stateful_set := snapshot.stateful_sets.get(stateful_set_of(name) or ""))
        and is_stamped(stateful_set)
        and not _is_of_another_revision(pod, stateful_set)
        and intent_of(stateful_set["spec"]["template"])
    )
    found = {}
    for name, pod, template in islice(suspects, _MOST_READS):
        live = await kube.get(kinds.POD, key_of(pod))
        if live and uid_of(live) == uid_of(pod) and _contains(live["spec"], template["spec"]):
            found[name] = annotations_of(template)
    return found


def _is_of_another_revision(pod: Obj, stateful_set: Obj) -> bool:
    """Its spec would not show an edit that only took something out of the template."""
    made_from = labels_of(pod).get("controller-revision-hash")
    latest = (stateful_set.get("status") or {}).get("updateRevision")
    return bool(made_from and latest and made_from != latest)


def _contains(whole: object, part: object) -> bool:
    """Kubernetes and webhooks add to what a template says."""
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(_contains(whole.get(field), value) for field, value in part.items())
    if isinstance(part, list) and isinstance(whole, list):
        return all(any(_contains(each, item) for each in whole) for item in part)
    return whole == part
