"""The steps after which one child is as wanted. A child that is already so gets none."""

import hashlib
import json
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from shared.api import kinds
from shared.api.labels import OWNER_UID
from shared.api.merging import converge, is_ours, overlay, replacing
from shared.api.objects import Obj, annotations_of, generation_of, is_deleting
from shared.api.quantity import amount
from shared.api.steps import Create, Delete, Ownership, Patch
from shared.workloads.build import REVISION, STORAGE_CLASS, Child
from shared.workloads.intent import same_intent

# The fields that we last set, without their values. One that we no longer want is removed, while
# those that the API server or another tool added stay.
FIELDS = "ringkeeper.dev/fields"

# On a Deployment: a digest of the pod template that we last wrote, and the generation that this
# write gave it. So what a webhook changed in that write is told from a later edit.
WRITTEN_TEMPLATE = "ringkeeper.dev/written-template"

_HEAD = ("apiVersion", "kind", "metadata")


def steps_for(
    wanted: Child, current: Obj | None, owner: Obj, ownership: Ownership
) -> tuple[Create | Patch | Delete, ...]:
    body = {key: value for key, value in wanted.obj.items() if key not in _HEAD}
    obj = wanted.obj
    if wanted.kind not in _OWN_RULES:
        fields = json.dumps(_outline(body), sort_keys=True, separators=(",", ":"))
        obj = overlay(obj, {"metadata": {"annotations": {FIELDS: fields}}})
    if current is None:
        if wanted.kind == kinds.DEPLOYMENT:
            obj = overlay(obj, _written(obj["spec"]["template"], 1))
        return (Create(wanted.kind, obj, ownership),)
    if is_deleting(current):
        return ()
    if wanted.kind == kinds.CLAIM and is_ours(current, owner) and _is_mistaken(current, obj):
        return (Delete(wanted.kind, current, ownership),)  # refused if it has been bound meanwhile
    changes = _OWN_RULES.get(wanted.kind, _any_kind)(current, obj, body)
    marking = converge(wanted.kind, {"metadata": obj["metadata"]}, current, owner, ownership)
    marks = marking[0].changes if marking and isinstance(marking[0], Patch) else {}
    if annotations := changes.get("metadata", {}).get("annotations"):
        metadata = marks.get("metadata", {})
        annotations = {**metadata.get("annotations", {}), **annotations}
        marks = {"metadata": {**metadata, "annotations": annotations}}
    return (
        (Patch(wanted.kind, current, {**changes, **marks}, ownership),)
        if changes or marking
        else ()
    )


def _deployment(current: Obj, _: Obj, body: Obj) -> Obj:
    have, want = current["spec"], body["spec"]
    spec = {
        field: want[field]
        for field in ("replicas", "revisionHistoryLimit")
        if have.get(field) != want[field]
    }
    if not _includes(have.get("strategy"), want["strategy"]):
        spec["strategy"] = replacing(have.get("strategy") or {}, want["strategy"])
    if not same_intent(have["template"], template := want["template"]):
        spec["template"] = replacing(have["template"], template)
    elif _was_edited(current, template):
        # What others add to its metadata stays, or `kubectl rollout restart` would restart twice.
        kept = overlay({"metadata": have["template"]["metadata"]}, template)
        spec["template"] = replacing(have["template"], kept)
    notes = _written(template, generation_of(current) + 1) if "template" in spec else {}
    return {**notes, "spec": spec} if spec else {}


def _was_edited(deployment: Obj, template: Obj) -> bool:
    """A template that another release wrote is left, since ours would restart its pods."""
    annotations = annotations_of(deployment)
    if OWNER_UID not in annotations:  # someone has replaced the whole object
        return True
    digest, _, generation = annotations.get(WRITTEN_TEMPLATE, "").partition("@")
    return (
        generation != str(generation_of(deployment))
        and not _includes(deployment["spec"]["template"], template)
        and digest == _digest(template)
    )


def _written(template: Obj, generation: int) -> Obj:
    return {"metadata": {"annotations": {WRITTEN_TEMPLATE: f"{_digest(template)}@{generation}"}}}


def _digest(template: Obj) -> str:
    return hashlib.sha256(json.dumps(template, sort_keys=True).encode()).hexdigest()[:16]


def _is_mistaken(claim: Obj, wanted: Obj) -> bool:
    """It never had a volume, so it holds nothing, and it asks for what is no longer wanted."""
    if (claim.get("status") or {}).get("phase") != "Pending" or claim["spec"].get("volumeName"):
        return False
    asked = annotations_of(wanted)[STORAGE_CLASS]
    return annotations_of(claim).get(STORAGE_CLASS, asked) != asked or _size(claim) != _size(wanted)


def _size(claim: Obj) -> Decimal:
    return amount(claim["spec"]["resources"]["requests"]["storage"])


def _claim(current: Obj, _: Obj, body: Obj) -> Obj:
    is_bound = (current.get("status") or {}).get("phase") == "Bound"
    grows = is_bound and _size(body) > _size(current)
    return {"spec": {"resources": body["spec"]["resources"]}} if grows else {}


def _secret(current: Obj, wanted: Obj, body: Obj) -> Obj:
    revision = annotations_of(wanted).get(REVISION)
    return body if revision not in (None, annotations_of(current).get(REVISION)) else {}


def _config_map(current: Obj, _: Obj, body: Obj) -> Obj:
    data = replacing(current.get("data") or {}, body["data"])
    return {"data": data} if data else {}


def _any_kind(current: Obj, _: Obj, body: Obj) -> Obj:
    try:
        before = json.loads(annotations_of(current).get(FIELDS, "{}"))
    except ValueError:
        before = {}
    if before == _outline(body) and _includes(current, body):
        return {}
    return dict(_with_removals(body, before))


_OWN_RULES = {
    kinds.DEPLOYMENT: _deployment,
    kinds.CLAIM: _claim,
    kinds.SECRET: _secret,
    kinds.CONFIG_MAP: _config_map,
}


def _outline(value: object) -> object:
    if isinstance(value, Mapping):
        return {key: _outline(each) for key, each in value.items()}
    return [_outline(each) for each in value] if isinstance(value, list) else 0


def _includes(have: Any, want: object) -> bool:
    """The API server fills in defaults, inside list items too, and drops what is empty."""
    if isinstance(want, Mapping):
        have = have or {}
        return isinstance(have, Mapping) and all(_includes(have.get(k), v) for k, v in want.items())
    if isinstance(want, list):
        have = have or []
        return isinstance(have, list) and len(have) == len(want) and all(map(_includes, have, want))
    return bool(have == want)


def _with_removals(want: Any, before: object) -> Any:
    if not isinstance(want, Mapping) or not isinstance(before, Mapping):
        return want
    kept = {key: _with_removals(value, before.get(key)) for key, value in want.items()}
    return {**dict.fromkeys(before), **kept}
