"""All that the planner knows of one cluster's backups at one moment."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from shared.api import backup_record, drills, kinds
from shared.api.backup_record import BackupEntry
from shared.api.caching import cached_property
from shared.api.drills import DrillRecord, Position, Run
from shared.api.medusa import Storage
from shared.api.names import record_name
from shared.api.node import pod_format
from shared.api.objects import Obj, is_deleting, key_of, name_of, uid_of
from shared.api.record import RingRecord
from shared.api.requests import has_ended
from shared.api.sidecar import Action, Result, SidecarRequest, has_sidecar
from shared.api.steps import OrdersSidecar
from shared.workloads import pods
from shared.workloads.view import View


class Subject(NamedTuple):
    verb: Action
    id: str = ""
    pod: str = ""  # where any member's sidecar will not do


class Question(NamedTuple):
    """What a listing of the storage is asked for. It is asked again when this changes."""

    names: tuple[str, ...] = ()  # the backups that should be there
    refresh: str = ""
    windows: bool = False  # with the moments that can be restored


@dataclass(frozen=True)
class Call(OrdersSidecar):
    """Gives a sidecar an order, in the background."""

    subject: Subject
    pod: str
    order: SidecarRequest
    question: Question = field(default_factory=Question)


@dataclass(frozen=True)
class Outcome:
    """Remembered only in memory: each order can be repeated, so a crash just gives it again."""

    order: SidecarRequest
    finished: datetime | None = None  # while it runs again, the other fields are the last try's
    result: Result | None = None
    error: str | None = None
    failures: int = 0  # in a row, not counting tries that were never answered
    silent_since: datetime | None = None
    began: datetime | None = None
    question: Question = field(default_factory=Question)


@dataclass(frozen=True)
class ReadRing:
    """Reads every row of a drill's ring, in the background, from the run's position on."""

    run: Run


@dataclass(frozen=True)
class Reading:
    ring_uid: str | None
    position: Position
    advanced: datetime  # when it last got further
    error: str | None = None  # of the last try since then
    finished: datetime | None = None


@dataclass(frozen=True)
class DrillView:
    ring: Obj | None = None  # whichever K8ssandra has the name that the running drill chose
    record: RingRecord | None = None  # of that ring
    marked: tuple[str, ...] = ()  # the K8ssandras that are labelled as this cluster's drills
    reading: Reading | None = None
    refusals: Mapping[str, str] = field(default_factory=dict)  # why a ring could not be created
    watched_since: datetime | None = None  # by this process, without a pause


@dataclass(frozen=True)
class Snapshot:
    view: View
    outcomes: Mapping[Subject, Outcome] = field(default_factory=dict)
    # By member whose pod is ready: what its sidecar's health check found wrong, if anything.
    sidecars: Mapping[str, str | None] = field(default_factory=dict)
    down_since: Mapping[str, datetime] = field(default_factory=dict)  # by member that is not `up`
    in_use: frozenset[str] = frozenset()  # backups that a restore in this namespace is to read
    revised: Mapping[str, BackupEntry] | None = None  # the entries as this pass will store them
    helper_image: str = "ringkeeper"  # of the default store's proxy
    drill: DrillView = field(default_factory=DrillView)

    @cached_property
    def location(self) -> Storage:
        return self.view.spec.medusa.location(key_of(self.view.owner))

    @property
    def backup_record(self) -> Obj | None:
        return self.view.get(kinds.CONFIG_MAP, backup_record.record_name(self.view.cluster))

    @property
    def catalog(self) -> Obj | None:
        return self.view.get(kinds.CONFIG_MAP, backup_record.catalog_name(self.view.cluster))

    @cached_property
    def stored(self) -> Mapping[str, BackupEntry]:
        return backup_record.read_entries(self.backup_record)

    @property
    def entries(self) -> Mapping[str, BackupEntry]:
        """By ID, including those whose RingBackup is gone."""
        return self.stored if self.revised is None else self.revised

    @property
    def running_backup(self) -> str | None:
        return next((each.name for each in self.entries.values() if each.running), None)

    @cached_property
    def backups(self) -> list[tuple[Obj, BackupEntry | None]]:
        """The RingBackups, oldest first."""
        namesakes = defaultdict(list)
        for entry in self.entries.values():
            namesakes[entry.name].append(entry)
        found = [
            (each, backup_record.entry_of(each, namesakes[name]))
            for name, each in self.view.objects.get(kinds.RING_BACKUP, {}).items()
            if not is_deleting(each)
        ]
        return sorted(found, key=_age)

    @cached_property
    def resources(self) -> dict[str, Obj]:
        """The RingBackup of each entry that has one, by ID."""
        return {entry.id: backup for backup, entry in self.backups if entry}

    @property
    def drill_record(self) -> Obj | None:
        return self.view.get(kinds.CONFIG_MAP, drills.record_name(self.view.cluster))

    @cached_property
    def drills(self) -> DrillRecord:
        return drills.read_drills(self.drill_record) if self.drill_record else DrillRecord()

    @property
    def ring_record(self) -> Obj | None:
        return self.view.get(kinds.CONFIG_MAP, record_name(self.view.cluster))

    @cached_property
    def lineage(self) -> str:
        """It differs for a ring that was made anew under the same name."""
        return uid_of(self.ring_record) if self.ring_record else ""

    @cached_property
    def of_this_ring(self) -> list[tuple[Obj, BackupEntry | None]]:
        return [(b, e) for b, e in self.backups if e is None or e.lineage == self.lineage]

    @cached_property
    def members(self) -> dict[str, Obj | None]:
        """Each member's pod."""
        names = sorted(self.view.record.local_members) if self.view.record else ()
        return {name: self.view.get(kinds.POD, name) for name in names}

    @cached_property
    def reachable(self) -> dict[str, Obj]:
        """The members whose sidecar may be running, whether or not Cassandra is."""
        return {
            name: pod
            for name, pod in self.members.items()
            if pod and pods.address_of(pod) and has_sidecar(pod)
        }

    @cached_property
    def able(self) -> dict[str, Obj]:
        """The members that are ready and have a sidecar."""
        return {name: pod for name, pod in self.reachable.items() if pods.is_ready(pod)}

    @cached_property
    def up(self) -> list[str]:
        """The members that could make their part of a backup now."""
        footprints = self.view.record.footprints if self.view.record else ()
        unfit = {pod for each in footprints for pod in each.discarded} | self.idle.keys()
        return [name for name in self.able if not self.sidecars.get(name) and name not in unfit]

    @cached_property
    def idle(self) -> dict[str, str]:
        """The datacenter of each member whose datacenter does not serve."""
        racks = {each: name for name, dc in self.view.idle.items() for each in dc.racks.values()}
        return {
            pod: racks[rack] for pod in self.members if (rack := pod.rpartition("-")[0]) in racks
        }

    @property
    def is_restoring(self) -> bool:
        restores = self.view.objects.get(kinds.RING_RESTORE, {}).values()
        is_running = bool(self.view.record and self.view.record.restoring)
        return is_running or not all(map(has_ended, restores))

    @property
    def contact(self) -> str | None:
        return next((name for name in self.able if not self.sidecars.get(name)), None)

    @property
    def new_contact(self) -> str | None:
        """A member that is up, and whose sidecar knows every verb."""
        return next((name for name in self.up if pod_format(self.able[name]) > 1), None)

    def attempt(self, call: Call, pause: timedelta) -> tuple[Call, ...]:
        """Unless it is running, or has only just ended."""
        last = self.outcomes.get(call.subject)
        if last and (last.finished is None or self.view.now - last.finished < pause):
            return ()
        return (call,)


def _age(pair: tuple[Obj, BackupEntry | None]) -> tuple[datetime, str]:
    backup, entry = pair
    created = datetime.fromisoformat(backup["metadata"]["creationTimestamp"])
    return (entry and entry.status.started) or created, name_of(backup)
