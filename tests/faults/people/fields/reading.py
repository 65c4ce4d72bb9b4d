"""What a user can see of a resource, and of what it has brought about."""

import json
import re
from typing import NamedTuple

from shared.api import kinds
from shared.api.kinds import Kind
from shared.api.objects import Obj, generation_of, has_condition
from tests.faults import picture
from tests.faults.calls import steady
from tests.faults.site import Site

READY, STALLED, RECONCILING, DELETED = "Ready", "Stalled", "Reconciling", "Deleted"
_PHASES = {"Succeeded": READY, "Failed": STALLED}
# These repeat the spec, or change with every edit, whether or not it is honoured.
_ECHOES = re.compile(r" \.(spec\.json|ringkeeper\.dev/(intent|fields|user-keys))( |$)")
_STORIES = ("observedGeneration", "conditions", "recentOperations", "disks", "checkup", "repairs")


class Status(NamedTuple):
    state: str
    words: str


def status_of(kind: Kind, obj: Obj | None) -> Status:
    if obj is None:
        return Status(DELETED, "")
    status = obj.get("status") or {}
    if not status or status.get("observedGeneration", generation_of(obj)) != generation_of(obj):
        return Status(RECONCILING, "")
    parts = (*status.get("conditions", ()), *status.get("warnings", ()), status)
    said = [f"{each.get('reason', '')}: {each['message']}" for each in parts if each.get("message")]
    if kind == kinds.MACHINE:
        last = status.get("lastOperation", {})
        said.append(last.get("description", ""))
        state = READY if last.get("reason") == "Healthy" else STALLED
    elif "phase" in status:
        state = _PHASES.get(status["phase"], RECONCILING)
    else:
        holding = (each for each in (READY, STALLED) if has_condition(obj, each))
        # The machine resources have no condition but Ready.
        state = next(holding, RECONCILING if "ready" in status else STALLED)
    return Status(state, " ".join(dict.fromkeys(said)))


def children(site: Site, kind: Kind, name: str) -> picture.Picture:
    """Every object but this one."""
    own = f"{kind.name} {steady(name)} "
    found = picture.of_objects(site).items()
    kept = ((k, v) for k, v in found if not k.startswith(own) and not _ECHOES.search(k))
    return {_by_key(path, value): value for path, value in kept}


def _by_key(path: str, value: object) -> str:
    """A Secret's keys are listed in order, so one more would move the others."""
    found = re.fullmatch(r"(Secret \S+ \.data) \[\d+\]", path)
    return f"{found[1]} .{value}" if found else path


def facts(site: Site, objects: picture.Picture, subject: Obj | None) -> set[str]:
    """A line for each thing that a field might change."""
    status = (subject or {}).get("status") or {}
    return {
        *(f"{path} {value}" for path, value in (objects | picture.of_ring(site)).items()),
        *(f"status {k} {json.dumps(v)}" for k, v in status.items() if k not in _STORIES),
    }
