"""Reaper's children: one pod, which keeps its state in the ring and reaches members by JMX."""

import json
from collections.abc import Iterator

from services.reaper import facts
from services.reaper.planning import admin_port, credentials, encryption
from shared.api import java_options, kinds, labels, node
from shared.api.data import Grant
from shared.api.fields import Resources
from shared.api.objects import Obj
from shared.api.quantity import MIB, amount
from shared.api.reaper import DEFAULT_IMAGE
from shared.workloads import build, containers, kept_pods
from shared.workloads.build import Child
from shared.workloads.intent import intent_of
from shared.workloads.view import View

DEFAULTS = {"image": DEFAULT_IMAGE, "heapSize": "512Mi", "cpu": "100m", "overhead": "512Mi"}
CONTAINER = "reaper"

_USER = 1001
_PORTS = {"http": facts.API_PORT, "metrics": facts.ADMIN_PORT}
_SCRATCH = {
    "/etc/cassandra-reaper/config": "config",
    "/var/tmp/cassandra-reaper": "work",
    "/tmp": "tmp",
}
_LOGIN = "REAPER_AUTH_ENABLED"
_FIXED = {
    "REAPER_STORAGE_TYPE": "cassandra",
    "REAPER_CASS_KEYSPACE": facts.KEYSPACE,
    # With the image's defaults, creating the tables fails on a busy ring.
    "REAPER_CASS_SCHEMA_AGREEMENT_INTERVAL": "200",
    "REAPER_CASS_SCHEMA_AGREEMENT_TIMEOUT": "60000",
    _LOGIN: "true",
    "REAPER_ENABLE_CROSS_ORIGIN": "false",
    "REAPER_DATACENTER_AVAILABILITY": "ALL",
    "REAPER_ENABLE_DYNAMIC_SEED_LIST": "false",  # it would store addresses, which change
    "REAPER_REPAIR_MANAGER_SCHEDULING_INTERVAL_SECONDS": "10",
    "REAPER_SCHEDULE_RETRY_ON_ERROR": "true",
}
# Other sites keep their JMX ports closed. A repair that begins here covers their replicas too.
_IN_A_SITE = {"REAPER_DATACENTER_AVAILABILITY": "LOCAL"}


def data(view: View) -> tuple[Child, ...]:
    keyspace = build.keyspace(view, view.name(), facts.KEYSPACE)
    if not (view.record and view.record.auth):
        return (keyspace,)
    # The creator of a table may alter it, as Reaper's migrations do; a restored one has none.
    grant = Grant(permissions=("ALTER", "CREATE", "MODIFY", "SELECT"), keyspace=facts.KEYSPACE)
    return keyspace, build.role(view, view.name(), view.name(), [grant])


def seed_name(view: View) -> str:
    """Reaper cannot change a cluster's seed, so it is a Service that outlasts any datacenter."""
    return view.service_name(view.name("jmx"))


def network(view: View, kept: Obj | None = None) -> tuple[Child, ...]:
    """`kept` is a pod that runs on without the admin port's proxy."""
    api = build.service(view, view.name(), {"http": facts.API_PORT})
    to_members = {labels.COMPONENT: "cassandra"}
    return (
        build.service(view, seed_name(view), {"jmx": node.JMX_PORT}, to_members),
        kept_pods.with_note(api, kept) if kept else api,
        *build.ingress(view, view.spec.reaper.ingress, {"/": (view.name(), facts.API_PORT)}),
    )


def open_ports(template: Obj) -> Iterator[str]:
    """What the user's overlay would open without a login."""
    yield from java_options.dangers_in(template, CONTAINER)
    variables = dict(java_options.variables_of(template, CONTAINER))
    yield from admin_port.dangers_in(variables)
    if variables.get(_LOGIN, "true") != "true":
        yield f"{_LOGIN} would open Reaper's API to anyone; remove it"


def members(view: View) -> dict[str, Obj | None]:
    """The pod of each member in a datacenter that serves."""
    racks = {rack for each in view.serving.values() for rack in each.racks.values()}
    known = view.record.local_members if view.record else {}
    return {pod: view.get(kinds.POD, pod) for pod in known if pod.rpartition("-")[0] in racks}


def deployment(snapshot: facts.Snapshot, environment: Child, has_proxy: bool = True) -> Child:
    view = snapshot.view
    assert view.record is not None
    spec, datacenter = view.spec.reaper, _home(view)
    heap_mib = int(amount(spec.heap_size or view.pinned["heapSize"])) // MIB
    memory = f"{heap_mib + int(amount(view.pinned['overhead'])) // MIB}Mi"
    contact = {"host": view.serving[datacenter].service, "port": node.CQL_PORT}
    volumes = [containers.scratch_volume(name) for name in _SCRATCH.values()]
    mounts = dict(_SCRATCH)
    if view.tls_revision:
        mounts[encryption.TLS_DIR] = "tls"
        volumes.append(encryption.volume(snapshot))
    env = {
        **_FIXED,
        **(_IN_A_SITE if view.record.site else {}),
        **(admin_port.ENV if has_proxy else {}),
        "REAPER_HEAP_SIZE": f"{heap_mib}M",
        "REAPER_CASS_CONTACT_POINTS": json.dumps([contact]),
        "REAPER_CASS_LOCAL_DC": json.dumps(datacenter),  # or YAML reads 1.10 as a number
        "REAPER_CASS_AUTH_ENABLED": json.dumps(view.record.auth),
        "REAPER_CASS_NATIVE_PROTOCOL_SSL_ENCRYPTION_ENABLED": json.dumps(bool(view.tls_revision)),
    }
    ping = facts.API_PORT, "/ping"
    main = containers.container(
        CONTAINER,
        spec.image or view.pinned["image"],
        env=env,
        ports=_PORTS,
        mounts=mounts,
        resources=spec.resources
        or Resources(requests={"cpu": view.pinned["cpu"], "memory": memory}),
        ready=ping,
        more={
            "envFrom": [{"secretRef": {"name": environment.name}}],
            "startupProbe": containers.http_probe(*ping, period=3, failures=300),
            # Once every member has a new address, only a restart lets its driver find them.
            "livenessProbe": containers.http_probe(*ping, period=10, failures=12),
        },
    )
    settings = {
        "datacenter": datacenter,
        "heapMib": heap_mib,
        "credentials": credentials.revision_of(environment),
        "tls": view.tls_revision,
        **encryption.features(view),
        **({"site": True} if view.record.site else {}),
        admin_port.SETTING: has_proxy,
        "restores": view.record.restores,  # one may take Reaper's tables back, or away
    }
    return build.deployment(
        view,
        view.name(),
        [main],
        user=_USER,
        settings=settings,
        volumes=volumes,
        recreate=True,  # two would race each other through a schema migration
        pod_spec=admin_port.pod_spec(view, snapshot.helper_image) if has_proxy else None,
        pod_template=spec.pod_template,
    )


def _home(view: View) -> str:
    """The datacenter that holds Reaper's connections. It moves only when it must."""
    current = view.get(kinds.DEPLOYMENT, view.name())
    recorded = (current and intent_of(current["spec"]["template"])) or {}
    present = recorded.get("settings", {}).get("datacenter")
    return str(present) if present in view.serving else next(iter(view.serving))
