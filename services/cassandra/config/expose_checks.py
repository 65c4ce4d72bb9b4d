"""The uses of `expose` that would not work, or would open the ring to strangers. Pure."""

from collections.abc import Iterator, Mapping
from ipaddress import ip_network

from shared.api.expose import Expose
from shared.api.fault import Fault, shown
from shared.api.k8ssandra import Datacenter, K8ssandraSpec
from shared.api.value_checks import annotation_faults

_NO_NODE_PORT = (
    "NodePort is not supported: Cassandra gives drivers and peers the ports that it listens on, "
    "which are no node ports. HostNetwork publishes those on each member's Node"
)
_PEERS_BREAK = {
    "reaper": "it would call JMX at each member's outside address, where JMX is never published",
    "stargate": "peers outside could not reach its coordinators",
}


def faults(datacenter: Datacenter, spec: K8ssandraSpec) -> Iterator[Fault]:
    """With paths from the datacenter."""
    if expose := datacenter.expose:
        found = (*_of_type(expose), *_of_ring(expose, spec), *_of_pods(datacenter, spec))
        yield from (each.under("expose") for each in found)


def _of_type(expose: Expose) -> Iterator[Fault]:
    if expose.type == "NodePort":
        yield Fault(("type",), _NO_NODE_PORT)
    if not (expose.clients or expose.peers):
        yield Fault(("clients",), "neither clients nor peers is true; set one, or remove expose")
    if expose.type == "HostNetwork":
        for field in ("annotations", "sourceRanges", "externalTrafficPolicy"):
            if expose.wire().get(field):
                yield Fault((field,), "is for a Service, and HostNetwork makes none; remove it")
    for index, text in enumerate(expose.source_ranges):
        if not _is_cidr(text):
            message = f"takes a network such as 10.0.0.0/8, not {shown(text)}"
            yield Fault(("sourceRanges", index), message)
    yield from (each.under("annotations") for each in annotation_faults(expose.annotations))
    for key in expose.annotations:
        if key.startswith("ringkeeper.dev/"):
            yield Fault(("annotations", key), "is Ringkeeper's own; remove it")


def _of_ring(expose: Expose, spec: K8ssandraSpec) -> Iterator[Fault]:
    tls = spec.cassandra.tls
    if not spec.cassandra.auth.enabled:
        yield Fault((), "needs auth.enabled: true, or anyone who reaches a member has its data")
    if not expose.peers:
        return
    if not (tls.enabled or tls.internode):
        message = "needs tls.internode or tls.enabled to be true, since gossip has no password"
        yield Fault(("peers",), message)
    for component, why in _PEERS_BREAK.items():
        if component in spec.enabled_components():
            yield Fault(("peers",), f"cannot be used with {component}.enabled: {why}")


def _of_pods(datacenter: Datacenter, spec: K8ssandraSpec) -> Iterator[Fault]:
    levels = (spec.cassandra, datacenter, *datacenter.racks)
    pods = (level.pod_template.get("spec") for level in levels)
    if any(isinstance(each, Mapping) and each.get("hostNetwork") for each in pods):
        message = "cannot be used with hostNetwork in podTemplate, which publishes every port"
        yield Fault((), message)


def _is_cidr(text: str) -> bool:
    """As Kubernetes has it: with the prefix as a length, and no bit set beyond it."""
    try:
        ip_network(text)
    except ValueError:
        return False
    return text.partition("/")[2].isdecimal() and "%" not in text
