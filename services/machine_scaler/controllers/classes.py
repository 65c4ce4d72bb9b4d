"""The controller of MachineClasses."""

from collections.abc import Iterable
from dataclasses import replace

from services.machine_scaler import providers
from services.machine_scaler.controllers.base import ScalerController, acts, list_after, now
from services.machine_scaler.planning import classes
from services.machine_scaler.planning.instances import ProtectInstance
from services.machine_scaler.providers.base import FAILURES
from shared.api import kinds
from shared.api.kinds import Kind
from shared.api.objects import Key, Obj, is_deleting, key_of
from shared.api.steps import Plan
from shared.runtime.compute import compute


class ClassController(ScalerController[classes.Snapshot, ProtectInstance]):
    kind = kinds.MACHINE_CLASS
    watches = (kinds.MACHINE,)

    def keys(self, kind: Kind, obj: Obj) -> Iterable[Key]:
        """Orphans are polled for, so only a class that is waiting for a machine is woken."""
        if kind != kinds.MACHINE or "spec" not in obj:
            return ()
        key = Key(key_of(obj).namespace, obj["spec"]["class"]["name"])
        found = self.cache.get(self.kind, key)
        waiting = found and (is_deleting(found) or found.get("status", {}).get("orphans"))
        return (key,) if waiting else ()

    async def observe(self, owner: Obj) -> classes.Snapshot:
        namespace, instances, problem = key_of(owner).namespace, [], None
        try:
            instances = await providers.for_class(owner, self.kube, self.settings).list()
        except FAILURES as error:
            problem = str(error)
        machines = self.cache.list(kinds.MACHINE, namespace)
        grace = self.settings.orphan_grace
        cached = classes.Snapshot(owner, machines, instances, problem, now(), grace)
        if not acts(await compute(lambda: self.plan(cached))):
            return cached
        live = await list_after(self.kube, kinds.MACHINE, namespace, owner, *machines)
        return replace(cached, machines=live)

    def plan(self, snapshot: classes.Snapshot) -> Plan[ProtectInstance]:
        return classes.plan(snapshot)

    async def perform(self, step: ProtectInstance, snapshot: classes.Snapshot) -> None:
        await providers.for_class(snapshot.owner, self.kube, self.settings).protect(step.name)
