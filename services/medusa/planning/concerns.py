"""What the cluster's status says of its backups."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from services.medusa.planning import absences, backups, listing, schedules, store
from services.medusa.planning.entries import finish_time
from services.medusa.snapshot import Snapshot
from shared.api.backup_record import BackupEntry
from shared.api.backups import SCHEDULE
from shared.api.objects import labels_of, name_of
from shared.api.phrases import clock, listed
from shared.api.report import BackupSummary, Concern, Report, State
from shared.api.task import TaskPhase

LATEST_START = timedelta(minutes=15)  # after its turn; the next turn, if that comes sooner


def summary(snapshot: Snapshot) -> BackupSummary:
    last = _last_good(snapshot)
    finished = last.status.finished if last else None
    due = min((turn for _, turn, _ in schedules.turns_after(snapshot, finished)), default=None)
    return BackupSummary(last_name=last.name if last else None, last_finished=finished, due_by=due)


def warnings(snapshot: Snapshot, objection: str | None) -> Iterator[Concern]:
    """`objection` is why no backup could begin now."""
    if snapshot.view.spec.medusa.storage is None:
        yield Concern(
            reason="BackupsInCluster",
            message="Backups are on one volume in this Kubernetes cluster, and share its fate. "
            "Set medusa.storage to keep them elsewhere.",
        )
    yield from store.warnings(snapshot)
    if inherited := [
        entry.name
        for backup, entry in snapshot.backups
        if entry and snapshot.lineage and entry.lineage != snapshot.lineage
        if SCHEDULE in labels_of(backup)
    ]:
        yield Concern(
            reason="BackupsOfEarlierRing",
            message=f"Retention leaves {len(inherited)} backups of an earlier ring of this name "
            f"alone, up to {inherited[-1]}. Discard them once they are not needed.",
        )
    if objection and not snapshot.running_backup:
        for backup, _ in backups.waiting(snapshot)[:1]:
            created = datetime.fromisoformat(backup["metadata"]["creationTimestamp"])
            if snapshot.view.now - created >= absences.GRACE / 2:
                message = f"RingBackup {name_of(backup)} cannot begin. {objection}"
                yield Concern(reason="BackupWaiting", message=message)
    if (last := _last_good(snapshot)) and last.status.absent:
        yield Concern(
            reason="BackupWithoutMembers",
            message=f"The last backup, {last.name}, was made without {listed(last.status.absent)}. "
            "It has every token range, but no write that only those had received.",
        )
    if errors := list(listing.errors(snapshot)):
        message = f"{errors[0]} Its backups are shown as they were last seen, and retention waits."
        yield Concern(reason="BackupsUnverified", message=message)


def degradations(
    snapshot: Snapshot, store_problem: Report | None, objection: str | None
) -> Iterator[Concern]:
    yield from _losses(snapshot)
    is_broken = store_problem and store_problem.state is State.STALLED
    if store_problem and is_broken and not store.takes_new_backups(snapshot):
        yield Concern(
            reason="StoreUnavailable",
            message=f"Older backups are in the default store. {store_problem.message} If it is "
            "lost, delete their RingBackups.",
        )
    ended = [
        each for _, each in snapshot.of_this_ring if each and each.finished and not each.erasure
    ]
    if ended and ended[-1].status.phase is TaskPhase.FAILED:
        message = f"RingBackup {ended[-1].name} failed. {ended[-1].status.message}"
        yield Concern(reason="BackupFailed", message=message)
    if invalid := schedules.problem(snapshot):
        yield Concern(reason="BackupOverdue", message=f"It makes no backup: {invalid.message}")
    else:
        yield from _overdue(snapshot, objection)


def _losses(snapshot: Snapshot) -> Iterator[Concern]:
    """One without a RingBackup matters until a later backup stands in for it."""
    last = _last_good(snapshot)
    lost = [
        each.name
        for each in sorted(snapshot.entries.values(), key=finish_time, reverse=True)
        if each.lost and each.succeeded
        if each.id in snapshot.resources or not last or finish_time(last) < finish_time(each)
    ]
    if lost:
        yield Concern(
            reason="BackupsLost",
            message=f"The storage has lost all or part of backup {listed(lost)}. Make a new "
            "backup, and discard the lost ones or put their files back.",
        )


def _overdue(snapshot: Snapshot, objection: str | None) -> Iterator[Concern]:
    last, busy = _last_good(snapshot), snapshot.running_backup
    since = last.status.finished if last else None
    for name, turn, following in schedules.turns_after(snapshot, since):
        is_working = busy and not snapshot.view.paused
        if snapshot.view.now > (following if is_working else min(following, turn + LATEST_START)):
            why = f"RingBackup {busy} is still running." if is_working else objection or ""
            message = f"Schedule {name} has lacked a backup since {clock(turn)}. {why}"
            yield Concern(reason="BackupOverdue", message=message.rstrip())
            return


def _last_good(snapshot: Snapshot) -> BackupEntry | None:
    return max(listing.good_backups(snapshot), key=finish_time, default=None)
