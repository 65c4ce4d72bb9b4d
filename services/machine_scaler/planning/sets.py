"""A MachineSet: as many machines as it asks for, each made once.

A machine's name follows from a counter on the set, which moves only after the machine exists. So
a pass that repeats a creation, after a crash or from a stale view, collides with the first.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from services.machine_scaler.planning import owners, patches, restores, spec_checks, templates
from services.machine_scaler.planning.conditions import Verdict, conditions, status_steps
from services.machine_scaler.planning.machine import (
    Machine,
    in_deletion_order,
    number_in,
    seconds_until,
    stamp_of,
)
from services.machine_scaler.planning.progress import ceiling, counts, shortfall
from shared.api import kinds, names
from shared.api import machines as api
from shared.api.machines import MachinePhase, MachineSetSpec, MachineSetStatus
from shared.api.objects import (
    Obj,
    annotations_of,
    controller_of,
    controller_reference,
    is_deleting,
    name_of,
    uid_of,
)
from shared.api.phrases import clock
from shared.api.steps import Create, Delete, KubeStep, Ownership, Patch, PatchOwner, Plan

MOST_CREATED_A_PASS = 50


@dataclass(frozen=True)
class Snapshot:
    owner: Obj
    machines: Sequence[Obj]  # all in the namespace
    now: datetime
    grace: timedelta
    disowned: bool = False  # it names an owner that is gone, so it would drag its machines along
    refusal: Verdict | None = None  # of the last write, by the API server


def plan(snapshot: Snapshot) -> Plan[None]:
    owner, now = snapshot.owner, snapshot.now
    if is_deleting(owner) or snapshot.disowned:
        return Plan()
    spec = MachineSetSpec.model_validate(owner["spec"])
    own = owners.children_of(owner, kinds.MACHINE_SET, snapshot.machines)
    machines = [Machine(each) for each in own]
    present = [each for each in machines if not each.deleting]
    until = restores.restoring_until(owner, now, complete=len(present) >= spec.replicas)
    if restores.is_copy(owner) and not until:
        return restores.end_of_restore(owner)
    obstacle = (
        restores.restoring(until) if until else spec_checks.refusal(spec_checks.of_group(spec))
    )

    steps: Sequence[KubeStep] = owners.adoptions(owner, kinds.MACHINE_SET, kinds.MACHINE, own)
    if not steps and not obstacle:
        steps = tuple(_steps(snapshot, spec, present, room=ceiling(spec) - len(own)))
    ready = (
        obstacle or snapshot.refusal or shortfall(spec, machines, now) or spec_checks.ready(spec)
    )
    status = MachineSetStatus(
        **counts(owner, spec, machines, now), conditions=conditions(owner, now, {"Ready": ready})
    )
    moments = (
        until,
        *(each.request_expires(snapshot.grace) for each in machines),
        *(each.available_from(spec.min_ready_seconds) for each in machines),
    )
    proven = (patches.PROVE_OWNER, *steps) if steps else ()
    return Plan(
        (*status_steps(kinds.MACHINE_SET, owner, status), *proven),
        wake_after=seconds_until(now, moments),
    )


def _steps(
    snapshot: Snapshot, spec: MachineSetSpec, present: list[Machine], room: int
) -> Iterator[KubeStep]:
    owner = snapshot.owner
    if changes := _own_changes(owner, spec):
        yield PatchOwner(changes)
    given_up = [each for each in present if _is_given_up(snapshot, each)]
    rest = [each for each in present if each not in given_up]
    failed = [each for each in rest if each.phase is MachinePhase.FAILED]
    others = in_deletion_order(each for each in rest if each not in failed)
    # A deployment marks the surplus itself: it knows what the other sets have, and whether
    # replicas are about to drop.
    surplus = 0 if controller_of(owner) else max(0, len(others) - spec.replicas)
    # These come before any creation, which a quota may refuse until they have made room.
    for machine in (*given_up, *others[:surplus]):
        yield Delete(kinds.MACHINE, machine.obj, Ownership.FOREIGN)
    metadata = templates.machine_metadata(owner, spec)
    for machine in others[surplus:]:
        settings = owner["spec"]["template"]["spec"]
        changes = _observation(machine, snapshot.now) or templates.changes_in_place(
            machine.obj, metadata, settings
        )
        if changes:
            yield Patch(kinds.MACHINE, machine.obj, changes, Ownership.FOREIGN)
    # Here the replacement comes first, so that no pass over a machine sees a repair as finished.
    if api.SUPERSEDED not in annotations_of(owner):
        yield from _creations(snapshot, spec, min(room, spec.replicas - len(others)))
    for machine in failed:
        yield Delete(kinds.MACHINE, machine.obj, Ownership.FOREIGN)


def _own_changes(owner: Obj, spec: MachineSetSpec) -> Obj:
    # /scale fails on a resource that states no replicas.
    stated = {} if "replicas" in owner["spec"] else {"spec": {"replicas": spec.replicas}}
    return {**stated, **patches.annotating(restores.settling(owner))}


def _is_given_up(snapshot: Snapshot, machine: Machine) -> bool:
    if machine.is_due(stamp_of(snapshot.owner)):
        return True
    alone = controller_of(snapshot.owner) is None
    return alone and machine.request_has_expired(snapshot.now, snapshot.grace)


def _observation(machine: Machine, now: datetime) -> Obj:
    """Note on our own clock when a request for deletion began, and forget a cancelled one."""
    seen = machine.request_seen
    if machine.requested and (seen is None or seen > now):
        return patches.annotating({api.DELETE_MACHINE_SEEN: clock(now)})
    if seen and not machine.requested:
        return patches.annotating({api.DELETE_MACHINE_SEEN: None})
    return {}


def _creations(snapshot: Snapshot, spec: MachineSetSpec, missing: int) -> Iterator[KubeStep]:
    owner = snapshot.owner
    taken = {name_of(each) for each in snapshot.machines}
    first = index = number_in(owner, api.NEXT_MACHINE, 0)
    metadata = {
        **templates.machine_metadata(owner, spec)["metadata"],
        "ownerReferences": [controller_reference(owner, kinds.MACHINE_SET)],
    }
    missing = min(missing, MOST_CREATED_A_PASS)
    while (name := _machine_name(owner, index)) in taken or missing > 0:
        if name not in taken:
            body = {
                "metadata": {**metadata, "name": name},
                "spec": owner["spec"]["template"]["spec"],
            }
            yield Create(kinds.MACHINE, body, Ownership.FOREIGN)
            missing -= 1
        index += 1
    if index != first:
        yield PatchOwner(patches.annotating({api.NEXT_MACHINE: str(index)}))


def _machine_name(owner: Obj, index: int) -> str:
    """The UID keeps a later set of this name from using a name again."""
    suffix = hashlib.sha256(f"{uid_of(owner)}/{index}".encode()).hexdigest()[:8]
    return names.child_name(name_of(owner), suffix)
