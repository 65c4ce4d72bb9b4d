"""Medusa's next steps for one cluster, from a snapshot and nothing else."""

from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta

from services.medusa.planning import (
    absences,
    backups,
    catalog,
    concerns,
    drills,
    entries,
    health,
    listing,
    schedules,
    store,
)
from services.medusa.planning.point_in_time import Recovery
from services.medusa.snapshot import Call, Outcome, ReadRing, Snapshot, Subject
from shared.api import kinds
from shared.api.drills import drilled_cluster
from shared.api.objects import is_deleting
from shared.api.sidecar import Action
from shared.api.steps import Delete, Ownership, Plan, SetStatus
from shared.workloads import build, plans, reports
from shared.workloads.changes import steps_for

BUSY_POLL = 1.0
_AWAY = timedelta(minutes=5)  # a member that returns after this has all its tries again


def plan(snapshot: Snapshot) -> Plan[Call | ReadRing]:
    view = snapshot.view
    if not view.active:
        return _withdraw(snapshot)
    if drilled := drilled_cluster(view.owner):
        return Plan(report=reports.ready(f"This is a drill of {drilled}, with no backups."))
    snapshot = replace(snapshot, in_use=snapshot.in_use | drills.backups_in_use(snapshot))
    if view.record and (restoring := view.record.restoring):  # it may have chosen its own backup
        snapshot = replace(snapshot, in_use=snapshot.in_use | {restoring.restore.asked.backup})
    snapshot = replace(snapshot, revised=entries.revised(snapshot))
    snapshot = replace(snapshot, revised=listing.marked(snapshot, snapshot.entries))
    # The store does not wait for the ring, which may have to be restored from it.
    workloads = store.children(snapshot) if store.is_needed(snapshot) else []
    # Medusa reads the schema and the token map, which takes no grant.
    role = [build.role(view, view.name(), view.name())] if view.record and view.record.auth else []
    recovery = Recovery(snapshot)
    marks, scheduled = schedules.serve(snapshot, recovery.protected)

    store_problem = reports.workload_problem(view, workloads) or store.awaits_keys(snapshot)
    no_store = store_problem if store.takes_new_backups(snapshot) else None
    unable = no_store or reports.ring_problem(view)
    checks = () if no_store else (*health.check_storage(snapshot), *listing.calls(snapshot))
    checks = (*checks, *recovery.calls())
    no_role = reports.data_problem(view, role)
    no_storage = health.storage_problem(snapshot)
    if not no_storage and listing.is_awaited(snapshot):
        no_storage = reports.waiting("CheckingStorage", f"Listing {snapshot.location.url}.")
    unready = unable or health.sidecar_problem(snapshot) or no_role
    # A sidecar that is broken is reported, but to a backup it is one more member that is down.
    obstacle = unable or health.lack_of_sidecars(snapshot) or no_role or no_storage
    verdict = backups.can_begin(snapshot, obstacle)

    report = schedules.problem(snapshot) or drills.problem(snapshot) or unready or no_storage
    unfinished = backups.waiting(snapshot) or any(
        each.running or each.erasure for each in snapshot.entries.values()
    )
    if view.paused and (unfinished or scheduled):
        report = report or reports.waiting("Paused", "A backup or a discard is due.")
    # Without a waiting backup, the ring is not asked whether it could do without a member.
    objection = verdict.objection if unfinished or not verdict.calls else None
    report = report or reports.ready(f"Backups go to {snapshot.location.url}.")
    report = report.copy_with(
        message=f"{report.message} {drills.news(snapshot)}".rstrip(),
        warnings=(
            *concerns.warnings(snapshot, objection),
            *drills.warnings(snapshot),
            *recovery.warnings(),
        ),
        degraded=(
            *concerns.degradations(snapshot, store_problem, objection),
            *drills.degradations(snapshot),
            *recovery.degradations(),
        ),
        backups=concerns.summary(snapshot).copy_with(recoverable=recovery.windows()),
    )
    work = list(backups.steps(snapshot, verdict))
    # The catalog's news come last, since `ringkeeper backup --list` then reads the record.
    as_it_was, latest = catalog.stored_and_wanted(snapshot)
    current = snapshot.catalog
    news = steps_for(latest, current, view.owner, Ownership.OWNED)
    # A drill comes after all else, so that a ring which is refused holds up no backup.
    drilling = drills.steps(snapshot)
    later = (*scheduled, *news, *(() if obstacle else recovery.steps()), *drilling)
    planned: Plan[Call | ReadRing] = plans.plan(
        view,
        [*workloads, *role, *marks, *drills.children(snapshot), *([as_it_was] if current else [])],
        report,
        complete=not store.awaits_keys(snapshot),
        then=(*checks, *entries.commit(snapshot, work), *later),
        wake_after=BUSY_POLL if unfinished and not obstacle else plans.CHECK_SECONDS,
    )
    if view.paused:  # status is still kept, and so are the record and the catalog behind it
        statuses = entries.commit(snapshot, (each for each in work if isinstance(each, SetStatus)))
        planned = replace(planned, steps=(*checks, *statuses, *news))
    if not unready and _is_unchecked(snapshot):
        # Or a restart of this service would make every cluster unready for a moment.
        return replace(planned, report=None)
    return planned


def what_matters(snapshot: Snapshot) -> Callable[[Subject, Outcome], bool]:
    """Which orders are still worth following, or remembering."""
    wanted = {
        (verb, entry.stored_id)
        for entry in snapshot.entries.values()
        if entry.erasure or entry.running
        for verb in ((Action.DELETE,) if entry.erasure else (Action.BACKUP, Action.FINISH))
    }
    listings = set(listing.Listings(snapshot).subjects.values())
    periodic = listings | Recovery(snapshot).subjects

    def matters(subject: Subject, outcome: Outcome) -> bool:
        if subject == health.CHECK:
            return outcome.order.id == health.identity(snapshot, snapshot.location)
        if subject == absences.TOPOLOGY:
            return len(snapshot.up) < len(snapshot.members) or bool(wanted)
        if outcome.error and outcome.finished and absences.time_down(snapshot, subject.pod) > _AWAY:
            return subject.verb is Action.DELETE and (subject.verb, subject.id) in wanted
        return subject in periodic or (subject.verb, subject.id) in wanted

    return matters


def _is_unchecked(snapshot: Snapshot) -> bool:
    if health.has_passed(snapshot) and listing.is_awaited(snapshot):
        last = listing.Listings(snapshot).last(snapshot.location)
        return not (last and last.error)
    return health.is_unchecked(snapshot)


def _withdraw(snapshot: Snapshot) -> Plan[Call]:
    """The record of backups goes with a cluster that erases its data, unless a backup needs it."""
    view, record = snapshot.view, snapshot.backup_record
    planned: Plan[Call] = plans.withdraw(view)
    planned = replace(planned, steps=(*drills.withdrawal(snapshot), *planned.steps))
    erases = is_deleting(view.owner) and any(isinstance(each, Delete) for each in planned.steps)
    if erases and record and not snapshot.backups:
        deletion = Delete(kinds.CONFIG_MAP, record, Ownership.FOREIGN)
        return replace(planned, steps=(deletion, *planned.steps))
    return planned
