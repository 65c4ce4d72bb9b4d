"""The text of each file that the init container writes. Pure."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from services.cassandra.clients.beans import (
    SIDECAR_ATTRIBUTES,
    SIDECAR_OPERATIONS,
    Attribute,
    Operation,
)
from services.cassandra.config import encryption, jmx, jvm, yaml_keys
from services.cassandra.config.live_settings import SETTINGS
from shared.api import java_options, node, tls
from shared.api.node import NodeSettings
from shared.api.tls import TlsStage
from shared.cql.credentials import Credentials

# Where the cassandra.yaml that Apache ships differs from the defaults in Cassandra's code.
_SHIPPED = {
    "cas_contention_timeout": "1s",
    "commitlog_sync": "periodic",
    "commitlog_sync_period": "10s",
    "disk_failure_policy": "stop",
    "inter_dc_tcp_nodelay": False,
    "internode_compression": "dc",
}
_AUDIT_LOG_BYTES = 2**30  # they share the data volume, and Cassandra's default is 16 GiB
# The beans of each table that jmx-exporter.yaml has a rule for.
_TABLE_METRICS = (
    *("ReadLatency", "WriteLatency", "LiveDiskSpaceUsed", "LiveSSTableCount", "MaxPartitionSize"),
    *("PendingCompactions", "SSTablesPerReadHistogram", "TombstoneScannedHistogram"),
)


@dataclass(frozen=True)
class Layout:
    """Where things are in the pod, and how long its gate waits for names."""

    runtime: Path = Path(node.RUNTIME_DIR)
    data: Path = Path(node.DATA_DIR)
    commit_log: Path = Path(node.COMMIT_LOG_DIR)
    gate: Path = Path(node.GATE_DIR)
    seeds: Path = Path(node.SEEDS_DIR)
    management: Path = Path(node.MANAGEMENT_DIR)
    jmx: Path = Path(node.JMX_DIR)
    tls: Path = Path(node.TLS_DIR)
    agents: Path = Path("/opt/ringkeeper/agents")
    cql_port: int = node.CQL_PORT
    some_seeds_seconds: int = 5
    no_seeds_seconds: int = 30
    metrics_seconds: float = 5


def cassandra_yaml(settings: NodeSettings, layout: Layout, store_password: str = "") -> str:
    """All but the addresses, seeds and tokens, which the gate appends at each start."""
    user = yaml_keys.canonical(settings.cassandra_yaml)
    config: dict[str, Any] = _SHIPPED | {
        key: value for key, value in user.items() if key.partition(".")[0] not in yaml_keys.MANAGED
    }
    if config["commitlog_sync"] != "periodic" and "commitlog_sync_period" not in user:
        del config["commitlog_sync_period"]  # Cassandra refuses it beside any other mode
    if isinstance(audit := config.get("audit_logging_options"), dict):
        config["audit_logging_options"] = {"max_log_size": _AUDIT_LOG_BYTES, **audit}
    commit_log_volume = layout.commit_log if settings.commit_log else layout.data
    config = yaml_keys.for_version(config, settings.version) | {
        "cluster_name": settings.cluster_name,
        "num_tokens": settings.num_tokens,
        "partitioner": "org.apache.cassandra.dht.Murmur3Partitioner",
        "endpoint_snitch": "GossipingPropertyFileSnitch",
        "authenticator": "PasswordAuthenticator" if settings.auth else "AllowAllAuthenticator",
        "authorizer": "CassandraAuthorizer" if settings.auth else "AllowAllAuthorizer",
        "role_manager": "CassandraRoleManager",
        "rpc_address": "0.0.0.0",  # a port-forward arrives on loopback
        "native_transport_port": layout.cql_port,
        "storage_port": node.GOSSIP_PORT,
        "data_file_directories": [str(layout.data / "data")],
        "commitlog_directory": str(commit_log_volume / "commitlog"),
        "hints_directory": str(layout.data / "hints"),
        "saved_caches_directory": str(layout.data / "saved_caches"),
        "cdc_raw_directory": str(layout.data / "cdc_raw"),
    }
    ours = encryption.sections(
        settings.tls,
        settings.gossip_stage,
        certificates=settings.client_certificates,
        folder=layout.tls,
        password=store_password,
    )
    return yaml.safe_dump(encryption.merged(config, ours), default_flow_style=False, width=2**30)


def jmx_passwords(credentials: Credentials) -> str:
    """Since Java 10 this is no properties file: it is split at spaces, and has no escapes."""
    return f"{credentials.username} {credentials.password}\n"


def jmx_access(credentials: Credentials) -> str:
    """Without `create`, which would let a caller load code."""
    return _properties({_key(credentials.username): "readwrite"})


def rack_properties(settings: NodeSettings) -> str:
    return _properties({"dc": settings.datacenter, "rack": settings.rack})


def dns_properties() -> str:
    """A seed's address changes with its pod, and a name may be asked for just before it exists."""
    return _properties({"networkaddress.cache.ttl": 1, "networkaddress.cache.negative.ttl": 0})


def jolokia_properties(credentials: Credentials, layout: Layout, stage: TlsStage) -> str:
    """The agent's own reloading stays off: it would close the port, and cut calls that run."""
    https = {
        "protocol": "https",
        "keystore": layout.runtime / "conf" / jmx.KEYSTORE,
        "keyStoreType": "PKCS12",
        "keystorePassword": jmx.KEYSTORE_PASSWORD,
    }
    return _properties(
        {
            **(https if stage is not TlsStage.OFF else {}),
            "host": "0.0.0.0",
            "port": node.MANAGEMENT_PORT,
            "user": credentials.username,
            "password": credentials.password,
            "policyLocation": (layout.runtime / "conf/jolokia-access.xml").as_uri(),
            "executor": "cached",  # by default, one long call would block every read
            "agentId": "ringkeeper",
            "discoveryEnabled": "false",
            "includeStackTrace": "false",
        }
    )


def jolokia_policy() -> str:
    """An empty list of commands denies everything that is not allowed by name."""
    read = [*(each.value for each in Attribute), *SIDECAR_ATTRIBUTES]
    read += [(s.bean, s.read_from) for s in SETTINGS if s.operation or s.getter]
    called = [*(each.value for each in Operation), *SIDECAR_OPERATIONS]
    called += [(each.bean, each.operation) for each in SETTINGS if each.operation]
    allowed = [
        *((bean, f'<attribute mode="read">{name}</attribute>') for bean, name in read),
        *((s.bean, f"<attribute>{s.attribute}</attribute>") for s in SETTINGS if not s.operation),
        *((bean, f"<operation>{name}</operation>") for bean, name in dict.fromkeys(called)),
    ]
    lines = ["<restrict>", "  <http><method>post</method></http>", "  <commands/>", "  <allow>"]
    for bean in sorted({bean for bean, _ in allowed}):
        entries = [f"      {entry}" for owner, entry in allowed if owner == bean]
        lines += ["    <mbean>", f"      <name>{bean}</name>", *entries, "    </mbean>"]
    return "\n".join([*lines, "  </allow>", "</restrict>", ""])


def gate_settings(settings: NodeSettings, layout: Layout, *, cores: int) -> str:
    """The variables that start.sh and the scripts beside it read."""
    conf, agents, logs = layout.runtime / "conf", layout.runtime / "agents", layout.data / "logs"
    ours = [
        "-Dcassandra-foreground=yes",
        f"-Dcassandra.storagedir={layout.data}",
        f"-Dcassandra.logdir={logs}",
        *jmx.options(settings, conf),
        f"-Djava.security.properties={conf}/dns.properties",
        f"-Dlogback.configurationFile={conf}/logback.xml",
        f"-Dringkeeper.errors={layout.runtime}/errors",
        "-Dsun.net.httpserver.nodelay=true",  # or each answer of the agents waits 40 ms
        f"-XX:ErrorFile={logs}/crash.log",
        f"-XX:HeapDumpPath={logs}/heap.hprof",  # one name, so that dumps cannot fill the volume
        f"-Xlog:gc=info,safepoint=info:file={logs}/gc.log:time,uptime:filecount=3,filesize=10m",
        f"-javaagent:{agents}/jolokia.jar=config={conf}/jolokia.properties",
        f"-javaagent:{agents}/jmx-exporter.jar={node.METRICS_PORT}:{conf}/jmx-exporter.yaml",
    ]
    if settings.coordinators:
        # Cassandra takes a gossip member without tokens for one that is moving.
        ours.append("-Dcassandra.allow_alter_rf_during_range_movement=true")
    options = jvm.options(
        settings.version,
        heap_mib=settings.heap_mib,
        cores=cores,
        ours=ours,
        # A rack on its way out keeps its options, whatever JMX has become since they were checked.
        user=[each for each in settings.jvm_options if not java_options.danger(each)],
    )
    variables = {
        "DATA": layout.data,
        "RELEASE_LINE": yaml_keys.release_line(settings.version),
        "PERMIT_FILE": layout.gate / "permit",
        "LIVE_FILE": layout.gate / "settings",
        "SEEDS_FILE": layout.seeds / node.SEEDS_KEY,
        "CLOSED_FILE": layout.seeds / node.CLOSED_KEY,
        "REFUSED_FILE": layout.seeds / node.REFUSED_KEY,
        "FENCED_FILE": layout.seeds / node.FENCED_KEY,
        "TABLES_FILE": layout.seeds / node.TABLE_METRICS_KEY,
        "TABLE_METRICS": " ".join(_TABLE_METRICS),
        "METRICS_SECONDS": layout.metrics_seconds,
        "COMMIT_LOG": layout.commit_log if settings.commit_log else "",
        "ARCHIVES": "yes" if settings.archives else "",
        "LOG_LEVELS": " ".join(f"{name}={level}" for name, level in settings.log_levels.items()),
        "CQL_PORT": layout.cql_port,
        "SOME_SEEDS_SECONDS": layout.some_seeds_seconds,
        "NO_SEEDS_SECONDS": layout.no_seeds_seconds,
        **_exposure(settings, layout),
        "JVM_VARIABLES": " ".join(java_options.JVM_VARIABLES),
        "OPENS_A_PORT": java_options.OPENS_A_PORT,
        "CHOOSES_CIPHERS": java_options.CHOOSES_CIPHERS,
    }
    lines = [f"{name}={shlex.quote(str(value))}" for name, value in variables.items()]
    lines += ["JVM_OPTIONS=(", *(f"  {shlex.quote(o)}" for o in options), ")"]
    return "\n".join([*lines, jmx.host_name(settings)])


def _exposure(settings: NodeSettings, layout: Layout) -> dict[str, object]:
    exposure, is_checked = settings.expose, settings.tls is TlsStage.REQUIRED
    return {
        "EXPOSED_BY": exposure.type if exposure else "",
        "EXPOSED_TO_CLIENTS": "yes" if exposure and exposure.clients else "",
        "EXPOSED_TO_PEERS": "yes" if exposure and exposure.peers else "",
        "ADDRESSES_FILE": layout.gate / "addresses",
        "INSIDE_FILE": layout.gate / "inside",
        "CERTIFIED_FILE": layout.tls / tls.ADDRESSES if is_checked else "",
    }


def _key(text: str) -> str:
    return "".join(c if c.isascii() and c.isalnum() else _escaped(c, every=True) for c in text)


def _properties(values: Mapping[str, object]) -> str:
    return "".join(f"{key}={_escaped(str(value))}\n" for key, value in values.items())


def _escaped(text: str, *, every: bool = False) -> str:
    """Java reads properties as Latin-1, trims them, and gives backslashes a meaning."""
    data = text.encode("utf-16-be")
    units = (int.from_bytes(data[i : i + 2]) for i in range(0, len(data), 2))
    plain = () if every else range(0x21, 0x7F)
    return "".join(chr(u) if u in plain and u != 0x5C else f"\\u{u:04x}" for u in units)
