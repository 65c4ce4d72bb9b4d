"""The policies that one cluster should have. Pure.

Policies add up. So where one of the user's selects a pod, ours admit nobody to that pod's other
ports: they would undo the user's limits.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Never

from services.cassandra.network import rules
from shared.api import expose, kinds, labels, names, node
from shared.api.medusa import NETWORK_POLICY
from shared.api.merging import converge, is_ours
from shared.api.objects import Obj, is_deleting, labels_of, name_of
from shared.api.steps import Confirm, ConfirmAbsent, Delete, KubeStep, Patch, Plan

# No event tells of a policy that lacks our label.
REREAD_SECONDS = 60.0
_TITLES = {"cassandra": "members", "stargate": "coordinators"}
# For each field of `expose`: the label of the pods that have it, its default, and their port.
_EXPOSED = {
    "clients": (expose.FOR_CLIENTS, True, node.CQL_PORT),
    "peers": (expose.FOR_PEERS, False, node.GOSSIP_PORT),
}


@dataclass(frozen=True)
class Snapshot:
    owner: Obj
    policies: Mapping[str, Obj] = field(default_factory=dict)  # those with the cluster's label
    pods: Sequence[Obj] = ()
    users_selectors: Sequence[Obj] = ()  # of the namespace's other policies for incoming traffic
    ringkeeper: Sequence[Obj] = ()  # the peers that its services are
    foreign: Sequence[str] = ()  # the networks of members that others manage
    refuses_adoption: bool = False
    record: Obj | None = None  # the ConfigMap that the last two were read from


def policy_name(cluster: str, component: str = "cassandra", *place: str) -> str:
    """A rack's name always has a digest, or it could be another rack's or another cluster's."""
    parts = (cluster, *place, _TITLES[component])
    return names.child_name(*parts, limit=253, taken={"-".join(parts)} if place else ())


def is_wanted(owner: Obj) -> bool:
    """No selector matches a pod on its host's network, so a policy would shut such a pod out."""
    spec = owner["spec"]
    datacenters = spec["cassandra"]["datacenters"]
    racks = (rack for each in datacenters for rack in each.get("racks", ()))
    components = (spec.get(each, {}) for each in ("cassandra", "reaper", "stargate"))
    overlays = (each.get("podTemplate", {}) for each in (*components, *datacenters, *racks))
    pods = (each.get("spec") for each in overlays)
    on_host = any(isinstance(each, Mapping) and each.get("hostNetwork") for each in pods)
    return bool(spec.get("networkPolicy", {}).get("enabled", True)) and not on_host


def plan(snapshot: Snapshot) -> Plan[Never]:
    owner = snapshot.owner
    if is_deleting(owner) or owner["spec"].get("paused"):
        return Plan()
    wanted = {name_of(each): each for each in _wanted(snapshot)} if is_wanted(owner) else {}
    steps: list[KubeStep] = []
    for name, policy in wanted.items():
        steps += converge(NETWORK_POLICY, policy, snapshot.policies.get(name), owner)
    if any(isinstance(each, Patch) for each in steps):
        # An old record beside a current policy would shut out the members that it lacks.
        absent = ConfirmAbsent(kinds.CONFIG_MAP, names.record_name(name_of(owner)))
        steps.insert(0, Confirm(kinds.CONFIG_MAP, snapshot.record) if snapshot.record else absent)
    steps += (
        Delete(NETWORK_POLICY, each)
        for name, each in snapshot.policies.items()
        if name not in wanted and is_ours(each, owner) and not is_deleting(each)
        if labels_of(each).get(labels.COMPONENT) == "cassandra"
    )
    return Plan(tuple(steps), wake_after=REREAD_SECONDS if wanted else None)


def _wanted(snapshot: Snapshot) -> Iterator[Obj]:
    cluster = name_of(snapshot.owner)
    for component in _TITLES:
        own = labels.component_labels(cluster, component)
        found = [
            labels_of(each)
            for each in snapshot.pods
            if labels_of(each).get(labels.COMPONENT) == component
        ]
        is_on = component == "cassandra" or snapshot.owner["spec"].get(component, {}).get("enabled")
        if not (found or is_on):
            continue
        governed = {
            _place(each)
            for each in found or [own]
            if any(rules.selects(selector, each) for selector in snapshot.users_selectors)
        }
        selector = labels.component_selector(cluster, component)
        rest = [rules.everything_else(component)]
        # Before the main policy loses its open rule, so that no client is refused in between.
        for place in sorted(set(map(_place, found)) - governed) if governed else ():
            here = dict(zip((labels.DATACENTER, labels.RACK), place, strict=True))
            yield _policy(cluster, policy_name(cluster, component, *place), selector | here, rest)
        internal = rules.internal(cluster, component, snapshot.ringkeeper)
        internal += rules.foreign_gossip(snapshot.foreign)
        internal += [] if snapshot.refuses_adoption else rules.old_pods_gossip(snapshot.owner)
        admitted = internal if governed else [*internal, *rest]
        yield _policy(cluster, policy_name(cluster, component), selector, admitted)
    yield from _for_outsiders(snapshot)


def _for_outsiders(snapshot: Snapshot) -> Iterator[Obj]:
    """The spec may be a refused one, so only a pod's label opens its port.

    They admit everyone, since a Node may have replaced the caller's address with its own.
    """
    cluster = name_of(snapshot.owner)
    datacenters = snapshot.owner["spec"]["cassandra"]["datacenters"]
    asked = [each["expose"] for each in datacenters if each.get("expose")]
    for who, (label, default, port) in _EXPOSED.items():
        in_use = any(label in labels_of(each) for each in snapshot.pods)
        if in_use or any(each.get(who, default) for each in asked):
            name = names.child_name(cluster, "outside", who, limit=253)
            selector = labels.component_selector(cluster, "cassandra") | {label: "true"}
            yield _policy(cluster, name, selector, [rules.anyone(port)])


def _place(pod_labels: Mapping[str, str]) -> tuple[str, str]:
    return pod_labels.get(labels.DATACENTER, ""), pod_labels.get(labels.RACK, "")


def _policy(cluster: str, name: str, selector: Mapping[str, str], ingress: list[Obj]) -> Obj:
    return {
        "apiVersion": NETWORK_POLICY.api_version,
        "kind": NETWORK_POLICY.name,
        "metadata": {"name": name, "labels": labels.component_labels(cluster, "cassandra")},
        "spec": {
            "podSelector": {"matchLabels": selector},
            "policyTypes": ["Ingress"],
            "ingress": ingress,
        },
    }
