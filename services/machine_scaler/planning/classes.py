"""A MachineClass: it outlives its machines, and collects instances that have lost theirs.

An orphan is not destroyed here. It is given a Machine again, which then deletes itself. Only etcd
can say that the name was free, and the instance gets the holds and the drain of any other.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from services.machine_scaler.planning import patches
from services.machine_scaler.planning.conditions import Verdict, conditions, status_steps
from services.machine_scaler.planning.instances import Instance, ProtectInstance
from services.machine_scaler.planning.machine import created_at, seconds_until
from shared.api import kinds
from shared.api import machines as api
from shared.api.machines import MachineClassStatus, Orphan
from shared.api.objects import Obj, is_deleting, name_of
from shared.api.phrases import listed
from shared.api.steps import Create, Delete, KubeStep, Ownership, Plan

LONGEST_POLL = 60.0
FAILING_POLL = 10.0


@dataclass(frozen=True)
class Snapshot:
    owner: Obj
    machines: Sequence[Obj]  # all in the namespace
    instances: Sequence[Instance]
    problem: str | None  # why the provider gave no list
    now: datetime
    grace: timedelta


def plan(snapshot: Snapshot) -> Plan[ProtectInstance]:
    owner, now = snapshot.owner, snapshot.now
    users = [name_of(m) for m in snapshot.machines if m["spec"]["class"]["name"] == name_of(owner)]
    earlier = MachineClassStatus.model_validate(owner.get("status") or {}).orphans
    if snapshot.problem:
        # No list is no proof. A class whose provider never answered has no finalizer to wait on.
        failing = Verdict(False, "ProviderFailing", snapshot.problem)
        return Plan(_status(snapshot, earlier, failing), wake_after=FAILING_POLL)
    orphans = _orphans(snapshot, earlier)
    if is_deleting(owner) and not users and not orphans:
        return Plan((patches.without_finalizer(owner),) if patches.has_finalizer(owner) else ())

    ready = Verdict(True, "Ready")
    if is_deleting(owner):
        awaited = listed([*users, *(each.name for each in orphans)])
        ready = Verdict(False, "InUse", f"It is deleted once machine {awaited} is gone.")
    steps: list[KubeStep | ProtectInstance] = [*_status(snapshot, orphans, ready)]
    if not patches.has_finalizer(owner) and not is_deleting(owner):
        steps.append(patches.with_finalizer(owner))
    deadlines = {each.name: each.since + snapshot.grace for each in orphans}
    steps += (_stand_in(owner, name) for name, deadline in deadlines.items() if deadline <= now)
    steps += _against_outside_deletion(snapshot)
    poll = min(LONGEST_POLL, snapshot.grace.total_seconds())
    return Plan(tuple(steps), wake_after=min(poll, seconds_until(now, deadlines.values()) or poll))


def _against_outside_deletion(snapshot: Snapshot) -> Iterator[Delete | ProtectInstance]:
    """An instance that is deleted at the provider waits while its Machine goes as any other."""
    staying = {
        name_of(each): each
        for each in snapshot.machines
        if each["spec"]["class"]["name"] == name_of(snapshot.owner) and not is_deleting(each)
    }
    instances = [each for each in snapshot.instances if each.name in staying]
    for each in instances:
        if each.deleting:
            yield Delete(kinds.MACHINE, staying[each.name], Ownership.FOREIGN)
    yield from (ProtectInstance(each.name) for each in instances if each.unprotected)


def _status(
    snapshot: Snapshot, orphans: tuple[Orphan, ...], ready: Verdict
) -> tuple[KubeStep, ...]:
    verdicts = conditions(snapshot.owner, snapshot.now, {"Ready": ready})
    status = MachineClassStatus(orphans=orphans, conditions=verdicts)
    return status_steps(kinds.MACHINE_CLASS, snapshot.owner, status)


def _orphans(snapshot: Snapshot, earlier: Sequence[Orphan]) -> tuple[Orphan, ...]:
    owner, known = snapshot.owner, set(map(name_of, snapshot.machines))
    # A status that came back from a backup must not shorten the wait for the Machines.
    seen = {each.name: max(each.since, created_at(owner)) for each in earlier}
    return tuple(
        Orphan(name=name, since=seen.get(name, snapshot.now.replace(microsecond=0)))
        for name in sorted(each.name for each in snapshot.instances)
        if name not in known
    )


def _stand_in(owner: Obj, name: str) -> Create:
    metadata = {"name": name, "annotations": {api.ORPHAN: "true"}, "finalizers": [api.FINALIZER]}
    body = {"metadata": metadata, "spec": {"class": {"name": name_of(owner)}}}
    return Create(kinds.MACHINE, body, Ownership.FOREIGN)
