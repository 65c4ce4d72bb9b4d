"""The moments that can be restored: what the storage holds, less what bypassed the commit log."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from shared.api.backups import UNCHANGED
from shared.api.operations import OperationType
from shared.api.phrases import clock, each_of
from shared.api.record import RingRecord
from shared.api.report import RecoveryWindow
from shared.api.sidecar import Archiving, Break, Result, Span

# An archive that is further behind than this is not merely between two turns.
PATIENCE = timedelta(minutes=2)
# A write is in a complete section of the commit log by then. The sidecar has the same figure.
LAG = timedelta(seconds=15)

LOADED = "SSTables were loaded"  # the cause that the sidecar gives for an import or a bulk load

_REBUILD = "Rebuild"  # a maintenance job, as the history names it
# Each of these streams or imports SSTables.
_BYPASSING: dict[str, str] = {
    OperationType.JOIN: "a member joined",
    OperationType.DECOMMISSION: "a member left",
    OperationType.REMOVE_NODE: "a member was removed",
    OperationType.REMOVE_SITE: "a site was removed",
    OperationType.REPLACE: "a member was replaced",
    OperationType.REPLICATE: "replication changed",
    _REBUILD: "a datacenter was rebuilt",
    OperationType.RESTORE_TABLES: "tables were restored",
}


@dataclass(frozen=True)
class Reach:
    """The moments that one backup is the base of."""

    span: Span
    until: datetime
    ended_by: str | None  # none while it grows

    @property
    def since(self) -> datetime:
        return self.span.since

    def covers(self, other: "Reach") -> bool:
        """Whether it goes on for at least as long."""
        return self.ended_by is None or (other.ended_by is not None and self.until >= other.until)


def breaks_in(record: RingRecord) -> tuple[Break, ...]:
    past = (
        Break(since=each.started, until=each.finished, cause=_BYPASSING[each.type])
        for each in record.history
        if each.type in _BYPASSING and UNCHANGED not in (each.detail or "")
    )
    running = (
        Break(since=each.since, cause=_BYPASSING[each.type])
        for each in record.operations
        if each.type in _BYPASSING
    )
    rebuilds = (
        Break(since=each.since, cause=_BYPASSING[_REBUILD])
        for each in record.maintenance
        if each.action == _REBUILD.lower()
    )
    return (*past, *running, *rebuilds)


def reaches(
    found: Result, record: RingRecord, states: Mapping[str, Archiving] | None = None
) -> list[Reach]:
    """Oldest first. `states` are what members last said, which may be older than a backup."""
    spans = sorted(found.spans, key=lambda each: each.since)
    # Nothing says when between two backups it was turned off. A restore finds that out itself.
    unlogged = (
        Break(since=e.began, until=e.since, cause=_unlogged(e)) for e in spans if e.undurable
    )
    breaks = sorted((*found.breaks, *breaks_in(record), *unlogged), key=lambda each: each.since)
    restores = [
        each.finished
        for each in record.history
        if (each.type, each.outcome) == (OperationType.RESTORE, "Succeeded")
    ]
    return [_reach(each, breaks, restores, states or {}) for each in spans]


def fits(reach: Reach, record: RingRecord) -> bool:
    return reach.span.timelines.keys() == record.local_members.keys()


def windows_of(found: Iterable[Reach]) -> tuple[RecoveryWindow, ...]:
    """In whole seconds, each of which can be restored."""
    merged: list[tuple[datetime, Reach]] = []
    for reach in found:
        if reach.ended_by and reach.until < reach.since:
            continue
        if not merged or (merged[-1][1].ended_by and merged[-1][1].until < reach.since):
            merged.append((reach.since, reach))
        elif reach.covers(merged[-1][1]):
            merged[-1] = merged[-1][0], reach
    return tuple(
        RecoveryWindow(
            since=(since + timedelta(microseconds=999_999)).replace(microsecond=0),
            until=last.until.replace(microsecond=0) if last.ended_by else None,
            ended_by=last.ended_by,
        )
        for since, last in merged
    )


def described(window: RecoveryWindow) -> str:
    end = f"{clock(window.until)}, when {window.ended_by}" if window.until else "now"
    return f"{clock(window.since)} to {end}"


def exactly(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat().replace("+00:00", "Z")


def _unlogged(span: Span) -> str:
    return f"{each_of(span.undurable, 'keyspace')} has durable_writes off"


def _reach(
    span: Span, breaks: list[Break], restores: list[datetime], states: Mapping[str, Archiving]
) -> Reach:
    if span.undurable:
        return Reach(span, span.began - timedelta(seconds=1), _unlogged(span))
    causes = [f"the archived commit log of {each} has a hole" for each in span.broken]
    restored = min((each for each in restores if each > span.began), default=None)
    causes += ["the ring was restored"] if restored else []
    causes += [
        f"{member} began another commit log"
        for member, timeline in sorted(span.timelines.items())
        if (state := states.get(member)) and state.timeline != timeline
        if state.through and state.through > span.since
    ]
    first = next((each for each in breaks if not each.until or each.until >= span.began), None)
    if first and (first.since <= span.until + PATIENCE or not causes):
        cause = causes[0] if restored and restored <= first.since else first.cause
        return Reach(span, min(span.until, first.since), cause)
    return Reach(span, span.until, causes[0] if causes else None)
