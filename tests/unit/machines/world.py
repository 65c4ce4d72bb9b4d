"""The machine planners against an API server and a provider in memory.

A pass observes, and then its steps are applied one at a time, so that other writers and crashes
can come between any two. Each step has the precondition that the fence gives it.
"""

from collections import Counter
from datetime import timedelta

from services.machine_scaler.planning import (
    classes,
    deployments,
    lifecycle,
    nodes,
    owners,
    sets,
)
from services.machine_scaler.planning.health import Peer
from services.machine_scaler.planning.instances import CreateInstance, DestroyInstance, Instance
from services.machine_scaler.planning.machine import Machine
from services.machine_scaler.planning.machine_state import MachineState
from shared.api import kinds
from shared.api import machines as api
from shared.api.objects import annotations_of, has_condition, is_deleting, key_of, name_of
from shared.api.phrases import clock
from shared.api.steps import Create, Delete, Patch, PatchOwner, SetStatus
from tests.support.machines import deployment
from tests.unit.ring.world.store import Store

GRACE = timedelta(seconds=15)
NAME = "workers"
CONTROLLED = (kinds.MACHINE_CLASS, kinds.MACHINE_DEPLOYMENT, kinds.MACHINE_SET, kinds.MACHINE)


class Refused(Exception):
    pass


class World:
    def __init__(self, replicas=6, **spec):
        self.store = Store()
        self.instances = set()
        self.made = Counter()
        self.destroyed = set()  # the controller's memory, which a crash loses
        self.booting = True
        self.quota = None  # the most Machines that the API server admits
        self.watchers = []  # each is shown a plan at the moment when it is made
        self.store.create(
            kinds.MACHINE_CLASS, {"metadata": {"name": "small"}, "spec": {"provider": "lab"}}
        )
        self.store.create(kinds.MACHINE_DEPLOYMENT, deployment(replicas, NAME, **spec))

    def all(self, kind):
        return list(self.store.all(kind).values())

    @property
    def deployment(self):
        return self.store.get(kinds.MACHINE_DEPLOYMENT, NAME)

    @property
    def replicas(self):
        return self.deployment["spec"]["replicas"]

    @property
    def machines(self):
        return {name_of(each): Machine(each) for each in self.all(kinds.MACHINE)}

    @property
    def cordoned(self):
        return [name_of(node) for node in self.all(kinds.NODE) if nodes.is_cordoned(node)]

    def edit(self, annotations=None, **spec):
        changes = {"metadata": {"annotations": annotations or {}}, "spec": spec}
        self.store.patch(kinds.MACHINE_DEPLOYMENT, NAME, changes)
        return self

    def edit_template(self, **settings):
        return self.edit(template={"spec": settings})

    def annotate(self, name, annotations):
        self.store.patch(kinds.MACHINE, name, {"metadata": {"annotations": annotations}})

    def cordon(self, name):
        if self.store.get(kinds.NODE, name):
            self.store.patch(kinds.NODE, name, {"spec": {"unschedulable": True}})

    def set_ready(self, name, ready):
        condition = {
            "type": "Ready",
            "status": str(ready),
            "lastTransitionTime": clock(self.store.now),
        }
        self.store.patch(kinds.NODE, name, {"status": {"conditions": [condition]}})

    def boot(self):
        for name in (
            sorted(self.instances - self.store.all(kinds.NODE).keys()) if self.booting else ()
        ):
            self.store.create(
                kinds.NODE, {"metadata": {"name": name}, "spec": {"providerID": name}}
            )
            self.set_ready(name, True)

    def is_full(self, kind):
        return kind == kinds.MACHINE and self.quota is not None and len(self.machines) >= self.quota

    def owners(self):
        return [(kind, name) for kind in CONTROLLED for name in self.store.all(kind)]

    def settle(self, seconds=0, only=CONTROLLED):
        """Run passes until nothing changes, then let time pass, and do so again."""
        self.store.seconds += seconds
        for _ in range(200):
            before = self.store.version, len(self.instances), len(self.destroyed)
            for kind, name in self.owners():
                for _ in self.run(kind, name) if kind in only else ():
                    pass
            self.boot()
            if before == (self.store.version, len(self.instances), len(self.destroyed)):
                return self
        raise AssertionError("the controllers never come to rest")

    def run(self, kind, name):
        """One pass, as a generator that stops before each step."""
        owner = self.store.get(kind, name)
        if owner is None:
            return
        plan, written = self.plan(kind, owner), {}
        for watcher in self.watchers:
            watcher(kind, plan)
        try:
            for step in plan.steps:
                yield step
                self._apply(step, (kind, owner), written)
        except Refused:
            return

    def plan(self, kind, owner):
        now, machines = self.store.now, self.all(kinds.MACHINE)
        if kind == kinds.MACHINE_CLASS:
            instances = [Instance(name, name) for name in self.instances]
            return classes.plan(
                classes.Snapshot(owner, machines, instances, None, now, GRACE * 100)
            )
        if kind == kinds.MACHINE_DEPLOYMENT:
            all_sets = self.all(kinds.MACHINE_SET)
            return deployments.plan(
                deployments.Snapshot(owner, all_sets, machines, None, now, GRACE)
            )
        if kind == kinds.MACHINE_SET:
            disowned = owners.is_disowned(owner, self.all(kinds.MACHINE_DEPLOYMENT))
            return sets.plan(sets.Snapshot(owner, machines, now, GRACE, disowned))
        return lifecycle.plan(self.state(name_of(owner)))

    def state(self, name):
        owner, node = self.store.get(kinds.MACHINE, name), self.store.get(kinds.NODE, name)
        healthy = node and has_condition(node, "Ready")
        peers = () if healthy else self.machines.values()
        return MachineState(
            Machine(owner),
            self.store.now,
            node=node,
            instance=Instance(name, name) if name in self.instances else None,
            peers=[Peer(each, self.store.get(kinds.NODE, each.name)) for each in peers],
            destroyed=name in self.destroyed,
        )

    def delete(self, kind, name):
        obj = self.store.get(kind, name)
        if not obj["metadata"].get("finalizers"):
            self.store.remove(kind, name)
        elif not is_deleting(obj):
            self.store.patch(kind, name, {"metadata": {"deletionTimestamp": clock(self.store.now)}})

    def _apply(self, step, owner, written):
        match step:
            case Create(kind, obj):
                if self.store.get(kind, name_of(obj)) or self.is_full(kind):
                    raise Refused
                self.store.create(kind, obj)
            case Patch(kind, current, changes):
                self._require(kind, current, written)
                written[kind, key_of(current)] = self.store.patch(kind, name_of(current), changes)
            case SetStatus(kind, current, status):
                stored = self._require(kind, current, written)
                written[kind, key_of(current)] = self.store.update(
                    kind, {**stored, "status": status}
                )
            case Delete(kind, current):
                self._require(kind, current, written)
                self.delete(kind, name_of(current))
            case PatchOwner(changes):
                kind, current = owner
                self._require(kind, current, written)
                result = written[kind, key_of(current)] = self.store.patch(
                    kind, name_of(current), changes
                )
                if is_deleting(result) and not result["metadata"].get("finalizers"):
                    self.store.remove(kind, name_of(current))
                    self.destroyed.discard(name_of(current))
            case CreateInstance(name):
                self.made[name] += name not in self.instances
                self.instances.add(name)
            case DestroyInstance(name):
                self.instances.discard(name)
                self.destroyed.add(name)
            case _:
                raise AssertionError(f"unexpected {step}")

    def _require(self, kind, seen, written):
        stored = self.store.get(kind, name_of(seen))
        if stored != written.get((kind, key_of(seen)), seen):
            raise Refused
        return stored

    def trigger(self, entry, replicas, stamp=None):
        listed = annotations_of(self.deployment).get(api.TRIGGER)
        marks = {api.TRIGGER: f"{listed},{entry}" if listed else entry}
        return self.edit(marks | ({api.STAMP: stamp} if stamp else {}), replicas=replicas)


def emptied(world):
    backup = {kind: world.all(kind) for kind in CONTROLLED if kind != kinds.MACHINE_CLASS}
    for kind, objects in backup.items():
        for obj in objects:
            world.store.remove(kind, name_of(obj))
    return backup


def restore(world, kind, objects):
    for obj in objects:
        metadata = {k: v for k, v in obj["metadata"].items() if k != "ownerReferences"}
        world.store.create(kind, {"metadata": metadata, "spec": obj["spec"]})
