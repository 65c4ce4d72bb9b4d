"""Bringing the record into line with the spec and the ring, where that takes no operation."""

from services.cassandra.planning import (
    absences,
    journal,
    rebuilt_record,
    rechecks,
    snapshot_expiry,
    token_counts,
)
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Precondition
from services.cassandra.planning.layout import with_datacenter
from services.cassandra.planning.naming import named
from services.cassandra.planning.operations import fence, secure, storage_format, upgrade
from services.cassandra.planning.operations.replace import repair_after
from services.cassandra.planning.operations.replication import system_keyspaces
from services.cassandra.planning.resources import commit_logs, encryption, volume_growth
from services.cassandra.planning.safety.validation import highest_version
from services.cassandra.planning.shared_ring import membership, turns
from shared.api import names
from shared.api.record import DatacenterState, Member, Phase, RingRecord
from shared.api.task import TaskType


def updated_record(state: ClusterState) -> RingRecord:
    """One kind of change a pass, as each is judged against the state as it stands."""
    for update in (_names, token_counts.updated_record, volume_growth.updated_record, _versions):
        if (record := update(state)) != state.record:
            return record
    if state.record.adopting:  # the rest takes this cluster's members for the whole ring
        return state.record
    for update in (
        _members,
        membership.site_record,
        membership.updated_record,
        rebuilt_record.with_repairs,
        commit_logs.updated_record,
        _recovery,
        fence.updated_record,
        absences.updated_record,
        _datacenters,
        _jobs,
        _racks,
        system_keyspaces.auth_reads,
        encryption.updated_record,
        storage_format.updated_record,
        snapshot_expiry.updated_record,
        secure.superuser_record,
        turns.updated_record,
    ):
        if (record := update(state)) != state.record:
            return record
    return state.record


def rechecks_for(state: ClusterState, record: RingRecord) -> tuple[Precondition, ...]:
    """Of the pods and claims that `record` takes news from.

    An old pod would date an absence back, and cost a repair. An old claim would pass for the
    member's own.
    """
    known, members = state.record.members.root, record.local_members.items()
    gone = record.absences.keys() - state.record.absences.keys()
    claims = []
    for pod, member in members:
        before = known.get(member.host_id, member)
        if member.claim_uid != before.claim_uid:
            claims.append(names.claim_name(pod))
        if member.commit_log_uid != before.commit_log_uid:
            claims.append(names.commit_log_claim_name(pod))
    return (
        *rechecks.of_pods(state, (pod for pod, member in members if member.host_id in gone)),
        *rechecks.of_claims(state, claims),
    )


def _names(state: ClusterState) -> RingRecord:
    return named(state.record, state.spec, state.snapshot)


def _versions(state: ClusterState) -> RingRecord:
    record, spec = state.record, state.spec
    if record.phase is Phase.PROVISIONING:
        return record.copy_with(
            cluster_name=spec.cluster_name or state.cluster,
            auth=spec.auth.enabled,
            version=spec.version,
            highest_version=spec.version,
        )
    if record.phase is Phase.FORMING or membership.is_first(state):
        record = record.copy_with(version=spec.version)
    if record.upgrade and record.upgrade.target != spec.version:
        # Even during an operation, which may be waiting for a pod on a mistyped version.
        record = upgrade.retarget(state, record.upgrade).record or record
    return record.copy_with(highest_version=highest_version(state))


def _members(state: ClusterState) -> RingRecord:
    """The ring outranks a record that was restored, or whose operation was abandoned."""
    record, ring = state.record, state.ring
    if record.phase in (Phase.PROVISIONING, Phase.FORMING):
        return record
    for pod in (pod for rack in state.racks for pod in rack.own(ring.trusted_views)):
        host_id, claim_uid = ring.trusted_views[pod].host_id, state.claim_uid(pod)
        known = record.local_members.get(pod)
        if host_id is None or claim_uid is None:
            continue
        if known and known.host_id == host_id:
            if known.claim_uid != claim_uid:
                record = record.with_members([known.copy_with(claim_uid=claim_uid)])
        elif (
            pod not in state.busy
            and ring.settled_host_id(pod) in ring.unknown_hosts
            and (known is None or known.host_id not in ring.owners)
        ):
            record = record.with_members([Member(host_id=host_id, pod=pod, claim_uid=claim_uid)])
            record = journal.note(
                record, state.now, "Adopt", f"host ID {host_id} is in the ring", pod
            )
            record = journal.add_job(record, repair_after(state, pod)) if known else record
    return record


def _recovery(state: ClusterState) -> RingRecord:
    record = state.record
    return record.copy_with(failed_restart=None) if record.failed_restart in state.up else record


def _datacenters(state: ClusterState) -> RingRecord:
    record = state.record
    for name, known in record.datacenters.items():
        wanted = state.spec.datacenter(name)
        if known.stopped and not (wanted and wanted.stopped):
            record = with_datacenter(record, name, stopped=False)
            record = journal.note(record, state.now, "Start", f"datacenter {name} is not stopped")
        if known.state is DatacenterState.LEAVING and state.wanted_in(name):
            record = with_datacenter(record, name, state=DatacenterState.JOINING)
    return record


def _jobs(state: ClusterState) -> RingRecord:
    """Nothing is pending by a member that has left, nor by a datacenter that is leaving."""
    record = state.record
    for job in (each for each in record.maintenance if not each.lost_datacenters):
        gone = {
            pod
            for pod in job.pods
            if pod not in record.local_members
            or job.host_id not in (None, record.local_members[pod].host_id)
        }
        if job.datacenter and not state.wanted_in(job.datacenter):
            detail = f"datacenter {job.datacenter} is no longer wanted"
            record = journal.close_job(record, job, state.now, journal.Outcome.ABANDONED, detail)
            if record.datacenters[job.datacenter].state is DatacenterState.REBUILDING:
                record = with_datacenter(record, job.datacenter, state=DatacenterState.JOINING)
        elif gone and job.action == TaskType.FENCE:
            detail = f"{job.pods[0]} has left the ring, or has been replaced"
            record = journal.close_job(record, job, state.now, journal.Outcome.FAILED, detail)
        elif gone and not job.ring:  # a repair task starts again instead
            record = journal.mark_done(record, job.id, gone, state.now)
    return record


def _racks(state: ClusterState) -> RingRecord:
    """Forget a rack, and then its datacenter, once nothing at all is left of it."""
    record, snapshot = state.record, state.snapshot
    if record.operations:
        return record
    volumes = [names.pod_of_claim(claim) for claim in snapshot.claims]
    for rack in state.racks:
        remains = rack.stateful_set or rack.members or rack.own((*snapshot.pods, *volumes))
        if not rack.in_spec and not remains:
            racks = record.datacenters[rack.datacenter].racks
            kept = {name: child for name, child in racks.items() if child != rack.name}
            record = with_datacenter(record, rack.datacenter, racks=kept)
    datacenters = {
        name: known
        for name, known in record.datacenters.items()
        if known.racks or known.service in snapshot.services
    }
    return record.copy_with(datacenters=datacenters)
