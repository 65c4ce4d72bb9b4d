"""A cluster's operations and backups as one list, with who asked for each. Pure."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby

from services.cli.actors import Edit, edits_of, requester_of
from shared.api import kinds
from shared.api.backup_record import BackupEntry, entry_of
from shared.api.backups import RingBackupStatus
from shared.api.base import Model
from shared.api.objects import Obj, name_of, uid_of
from shared.api.record import RingRecord
from shared.api.task import TaskPhase

OPERATOR = "operator"  # what Ringkeeper did by itself, to carry out the spec or to heal the ring

_REQUEST_IN_CAUSE = re.compile(r"\b(RingTask|RingRestore) ([a-z0-9.-]+)")


@dataclass(frozen=True)
class Sources:
    record: RingRecord | None
    cluster: Obj | None = None
    backups: Sequence[BackupEntry] = ()
    requests: Sequence[Obj] = ()  # its RingTasks, RingRestores and RingBackups


class Entry(Model):
    id: str
    type: str
    node: str | None = None
    cause: str
    started: datetime
    finished: datetime | None = None
    outcome: str = TaskPhase.RUNNING.value
    detail: str | None = None
    by: str | None = None  # unknown once its request is deleted


def entries_of(sources: Sources) -> list[Entry]:
    """Oldest first, the running ones too."""
    requests = {(each["kind"], name_of(each)): each for each in sources.requests}

    def actor(entry: Entry) -> str | None:
        named = _REQUEST_IN_CAUSE.search(entry.cause)
        if named is None:
            return OPERATOR
        request = requests.get((named[1], named[2]))
        if request is None:
            return None
        created = datetime.fromisoformat(request["metadata"]["creationTimestamp"])
        is_namesake = entry.finished is not None and created > entry.finished
        return None if is_namesake else requester_of(request)

    operations = [each.copy_with(by=actor(each)) for each in _operations(sources.record)]
    return sorted((*operations, *_backups(sources)), key=lambda each: each.started)


def spec_edits(sources: Sources) -> list[Edit]:
    return edits_of(sources.cluster) if sources.cluster else []


def _operations(record: RingRecord | None) -> Iterator[Entry]:
    history = record.history if record else ()
    yield from _without_repeats([Entry.model_validate(each.wire()) for each in history])
    for live in record.operations if record else ():
        pods = ", ".join(target.pod for target in live.targets)
        yield Entry(id=live.id, type=live.type, node=pods, cause=live.cause, started=live.since)


def _without_repeats(entries: Sequence[Entry]) -> Iterator[Entry]:
    """A task that took one operation of its own name is recorded twice, and listed once."""

    def work(entry: Entry) -> tuple[str, str]:
        return entry.type.lower(), entry.cause

    times = Counter(map(work, entries))
    for (done, _), alike in groupby(entries, lambda each: (work(each), each.finished)):
        operation, *jobs = alike
        if len(jobs) == 1 and times[done] == 2 and _REQUEST_IN_CAUSE.search(operation.cause):
            yield operation.copy_with(detail=jobs[0].detail or operation.detail)
        else:
            yield from (operation, *jobs)


def _backups(sources: Sources) -> Iterator[Entry]:
    """The record outlives a RingBackup. One that was refused has only its status."""
    requests: dict[str, Obj] = {}
    statuses = {each.id: (each.name, each.shown) for each in sources.backups}
    for request in sources.requests:
        if request["kind"] != kinds.RING_BACKUP.name:
            continue
        if recorded := entry_of(request, sources.backups):
            requests[recorded.id] = request
        elif request.get("status") and not request["spec"].get("existing"):
            requests[uid_of(request)] = request
            status = RingBackupStatus.model_validate(request["status"])
            statuses[uid_of(request)] = name_of(request), status
    for backup_id, (name, status) in statuses.items():
        if started := status.started or status.finished:
            yield Entry(
                id=backup_id,
                type="Backup",
                cause=f"RingBackup {name}",
                started=started,
                finished=status.finished,
                outcome=status.phase.value,
                detail=status.size if status.phase is TaskPhase.SUCCEEDED else status.message,
                by=requester_of(requests[backup_id]) if backup_id in requests else None,
            )
