"""Medusa's next steps for one cluster, from a snapshot and nothing else."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from services.medusa.planning import backups, health, schedules, store
from services.medusa.snapshot import Call, Outcome, Snapshot, Subject
from shared.api.backups import SCHEDULE
from shared.api.objects import Obj, labels_of
from shared.api.record import Phase, read_record
from shared.api.report import Concern, Report, State
from shared.api.sidecar import Verb
from shared.api.steps import Plan, SetStatus
from shared.api.task import TaskPhase
from shared.workloads import build, plans, reports

BUSY_POLL = 1.0


def plan(snapshot: Snapshot) -> Plan[Call]:
    view = snapshot.view
    if not view.active:
        return plans.withdraw(view)
    # The store does not wait for the ring, which may have to be restored from it.
    workloads = store.children(snapshot) if store.is_needed(snapshot) else []
    # Medusa reads the schema and the token map, which takes no grant.
    role = [build.role(view, view.name(), view.name())] if view.record and view.record.auth else []
    marks, scheduled = schedules.serve(snapshot)

    store_problem = reports.workload_problem(view, workloads) or store.awaits_keys(snapshot)
    unable = (
        (store_problem if store.takes_new_backups(snapshot) else None)
        or reports.ring_problem(view)
        or health.sidecar_problem(snapshot)
    )
    checks = () if unable else health.check_storage(snapshot)
    unready = unable or reports.data_problem(view, role)
    problem = unready or health.storage_problem(snapshot)
    report = schedules.problem(snapshot) or problem
    unfinished = any(not (each and each.finished) for _, each in snapshot.backups)
    if view.paused and (unfinished or scheduled):
        report = report or reports.waiting("Paused", "A backup or a discard is due.")
    report = (report or reports.ready(f"Backups go to {snapshot.location.url}.")).but(
        warnings=tuple(_warnings(snapshot)),
        degraded=tuple(_degradations(snapshot, store_problem)),
        backups=schedules.summary(snapshot),
    )
    work = tuple(backups.steps(snapshot, problem))
    planned: Plan[Call] = plans.plan(
        view,
        [*workloads, *role, *marks],
        report,
        complete=not store.awaits_keys(snapshot),
        then=(*checks, *work, *scheduled),
        wake_after=BUSY_POLL if unfinished and not problem else plans.CHECK_SECONDS,
    )
    if view.paused:  # status is still kept
        statuses = (each for each in work if isinstance(each, SetStatus))
        planned = replace(planned, steps=(*checks, *statuses))
    if not unready and health.is_unchecked(snapshot):
        # Or a restart of this service would make every cluster unready for a moment.
        return replace(planned, report=None)
    return planned


def what_matters(snapshot: Snapshot) -> Callable[[Subject, Outcome], bool]:
    """Which orders are still worth following, or remembering."""
    wanted = {
        (Verb.DELETE if receipt.finished else Verb.BACKUP, receipt.id)
        for backup, receipt in snapshot.backups
        if receipt and (backup["spec"].get("discard") or not receipt.finished)
    }

    def matters(subject: Subject, outcome: Outcome) -> bool:
        if subject == health.CHECK:
            return outcome.order.storage == snapshot.location
        return (subject.verb, subject.id) in wanted

    return matters


def is_being_created(stored_record: Obj | None) -> bool:
    try:
        return stored_record is None or read_record(stored_record).phase is not Phase.RUNNING
    except ValueError:
        return True


def _warnings(snapshot: Snapshot) -> Iterator[Concern]:
    if snapshot.view.spec.medusa.storage is None:
        yield Concern(
            reason="BackupsInCluster",
            message="Backups are on one volume in this Kubernetes cluster, and share its fate. "
            "Set medusa.storage to keep them elsewhere.",
        )
    if inherited := [
        receipt.name
        for backup, receipt in snapshot.backups
        if receipt and snapshot.lineage and receipt.lineage != snapshot.lineage
        if SCHEDULE in labels_of(backup)
    ]:
        yield Concern(
            reason="BackupsOfEarlierRing",
            message=f"Retention leaves {len(inherited)} backups of an earlier ring of this name "
            f"alone, up to {inherited[-1]}. Discard them once they are not needed.",
        )


def _degradations(snapshot: Snapshot, store_problem: Report | None) -> Iterator[Concern]:
    is_broken = store_problem and store_problem.state is State.STALLED
    if store_problem and is_broken and not store.takes_new_backups(snapshot):
        yield Concern(
            reason="StoreUnavailable",
            message=f"Older backups are in the default store. {store_problem.message} If it is "
            "lost, delete their RingBackups.",
        )
    ended = [each for _, each in snapshot.of_this_ring if each and each.finished]
    if ended and ended[-1].status.phase is TaskPhase.FAILED:
        message = f"RingBackup {ended[-1].name} failed. {ended[-1].status.message}"
        yield Concern(reason="BackupFailed", message=message)
