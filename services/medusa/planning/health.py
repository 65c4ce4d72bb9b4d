"""Whether a backup could be made now: the sidecars answer, and reach the storage."""

import hashlib
from datetime import timedelta

from services.medusa.snapshot import Call, Snapshot, Subject
from shared.api import kinds, sidecar
from shared.api.medusa import Storage, store_location
from shared.api.objects import key_of
from shared.api.report import Report
from shared.api.sidecar import Action, SidecarRequest
from shared.workloads import pods, reports

CHECK = Subject(Action.CHECK)
# Each check loads Medusa in a member's pod, and may be a billed request.
RECHECK = timedelta(minutes=2)
RETRY = timedelta(seconds=5)
# The store's pod is ready a moment before its Service leads to it.
_BLIPS = 2


def sidecar_problem(snapshot: Snapshot) -> Report | None:
    """A member that is down for reasons of its own is Cassandra's to report."""
    present = {name: pod for name, pod in snapshot.members.items() if pod}
    for name, pod in present.items():
        failure = pods.failure_of(pod) or ""
        if failure.startswith(f"container {sidecar.CONTAINER} "):
            return reports.stalled("PodFailing", f"In pod {name}, {failure}")
        if finding := snapshot.sidecars.get(name):
            message = f"The sidecar of {name} fails its health check: {finding}"
            return reports.stalled("Unhealthy", message)
    return _awaiting(
        snapshot, [name for name, pod in present.items() if not sidecar.has_sidecar(pod)]
    )


def lack_of_sidecars(snapshot: Snapshot) -> Report | None:
    """Why the members that are ready could not make a backup."""
    ready = {name: pod for name, pod in snapshot.members.items() if pod and pods.is_ready(pod)}
    lacking = [name for name, pod in ready.items() if not sidecar.has_sidecar(pod)]
    return _awaiting(snapshot, lacking) if snapshot.contact else sidecar_problem(snapshot)


def is_default_store(snapshot: Snapshot, place: Storage) -> bool:
    return place.endpoint == store_location(key_of(snapshot.view.owner)).endpoint


def identity(snapshot: Snapshot, place: Storage) -> str:
    """What was learnt of the default store says nothing of its next pod, whose claim may be new."""
    servers = snapshot.view.of(kinds.POD) if is_default_store(snapshot, place) else ()
    lives = sorted(each["metadata"].get("uid", "") for each in servers)
    return hashlib.sha256(f"{place!r} {lives}".encode()).hexdigest()[:16]


def has_passed(snapshot: Snapshot) -> bool:
    last = snapshot.outcomes.get(CHECK)
    return bool(last and last.result)


def _awaiting(snapshot: Snapshot, lacking: list[str]) -> Report | None:
    if lacking:
        members = "1 member is" if len(lacking) == 1 else f"{len(lacking)} members are"
        message = f"{members} yet to be restarted with the sidecar."
        return reports.waiting("WaitingForSidecars", message)
    if not snapshot.able:
        return reports.waiting("WaitingForCassandra", "Waiting for a member to be up.")
    return None


def check_storage(snapshot: Snapshot) -> tuple[Call, ...]:
    if snapshot.contact is None:
        return ()
    location, passed = snapshot.location, has_passed(snapshot)
    order = SidecarRequest(
        verb=Action.CHECK,
        id=identity(snapshot, location),
        storage=location,
        write=not passed,
        create_bucket=location == store_location(key_of(snapshot.view.owner)),
    )
    return snapshot.attempt(Call(CHECK, snapshot.contact, order), RECHECK if passed else RETRY)


def is_unchecked(snapshot: Snapshot) -> bool:
    last = snapshot.outcomes.get(CHECK)
    return last is None or not (last.result or last.error)


def storage_problem(snapshot: Snapshot) -> Report | None:
    last, url = snapshot.outcomes.get(CHECK), snapshot.location.url
    if last is None or is_unchecked(snapshot):
        return reports.waiting("CheckingStorage", f"Checking {url}.")
    if last.result:
        return None
    if last.silent_since and snapshot.view.now - last.silent_since > RECHECK:
        return reports.stalled("Unhealthy", f"The storage cannot be checked: {last.error}.")
    if last.failures < _BLIPS:
        return reports.waiting("CheckingStorage", f"Checking {url}: {last.error}.")
    return reports.stalled("StorageUnusable", f"{url} cannot be used: {last.error}.")
