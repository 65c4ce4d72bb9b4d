"""A ring record that was lost, made again from the volumes and the members that start on them."""

from services.cassandra.model import pods
from services.cassandra.model.intent import intent_of
from services.cassandra.model.replication import AUTH
from services.cassandra.model.ring import WorkType
from services.cassandra.model.snapshot import Snapshot
from services.cassandra.planning import diagnosis, journal, naming
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Stall, Wait
from services.cassandra.planning.layout import stateful_set_of, with_datacenter
from services.cassandra.planning.resources import encryption
from shared.api import labels, names
from shared.api.join import Joined
from shared.api.k8ssandra import K8ssandraSpec
from shared.api.objects import generation_of, labels_of
from shared.api.phrases import listed
from shared.api.record import DatacenterRecord, DatacenterState, MaintenanceJob, Phase, RingRecord


def from_volumes(record: RingRecord, snapshot: Snapshot, spec: K8ssandraSpec) -> RingRecord:
    """No members yet: each volume starts by itself, and is recorded once the ring shows it."""
    record = record.copy_with(unlock_generation=generation_of(snapshot.owner))
    if spec.cassandra.adopt:  # it begins again, and finds the members that have moved
        return record.copy_with(inherited=True)
    record = _with_claimed_racks(record, snapshot).copy_with(phase=Phase.RUNNING, rebuilt=True)
    record = encryption.as_running(record, snapshot)
    record = record.copy_with(joined=Joined() if spec.cassandra.join else None)
    claimed = {stateful_set_of(names.pod_of_claim(each)) for each in snapshot.claims}
    known = {
        name: each
        for name, each in record.datacenters.items()
        if not claimed.isdisjoint(each.racks.values())
    }
    # Only a Service proves that a datacenter was filled. With none left, the first has to do.
    proven = [name for name, each in known.items() if each.service in snapshot.services]
    for name in known:
        record = with_datacenter(record, name, has_served=True)  # so a repair fills it
        if name in (proven or list(known)[:1]):
            record = with_datacenter(record, name, state=DatacenterState.SERVING)
    return journal.note(record, snapshot.now, "Recover", "unlockNextOperation, with no ring record")


def with_repairs(state: ClusterState) -> RingRecord:
    """The lost record may have had one pending, for replicas that are still empty.

    Only the logins' repair holds up readiness, since the other may take days.
    """
    record = state.record
    if not (record.rebuilt and state.up and state.ring.is_accounted_for):
        return record
    repair = MaintenanceJob(
        action=WorkType.REPAIR,
        cause="the ring record was rebuilt",
        since=state.now,
        pods=tuple(sorted(record.local_members)),
        primary_ranges=True,
    )
    if record.auth:
        record = journal.add_job(record, repair.copy_with(keyspaces=(AUTH,), required=True))
    return journal.add_job(record, repair).copy_with(rebuilt=None)


def shortfall(state: ClusterState) -> Wait | None:
    """Only the lost record could say what these volumes wait for."""
    record, found = state.record, state.snapshot.pods.values()
    if not (record.rebuilt and found) or record.local_members:
        return None
    if not all(pods.is_running(pod) and diagnosis.is_broken(state, pod) for pod in found):
        return None
    if any(diagnosis.is_starting(state, pod) for pod in found):
        return None
    return Wait(
        Stall.RECORD_MISSING,
        "The ring record was rebuilt, but no volume has started a member that serves. If the pods' "
        "logs say that they wait for a permit, the volumes hold no member: delete the cluster, "
        f"ConfigMap {names.record_name(state.cluster)} and claim {listed(state.snapshot.claims)}, "
        "and apply it again. If a restore was under way, create another cluster from its backup.",
    )


def _with_claimed_racks(record: RingRecord, snapshot: Snapshot) -> RingRecord:
    """A rack that has left the spec may still have members, which must leave the ring first."""
    datacenters = dict(record.datacenters)
    for claim, obj in sorted(snapshot.claims.items()):
        datacenter, rack = (labels_of(obj).get(key) for key in (labels.DATACENTER, labels.RACK))
        name = stateful_set_of(names.pod_of_claim(claim))
        if not (datacenter and rack and name and name in snapshot.stateful_sets):
            continue
        if any(name in each.racks.values() for each in datacenters.values()):
            continue
        intent = intent_of(snapshot.stateful_sets[name]["spec"]["template"])
        known = datacenters.get(datacenter) or DatacenterRecord(
            service=naming.service_name(snapshot, datacenter, datacenters.values()),
            racks={},
            num_tokens=intent.num_tokens if intent else None,
        )
        datacenters[datacenter] = known.copy_with(racks={rack: name, **known.racks})
    return record.copy_with(datacenters=datacenters)
