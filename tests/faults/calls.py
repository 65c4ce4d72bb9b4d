"""What Ringkeeper asks of the outside, under names that are the same in every run."""

import json
import re
from dataclasses import dataclass

from shared.api import drills
from shared.api.record import DATA_KEY
from tests.support.proxy import Request

# The parts of a name that are drawn at random or derived from the namespace.
_MACHINE = re.compile(r"\bworkers-[-a-z0-9]+")
_DRILL_RING = re.compile(r"(-drill)-[a-z0-9]{8}\b")
_RANDOM = "[bcdfghjklmnpqrstvwxz24-9]"  # the characters of Kubernetes' generated names
_DEPLOYMENT_POD = re.compile(rf"-{_RANDOM}{{6,10}}-{_RANDOM}{{5}}\b")
_SITES_NODE = re.compile(r"test-[0-9a-f]{8}-node")
# Outside the ring's journal, the kinds whose objects record how far their work has got.
_JOURNALS = ("ringbackups", "machinesets", "machines")


@dataclass(frozen=True)
class Call:
    port: str  # "api", "management" or "provider"
    label: str
    is_step: bool = False  # it records or begins a step of an operation
    coalesced: bool = False  # how many there are depends on timing, so only the first is a point


def steady(text: str) -> str:
    text = _SITES_NODE.sub("node", _DRILL_RING.sub(r"\1-*", text))
    return _DEPLOYMENT_POD.sub("-*", _MACHINE.sub("workers-*", text))


def to_pod(pod: str, action: str) -> Call:
    # Any member may coordinate a statement.
    is_statement = action.endswith(("-keyspace", "-role")) or action == "update"
    label = action if is_statement else f"{action} {steady(pod)}"
    return Call("management", label, is_step=action == "medusa-backup")


def to_provider(verb: str) -> Call:
    return Call("provider", f"{verb} instance", is_step=True)


def to_api(request: Request) -> Call | None:
    """None for a write that changes nothing of a cluster's: a lease, or a mere confirmation."""
    body = json.loads(request.body or "{}")
    if isinstance(body, list):  # a JSON patch, which is how a status is replaced
        body = {each["path"].strip("/"): each["value"] for each in body}
    metadata = body.get("metadata") or {}
    is_empty = body.keys() <= {"metadata"} and metadata.keys() <= {"uid", "resourceVersion"}
    is_trial = "dryRun" in request.query or (request.verb == "patch" and is_empty)
    if request.plural == "leases" or is_trial:
        return None
    if request.plural == "events":
        return Call("api", f"event {body.get('reason')}", coalesced=True)
    target = f"{request.plural}/{steady(request.name or metadata.get('name', ''))}"
    if request.subresource == "status":
        return Call("api", f"status {target} {_fingerprint(body['status'])}", coalesced=True)
    if record := (body.get("data") or {}).get(DATA_KEY):
        return Call("api", f"journal {steady(_entry(json.loads(record)))}", is_step=True)
    if drills.DATA_KEY in (body.get("data") or {}):
        return Call("api", f"drill {_drill_stage(drills.read_drills(body))}", is_step=True)
    verb = request.subresource or request.verb
    is_teardown = verb == "delete" and request.plural == "configmaps"
    is_finalizer = request.plural == "k8ssandras" and "finalizers" in metadata
    is_step = request.plural in _JOURNALS or is_teardown or is_finalizer
    return Call("api", f"{verb} {target}", is_step)


def _fingerprint(status: dict) -> str:
    return str(status.get("phase") or ("ready" if status.get("ready") else "unready"))


def _drill_stage(record: drills.DrillRecord) -> str:
    return record.run.stage if record.run else "over"


def _entry(record: dict) -> str:
    if not (operation := next(iter(record["operations"]), None)):
        if turn := record.get("site", {}).get("turn"):
            stage = "gives back" if turn["ending"] else "holds" if turn["used"] else "asks for"
            return f"{record['site']['name']} {stage} the lock"
        return f"{record['phase']}, no operation"
    pods = [each["pod"] for each in operation.get("targets", ())]
    stage = operation.get("restore", {}).get("stage")
    return " ".join(filter(None, (operation["type"], stage, *(pods if len(pods) == 1 else ()))))
