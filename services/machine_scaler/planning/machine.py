"""A Machine as its set and its deployment read it, and the order in which machines go."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from shared.api import machines as api
from shared.api.machines import MachinePhase
from shared.api.objects import Obj, annotations_of, condition_of, is_deleting, name_of

TRIGGERED_PRIORITY = 1
DEFAULT_PRIORITY = 3
NEVER = datetime(1970, 1, 1, tzinfo=UTC)
_LAST_YEAR = 9000  # later times leave no room to count on from

_LEAST_USEFUL_FIRST = (
    MachinePhase.TERMINATING,
    MachinePhase.FAILED,
    MachinePhase.CRASH_LOOP,
    MachinePhase.UNKNOWN,
    MachinePhase.PENDING,
    MachinePhase.RUNNING,
)


def moment(text: str | None) -> datetime | None:
    """An RFC 3339 time to the second, or None for anything else."""
    try:
        parsed = datetime.fromisoformat(text or "")
    except ValueError:
        return None
    if parsed.tzinfo is None or parsed.year > _LAST_YEAR:
        return None
    return max(parsed, NEVER).astimezone(UTC).replace(microsecond=0)


def created_at(obj: Obj) -> datetime:
    return datetime.fromisoformat(obj["metadata"]["creationTimestamp"])


def stamp_of(obj: Obj) -> datetime | None:
    return moment(annotations_of(obj).get(api.STAMP))


def number_in(obj: Obj, annotation: str, default: int) -> int:
    try:
        return int(annotations_of(obj).get(annotation, ""))
    except ValueError:
        return default


def seconds_until(now: datetime, moments: Iterable[datetime | None]) -> float | None:
    """Until the first of these that is still to come."""
    return min(((m - now).total_seconds() for m in moments if m and m > now), default=None)


@dataclass(frozen=True, eq=False)
class Machine:
    obj: Obj

    @property
    def name(self) -> str:
        return name_of(self.obj)

    @property
    def status(self) -> Obj:
        return self.obj.get("status") or {}

    @property
    def deleting(self) -> bool:
        return is_deleting(self.obj)

    @property
    def phase(self) -> MachinePhase:
        if self.deleting:
            return MachinePhase.TERMINATING
        return MachinePhase(self.status.get("phase") or MachinePhase.PENDING)

    @property
    def joined_as(self) -> str | None:
        """Its Node, once that has been healthy. Kept outside status, which a backup drops."""
        return annotations_of(self.obj).get(api.JOINED)

    @property
    def node_name(self) -> str | None:
        return self.joined_as or self.status.get("nodeRef", {}).get("name")

    @property
    def doing(self) -> str:
        operation = self.status.get("lastOperation") or {}
        return f"Machine {self.name}: {operation.get('description', 'Not yet looked at.')}"

    @property
    def reason(self) -> str | None:
        return (self.status.get("lastOperation") or {}).get("reason")

    @property
    def mark(self) -> datetime | None:
        return moment(annotations_of(self.obj).get(api.MARK))

    @property
    def going(self) -> bool:
        """Nothing can save it any more."""
        return self.deleting or self.phase is MachinePhase.FAILED or self.mark is not None

    @property
    def requested(self) -> bool:
        """By presence: the autoscaler's value is not RFC 3339, and its clock is not ours."""
        return api.DELETE_MACHINE in annotations_of(self.obj)

    @property
    def holds_member(self) -> bool:
        return api.HOLDS_MEMBER in annotations_of(self.obj)

    @property
    def request_seen(self) -> datetime | None:
        return moment(annotations_of(self.obj).get(api.DELETE_MACHINE_SEEN))

    def request_expires(self, grace: timedelta) -> datetime | None:
        return self.request_seen + grace if self.requested and self.request_seen else None

    def request_has_expired(self, now: datetime, grace: timedelta) -> bool:
        expires = self.request_expires(grace)
        return expires is not None and expires <= now

    def is_due(self, stamp: datetime | None) -> bool:
        """Its set's replicas already allow for its deletion."""
        return self.mark is not None and stamp is not None and self.mark <= stamp

    def available_from(self, min_ready_seconds: int) -> datetime | None:
        healthy = condition_of(self.obj, "Healthy")
        if self.phase is not MachinePhase.RUNNING or healthy is None:
            return None
        since = datetime.fromisoformat(healthy["lastTransitionTime"])
        return since + timedelta(seconds=min_ready_seconds) if min_ready_seconds else NEVER

    def is_available(self, now: datetime, min_ready_seconds: int) -> bool:
        since = self.available_from(min_ready_seconds)
        return since is not None and since <= now

    @property
    def worth(self) -> tuple[bool, bool, int, datetime, int]:
        """The lowest goes first."""
        return (
            not (self.requested or self.mark),
            self.holds_member,
            number_in(self.obj, api.PRIORITY, DEFAULT_PRIORITY),
            self.mark or datetime.max.replace(tzinfo=UTC),
            _LEAST_USEFUL_FIRST.index(self.phase),
        )


def in_deletion_order(machines: Iterable[Machine]) -> list[Machine]:
    """Among equals the newest goes first, as it has had least time to gather pods."""
    return sorted(machines, key=lambda m: (m.worth, -created_at(m.obj).timestamp(), m.name))
