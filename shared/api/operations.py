"""The operations in a ring's journal, and the footprint that each publishes.

They are part of the ring record, and so a stored format.
"""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import Field

from shared.api.base import Stored
from shared.api.medusa import RestoreFrom, Storage
from shared.api.sidecar import RestoredTable

Replication = dict[str, dict[str, int]]  # keyspace, then datacenter, to replicas


class Lane(StrEnum):
    """Any number of recoveries run at once, and one operation in each of the other lanes."""

    RING = "Ring"  # what the spec asks of the ring
    MAINTENANCE = "Maintenance"  # work that readiness does not depend on
    RECOVERY = "Recovery"  # bringing back a member that serves nothing
    SETTINGS = "Settings"  # what running members take without a restart

    @property
    def rank(self) -> int:
        """Of several operations, status shows the one whose lane has the lowest."""
        return (Lane.RECOVERY, Lane.RING, Lane.SETTINGS, Lane.MAINTENANCE).index(self)


class Footprint(Stored):
    """What an operation does to the ring. Members are named by pod, or else by host ID."""

    lane: Lane = Lane.RING
    locked: tuple[str, ...] = ()  # no other operation may work on these
    down: tuple[str, ...] = ()  # these stop serving
    discarded: tuple[str, ...] = ()  # these lose their data without handing it over
    changes_ownership: bool = False  # tokens move, or replication changes
    needs_steady_ownership: bool = False
    streams: bool = False  # between members, which must stay up for it
    whole_ring: bool = False  # nothing runs beside it
    replaces_data: bool = False  # every member is stopped, or about to be, for other data

    @property
    def reshapes(self) -> bool:
        """Whether repairs, backups and schema changes had better wait for it."""
        return self.changes_ownership or self.whole_ring


class Target(Stored):
    pod: str
    pod_uid: str | None = None
    claim_uid: str | None = None
    host_id: str | None = None
    tokens: tuple[int, ...] | None = None  # form: those of a backup, and not balanced ones


class OperationType(StrEnum):
    FORM = "Form"
    JOIN = "Join"
    DECOMMISSION = "Decommission"
    REPLACE = "Replace"
    RESTART = "Restart"
    REPLICATE = "Replicate"
    MAINTAIN = "Maintain"
    STOP = "Stop"
    RESTORE = "Restore"
    RESTORE_TABLES = "RestoreTables"
    RECONFIGURE = "Reconfigure"
    REMOVE_NODE = "RemoveNode"
    REMOVE_SITE = "RemoveSite"
    FENCE = "Fence"
    ADOPT = "Adopt"


class RestoreStage(StrEnum):
    DOWNLOADING = "Downloading"  # the ring still serves
    HOLDING = "Holding"  # each volume is told to start no Cassandra
    STOPPING = "Stopping"
    APPLYING = "Applying"  # members start on the backup's data, with their CQL ports closed
    REPAIRING = "Repairing"  # those that the backup lacks get their rows from the others
    OPENING = "Opening"  # clients are let in, so it cannot be taken back
    REVERTING = "Reverting"  # members stop again, to go back to their former data
    ABORTING = "Aborting"


class Restore(Stored):
    id: str
    request: str | None = None  # the RingRestore that asked for it; none for restoreFrom
    asked: RestoreFrom
    location: Storage
    sources: dict[str, str]  # by pod: the member of the backup whose part it takes
    at: datetime | None = None  # the moment up to which commit logs are replayed over the backup
    stage: RestoreStage = RestoreStage.DOWNLOADING
    held: bool = False  # some volume may have been told to start no Cassandra
    error: str | None = None  # why it is being aborted
    absent: tuple[str, ...] = ()  # pods that take only the schema of their source
    unfilled: tuple[str, ...] = ()  # pods whose source may have been an empty replica
    repaired: tuple[str, ...] = ()  # those of both kinds that have their rows by now
    left_out: tuple[str, ...] = ()  # pods that an unlock has stopped waiting for
    # The defaults of these describe a restore that release 0.1.0 began.
    reversible: bool = False  # every volume keeps its former data until clients are let in
    restore_auth: bool = True
    attempt: int = 1  # a later one replaces the data of members that an earlier one reached


class TableStage(StrEnum):
    DOWNLOADING = "Downloading"  # the only one in which calling it off leaves no trace
    PREPARING = "Preparing"  # the schema
    SNAPSHOTTING = "Snapshotting"
    TRUNCATING = "Truncating"
    LOADING = "Loading"
    VERIFYING = "Verifying"
    COMPACTING = "Compacting"  # merging the copies that several replicas streamed
    INDEXING = "Indexing"
    CLEANING = "Cleaning"


class TableLoader(Stored):
    """A member's share of a restore of tables."""

    host_id: str
    claim_uid: str
    sources: tuple[str, ...] = ()  # the members of the backup whose parts it loads
    reserve: int = 0  # bytes that will be streamed to it


class TableScript(Stored):
    """The tables of a restore, and the statements around their load. Each can be repeated."""

    tables: tuple[RestoredTable, ...]
    replication: dict[str, dict[str, str]]  # of their keyspaces, as it is to be during the load
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    built: tuple[str, ...] = ()  # the indexes and views that `after` creates
    notes: tuple[str, ...] = ()  # where the result differs from the backup


class LiveChange(Stored):
    """Each field that is not None replaces its part of a pod's intent."""

    settings: dict[str, Any] = Field(default_factory=dict)  # by key; null takes one out
    log_levels: dict[str, str] | None = None
    auth_reads_one: bool | None = None


class RepairPosition(Stored):
    """In a member's repair, which goes through keyspaces, tables and tokens in ascending order."""

    keyspace: str
    table: str
    token: int


class RepairSegment(Stored):
    end: RepairPosition
    ranges: tuple[tuple[int, int], ...]
    is_last: bool


class RepairCommand(Stored):
    """A repair that a member is known to have begun."""

    keyspace: str
    number: int
    incarnation: str = ""  # of its container, as each JVM counts from one


class _Operation(Stored):
    """Something being done to the ring, written down before its first effect."""

    cause: str
    since: datetime
    footprint: Footprint
    id: str = ""
    targets: tuple[Target, ...] = ()
    job_id: str | None = None  # the maintenance job that this is one turn of
    unlocked: bool = False  # begun under unlockNextOperation


class Form(_Operation):
    type: Literal[OperationType.FORM] = OperationType.FORM


class Adopt(_Operation):
    type: Literal[OperationType.ADOPT] = OperationType.ADOPT
    host_ids: tuple[str, ...]  # of the whole ring, in the order in which they move
    returning: str | None = None  # the pod that is being stopped, to give its member back
    short_since: datetime | None = None  # since when some member is not known to be alive
    missed_writes: bool = False  # that has once lasted longer than the hint window
    grace_seconds: int = 864_000  # the least gc_grace_seconds; Cassandra's default until it is read
    # By pod, since when each member that has moved is not known to be alive.
    down_since: dict[str, datetime] = Field(default_factory=dict)
    expired: tuple[str, ...] = ()  # those down for longer than `grace_seconds`, which may not start


class Join(_Operation):
    type: Literal[OperationType.JOIN] = OperationType.JOIN
    failures: int = 0  # streams that have failed


class Decommission(_Operation):
    type: Literal[OperationType.DECOMMISSION] = OperationType.DECOMMISSION
    left_ring: bool = False  # the peers have confirmed it


class Replace(_Operation):
    type: Literal[OperationType.REPLACE] = OperationType.REPLACE
    new_claim_uid: str | None = None  # the claim that its permits are bound to
    failures: int = 0  # streams that have failed


class Restart(_Operation):
    type: Literal[OperationType.RESTART] = OperationType.RESTART
    intent: str | None = None  # a digest of the one that these members were chosen to restart on
    unconditional: bool = False  # it is not for a change of intent, and brings none


class Replicate(_Operation):
    type: Literal[OperationType.REPLICATE] = OperationType.REPLICATE
    replication: Replication
    schema_before: str


class Maintain(_Operation):
    type: Literal[OperationType.MAINTAIN] = OperationType.MAINTAIN
    segment: RepairSegment | None = None  # a large member is repaired in many turns
    command: RepairCommand | None = None


class Reconfigure(_Operation):
    type: Literal[OperationType.RECONFIGURE] = OperationType.RECONFIGURE
    pods: tuple[str, ...]  # not targets, since other operations go on with them meanwhile
    change: LiveChange


class RemoveNode(_Operation):
    type: Literal[OperationType.REMOVE_NODE] = OperationType.REMOVE_NODE
    coordinator: str | None = None  # the pod that was asked
    forced: bool = False  # it is to end without waiting for the streams
    left_ring: bool = False  # the peers have confirmed it


class RemoveSite(_Operation):
    type: Literal[OperationType.REMOVE_SITE] = OperationType.REMOVE_SITE
    datacenters: tuple[str, ...]
    were_silent: bool = False  # for long enough, so that it has gone ahead
    removing: str | None = None  # a host ID
    coordinator: str | None = None  # the pod that was asked to remove it
    forced: bool = False  # that removal is to end without waiting for streams


class FenceMember(_Operation):
    type: Literal[OperationType.FENCE] = OperationType.FENCE


class Stop(_Operation):
    type: Literal[OperationType.STOP] = OperationType.STOP


class RestoreRing(_Operation):
    type: Literal[OperationType.RESTORE] = OperationType.RESTORE
    restore: Restore

    @property
    def stage(self) -> RestoreStage:
        return self.restore.stage


class RestoreTables(_Operation):
    type: Literal[OperationType.RESTORE_TABLES] = OperationType.RESTORE_TABLES
    restore_id: str
    request: str | None = None  # the RingRestore that asked for it; none for restoreFrom
    asked: RestoreFrom
    location: Storage
    script: TableScript
    loaders: dict[str, TableLoader]  # by pod
    schema_digest: str  # of what the script takes for granted
    stage: TableStage = TableStage.DOWNLOADING
    stage_since: datetime
    snapshot_since: datetime | None = None  # no member's snapshot is older
    reached: TableStage | None = None  # the stage at which it was given up
    error: str | None = None  # why it will end as failed
    unfinished: bool = False  # some of the statements after the load have not taken effect
    # By table, the times of its latest truncation that members were seen to have.
    truncations: dict[str, tuple[int, ...]] = Field(default_factory=dict)
    counter_writes: dict[str, str] = Field(default_factory=dict)  # by pod; any write changes it
    compacted: tuple[str, ...] = ()  # pod/keyspace

    @property
    def changes_tables(self) -> bool:
        return TableStage.DOWNLOADING not in (self.stage, self.reached)


Operation = Annotated[
    Form
    | Adopt
    | Join
    | Decommission
    | Replace
    | Restart
    | Replicate
    | FenceMember
    | Maintain
    | Stop
    | RestoreRing
    | RestoreTables
    | Reconfigure
    | RemoveNode
    | RemoveSite,
    Field(discriminator="type"),
]
