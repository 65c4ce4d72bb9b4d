"""The ring record: who the members are, and the journal of what is being done to them.

It is JSON in the ConfigMap `<name>-ring`, and a stored format: a new field needs a default that
means what its absence meant.
"""

import base64
import lzma
from collections.abc import Iterable, Mapping
from datetime import datetime
from enum import StrEnum
from functools import lru_cache
from typing import Any, Self

import orjson
from pydantic import Field, RootModel, field_validator

from shared.api.base import Stored
from shared.api.caching import cached_property
from shared.api.join import ForeignMember, Joined
from shared.api.objects import Obj
from shared.api.operations import (
    Adopt,
    Footprint,
    Lane,
    Operation,
    RepairPosition,
    Replication,
    RestoreRing,
    RestoreTables,
)
from shared.api.record_migration import from_format_1
from shared.api.report import PastOperation
from shared.api.requests import RequestEntry
from shared.api.site import SiteRecord
from shared.api.task import RingTaskStatus
from shared.api.tls import TlsStage

FORMAT = 2
DATA_KEY = "record.json"
# A longer record is stored compressed, since a ConfigMap holds 1 MiB. Most of it is then lists of
# the same pods, one for each pending job, which take next to no room that way.
LONGEST_PLAIN = 256 * 1024
_COMPRESSED = "xz"
_LONGEST_DECOMPRESSED = 256 * 2**20


class Defaults(Stored):
    """Pinned when a cluster is first applied, so that a release can change them harmlessly."""

    image_repository: str
    heap_size: str
    memory_per_heap: int
    cpu_request: str
    storage_size: str
    num_tokens: int
    medusa_image: str = "k8ssandra/medusa:0.31.0"


class Phase(StrEnum):
    PROVISIONING = "Provisioning"  # no permit was ever given, so every volume is empty
    FORMING = "Forming"
    SECURING = "Securing"
    RUNNING = "Running"


class DatacenterState(StrEnum):
    JOINING = "Joining"
    REBUILDING = "Rebuilding"
    SERVING = "Serving"
    LEAVING = "Leaving"


class DatacenterRecord(Stored):
    service: str
    racks: dict[str, str]  # to StatefulSet names, which a later collision must not change
    state: DatacenterState = DatacenterState.JOINING
    stopped: bool = False
    has_served: bool = False
    auth_reads_one: bool = False  # system_auth has two replicas here, and a quorum needs both
    num_tokens: int | None = None  # None for the ring's default


class AbsenceStage(StrEnum):
    HINTED = "Hinted"  # its peers keep the writes that it misses
    UNHINTED = "Unhinted"  # they no longer do, so it starts without CQL
    REPAIRING = "Repairing"
    REPAIRED = "Repaired"  # its CQL port is to be opened
    EXPIRED = "Expired"  # its peers may have purged deletions that it missed, so it does not start


class Absence(Stored):
    """Of a member that is down while others take writes."""

    since: datetime
    stage: AbsenceStage = AbsenceStage.HINTED
    table: str | None = None  # the first whose gc_grace_seconds has passed


class Fence(Stored):
    """Of a member whose pod stays up with Cassandra stopped. It is kept until that starts again."""

    since: datetime
    stopped: bool = False  # its Cassandra has been seen to be gone
    lifted: datetime | None = None


class Member(Stored):
    host_id: str = Field(exclude=True)  # it is stored as the member's key
    pod: str
    claim_uid: str
    commit_log_uid: str | None = None  # of the claim for its commit log
    commit_log_released: bool | None = None  # true once it runs without that claim, for good


class Members(RootModel[dict[str, Member]], frozen=True, ignored_types=(cached_property,)):
    """The members by host ID."""

    @field_validator("root", mode="before")
    @classmethod
    def _with_host_ids(cls, stored: dict[str, Any]) -> dict[str, Any]:
        return {
            host_id: {**each, "hostId": host_id} if isinstance(each, dict) else each
            for host_id, each in stored.items()
        }

    @cached_property
    def by_pod(self) -> Mapping[str, Member]:
        return {member.pod: member for member in self.root.values()}


class RepairProgress(Stored):
    pod: str
    placement: str  # a digest of the members and the replication that its ranges were taken from
    position: RepairPosition


class MaintenanceJob(Stored):
    """Work that is pending on several members. Each turn is an operation of its own."""

    action: str  # a task type
    cause: str
    since: datetime
    pods: tuple[str, ...]  # those still to do
    total: int = Field(default_factory=lambda job: len(job["pods"]))
    id: str = ""
    task: str | None = None  # the RingTask that asked for it
    required: bool = False  # retried for ever, and the cluster is not ready without it
    datacenter: str | None = None
    keyspaces: tuple[str, ...] = ()
    tables: tuple[str, ...] = ()
    source_datacenter: str | None = None
    lost_datacenters: tuple[str, ...] = ()  # removesite, whose `pods` are host IDs
    has_begun: bool | None = None  # removesite: true once they may have left some keyspaces
    tag: str | None = None
    primary_ranges: bool = False
    accept_data_loss: bool = False
    ring: str | None = None  # repair task: a digest of the members that it is planned for
    host_id: str | None = None  # replace, fence: the member that was meant, and not its successor
    replicas_before: dict[str, int] | None = None  # repair after a rise: what would undo that
    catches_up: bool = False  # repair: its members have been away, and serve no client before it
    follows_removal: bool = False  # repair: until it, a replica of any keyspace may be empty
    repaired: RepairProgress | None = None
    prepared: str | None = None  # rebuild: the pod that has forgotten its earlier rebuilds
    failures: int = 0
    error: str | None = None
    retry_at: datetime | None = None


class Upgrade(Stored):
    target: str
    since: datetime


class OwnSnapshot(Stored):
    """One that Ringkeeper took unasked, as a way back."""

    expires: datetime | None = None  # None until the change that it guards has ended


class SuperuserRecord(Stored):
    secret: str
    # Digests of the names of the present superuser, last, and of former ones yet to be disabled.
    roles: tuple[str, ...]
    verbatim: bool = False  # its login includes the line breaks in its Secret


class RingRecord(Stored):
    format: int = FORMAT
    cluster_name: str
    auth: bool
    version: str  # what every member runs, or ran before the upgrade in progress
    highest_version: str  # the newest release that has opened a member's volume
    defaults: Defaults
    phase: Phase = Phase.PROVISIONING
    inherited: bool = False  # written for an earlier resource, so it may be behind the volumes
    rebuilt: bool | None = None  # true from its loss until it has all of its members again
    datacenters: dict[str, DatacenterRecord] = Field(default_factory=dict)
    members: Members = Members({})
    joined: Joined | None = None
    site: SiteRecord | None = None
    absences: dict[str, Absence] = Field(default_factory=dict)  # by host ID
    fences: dict[str, Fence] = Field(default_factory=dict)  # by pod
    tls: TlsStage = TlsStage.OFF  # what the members run, or are being rolled to
    superuser: SuperuserRecord | None = None
    internode_tls: TlsStage = TlsStage.OFF  # gossip is at the later of this stage and `tls`
    client_certificates: bool = False
    jmx_registry_tls: bool = False  # Reaper can follow only if every member's is the same
    sequence: int = 0
    operations: tuple[Operation, ...] = ()  # their footprints do not conflict
    maintenance: tuple[MaintenanceJob, ...] = ()
    raised_for_join: Replication = Field(default_factory=dict)  # replicas that await their member
    upgrade: Upgrade | None = None
    own_snapshots: dict[str, OwnSnapshot] = Field(default_factory=dict)  # by tag
    # By StatefulSet, the settings that its members cannot start without any more.
    one_way_settings: dict[str, dict[str, str]] = Field(default_factory=dict)
    # By StatefulSet, the size that its data volumes have grown to, above storage.size.
    grown_volumes: dict[str, str] = Field(default_factory=dict)
    rewritten: tuple[str, ...] = ()  # StatefulSets that need no rewrite for 5.0's storage format
    failed_restart: str | None = None  # the pod that did not come back from the last restart
    unlocked_at: datetime | None = None  # of an unlock that no operation has used yet
    unlock_generation: int = 0
    # What became of each RingTask and RingRestore, by its first UID.
    task_entries: dict[str, RequestEntry] = Field(default_factory=dict)
    task_results: dict[str, RingTaskStatus] = Field(default_factory=dict)
    restore_entries: dict[str, RequestEntry] = Field(default_factory=dict)
    restore_results: dict[str, RingTaskStatus] = Field(default_factory=dict)
    restores: int = 0  # how often the ring's data has been replaced by a backup's
    history: tuple[PastOperation, ...] = ()

    @property
    def gossip_stage(self) -> TlsStage:
        return self.tls.at_least(self.internode_tls)

    def encode(self) -> str:
        text = self.model_dump_json(by_alias=True, exclude_none=True)
        if len(text) <= LONGEST_PLAIN:
            return text
        packed = base64.b64encode(lzma.compress(text.encode(), preset=1)).decode()
        return orjson.dumps({"format": self.format, _COMPRESSED: packed}).decode()

    @property
    def local_members(self) -> Mapping[str, Member]:
        """The members by the name of their pod."""
        return self.members.by_pod

    @property
    def is_guest(self) -> bool:
        """Whether the ring is another's, from the moment that it was joined until `join` goes."""
        return self.joined is not None and self.joined.ended is None

    @property
    def shares_ring(self) -> bool:
        """Whether others may have members in the ring. Its logins are ours unless `is_guest`."""
        return self.is_guest or self.site is not None

    @property
    def foreign_members(self) -> Mapping[str, ForeignMember]:
        """By host ID."""
        kept = self.joined if self.is_guest else self.site
        return kept.members if kept else {}

    @property
    def foreign_datacenters(self) -> frozenset[str]:
        """Those that still have a member."""
        return frozenset(each.datacenter for each in self.foreign_members.values())

    @property
    def on_another_line(self) -> ForeignMember | None:
        """A member of another site that runs another release line, while sites upgrade in turn."""
        line = self.version.split(".")[:2]
        theirs = self.foreign_members.values() if self.site else ()
        return next((m for m in theirs if m.release and m.release.split(".")[:2] != line), None)

    def num_tokens_in(self, datacenter: str) -> int:
        return self.datacenters[datacenter].num_tokens or self.defaults.num_tokens

    @property
    def fenced(self) -> tuple[str, ...]:
        """The pods whose fence has not been lifted."""
        return tuple(sorted(pod for pod, fence in self.fences.items() if fence.lifted is None))

    @property
    def footprints(self) -> tuple[Footprint, ...]:
        """What other services go by, so that they need not know each kind of operation."""
        return tuple(each.footprint for each in self.operations)

    @property
    def member_operations(self) -> tuple[Operation, ...]:
        """All but the setting of live values, which hinders nothing and can stay refused."""
        return tuple(each for each in self.operations if each.footprint.lane is not Lane.SETTINGS)

    @property
    def reshaping(self) -> str | None:
        """The name of a running operation that moves ranges or takes the whole ring."""
        return next((each.type for each in self.operations if each.footprint.reshapes), None)

    @property
    def replaces_data(self) -> bool:
        return any(each.replaces_data for each in self.footprints)

    @property
    def foremost_operation(self) -> Operation | None:
        """The one that status shows, and that an unlock abandons."""
        return min(self.operations, key=lambda each: each.footprint.lane.rank, default=None)

    @property
    def adopting(self) -> Adopt | None:
        return next((each for each in self.operations if isinstance(each, Adopt)), None)

    @property
    def restoring(self) -> RestoreRing | None:
        return next((each for each in self.operations if isinstance(each, RestoreRing)), None)

    @property
    def restoring_tables(self) -> RestoreTables | None:
        return next((each for each in self.operations if isinstance(each, RestoreTables)), None)

    @property
    def unlocked(self) -> bool:
        return self.unlocked_at is not None

    def with_members(self, members: Iterable[Member]) -> Self:
        """Each takes the place of any member that was in its pod."""
        by_pod = {**self.local_members, **{each.pod: each for each in members}}
        return self.copy_with(members=Members({each.host_id: each for each in by_pod.values()}))

    def without_member(self, pod: str) -> Self:
        kept = {host_id: each for host_id, each in self.members.root.items() if each.pod != pod}
        return self.copy_with(members=Members(kept))

    def maintenance_job(self, job_id: str | None) -> MaintenanceJob | None:
        return next((each for each in self.maintenance if each.id == job_id), None)


def read_record(config_map: Obj) -> RingRecord:
    """Raises ValueError for a record that is damaged or comes from a later release."""
    return _decode((config_map.get("data") or {}).get(DATA_KEY, ""))


def stored_format(config_map: Obj) -> int:
    """Of a record that can be read. `read_record` gives every one in the present format."""
    return int(orjson.loads(config_map["data"][DATA_KEY]).get("format", 1))


@lru_cache(maxsize=8)  # a pass reads its record several times
def _decode(text: str) -> RingRecord:
    stored = orjson.loads(text)
    try:
        if (found := stored.get("format", 1)) > FORMAT:
            raise ValueError(f"it has format {found}, and this release reads up to {FORMAT}")
        if _COMPRESSED in stored:
            packed = base64.b64decode(stored[_COMPRESSED])
            stored = orjson.loads(lzma.LZMADecompressor().decompress(packed, _LONGEST_DECOMPRESSED))
        current = from_format_1(stored) if found == 1 else stored
        return RingRecord.model_validate(current)
    except (AttributeError, KeyError, TypeError, lzma.LZMAError) as error:
        raise ValueError(f"it is damaged ({error!r})") from None
