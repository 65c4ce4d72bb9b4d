"""Members, racks and datacenters that are gone for good."""

from dataclasses import replace

import pytest

from services.cassandra.model.commands import RemoveHost
from services.cassandra.model.replication import AUTH, replicas_of
from shared.api import kinds
from shared.api.operations import OperationType
from tests.unit.ring.world import scenes, specs
from tests.unit.ring.world.scenes import A, B, C


def members(world):
    return sorted(each.pod for each in world.cassandra.members.values())


def test_a_removed_member_is_followed_by_a_repair_and_a_new_one():
    world = scenes.ready(specs.datacenter(size=4))
    gone = world.record.local_members[B].host_id
    world.kubelet.lose_host(B)
    assert scenes.ended(world, world.add_task("removenode", pod=B))["phase"] == "Succeeded"
    assert gone not in world.cassandra.members
    assert B in members(world.settle())
    assert f"{B} was removed" in {each.cause for each in world.record.history}


def test_a_live_member_is_not_removed():
    world = scenes.ready()
    status = scenes.ended(world, world.add_task("removenode", pod=B))
    assert (status["phase"], len(members(world))) == ("Failed", 3)
    assert "is alive" in status["message"]


def test_a_member_whose_pod_went_with_its_node_is_removed_once_gossip_has_noticed(monkeypatch):
    world = scenes.ready(specs.datacenter(size=4))
    view, address = world._view, world.cassandra.member_in(B).address

    def lagging(pod):
        found = view(pod)
        return replace(found, live=found.live | {address}) if hasattr(found, "live") else found

    monkeypatch.setattr(world, "_view", lagging)
    world.kubelet.lose_host(B)
    scenes.run(world)
    task = world.add_task("removenode", pod=B)
    scenes.run(world, 5)
    monkeypatch.undo()
    assert scenes.ended(world, task)["phase"] == "Succeeded"


def test_lost_rows_need_consent():
    world = scenes.ready()
    world.cassandra.set_replication("orders", {"dc1": 1})
    world.kubelet.lose_host(B)
    status = scenes.ended(world, world.add_task("removenode", pod=B))
    assert (status["phase"], len(members(world))) == ("Failed", 3)
    assert "orders" in status["message"]
    scenes.ended(world, world.add_task("removenode", pod=B, acceptDataLoss=True))
    assert members(world) == [A, C]


def test_a_rack_whose_disks_are_gone_is_removed_without_being_revived():
    world = scenes.ready(specs.datacenter(size=6))
    for pod in (C, "shop-dc1-c-1"):
        world.kubelet.lose_host(pod)
    scenes.edit(world, datacenters=[specs.datacenter(size=4, racks="ab")])
    assert len(members(world.settle())) == len(world.store.all(kinds.CLAIM)) == 4
    assert not {"Replace", "Decommission"} & {each.type for each in world.record.history}


def test_a_datacenter_that_a_keyspace_uses_is_removed_only_by_a_task():
    world = scenes.ready(specs.datacenter(), specs.datacenter("dc2", 2, "a"))
    world.cassandra.set_replication("orders", {"dc1": 3, "dc2": 2})
    for pod in ("shop-dc2-a-0", "shop-dc2-a-1"):
        world.kubelet.lose_host(pod)
    scenes.edit(world, datacenters=[specs.datacenter()])
    scenes.run(world, 15)
    assert len(members(world)) == 5
    world.add_task("removenode", datacenter="dc2")
    assert members(world.settle()) == [A, B, C]
    assert world.cassandra.keyspaces["system_auth"].replicas == {"dc1": 3}
    assert world.record.datacenters.keys() == {"dc1"}


def test_a_removal_stops_if_its_task_is_deleted_before_cassandra_is_asked():
    world = scenes.ready()
    world.kubelet.lose_host(B)
    task = world.add_task("removenode", pod=B)
    scenes.until_operation(world, OperationType.REMOVE_NODE)
    world.store.remove(kinds.RING_TASK, task)
    assert scenes.commands(scenes.run(world, 10), RemoveHost) == []


def test_old_pods_are_not_asked_and_a_removal_by_hand_is_finished():
    world = scenes.ready()
    scenes.as_format_1(world)
    world.kubelet.lose_host(B)
    task, host_id = world.add_task("removenode", pod=B), world.record.local_members[B].host_id
    assert scenes.commands(scenes.run(world, 12), RemoveHost) == []
    assert f"nodetool removenode {host_id}" in scenes.task_status(world, task)["message"]
    del world.cassandra.members[host_id]
    assert scenes.ended(world, task)["phase"] == "Succeeded"


@pytest.mark.parametrize("way_out", ["unlock", "removenode"])
def test_a_member_that_is_lost_during_a_shrink_has_two_ways_out(way_out):
    world = scenes.ready(specs.datacenter(size=5))
    scenes.resize(world, 4)
    world.run_until(lambda _: world.cassandra.moving())
    world.kubelet.lose_host(A)
    world.add_task("replace", pod=A)
    world.run_until(lambda _: "cannot be replaced while" in world.report.message)
    if way_out == "unlock":
        scenes.edit_top(world, unlockNextOperation=True)
    else:
        world.add_task("removenode", pod=A)
    assert len(members(world.settle())) == 4


def test_a_replacement_does_not_wait_for_the_schema_of_a_stopped_datacenter():
    second = specs.datacenter("dc2", 1, "a")
    world = scenes.ready(specs.datacenter(), second, version="4.0.17")
    scenes.edit(world, datacenters=[specs.datacenter(), {**second, "stopped": True}])
    world.settle().kubelet.lose_host(B)
    world.add_task("replace", pod=B)
    world.run_until(lambda _: world.cassandra.moving())
    assert world.cassandra.moving()[0].permit.dead == (
        world.cassandra.member_in("shop-dc2-a-0").address,
    )


def test_the_replica_that_a_removal_added_is_no_copy_before_its_repair():
    world = scenes.ready()
    world.cassandra.set_replication("orders", {"dc1": 2})
    scenes.keep_down(world, A)
    scenes.run(world, 6)
    removal = world.add_task("removenode", pod=A)
    world.run_until(lambda plan: scenes.commands(plan.steps, RemoveHost))
    scenes.keep_down(world, B)
    assert scenes.ended(world, removal)["phase"] == "Succeeded"
    status = scenes.ended(world, world.add_task("replace", pod=B))
    assert (status["phase"], "no other copy" in status["message"]) == ("Failed", True)


def test_an_unlock_ends_a_removal_that_hangs_during_a_shrink(monkeypatch):
    world = scenes.ready(specs.datacenter(size=5))
    scenes.resize(world, 4)
    world.run_until(lambda _: world.cassandra.moving())
    dead = world.cassandra.member_in(A).address
    world.kubelet.lose_host(A)
    run, view, begun = world.jobs.run, world.cassandra.view, []

    def hang():
        for name, (command, _) in list(world.jobs._running.items()):
            if isinstance(command, RemoveHost) and not command.force:
                begun.append(name)
                world.jobs._finish(name, "already processing a removal", unknown=True)
        run()

    def with_leaver(pod):
        seen = view(pod)
        return replace(seen, leaving=seen.leaving | {dead}) if seen and begun else seen

    monkeypatch.setattr(world.jobs, "run", hang)
    monkeypatch.setattr(world.cassandra, "view", with_leaver)
    world.add_task("removenode", pod=A)
    world.run_until(lambda _: begun)
    scenes.edit_top(world, unlockNextOperation=True)
    steps = scenes.run(world, 10)
    scenes.edit_top(world, unlockNextOperation=True)  # to take the leaving member down too
    steps += scenes.run(world, 25)
    assert any(each.force for each in scenes.commands(steps, RemoveHost))


@pytest.mark.parametrize("size", [2, 1])
def test_logins_read_one_replica_for_as_long_as_the_second_is_lost(size):
    world = scenes.ready(specs.datacenter(size=2, racks="a"))
    lost = "shop-dc1-a-1"
    scenes.keep_down(world, lost)
    scenes.run(world, 8)
    scenes.edit(world, datacenters=[specs.datacenter(size=size, racks="a")])
    world.add_task("removenode", pod=lost)

    def is_lowered(_):
        replicas = replicas_of(world.snapshot().cql.keyspaces, AUTH)["dc1"]
        assert replicas == 1 or world.record.datacenters["dc1"].auth_reads_one
        return replicas == 1

    world.run_until(is_lowered)
    assert world.settle().record.datacenters["dc1"].auth_reads_one == (size == 2)
