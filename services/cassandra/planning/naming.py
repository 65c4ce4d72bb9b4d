"""Chooses the name of each datacenter's Service and each rack's StatefulSet.

A name that is in use never changes. One that a component or another cluster needs gets a digest,
so whoever came first is left alone and the newcomer still works.
"""

from collections.abc import Iterable, Iterator

from services.cassandra.model.snapshot import Snapshot
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Stall, Wait
from services.cassandra.planning.layout import stateful_set_of
from shared.api import labels, names
from shared.api.k8ssandra import Cassandra
from shared.api.objects import Obj, labels_of, name_of
from shared.api.phrases import each_of
from shared.api.record import DatacenterRecord, RingRecord
from shared.api.services import COMPONENT_SERVICES


def named(record: RingRecord, spec: Cassandra, snapshot: Snapshot) -> RingRecord:
    """The record with a name for each datacenter and rack of the spec."""
    datacenters, others = dict(record.datacenters), snapshot.neighbours
    held = _services_of_others(snapshot)
    for wanted in sorted(spec.datacenters, key=lambda each: each.name):
        known = datacenters.get(wanted.name)
        if known is None or known.service in held:
            service = service_name(snapshot, wanted.name, datacenters.values())
            tokens = spec.num_tokens_in(wanted.name, record.defaults.num_tokens)
            blank = DatacenterRecord(
                service=service,
                racks={},
                stopped=wanted.stopped,
                num_tokens=None if tokens == record.defaults.num_tokens else tokens,
            )
            datacenters[wanted.name] = known = known.copy_with(service=service) if known else blank
        for rack in sorted(each.name for each in wanted.racks):
            name = known.racks.get(rack)
            # Two clusters can record one name at the same moment. The first to use it keeps it.
            if name is None or (name in others.stateful_sets and not _uses(record, snapshot, name)):
                name = _stateful_set(snapshot, wanted.name, rack, datacenters.values())
                datacenters[wanted.name] = known = known.copy_with(
                    racks={**known.racks, rack: name}
                )
    return record.copy_with(datacenters=datacenters)


def foreign_claims(state: ClusterState) -> Iterator[Wait]:
    """A rack that is in use cannot be renamed, so it must not grow onto another's volume."""
    record, snapshot = state.record, state.snapshot
    for rack in state.racks if snapshot.neighbours.claims else ():
        mounted = (claim for pod in rack.wanted_pods for claim in names.claim_names(pod))
        claims = snapshot.neighbours.claims.intersection(mounted)
        if claims and _uses(record, snapshot, rack.name):
            yield Wait(
                Stall.NAME_TAKEN,
                f"{each_of(sorted(claims), 'Claim')} was not made for this cluster, and "
                f"StatefulSet {rack.name} would mount it. Move or delete it, or add the members to "
                f"another rack. If it is this cluster's, label it {labels.CLUSTER}={state.cluster} "
                f"and {labels.COMPONENT}=cassandra.",
            )


def service_name(snapshot: Snapshot, datacenter: str, ours: Iterable[DatacenterRecord]) -> str:
    held = _services_of_others(snapshot)
    for name, service in sorted(snapshot.services.items()):  # left by a record that was lost
        if labels_of(service).get(labels.DATACENTER) == datacenter and name not in held:
            return name
    cluster = name_of(snapshot.owner)
    taken = {*held, *snapshot.neighbours.recorded_services, *(each.service for each in ours)}
    if names.is_components_service(plain := f"{cluster}-{datacenter}"):
        taken.add(plain)
    return names.child_name(cluster, datacenter, taken=taken)


def _services_of_others(snapshot: Snapshot) -> frozenset[str]:
    """A component of this cluster is a neighbour too, though the fence cannot tell."""
    components = {name for name, each in snapshot.services.items() if _is_component(each)}
    return snapshot.neighbours.services | components


def _stateful_set(
    snapshot: Snapshot, datacenter: str, rack: str, ours: Iterable[DatacenterRecord]
) -> str:
    others = snapshot.neighbours
    taken = {name for each in ours for name in each.racks.values()}
    place = {labels.DATACENTER: datacenter, labels.RACK: rack}
    for claim, obj in snapshot.claims.items():  # left by a record that was lost
        if place.items() <= labels_of(obj).items():
            name = stateful_set_of(names.pod_of_claim(claim))
            if name and name not in taken:
                return name
    taken |= others.stateful_sets | others.recorded_stateful_sets
    parts = name_of(snapshot.owner), datacenter, rack
    return names.child_name(*parts, limit=names.STATEFUL_SET_LIMIT, taken=taken)


def _uses(record: RingRecord, snapshot: Snapshot, stateful_set: str) -> bool:
    claimed = map(names.pod_of_claim, snapshot.claims)
    busy = (each.pod for operation in record.operations for each in operation.targets)
    pods = (*record.local_members, *snapshot.pods, *claimed, *busy)
    return stateful_set in snapshot.stateful_sets or stateful_set in map(stateful_set_of, pods)


def _is_component(service: Obj) -> bool:
    return labels_of(service).get(labels.COMPONENT) in COMPONENT_SERVICES.keys() - {"cassandra"}
