"""Specs that the API server cannot judge. One that is refused changes nothing."""

import re
from collections.abc import Container, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from services.cassandra.config import expose_checks, jvm, yaml_keys
from services.cassandra.config.jvm_checks import SMALLEST_HEAP_MIB
from services.cassandra.manifests.children import volume_of
from services.cassandra.manifests.pod import Place
from services.cassandra.model import intent as intents
from services.cassandra.planning import token_counts
from services.cassandra.planning.adoption import rules as adoption
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Stall, Wait
from services.cassandra.planning.layout import Rack
from services.cassandra.planning.naming import foreign_claims
from services.cassandra.planning.safety import (
    archive_checks,
    exposure,
    intent_checks,
    levels,
    one_way_settings,
    storage_checks,
)
from services.cassandra.planning.shared_ring import rules as shared_ring
from shared.api import node, value_checks
from shared.api.cron import Recurring
from shared.api.fault import Fault, Path
from shared.api.k8ssandra import Cassandra, Config, Inherited, K8ssandraSpec
from shared.api.k8ssandra import Rack as RackSpec
from shared.api.objects import is_deleting
from shared.api.placement import FACTOR
from shared.api.quantity import MIB, amount
from shared.api.record import Defaults, Phase
from shared.api.tls import TlsStage

# An idle ring is looked at about once a minute, and could miss a shorter one.
SHORTEST_WINDOW = timedelta(minutes=5)
_PLAIN = Config()
_ANY_MOMENT = datetime(2020, 1, 1, tzinfo=UTC)
_LINE_IN_TAG = re.compile(r":v?(3\.11|4\.0|4\.1|5\.0)(?![0-9])[^/]*$")
# Cassandra reads these as options of the replication strategy, not as datacenters.
_RESERVED_DATACENTERS = ("class", FACTOR)
_NO_MEMBERS = (
    "every datacenter has size 0, and a ring needs a member. To keep the data without pods set "
    "`stopped: true`; to be rid of it delete the resource"
)


def spec_problems(spec: K8ssandraSpec) -> list[Wait]:
    """What is wrong with a spec whatever the cluster looks like."""
    problems = [_refusal(spec.cassandra, each) for each in dict.fromkeys(_spec_faults(spec))]
    if _is_empty(spec):
        problems.append(Wait(Stall.NO_MEMBERS, f"{_NO_MEMBERS[0].upper()}{_NO_MEMBERS[1:]}."))
    return problems


def first_faults(spec: K8ssandraSpec, cluster: str) -> list[Fault]:
    """All that the controller would refuse in a new cluster, with paths from `spec`."""
    found = list(_spec_faults(spec))
    # A pod cannot be rendered from an overlay that is no pod template.
    if all("config" in each.path or "maintenanceWindows" in each.path for each in found):
        found += _intent_faults(spec, cluster, intents.DEFAULTS, tolerated=())
    if _is_empty(spec):
        found.append(Fault(("cassandra", "datacenters"), _NO_MEMBERS))
    by_field: dict[Path, Fault] = {}
    for each in found:
        by_field.setdefault(each.path, each)
    return list(by_field.values())


def change_problems(state: ClusterState) -> Iterator[Wait]:
    """What is wrong with a spec for this ring, which may come from an earlier resource."""
    spec, record = state.spec, state.record
    yield from foreign_claims(state)
    yield from _intent_problems(state)
    if record.phase is Phase.PROVISIONING:
        return
    if (name := spec.cluster_name or state.cluster) != record.cluster_name:
        message = f"clusterName is {name!r}, but the volumes hold ring {record.cluster_name!r}."
        yield Wait(Stall.IMMUTABLE_FIELD, f"{message} Apply the resource with that name.")
    if spec.auth.enabled != record.auth:
        message = f"This ring was made with auth.enabled: {str(record.auth).lower()}."
        yield Wait(Stall.IMMUTABLE_FIELD, f"{message} Apply the resource with that value.")
    yield from shared_ring.change_problems(state)
    yield from adoption.change_problems(state)
    yield from token_counts.problems(state)
    yield from exposure.change_problems(state)
    highest = highest_version(state)
    if intents.release_line(spec.version) < intents.release_line(highest):
        yield Wait(
            Stall.DOWNGRADE_REFUSED,
            f"Cassandra {highest} has opened a member's volume, and {spec.version} cannot read "
            f"what it writes. Set version to {highest} or later.",
        )
    yield from one_way_settings.problems(state)
    for rack in state.racks:
        for pod in rack.members if rack.in_spec else ():
            yield from _shrinking(state, rack, pod)


def highest_version(state: ClusterState) -> str:
    """A release that never got to run, say for want of its image, can still be taken back."""
    record = state.record
    permitted = {*record.local_members, *state.busy}
    found = map(state.ran_with.get, sorted(permitted))
    versions = [record.highest_version, *(intent.version for intent in found if intent)]
    return max(dict.fromkeys(versions), key=intents.release_line)


def schedule_faults(schedule: Recurring) -> Iterator[Fault]:
    if fault := schedule.fault(_ANY_MOMENT):
        field, _, message = fault.partition(": ")
        yield Fault((field,), message)


def _shrinking(state: ClusterState, rack: Rack, pod: str) -> Iterator[Wait]:
    def refusal(field: str, asked: str, size: str) -> Wait:
        return Wait(
            Stall.VOLUME_SHRUNK,
            f"{field} is {asked} for {pod}, whose volume has {size}. "
            f"A volume cannot shrink: set it to {size} or more.",
        )

    # A record that was rebuilt has forgotten how far the volumes have grown.
    allowed = max(amount(rack.volume.size), amount(rack.max_size or 0))
    if (claim := state.claim(pod)) and allowed < amount(size := volume_of(claim).size):
        yield refusal("storage.size", rack.asked_size, size)
    claim = state.commit_log_claim(pod) if rack.commit_log else None
    if rack.commit_log and claim and claim["spec"].get("volumeName") and not is_deleting(claim):
        size = volume_of(claim).size
        if amount(rack.commit_log.size) < amount(size):
            yield refusal("storage.commitLog.size", rack.commit_log.size, size)


def _is_empty(spec: K8ssandraSpec) -> bool:
    return not any(each.total for each in spec.cassandra.datacenters)


def _refusal(spec: Cassandra, fault: Fault) -> Wait:
    stop = "" if fault.message.endswith("?") else "."
    return Wait(Stall.INVALID_SPEC, f"{levels.field_name(spec, fault.path)}: {fault.message}{stop}")


def _intent_problems(state: ClusterState) -> Iterator[Wait]:
    """A fault that a rack has already is let be, so that a stricter release stalls no ring."""
    if not any(
        level.pod_template or level.config != _PLAIN for _, level in levels.every(state.spec)
    ):
        return
    spec = K8ssandraSpec.model_validate(state.snapshot.owner["spec"])
    if not any(_intent_faults(spec, state.cluster, state.record.defaults, tolerated=())):
        return
    held = ((rack.place, intents.intent_of(rack.template)) for rack in state.racks if rack.template)
    had = {
        _without_indices(each)
        for place, old in held
        if old
        for each in intent_checks.faults(old, place)
    }
    for fault in _intent_faults(spec, state.cluster, state.record.defaults, had):
        yield _refusal(state.spec, fault)


def _without_indices(fault: Fault) -> Fault:
    """The same wherever in its list the item stands."""
    return Fault(tuple(step for step in fault.path if isinstance(step, str)), fault.message)


def _intent_faults(
    spec: K8ssandraSpec, cluster: str, defaults: Defaults, tolerated: Container[Fault]
) -> Iterator[Fault]:
    cassandra, tls = spec.cassandra, spec.cassandra.tls
    ours = _own_values(cassandra, cassandra.cluster_name or cluster, defaults)
    for path, level in levels.every(cassandra):
        name = level.config.cassandra_yaml.get("cluster_name")
        if problem := yaml_keys.managed_problem("cluster_name", name, ours):
            yield Fault((*path, *intent_checks.SETTINGS, "cluster_name"), problem)
    # What the pods will have once the ring has caught up with the spec.
    around: dict[str, Any] = {
        "internode_tls": TlsStage.OFF if tls.internode is False else TlsStage.REQUIRED,
        "client_certificates": tls.require_client_certificate,
        "remote_jmx": spec.reaper.enabled,
        "medusa": {"image": defaults.medusa_image} if spec.medusa.enabled else {},
    }
    seen: dict[Fault, int] = {}
    for rack_id, (datacenter, rack, chain) in enumerate(levels.of_racks(cassandra)):
        intent = intents.resolve(cassandra, tuple(chain.values()), defaults).copy_with(**around)
        for fault in intent_checks.faults(intent, Place(cluster, datacenter, rack, "")):
            # Many racks may inherit one fault. Another rack's own comes up once that is mended.
            if (key := _without_indices(fault)) not in tolerated and seen.setdefault(
                key, rack_id
            ) == rack_id:
                yield levels.located(fault, chain)


def _own_values(spec: Cassandra, cluster_name: str, defaults: Defaults) -> dict[str, Any]:
    return yaml_keys.own_values(
        cluster_name=cluster_name, auth=spec.auth.enabled, num_tokens=defaults.num_tokens
    )


def _spec_faults(spec: K8ssandraSpec) -> Iterator[Fault]:
    for index, window in enumerate(spec.maintenance_windows):
        yield from (each.under("maintenanceWindows", index) for each in schedule_faults(window))
        if window.length < SHORTEST_WINDOW:
            yield Fault(("maintenanceWindows", index, "duration"), "a window lasts at least 5m")
    cassandra = spec.cassandra
    yield from _passed_on(spec)
    yield from shared_ring.faults(spec)
    yield from adoption.faults(spec)
    for index, datacenter in enumerate(cassandra.datacenters):
        path = ("cassandra", "datacenters", index)
        if datacenter.name in _RESERVED_DATACENTERS:
            yield Fault((*path, "name"), "Cassandra cannot replicate to a datacenter of that name")
        yield from (each.under(*path) for each in expose_checks.faults(datacenter, spec))
        if datacenter.rebuild.source_datacenter == datacenter.name:
            yield Fault((*path, "rebuild", "sourceDatacenter"), "name another datacenter")
    every = levels.every(cassandra)
    found = [f.under(*path) for path, level in every for f in _level(level, path, spec)]
    yield from found
    for _, _, chain in () if found else levels.of_racks(cassandra):
        intent = intents.resolve(cassandra, tuple(chain.values()), intents.DEFAULTS)
        yield from storage_checks.faults(chain, intent)
        yield from archive_checks.faults(spec.medusa, chain, intent)
        yield from (
            levels.located(e, chain) for e in value_checks.resource_faults(intent.resources)
        )
        for fault in _memory(intent):
            is_derived = all(level.heap_size is None for level in chain.values())
            yield levels.located(
                Fault(("resources",), fault.message) if is_derived else fault, chain
            )


def _passed_on(spec: K8ssandraSpec) -> Iterator[Fault]:
    """Values that Kubernetes would refuse in a Service or a StatefulSet."""
    metadata, at = spec.cassandra.service_metadata, ("cassandra", "serviceMetadata")
    found: dict[Path, Iterator[Fault]] = {
        (*at, "labels"): value_checks.label_faults(metadata.labels),
        (*at, "annotations"): value_checks.annotation_faults(metadata.annotations),
    }
    if adopt := spec.cassandra.adopt:
        found["cassandra", "adopt", "podLabels"] = value_checks.label_faults(adopt.pod_labels)
    if spec.medusa.enabled:
        found["medusa",] = value_checks.resource_faults(spec.medusa.resources)
    for path, level in levels.every(spec.cassandra):
        if isinstance(level, RackSpec):
            found[*path, "nodeSelector"] = value_checks.label_faults(level.node_selector)
    return (each.under(*path) for path, faults in found.items() for each in faults)


def _token_count(spec: Cassandra, path: Path, restated: object) -> int:
    """Of the datacenters that this level applies to, one that contradicts it if any does."""
    below = [spec.datacenters[int(path[2])]] if len(path) > 2 else spec.datacenters
    counts = [spec.num_tokens_in(each.name, intents.DEFAULTS.num_tokens) for each in below]
    return min(counts, key=lambda count: str(count) == str(restated))


def _level(level: Inherited, at: Path, spec: K8ssandraSpec) -> Iterator[Fault]:
    cassandra, settings = spec.cassandra, level.config.cassandra_yaml
    # The ring's name may be the resource's, so it is judged where that is known.
    ours = _own_values(cassandra, str(settings.get("cluster_name")), intents.DEFAULTS)
    ours["num_tokens"] = _token_count(cassandra, at, settings.get("num_tokens"))
    for fault in yaml_keys.problems(settings, cassandra.version, ours):
        yield fault.under(*intent_checks.SETTINGS)
    for index, option in enumerate(level.config.jvm_options.additional_options or ()):
        yield from (Fault((*intent_checks.OPTIONS, index), each) for each in jvm.problems([option]))
    yield from (levels.with_indices(each, level) for each in exposure.faults(level, spec))
    tagged = _LINE_IN_TAG.search(level.image or "")
    if tagged and tagged[1] != yaml_keys.release_line(cassandra.version):
        message = f"its tag is of line {tagged[1]}, but version is {cassandra.version}"
        yield Fault(("image",), message)
    template = level.pod_template
    for field, value in template.items():
        if field not in ("metadata", "spec") or not isinstance(value, Mapping):
            yield Fault(
                (intent_checks.POD, field), "a pod template has only the maps metadata and spec"
            )
            return
    path, containers = (
        (intent_checks.POD, "spec", "containers"),
        template.get("spec", {}).get("containers", []),
    )
    if not isinstance(containers, list) or not all(
        isinstance(each, Mapping) and isinstance(each.get("name"), str) for each in containers
    ):
        yield Fault(path, "give a list in which each container has a name")
        return
    for index, each in enumerate(containers):
        if each["name"] == node.CONTAINER and "image" in each:
            message = "set Cassandra's image with `image`, so that upgrades stay guarded"
            yield Fault((*path, index, "image"), message)


def _memory(intent: intents.Intent) -> Iterator[Fault]:
    heap, limits = amount(intent.heap_size), intent.resources.limits
    if heap < SMALLEST_HEAP_MIB * MIB:
        message = f"heapSize comes to {intent.heap_size}; the least is {SMALLEST_HEAP_MIB}Mi"
        yield Fault(("heapSize",), message)
    if "memory" in limits and heap >= amount(limits["memory"]):
        message = (
            f"heapSize {intent.heap_size} must be below the memory limit of {limits['memory']}"
        )
        yield Fault(("heapSize",), message)
