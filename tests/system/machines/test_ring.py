"""Machines that follow a ring. The simulator must see no member lose its disk."""

from contextlib import contextmanager

import pytest

from shared.api import kinds
from shared.api import machines as api
from shared.api.kinds import Kind
from shared.api.objects import labels_of
from tests.support.cluster import Cluster, datacenter
from tests.support.machines import SCALER, Fleet, describe

long = pytest.mark.long


def on_machines(size, class_name="small", zones="a", **fields):
    racks = [{"name": f"r{zone}", "nodeSelector": {api.ZONE: zone}} for zone in zones]
    machines = {"machines": {"className": class_name}} if class_name else {}
    return datacenter(size=size, racks=racks, **machines, **fields)


@pytest.fixture
def excused():
    """Kinds of violation that the test causes on purpose."""
    return set()


@pytest.fixture
def cluster(fleet, kube, namespace, stack, simulator, excused):
    stack.start("watcher", "cassandra", "aggregator", SCALER)
    yield Cluster(kube, namespace)
    print(describe(kube, namespace))
    assert [each for each in simulator.violations() if each.kind not in excused] == []


@pytest.fixture
def rack(kube, namespace):
    return Fleet(kube, namespace, "demo-dc1-ra")


def hosts(cluster):
    return {name: pod["spec"].get("nodeName") for name, pod in cluster.children(kinds.POD).items()}


def host_ids(cluster):
    return {pod: member.host_id for pod, member in cluster.record().local_members.items()}


def moved_by(cluster, operation):
    """The history has an entry for each task too, which names no pod."""
    members = cluster.record().local_members
    return sorted(each.node for each in cluster.history(operation) if each.node in members)


def machines_report(cluster):
    return cluster.status()["components"]["machines"]


def test_the_machine_comes_before_its_member_and_goes_after(cluster, rack, simulator):
    cluster.create(on_machines(1)).ready()
    before = rack.usable(1).node_uids()
    assert [labels_of(node)[api.ZONE] for node in rack.nodes().values()] == ["a"]

    def grown():
        if len(cluster.children(kinds.POD)) > len(rack.nodes()):
            pytest.fail("a pod was made before its machine")
        return cluster.status()["ready"]

    cluster.edit(on_machines(3)).until(grown)
    placed = hosts(cluster.idle())
    assert set(placed.values()) == rack.usable(3).nodes().keys()

    with simulator.holding("demo-dc1-ra-2", "decommission"):
        cluster.edit(on_machines(2)).operating("Decommission", "demo-dc1-ra-2")
        cluster.until(lambda: machines_report(cluster)["reason"] == "Scaling")
        assert rack.get()["spec"]["replicas"] == 3
        assert not any(each.going for each in rack.machines().values())
    cluster.ready()
    assert rack.usable(2).nodes().keys() == {placed["demo-dc1-ra-0"], placed["demo-dc1-ra-1"]}
    assert before.items() <= rack.node_uids().items()


@long
def test_a_roll_streams_one_member_at_a_time(cluster, fleet, simulator):
    cluster.create(on_machines(3, zones="ab")).ready().keyspace(dc1=3)
    old_nodes, old_ids = fleet.nodes(), host_ids(cluster)
    simulator.reset_most_down()

    cluster.edit(on_machines(3, "large", zones="ab")).idle()
    assert set(hosts(cluster).values()) == fleet.nodes().keys()
    assert not old_nodes.keys() & fleet.nodes().keys()
    assert not set(old_ids.values()) & set(host_ids(cluster).values())
    assert moved_by(cluster, "Replace") == sorted(old_ids)
    assert simulator.most_down() == 1
    assert simulator.ring().keyspaces["shop"].empty_replicas == []
    cluster.until(lambda: not cluster.children(kinds.RING_TASK))


@long
def test_a_rack_that_changes_zone_streams_its_members_there(cluster, rack, simulator):
    cluster.create(on_machines(3)).ready().keyspace(dc1=3)
    old = rack.machines().values()
    simulator.reset_most_down()
    moved = {**on_machines(3), "racks": [{"name": "ra", "nodeSelector": {api.ZONE: "b"}}]}
    cluster.edit(moved)
    rack.until(lambda: not all(each.name in rack.machines() for each in old))
    nodes = rack.usable(3, without=old).nodes()
    assert set(hosts(cluster.idle()).values()) == nodes.keys()
    assert {labels_of(node)[api.ZONE] for node in nodes.values()} == {"b"}
    assert simulator.most_down() == 1
    assert simulator.ring().keyspaces["shop"].empty_replicas == []


@long
def test_the_only_copy_of_a_keyspace_keeps_its_machine(cluster, rack, kube, namespace):
    cluster.create(on_machines(2)).ready().keyspace(dc1=1)
    machine, before = rack.first(), host_ids(cluster)
    rack.edit_template(drainTimeout="1s").delete(machine)
    cluster.until(lambda: machines_report(cluster)["reason"] == "MoveFailed")
    assert "keyspace shop" in machines_report(cluster)["message"]
    assert "data-demo-dc1-ra-" in rack.waits(machine, "HeldByRing")
    rack.until(lambda: not rack.nodes()[machine.node_name]["spec"].get("unschedulable"))
    assert host_ids(cluster) == before

    cluster.keyspace(verb="ALTER", dc1=2)
    assert cluster.run_task("repair")["phase"] == "Succeeded"
    (task,) = cluster.children(kinds.RING_TASK)
    kube.delete(kinds.RING_TASK, task, namespace)
    rack.usable(2, without=[machine])
    assert len(before.items() & host_ids(cluster.idle()).items()) == 1


@long
def test_a_dead_machines_member_is_replaced_before_it_is_destroyed(cluster, rack, simulator):
    cluster.create(on_machines(3)).ready().keyspace(dc1=3)
    dead, before = rack.first(), host_ids(cluster)
    rack.edit_template(healthTimeout="2s")
    simulator.set_node_ready(dead.node_name, False)
    rack.usable(3, without=[dead])
    assert len(before.items() & host_ids(cluster.idle()).items()) == 2
    assert simulator.ring().keyspaces["shop"].empty_replicas == []


@long
def test_a_running_ring_moves_onto_machines_which_then_outlive_it(
    cluster, fleet, simulator, excused
):
    cluster.create(on_machines(2, None, zones="ab")).ready().keyspace(dc1=2)
    cluster.edit(on_machines(2, "mistyped", zones="ab"))
    cluster.until(lambda: machines_report(cluster)["reason"] == "ClassMissing")
    assert cluster.run_task("restart")["phase"] == "Succeeded"  # where they are
    cluster.edit(on_machines(2, zones="ab")).idle()
    nodes, members = fleet.node_uids(), host_ids(cluster)
    assert set(hosts(cluster).values()) == nodes.keys()

    cluster.delete()
    cluster.until(lambda: not cluster.children(kinds.POD))
    cluster.create(on_machines(2, zones="ab")).idle()
    assert (fleet.node_uids(), host_ids(cluster)) == (nodes, members)

    # A rack's machines go with the rack, and the last with the data.
    cluster.keyspace(verb="ALTER", dc1=1)
    cluster.edit(on_machines(1), spec={"deletionPolicy": "Delete"}).idle()
    cluster.until(lambda: cluster.children(kinds.MACHINE_DEPLOYMENT).keys() == {"demo-dc1-ra"})
    assert fleet.nodes().keys() == {hosts(cluster)["demo-dc1-ra-0"]}
    assert simulator.violations() == []
    excused.add("member-volume-deleted")
    cluster.delete()
    fleet.until(lambda: not fleet.nodes())


@contextmanager
def deployments_cannot_be_deleted(kube, namespace):
    api_version = "admissionregistration.k8s.io/v1"
    policy = Kind("ValidatingAdmissionPolicy", api_version, "validatingadmissionpolicies", False)
    binding = Kind(f"{policy.name}Binding", api_version, "validatingadmissionpolicybindings", False)
    match = {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "resourceRules": [
            {
                "apiGroups": ["ringkeeper.dev"],
                "apiVersions": ["*"],
                "operations": ["DELETE"],
                "resources": [kinds.MACHINE_DEPLOYMENT.plural],
            }
        ],
    }
    specs = {
        policy: {"matchConstraints": match, "validations": [{"expression": "false"}]},
        binding: {"policyName": namespace, "validationActions": ["Deny"]},
    }
    for kind, spec in specs.items():
        kube.create(kind, {"metadata": {"name": namespace}, "spec": spec})
    try:
        yield
    finally:
        for kind in specs:
            kube.delete(kind, namespace)


@long
def test_a_cluster_is_not_ready_while_its_machines_cannot_be_removed(cluster, kube, namespace):
    with deployments_cannot_be_deleted(kube, namespace):
        cluster.create(on_machines(1, None)).ready()
        cluster.edit(on_machines(1, "mistyped"))
        cluster.until(lambda: machines_report(cluster)["reason"] == "ClassMissing")
        cluster.edit(on_machines(1, None))
        cluster.until(lambda: machines_report(cluster)["reason"] == "Rejected")
        assert "demo-dc1-ra" in machines_report(cluster)["message"]
        assert not cluster.status()["ready"]
    cluster.ready()
    assert not cluster.children(kinds.MACHINE_DEPLOYMENT)


@pytest.fixture
def network_storage(kube, namespace):
    made = [f"{namespace}-{index}" for index in range(2)]
    spec = {
        "storageClassName": namespace,
        "capacity": {"storage": "1Gi"},
        "accessModes": ["ReadWriteOnce"],
        "nfs": {"server": "127.0.0.1", "path": "/never-mounted"},
    }
    for name in made:
        kube.create(kinds.VOLUME, {"metadata": {"name": name}, "spec": spec})
    yield {"storageClassName": namespace}
    for name in made:
        kube.delete(kinds.VOLUME, name)


@long
def test_a_member_on_a_network_disk_is_only_restarted(
    network_storage, cluster, rack, kube, namespace
):
    cluster.create(on_machines(2), storage=network_storage).ready()
    old, before = rack.machines().values(), host_ids(cluster)
    cluster.edit(on_machines(2, "large")).idle()
    assert set(hosts(cluster).values()) == rack.usable(2, without=old).nodes().keys()
    assert host_ids(cluster) == before
    assert moved_by(cluster, "Restart") == sorted(before)

    cluster.delete()
    rack.until(lambda: not rack.nodes() and not kube.list(kinds.MACHINE, namespace))
