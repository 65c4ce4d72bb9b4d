"""The policies' controller. It is apart from the ring's, so that neither can hold up the other."""

import time
from collections.abc import Iterable, Sequence
from typing import Never

from services.cassandra.network import foreign, planner, rules
from services.cassandra.network.planner import Snapshot
from shared.api import expose, kinds, labels
from shared.api.kinds import Kind
from shared.api.medusa import NETWORK_POLICY
from shared.api.objects import Key, Obj, annotations_of, key_of, labels_of, name_of
from shared.api.steps import Plan
from shared.runtime.context import Context
from shared.runtime.controller import Controller

_SHARED_SECONDS = 20.0  # a namespace's clusters share one list for this long


class PolicyController(Controller[Snapshot, Never]):
    watches = (NETWORK_POLICY, kinds.POD, kinds.CONFIG_MAP)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._listed: dict[str, tuple[float, Sequence[Obj]]] = {}

    def keys(self, kind: Kind, obj: Obj) -> Iterable[Key]:
        """Pods matter only if they are exposed, or beside a user's policy that may select some."""
        if kind == kinds.CONFIG_MAP:  # only the record of a ring that was joined matters
            return super().keys(kind, obj) if foreign.may_list_members(obj) else ()
        _, selectors = self._listed.get(key_of(obj).namespace, (0, ()))
        is_exposed = not labels_of(obj).keys().isdisjoint((expose.FOR_CLIENTS, expose.FOR_PEERS))
        return super().keys(kind, obj) if kind != kinds.POD or selectors or is_exposed else ()

    async def observe(self, owner: Obj) -> Snapshot:
        key, cache, settings = key_of(owner), self.context.cache, self.context.settings
        config_maps = cache.of_cluster(kinds.CONFIG_MAP, *key)
        return Snapshot(
            owner,
            {name_of(each): each for each in cache.of_cluster(NETWORK_POLICY, *key)},
            cache.of_cluster(kinds.POD, *key),
            await self._users_selectors(key.namespace) if planner.is_wanted(owner) else (),
            rules.ringkeeper_peers(settings.calls_from, settings.namespace),
            foreign.networks(owner, config_maps),
            foreign.refuses_adoption(owner, config_maps),
            foreign.stored_record(owner, config_maps),
        )

    def plan(self, snapshot: Snapshot) -> Plan[Never]:
        return planner.plan(snapshot)

    def forget(self, key: Key) -> None:
        self._listed.pop(key.namespace, None)

    async def _users_selectors(self, namespace: str) -> Sequence[Obj]:
        if namespace not in self._listed or self._listed[namespace][0] < time.monotonic():
            selectors = [
                each["spec"].get("podSelector") or {}
                for each in await self.context.kube.list(NETWORK_POLICY, namespace)
                if "Ingress" in each["spec"]["policyTypes"] and not _is_ringkeepers(each)
            ]
            self._listed[namespace] = time.monotonic() + _SHARED_SECONDS, selectors
        return self._listed[namespace][1]


def _is_ringkeepers(policy: Obj) -> bool:
    """Either mark is enough. Taking our own policy for a user's would shut clients out."""
    found = labels_of(policy)
    is_labelled = found.get("app.kubernetes.io/managed-by") == "ringkeeper"
    return labels.OWNER_UID in annotations_of(policy) or (labels.CLUSTER in found and is_labelled)
