"""The report: whether Cassandra is ready, and if not, the one thing most worth saying."""

from collections import Counter
from collections.abc import Iterator

from services.cassandra.manifests.children import volume_of
from services.cassandra.manifests.pod import rendering_for, rendering_of
from services.cassandra.model import pods
from services.cassandra.planning import (
    diagnosis,
    disk_report,
    fences,
    gates,
    journal,
    ring_findings,
)
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Progress, Rest, Wait, most_urgent
from services.cassandra.planning.layout import ordinal_of
from services.cassandra.planning.operations import maintenance, secure, stop
from services.cassandra.planning.operations.replication import (
    datacenters,
    keyspace_changes,
    system_keyspaces,
)
from services.cassandra.planning.outside_addresses import shortfall as address_shortfall
from services.cassandra.planning.outside_addresses import warnings as address_warnings
from services.cassandra.planning.resources import claim_safety, encryption, volumes
from services.cassandra.planning.resources.stateful_sets import missing_claims
from services.cassandra.planning.scheduler import admission
from services.cassandra.planning.shared_ring import lock_table
from services.cassandra.planning.shared_ring import report as shared_ring
from shared.api.node import CURRENT_POD_FORMAT, pod_format
from shared.api.objects import Obj
from shared.api.operations import (
    Adopt,
    Lane,
    Operation,
    OperationType,
    RestoreRing,
    RestoreTables,
)
from shared.api.phrases import listed
from shared.api.record import DatacenterState, Phase
from shared.api.report import Concern, DatacenterCounts, OperationStatus, Report, State

RECENT_OPERATIONS = 10


def bare_report(wait: Wait) -> Report:
    return Report(state=wait.state, reason=wait.reason, message=wait.message)


def report(state: ClusterState, wait: Wait | None, activity: Wait | None = None) -> Report:
    """`wait` is why the cluster is not ready; `activity` is work that leaves it ready."""
    up = len(state.up)
    ready = Report(state=State.READY, reason="Ready", message=f"{up} of {up} members are up.")
    disks = disk_report.member_disks(state)
    warnings = (*_window_warnings(wait, activity), *disk_report.warnings(disks), *_warnings(state))
    return (bare_report(wait) if wait else ready).copy_with(
        degraded=tuple(_degradations(state)),
        warnings=warnings,
        disks=disks,
        checkup=ring_findings.checkup(state, warnings),
        datacenters=tuple(_counts(state, name) for name in sorted(state.record.datacenters)),
        foreign_members=shared_ring.members(state),
        site=shared_ring.site(state),
        operation=_operation(state, activity or wait),
        recent_operations=state.record.history[-RECENT_OPERATIONS:],
    )


def unreadiness(state: ClusterState, proposed: Wait | None) -> Wait | None:
    """Judged from the facts alone. What the planner is waiting for only explains it better."""
    if wait := shared_ring.shortfall(state):
        return wait
    found = most_urgent(_shortfalls(state))
    if found is None or found.reason is Rest.STOPPED or proposed is None:
        return found
    # During an operation its own account comes first: its target is expected to be down.
    return proposed if _change_under_way(state) else most_urgent((proposed, found))


def _change_under_way(state: ClusterState) -> Operation | None:
    operation = state.record.foremost_operation
    return operation if operation and operation.footprint.lane is not Lane.MAINTENANCE else None


def _shortfalls(state: ClusterState) -> Iterator[Wait | None]:
    record, racks = state.record, state.active_racks
    yield claim_safety.hold(state, stop.still_running(state))
    if operation := _change_under_way(state):
        yield Wait(Progress.APPLYING, f"{operation.type} is under way.")
    elif not any(rack.wanted or rack.members for rack in racks):
        yield Wait(Rest.STOPPED, "Every datacenter is stopped; the volumes are kept.")
        return
    yield missing_claims(state)
    yield encryption.shortfall(state)
    yield address_shortfall(state)
    if state.down:
        yield diagnosis.trouble_among(state, state.down, Progress.MEMBERS_DOWN)
    if newcomers := [pod for rack in racks for pod in rack.newcomers]:
        yield diagnosis.trouble_among(state, newcomers, Progress.GROWING)
    if record.phase is Phase.RUNNING:
        yield from _ring_shortfalls(state)
    else:
        yield Wait(Progress.PROVISIONING, "The ring is not complete yet.")
    yield volumes.expansion_wait(state)


def _ring_shortfalls(state: ClusterState) -> Iterator[Wait | None]:
    record = state.record
    if surplus := [p for r in state.racks for p in r.members if ordinal_of(p) >= r.wanted]:
        yield Wait(Progress.SHRINKING, f"{listed(surplus)} is yet to leave the ring.")
    if record.upgrade or state.spec.version != record.version:
        yield Wait(Progress.UPGRADING, f"Upgrading to {state.spec.version}.")
    if state.outdated:
        yield Wait(Progress.RESTARTING, f"{listed(state.outdated)} is yet to be restarted.")
    if state.live_changes:
        yield Wait(Progress.RECONFIGURING, f"{listed(state.live_changes)} is yet to take settings.")
    if pending := next((job for job in record.maintenance if job.required), None):
        yield Wait(
            Progress.MAINTAINING, f"The {pending.action} of {listed(pending.pods)} is pending."
        )
    for name, known in record.datacenters.items():
        wanted = state.spec.datacenter(name)
        if wanted and wanted.stopped != known.stopped:
            yield Wait(Progress.STOPPING, f"Datacenter {name} is yet to be stopped.")
        if state.members_in(name) and known.state is not DatacenterState.SERVING:
            yield Wait(Progress.REPLICATING, f"Datacenter {name} does not serve clients yet.")
    yield gates.unsettled(state, excusing_foreign=True)
    yield secure.login_problem(state)
    yield lock_table.shortfall(state)
    yield system_keyspaces.system_shortfall(state)
    yield datacenters.shortfall(state)


def _operation(state: ClusterState, wait: Wait | None) -> OperationStatus | None:
    operation = state.record.foremost_operation
    if operation is None:
        return None
    status = OperationStatus(
        id=operation.id,
        type=operation.type,
        node=journal.nodes_of(operation),
        cause=operation.cause,
        since=operation.since,
        blocked_by=wait.message if wait else None,
    )
    if job := state.record.maintenance_job(operation.job_id):
        status = status.copy_with(progress=journal.progress_of(job))
        if operation.type is OperationType.MAINTAIN:
            status = status.copy_with(id=job.id, type=job.action.capitalize(), since=job.since)
    elif isinstance(operation, RestoreRing | RestoreTables):
        status = status.copy_with(progress=operation.stage)
    elif isinstance(operation, Adopt):
        status = status.copy_with(
            progress=f"{len(state.record.local_members)}/{len(operation.host_ids)}"
        )
    elif operation.type is OperationType.RESTART:
        members = len(state.active_members)
        status = status.copy_with(progress=f"{members - len(state.outdated)}/{members}")
    elif operation.type in (OperationType.JOIN, OperationType.DECOMMISSION):
        wanted = sum(rack.wanted for rack in state.racks)
        status = status.copy_with(
            progress=f"{len(state.record.local_members)} members, {wanted} wanted"
        )
    return status


def _counts(state: ClusterState, datacenter: str) -> DatacenterCounts:
    members, stopped = (
        state.members_in(datacenter),
        state.record.datacenters[datacenter].stopped,
    )
    return DatacenterCounts(
        name=datacenter,
        size=0 if stopped else state.wanted_in(datacenter),
        members=len(members),
        up=sum(pod in state.ring.up for pod in members),
        updated=len(set(members).difference(state.outdated, state.live_changes)),
    )


def _degradations(state: ClusterState) -> Iterator[Concern]:
    yield from claim_safety.concerns(state)
    yield from fences.concerns(state)
    yield from shared_ring.degradations(state)
    if down := [pod for pod in state.down if not state.operation_on(pod)]:
        yield Concern(reason="MembersDown", message=f"Not up in everyone's view: {listed(down)}.")


def _window_warnings(wait: Wait | None, activity: Wait | None) -> Iterator[Concern]:
    if activity and activity.reason is Progress.AWAITING_WINDOW and activity != wait:
        yield Concern(reason=activity.reason, message=activity.message)


def _warnings(state: ClusterState) -> Iterator[Concern]:
    if expiry := state.snapshot.certificates.warning:
        yield Concern(reason="CertificatesNeedCare", message=expiry)
    yield from encryption.warnings(state)
    yield from address_warnings(state)
    present = {pod: found for pod in state.active_members if (found := state.pod(pod))}
    hosts = Counter(filter(None, map(pods.host_of, present.values())))
    if shared := sorted(host for host, count in hosts.items() if count > 1):
        message = f"Several members share a host, and would fail together: {listed(shared)}."
        yield Concern(reason="SharedHost", message=message)
    if state.record.unlocked:
        message = "unlockNextOperation is set for the next operation, and lapses within a minute."
        yield Concern(reason="Unlocked", message=message)
    if (state.outdated or state.record.maintenance) and (limit := admission.rack_limit(state)):
        yield Concern(reason="RackNotAtOnce", message=limit)
    yield from maintenance.failing(state)
    yield from keyspace_changes.warnings(state)
    yield from secure.warnings(state)
    yield from shared_ring.warnings(state)
    yield from _pending_until_restart(state, present)
    if stopped := sorted(name for name, each in state.record.datacenters.items() if each.stopped):
        yield Concern(reason="DatacenterStopped", message=f"Stopped: {listed(stopped)}.")


def _pending_until_restart(state: ClusterState, present: dict[str, Obj]) -> Iterator[Concern]:
    behind, other_class = [], []
    for rack in state.active_racks:
        if not rack.members:
            continue
        image = state.snapshot.helper_image
        rendering = rendering_for(rack.place, rack.intent, state.record, image)
        for pod in rack.members:
            claim, wanted_class = state.claim(pod), rack.volume.storage_class
            if pod in present and rendering_of(present[pod]) != rendering:
                behind += [] if pod in state.behind else [pod]
            if claim and wanted_class and volume_of(claim).storage_class != wanted_class:
                other_class.append(pod)
    if old := [pod for pod, found in present.items() if pod_format(found) < CURRENT_POD_FORMAT]:
        yield Concern(
            reason="ProtectionsAwaitRestart",
            message=f"Pods of an earlier release lack some protections until they restart: "
            f"{listed(old)}. Run `ringkeeper task restart {state.cluster}` when it suits you. "
            "Until then, management and JMX are not encrypted, backups need every member up, "
            "and a deleted task is not interrupted.",
        )
    if behind := [pod for pod in behind if pod not in old]:
        yield Concern(
            reason="PendingUntilRestart",
            message=f"{listed(behind)} will take new labels or a new Ringkeeper image at the next "
            "restart that you cause. None is started for that.",
        )
    if other_class:
        message = f"{listed(other_class)} keeps a volume of the earlier class until it is replaced."
        yield Concern(reason="StorageClassDiffers", message=message)
