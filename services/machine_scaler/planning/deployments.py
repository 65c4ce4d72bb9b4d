"""A MachineDeployment: marks the machines that must go, then tells each set its replicas."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from services.machine_scaler.planning import (
    owners,
    patches,
    restores,
    revisions,
    rollout,
    spec_checks,
    triggers,
)
from services.machine_scaler.planning.conditions import Verdict, conditions, status_steps
from services.machine_scaler.planning.machine import (
    Machine,
    in_deletion_order,
    number_in,
    seconds_until,
    stamp_of,
)
from services.machine_scaler.planning.progress import counts, rejection_of, shortfall
from shared.api import kinds
from shared.api import machines as api
from shared.api.caching import cached_property
from shared.api.machines import MachineClassSpec, MachineDeploymentSpec, MachineDeploymentStatus
from shared.api.objects import Obj, annotations_of, has_condition, is_deleting, name_of
from shared.api.steps import Delete, KubeStep, Ownership, PatchOwner, Plan

CAPACITY_PREFIX = "capacity.cluster-autoscaler.kubernetes.io/"


@dataclass(frozen=True)
class Snapshot:
    owner: Obj
    all_sets: Sequence[Obj]  # of the namespace
    all_machines: Sequence[Obj]
    machine_class: Obj | None
    now: datetime
    grace: timedelta
    refusal: Verdict | None = None  # of the last write, by the API server

    @cached_property
    def spec(self) -> MachineDeploymentSpec:
        # `kubectl apply` takes replicas away when a manifest hands them over to an autoscaler.
        return MachineDeploymentSpec.model_validate(
            {"replicas": self.desired, **self.owner["spec"]}
        )

    @cached_property
    def sets(self) -> list[Obj]:
        own = owners.children_of(self.owner, kinds.MACHINE_DEPLOYMENT, self.all_sets)
        return [each for each in own if not is_deleting(each)]

    @cached_property
    def desired(self) -> int:
        """The replicas that the sets were last sized for."""
        latest = revisions.latest(self.sets)
        return number_in(latest, api.DESIRED, latest["spec"].get("replicas", 1)) if latest else 1

    @cached_property
    def by_set(self) -> Mapping[str, list[Machine]]:
        return {
            name_of(each): [
                *map(Machine, owners.children_of(each, kinds.MACHINE_SET, self.all_machines))
            ]
            for each in self.sets
        }

    @cached_property
    def machines(self) -> list[Machine]:
        return [machine for own in self.by_set.values() for machine in own]

    @cached_property
    def triggers(self) -> triggers.Triggers:
        return triggers.read(self.owner, self.machines, set(map(name_of, self.all_machines)))


def plan(snapshot: Snapshot) -> Plan[None]:
    owner, spec, now = snapshot.owner, snapshot.spec, snapshot.now
    if is_deleting(owner):
        return Plan()
    until = restores.restoring_until(owner, now, complete=_is_complete(snapshot))
    if restores.is_copy(owner) and not until:
        return restores.end_of_restore(owner)
    obstacle = (
        restores.restoring(until) if until else spec_checks.refusal(spec_checks.of_group(spec))
    )
    steps: Sequence[KubeStep] = owners.adoptions(
        owner, kinds.MACHINE_DEPLOYMENT, kinds.MACHINE_SET, snapshot.sets
    )
    if not steps and not obstacle:
        steps = (*_set_steps(snapshot), *_own_steps(snapshot))
    moments = (
        until,
        *(each.request_expires(snapshot.grace) for each in snapshot.machines),
        *(each.available_from(spec.min_ready_seconds) for each in snapshot.machines),
    )
    status = status_steps(kinds.MACHINE_DEPLOYMENT, owner, _status(snapshot, obstacle))
    proven = (patches.PROVE_OWNER, *steps) if steps else ()
    return Plan((*status, *proven), wake_after=seconds_until(now, moments))


def _is_complete(snapshot: Snapshot) -> bool:
    sizes = {name_of(each): each["spec"].get("replicas", 1) for each in snapshot.sets}
    return sum(sizes.values()) >= snapshot.spec.replicas and all(
        sum(not each.deleting for each in snapshot.by_set[name]) >= size
        for name, size in sizes.items()
    )


def _asked_for(snapshot: Snapshot) -> set[Machine]:
    """The machines that a scaler has chosen, and that have no mark yet."""
    unmarked = [each for each in snapshot.machines if not each.going]
    chosen = {each for each in unmarked if each.name in snapshot.triggers.times}
    awaiting_stamp = sum(
        machine.mark is not None and not machine.deleting and not machine.is_due(stamp_of(each))
        for each in snapshot.sets
        for machine in snapshot.by_set[name_of(each)]
    )
    # The autoscaler annotates a machine and then lowers replicas, one machine at a time.
    unexplained_drop = snapshot.desired - snapshot.spec.replicas - len(chosen) - awaiting_stamp
    requested = in_deletion_order(m for m in unmarked if m.requested and m not in chosen)
    requested.sort(key=lambda each: each.request_seen or snapshot.now)
    return {
        *chosen,
        *requested[: max(0, unexplained_drop)],
        *(each for each in requested if each.request_has_expired(snapshot.now, snapshot.grace)),
    }


def _allot(snapshot: Snapshot, current: Obj | None, chosen: set[Machine]) -> rollout.Allotment:
    new = set(snapshot.by_set[name_of(current)]) if current else set()
    staying = [each for each in snapshot.machines if not each.going and each not in chosen]
    fleet = rollout.Fleet(
        new=[each for each in staying if each in new],
        old=[each for each in staying if each not in new],
        going=len(snapshot.machines) - len(staying),
        rolling=len(new) < len(snapshot.machines),
        frozen=any(has_condition(each.obj, "Frozen") for each in staying),
    )
    return rollout.allot(snapshot.spec, fleet, snapshot.now)


def _set_steps(snapshot: Snapshot) -> Iterator[KubeStep]:
    owner, spec = snapshot.owner, snapshot.spec
    current, chosen = revisions.current_set(spec, snapshot.sets), _asked_for(snapshot)
    allotment = _allot(snapshot, current, chosen)
    chosen.update(allotment.retired)
    old = [each for each in snapshot.sets if each is not current]
    revision = 1 + max(map(revisions.revision_of, old), default=0)
    # The old sets first: each must have stopped making machines before another begins.
    for machine_set in old:
        own = snapshot.by_set[name_of(machine_set)]
        if not own and machine_set["spec"].get("replicas") == 0 and current:
            yield Delete(kinds.MACHINE_SET, machine_set, Ownership.FOREIGN)
        else:
            staying = sum(not each.going and each not in chosen for each in own)
            yield from _resize(snapshot, machine_set, chosen, staying, None)
    if current:
        revision = max(revision, revisions.revision_of(current))
        yield from _resize(snapshot, current, chosen, allotment.new_replicas, revision)
    else:
        taken = set(map(name_of, snapshot.all_sets))
        yield revisions.creation(owner, spec, allotment.new_replicas, revision, taken)


def _resize(
    snapshot: Snapshot, machine_set: Obj, chosen: set[Machine], replicas: int, revision: int | None
) -> Iterator[KubeStep]:
    scalers_stamp = stamp_of(snapshot.owner)
    times = [stamp_of(machine_set), scalers_stamp]
    for machine in snapshot.by_set[name_of(machine_set)]:
        mark = machine.mark
        if machine in chosen:
            suggested = snapshot.triggers.times.get(machine.name) or scalers_stamp or snapshot.now
            mark = triggers.mark_for(machine_set, suggested)
            yield triggers.marking(machine, mark)
        times.append(mark)
    stamp = max(filter(None, times), default=None)
    yield from revisions.update(
        snapshot.owner,
        snapshot.spec,
        machine_set,
        replicas=replicas,
        stamp=stamp,
        revision=revision,
    )


def _own_steps(snapshot: Snapshot) -> Iterator[PatchOwner]:
    owner = snapshot.owner
    wanted = {
        api.TRIGGER: snapshot.triggers.remaining,
        **restores.settling(owner),
        **_capacity(snapshot),
    }
    changes = patches.annotating(
        {k: v for k, v in wanted.items() if annotations_of(owner).get(k) != v}
    )
    if "replicas" not in owner["spec"]:  # /scale fails without them
        changes = {**changes, "spec": {"replicas": snapshot.spec.replicas}}
    if changes:
        yield PatchOwner(changes)


def _capacity(snapshot: Snapshot) -> dict[str, str | None]:
    """What an autoscaler must know of a machine in order to scale from none."""
    found = snapshot.machine_class
    capacity = MachineClassSpec.model_validate(found["spec"]).capacity if found else None
    if capacity is None:
        return {}
    settings = snapshot.spec.template.spec
    zone = {api.ZONE: settings.failure_domain} if settings.failure_domain else {}
    labels = {**zone, **settings.node_template.labels}
    values = {
        "cpu": capacity.cpu,
        "memory": capacity.memory,
        "ephemeral-disk": capacity.ephemeral_disk,
        "maxPods": capacity.max_pods,
        "labels": ",".join(f"{key}={value}" for key, value in sorted(labels.items())),
        "taints": ",".join(map(str, settings.node_template.taints)),
    }
    return {CAPACITY_PREFIX + key: str(value) if value else None for key, value in values.items()}


def _status(snapshot: Snapshot, obstacle: Verdict | None) -> MachineDeploymentStatus:
    owner, spec, now, machines = snapshot.owner, snapshot.spec, snapshot.now, snapshot.machines
    updated = [
        machine
        for each in snapshot.sets
        if revisions.is_up_to_date(spec, each)
        for machine in snapshot.by_set[name_of(each)]
    ]
    outdated = len(machines) - len(updated)
    reason = "Scaling" if not outdated else "Paused" if spec.paused else "Rolling"
    refusal = snapshot.refusal or next(filter(None, map(rejection_of, snapshot.sets)), None)
    ready = obstacle or refusal or shortfall(spec, machines, now, reason)
    if ready is None and outdated:
        ready = Verdict(False, reason, f"Machines of an earlier template: {outdated}.")
    elif ready is None and snapshot.triggers.times:
        ready = Verdict(False, reason, "A machine is listed for deletion.")
    verdicts = {
        "Ready": ready or spec_checks.ready(spec),
        "RequestsValid": snapshot.triggers.verdict,
    }
    return MachineDeploymentStatus(
        **counts(owner, spec, machines, now),
        updated_replicas=sum(not each.deleting for each in updated),
        conditions=conditions(owner, now, verdicts),
    )
