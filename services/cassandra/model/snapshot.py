"""All that the planner knows of one cluster at one moment."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from services.cassandra.model.commands import Job
from services.cassandra.model.ring import DiskReading, Keyspace, Login, NoAnswer, NodeView
from services.cassandra.model.ring_lock import RingLock
from services.cassandra.model.survey import Peer, Seeds
from services.cassandra.model.writes import FailedWrite
from shared.api.objects import Obj
from shared.api.report import Concern
from shared.api.tls import TlsStage


@dataclass(frozen=True)
class OwnRoles:
    """What `system_auth.roles` says of the ring's own roles. A digest stands for a role's name."""

    operator_in_order: bool  # a superuser that logs in with the password in its Secret
    superuser: str | None  # the role that its Secret names, unless there is a problem
    superuser_in_order: bool
    default_logs_in: bool
    superuser_problem: str | None = None
    verbatim: bool = False  # the superuser's login includes the line breaks in its Secret
    enabled: frozenset[str] = frozenset()  # those of the recorded superusers that may log in
    superuser_is_default: bool = False  # its Secret names the role `cassandra`
    passwords: str = ""  # changes whenever any role's password does


@dataclass(frozen=True)
class CqlFacts:
    """Only what was learnt from the processes and schemas that the views show now."""

    keyspaces: Mapping[str, Keyspace] | None = None
    tokens: Mapping[str, tuple[int, ...]] = field(default_factory=dict)  # by host ID
    peers: Mapping[str, Peer] = field(default_factory=dict)  # by host ID; only of a shared ring
    logins: Mapping[str, Login] = field(default_factory=dict)  # Ringkeeper's, by pod
    default_superuser: Mapping[str, Login] = field(default_factory=dict)  # tried only on a new ring
    as_operator: bool = False  # Ringkeeper logs in with the Secret of its own role
    roles: OwnRoles | None = None
    roles_error: str | None = None


@dataclass(frozen=True)
class SecretFacts:
    """What live reads showed of the Secrets of the superuser and of Ringkeeper's own role."""

    operator_name: str | None = None
    operator_problem: str | None = None
    operator_gone_since: datetime | None = None
    superuser_problem: str | None = None
    superuser_seen: bool = False  # at any time, by this process and under this resource
    superuser_gone_since: datetime | None = None


@dataclass(frozen=True)
class Issue:
    """New contents for a TLS Secret, made from a live read of `current`."""

    name: str
    current: Obj | None = field(repr=False)
    data: Mapping[str, bytes] = field(repr=False)
    revision: str = ""


@dataclass(frozen=True)
class Certificates:
    issue: Issue | None = None
    problem: str | None = None
    warning: str | None = None
    addresses: frozenset[str] | None = None  # those that the stored one names, if it was read


@dataclass(frozen=True)
class Neighbours:
    """What others in the namespace hold, among the names that this cluster has yet to use."""

    services: frozenset[str] = frozenset()
    stateful_sets: frozenset[str] = frozenset()  # those that exist, or have left claims
    claims: frozenset[str] = frozenset()  # those that this cluster's new pods would mount
    # In other clusters' records, whether or not they have been made.
    recorded_services: frozenset[str] = frozenset()
    recorded_stateful_sets: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Snapshot:
    now: datetime
    owner: Obj
    helper_image: str
    refusal: Concern | None = None  # of the present spec; `owner` then has the last accepted one
    # Each by name.
    config_maps: Mapping[str, Obj] = field(default_factory=dict)
    secrets: Mapping[str, Obj] = field(default_factory=dict)
    services: Mapping[str, Obj] = field(default_factory=dict)
    budgets: Mapping[str, Obj] = field(default_factory=dict)
    stateful_sets: Mapping[str, Obj] = field(default_factory=dict)
    pods: Mapping[str, Obj] = field(default_factory=dict)
    claims: Mapping[str, Obj] = field(default_factory=dict)
    component_claims: Mapping[str, Obj] = field(default_factory=dict)  # not Cassandra's
    tasks: Mapping[str, Obj] = field(default_factory=dict)
    keyspaces: Mapping[str, Obj] = field(default_factory=dict)  # CassandraKeyspace resources
    restores: Mapping[str, Obj] = field(default_factory=dict)
    coordinators: tuple[str, ...] = ()  # Stargate's pods that may be running
    # By pod: the stage for clients, and the stage of gossip.
    coordinator_stages: Mapping[str, tuple[TlsStage, TlsStage]] = field(default_factory=dict)
    machine_nodes: Mapping[str, Obj] = field(default_factory=dict)  # Nodes in any rack's pool
    jobs: Mapping[str, Job] = field(default_factory=dict)
    balancer_names: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # their addresses
    neighbours: Neighbours = Neighbours()
    # Each by pod.
    views: Mapping[str, NodeView | NoAnswer] = field(default_factory=dict)
    disks: Mapping[str, DiskReading] = field(default_factory=dict)
    unmeasured: frozenset[str] = frozenset()  # it runs, and is yet to be asked about its disks
    lost_disks: frozenset[str] = frozenset()  # live reads show the node that held it gone
    lost_hosts: frozenset[str] = frozenset()  # its node is gone or no longer reports
    unmatched: frozenset[str] = frozenset()  # told of a cordon, yet its selector matches no Node
    refused_pods: Mapping[str, str] = field(default_factory=dict)  # why each is not created
    lost_annotations: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    failed_writes: Mapping[str, FailedWrite] = field(default_factory=dict)  # by `write_id`
    cql: CqlFacts = CqlFacts()
    seeds: Seeds = field(default_factory=Seeds)
    ring_lock: RingLock | None = None  # as one replica lately had it; only of a site
    certificates: Certificates = Certificates()
    lacks_network_policy: bool = False
    fresh_sidecar_key: str = field(default="", repr=False)
    fresh_jmx_password: str = field(default="", repr=False)
    credentials_problem: str | None = None
    login_secrets: SecretFacts = SecretFacts()
    fresh_passwords: tuple[str, str] = field(default=("", ""), repr=False)
    fresh_operator_password: str = field(default="", repr=False)
