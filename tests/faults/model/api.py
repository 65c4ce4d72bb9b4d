"""The API server: finalizers, fields that cannot change, admission, and a client for Ringkeeper."""

from dataclasses import dataclass
from enum import StrEnum

from shared.api import kinds
from shared.api.kinds import Kind
from shared.api.objects import is_deleting, labels_of, name_of, uid_of
from shared.api.quantity import amount
from shared.kube.client import Listing
from shared.kube.errors import AlreadyExists, Conflict, NotFound, Rejected, TooManyRequests
from shared.workloads.pods import is_ready
from tests.faults.model import rights
from tests.unit.ring.world.store import Store, merge_patch

DENIAL = 'admission webhook "policy.example.com" denied the request'
_INJECTED = {"policy.example.com/seen": "true"}
_MUTABLE_IN_STATEFUL_SET = ("replicas", "template", "updateStrategy")


class Actor(StrEnum):
    """Who caused a write. What Kubernetes does in consequence counts as theirs."""

    DEED = "the deed"
    RINGKEEPER = "Ringkeeper"
    ADVICE = "the advice"


@dataclass(frozen=True)
class Write:
    verb: str
    kind: Kind
    name: str


@dataclass(frozen=True)
class Policy:
    """A webhook that meets one write, and every later one like it, until it is lifted."""

    mode: str  # refuse, extend or undo
    write: Write


class Numbers:
    """A counter that can be pickled."""

    def __init__(self, pattern=None):
        self._pattern, self._last = pattern, 0

    def __next__(self):
        self._last += 1
        return self._pattern.format(self._last) if self._pattern else self._last


class ApiServer(Store):
    def __init__(self, before_deletion):
        super().__init__()
        self._uids = Numbers()
        self.before_deletion = before_deletion
        self.actor = Actor.DEED
        self.policy = None
        self.writes = []  # those that admission has seen, since the list was last emptied
        self.failures = {}  # the newest FailedCreate event, by the UID of its StatefulSet

    def everything(self):
        return [(kind, obj) for kind, each in self._objects.items() for obj in each.values()]

    def admit(self, verb, kind, before, after=None):
        """The object as it is to be stored."""
        write = Write(verb, kind, name_of(before or after))
        is_empty = verb == "patch" and before == after
        self.writes += [] if is_empty else [write]
        if self.policy is None or self.policy.write != write:
            return after
        if self.policy.mode == "refuse":
            raise Rejected(403, DENIAL, "Forbidden")
        if self.policy.mode == "extend":
            return after if is_empty else _extended(kind, after)
        return before or merge_patch(after, {"metadata": {"labels": None}})

    def update(self, kind, obj):
        stored = super().update(kind, obj)
        if kind == kinds.K8SSANDRA and is_deleting(obj) and not obj["metadata"].get("finalizers"):
            self.remove(kind, name_of(obj))
        return stored

    def delete(self, kind, name, *, orphan=False, force=False):
        obj = self.get(kind, name)
        if not is_deleting(obj):
            self.before_deletion(kind, obj)
        if orphan:
            for child_kind, child in self.everything():
                if uid_of(obj) in owners_of(child):
                    self.patch(child_kind, name_of(child), {"metadata": {"ownerReferences": None}})
        if force:
            self.remove(kind, name)
        elif kind == kinds.VOLUME or obj["metadata"].get("finalizers"):
            if not is_deleting(obj):
                generation = obj["metadata"]["generation"] + 1
                marks = {"deletionTimestamp": self.now.isoformat(), "generation": generation}
                self.patch(kind, name, {"metadata": marks})
        else:
            super().delete(kind, name)


def owners_of(obj):
    return [each["uid"] for each in obj["metadata"].get("ownerReferences") or ()]


def selects(selector, obj):
    labels = labels_of(obj)
    rules = selector.get("matchExpressions", ())
    return selector["matchLabels"].items() <= labels.items() and all(
        labels.get(rule["key"]) not in rule["values"] for rule in rules
    )


def is_valid_update(kind, before, after):
    old, new = before.get("spec"), after.get("spec")
    if kind == kinds.STATEFUL_SET:
        fixed = dict.fromkeys(_MUTABLE_IN_STATEFUL_SET)
        return (
            old | fixed == new | fixed
            and new["replicas"] >= 0
            and selects(new["selector"], new["template"])
        )
    if kind == kinds.POD:
        return _without_images(old) == _without_images(new)
    if kind == kinds.CLAIM:
        sizes = [amount(each["resources"]["requests"]["storage"]) for each in (old, new)]
        may_grow = sizes[0] == sizes[1] or (sizes[0] < sizes[1] and "volumeName" in old)
        return may_grow and old | {"resources": None} == new | {"resources": None}
    if kind == kinds.SERVICE:
        return old.get("clusterIP") == new.get("clusterIP")
    return kind != kinds.BUDGET or new["minAvailable"] >= 0


def _without_images(spec):
    groups = ("containers", "initContainers")
    return spec | {group: [each | {"image": None} for each in spec[group]] for group in groups}


def _extended(kind, obj):
    marks = {"metadata": {"labels": _INJECTED, "annotations": _INJECTED}}
    if kind == kinds.STATEFUL_SET:
        marks["spec"] = {"template": {**marks, "spec": {"priorityClassName": "by-policy"}}}
    return merge_patch(obj, marks)


class Client:
    """The interface of `Kube` for the real observer and fence, with the chart's rights."""

    def __init__(self, server):
        self._server = server

    async def get(self, kind, key, *, metadata_only=False):
        rights.require("get", kind.plural)
        found = self._server.get(kind, key.name)
        return {"metadata": found["metadata"]} if found and metadata_only else found

    async def list(self, kind, namespace=None, selector=None):
        rights.require("list", kind.plural)
        wanted = {"matchLabels": selector or {}}
        return [each for each in self._server.all(kind).values() if selects(wanted, each)]

    async def listing(self, kind, namespace=None, *, metadata_only=False):
        return Listing(await self.list(kind), self._server.version)

    async def request(self, method, path, params):
        rights.require("list", "events")
        assert (method, path.rpartition("/")[2]) == ("GET", "events")
        message = self._server.failures.get(params["fieldSelector"].partition("=")[2])
        event = {"metadata": {"resourceVersion": "1"}, "reason": "FailedCreate", "message": message}
        return {"items": [event] if message else []}

    async def create(self, kind, obj):
        rights.require("create", kind.plural)
        obj = self._server.admit("create", kind, None, obj)
        if self._server.get(kind, name_of(obj)):
            raise AlreadyExists(409, f"{name_of(obj)} already exists", "AlreadyExists")
        return self._server.create(kind, obj)

    async def patch(self, kind, key, changes):
        rights.require("patch", kind.plural)
        marks = changes.get("metadata", {})
        before = self._stored(kind, key.name, marks.get("uid"), marks.get("resourceVersion"))
        after = self._server.admit("patch", kind, before, merge_patch(before, changes))
        if not is_valid_update(kind, before, after):
            raise Rejected(422, f"{kind.name} {key.name} is invalid", "Invalid")
        return self._server.update(kind, after)

    async def replace_status(self, kind, current, status):
        rights.require("patch", f"{kind.plural}/status")
        version = current["metadata"]["resourceVersion"]
        before = self._stored(kind, name_of(current), uid_of(current), version)
        after = self._server.admit("status", kind, before, before | {"status": status})
        return self._server.update(kind, after)

    async def delete(self, kind, key, *, uid, version, grace_seconds, orphan):
        rights.require("delete", kind.plural)
        self._server.admit("delete", kind, self._stored(kind, key.name, uid, version))
        self._server.delete(kind, key.name, orphan=orphan, force=grace_seconds == 0)
        return self._server.get(kind, key.name)

    async def evict(self, pod, *, dry_run):
        rights.require("create", "pods/eviction")
        server = self._server
        pod = self._stored(kinds.POD, name_of(pod), uid_of(pod), None)
        server.admit("evict", kinds.POD, pod)
        for budget in server.all(kinds.BUDGET).values():
            selector = budget["spec"]["selector"]
            up = sum(is_ready(p) for p in server.all(kinds.POD).values() if selects(selector, p))
            if selects(selector, pod) and up - is_ready(pod) < budget["spec"]["minAvailable"]:
                raise TooManyRequests(429, "it would violate the pod's disruption budget")
        if not dry_run:
            server.delete(kinds.POD, name_of(pod))

    def _stored(self, kind, name, uid, version):
        stored = self._server.get(kind, name)
        if stored is None:
            raise NotFound(404, f"{name} not found", "NotFound")
        for field, expected in (("uid", uid), ("resourceVersion", version)):
            if expected is not None and stored["metadata"][field] != str(expected):
                raise Conflict(409, f"the {field} of {name} has changed", "Conflict")
        return stored
