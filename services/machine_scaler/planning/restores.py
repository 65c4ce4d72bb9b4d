"""Taking up the copies that a backup tool has restored, each of which has a new UID."""

from datetime import datetime, timedelta

from services.machine_scaler.planning.conditions import Verdict
from services.machine_scaler.planning.machine import created_at
from services.machine_scaler.planning.patches import annotating
from shared.api import kinds
from shared.api import machines as api
from shared.api.objects import (
    Obj,
    annotations_of,
    controller_of,
    uid_of,
)
from shared.api.phrases import clock
from shared.api.steps import Create, Ownership, PatchOwner, Plan

# Backup tools bring objects back one kind after another, in no order that suits us.
RESTORE_PATIENCE = timedelta(minutes=2)


def is_copy(obj: Obj) -> bool:
    """It came from a backup, and has not yet been taken up again."""
    return annotations_of(obj).get(api.SETTLED, uid_of(obj)) != uid_of(obj)


def rescue(machine: Obj) -> tuple[PatchOwner | Create, ...]:
    """Kubernetes deletes a restored Machine that names its set's old UID, though nobody asked.

    A deletion cannot be taken back, so the Machine is let go and made again for its set to adopt.
    """
    if not is_copy(machine) or controller_of(machine) is None:
        return ()
    kept = ("name", "labels", "annotations", "finalizers")
    metadata = {key: value for key, value in machine["metadata"].items() if key in kept}
    again = Create(
        kinds.MACHINE, {"metadata": metadata, "spec": machine["spec"]}, Ownership.FOREIGN
    )
    return PatchOwner({"metadata": {"finalizers": []}}), again


def restoring_until(owner: Obj, now: datetime, *, complete: bool) -> datetime | None:
    """Until then, a copy from a backup waits for its children instead of counting them."""
    until = created_at(owner) + RESTORE_PATIENCE
    return until if is_copy(owner) and not complete and now < until else None


def restoring(until: datetime) -> Verdict:
    message = f"It was restored, so until {clock(until)} it waits for its machines to follow."
    return Verdict(False, "Restoring", message)


def end_of_restore(owner: Obj) -> Plan[None]:
    """Comes before any status, so that whoever scales a Ready copy is not told to wait again."""
    return Plan((PatchOwner(annotating(settling(owner))),))


def settling(owner: Obj) -> dict[str, str]:
    """The annotation that it still needs, if any."""
    settled = annotations_of(owner).get(api.SETTLED) == uid_of(owner)
    return {} if settled else {api.SETTLED: uid_of(owner)}
