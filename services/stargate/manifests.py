"""Stargate's objects. A pod is one coordinator and its APIs, which reach it over loopback."""

from collections.abc import Iterator
from dataclasses import dataclass

from services.stargate.encryption import Encryption
from shared.api import java_options, labels, names, node
from shared.api.fields import Resources
from shared.api.k8ssandra import Rack
from shared.api.objects import Obj
from shared.api.quantity import MIB, amount
from shared.api.record import RingRecord
from shared.workloads import build, containers
from shared.workloads.build import Child
from shared.workloads.containers import http_probe
from shared.workloads.view import View

# Only the 2.1 line has a backend for Cassandra 4.1, and it has had no final release.
DEFAULTS = {
    "repository": "stargateio",
    "release-4.0": "v2.0.51",
    "release-4.1": "v2.1.0-BETA-39",
    "heap-size": "1Gi",
    "cpu": "250m",
    "api-cpu": "100m",
    "api-memory": "768Mi",
}

COORDINATOR = "coordinator"
AUTH_PORT, HEALTH_PORT, GRPC_PORT, BRIDGE_PORT = 8081, 8084, 8090, 8091
_COORDINATOR_USER, _API_USER = 999, 185


@dataclass(frozen=True)
class Api:
    name: str  # of its field in the spec, its container and its port
    image: str
    port: int
    paths: tuple[str, ...]


APIS = (
    Api("rest", "restapi", 8082, ("/v2",)),
    Api("documents", "docsapi", 8180, ("/v2/namespaces", "/v2/schemas/namespaces")),
    Api(
        "graphql",
        "graphqlapi",
        8080,
        ("/graphql", "/graphql-schema", "/graphql-admin", "/graphql-files", "/playground"),
    ),
)
HEALTH = {
    COORDINATOR: (HEALTH_PORT, "/checker/readiness"),
    **{api.name: (api.port, "/stargate/health/ready") for api in APIS},
}

_JAVA_OPTIONS = (
    "-XX:+ExitOnOutOfMemoryError",
    "-Dstargate.bundle.cache.dir=/tmp/bundles",  # its default is the read-only working directory
    # A revoked token is honoured for this long; the default is a minute.
    "-Dstargate.auth_tablebased.token_cache_ttl_seconds=5",
    # Stargate always opens JMX to the network. Asking for a login that nobody has closes it.
    "-Dcom.sun.management.jmxremote.authenticate=true",
    "-Dcom.sun.management.jmxremote.password.file=/dev/null",
)


def line_of(version: str) -> str:
    return version.rpartition(".")[0]


def heap_size(view: View) -> str:
    return view.spec.stargate.asked_heap or view.pinned["heap-size"]


def open_ports(template: Obj) -> Iterator[str]:
    """What the user's overlay would open without a login."""
    for container in HEALTH:
        yield from java_options.dangers_in(template, container, ours=_JAVA_OPTIONS)
    own = dict(java_options.variables_of(template, COORDINATOR)).get("JAVA_OPTS")
    closing = [each for each in _JAVA_OPTIONS if "jmxremote" in each]
    if own is not None and not set(closing) <= set(own.split()):
        yield "JAVA_OPTS would replace the options that close JMX; use JAVA_TOOL_OPTIONS"


def service_name(record: RingRecord, datacenter: str) -> str:
    return _beside(record, record.datacenters[datacenter].service)


def deployment_name(record: RingRecord, datacenter: str, rack: str) -> str:
    return _beside(record, record.datacenters[datacenter].racks[rack])


def deployment(
    view: View, datacenter: str, rack: Rack, replicas: int, encryption: Encryption
) -> Child:
    record, spec = view.record, view.spec.stargate
    assert record is not None
    line, heap_mib = line_of(record.version), int(amount(heap_size(view))) // MIB
    env = {
        "CLUSTER_NAME": record.cluster_name,
        "CLUSTER_VERSION": line,  # read by 2.0
        "PERSISTENCE_MODULE": f"persistence-cassandra-{line}",  # read by 2.1
        "SEED": view.host(names.gossip_name(view.cluster)),
        "SEED_PORT": str(node.GOSSIP_PORT),
        "DATACENTER_NAME": datacenter,
        "RACK_NAME": rack.name,
        **({"ENABLE_AUTH": "true"} if record.auth else {}),  # any value turns it on
        "DISABLE_BUNDLES_WATCH": "true",
        # The start script passes this to `eval`, so it holds no text of the user's.
        "JAVA_OPTS": " ".join(
            (f"-Xms{heap_mib}M", f"-Xmx{heap_mib}M", *_JAVA_OPTIONS, *encryption.java_options)
        ),
    }
    settings = {
        "clusterName": record.cluster_name,
        "line": line,
        "auth": record.auth,
        "heapMib": heap_mib,
        "nodeSelector": rack.node_selector,
        **encryption.settings,
        "restores": record.restores,  # it would hold the schema of before
    }
    apis = enabled_apis(view)
    scratch = ("tmp", "log", *(f"tmp-{api.name}" for api in apis))
    spread = {
        "maxSkew": 1,
        "topologyKey": "kubernetes.io/hostname",
        "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": {"matchLabels": labels.component_selector(view.cluster, view.component)},
    }
    return build.deployment(
        view,
        deployment_name(record, datacenter, rack.name),
        [_coordinator(view, line, env, encryption), *(_api(view, line, api) for api in apis)],
        user=_COORDINATOR_USER,
        settings=settings,
        volumes=[
            *map(containers.scratch_volume, scratch),
            *(volume for _, volume in encryption.mounts),
        ],
        replicas=replicas,
        pod_spec={
            "nodeSelector": rack.node_selector or None,
            "topologySpreadConstraints": [spread],
        },
        pod_labels={labels.DATACENTER: datacenter, labels.RACK: rack.name},
        pod_template=spec.pod_template,
        past_mesh=(node.GOSSIP_PORT,),
    )


def service(view: View, datacenter: str) -> Child:
    assert view.record is not None
    ports = {"cql": node.CQL_PORT, "auth": AUTH_PORT, "grpc": GRPC_PORT}
    ports |= {api.name: api.port for api in enabled_apis(view)}
    name = service_name(view.record, datacenter)
    return build.service(view, name, ports, {labels.DATACENTER: datacenter})


def ingress(view: View, datacenter: str) -> tuple[Child, ...]:
    """To one datacenter, since a client must read at LOCAL_QUORUM where it wrote."""
    assert view.record is not None
    name = service_name(view.record, datacenter)
    routes = {path: (name, api.port) for api in enabled_apis(view) for path in api.paths}
    return build.ingress(view, view.spec.stargate.ingress, {"/v1/auth": (name, AUTH_PORT)} | routes)


def enabled_apis(view: View) -> list[Api]:
    return [api for api in APIS if getattr(view.spec.stargate, api.name).enabled]


def _coordinator(view: View, line: str, env: dict[str, str], encryption: Encryption) -> Obj:
    spec = view.spec.stargate
    memory = f"{2 * int(amount(heap_size(view))) // MIB}Mi"
    alive = HEALTH_PORT, "/checker/liveness"
    # An argument would make the start script ignore every variable.
    return containers.container(
        COORDINATOR,
        spec.image or _image(view, f"coordinator-{line.replace('.', '_')}", line),
        env={**env, "LISTEN": containers.POD_IP},
        ports={
            "gossip": node.GOSSIP_PORT,
            "cql": node.CQL_PORT,
            "auth": AUTH_PORT,
            "metrics": HEALTH_PORT,
            "grpc": GRPC_PORT,
        },
        mounts={
            "/tmp": "tmp",
            "/stargate/log": "log",
            **{path: volume["name"] for path, volume in encryption.mounts},
        },
        resources=spec.resources
        or Resources(requests={"cpu": view.pinned["cpu"], "memory": memory}),
        ready=HEALTH[COORDINATOR],
        # It waits up to three minutes for the schema. Later, liveness fails when its schema has
        # parted from the ring's for good, which only a restart cures.
        more={
            "startupProbe": http_probe(*alive, period=3, failures=200),
            "livenessProbe": http_probe(*alive, period=10, failures=12),
        },
    )


def _api(view: View, line: str, api: Api) -> Obj:
    spec, memory = getattr(view.spec.stargate, api.name), {"memory": view.pinned["api-memory"]}
    user = {"runAsUser": _API_USER, "runAsGroup": _API_USER}
    return containers.container(
        api.name,
        spec.image or _image(view, api.image, line),
        env={
            "QUARKUS_GRPC_CLIENTS_BRIDGE_HOST": "127.0.0.1",
            "QUARKUS_GRPC_CLIENTS_BRIDGE_PORT": str(BRIDGE_PORT),
            "JAVA_MAX_MEM_RATIO": "50",
        },
        ports={api.name: api.port},
        mounts={"/tmp": f"tmp-{api.name}"},
        resources=spec.resources
        or Resources(requests={"cpu": view.pinned["api-cpu"], **memory}, limits=memory),
        ready=HEALTH[api.name],
        more={"securityContext": {**containers.HARDENED, **user}},
    )


def _image(view: View, name: str, line: str) -> str:
    return f"{view.pinned['repository']}/{name}:{view.pinned[f'release-{line}']}"


def _beside(record: RingRecord, ring_child: str) -> str:
    """The ring's names are unique and never change, so these are and do not."""
    taken = {each.service for each in record.datacenters.values()}
    return names.child_name(ring_child, "stargate", taken=taken)
