"""What a person can do to one object, and how they would take it back."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from services.lab.client import ApiError
from services.lab.nodes import SIMULATED
from shared.api import kinds, labels, machines, names, tls
from shared.api.merging import overlay, replacing
from shared.api.objects import labels_of, name_of, uid_of
from tests.faults.people.attempt import Attempt, Undo
from tests.faults.people.objects import Subject, is_member
from tests.faults.people.stories import add_node
from tests.faults.workloads import ANY_NUMBER, is_gone
from tests.support.waiting import eventually

_MARKS = ("annotations", "ownerReferences", "finalizers")
_WORKLOADS = (kinds.STATEFUL_SET, kinds.DEPLOYMENT)
_OF_A_FLEET = (kinds.MACHINE_SET, kinds.MACHINE)


def delete(attempt: Attempt, subject: Subject) -> None:
    site = attempt.site
    _excuse_dependents(attempt, subject, is_deleted=True)
    if subject.kind == kinds.NODE:
        site.ground.lab.kill_node(subject.name)
        attempt.excuse("workers-*")
        if site.history.all(kinds.K8SSANDRA):
            add_node(site, f"{subject.name}-next")
        attempt.expected, attempt.is_spent = None, True
        return
    site.kube.delete(subject.kind, subject.name, subject.namespace)
    if subject.kind == kinds.K8SSANDRA:
        eventually(lambda: not site.history.all(kinds.STATEFUL_SET) or is_gone(site))
        eventually(lambda: not site.kube.find(subject.kind, subject.name, subject.namespace))
        _create_again(attempt, subject)
    elif subject.kind == kinds.MACHINE_DEPLOYMENT:
        eventually(lambda: not site.kube.find(subject.kind, subject.name, subject.namespace))
        _create_again(attempt, subject)
    elif subject.kind in (kinds.VOLUME, kinds.MACHINE_CLASS):
        attempt.expected, attempt.is_spent = None, True  # it stays Terminating while it is used
    elif subject.kind not in (kinds.POD, kinds.CLAIM, *_OF_A_FLEET):
        _may_undo(attempt, subject, partial(_create_again, attempt, subject))


def make_bare(attempt: Attempt, subject: Subject) -> None:
    """As `kubectl replace` does with a manifest that lacks what controllers have added."""
    _unset(attempt, subject, dict.fromkeys(_MARKS))
    # Without its stamp it is issued anew, and its former annotations would describe another.
    if subject.name == names.tls_name("demo"):
        attempt.excuse_components()
        attempt.undos[:] = [each for each in attempt.undos if each.name != subject.name]


def strip_labels(attempt: Attempt, subject: Subject) -> None:
    # The lab knows its Nodes by theirs, and would take one without them for destroyed.
    kept = (SIMULATED, machines.INVENTORY) if subject.kind == kinds.NODE else ()
    if subject.kind in _OF_A_FLEET:
        _excuse_dependents(attempt, subject, is_deleted=True)
    _unset(attempt, subject, {"labels": {k: None for k in labels_of(subject.obj) if k not in kept}})


def change(attempt: Attempt, subject: Subject, edits: Sequence[dict]) -> None:
    """Make as many of these edits as Kubernetes accepts together."""
    _excuse_dependents(attempt, subject, is_deleted=False)
    paths = [each["path"] for each in edits]
    # As with pods, a Machine's labels say whose it is, and its set's template what it is.
    selecting = ("/metadata/labels", "/spec/template") if subject.kind in _OF_A_FLEET else ()
    if any(each.startswith(("/spec/replicas", *selecting)) for each in paths):
        _excuse_dependents(attempt, subject, is_deleted=True)
    sections = {each.split("/")[1] for each in paths}
    is_reissued = any(each.endswith(tls.REVISION.replace("/", "~1")) for each in paths)
    if subject.holds_settings and ("data" in sections or is_reissued):
        attempt.excuse_components()
    _patch_each(attempt, subject, edits)
    _may_undo(attempt, subject, partial(_put_back, attempt, subject, sections))


def stop_member(attempt: Attempt, pod: Subject) -> None:
    attempt.excuse(pod.name, down=_down_with(attempt, pod.name))
    attempt.site.simulator.crash(pod.name, keep_down=True)
    attempt.undos.append(Undo(pod.name, partial(attempt.site.simulator.clear, pod.name)))


def wipe_member(attempt: Attempt, pod: Subject) -> None:
    attempt.excuse(pod.name, down=_down_with(attempt, pod.name))
    attempt.site.simulator.wipe(pod.name)
    attempt.wiped.add(pod.name)


def cut_off_node(attempt: Attempt, pod: Subject) -> None:
    node, simulator = pod.obj["spec"]["nodeName"], attempt.site.simulator
    attempt.excuse(pod.name, down=_down_with(attempt, pod.name))
    simulator.set_node_ready(node, False)
    attempt.undos.append(Undo(node, partial(simulator.set_node_ready, node, True)))


def delete_node(attempt: Attempt, pod: Subject) -> None:
    node = attempt.site.history.get(kinds.NODE, pod.obj["spec"]["nodeName"])
    delete(attempt, Subject(kinds.NODE, node, pod.title))


def _down_with(attempt: Attempt, *pods: str) -> int:
    """How many members are down once these are, counting those that are already on their way."""
    going = {
        name_of(each)
        for each in attempt.site.kube.list(kinds.POD, attempt.site.namespace)
        if "deletionTimestamp" in each["metadata"]
    }
    members = attempt.site.simulator.members()
    return sum(not each.up or each.pod in going or each.pod in pods for each in members)


def _excuse_dependents(attempt: Attempt, subject: Subject, *, is_deleted: bool) -> None:
    """The pods that Kubernetes ends because of the deed, or that must read a new Secret."""
    kind, pods = subject.kind, attempt.site.history.all(kinds.POD)
    if kind == kinds.DEPLOYMENT:
        attempt.excuse(f"{subject.name}-*")
    elif is_deleted and kind in (kinds.SECRET, kinds.ROLE):
        attempt.excuse_components()
    elif is_deleted and kind in (kinds.MACHINE_DEPLOYMENT, *_OF_A_FLEET):
        attempt.excuse("workers-*")
    elif is_deleted and kind == kinds.K8SSANDRA:
        attempt.excuse("*", down=ANY_NUMBER)
        attempt.excuse_components()
    elif is_deleted:
        gone = [
            name_of(each)
            for each in pods
            if (kind == kinds.POD and uid_of(each) == uid_of(subject.obj))
            or (kind == kinds.NODE and each["spec"].get("nodeName") == subject.name)
            or (kind in _WORKLOADS and name_of(each).startswith(f"{subject.name}-"))
        ]
        attempt.excuse(*gone, down=_down_with(attempt, *gone))


def _unset(attempt: Attempt, subject: Subject, fields: dict) -> None:
    if subject.kind == kinds.POD and not is_member(subject.obj):
        attempt.excuse(subject.name)  # its ReplicaSet makes another
    _excuse_dependents(attempt, subject, is_deleted=False)
    # The witness may not yet show that an earlier deed was taken back.
    if not (current := attempt.site.kube.find(subject.kind, subject.name, subject.namespace)):
        return
    subject = replace(subject, obj=current)
    _patch(attempt, subject, {"metadata": fields})
    before = {each: subject.obj["metadata"].get(each) for each in fields}
    # Kubernetes puts its own finalizers and owners back, and refuses a second controller.
    marks = {k: v for k, v in before.items() if v and k in ("labels", "annotations")}
    undo = partial(_mark_again, attempt, subject, marks)
    # A member is told by its subdomain, since an earlier deed may have taken its labels.
    is_generated_pod = subject.kind == kinds.POD and "generateName" in subject.obj["metadata"]
    if "labels" in fields and is_generated_pod and "subdomain" not in subject.obj["spec"]:
        # Its ReplicaSet has let it go, and may itself be gone by then.
        undo = partial(attempt.site.kube.delete, kinds.POD, subject.name, subject.namespace)
    _may_undo(attempt, subject, undo)


def _may_undo(attempt: Attempt, subject: Subject, call: Callable[[], object]) -> None:
    # Nothing looks for what a disabled component has left.
    owner = attempt.site.history.get(kinds.K8SSANDRA, "demo") or {"spec": {}}
    is_stargates = subject.name == names.child_name("demo", "coordinators")
    component = "stargate" if is_stargates else labels_of(subject.obj).get(labels.COMPONENT)
    part = owner["spec"].get(component, {})
    is_kept = subject.is_kept and part.get("enabled", True)
    attempt.undos.append(Undo(subject.name, call, is_kept))


def _mark_again(attempt: Attempt, subject: Subject, marks: dict) -> None:
    current = attempt.site.kube.find(subject.kind, subject.name, subject.namespace)
    if current and uid_of(current) == uid_of(subject.obj):
        _patch(attempt, subject, {"metadata": marks})


def _patch(attempt: Attempt, subject: Subject, patch: dict | list) -> None:
    try:
        attempt.site.kube.patch(subject.kind, subject.name, patch, subject.namespace)
    except ApiError as error:
        if error.status != 404:  # an operation may have removed it meanwhile
            raise


def _patch_each(attempt: Attempt, subject: Subject, edits: Sequence[dict]) -> None:
    try:
        _patch(attempt, subject, list(edits))
    except ApiError as error:
        if error.status not in (400, 403, 422):
            raise
        if half := len(edits) // 2:
            _patch_each(attempt, subject, edits[:half])
            _patch_each(attempt, subject, edits[half:])


def _put_back(attempt: Attempt, subject: Subject, sections: set[str]) -> None:
    def written(obj: dict) -> dict:
        metadata = {k: v for k, v in obj["metadata"].items() if k in ("labels", *_MARKS)}
        return {k: v for k, v in (obj | {"metadata": metadata}).items() if k in sections}

    if current := attempt.site.kube.find(subject.kind, subject.name, subject.namespace):
        _patch(attempt, subject, replacing(written(current), written(subject.obj)))


def _create_again(attempt: Attempt, subject: Subject) -> None:
    """From a saved copy, without owners, as the manual says. Ringkeeper may have been quicker."""
    kept = ("name", "labels", "annotations")
    metadata = {k: v for k, v in subject.obj["metadata"].items() if k in kept}
    metadata = overlay(metadata, {"annotations": {machines.SETTLED: None}})  # or it would wait
    body = {k: v for k, v in subject.obj.items() if k != "status"} | {"metadata": metadata}
    if not attempt.site.kube.find(subject.kind, subject.name, subject.namespace):
        with suppress(ApiError):
            attempt.site.kube.create(subject.kind, body, subject.namespace)
