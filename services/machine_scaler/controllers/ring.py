"""The controller of a K8ssandra's `machines`."""

from collections.abc import Iterable

from services.machine_scaler.controllers.base import now
from services.machine_scaler.planning import ring
from services.machine_scaler.planning.pools import Snapshot
from services.machine_scaler.planning.sizing import COMPONENT
from shared.api import kinds, labels, names
from shared.api.kinds import Kind
from shared.api.objects import Key, Obj, key_of, labels_of, name_of
from shared.api.steps import Plan
from shared.bus.cache import Oversized
from shared.runtime.controller import Controller

_CHILDREN = (kinds.MACHINE_DEPLOYMENT, kinds.STATEFUL_SET, kinds.POD, kinds.CLAIM, kinds.RING_TASK)


def _asks_for_machines(owner: Obj) -> bool:
    return any("machines" in each for each in owner["spec"]["cassandra"]["datacenters"])


class RingMachinesController(Controller[Snapshot | None, None]):
    component = COMPONENT
    watches = (*_CHILDREN, kinds.CONFIG_MAP, kinds.VOLUME, kinds.MACHINE, kinds.NODE)

    def keys(self, kind: Kind, obj: Obj) -> Iterable[Key]:
        """Most clusters have no machines, and their pods' events should cost no pass."""
        keys = self._clusters_of(kind, obj)
        if kind == kinds.MACHINE_DEPLOYMENT:
            return keys  # the last one's going may end a refusal
        return [key for key in keys if self._has_machines(key)]

    def is_disabled_by(self, owner: Obj | None) -> bool:
        return owner is None or not _asks_for_machines(owner)

    def _has_machines(self, key: Key) -> bool:
        try:
            owner = self.context.cache.get(self.kind, key)
            return owner is not None and self._is_served(owner)
        except Oversized:
            return True  # only a pass can read it

    def _is_served(self, owner: Obj) -> bool:
        return _asks_for_machines(owner) or bool(
            self.context.cache.of_cluster(kinds.MACHINE_DEPLOYMENT, *key_of(owner))
        )

    def _clusters_of(self, kind: Kind, obj: Obj) -> Iterable[Key]:
        if kind == kinds.VOLUME:
            claim = obj.get("spec", {}).get("claimRef", {})
            key = Key(claim.get("namespace", ""), claim.get("name", ""))
            found = self.context.cache.get(kinds.CLAIM, key)
            return super().keys(kinds.CLAIM, found) if found else ()
        if kind not in (kinds.MACHINE, kinds.NODE):
            return super().keys(kind, obj)
        pool = labels_of(obj).get(labels.MACHINE_POOL)
        return [
            key
            for deployment in (self.context.cache.list(kinds.MACHINE_DEPLOYMENT) if pool else ())
            if names.machine_pool(*key_of(deployment)) == pool
            for key in Controller.keys(self, kinds.MACHINE_DEPLOYMENT, deployment)
        ]

    async def observe(self, owner: Obj) -> Snapshot | None:
        if not self._is_served(owner):
            return None
        cache, (namespace, cluster) = self.context.cache, key_of(owner)
        deployments, stateful_sets, pods, claims, tasks = (
            {name_of(each): each for each in cache.of_cluster(kind, namespace, cluster)}
            for kind in _CHILDREN
        )
        bound = (Key("", claim["spec"].get("volumeName", "")) for claim in claims.values())
        return Snapshot(
            owner=owner,
            now=now(),
            record=cache.get(kinds.CONFIG_MAP, Key(namespace, names.record_name(cluster))),
            deployments=deployments,
            stateful_sets=stateful_sets,
            pods=pods,
            claims=claims,
            tasks=tasks,
            volumes={key.name: found for key in bound if (found := cache.get(kinds.VOLUME, key))},
            machines=cache.list(kinds.MACHINE, namespace),
            nodes={name_of(each): each for each in cache.list(kinds.NODE)},
        )

    def plan(self, snapshot: Snapshot | None) -> Plan[None]:
        return ring.plan(snapshot) if snapshot else Plan()
