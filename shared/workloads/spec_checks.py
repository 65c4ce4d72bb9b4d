"""The values beside the ring that cannot work, or that Ringkeeper would write over. Pure.

`ringkeeper validate` refuses them. In a cluster each is a warning, so that a mistake in an Ingress
stops no backup or repair. Reaper and Stargate also refuse to start on a heap that cannot work.
"""

import re
from collections.abc import Iterator, Mapping

from shared.api import labels, value_checks
from shared.api.component import Component, Ingress
from shared.api.fault import Fault, Path
from shared.api.fields import Resources
from shared.api.k8ssandra import K8ssandraSpec
from shared.api.medusa import Medusa, Storage
from shared.api.merging import OWN_ANNOTATIONS
from shared.api.monitoring import Delegable, Prometheus
from shared.api.objects import Obj
from shared.api.quantity import MIB, amount
from shared.api.reaper import Reaper
from shared.api.stargate import Stargate
from shared.workloads.build import WORKLOAD
from shared.workloads.changes import FIELDS
from shared.workloads.intent import INTENT

_SMALLEST_HEAP_MIB = {Reaper: 64, Stargate: 256}
_PORT = re.compile(r"(?:https?://)?(?:\[[^]]*\]|[^:/]*):([0-9]+)")
_IP_ADDRESS = re.compile(r"[0-9]{1,3}(\.[0-9]{1,3}){3}")
_OF_A_PLACE = (labels.DATACENTER, labels.RACK)


def faults(spec: K8ssandraSpec, cluster: str) -> Iterator[Fault]:
    """With paths from `spec`."""
    ours = _own_labels(cluster, "cassandra", labels.DATACENTER)
    metadata = spec.cassandra.service_metadata
    for field, asked, own in (
        ("labels", metadata.labels, ours),
        ("annotations", metadata.annotations, dict.fromkeys(OWN_ANNOTATIONS)),
    ):
        yield from _under(_overwritten(asked, own), "cassandra", "serviceMetadata", field)
    if source := spec.cassandra.restore_from:
        yield from _under(storage_faults(source.storage), "cassandra", "restoreFrom", "storage")
    for name in ("reaper", "stargate", "prometheus", "grafana"):
        if (component := getattr(spec, name)).enabled:
            yield from _under(_component(component, cluster, name), name)
    if spec.medusa.enabled:
        yield from _under(_medusa(spec.medusa, cluster), "medusa")


def heap_fault(component: Reaper | Stargate, heap: str | None) -> Fault | None:
    """`heap` is the size that the component comes to, where that is known."""
    resources, least = component.resources or Resources(), _SMALLEST_HEAP_MIB[type(component)]
    limit = resources.limits.get("memory")
    if heap and amount(heap) < least * MIB:
        return Fault(("heapSize",), f"comes to {heap}; the least is {least}Mi")
    if heap and limit and amount(heap) >= amount(limit):
        return Fault(("heapSize",), f"is {heap}, and must be below the memory limit of {limit}")
    return None


def storage_faults(storage: Storage | None) -> Iterator[Fault]:
    return _port(("endpoint",), storage.endpoint if storage else None)


def _component(component: Component, cluster: str, name: str) -> Iterator[Fault]:
    yield from value_checks.resource_faults(component.resources)
    place = _OF_A_PLACE if isinstance(component, Stargate) else ()
    yield from _pod_marks(component.pod_template, _own_labels(cluster, name, WORKLOAD, *place))
    if component.ingress.enabled:
        yield from _under(_ingress(component.ingress), "ingress")
    if isinstance(component, Reaper | Stargate):
        yield from filter(None, [heap_fault(component, component.asked_heap)])
    if isinstance(component, Stargate):
        for field in ("rest", "graphql", "documents"):
            if (api := getattr(component, field)).enabled:
                yield from _under(value_checks.resource_faults(api.resources), field)
    if isinstance(component, Delegable):
        volume = component.storage
        yield from _under(_volume(volume.size, volume.storage_class_name), "storage")
    if isinstance(component, Prometheus):
        for index, each in enumerate(component.alertmanagers):
            yield from _port(("alertmanagers", index), each)


def _medusa(medusa: Medusa, cluster: str) -> Iterator[Fault]:
    store = medusa.store
    yield from value_checks.size_faults("bandwidth", medusa.bandwidth)
    yield from _under(storage_faults(medusa.storage), "storage")
    for index, drill in enumerate(medusa.drills):
        yield from _under(value_checks.label_faults(drill.pod_labels), "drills", index, "podLabels")
    for found in (
        value_checks.resource_faults(store.resources),
        _volume(store.size, store.storage_class_name),
        _pod_marks(store.pod_template, _own_labels(cluster, "medusa", WORKLOAD)),
    ):
        yield from _under(found, "store")


def _ingress(ingress: Ingress) -> Iterator[Fault]:
    yield from value_checks.name_faults("host", ingress.host)
    if _IP_ADDRESS.fullmatch(ingress.host or ""):
        yield Fault(("host",), "takes a host name, not an address; remove it to answer for any")
    yield from value_checks.name_faults("className", ingress.class_name)
    yield from value_checks.name_faults("tlsSecretName", ingress.tls_secret_name)
    yield from _under(value_checks.annotation_faults(ingress.annotations), "annotations")
    own = dict.fromkeys((*OWN_ANNOTATIONS, FIELDS))
    yield from _under(_overwritten(ingress.annotations, own), "annotations")


def _volume(size: str | None, storage_class: str | None) -> Iterator[Fault]:
    yield from value_checks.size_faults("size", size)
    yield from value_checks.name_faults("storageClassName", storage_class)


def _port(path: Path, address: str | None) -> Iterator[Fault]:
    if (found := _PORT.match(address or "")) and not 0 < int(found[1]) < 2**16:
        yield Fault(path, f"has port {found[1]}; a port is from 1 to 65535")


def _own_labels(cluster: str, component: str, *varying: str) -> dict[str, str | None]:
    return {**labels.component_labels(cluster, component), **dict.fromkeys(varying)}


def _pod_marks(overlay: Obj, own_labels: Mapping[str, str | None]) -> Iterator[Fault]:
    metadata = overlay.get("metadata")
    for field, own in (("labels", own_labels), ("annotations", {INTENT: None})):
        asked = metadata.get(field) if isinstance(metadata, Mapping) else None
        if isinstance(asked, Mapping):
            yield from _under(_overwritten(asked, own), "podTemplate", "metadata", field)


def _overwritten(asked: Mapping[str, object], own: Mapping[str, str | None]) -> Iterator[Fault]:
    for key, value in asked.items():
        if value != own.get(key, value):
            yield Fault((key,), "is set by Ringkeeper; remove it")


def _under(found: Iterator[Fault], *parents: str | int) -> Iterator[Fault]:
    return (each.under(*parents) for each in found)
