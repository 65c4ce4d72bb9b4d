"""Which services have work in which namespaces, judged from the objects that the watcher sees."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from shared.api import kinds
from shared.api.kinds import Kind
from shared.api.labels import COMPONENT
from shared.api.objects import Key, Obj, controller_of, key_of, labels_of, uid_of
from shared.api.services import COMPONENT_SERVICES
from shared.api.task import TaskPhase
from shared.kube.ownership import stamped_uid
from shared.workloads.view import finalizer_of, is_enabled


class _Use(NamedTuple):
    """What one object says about the services that its namespace needs."""

    services: frozenset[str]
    erasing: str | None = None  # of a cluster with deletionPolicy Delete: its UID
    retained_by: str | None = None  # of a child that outlives its cluster: that cluster's UID


class Needs:
    def __init__(self) -> None:
        self._uses: dict[Kind, dict[Key, _Use]] = defaultdict(dict)
        self.news = asyncio.Event()

    def listed(self, kind: Kind, objects: Iterable[Obj]) -> None:
        self._uses[kind] = {key_of(obj): use for obj in objects if (use := _use_of(kind, obj))}
        self.news.set()

    def changed(self, kind: Kind, obj: Obj, *, gone: bool) -> None:
        before = self._uses[kind].pop(key_of(obj), None)
        if use := None if gone else _use_of(kind, obj):
            self._uses[kind][key_of(obj)] = use
        if use != before:
            self.news.set()

    def by_namespace(self) -> Mapping[str, set[str]]:
        clusters = self._uses[kinds.K8SSANDRA]
        inhabited = {key.namespace for key in clusters}
        erasing = {use.erasing for use in clusters.values() if use.erasing}
        found: dict[str, set[str]] = defaultdict(set)
        for kind, uses in self._uses.items():
            for key, use in uses.items():
                # A backup that outlives its cluster has yet to be recorded as failed.
                counts = key.namespace in inhabited or kind == kinds.RING_BACKUP
                if counts and (use.retained_by is None or use.retained_by in erasing):
                    found[key.namespace] |= use.services
        return dict(found)


def _use_of(kind: Kind, obj: Obj) -> _Use | None:
    if kind == kinds.K8SSANDRA:
        return _use_of_cluster(obj)
    if kind == kinds.RING_BACKUP:
        is_running = (obj.get("status") or {}).get("phase") == TaskPhase.RUNNING
        return _Use(frozenset({"medusa"})) if is_running else None
    # A component that is switched off still has its children to delete, except those that stay.
    service, owner = COMPONENT_SERVICES.get(labels_of(obj).get(COMPONENT, "")), stamped_uid(obj)
    if not service or not owner or kind in (kinds.KEYSPACE, kinds.ROLE):
        return None
    return _Use(frozenset({service}), retained_by=None if controller_of(obj) else owner)


def _use_of_cluster(cluster: Obj) -> _Use:
    spec, finalizers = cluster["spec"], cluster["metadata"].get("finalizers") or ()
    services = {
        service
        for component, service in COMPONENT_SERVICES.items()
        if is_enabled(cluster, component) or finalizer_of(component) in finalizers
    }
    erases = spec.get("deletionPolicy") == "Delete"
    return _Use(frozenset({"watcher", "cassandra", *services}), uid_of(cluster) if erases else None)
