"""What the storage holds now. Only its answer makes a backup lost, never an error or silence."""

import re
from collections.abc import Iterator, Mapping
from datetime import timedelta

from services.medusa.planning import health
from services.medusa.planning.entries import finish_time
from services.medusa.snapshot import Call, Outcome, Question, Snapshot, Subject
from shared.api.backup_record import (
    REFRESH,
    BackupEntry,
    Erasure,
)
from shared.api.medusa import Storage
from shared.api.objects import annotations_of
from shared.api.sidecar import Action, SidecarRequest, StoredBackup

RELIST = timedelta(minutes=2)
RETRY = timedelta(seconds=5)
TRIES = 3
_REST = 20  # times as long as a listing took, so that a large bucket is listed less often


class Listings:
    """The last listing of each place where this cluster has backups."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        kept = (each.location for _, each in snapshot.backups if each)
        self.subjects = {
            place: Subject(Action.CATALOG, health.identity(snapshot, place))
            for place in dict.fromkeys((snapshot.location, *kept))
        }
        self._by_name = {
            place: {each.name: each for each in last.result.backups}
            for place in self.subjects
            if (last := self.last(place)) and last.result
        }

    def last(self, place: Storage) -> Outcome | None:
        return self._snapshot.outcomes.get(self.subjects[place]) if place in self.subjects else None

    def finding(self, entry: BackupEntry) -> StoredBackup | None:
        """None unless a listing that began after the backup ended has judged it."""
        last = self.last(entry.location)
        if not (last and last.result and last.began and last.began >= finish_time(entry)):
            return None
        found = self._by_name[entry.location].get(entry.name)
        if last.result.known_only:  # that sidecar takes an absent member for a missing part
            return None if entry.status.absent else found
        if found is None or found.id not in ("", _as_stored(entry, found).stored_id):
            return StoredBackup(name=entry.name, fault="the storage does not hold it")
        return found

    def is_whole(self, entry: BackupEntry) -> bool:
        """Whether a listing that has just ended says so."""
        found, last = self.finding(entry), self.last(entry.location)
        is_recent = last and last.finished and self._snapshot.view.now - last.finished <= RELIST
        return bool(found and not found.fault and is_recent)


def marked(snapshot: Snapshot, entries: Mapping[str, BackupEntry]) -> dict[str, BackupEntry]:
    """A backup whose files have come back is no longer lost."""
    listings = Listings(snapshot)

    def judged(entry: BackupEntry) -> BackupEntry:
        if not (entry.succeeded and (found := listings.finding(entry))):
            return entry
        entry = _as_stored(entry, found)
        return entry if entry.lost == bool(found.fault) else entry.copy_with(lost=not entry.lost)

    return {key: judged(each) for key, each in entries.items()}


def _as_stored(entry: BackupEntry, found: StoredBackup) -> BackupEntry:
    """An entry that was made again from its RingBackup does not know which attempt succeeded."""
    later = re.fullmatch(rf"{re.escape(entry.id)}-([0-9]{{1,6}})", found.id)
    return entry.copy_with(attempt=int(later[1])) if later and not entry.attempt else entry


def good_backups(snapshot: Snapshot) -> list[BackupEntry]:
    """A backup whose RingBackup is gone counts for as long as its storage is being listed."""
    places = Listings(snapshot).subjects
    return [
        each
        for each in snapshot.entries.values()
        if each.succeeded and not each.lost and each.lineage == snapshot.lineage
        if each.location in places
    ]


def calls(snapshot: Snapshot) -> Iterator[Call]:
    """One at a time, since a sidecar gives up a listing for a later one."""
    listings = Listings(snapshot)
    lasts = {place: listings.last(place) for place in listings.subjects}
    # A restore checks its backup on the first member, which an old sidecar would cut short.
    answering = [name for name in snapshot.able if not snapshot.sidecars.get(name)]
    contact = snapshot.new_contact or max(answering, default=None)
    if contact is None or any(each and not each.finished for each in lasts.values()):
        return
    for place, last in lasts.items():
        if place == snapshot.location and not health.has_passed(snapshot):
            continue  # the check makes the default store's bucket
        known = [
            each
            for each in snapshot.entries.values()
            if each.location == place
            and (each.succeeded or (each.erasure is Erasure.WITHDRAWN and each.finished))
        ]
        windows = place == snapshot.location and snapshot.view.spec.medusa.archives
        names = tuple(sorted({each.name for each in known}))
        question = Question(names, _refresh(snapshot), windows)
        order = SidecarRequest(
            verb=Action.CATALOG, id=snapshot.view.now.isoformat(), storage=place, windows=windows
        )
        call = Call(listings.subjects[place], contact, order, question)
        if due := snapshot.attempt(call, _pause(last, question, known)):
            yield from due
            return


def is_awaited(snapshot: Snapshot) -> bool:
    """The default store may have come back empty, so it is not ready until it has been listed."""
    place = snapshot.location
    if not health.is_default_store(snapshot, place):
        return False
    last = Listings(snapshot).last(place)
    has_backups = any(e.succeeded and e.location == place for e in snapshot.entries.values())
    return has_backups and not (last and (last.result or last.failures >= TRIES))


def errors(snapshot: Snapshot) -> Iterator[str]:
    listings = Listings(snapshot)
    for place in listings.subjects:
        if (last := listings.last(place)) and last.failures >= TRIES:
            yield f"{place.url} cannot be listed: {last.error}."


def _pause(last: Outcome | None, question: Question, known: list[BackupEntry]) -> timedelta:
    if not (last and last.began and last.finished) or last.question != question:
        return timedelta()
    if last.error:
        return RETRY if last.failures < TRIES else RELIST
    if any(finish_time(each) > last.began for each in known):
        return RETRY
    return max(RELIST, _REST * (last.finished - last.began))


def _refresh(snapshot: Snapshot) -> str:
    stored = snapshot.catalog
    return annotations_of(stored).get(REFRESH, "")[:64] if stored else ""
