"""A pod restarts for a change in meaning, and for nothing else."""

import json

import pytest

from services.cassandra.manifests.children import WRITTEN_GENERATION
from services.cassandra.model import intent as intents
from services.cassandra.planning import initialize
from shared.api import kinds
from shared.api.objects import annotations_of
from tests.unit.ring.world import scenes, specs
from tests.unit.ring.world.store import merge_patch
from tests.unit.ring.world.world import World

SIDECAR = {"name": "log", "image": "log:1", "resources": {"limits": {"memory": "1Gi"}}}
BASE = {
    "resources": {"requests": {"cpu": "500m", "memory": "4Gi"}},
    "config": {"cassandraYaml": {"concurrent_reads": 64, "read_request_timeout_in_ms": 6000}},
    "podTemplate": {"spec": {"containers": [SIDECAR]}},
}


def yaml(**settings):
    return {"config": {"cassandraYaml": settings}}


def sidecar(**changes):
    return {"podTemplate": {"spec": {"containers": [merge_patch(SIDECAR, changes)]}}}


def datacenter(**fields):
    return {"datacenters": [{**specs.datacenter(size=2, racks="ab"), **fields}]}


def restarts_after(changes):
    world = scenes.ready(specs.datacenter(size=2, racks="ab"), **BASE)
    before = scenes.pod_uids(world)
    spec = world.spec()
    spec["cassandra"].update(changes)
    world.apply(spec)
    return scenes.restarted(world.settle(), before)


SAME = {
    "heap in other units": {"heapSize": "1024Mi"},
    "resources in other units": {"resources": {"requests": {"memory": "4096Mi", "cpu": "0.5"}}},
    "an empty map": {"resources": {**BASE["resources"], "limits": {}}},
    "a sidecar's quantity in other units": sidecar(resources={"limits": {"memory": "1024Mi"}}),
    "reordered keys": yaml(read_request_timeout_in_ms=6000, concurrent_reads=64),
    "a key in a later spelling": yaml(concurrent_reads=64, read_request_timeout="6s"),
    "reordered racks": datacenter(racks=[{"name": "b"}, {"name": "a"}]),
    "the default image, spelt out": {"image": "docker.io/library/cassandra:4.1.9"},
    "the default affinity, spelt out": {"antiAffinity": "Preferred"},
    "a setting moved down a level": {"podTemplate": {}, **datacenter(**BASE)},
    "pod labels": {"podTemplate": {**BASE["podTemplate"], "metadata": {"labels": {"team": "x"}}}},
    "service labels": {"serviceMetadata": {"labels": {"team": "x"}}},
    "the budget": {"maxPodUnavailable": 2},
    "a larger volume": {"storage": {"size": "20Gi"}},
    "more members": datacenter(size=3),
}
DIFFERENT = {
    "version": {"version": "4.1.10"},
    "image": {"image": "mirror/cassandra:4.1.9"},
    "heap": {"heapSize": "1025Mi"},
    "resources": {"resources": {"requests": {"cpu": "501m", "memory": "4Gi"}}},
    "a setting": yaml(concurrent_reads=65, read_request_timeout_in_ms=6000),
    "a setting removed": yaml(read_request_timeout_in_ms=5000),
    "a JVM option": {"config": {**BASE["config"], **specs.jvm_options("-Dexample=1")}},
    "a sidecar": sidecar(image="log:2"),
    "a pod annotation": {
        "podTemplate": {**BASE["podTemplate"], "metadata": {"annotations": {"a": "b"}}}
    },
    "affinity": {"antiAffinity": "Required"},
}


@pytest.mark.parametrize("change", SAME)
def test_the_same_meaning_restarts_nothing(change):
    assert restarts_after(SAME[change]) == []


@pytest.mark.parametrize("change", DIFFERENT)
def test_a_real_change_restarts_every_member(change):
    assert restarts_after(DIFFERENT[change]) == [scenes.A, scenes.B]


def test_a_change_to_one_rack_restarts_only_that_rack():
    racks = [{"name": "a"}, {"name": "b", "nodeSelector": {"zone": "b"}}]
    assert restarts_after(datacenter(racks=racks)) == [scenes.B]


def test_a_new_helper_image_waits_for_a_restart_that_the_user_causes():
    world = scenes.ready()
    world.helper_image = "ringkeeper:2"
    assert scenes.run(world, 3) == []
    assert [each.reason for each in world.report.warnings] == ["PendingUntilRestart"]

    scenes.edit(world, heapSize="2Gi")
    pods = world.settle().store.all(kinds.POD).values()
    assert {pod["spec"]["initContainers"][0]["image"] for pod in pods} == {"ringkeeper:2"}
    assert world.report.warnings == ()


def test_status_names_the_pods_of_an_earlier_release_until_they_restart():
    world = scenes.ready()
    scenes.as_format_1(world, scenes.A)
    assert scenes.run(world, 3) == []
    (warning,) = world.report.warnings
    assert warning.reason == "ProtectionsAwaitRestart"
    assert scenes.A in warning.message
    assert scenes.B not in warning.message

    world.add_task("restart")
    assert world.settle().report.warnings == ()


def test_a_changed_default_reaches_only_new_clusters(monkeypatch):
    old = scenes.ready()
    changed = intents.DEFAULTS.copy_with(
        image_repository="other", cpu_request="2", memory_per_heap=3
    )
    monkeypatch.setattr(intents, "DEFAULTS", changed)
    monkeypatch.setattr(initialize, "DEFAULTS", changed)
    assert scenes.run(old, 3) == []

    new = World(specs.cluster()).settle()
    assert new.store.get(kinds.POD, scenes.A)["spec"]["containers"][0]["image"] == "other:4.1.9"


def test_an_intent_stored_before_a_field_existed_restarts_nothing():
    world = World(specs.cluster(tls={"internode": False})).settle()

    def aged(obj):
        stored = json.loads(annotations_of(obj)[intents.INTENT])
        first = {field: stored[field] for field in ("version", "image", "heapSize", "resources")}
        return {"metadata": {"annotations": {intents.INTENT: json.dumps(first)}}}

    for name, pod in world.store.all(kinds.POD).items():
        world.store.patch(kinds.POD, name, aged(pod))
    for name, each in world.store.all(kinds.STATEFUL_SET).items():
        changes = {"spec": {"template": aged(each["spec"]["template"])}}
        changes["metadata"] = {"annotations": {WRITTEN_GENERATION: "2"}}  # so it is no hand edit
        world.store.patch(kinds.STATEFUL_SET, name, changes)
    assert scenes.run(world, 3) == []
    assert world.report.reason == "Ready"


def test_a_datacenter_that_starts_before_its_stop_has_ended_passes_no_canary():
    first, second = specs.datacenter(), specs.datacenter("dc2", 2, "a")
    world = scenes.ready(first, second)
    scenes.edit(world, version="4.1.10", upgrade={"canary": True})
    scenes.until_reason(world, "AwaitingApproval")
    scenes.edit(world, datacenters=[first, {**second, "stopped": True}])
    world.run_until(lambda _: len(scenes.pod_uids(world)) == 3)
    assert world.record.operations
    scenes.edit(world, datacenters=[first, second])
    scenes.run(world, 40)
    versions = sorted(each.settings.version for each in world.cassandra.processes.values())
    assert versions == ["4.1.10", *["4.1.9"] * 4]
