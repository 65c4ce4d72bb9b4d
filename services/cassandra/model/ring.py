"""What Cassandra says of itself, and the work that it can be asked to do. Pure data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from shared.api.operations import RepairCommand, RepairSegment


@dataclass(frozen=True)
class NodeView:
    """One node's view of the ring. Addresses carry no port, and only token owners are members."""

    host_id: str | None  # None early in a start
    mode: str  # STARTING, JOINING, JOINING_FAILED, NORMAL, LEAVING, DECOMMISSIONED, DRAINING, ...
    release: str = ""
    serving_cql: bool = False
    setup_completed: bool = False  # true while still joining means that streaming failed
    members: Mapping[str, str] = field(default_factory=dict)  # host ID to address
    live: frozenset[str] = frozenset()
    joining: frozenset[str] = frozenset()
    leaving: frozenset[str] = frozenset()
    schema: str = ""  # this node's own schema version
    load_bytes: int = 0  # live data on this node's disk
    gossiping: bool = True  # a pod of format 1 cannot tell

    @property
    def has_stopped(self) -> bool:
        """The JVM lives on, after a drain or a disk error, and serves neither peers nor clients."""
        silenced = self.mode == "NORMAL" and self.setup_completed and not self.gossiping
        return silenced or self.mode == "DRAINED"


@dataclass(frozen=True)
class GossipDigest:
    """A few bytes that are equal on nodes which see the same ring."""

    unreachable: frozenset[str]
    joining: frozenset[str]
    leaving: frozenset[str]
    live_count: int


@dataclass(frozen=True)
class Space:
    """A file system, in bytes. It may be larger than its claim, where no size is enforced."""

    size: int
    free: int

    @property
    def used_share(self) -> float:
        return 1 - self.free / self.size


@dataclass(frozen=True)
class DiskReading:
    """What a pod measured beside its running JVM, a while ago. Pods of format 1 do not."""

    data: Space
    load_bytes: int = 0  # at that time
    snapshot_bytes: int = 0
    commit_log: Space | None = None  # only where it has a volume of its own
    seconds_until_full: float | None = None  # at the recent pace; None while it is not filling


@dataclass(frozen=True)
class NoAnswer:
    """A node's state is unknown."""

    error: str
    refused: bool = False  # nothing listens, so no JVM runs at that address
    unauthorized: bool = False  # it refuses the management Secret's login
    lacks_tls: bool = False  # it was not asked, since the TLS Secret cannot be read


@dataclass(frozen=True)
class Keyspace:
    strategy: str  # without its package: NetworkTopologyStrategy, SimpleStrategy, LocalStrategy
    replicas: Mapping[str, int]  # by datacenter; SimpleStrategy has only "replication_factor"
    has_tables: bool = field(default=True, compare=False)
    # The gc_grace_seconds of each table and materialized view, by name.
    tables: Mapping[str, int] = field(default_factory=dict, compare=False)


class Login(StrEnum):
    ACCEPTED = "accepted"
    REFUSED = "refused"  # Cassandra judged the credentials, and said no
    UNKNOWN = "unknown"  # no answer, or it could not read its roles


class WorkType(StrEnum):
    """Work on one node that lasts as long as it takes."""

    CLEANUP = "cleanup"
    CLEAR_SNAPSHOT = "clearsnapshot"
    COMPACT = "compact"
    DECOMMISSION = "decommission"
    FLUSH = "flush"
    GARBAGE_COLLECT = "garbagecollect"
    REBUILD = "rebuild"
    REPAIR = "repair"
    SCRUB = "scrub"
    SNAPSHOT = "snapshot"
    UPGRADE_SSTABLES = "upgradesstables"


@dataclass(frozen=True)
class Work:
    action: WorkType
    keyspaces: tuple[str, ...] = ()  # none: all that the action applies to
    tables: tuple[str, ...] = ()  # of the one keyspace; none: all
    source_datacenter: str | None = None  # rebuild
    tag: str | None = None  # taking a snapshot that exists, or clearing one that does not, succeeds
    force: bool = False  # decommission; repair, which then leaves out the replicas that are down
    holds_rows: bool = False  # decommission: the member has rows that must all be streamed
    primary_ranges: bool = False  # repair, when every node takes its turn
    segment: RepairSegment | None = None  # repair: only this table and these ranges
    resumes: RepairCommand | None = None  # repair: follow this one, and skip what came before it
