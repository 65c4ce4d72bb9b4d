"""Choosing the backup from which the archived commit logs lead to a moment. Nothing is changed."""

from dataclasses import replace
from datetime import datetime, timedelta

from services.cassandra.model.commands import CallSidecar
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Decision, Progress, waiting
from services.cassandra.planning.operations.restore import restore_sources
from services.cassandra.planning.operations.restore.restore_sources import (
    UNANSWERED_PAUSE,
    OtherShape,
    Source,
    Unusable,
)
from shared.api import windows
from shared.api.medusa import RestoreFrom
from shared.api.objects import key_of
from shared.api.sidecar import Action, Result, SidecarRequest
from shared.api.windows import Reach

_ARCHIVE_PAUSE = timedelta(seconds=5)
_MOST_WINDOWS = 3
_OTHER_SHAPE = "the ring had another shape then, and commit logs fit only the same members"


def choose(
    state: ClusterState, request: str, at: datetime
) -> tuple[RestoreFrom, Source] | Unusable | Decision:
    base = _base(state, request, at)
    if not isinstance(base, Reach):
        return base
    # By its place, since a RingBackup of that name may be another cluster's.
    location = restore_sources.medusa_of(state).location(key_of(state.snapshot.owner))
    asked = RestoreFrom(backup=base.span.backup, storage=location)
    found = restore_sources.for_members(state, request, asked)
    if isinstance(found, OtherShape):
        return Unusable(_OTHER_SHAPE)
    if not isinstance(found, Source):
        return found
    # What a member missed while it was down was in hints, which are not archived.
    members, parts = state.record.local_members, dict(found.parts)
    for pod, part in found.parts.items():
        if part.name in base.span.away or pod in state.down or part.host_id != members[pod].host_id:
            parts[pod] = part.copy_with(unfilled=True)
    return asked, replace(found, parts=parts)


def _base(state: ClusterState, request: str, at: datetime) -> Reach | Unusable | Decision:
    medusa, members = restore_sources.medusa_of(state), sorted(state.record.local_members)
    if not medusa.archives:
        return Unusable("medusa.enabled and medusa.pointInTime.enabled must be true")
    if at > state.now:
        return Unusable("it is in the future")
    if wait := restore_sources.await_sidecars(state, members):
        return wait
    location = medusa.location(key_of(state.snapshot.owner))
    order = SidecarRequest(verb=Action.WINDOW, id=request, storage=location, at=at)
    name, command = f"window-{request}", CallSidecar(members[0], order)
    job = state.snapshot.jobs.get(name)
    if job and job.failure:
        return Unusable(job.failure)
    if not (job and job.finished and isinstance(job.result, Result)):
        detail = f": {job.error}" if job and job.error else ""
        steps = state.attempt(name, command, UNANSWERED_PAUSE)
        return waiting(Progress.RESTORING, f"Checking the archived commit logs{detail}.", *steps)
    found = windows.reaches(job.result, state.record)
    earlier = [each for each in found if each.since <= at]
    if holding := [each for each in earlier if at <= each.until]:
        fitting = [each for each in holding if windows.fits(each, state.record)]
        return fitting[-1] if fitting else Unusable(_OTHER_SHAPE)
    if earlier and earlier[-1].ended_by is None and job.finished - at < windows.PATIENCE:
        message = f"Waiting for the commit logs up to {windows.exactly(at)} to be archived."
        return waiting(Progress.RESTORING, message, *state.attempt(name, command, _ARCHIVE_PAUSE))
    return Unusable(_outside([each for each in found if windows.fits(each, state.record)], at))


def _outside(found: list[Reach], at: datetime) -> str:
    ended = (replace(each, ended_by=each.ended_by or "the archive ends") for each in found)
    if not (known := windows.windows_of(ended)):
        return "there is no window yet. One begins with a backup that every member takes part in"
    where = "in a gap" if known[0].since < at < known[-1].since else "outside the window"
    nearest = sorted(known, key=lambda w: min(abs(at - w.since), abs(at - (w.until or w.since))))
    shown = sorted(nearest[:_MOST_WINDOWS], key=lambda each: each.since)
    return f"it is {where}. Choose from {'; or from '.join(map(windows.described, shown))}"
