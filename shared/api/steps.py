"""What a planner may ask of Kubernetes. `shared.kube` carries each step out behind the fence."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Generic, TypeVar

from shared.api.kinds import Kind
from shared.api.objects import Obj
from shared.api.report import Report
from shared.api.sidecar import SidecarRequest


class Ownership(Enum):
    """How an object relates to the resource being reconciled."""

    OWNED = auto()  # stamped, and garbage-collected with its owner
    RETAINED = auto()  # stamped, and outlives its owner
    FOREIGN = auto()  # made by someone else (a pod, a claim, a task), so never stamped


@dataclass(frozen=True)
class Create:
    kind: Kind
    obj: Obj
    ownership: Ownership = Ownership.OWNED


@dataclass(frozen=True)
class Patch:
    """A JSON merge patch, conditional on `current`'s UID and resourceVersion.

    It also stamps the object, so a patch with no changes is an adoption.
    """

    kind: Kind
    current: Obj
    changes: Obj
    ownership: Ownership = Ownership.OWNED


@dataclass(frozen=True)
class Delete:
    """Conditional on `current`'s UID and resourceVersion."""

    kind: Kind
    current: Obj
    ownership: Ownership = Ownership.OWNED
    grace_seconds: int | None = None
    orphan: bool = False  # leave its dependents running


@dataclass(frozen=True)
class Evict:
    """Ask the disruption budget for this pod, by UID. A refusal is a wait, not a failure."""

    pod: Obj
    dry_run: bool = False  # only ask, so that the steps after it wait for the budget


@dataclass(frozen=True)
class Confirm:
    """Prove by a write that changes nothing that `current` is still the stored version.

    An API server can answer a read from the past, but a write is always judged by etcd. It goes
    before steps that carry no precondition of their own.
    """

    kind: Kind
    current: Obj


@dataclass(frozen=True)
class ConfirmAbsent:
    """As `Confirm`, for a name in the owner's namespace. A cache that lacks it may be behind."""

    kind: Kind
    name: str


@dataclass(frozen=True)
class Recheck:
    """As `Confirm` or `ConfirmAbsent`, but by a read, in which admission has no say.

    An object without the labels of `selector` counts as absent, since no cache would have it.
    """

    kind: Kind
    name: str
    current: Obj | None
    selector: Mapping[str, str]


@dataclass(frozen=True)
class PatchOwner:
    """A merge patch of the reconciled resource itself; dropped if its spec or metadata moved on."""

    changes: Obj


@dataclass(frozen=True)
class SetStatus:
    """Replace `current`'s whole status, conditional on its UID and resourceVersion."""

    kind: Kind
    current: Obj
    status: Obj


KubeStep = (
    Create | Patch | Delete | Evict | Confirm | ConfirmAbsent | Recheck | PatchOwner | SetStatus
)


# A controller's own step that can destroy data derives from one of these, so the fence checks it.
@dataclass(frozen=True)
class RemovesPods:
    pods: tuple[Obj, ...]


@dataclass(frozen=True, kw_only=True)
class DestroysMachine:
    node: str | None  # None if it never had one
    node_labels: Mapping[str, str]  # empty once the Node is gone
    of_rack: bool  # whether it was made for a rack of a ring


class OrdersSidecar:
    order: SidecarRequest  # one to delete erases a stored backup


OwnStep = TypeVar("OwnStep", covariant=True)


@dataclass(frozen=True)
class Plan(Generic[OwnStep]):
    """Steps run in order and stop at the first that fails."""

    steps: tuple[KubeStep | OwnStep, ...] = ()
    report: Report | None = None  # None leaves the last report standing
    wake_after: float | None = None  # seconds; None waits for a change
