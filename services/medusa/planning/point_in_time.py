"""Keeping commit logs archived, a base backup under them, and no more of either than is needed.

Status names no time that moves while all is well, so an idle cluster causes no writes.
"""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta

from services.medusa.planning import backups, health
from services.medusa.planning.entries import finish_time
from services.medusa.planning.listing import Listings
from services.medusa.snapshot import Call, Snapshot, Subject
from shared.api import kinds, labels, names, windows
from shared.api.backups import BASE, LONGEST_NAME
from shared.api.node import pod_format
from shared.api.objects import Obj, condition_of, labels_of, name_of, uid_of
from shared.api.phrases import clock, listed
from shared.api.report import Concern, RecoveryWindow
from shared.api.sidecar import Action, Archiving, Result, SidecarRequest
from shared.api.steps import Create, KubeStep, Ownership, Patch
from shared.api.windows import Reach

POLL = timedelta(seconds=10)  # it also starts the archiver again, after a failure
RETRY = timedelta(seconds=2)
RETRIM = timedelta(minutes=30)
BETWEEN_BASES = timedelta(minutes=15)  # unless the last ones served their purpose
_MOST_RECENT_BASES = 4
_STEADY = timedelta(minutes=1)  # longer than a roll leaves every member ready
TRIM = Subject(Action.TRIM)
_MOST_WINDOWS = 20


class Recovery:
    """What is known of one cluster's archive. Without pointInTime, all its answers are empty."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, view = snapshot, snapshot.view
        self._record = view.record if view.spec.medusa.archives else None
        self._horizon = view.now - timedelta(days=view.spec.medusa.point_in_time.keep_days)
        self._states: dict[str, Archiving] = {
            subject.pod: last.result.archiving
            for subject in self._archivers()
            if (last := snapshot.outcomes.get(subject)) and last.result and last.result.archiving
        }
        self._timelines = {pod: each.timeline for pod, each in self._states.items()}
        self._listing = Listings(snapshot).last(snapshot.location) if self._record else None
        last = self._listing
        self._found: Result | None = last.result if last and last.question.windows else None
        self._reaches: list[Reach] = []
        if self._found and self._record:
            self._reaches = windows.reaches(self._found, self._record, self._states)

    @property
    def subjects(self) -> set[Subject]:
        return {*self._archivers(), TRIM} if self._record else set()

    @property
    def protected(self) -> frozenset[str]:
        """The backups that a schedule's retention must leave: one a day, and one after each gap."""
        kept: list[Reach] = []
        for each in self._needed():
            if not (kept and kept[-1].since.date() == each.since.date() and kept[-1].covers(each)):
                kept.append(each)
        return frozenset(each.span.backup for each in kept)

    def calls(self) -> Iterator[Call]:
        """These go on while the cluster is paused."""
        snapshot = self._snapshot
        order = SidecarRequest(
            verb=Action.ARCHIVE,
            id="commit log",
            storage=snapshot.location,
            create_bucket=health.is_default_store(snapshot, snapshot.location),
            bandwidth=snapshot.view.spec.medusa.bytes_per_second,
        )
        for subject in self._archivers():
            pause = POLL if self._timelines.get(subject.pod) else RETRY
            yield from snapshot.attempt(Call(subject, subject.pod, order), pause)

    def steps(self) -> Iterator[KubeStep | Call]:
        snapshot, record = self._snapshot, self._record
        if not (record and self._is_current()) or snapshot.is_restoring:
            return
        # Each order takes memory in the sidecar, and a backup's takes the most.
        if snapshot.new_contact and not snapshot.running_backup:
            call, last = self._trimming(), snapshot.outcomes.get(TRIM)
            pause = health.RECHECK if last and last.error else RETRIM
            is_same = last and last.order.id == call.order.id
            yield from snapshot.attempt(call, pause if is_same else RETRY)
        yield from self._discards()
        if self._wants_base():
            yield Create(kinds.RING_BACKUP, self._next_base(), Ownership.FOREIGN)

    def windows(self) -> tuple[RecoveryWindow, ...] | None:
        if self._record is None:
            return None
        stops = {pod: each.through for pod, each in self._behind().items()}
        silent = [pod for pod in self._snapshot.members if pod not in self._states]
        if self._found is None:
            return tuple(_closed(each, stops) for each in self._published())
        fitting = (each for each in self._reaches if windows.fits(each, self._record))
        listed_at = (self._listing and self._listing.began) or self._snapshot.view.now
        found = [
            replace(each, ended_by=_stopped([*stops, *silent]))
            if each.ended_by is None and listed_at - max(each.since, each.until) > windows.PATIENCE
            else each
            for each in fitting
        ]
        return tuple(_closed(each, stops) for each in windows.windows_of(found)[-_MOST_WINDOWS:])

    def degradations(self) -> Iterator[Concern]:
        if not (behind := self._behind()):
            return
        pod, state = min(behind.items(), key=lambda each: (not each[1].error, each[0]))
        since = f" since {clock(state.through)}" if state.through else ""
        cause = f" On {pod}: {state.error}." if state.error else ""
        spool = "Segments wait on the data volume, up to a tenth of it, and are then dropped."
        if losing := [name for name, each in behind.items() if each.losing]:
            spool = f"Segments of {listed(losing)} are being dropped, which leaves a gap."
        message = f"The commit log of {listed(behind)} has not been archived{since}.{cause} {spool}"
        yield Concern(reason="CommitLogsNotArchived", message=message)

    def warnings(self) -> Iterator[Concern]:
        shown = self.windows() or ()
        if self._found is None or (shown and shown[-1].until is None):
            return
        ended_by = (self._reaches and self._reaches[-1].ended_by) or (shown and shown[-1].ended_by)
        cause = f"The last window ended: {ended_by}. " if ended_by else ""
        yield Concern(
            reason="NoRecoveryWindow",
            message=f"The present moment could not be restored. {cause}A window begins with the "
            "next backup that every member takes part in.",
        )

    def _archivers(self) -> list[Subject]:
        """A new pod is asked at once, and so is every pod once the storage has changed."""
        snapshot = self._snapshot
        return [
            Subject(Action.ARCHIVE, f"{uid_of(pod)} {snapshot.location.url}", name)
            for name, pod in (snapshot.reachable.items() if self._record else ())
            if pod_format(pod) > 1
        ]

    def _behind(self) -> dict[str, Archiving]:
        now = self._snapshot.view.now
        return {
            pod: each
            for pod, each in self._states.items()
            if each.losing or now - max(each.through or each.since, each.since) > windows.PATIENCE
        }

    def _growing(self) -> list[Reach]:
        return [each for each in self._reaches if each.ended_by is None and self._fits(each)]

    def _fits(self, reach: Reach) -> bool:
        return self._record is not None and windows.fits(reach, self._record)

    def _needed(self) -> list[Reach]:
        """All that reach past the horizon, less those that a later one before it stands in for."""
        before = [each for each in self._reaches if each.since <= self._horizon]
        return [
            each
            for each in self._reaches
            if each.ended_by is None or each.until >= max(self._horizon, each.since)
            if not any(other.since > each.since and other.covers(each) for other in before)
        ]

    def _is_current(self) -> bool:
        """Whether the last listing began after every backup had ended."""
        last, entries = self._listing, self._snapshot.entries.values()
        if not (self._found and last and last.began and last.finished):
            return False
        return not any(each.succeeded and finish_time(each) > last.began for each in entries)

    def _trimming(self) -> Call:
        snapshot = self._snapshot
        past = tuple(b for b in windows.breaks_in(self._record) if b.until) if self._record else ()
        keep = tuple(e.span.backup for e in self._needed() if e.span.began < self._horizon + RETRIM)
        order = SidecarRequest(
            verb=Action.TRIM,
            id=hashlib.sha256(f"{snapshot.location} {past[-1:]} {keep}".encode()).hexdigest()[:16],
            storage=snapshot.location,
            members=dict.fromkeys(snapshot.members, ""),
            breaks=past,
            horizon=self._horizon,
            keep=keep,
        )
        return Call(TRIM, snapshot.new_contact or "", order)

    def _discards(self) -> Iterator[KubeStep]:
        """Only while another base has a window that grows."""
        needed = {each.span.backup for each in self._needed()} | self._snapshot.in_use
        for backup, entry in self._snapshot.of_this_ring if self._growing() else ():
            if not (entry and entry.finished and BASE in labels_of(backup)):
                continue
            is_over = not entry.succeeded or finish_time(entry) < self._horizon
            if is_over and entry.name not in needed and not backup["spec"].get("discard"):
                changes = {"spec": {"discard": True}}
                yield Patch(kinds.RING_BACKUP, backup, changes, Ownership.FOREIGN)

    def _wants_base(self) -> bool:
        snapshot, record = self._snapshot, self._record
        if record is None or any(each.since > self._horizon for each in self._growing()):
            return False
        is_archiving = all(self._timelines.get(pod) for pod in snapshot.members)
        is_busy = backups.waiting(snapshot) or not all(
            e.finished for e in snapshot.entries.values()
        )
        is_whole = len(snapshot.up) == len(snapshot.members)
        is_whole = (
            is_whole and not record.reshaping and all(b.until for b in windows.breaks_in(record))
        )
        if not (is_archiving and is_whole) or is_busy or self._behind():
            return False
        newest = self._reaches[-1].span if self._reaches else None
        if newest and newest.undurable and newest.since > self._horizon:
            return False
        made = [e for b, e in snapshot.of_this_ring if e and BASE in labels_of(b)]
        recent = [e.name for e in made if snapshot.view.now - finish_time(e) <= BETWEEN_BASES]
        served = {each.span.backup for each in self._reaches if not each.span.broken}
        # A base that began between two restarts of a roll lacks a member, and so opens no window.
        # That says nothing against the next one, once the roll is over.
        if self._is_steady():
            served |= {each.name for each in made if each.status.absent}
        # Where SSTables are loaded all day, each base would be in vain.
        loaded = {each.span.backup for each in self._reaches if each.ended_by == windows.LOADED}
        is_loading = len(loaded.intersection(recent)) > 1
        return len(recent) < _MOST_RECENT_BASES and served.issuperset(recent) and not is_loading

    def _is_steady(self) -> bool:
        now, members = self._snapshot.view.now, self._snapshot.members.values()
        changes = ((condition_of(p, "Ready") or {}).get("lastTransitionTime") for p in members if p)
        return all(now - datetime.fromisoformat(each) >= _STEADY for each in changes if each)

    def _next_base(self) -> Obj:
        """Numbered, so that a pass which cannot see the last one yet makes no second."""
        cluster = self._snapshot.view.cluster
        taken = [name_of(each) for each, _ in self._snapshot.backups]
        taken += [each.name for each in self._found.backups] if self._found else []
        numbers = (int(found[1]) for each in taken if (found := re.search(r"-base-(\d+)$", each)))
        name = names.child_name(
            cluster, "base", str(max(numbers, default=0) + 1), limit=LONGEST_NAME
        )
        return {
            "metadata": {"name": name, "labels": {labels.CLUSTER: cluster, BASE: "true"}},
            "spec": {"cluster": cluster},
        }

    def _published(self) -> list[RecoveryWindow]:
        """What status said last stands while the storage cannot be listed."""
        said = (self._snapshot.view.owner.get("status") or {}).get("backups") or {}
        return [RecoveryWindow.model_validate(each) for each in said.get("recoverable", ())]


def _closed(window: RecoveryWindow, stops: dict[str, datetime | None]) -> RecoveryWindow:
    if window.until or not stops:
        return window
    until = min((each or window.since) for each in stops.values()) - windows.LAG
    until = max(until, window.since).replace(microsecond=0)
    return window.copy_with(until=until, ended_by=_stopped(list(stops)))


def _stopped(pods: list[str]) -> str:
    return f"{listed(pods) or 'a member'} stopped archiving"
