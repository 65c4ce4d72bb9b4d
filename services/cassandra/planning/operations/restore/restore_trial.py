"""A ring on restored data that no client can reach yet: waiting for it, filling it, opening it."""

from services.cassandra.model.commands import ReloadSeeds, RunWork, StartCql
from services.cassandra.model.ring import Work, WorkType
from services.cassandra.planning import diagnosis, journal
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Decision, Progress, Stall, Step, waiting
from services.cassandra.planning.operations.restore.restore_sources import REFUSED_PAUSE
from services.cassandra.planning.operations.restore.sidecar_requests import ASK_AGAIN
from services.cassandra.planning.resources.broken_pods import GOSSIP_GRACE
from shared.api.operations import Restore, RestoreRing
from shared.api.phrases import listed
from shared.workloads.exposed import gossip_address


def not_started(state: ClusterState, restore: Restore) -> tuple[str, ...]:
    """The members that do not run as normal owners of their tokens."""
    trusted_views = state.ring.trusted_views
    return tuple(
        name
        for name in restore.sources
        if not (view := trusted_views.get(name))
        or view.mode != "NORMAL"
        or not view.setup_completed
    )


def await_ring(state: ClusterState, restore: Restore, way_out: str) -> Decision | None:
    """None once all members run, see each other, and agree on the schema."""
    ring = state.ring
    if late := not_started(state, restore):
        trouble = diagnosis.trouble_among(state, late, Progress.RESTORING)
        doing = f"Starting {listed(late)} on backup {restore.asked.backup}."
        return waiting(trouble.reason, f"{doing} {trouble.message} {way_out}")
    views = {name: ring.trusted_views[name] for name in restore.sources}
    addresses = {
        view.host_id or "": gossip_address(state.snapshot.pods[name])
        for name, view in views.items()
    }
    apart = [
        name
        for name, view in views.items()
        if any(
            view.members.get(host) != at or at not in view.live for host, at in addresses.items()
        )
    ]
    if apart:  # all came back at new addresses, so each may know only itself
        steps = (
            step
            for name in apart
            for step in state.attempt(f"restore-seeds-{name}", ReloadSeeds(name), GOSSIP_GRACE)
        )
        message = f"Waiting for {listed(apart)} to see every other member. {way_out}"
        return waiting(Progress.RESTORING, message, *steps)
    if len(ring.schemas) > 1:
        message = f"Waiting for {len(ring.schemas)} schema versions to become one. {way_out}"
        return waiting(Progress.RESTORING, message)
    return None


def repair(
    state: ClusterState, operation: RestoreRing, member: str, way_out: str
) -> Decision | None:
    """None once the member has its rows.

    A rebuild would take each range from one replica, which may be as empty as this one.
    """
    name = journal.job_name(f"restore-repair-{member}", operation)
    job = state.snapshot.jobs.get(name)
    if job and job.succeeded:
        return None
    steps = state.attempt(name, RunWork(member, Work(WorkType.REPAIR)), REFUSED_PAUSE)
    doing = f"Repairing {member}, whose rows the backup lacks"
    if job and job.failure:
        message = f"{doing}, fails: {job.error}. It is retried. {way_out}"
        return waiting(Stall.OPERATION_FAILING, message, *steps)
    return waiting(Progress.RESTORING, f"{doing}. {way_out}", *steps)


def open_ports(state: ClusterState, restore: Restore) -> list[Step]:
    return [
        step
        for name in restore.sources
        if (view := state.ring.trusted_views.get(name)) and not view.serving_cql
        for step in state.attempt(f"restore-cql-{name}", StartCql(name), ASK_AGAIN)
    ]
