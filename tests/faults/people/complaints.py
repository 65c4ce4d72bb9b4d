"""What the status of a namespace's resources says is wrong."""

import re
from typing import NamedTuple

from services.machine_scaler.planning.progress import STALLS
from shared.api import kinds
from shared.api.objects import generation_of, name_of
from tests.faults.site import Site

REQUESTS = kinds.RING_BACKUP, kinds.RING_RESTORE
_TROUBLES = ("Stalled", "True"), ("Degraded", "True")


class Complaint(NamedTuple):
    reason: str
    message: str
    is_warning: bool = False  # it leaves the cluster Ready

    def __str__(self) -> str:
        return f"{self.reason}: {self.message}"

    def names(self, name: str) -> bool:
        return bool(re.search(rf"(?<![-\w]){re.escape(name)}(?![-\w])", self.message))


def failure_of(request: kinds.Kind) -> str:
    return f"{request.name}Failed"


def _holds_up_machines(condition: dict) -> bool:
    return condition["reason"] in STALLS or " is refused: " in condition["message"]


def complaints_of(site: Site) -> list[Complaint]:
    found = []
    for kind in (kinds.K8SSANDRA, kinds.MACHINE_DEPLOYMENT):
        for obj in site.history.all(kind):
            status = obj.get("status") or {}
            if status.get("observedGeneration") != generation_of(obj):
                continue
            conditions = (
                each
                for each in status.get("conditions", ())
                if (each["type"], each["status"]) in _TROUBLES
                or (kind != kinds.K8SSANDRA and _holds_up_machines(each))
            )
            parts = (each for each in status.get("components", {}).values() if not each["ready"])
            found += [Complaint(each["reason"], each["message"]) for each in (*conditions, *parts)]
            warnings = status.get("warnings", ())
            found += [Complaint(each["reason"], each["message"], True) for each in warnings]
    for kind in REQUESTS:
        for obj in site.history.all(kind):
            if (status := obj.get("status") or {}).get("phase") == "Failed":
                found.append(Complaint(failure_of(kind), f"{name_of(obj)}: {status['message']}"))
    return list(dict.fromkeys(found))
