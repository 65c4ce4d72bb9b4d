"""A real ring on machines that are made for it, under load. The tests share it, in order."""

import time

import pytest

from shared.api import kinds
from shared.api.objects import has_condition
from tests.support.cluster import Cluster, quick_start
from tests.support.labs import fresh_namespace
from tests.support.machines import SCALER, Fleet, describe, lab_classes, nodes_of
from tests.support.stack import Stack
from tests.support.workload import Workload

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]

NEWCOMER = "demo-dc1-rack1-1"


def on_machines(size):
    (datacenter,) = quick_start()["spec"]["cassandra"]["datacenters"]
    return {**datacenter, "size": size, "machines": {"className": "small"}}


@pytest.fixture(scope="module")
def stack(lab, kube, tmp_path_factory):
    directory = tmp_path_factory.mktemp("stack")
    with (
        fresh_namespace(kube) as namespace,
        Stack(lab, namespace, directory) as stack,
        lab_classes(lab, stack),
    ):
        yield stack


@pytest.fixture(scope="module")
def cluster(kube, stack):
    stack.start("watcher", "cassandra", "aggregator", SCALER)
    manifest = quick_start(datacenters=[on_machines(3)])
    return Cluster(kube, stack.namespace, timeout=420).apply(manifest).ready()


@pytest.fixture(scope="module")
def workload(cluster):
    with Workload(cluster) as workload:
        yield workload


@pytest.fixture(autouse=True)
def _nothing_is_lost(workload, kube, stack, measured):
    started = time.monotonic()
    yield
    print(describe(kube, stack.namespace))
    measured(f"{time.monotonic() - started:.0f} s, {workload.summary()}")
    workload.verify()


def nodes(cluster):
    return nodes_of(cluster.kube, cluster.namespace)


def hosts(cluster):
    return {pod["spec"]["nodeName"] for pod in cluster.children(kinds.POD).values()}


def runs_a_kubelet(lab, node):
    return lab.processes.pid(f"node.{node}") is not None


def test_growth_brings_a_kubelet_and_the_member_joins_on_it(cluster, lab):
    before = nodes(cluster).keys()
    assert hosts(cluster) == before, "no machine is spare"
    cluster.edit(on_machines(4)).idle()
    (new,) = nodes(cluster).keys() - before
    assert runs_a_kubelet(lab, new)
    assert has_condition(nodes(cluster)[new], "Ready")
    assert cluster.pod(NEWCOMER)["spec"]["nodeName"] == new
    assert NEWCOMER in cluster.record().local_members


def test_its_node_goes_after_the_decommission(cluster, lab):
    node, before = cluster.pod(NEWCOMER)["spec"]["nodeName"], nodes(cluster).keys()

    def shrunk():
        found = nodes(cluster).get(node)
        is_going = found is None or found["spec"].get("unschedulable")
        if is_going and not cluster.history("Decommission"):
            pytest.fail("the machine was touched before the decommission was over")
        return cluster.status()["ready"]

    cluster.edit(on_machines(3)).until(shrunk)
    assert [each.outcome for each in cluster.history("Decommission")] == ["Succeeded"]
    assert nodes(cluster).keys() == before - {node} == hosts(cluster)
    assert not runs_a_kubelet(lab, node)


def test_a_machine_is_rolled(cluster, lab):
    pod, rack = "demo-dc1-rack2-0", Fleet(cluster.kube, cluster.namespace, "demo-dc1-rack2")
    old, before = rack.first(), cluster.record().local_members
    rack.edit_template(version="v1.34.4")
    cluster.until(lambda: cluster.record().local_members[pod] != before[pod])
    after = cluster.idle().record().local_members
    assert [name for name in before if after[name].host_id != before[name].host_id] == [pod]
    (new,) = rack.machines().values()
    assert cluster.pod(pod)["spec"]["nodeName"] == new.node_name != old.node_name
    assert hosts(cluster) == nodes(cluster).keys()
    assert not runs_a_kubelet(lab, old.node_name)
