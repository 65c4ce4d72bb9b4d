"""A pod that ran without a proxy at the upgrade of Ringkeeper, and is not restarted for one."""

from shared.api import kinds
from shared.api.merging import overlay
from shared.api.objects import Obj, annotations_of, is_deleting, uid_of
from shared.workloads import pods
from shared.workloads.build import Child
from shared.workloads.view import View

KEPT_POD = "ringkeeper.dev/kept-pod"  # an annotation that holds the pod's UID


def find(view: View) -> Obj | None:
    """The pod without a proxy that ran at the upgrade. It runs on until something else ends it."""
    service = view.get(kinds.SERVICE, view.service_name(view.name()))
    noted = annotations_of(service or {"metadata": {}}).get(KEPT_POD)
    running = (
        pod for pod in view.of(kinds.POD) if not is_deleting(pod) and not pods.has_terminated(pod)
    )
    return next((pod for pod in running if noted in (None, uid_of(pod))), None)


def with_note(service: Child, kept: Obj) -> Child:
    """The component's Service, with the note by which `find` knows a pod from its successor."""
    marks = {"metadata": {"annotations": {KEPT_POD: uid_of(kept)}}}
    return Child(service.kind, overlay(service.obj, marks))
