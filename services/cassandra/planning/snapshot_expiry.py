"""Clearing the snapshots that Ringkeeper takes before a change, a week after that has ended."""

from datetime import timedelta

from services.cassandra.model.ring import WorkType
from services.cassandra.planning import journal
from services.cassandra.planning.cluster_state import ClusterState
from shared.api.node import pod_format
from shared.api.record import MaintenanceJob, OwnSnapshot, RingRecord

PREFIX = "before-"
KEPT = timedelta(days=7)


def noted(record: RingRecord, tag: str) -> RingRecord:
    """Only what is noted expires, and so none that a user or release 0.1.0 took."""
    return record.copy_with(own_snapshots={**record.own_snapshots, tag: OwnSnapshot()})


def updated_record(state: ClusterState) -> RingRecord:
    record = state.record
    if not record.own_snapshots or not _is_at_rest(state):
        return record
    kept = {}
    for tag, known in record.own_snapshots.items():
        if known.expires is None:
            kept[tag] = known.copy_with(expires=state.now + KEPT)
        elif state.now < known.expires or not _can_all_clear(state):
            kept[tag] = known
        else:
            job = MaintenanceJob(
                action=WorkType.CLEAR_SNAPSHOT,
                cause=f"snapshot {tag} has expired",
                since=state.now,
                pods=state.up,
                tag=tag,
            )
            record = journal.add_job(record, job)
    return record.copy_with(own_snapshots=kept)


def _is_at_rest(state: ClusterState) -> bool:
    """A ring in trouble may yet need its way back."""
    record = state.record
    rewriting = any(job.action == WorkType.UPGRADE_SSTABLES for job in record.maintenance)
    whole = len(state.up) == len(record.local_members)
    return whole and not (record.upgrade or record.member_operations or rewriting)


def _can_all_clear(state: ClusterState) -> bool:
    return all(pod_format(state.snapshot.pods[pod]) > 1 for pod in state.up)
