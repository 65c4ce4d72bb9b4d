"""The controllers of MachineDeployments and MachineSets."""

from collections.abc import Iterable
from dataclasses import replace

from services.machine_scaler.controllers.base import ScalerController, acts, list_after, now
from services.machine_scaler.planning import deployments, sets
from services.machine_scaler.planning.owners import children_of, is_disowned, parent_name
from shared.api import kinds
from shared.api.kinds import Kind
from shared.api.machines import DEPLOYMENT_LABEL
from shared.api.objects import Key, Obj, key_of, labels_of
from shared.api.steps import Plan
from shared.runtime.compute import compute


class SetController(ScalerController[sets.Snapshot, None]):
    kind = kinds.MACHINE_SET
    watches = (kinds.MACHINE, kinds.MACHINE_DEPLOYMENT)

    def keys(self, kind: Kind, obj: Obj) -> Iterable[Key]:
        if kind == kinds.MACHINE_DEPLOYMENT:
            among = self.cache.list(self.kind, key_of(obj).namespace)
            return map(key_of, children_of(obj, kind, among))
        name = parent_name(obj, self.kind) if kind == kinds.MACHINE else None
        return (Key(key_of(obj).namespace, name),) if name else ()

    async def observe(self, owner: Obj) -> sets.Snapshot:
        namespace = key_of(owner).namespace
        machines = self.cache.list(kinds.MACHINE, namespace)
        disowned = is_disowned(owner, self.cache.list(kinds.MACHINE_DEPLOYMENT, namespace))
        cached = sets.Snapshot(owner, machines, now(), self.settings.request_grace, disowned)
        if not acts(await compute(lambda: self.plan(cached))):
            return cached
        live = await list_after(self.kube, kinds.MACHINE, namespace, owner, *machines)
        return replace(cached, machines=live, refusal=self.refusal(owner))

    def plan(self, snapshot: sets.Snapshot) -> Plan[None]:
        return sets.plan(snapshot)


class DeploymentController(ScalerController[deployments.Snapshot, None]):
    kind = kinds.MACHINE_DEPLOYMENT
    watches = (kinds.MACHINE_SET, kinds.MACHINE, kinds.MACHINE_CLASS)

    def keys(self, kind: Kind, obj: Obj) -> Iterable[Key]:
        namespace = key_of(obj).namespace
        if kind == kinds.MACHINE_CLASS:
            return map(key_of, self.cache.list(self.kind, namespace))
        name = labels_of(obj).get(DEPLOYMENT_LABEL)
        if kind == kinds.MACHINE_SET:
            name = parent_name(obj, self.kind)
        return (Key(namespace, name),) if name else ()

    async def observe(self, owner: Obj) -> deployments.Snapshot:
        namespace = key_of(owner).namespace
        class_name = owner["spec"]["template"]["spec"]["class"]["name"]
        cached = deployments.Snapshot(
            owner,
            self.cache.list(kinds.MACHINE_SET, namespace),
            self.cache.list(kinds.MACHINE, namespace),
            self.cache.get(kinds.MACHINE_CLASS, Key(namespace, class_name)),
            now(),
            self.settings.request_grace,
        )
        if not acts(await compute(lambda: self.plan(cached))):
            return cached
        known = (owner, *cached.all_sets, *cached.all_machines)
        all_sets = await list_after(self.kube, kinds.MACHINE_SET, namespace, *known)
        machines = await list_after(self.kube, kinds.MACHINE, namespace, *known, *all_sets)
        return replace(
            cached, all_sets=all_sets, all_machines=machines, refusal=self.refusal(owner)
        )

    def plan(self, snapshot: deployments.Snapshot) -> Plan[None]:
        return deployments.plan(snapshot)
