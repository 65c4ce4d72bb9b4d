"""The throwaway K8ssandra of a drill.

It inherits only the fields that are named here, so a field that the spec gains later cannot tie it
to the real ring. Its name gives it its own cluster name, seeds, Services, logins and authorities.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from services.medusa.snapshot import Snapshot
from shared.api import kinds, labels, node, sidecar
from shared.api.drills import DRILL_OF, Run
from shared.api.medusa import Drill, RestoreFrom
from shared.api.objects import Obj, controller_reference
from shared.api.quantity import amount
from shared.api.record import RingRecord

OF_SPEC = ("networkPolicy", "platformAssignsUser")
OF_CASSANDRA = ("version", "antiAffinity", "numTokens")
OF_DATACENTER = ("numTokens",)
OF_LEVEL = ("image", "heapSize", "resources", "storage", "config", "podTemplate", "nodeSelector")
# Without caSecretRef: members accept any peer that their authority has signed.
OF_TLS = ("enabled", "requireClientCertificate", "internode", "clusterDomain")
OF_MEDUSA = ("image", "resources", "bandwidth")

_SETTINGS = {
    # Reading a whole table meets more tombstones than the application's queries do.
    "tombstone_failure_threshold": 2**31 - 1,
    # Under best_effort or ignore, Cassandra starts without an SSTable that it cannot open.
    "disk_failure_policy": "stop",
}
# A spec may restate these, and the real ring's values need not be the copy's.
_RESTATED = ("cluster_name", "authenticator", "authorizer")
# Any other label may be what a Service of the user's selects the real members by.
_PLATFORM_LABELS = ("azure.workload.identity/", "istio.io/", "sidecar.istio.io/")
_OWN_CONTAINERS = (node.CONTAINER, sidecar.CONTAINER)
_UNSHARED = {"configMap", "downwardAPI", "emptyDir", "ephemeral", "image", "projected", "secret"}


def manifest(snapshot: Snapshot, run: Run, drill: Drill) -> Obj:
    view = snapshot.view
    pinned = {"image": view.record.defaults.medusa_image} if view.record else {}
    return {
        "apiVersion": kinds.K8SSANDRA.api_version,
        "kind": kinds.K8SSANDRA.name,
        "metadata": {
            "name": run.ring,
            "labels": {DRILL_OF: view.cluster},
            "ownerReferences": [controller_reference(view.owner, kinds.K8SSANDRA)],
            # From the start, so that a deletion at any moment takes all that was made for it.
            "finalizers": [labels.RING_FINALIZER],
        },
        "spec": {
            **_only(view.owner["spec"], OF_SPEC),
            "cassandra": _cassandra(snapshot, run, drill),
            # No storage: only restoreFrom, which reads, knows where the real backups are.
            "medusa": {"enabled": True, **pinned, **_only(view.owner["spec"]["medusa"], OF_MEDUSA)},
            "deletionPolicy": "Delete",
        },
    }


def origin(run: Run) -> RestoreFrom:
    """Without restoreAuth, so no login of the real ring works in the copy."""
    return RestoreFrom(backup=run.backup, storage=run.location)


def _cassandra(snapshot: Snapshot, run: Run, drill: Drill) -> Obj:
    view = snapshot.view
    real = view.owner["spec"]["cassandra"]
    written = frozenset(_written_volumes(real))
    datacenters = []
    for name, racks in sorted(run.shape.items()):
        model = _namesake(real["datacenters"], name)
        models = model.get("racks") or [{}]
        datacenters.append(
            {
                **_level(model, written),
                **_only(model, OF_DATACENTER),
                "name": name,
                "size": sum(racks.values()),
                "racks": [
                    _rack(view.record, name, rack, _level(_namesake(models, rack), written))
                    for rack in sorted(racks)
                ],
            }
        )
    top = _level(real, written)
    pinned = {"size": view.record.defaults.storage_size} if view.record else {}
    config, template = top.get("config", {}), top.get("podTemplate", {})
    metadata = template.get("metadata", {})
    pod_labels = {**(metadata.get("labels") or {}), **drill.pod_labels}
    return {
        **_only(real, OF_CASSANDRA),
        **top,
        "storage": {**pinned, **top.get("storage", {})},
        "config": {**config, "cassandraYaml": {**config.get("cassandraYaml", {}), **_SETTINGS}},
        "podTemplate": {**template, "metadata": {**metadata, "labels": pod_labels}},
        # A ring without passwords may be guarded by policies that select labels the copy lacks.
        "auth": {"enabled": True},
        "tls": _only(real.get("tls", {}), OF_TLS),
        "restoreFrom": origin(run).wire(),
        "datacenters": datacenters,
    }


def _namesake(levels: list[Obj], name: str) -> Obj:
    """A datacenter or rack that has left the spec since the backup is placed as the first is."""
    return next((each for each in levels if each.get("name") == name), levels[0])


def _rack(record: RingRecord | None, datacenter: str, rack: str, level: Obj) -> Obj:
    """With volumes as large as its own have grown, or the largest if it has left the ring."""
    known = record.datacenters.get(datacenter) if record else None
    grown = record.grown_volumes if record else {}
    largest = max(grown.values(), key=amount, default=None)
    size = grown.get(known.racks[rack]) if known and rack in known.racks else largest
    storage = {"storage": {**level.get("storage", {}), "size": size}} if size else {}
    return {**level, **storage, "name": rack}


def _level(real: Obj, written: frozenset[str]) -> Obj:
    level = _only(real, OF_LEVEL)
    if "storage" in level:
        level["storage"] = _without(level["storage"], "maxSize")
    if settings := level.get("config", {}).get("cassandraYaml"):
        kept = _without(settings, *_RESTATED, *_SETTINGS)
        level["config"] = {**level["config"], "cassandraYaml": kept}
    if template := level.get("podTemplate"):
        level["podTemplate"] = _pod_template(template, written)
    return level


def _pod_template(real: Obj, written: frozenset[str]) -> Obj:
    """Without whatever could draw the real ring's clients, hold its ports or change its files."""
    metadata, spec = dict(real.get("metadata") or {}), _without(real.get("spec"), "hostNetwork")
    if found := metadata.get("labels"):
        metadata["labels"] = {k: v for k, v in found.items() if k.startswith(_PLATFORM_LABELS)}
    # A sidecar of the user's may ship changes or backups to where the real ring's go.
    if found := spec.get("containers"):
        spec["containers"] = [_off_host(c) for c in found if c.get("name") in _OWN_CONTAINERS]
    if found := spec.get("initContainers"):
        spec["initContainers"] = [_off_host(c) for c in found if c.get("restartPolicy") != "Always"]
    if found := spec.get("volumes"):
        spec["volumes"] = [_private(volume, written) for volume in found]
    return {**real, "metadata": metadata, "spec": spec}


def _off_host(container: Obj) -> Obj:
    ports = [_without(each, "hostPort", "hostIP") for each in container.get("ports") or ()]
    return {**container, "ports": ports} if ports else container


def _private(volume: Obj, written: frozenset[str]) -> Obj:
    is_shared = any(
        kind not in _UNSHARED and isinstance(source, Mapping) and not source.get("readOnly")
        for kind, source in volume.items()
    )
    name = volume.get("name")
    return {"name": name, "emptyDir": {}} if is_shared and name in written else volume


def _written_volumes(cassandra: Obj) -> Iterator[str]:
    """Ringkeeper's own, which a template may replace, and those mounted for writing anywhere."""
    yield from (node.RUNTIME_VOLUME, "tmp", "medusa-tmp")
    datacenters = cassandra["datacenters"]
    for level in (cassandra, *datacenters, *(r for d in datacenters for r in d.get("racks", ()))):
        spec = level.get("podTemplate", {}).get("spec") or {}
        for container in (*(spec.get("containers") or ()), *(spec.get("initContainers") or ())):
            uses = (*(container.get("volumeMounts") or ()), *(container.get("volumeDevices") or ()))
            yield from (each.get("name") for each in uses if not each.get("readOnly"))


def _only(fields: Obj, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: fields[name] for name in names if name in fields}


def _without(fields: Obj | None, *names: str) -> dict[str, Any]:
    return {name: value for name, value in (fields or {}).items() if name not in names}
