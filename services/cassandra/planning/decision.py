"""What one part of the planner proposes: a new record, steps, and what it then waits for."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum

from services.cassandra.model.commands import StartJob
from shared.api.kinds import Kind
from shared.api.objects import Obj
from shared.api.record import RingRecord
from shared.api.report import State
from shared.api.steps import Confirm, ConfirmAbsent, KubeStep, Recheck

Step = KubeStep | StartJob
Precondition = Confirm | ConfirmAbsent | Recheck


class Progress(StrEnum):
    """Reasons for a cluster that is on its way."""

    ADOPTING = "Adopting"
    APPLYING = "Applying"
    AWAITING_ADDRESS = "AwaitingAddress"
    AWAITING_APPROVAL = "AwaitingApproval"
    AWAITING_LOCK = "AwaitingLock"
    AWAITING_OPERATION = "AwaitingOperation"
    AWAITING_WINDOW = "AwaitingWindow"
    CHECKING_CQL = "CheckingCql"
    DELETING = "Deleting"
    EXPANDING = "ExpandingVolumes"
    FENCING = "Fencing"
    FORMING = "Forming"
    GROWING = "Growing"
    MAINTAINING = "Maintaining"
    MEMBERS_DOWN = "MembersDown"
    PROVISIONING = "Provisioning"
    RECONFIGURING = "Reconfiguring"
    REPLACING = "Replacing"
    REPLICATING = "Replicating"
    RESTARTING = "Restarting"
    RESTORING = "Restoring"
    RING_UNSETTLED = "RingUnsettled"
    SECURING = "Securing"
    SHRINKING = "Shrinking"
    STOPPING = "Stopping"
    UPGRADING = "Upgrading"


_AWAITING_THE_USER = (Progress.AWAITING_APPROVAL, Progress.AWAITING_WINDOW)


class Stall(StrEnum):
    """Reasons for a cluster that needs its user. Each has an entry in docs/troubleshooting.md."""

    ADDRESS_MISSING = "AddressMissing"
    BACKUP_UNUSABLE = "BackupUnusable"
    CERTIFICATES_UNUSABLE = "CertificatesUnusable"
    CLAIM_MISSING = "ClaimMissing"
    CLAIM_TERMINATING = "ClaimTerminating"
    CREDENTIALS_UNUSABLE = "CredentialsUnusable"
    DATACENTER_IN_USE = "DatacenterInUse"
    DATACENTER_STOPPED = "DatacenterStopped"
    DOWNGRADE_REFUSED = "DowngradeRefused"
    EXPANSION_FAILED = "ExpansionFailed"
    FOREIGN_MEMBERS = "ForeignMembers"
    IMMUTABLE_FIELD = "ImmutableField"
    INSUFFICIENT_DISK = "InsufficientDisk"
    INVALID_SPEC = "InvalidSpec"
    JOIN_REFUSED = "JoinRefused"
    LAST_COPY = "LastCopy"
    MEMBER_EXPIRED = "MemberExpired"
    MEMBER_FENCED = "MemberFenced"
    MEMBER_LOST = "MemberLost"
    NAME_TAKEN = "NameTaken"
    NODE_UNREACHABLE = "NodeUnreachable"
    NO_MEMBERS = "NoMembers"
    ONE_WAY_SETTING = "OneWaySetting"
    OPERATION_FAILING = "OperationFailing"
    POD_FAILING = "PodFailing"
    POD_UNSCHEDULABLE = "PodUnschedulable"
    POD_REFUSED = "PodRefused"
    RECORD_MISSING = "RingRecordMissing"
    RECORD_UNREADABLE = "RingRecordUnreadable"
    REJECTED = "Rejected"
    REPLICATION_TOO_HIGH = "ReplicationTooHigh"
    SEED_UNREACHABLE = "SeedUnreachable"
    SETTING_REFUSED = "SettingRefused"
    SIMPLE_STRATEGY = "SimpleStrategy"
    SUPERUSER_REFUSED = "SuperuserRefused"
    TRANSPORTS_STOPPED = "TransportsStopped"
    UNKNOWN_MEMBER = "UnknownMember"
    VOLUME_SHRUNK = "VolumeShrunk"


class Rest(StrEnum):
    """Reasons for a cluster that its user has put to rest."""

    PAUSED = "Paused"
    STOPPED = "Stopped"


@dataclass(frozen=True)
class Wait:
    reason: Progress | Stall | Rest
    message: str

    @property
    def state(self) -> State:
        if isinstance(self.reason, Stall):
            return State.STALLED
        return State.SUSPENDED if isinstance(self.reason, Rest) else State.RECONCILING


@dataclass(frozen=True)
class Decision:
    record: RingRecord | None = None  # saved before the steps
    steps: tuple[Step, ...] = ()
    wait: Wait | None = None  # none: bookkeeping, after which another pass follows at once
    preconditions: tuple[Precondition, ...] = ()  # what must be as seen, or the record is not saved

    @property
    def acts(self) -> bool:
        return self.record is not None or bool(self.steps)


def waiting(reason: Progress | Stall | Rest, message: str, *steps: Step) -> Decision:
    return Decision(steps=steps, wait=Wait(reason, message))


def as_seen(kind: Kind, name: str, seen: Mapping[str, Obj]) -> Precondition:
    """Each kind has its own watch, so any may lag behind the record."""
    return Confirm(kind, seen[name]) if name in seen else ConfirmAbsent(kind, name)


def most_urgent(waits: Iterable[Wait | None]) -> Wait | None:
    present = [wait for wait in waits if wait]
    return min(present, key=_urgency, default=None)


def _urgency(wait: Wait) -> tuple[bool, bool]:
    """What needs the user comes first."""
    return wait.state is not State.STALLED, wait.reason not in _AWAITING_THE_USER
