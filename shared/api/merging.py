"""Merge patches and strategic overlays over plain JSON."""

import json
from collections.abc import Mapping
from typing import Any

from shared.api.kinds import Kind
from shared.api.labels import OWNER_GENERATION, OWNER_UID
from shared.api.objects import Obj, annotations_of, controller_of, is_deleting, labels_of, uid_of
from shared.api.steps import Create, Ownership, Patch

# Which label and annotation keys came from the spec, so that one taken out of it goes while
# other tools' keys stay.
USER_KEYS = "ringkeeper.dev/user-keys"
# A user's value for one of these would be written over, and then asked for again at every pass.
OWN_ANNOTATIONS = (OWNER_UID, OWNER_GENERATION, USER_KEYS)

_LIST_KEYS = {
    "containers": "name",
    "initContainers": "name",
    "env": "name",
    "volumes": "name",
    "imagePullSecrets": "name",
    "volumeMounts": "mountPath",
    "ports": "containerPort",
    "hostAliases": "ip",
}


def overlay(base: Obj, changes: Obj) -> dict[str, Any]:
    """Maps merge, null removes, the lists that Kubernetes keys merge by key, others replace."""
    merged = dict(base)
    for field, value in changes.items():
        present = merged.get(field)
        if value is None:
            merged.pop(field, None)
        elif isinstance(value, Mapping):
            merged[field] = overlay(present if isinstance(present, Mapping) else {}, value)
        elif _is_keyed(value, field) and _is_keyed(present, field):
            merged[field] = _overlay_list(merged[field], value, _LIST_KEYS[field])
        else:
            merged[field] = value
    return merged


def _is_keyed(value: object, field: str) -> bool:
    key = _LIST_KEYS.get(field)
    return (
        key is not None
        and isinstance(value, list)
        and all(
            isinstance(item, Mapping) and isinstance(item.get(key), str | int) for item in value
        )
    )


def _overlay_list(base: list[Obj], changes: list[Obj], key: str) -> list[Obj]:
    items = {item[key]: item for item in base}
    for item in changes:
        items[item[key]] = overlay(items.get(item[key], {}), item)
    return list(items.values())


def replacing(current: Obj, wanted: Obj) -> dict[str, Any]:
    """The merge patch that turns `current` into exactly `wanted`."""
    patch: dict[str, Any] = {field: None for field in current if field not in wanted}
    for field, value in wanted.items():
        present = current.get(field)
        if present != value:
            both_maps = isinstance(present, Mapping) and isinstance(value, Mapping)
            patch[field] = replacing(current[field], value) if both_maps else value
    return patch


def with_user_metadata(
    obj: Obj, labels: Mapping[str, str], annotations: Mapping[str, str]
) -> dict[str, Any]:
    """Add a user's labels and annotations. Ringkeeper's own win."""
    annotations = {key: each for key, each in annotations.items() if key not in OWN_ANNOTATIONS}
    if not labels and not annotations:
        return dict(obj)
    keys = json.dumps({"labels": sorted(labels), "annotations": sorted(annotations)})
    metadata = {
        **obj["metadata"],
        "labels": {**labels, **labels_of(obj)},
        "annotations": {**annotations, **annotations_of(obj), USER_KEYS: keys},
    }
    return {**obj, "metadata": metadata}


def converge(
    kind: Kind, wanted: Obj, current: Obj | None, owner: Obj, ownership: Ownership = Ownership.OWNED
) -> tuple[Create | Patch, ...]:
    """The step, if any, after which an object is ours and says all that `wanted` says."""
    if current is None:
        return (Create(kind, overlay({}, wanted), ownership),)
    if is_deleting(current):
        return ()
    changes = changes_towards(current, wanted)
    if changes or not is_marked(current, owner, ownership):
        return (Patch(kind, current, changes, ownership),)
    return ()


def changes_towards(current: Obj, wanted: Obj) -> dict[str, Any]:
    """The merge patch that adds what `wanted` says, and drops the user's keys that it lacks."""
    changes = _missing(
        current, {k: v for k, v in wanted.items() if k not in ("apiVersion", "kind")}
    )
    for section, keys in _user_keys(current).items():
        for key in keys:
            present = key in (current["metadata"].get(section) or {})
            if present and key not in (wanted["metadata"].get(section) or {}):
                changes.setdefault("metadata", {}).setdefault(section, {})[key] = None
    return changes


def is_ours(obj: Obj, owner: Obj) -> bool:
    return annotations_of(obj).get(OWNER_UID) == uid_of(owner)


def stamped_generation(obj: Obj) -> int:
    """0 for a stamp that someone mangled, so that the next write repairs it."""
    text = annotations_of(obj).get(OWNER_GENERATION, "")
    return int(text) if text.isascii() and text.isdigit() and len(text) < 20 else 0


def is_marked(obj: Obj, owner: Obj, ownership: Ownership = Ownership.OWNED) -> bool:
    """Whether it has the stamp and, if it is to go with its owner, a reference to one."""
    return is_ours(obj, owner) and (ownership is not Ownership.OWNED or bool(controller_of(obj)))


def _missing(current: Obj, wanted: Obj) -> dict[str, Any]:
    """Null in `wanted` asks for a field to be absent."""
    patch: dict[str, Any] = {}
    for field, value in wanted.items():
        present = current.get(field)
        if isinstance(value, Mapping):
            # A key more in a selector would select other pods.
            compare = replacing if field == "selector" else _missing
            if inner := compare(present or {}, value):
                patch[field] = inner
        elif present != value and not (field == "ports" and _has_ports(present, value)):
            patch[field] = value
    return patch


def _has_ports(present: Any, wanted: Any) -> bool:
    """Kubernetes adds a nodePort to each once someone has changed a Service's type."""
    are_lists = isinstance(present, list) and isinstance(wanted, list)  # a label may be so named
    return bool(are_lists and present and wanted) and all(
        any(not _missing(each, port) for each in present) for port in wanted
    )


def _user_keys(obj: Obj) -> dict[str, list[str]]:
    try:
        keys = json.loads(annotations_of(obj)[USER_KEYS])
        return {"labels": [*keys["labels"]], "annotations": [*keys["annotations"], USER_KEYS]}
    except (KeyError, TypeError, ValueError):
        return {}
