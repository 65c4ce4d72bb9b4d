"""What in a `podTemplate` Kubernetes would refuse or drop, or a member would ignore. Pure.

The paths of faults in a rendered pod give a list's item by its name, since its index differs from
that in the user's overlay.
"""

import difflib
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from services.cassandra.config import schemas
from services.cassandra.manifests.pod import RENDERING
from shared.api import node
from shared.api.fault import Fault, Path, shown
from shared.api.objects import Obj
from shared.api.quantity import PATTERN, amount
from shared.api.value_checks import label_faults
from shared.workloads.intent import INTENT

_TEMPLATE = "V1PodTemplateSpec"
_SCALARS: dict[str, tuple[tuple[type, ...], str]] = {
    "string": ((str,), "text"),
    "integer": ((int,), "a whole number"),
    "boolean": ((bool,), "true or false"),
    "object": ((str, int), "a number or a name"),
}
# Kubernetes' client types these as any text.
_QUANTITIES = ("requests", "limits", "overhead", "sizeLimit", "divisor")
_CHOICES = {
    ("V1Container", "imagePullPolicy"): "Always IfNotPresent Never",
    ("V1ContainerPort", "protocol"): "TCP UDP SCTP",
    ("V1NodeSelectorRequirement", "operator"): "In NotIn Exists DoesNotExist Gt Lt",
    ("V1LabelSelectorRequirement", "operator"): "In NotIn Exists DoesNotExist",
    ("V1PodSpec", "dnsPolicy"): "ClusterFirst ClusterFirstWithHostNet Default None",
    ("V1PodSpec", "restartPolicy"): "Always",
    ("V1Toleration", "effect"): "NoSchedule PreferNoSchedule NoExecute",
    ("V1Toleration", "operator"): "Equal Exists Gt Lt",
    ("V1TopologySpreadConstraint", "whenUnsatisfiable"): "DoNotSchedule ScheduleAnyway",
}
# The fields by which an overlay's items are merged.
_MERGE_KEYS = {
    "V1Container": "name",
    "V1EnvVar": "name",
    "V1Volume": "name",
    "V1VolumeMount": "mountPath",
}
_DNS_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_OUR_ANNOTATIONS = (INTENT, RENDERING, node.POD_FORMAT, node.PERMIT)
_NOT_IN_A_MEMBER = {
    ("metadata", "name"): "the StatefulSet names its pods",
    ("metadata", "generateName"): "the StatefulSet names its pods",
    ("metadata", "namespace"): "pods are in the cluster's namespace",
    ("spec", "hostname"): "the StatefulSet sets it",
    ("spec", "subdomain"): "the StatefulSet sets it",
    ("spec", "activeDeadlineSeconds"): "a StatefulSet's pods cannot have one",
    ("spec", "ephemeralContainers"): "only kubectl debug can add them",
}
_READ_BY_THE_IMAGES_SCRIPTS = {
    "heapSize": "MAX_HEAP_SIZE",
    "config.jvmOptions": "HEAP_NEWSIZE MAX_DIRECT_MEMORY_SIZE JVM_OPTS JVM_EXTRA_OPTS JAVA_OPTS",
    "reaper.enabled, which opens JMX": "LOCAL_JMX JMX_PORT",
    "clusterName": "CASSANDRA_CLUSTER_NAME",
    "datacenters and racks": "CASSANDRA_DC CASSANDRA_RACK CASSANDRA_ENDPOINT_SNITCH",
    "config.cassandraYaml": "CASSANDRA_CONF",
    "": """CASSANDRA_SEEDS CASSANDRA_NUM_TOKENS CASSANDRA_LISTEN_ADDRESS CASSANDRA_RPC_ADDRESS
        CASSANDRA_BROADCAST_ADDRESS CASSANDRA_BROADCAST_RPC_ADDRESS CASSANDRA_START_RPC
        CASSANDRA_LOG_DIR CLASSPATH EXTRA_CLASSPATH""",
}
_IGNORED_VARIABLES = {
    name: f"use {instead}" if instead else "remove it"
    for instead, names in _READ_BY_THE_IMAGES_SCRIPTS.items()
    for name in names.split()
}


def overlay_faults(overlay: Obj) -> Iterator[Fault]:
    """Unknown fields and wrong types, in the overlay of any pod. Paths hold indices."""
    return _typed(overlay, _TEMPLATE, ())


def member_faults(template: Obj) -> Iterator[Fault]:
    """In a member's rendered template, without nulls, whose overlays have no faults."""
    spec = template.get("spec", {})
    yield from _missing(template, _TEMPLATE, ())
    for (section, field), why in _NOT_IN_A_MEMBER.items():
        if template.get(section, {}).get(field):
            yield Fault((section, field), f"remove it: {why}")
    yield from _volumes(spec.get("volumes", []))
    volumes = {node.DATA_VOLUME, *(each.get("name") for each in spec.get("volumes", []))}
    later = {each["name"] for each in spec.get("containers", [])}
    for group in ("initContainers", "containers"):
        for container in spec.get(group, []):
            found = list(_container(container, volumes))
            if group == "initContainers" and container["name"] in later:
                found = [Fault((), "a container has this name already; choose another")]
            yield from (each.under("spec", group, container["name"]) for each in found)


def overridden(overlays: tuple[Obj, ...], labels: Mapping[str, str]) -> Iterator[Fault]:
    """The labels and annotations that Ringkeeper writes over a member's overlays."""
    for field, ours in (("labels", labels), ("annotations", dict.fromkeys(_OUR_ANNOTATIONS))):
        for overlay in overlays:
            asked = (overlay.get("metadata") or {}).get(field)
            for key, value in asked.items() if isinstance(asked, Mapping) else ():
                if value != ours.get(key, value):
                    yield Fault(("metadata", field, key), "is set by Ringkeeper; remove it")


def _typed(value: Any, kind: str, path: Path) -> Iterator[Fault]:
    container, _, inner = kind.partition(" of ")
    if value is None and not isinstance(path[-1], int):
        return  # it removes the field
    if kind in _SCALARS:
        yield from _scalar(value, kind, path)
    elif container == "list":
        if isinstance(value, list):
            yield from _items(value, inner, path)
        else:
            yield Fault(path, f"takes a list, not {shown(value)}")
    elif not isinstance(value, Mapping):
        yield Fault(path, f"takes a map, not {shown(value)}")
    elif container == "map":
        for key, child in value.items():
            yield from _typed(child, inner, (*path, key))
    else:
        yield from _fields(value, kind, path)


def _scalar(value: Any, kind: str, path: Path) -> Iterator[Fault]:
    types, wanted = _SCALARS[kind]
    if set(path[-2:]) & set(_QUANTITIES):
        if isinstance(value, Mapping | list) or not re.fullmatch(PATTERN, str(value)):
            yield Fault(path, f"takes a quantity such as 500m, 2 or 4Gi, not {shown(value)}")
    elif type(value) not in types:
        needs_quotes = kind == "string" and isinstance(value, int | float)
        advice = "; put it in quotes" if needs_quotes else f", not {shown(value)}"
        yield Fault(path, f"takes {wanted}{advice}")
    elif path[-2] in ("labels", "nodeSelector", "matchLabels"):
        yield from (each.under(*path[:-1]) for each in label_faults({str(path[-1]): value}))


def _items(items: list[Any], kind: str, path: Path) -> Iterator[Fault]:
    key, seen = _MERGE_KEYS.get(kind), set()
    for index, item in enumerate(items):
        yield from _typed(item, kind, (*path, index))
        if not key or not isinstance(item, Mapping):
            continue
        name = item.get(key)
        if name is None:
            yield Fault((*path, index), f"give it a {key}")
        elif str(name) in seen:
            yield Fault((*path, index, key), f"an earlier item has this {key}; keep one")
        elif kind in ("V1Container", "V1Volume") and not _DNS_LABEL.fullmatch(str(name)):
            yield Fault((*path, index, key), "takes lower-case letters and digits, with - between")
        seen.add(str(name))


def _fields(value: Obj, kind: str, path: Path) -> Iterator[Fault]:
    fields = schemas.pod_classes()[kind]["fields"]
    for field, child in value.items():
        choices = _CHOICES.get((kind, field), "").split()
        if field not in fields:
            close = difflib.get_close_matches(field[:80], fields, n=1)
            advice = f"did you mean {close[0]}?" if close else "remove it"
            yield Fault((*path, field), f"Kubernetes has no such field here; {advice}")
        elif choices and child and child not in choices:
            yield Fault((*path, field), f"takes one of {', '.join(choices)}, not {shown(child)}")
        elif fields[field] != "object" or not isinstance(child, Mapping):
            yield from _typed(child, fields[field], (*path, field))


def _missing(value: Any, kind: str, path: Path) -> Iterator[Fault]:
    container, _, inner = kind.partition(" of ")
    if container == "list":
        for index, item in enumerate(value):
            step = item[_MERGE_KEYS[inner]] if inner in _MERGE_KEYS else index
            yield from _missing(item, inner, (*path, step))
    elif model := schemas.pod_classes().get(kind):
        for field in model["required"]:
            if field not in value:
                yield Fault((*path, field), "this field is required")
        for field, child in value.items():
            yield from _missing(child, model["fields"][field], (*path, field))


def _volumes(volumes: list[Obj]) -> Iterator[Fault]:
    for volume in volumes:
        path, sources = ("spec", "volumes", volume["name"]), sorted(volume.keys() - {"name"})
        if volume["name"] == node.DATA_VOLUME:
            yield Fault(path, "the member's claim takes this name; use storage, or another name")
        elif len(sources) > 1:
            yield Fault(path, f"would have both {' and '.join(sources)}; give yours another name")


def _container(container: Obj, volumes: set[str]) -> Iterator[Fault]:
    if not container.get("image"):
        yield Fault((), "Ringkeeper's pod has no such container; give it an image, or remove it")
        return
    for mount in container.get("volumeMounts", []):
        if mount.get("name") not in {*volumes, None}:
            path = ("volumeMounts", mount["mountPath"], "name")
            yield Fault(path, f"no volume is named {shown(mount['name'])}; add it to spec.volumes")
    for variable in container.get("env", []):
        if variable.get("value") and "valueFrom" in variable:
            yield Fault(("env", variable["name"]), "would have both value and valueFrom; remove it")
    resources = container.get("resources", {})
    for resource, limit in resources.get("limits", {}).items():
        if amount(request := resources.get("requests", {}).get(resource, 0)) > amount(limit):
            yield Fault(("resources",), f"the {resource} request {request} is above its limit")
    ports = Counter(port["name"] for port in container.get("ports", []) if port.get("name"))
    for name in (name for name, count in ports.items() if count > 1):
        yield Fault(("ports",), f"two would be named {name}; Ringkeeper's ports cannot be moved")
    if container["name"] == node.CONTAINER:
        yield from _ignored_by_the_gate(container)


def _ignored_by_the_gate(container: Obj) -> Iterator[Fault]:
    if container.get("command") != ["bash", node.START_SCRIPT]:
        return
    if container.get("args"):
        yield Fault(("args",), "would be ignored; use config.jvmOptions")
    for variable in container.get("env", []):
        if advice := _IGNORED_VARIABLES.get(variable["name"]):
            message = f"would be ignored, since the image's scripts do not run; {advice}"
            yield Fault(("env", variable["name"]), message)
