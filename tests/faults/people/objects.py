"""The objects of a site that Ringkeeper owns or reads, and the fields that it has set in them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from services.lab.client import ApiError
from shared.api import kinds, labels
from shared.api.kinds import Kind
from shared.api.merging import overlay
from shared.api.objects import annotations_of, labels_of, name_of
from tests.faults.calls import steady
from tests.faults.site import Site

# Another value for a field that takes only a few.
_OTHER = {
    "Always": "IfNotPresent",
    "Cluster": "Local",
    "IfNotPresent": "Always",
    "OnDelete": "RollingUpdate",
    "Prefix": "Exact",
    "Recreate": "RollingUpdate",
    "TCP": "UDP",
}
_IDENTITY = {"name", "namespace", "uid", "resourceVersion"}


@dataclass(frozen=True)
class Subject:
    kind: Kind
    obj: dict  # as it was before the deed
    title: str  # the same in every run

    @property
    def name(self) -> str:
        return name_of(self.obj)

    @property
    def namespace(self) -> str:
        return self.obj["metadata"].get("namespace", "")

    @property
    def holds_settings(self) -> bool:
        """Whether its values are the user's to change."""
        return self.kind == kinds.SECRET or self.name.endswith("-defaults")

    @property
    def is_kept(self) -> bool:
        """Whether Ringkeeper must put it right."""
        return labels.OWNER_UID in annotations_of(self.obj) and not self.holds_settings


def is_member(pod: dict) -> bool:
    return labels_of(pod).get(labels.COMPONENT) == "cassandra"


def subjects_of(site: Site) -> dict[str, Subject]:
    found = {}
    used = {each["spec"].get("nodeName") for each in site.history.all(kinds.POD)}
    for kind in site.ground.witness.kinds:
        for obj in sorted(site.history.all(kind), key=name_of):
            name = name_of(obj)
            if name == "default" or (kind == kinds.NODE and used and name not in used):
                continue
            title = f"{kind.name} {'*' if kind == kinds.NODE else steady(name)}"
            found.setdefault(title, Subject(kind, obj, title))
    for claim in site.history.all(kinds.CLAIM):
        name = claim["spec"].get("volumeName")
        if volume := name and site.kube.find(kinds.VOLUME, name):
            title = f"{kinds.VOLUME.name} of {name_of(claim)}"
            found[title] = Subject(kinds.VOLUME, volume, title)
    return found


def fields_set_in(site: Site, subject: Subject) -> list[str]:
    """JSON pointers to what Ringkeeper's own writes have said, and the object still has."""
    sent: dict = {}
    for each in site.proxy.writes():
        if each.plural == subject.kind.plural and not each.subresource and each.verb != "delete":
            body = json.loads(each.body)
            if (each.name or name_of(body)) == subject.name:
                sent = overlay(sent, body)
    metadata = {k: v for k, v in sent.get("metadata", {}).items() if k not in _IDENTITY}
    body = {k: v for k, v in sent.items() if k not in ("apiVersion", "kind")}
    present = dict(_leaves(subject.obj))
    return [path for path, _ in _leaves(body | {"metadata": metadata}) if path in present]


def edit_of(site: Site, subject: Subject, path: str) -> dict | None:
    """A JSON patch operation that changes the field. None if Kubernetes lets nobody change it."""
    value = dict(_leaves(subject.obj)).get(path)
    changes = ({"op": "replace", "path": path, "value": each} for each in _others(path, value))
    for each in (*changes, {"op": "remove", "path": path}):
        try:
            changed = site.kube.patch(
                subject.kind, subject.name, [each], subject.namespace, dry_run=True
            )
        except ApiError as error:
            if error.status not in (400, 403, 404, 422):  # an operation may have removed it
                raise
        else:
            if dict(_leaves(changed)).get(path) != value:
                return each
    return None


def _others(path: str, value: object) -> Iterator[object]:
    if isinstance(value, bool):
        yield not value
    elif isinstance(value, int):
        yield value - 1 if value else 1
    elif isinstance(value, str):
        yield _OTHER.get(value, f"{value}x")
        yield "ZWRpdGVk" if path.startswith("/data/") else "1"  # base64, and a quantity


def _leaves(value: object, path: str = "") -> Iterator[tuple[str, object]]:
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _leaves(each, f"{path}/{key.replace('~', '~0').replace('/', '~1')}")
    elif isinstance(value, list) and not path.endswith("/ownerReferences"):
        for index, each in enumerate(value):
            yield from _leaves(each, f"{path}/{index}")
    else:
        yield path, value
