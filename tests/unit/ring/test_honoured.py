"""The controller refuses what `validate` refuses, except in a ring that runs with it already."""

import pytest

from services.cassandra.planning.safety import intent_checks
from shared.api import kinds
from tests.unit.ring.world import scenes, specs
from tests.unit.ring.world.world import World

IGNORED = {"name": "cassandra", "env": [{"name": "MAX_HEAP_SIZE", "value": "8G"}]}
WRONG = {
    "cassandra.config.cassandraYaml.concurrent_reads": {
        "config": {"cassandraYaml": {"concurrent_reads": "lots"}}
    },
    "cassandra.config.cassandraYaml.cluster_name": {
        "config": {"cassandraYaml": {"cluster_name": "Test Cluster"}}
    },
    "cassandra.config.jvmOptions.additionalOptions[0]": {
        "config": specs.jvm_options("-XX:+UseZGC")
    },
    "cassandra.datacenters[dc1].podTemplate.spec.containers[0].env[0]": {
        "datacenters": [specs.datacenter() | {"podTemplate": {"spec": {"containers": [IGNORED]}}}]
    },
}


@pytest.mark.parametrize("field", WRONG)
def test_an_edit_is_refused_before_any_pod_restarts(field):
    world = scenes.ready()
    before = scenes.pod_uids(world)
    scenes.edit(world, **WRONG[field])
    scenes.run(world, 5)
    assert (world.report.reason, scenes.restarted(world, before)) == ("InvalidSpec", [])
    assert world.report.message.startswith(f"{field}: ")


def test_a_new_cluster_gets_no_pod():
    world = World(specs.cluster(podTemplate={"spec": {"initContainers": [{"name": "theirs"}]}}))
    scenes.run(world, 5)
    assert (world.report.reason, world.store.all(kinds.STATEFUL_SET)) == ("InvalidSpec", {})


def test_restating_our_values_restarts_nothing():
    world = scenes.ready()
    before = scenes.pod_uids(world)
    restated = {"num_tokens": 16, "cluster_name": world.record.cluster_name}
    scenes.edit(world, config={"cassandraYaml": restated})
    assert (world.settle().report.reason, scenes.restarted(world, before)) == ("Ready", [])


def test_a_ring_that_an_earlier_release_accepted_runs_on_and_takes_edits(monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(intent_checks, "faults", lambda *_: ())
        overlay = {"podTemplate": {"spec": {"containers": [IGNORED]}}}
        world = scenes.ready(specs.datacenter() | overlay)
    before = scenes.pod_uids(world)
    assert (scenes.run(world, 3), world.report.reason) == ([], "Ready")
    scenes.edit(world, heapSize="2Gi")
    assert scenes.restarted(world.settle(), before) == sorted(before)
    scenes.edit(world, podTemplate={"spec": {"hostname": "db"}})
    scenes.until_reason(world, "InvalidSpec")
    assert "hostname" in world.report.message
