"""Readers for Kubernetes objects, which stay plain JSON: models cost 15 times as much to parse."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from shared.api.kinds import Kind

Obj = Mapping[str, Any]


class Key(NamedTuple):
    namespace: str  # empty for a cluster-scoped object
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


def key_of(obj: Obj) -> Key:
    return Key(obj["metadata"].get("namespace", ""), obj["metadata"]["name"])


def name_of(obj: Obj) -> str:
    return str(obj["metadata"]["name"])


def uid_of(obj: Obj) -> str:
    return str(obj["metadata"]["uid"])


def generation_of(obj: Obj) -> int:
    return int(obj["metadata"].get("generation", 0))


def version_of(obj: Obj) -> int:
    return int(obj["metadata"]["resourceVersion"])


def labels_of(obj: Obj) -> Mapping[str, str]:
    return obj["metadata"].get("labels") or {}


def annotations_of(obj: Obj) -> Mapping[str, str]:
    return obj["metadata"].get("annotations") or {}


def is_deleting(obj: Obj) -> bool:
    return bool(obj["metadata"].get("deletionTimestamp"))


def controller_of(obj: Obj) -> Obj | None:
    references: list[Obj] = obj["metadata"].get("ownerReferences") or []
    return next((each for each in references if each.get("controller")), None)


def controller_reference(owner: Obj, kind: Kind) -> Obj:
    """The entry of a child's `ownerReferences` that makes `owner` its controller."""
    return {
        "apiVersion": kind.api_version,
        "kind": kind.name,
        "name": name_of(owner),
        "uid": uid_of(owner),
        "controller": True,
    }


def condition_of(obj: Obj, condition_type: str) -> Obj | None:
    conditions: list[Obj] = (obj.get("status") or {}).get("conditions") or []
    for each in conditions:
        if each["type"] == condition_type:
            return each
    return None


def has_condition(obj: Obj, condition_type: str) -> bool:
    condition = condition_of(obj, condition_type)
    return condition is not None and condition["status"] == "True"
