"""Recording the one-way settings that members have run with, and rewriting their SSTables."""

from services.cassandra.model.intent import intent_of
from services.cassandra.model.ring import WorkType
from services.cassandra.planning import journal
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.layout import Rack
from services.cassandra.planning.safety.one_way_settings import MODE, ORDERS, reached, value_in
from shared.api.record import MaintenanceJob, Phase, RingRecord


def updated_record(state: ClusterState) -> RingRecord:
    settings = {rack.name: has for rack in state.racks if (has := reached(state, rack))}
    new_format = [rack for rack in state.racks if MODE in settings.get(rack.name, ())]
    record = state.record.copy_with(one_way_settings=settings)
    rewritten = [rack.name for rack in new_format if rack.name in record.rewritten]
    for rack in new_format:
        if rack.name in rewritten or not _writes_new_format(state, rack):
            continue
        rewritten.append(rack.name)
        if record.phase is Phase.RUNNING:  # a new ring has no older files
            job = MaintenanceJob(
                action=WorkType.UPGRADE_SSTABLES,
                cause=f"rack {rack.place.rack} of {rack.datacenter} has a new storage format",
                since=state.now,
                pods=rack.members,
            )
            record = journal.add_job(record, job)
    return record.copy_with(rewritten=tuple(sorted(rewritten)))


def _writes_new_format(state: ClusterState, rack: Rack) -> bool:
    found = map(state.pod, rack.members)
    return all(pod and value_in(intent_of(pod), MODE) != ORDERS[MODE][0] for pod in found)
