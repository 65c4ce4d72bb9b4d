"""The ring of Bitnami's chart, read from its StatefulSet. Pure."""

from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any

import yaml

from services.cassandra.config import jvm, yaml_keys
from services.cli.adoption.old_ring import OldRing, Refused, cassandra_container
from services.cli.adoption.plan import Login
from services.cli.conversion.fields import filled
from services.cli.conversion.sizes import as_size
from shared.api.kinds import STATEFUL_SET
from shared.api.node import CONTAINER
from shared.api.objects import Obj, controller_of, name_of
from shared.api.phrases import each_of, listed
from shared.api.reserved import DEFAULT_ROLE

_SETTING = "CASSANDRA_CFG_YAML_"
_PLACEMENT = ("nodeSelector", "tolerations", "topologySpreadConstraints", "priorityClassName")
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def old_ring(stateful_set: Obj) -> OldRing:
    name, pod = name_of(stateful_set), stateful_set["spec"]["template"]["spec"]
    if owner := controller_of(stateful_set):
        reference = f"{owner['kind'].lower()}/{owner['name']}"
        raise Refused([f"StatefulSet {name} belongs to {reference}. Name that in its place."])
    container = cassandra_container(pod)
    variables = {each["name"]: each for each in container.get("env", ())}
    if "BITNAMI_DEBUG" not in variables:
        raise Refused([f"StatefulSet {name} does not come from Bitnami's Cassandra chart."])
    values = {name: each["value"] for name, each in variables.items() if "value" in each}
    affinity, heap = pod.get("affinity") or {}, jvm.size(values.get("MAX_HEAP_SIZE", ""))
    placement = {field: pod.get(field) for field in (*_PLACEMENT, "imagePullSecrets")}
    placement["affinity"] = filled({"nodeAffinity": affinity.get("nodeAffinity")})
    options = filled({"additionalOptions": values.get("JVM_EXTRA_OPTS", "").split()})
    cassandra = {
        "heapSize": as_size(heap) if heap else None,
        "resources": container.get("resources"),
        "tls": {"enabled": True} if values.get("CASSANDRA_CLIENT_ENCRYPTION") == "true" else None,
        "antiAffinity": "Required" if _REQUIRED in affinity.get("podAntiAffinity", {}) else None,
        "config": filled({"cassandraYaml": _settings(values), "jvmOptions": options}),
        "podTemplate": filled({"spec": filled(placement)}),
    }
    selector = stateful_set["spec"]["selector"].get("matchLabels") or {}
    return OldRing(
        kind=STATEFUL_SET,
        sources=[stateful_set],
        datacenters=(),
        stateful_sets=[stateful_set],
        # Its Services select by this label, which our pods have with the K8ssandra's name.
        name=selector.get("app.kubernetes.io/instance", name),
        cassandra=filled(cassandra),
        pod_labels=selector,
        carried_labels={name: selector},
        login=_login(pod, variables),
        notes=list(_notes(pod, variables)),
    )


def _settings(values: Mapping[str, str]) -> dict[str, Any]:
    settings = {}
    for name, text in values.items():
        key = name.removeprefix(_SETTING).lower()
        if name.startswith(_SETTING) and key not in yaml_keys.MANAGED:
            try:
                settings[key] = yaml.safe_load(text)
            except yaml.YAMLError:
                raise Refused([f"Variable {name} is no value for cassandra.yaml."]) from None
    return settings


def _login(pod: Obj, variables: Mapping[str, Obj]) -> Login | None:
    username = variables.get("CASSANDRA_USER", {}).get("value") or DEFAULT_ROLE
    given = variables.get("CASSANDRA_PASSWORD", {}).get("valueFrom", {}).get("secretKeyRef")
    if given:
        return Login(secret=given["name"], username=username, key=given["key"])
    file = PurePosixPath(variables.get("CASSANDRA_PASSWORD_FILE", {}).get("value", ""))
    mounts = cassandra_container(pod).get("volumeMounts", ())
    mounted = {each["name"] for each in mounts if PurePosixPath(each["mountPath"]) == file.parent}
    for volume in (each for each in pod.get("volumes", ()) if each["name"] in mounted):
        for source in volume.get("projected", {}).get("sources", ()):
            if "secret" in source:  # the passwords of the key stores come after it
                return Login(secret=source["secret"]["name"], username=username, key=file.name)
    return None


def _notes(pod: Obj, variables: Mapping[str, Obj]) -> Iterator[str]:
    container = cassandra_container(pod)
    if others := [each["name"] for each in pod["containers"] if each["name"] != CONTAINER]:
        yield f"{each_of(others, 'Container')} is not carried. See podTemplate, and prometheus."
    mounts = {each["name"] for each in container.get("volumeMounts", ())}
    unread = [
        name
        for name, each in variables.items()
        if name.startswith("CASSANDRA_CFG_") and not (name.startswith(_SETTING) and "value" in each)
    ]
    unread += ["existingConfiguration"] * ("configurations" in mounts)
    unread += ["envFrom"] * bool(container.get("envFrom"))
    if unread:
        yield f"The settings in {listed(unread)} are not carried. Give those you need in --patch."
    yield (
        "Run no `helm upgrade` or `helm uninstall` until Helm has let go of this chart, as the "
        "manual shows: one brings the old pods back, and the other deletes the clients' Service."
    )
