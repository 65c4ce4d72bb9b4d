"""Each exposed member's Service, and telling pods and templates their addresses."""

from collections.abc import Iterable, Iterator

from services.cassandra.manifests import children as build
from services.cassandra.manifests import exposing
from services.cassandra.model import addresses
from services.cassandra.planning import rechecks
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Step
from services.cassandra.planning.layout import Rack
from shared.api import expose, kinds
from shared.api.expose import Expose, Exposure
from shared.api.merging import converge, is_ours
from shared.api.objects import Obj, annotations_of, is_deleting, name_of
from shared.api.steps import Create, Delete, Ownership, Patch
from shared.workloads.exposed import exposure_of, host_address


def service_steps(state: ClusterState) -> Iterator[Step]:
    """A Service and each of its ports stay for as long as the member may give out its address."""
    found, kept = addresses.member_services(state.snapshot), set()
    for rack in state.racks:
        asked = _asked(state, rack)
        for pod in _places(state, rack) if asked or found else ():
            in_use = _in_use(state, rack, pod)
            if asked:
                yield from _converge(state, rack, pod, asked, in_use)
            if asked or in_use:
                kept.add(pod)
    for pod, service in sorted(found.items()):
        if pod not in kept and is_ours(service, state.snapshot.owner) and not is_deleting(service):
            yield Delete(kinds.SERVICE, service)


def rechecks_for(state: ClusterState, steps: Iterable[Step]) -> tuple[Step, ...]:
    """An old pod would close its member's port, or bring back a load balancer that has gone."""
    written = {
        name_of(step.obj if isinstance(step, Create) else step.current)
        for step in steps
        if isinstance(step, Create | Patch) and step.kind == kinds.SERVICE
    }
    pods = state.snapshot.pods if written else ()
    return rechecks.of_pods(state, sorted(p for p in pods if addresses.service_name(p) in written))


def address_steps(state: ClusterState) -> Iterator[Step]:
    """A change to a pod also makes its kubelet mount the new certificate, so that comes first."""
    snapshot = state.snapshot
    for name, pod in () if snapshot.certificates.issue else snapshot.pods.items():
        exposure = exposure_of(pod)
        if exposure is None or is_deleting(pod):
            continue
        if expose.address_in(annotations_of(pod).get(expose.ADDRESSES, ""), name):
            continue
        address = (
            host_address(pod) if exposure.on_host else addresses.balancer_address(snapshot, name)
        )
        if address:
            yield Patch(kinds.POD, pod, exposing.annotation({name: address}), Ownership.FOREIGN)


def for_template(state: ClusterState, rack: Rack, template: Obj) -> dict[str, str]:
    """With these, a pod that is recreated starts even while Ringkeeper is away."""
    exposure = exposure_of(template)
    if exposure is None or not exposure.is_balanced:
        return {}
    found = ((pod, addresses.balancer_address(state.snapshot, pod)) for pod in _places(state, rack))
    return {pod: address for pod, address in found if address}


def _asked(state: ClusterState, rack: Rack) -> Expose | None:
    datacenter = state.spec.datacenter(rack.datacenter)
    asked = datacenter.expose if datacenter else None
    return asked if asked and asked.type == "LoadBalancer" else None


def _places(state: ClusterState, rack: Rack) -> tuple[str, ...]:
    return rack.own({*rack.wanted_pods, *rack.members, *state.busy, *state.snapshot.pods})


def _in_use(state: ClusterState, rack: Rack, pod: str) -> list[Exposure]:
    found = (exposure_of(each) for each in (state.pod(pod), rack.template) if each)
    return [each for each in found if each and each.is_balanced]


def _converge(
    state: ClusterState, rack: Rack, pod: str, asked: Expose, in_use: list[Exposure]
) -> Iterator[Step]:
    ports = asked.copy_with(
        clients=asked.clients or any(each.clients for each in in_use),
        peers=asked.peers or any(each.peers for each in in_use),
    )
    # A pod that is not exposed to clients may not yet ask them for TLS.
    exposure = exposure_of(found) if (found := state.pod(pod) or rack.template) else None
    is_open = bool(exposure and exposure.clients) and exposing.may_serve(
        state.record, rack.datacenter
    )
    wanted = build.member_service(pod, rack.place, ports, is_open)
    current = state.snapshot.services.get(addresses.service_name(pod))
    steps = converge(kinds.SERVICE, wanted, current, state.snapshot.owner)
    if steps or current is None or is_deleting(current):
        yield from steps
    elif len(current["spec"]["ports"]) > len(wanted["spec"]["ports"]):  # converge lets those be
        yield Patch(kinds.SERVICE, current, {"spec": {"ports": wanted["spec"]["ports"]}})
