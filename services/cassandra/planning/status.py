"""The report on a ring: its counts, its operation and its warnings."""

from collections import Counter
from collections.abc import Iterator

from services.cassandra.manifests.children import volume_of
from services.cassandra.manifests.pod import rendering_for, rendering_of
from services.cassandra.model import pods
from services.cassandra.planning import (
    disk_report,
    fences,
    journal,
    ring_findings,
)
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Progress, Wait
from services.cassandra.planning.operations import maintenance, secure
from services.cassandra.planning.operations.replication import (
    keyspace_changes,
)
from services.cassandra.planning.outside_addresses import warnings as address_warnings
from services.cassandra.planning.resources import claim_safety, encryption
from services.cassandra.planning.scheduler import admission
from services.cassandra.planning.shared_ring import report as shared_ring
from shared.api.node import CURRENT_POD_FORMAT, pod_format
from shared.api.objects import Obj
from shared.api.operations import (
    Adopt,
    OperationType,
    RestoreRing,
    RestoreTables,
)
from shared.api.phrases import count, each_of, listed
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
    elif operation.type is OperationType.RESTART and operation.job_id is None:
        # The turn of a deleted task is no part of a roll, and would show every member as done.
        members = len(state.active_members)
        status = status.copy_with(progress=f"{members - len(state.outdated)}/{members}")
    elif operation.type in (OperationType.JOIN, OperationType.DECOMMISSION):
        wanted = sum(rack.wanted for rack in state.racks)
        status = status.copy_with(
            progress=f"{count(len(state.record.local_members), 'member')}, {wanted} wanted"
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
        message = (
            f"{each_of(other_class)} keeps a volume of the earlier class until it is replaced."
        )
        yield Concern(reason="StorageClassDiffers", message=message)
