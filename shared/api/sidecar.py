"""The contract between the controllers, the Medusa sidecar of each member, and its stand-in.

An order is POSTed to `/orders` until the answer is no longer "running". Every order can be
repeated. Bodies are sealed with the key in the Secret `key_name(cluster)`, since an order holds
the credentials that it needs: no change of storage, password or TLS restarts a pod.

Pods outlive releases of Ringkeeper, so everything here is a stored format.
"""

from datetime import datetime
from enum import StrEnum
from typing import Literal

from pydantic import Field

from shared.api.base import Model, Stored
from shared.api.medusa import Mode, Storage
from shared.api.names import child_name
from shared.api.objects import Obj

CONTAINER = "medusa"
COMMAND = ("/home/cassandra/.venv/bin/python", "-m", "sidecar.server")
PORT = 8779
KEY_VOLUME = "ringkeeper-medusa"
KEY_DIR = "/ringkeeper-medusa"
KEY_FIELD = "key"
SNAPSHOT_PREFIX = "medusa-"  # starts the name of the snapshot that a backup uploads


class Action(StrEnum):
    CHECK = "check"  # the storage answers
    BACKUP = "backup"
    DELETE = "delete"  # every member's part of one backup
    INSPECT = "inspect"  # what a backup holds, provided that it is whole
    DOWNLOAD = "download"  # beside the live data, and verified
    HOLD = "hold"  # Cassandra may not start on this volume
    APPLY = "apply"  # the download becomes the live data, and this pod may start without CQL
    ABORT = "abort"  # the volume goes back to what it was, and Cassandra may start
    # The sidecar in a pod of format 1 knows none of these.
    RECALL = "recall"  # this pod may no longer start on what was applied
    RELEASE = "release"  # any pod may start on what was applied, and serve clients
    PRUNE = "prune"  # the data that was replaced goes
    TOPOLOGY = "topology"  # the ring's tokens and replication, with the members that are down
    FINISH = "finish"  # record the members that a backup lacks
    CATALOG = "catalog"  # every backup in the storage, and whether it is whole
    CONTENTS = "contents"  # a backup's schema, and the size of each table in each part
    FETCH = "fetch"  # some tables of some parts, beside the live data, and verified
    SNAPSHOT = "snapshot"  # the tables that are about to be replaced
    LOAD = "load"  # what was fetched goes into the running Cassandra
    CLEAR = "clear"  # what was fetched goes
    PROGRESS = "progress"  # how far a download, a fetch or a load has got
    ARCHIVE = "archive"  # go on copying the commit log to the storage, and say how far that is
    WINDOW = "window"  # the moments that can be restored
    TRIM = "trim"  # archived commit logs that no window needs go


class Cause(StrEnum):
    """The failures that a controller tells from the others."""

    DOWNLOAD_GONE = "download-gone"


class RestoredTable(Stored):
    """A table of a backup, and the table of the ring that gets its rows."""

    source: str  # keyspace.table
    target: str
    id: str  # of the target, which is created with it unless it is replaced
    columns: tuple[str, ...]  # those that the target can read, with its dropped ones
    replaces: bool = False
    streamed: bool = False  # to its replicas; otherwise each member imports its own part
    compacted: bool = False  # after the load, which leaves a copy from each replica
    has_counters: bool = False


class NodeBackup(Model):
    """One member's share of a backup."""

    name: str
    datacenter: str
    rack: str
    tokens: tuple[int, ...]
    version: str
    host_id: str | None = None
    absent: bool = False  # it was down, so the backup holds no files of it
    unfilled: bool = False  # it may have been an empty replica, which awaited its repair


class Break(Model):
    """A time in which rows reached members without passing through their commit logs."""

    since: datetime
    until: datetime | None = None
    cause: str


class Span(Model):
    """A whole backup, and how far the archived commit logs lead on from it."""

    backup: str
    began: datetime  # before the first member's flush
    since: datetime  # after the last member's snapshot
    until: datetime
    timelines: dict[str, str]  # by member
    broken: tuple[str, ...] = ()  # members whose log has a hole after `until`
    away: tuple[str, ...] = ()  # members that were down at the moment which was asked for
    undurable: tuple[str, ...] = ()  # keyspaces that bypass the commit log


class Archiving(Model):
    timeline: str | None = None  # none until Cassandra has started with archiving
    through: datetime | None = None  # all that was in the commit log then is in the storage
    since: datetime  # when this sidecar could begin
    error: str = ""
    losing: bool = False  # the spool is full


class SidecarRequest(Model):
    verb: Action
    id: str  # of the backup or the restore
    backup: str = ""
    storage: Storage | None = None
    bandwidth: int | None = None  # bytes a second
    write: bool = False  # check: that it takes an object, too
    create_bucket: bool = False  # check
    mode: Mode = "Differential"
    host_id: str = ""  # backup
    members: dict[str, str] = Field(default_factory=dict)  # backup: each pod's address
    absent: tuple[NodeBackup, ...] = ()  # finish
    unfilled: bool = False  # finish: of every member that has a part
    source: str = ""  # download: the member whose part this one takes
    schema_only: bool = False  # download: for a member that the backup lacks
    by_name: bool = False  # delete: whichever backup has this name
    add_roles: bool = False  # apply: those of the backup, to those of the ring
    restore_grants: bool = False  # apply: those of the backup, in place of the ring's
    tables: tuple[RestoredTable, ...] = ()  # fetch, snapshot, load
    sources: tuple[str, ...] = ()  # fetch, load: the members whose parts this one takes
    reserve: int = 0  # fetch: the room that streams to this member will need
    tag: str = ""  # fetch, snapshot: the snapshot's name
    at: datetime | None = None  # window, download, apply: the moment to restore
    windows: bool = False  # catalog: with spans and breaks
    breaks: tuple[Break, ...] = ()  # trim: to be remembered
    horizon: datetime | None = None  # trim: backups that began earlier lose their commit logs
    keep: tuple[str, ...] = ()  # trim: except for these
    # Added on the way, so that no plan holds them.
    credentials: str | None = Field(None, repr=False)
    login: tuple[str, str] | None = Field(None, repr=False)
    ca: str | None = Field(None, repr=False)
    storage_ca: str | None = Field(None, repr=False)


class Envelope(Model):
    pod: str
    order: SidecarRequest


class StoredBackup(Model):
    """A backup as the storage holds it."""

    name: str
    id: str = ""  # unknown for one that Medusa made alone
    fault: str | None = None  # why it cannot be restored
    size: int = 0
    files: int = 0
    finished: datetime | None = None
    absent: tuple[str, ...] = ()


class Result(Model):
    size: int = 0
    transferred: int = 0  # progress: so many bytes of `size`
    cql: str = ""  # contents: the statements that make the schema
    sizes: dict[str, dict[str, int]] = Field(default_factory=dict)  # contents: by part and table
    files: int = 0
    parts: tuple[NodeBackup, ...] = ()  # inspect; topology, where they have host IDs and no names
    replication: dict[str, dict[str, str]] = Field(default_factory=dict)  # topology: by keyspace
    backups: tuple[StoredBackup, ...] = ()  # catalog
    known_only: bool = False  # catalog: an old sidecar was asked for these names, one by one
    stopped: bool = False  # hold, recall: the start gate is waiting, so no Cassandra runs
    unfilled: bool = False  # download: replication changed between the backup and the moment
    spans: tuple[Span, ...] = ()  # window, catalog
    breaks: tuple[Break, ...] = ()  # window, catalog
    archiving: Archiving | None = None  # archive


class Answer(Model):
    state: Literal["running", "done", "failed"]
    error: str = ""
    cause: str | None = None  # a Cause
    result: Result = Result()


def key_name(cluster: str) -> str:
    return child_name(cluster, "medusa", "key", limit=253)


def has_sidecar(pod: Obj) -> bool:
    return any(each["name"] == CONTAINER for each in pod["spec"].get("containers", ()))
