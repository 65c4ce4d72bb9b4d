"""What the planner may ask beyond Kubernetes steps. Commands run in the background as jobs."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from services.cassandra.config.live_settings import Value
from services.cassandra.model.ring import Work, WorkType
from services.cassandra.model.ring_lock import LockChange
from services.cassandra.model.table_commands import TableCommand
from shared.api.medusa import RestoreFrom, Storage
from shared.api.operations import Replication
from shared.api.sidecar import NodeBackup, SidecarRequest


@dataclass(frozen=True)
class RunWork:
    pod: str
    work: Work


@dataclass(frozen=True)
class StopWork:
    """Ends the job that asks the node for this work, and interrupts what the node has begun."""

    pod: str
    action: WorkType
    job: str


@dataclass(frozen=True)
class SetReplication:
    pod: str
    replication: Replication


@dataclass(frozen=True)
class SetOwnReplication:
    """In a shared ring. The `foreign` datacenters keep the entries that they have by then."""

    pod: str | None  # None for a seed, while no member of this cluster takes logins
    replication: Replication
    foreign: frozenset[str]


@dataclass(frozen=True)
class CreateLockTable:
    pod: str
    replicas: Mapping[str, int]


@dataclass(frozen=True)
class ChangeLock:
    """Its result is the RingLock as it then stands."""

    pod: str | None  # None for a seed
    change: LockChange


@dataclass(frozen=True)
class CreateOperatorRole:
    pod: str


@dataclass(frozen=True)
class CreateSuperuser:
    pod: str


@dataclass(frozen=True)
class DisableDefaultSuperuser:
    pod: str


@dataclass(frozen=True)
class DisableFormerSuperuser:
    pod: str
    role_id: str


@dataclass(frozen=True)
class RevokeTokens:
    """Deletes the Stargate tokens that are older than their role's password."""

    pod: str


RoleCommand = (
    CreateOperatorRole
    | CreateSuperuser
    | DisableDefaultSuperuser
    | DisableFormerSuperuser
    | RevokeTokens
)


@dataclass(frozen=True)
class SetLive:
    """Sets these and reads them back. If any is refused, the others are set back."""

    pod: str
    line: str
    values: Mapping[str, Value]  # by key of cassandra.yaml
    log_levels: Mapping[str, str]


@dataclass(frozen=True)
class RemoveHost:
    pod: str  # the member that is to coordinate it
    host_id: str
    force: bool = False  # end a removal that has begun, without waiting for its streams


@dataclass(frozen=True)
class ForgetRebuiltRanges:
    pod: str


@dataclass(frozen=True)
class ReloadSeeds:
    pod: str


@dataclass(frozen=True)
class StartCql:
    pod: str


@dataclass(frozen=True)
class ExpandClaim:
    """A job and not a plan step, so that a StorageClass that refuses it blocks nothing else."""

    claim: str
    size: str


@dataclass(frozen=True)
class CallSidecar:
    """To the pod's Medusa sidecar. Its result is the sidecar's."""

    pod: str
    order: SidecarRequest


@dataclass(frozen=True)
class InspectBackup:
    """Its result is an Inspection."""

    pod: str
    asked: RestoreFrom
    own_storage: Storage


@dataclass(frozen=True)
class Inspection:
    location: Storage
    parts: tuple[NodeBackup, ...]


@dataclass(frozen=True)
class ReadTokens:
    """Its result is the member's tokens, sorted."""

    pod: str


Command = (
    RunWork
    | StopWork
    | SetReplication
    | SetOwnReplication
    | CreateLockTable
    | ChangeLock
    | RoleCommand
    | SetLive
    | RemoveHost
    | ForgetRebuiltRanges
    | ReloadSeeds
    | StartCql
    | ExpandClaim
    | CallSidecar
    | InspectBackup
    | ReadTokens
    | TableCommand
)


@dataclass(frozen=True)
class StartJob:
    name: str
    command: Command


@dataclass(frozen=True)
class Job:
    """Jobs are remembered only in memory: each can be repeated, so a crash just runs it again."""

    finished: datetime | None = None
    error: str | None = None  # while it runs again, the last attempt's
    outcome_unknown: bool = False  # the node did not answer, or is still busy with an earlier try
    started: datetime | None = None
    result: object = None  # where its command has one; while a repair runs, its RepairCommand
    cause: str | None = None  # of a sidecar's refusal, where it names one

    @property
    def running(self) -> bool:
        return self.finished is None

    @property
    def succeeded(self) -> bool:
        return self.finished is not None and self.error is None

    @property
    def failure(self) -> str | None:
        """Gives the error of its last attempt, unless that merely went unanswered."""
        return None if self.outcome_unknown else self.error
