"""Where coordinators should run, and whether they do.

They gossip with the ring but hold nothing, so they are plain Deployments: one for each rack, since
a coordinator is told its rack when it starts.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Never

from services.stargate import encryption, manifests
from shared.api import data, kinds, names
from shared.api.k8ssandra import Datacenter, Rack
from shared.api.merging import is_ours
from shared.api.objects import Obj, is_deleting, name_of
from shared.api.record import DatacenterState, Phase, RingRecord
from shared.api.report import Concern, Report
from shared.api.stargate import AUTH_KEYSPACE, NO_RELEASE_FOR_5, supports
from shared.api.steps import Delete, Plan
from shared.api.tls import TlsStage
from shared.workloads import build, plans, pods, reports
from shared.workloads.build import Child
from shared.workloads.intent import intent_of
from shared.workloads.spec_checks import heap_fault
from shared.workloads.view import View


@dataclass(frozen=True)
class Snapshot:
    view: View
    store_password: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class _Place:
    datacenter: str
    rack: Rack
    replicas: int
    current: Obj | None  # its Deployment


def plan(snapshot: Snapshot) -> Plan[Never]:
    view, record = snapshot.view, snapshot.view.record
    if not view.active:
        return plans.withdraw(view)
    versions = (view.spec.cassandra.version, *([record.highest_version] if record else ()))
    if not all(map(supports, versions)):
        message = f"Stargate is not run: {NO_RELEASE_FOR_5}."
        return plans.plan(view, (), reports.stalled("UnsupportedVersion", message))
    if refusal := reports.shared_ring_problem(view):
        return plans.plan(view, (), refusal, complete=False)
    # Not during the download, when the ring serves and the backup may yet be refused.
    if record and record.replaces_data:
        return _stand_aside(view)
    holder = data.holders(view.objects[kinds.KEYSPACE].values()).get(AUTH_KEYSPACE)
    ours = holder is None or name_of(holder) == view.name("auth") or is_ours(holder, view.owner)
    keyspace = [build.keyspace(view, view.name("auth"), AUTH_KEYSPACE)] if ours else []
    if obstacle := _spec_problem(view) or _obstacle(snapshot):
        return plans.plan(view, keyspace, obstacle, complete=False)
    assert record is not None
    places = list(_places(view, record))
    admitted = _admitted(view, places, holder)
    wanted = [*keyspace, *_workloads(snapshot, record, admitted)]
    report = (
        reports.ring_problem(view)
        or _keyspace_problem(holder, places)
        or reports.workload_problem(view, wanted)
        or _readiness(places, admitted)
    )
    return plans.plan(view, wanted, report.copy_with(warnings=tuple(_warnings(view, record))))


def _spec_problem(view: View) -> Report | None:
    if danger := next(manifests.open_ports(view.spec.stargate.pod_template), None):
        return reports.stalled("InvalidSpec", f"stargate.podTemplate: {danger}.")
    fault = heap_fault(view.spec.stargate, manifests.heap_size(view))
    return reports.stalled("InvalidSpec", f"stargate.heapSize {fault.message}.") if fault else None


def _obstacle(snapshot: Snapshot) -> Report | None:
    view, record = snapshot.view, snapshot.view.record
    if record is None or record.phase is not Phase.RUNNING:
        return reports.ring_problem(view)
    issued = names.tls_name(view.cluster)
    has_stores = snapshot.store_password and view.get(kinds.SECRET, issued)
    if record.gossip_stage is not TlsStage.OFF and not has_stores:
        return reports.waiting("WaitingForCassandra", f"Waiting for Secret {issued}.")
    # Beside a coordinator, such a member would fail a change of replication for ever, and that
    # would hold the journal against the very restart that cures it.
    members = view.of(kinds.POD, "cassandra")
    unprepared = [each for each in members if not (intent_of(each) or {}).get("coordinators")]
    if unprepared and not view.of(kinds.DEPLOYMENT):
        message = f"Waiting for {name_of(unprepared[0])} to restart and admit coordinators."
        return reports.waiting("WaitingForCassandra", message)
    return None


def _datacenters(view: View, record: RingRecord) -> list[Datacenter]:
    """Those that are to have coordinators, and that serve clients unless they are stopped."""
    return [
        each
        for each in view.spec.cassandra.datacenters
        if each.total
        and view.spec.stargate.size_in(each.name)
        and each.name in record.datacenters
        and record.datacenters[each.name].state is DatacenterState.SERVING
    ]


def _places(view: View, record: RingRecord) -> Iterator[_Place]:
    for datacenter in _datacenters(view, record):
        known = record.datacenters[datacenter.name]
        spread = datacenter.copy_with(size=view.spec.stargate.size_in(datacenter.name)).rack_sizes()
        for rack in sorted(datacenter.racks, key=lambda each: each.name):
            if spread[rack.name] and rack.name in known.racks:
                name = manifests.deployment_name(record, datacenter.name, rack.name)
                replicas = 0 if known.stopped else spread[rack.name]
                yield _Place(datacenter.name, rack, replicas, view.get(kinds.DEPLOYMENT, name))


def _admitted(view: View, places: list[_Place], keyspace: Obj | None) -> list[_Place]:
    """A coordinator starts where its tokens can be stored, and the very first starts alone.

    Each creates the token table if it sees none. Two at once would give it two IDs.
    """
    possible = [each for each in places if each.current or each.datacenter in _holding(keyspace)]
    existing = view.of(kinds.DEPLOYMENT)
    has_run = sum(max(1, each["spec"]["replicas"]) for each in existing) > 1
    if has_run or any(map(pods.is_ready, view.of(kinds.POD))):
        return possible
    first = sorted(possible, key=lambda each: (not each.replicas, not each.current))[:1]
    return [replace(each, replicas=min(1, each.replicas)) for each in first]


def _workloads(snapshot: Snapshot, record: RingRecord, places: list[_Place]) -> Iterator[Child]:
    view, encrypted = snapshot.view, encryption.of_pods(snapshot.view, record)
    if snapshot.store_password and record.gossip_stage is not TlsStage.OFF:
        yield encryption.config_secret(view, snapshot.store_password)
    for each in places:
        yield manifests.deployment(view, each.datacenter, each.rack, each.replicas, encrypted)
    served = [each.name for each in _datacenters(view, record)]
    yield from (manifests.service(view, name) for name in served)
    chosen = [name for name in served if name == view.spec.stargate.ingress_datacenter]
    running = [name for name in served if name in view.serving]
    if served:
        yield from manifests.ingress(view, (chosen or running or served)[0])


def _stand_aside(view: View) -> Plan[Never]:
    """A coordinator that outlived a restore would hand the newer schema back to the members."""
    removals = [
        Delete(kinds.DEPLOYMENT, each)
        for each in view.of(kinds.DEPLOYMENT)
        if is_ours(each, view.owner) and not is_deleting(each)
    ]
    report = reports.waiting("WaitingForCassandra", "Coordinators stop during a restore.")
    return plans.plan(view, (), report, complete=False, then=removals)


def _holding(keyspace: Obj | None) -> Obj:
    return ((keyspace or {}).get("status") or {}).get("replication") or {}


def _keyspace_problem(keyspace: Obj | None, places: list[_Place]) -> Report | None:
    about = f"CassandraKeyspace {name_of(keyspace)}" if keyspace else f"keyspace {AUTH_KEYSPACE}"
    if stall := data.stall_of(keyspace):
        return reports.stalled("KeyspaceUnusable", f"{about}: {stall}")
    for each in places:
        if each.replicas and each.datacenter not in _holding(keyspace):
            settled = data.is_usable(keyspace)
            if settled and keyspace and keyspace["spec"].get("replication"):
                message = f"{about} has no replica in {each.datacenter}. Add that datacenter to it."
                return reports.stalled("KeyspaceUnusable", message)
            message = f"Waiting for {about} to have replicas in {each.datacenter}."
            return reports.waiting("WaitingForKeyspace", message)
    return None


def _readiness(places: list[_Place], admitted: list[_Place]) -> Report:
    count = sum(each.replicas for each in places)
    if sum(each.replicas for each in admitted) < count:
        return reports.waiting("Starting", "The first coordinator starts before the others.")
    return reports.ready(f"{count} of {count} coordinators are ready.")


def _warnings(view: View, record: RingRecord) -> Iterator[Concern]:
    spec = view.spec.stargate
    named = [*(each.name for each in spec.datacenters), *filter(None, [spec.ingress_datacenter])]
    if unknown := sorted({name for name in named if not view.spec.cassandra.datacenter(name)}):
        message = f"stargate names {', '.join(unknown)}, which cassandra.datacenters does not have."
        yield Concern(reason="StargateDatacenterUnknown", message=message)
    if record.tls is TlsStage.REQUIRED:
        message = "Stargate encrypts gossip and CQL. Its HTTP and gRPC ports are in the clear."
        yield Concern(reason="StargateHttpUnencrypted", message=message)
