"""Removing a site that is lost for good. The world fails any step that touches another one."""

from dataclasses import replace

import pytest

from services.cassandra.model import commands
from services.cassandra.model.ring import WorkType
from services.cassandra.model.ring_lock import RingLock
from services.cassandra.planning import planner
from shared.api import kinds
from shared.api.operations import OperationType
from shared.api.site import LOCK_KEYSPACE
from tests.unit.ring.test_joining import Guest, datacenter
from tests.unit.ring.test_sites import first_site, is_doing, resize, two_sites
from tests.unit.ring.world import scenes
from tests.unit.ring.world.cassandra import SYSTEM
from tests.unit.ring.world.scenes import A, B, C

SHARED = ("orders", *SYSTEM)


def survivor(size=3, **theirs):
    """Every keyspace has replicas here too."""
    return Guest(datacenter(size=size, orders=size, logs=1), theirs=theirs or {"old": 2}).settle()


def remove(world, *datacenters, **fields):
    return world.add_task("removesite", lostDatacenters=list(datacenters or ["old"]), **fields)


def picture(world):
    return {name: each.replicas for name, each in world.cassandra.keyspaces.items()}, {
        *world.cassandra.members
    }


def effects(world, task):
    """In order, each keyspace that was altered and each host that was removed."""
    steps = []
    world.run_until(
        lambda plan: (
            steps.extend(plan.steps)
            or world.store.get(kinds.RING_TASK, task).get("status", {}).get("finished")
        )
    )
    asked = scenes.commands(steps, commands.SetOwnReplication | commands.RemoveHost)
    return [name for each in asked for name in getattr(each, "replication", None) or [each.host_id]]


def until_removing(world):
    world.run_until(lambda _: getattr(world.record.foremost_operation, "removing", None))


def test_a_lost_site_leaves_the_keyspaces_then_the_ring_and_system_auth_last():
    world = survivor()
    world.foreign.lose("old")
    before, world.jobs.done = scenes.pod_uids(world), []
    task = remove(world)
    assert effects(world, task) == [
        *("logs", "orders", "system_distributed", "system_traces"),
        *("foreign-1", "foreign-2", "system_auth"),
    ]
    status = scenes.task_status(world, task)
    assert (status["phase"], status["progress"]) == ("Succeeded", "2/2")
    assert world.report.state != "Ready"

    assert not world.settle().report.degraded
    assert [pod for pod, _ in world.work(WorkType.REPAIR)] == [A, B, C]
    assert [world.replicas(each) for each in SHARED] == [{"dc1": 3}] * 4
    assert scenes.restarted(world, before) == []
    scenes.edit(world, datacenters=[datacenter(size=4)])
    assert len(world.settle().cassandra.members) == 4


def test_hosts_go_first_where_cassandra_alters_no_keyspace_while_they_are_there():
    world = survivor(1)
    world.foreign.stop(*world.foreign.members)
    done = effects(world, remove(world))
    assert done[-7:] == [
        *("foreign-1", "foreign-2", "logs", "orders"),
        *("system_distributed", "system_traces", "system_auth"),
    ]
    assert world.settle().replicas("orders") == {"dc1": 1}


def test_a_site_of_two_datacenters_goes_and_a_third_keeps_what_it_has():
    world = survivor(1, old=1, older=1, third=2)
    world.cassandra.set_replication("theirs", {"older": 1, "third": 2})
    world.foreign.lose("old", "older")
    status = scenes.ended(world, remove(world, "older", "old"))
    assert status["phase"] == "Succeeded" and "repair task for theirs" in status["message"]
    assert world.settle().record.foreign_datacenters == {"third"}
    assert world.replicas("orders") == world.replicas("system_auth") == {"dc1": 1, "third": 2}
    assert world.replicas("theirs") == {"third": 2}


@pytest.mark.parametrize("moment", ["before its last step", "after it", "after its effect"])
def test_a_crash_in_every_plan_changes_nothing_of_the_outcome(moment):
    world = survivor(1)
    world.foreign.lose("old")
    task, crashed = remove(world), set()
    for _ in range(200):
        steps = planner.plan(world.snapshot()).steps
        plan = world.record.encode(), str(scenes.commands(steps, object))
        if steps and plan not in crashed:
            crashed.add(plan)
            world.reconcile(len(steps) - 1 if moment == "before its last step" else None)
            if moment == "after its effect":
                world.jobs.run()
            world.jobs.forget()
        elif world.is_settled(world.reconcile()):
            break
        world.tick()
    assert len(crashed) > 12 and scenes.task_status(world, task)["phase"] == "Succeeded"
    assert [world.replicas(each) for each in SHARED] == [{"dc1": 1}] * 4
    assert not world.foreign.members and world.work(WorkType.REPAIR)[-1][1].keyspaces == ()
    assert not world.record.maintenance


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"lostDatacenters": ["old"]}, "192.0.2.2 in old is alive"),
        ({"lostDatacenters": ["old"], "acceptDataLoss": True}, "192.0.2.2 in old is alive"),
        ({"lostDatacenters": ["old"]}, "again once status shows its members Down"),
        ({"lostDatacenters": ["old", "odl"]}, "no datacenter odl. Those of other sites: old"),
        ({"lostDatacenters": ["dc1"]}, "task removenode shop --datacenter dc1"),
        ({"datacenter": "old"}, "task removesite shop --datacenter old"),
    ],
)
def test_what_is_not_a_lost_site_is_refused(fields, words):
    world = survivor(1)
    world.foreign.stop("foreign-1")
    before, kind = picture(world), "removenode" if "datacenter" in fields else "removesite"
    status = scenes.ended(world, world.add_task(kind, **fields))
    assert status["phase"] == "Failed" and words in status["message"]
    assert picture(world) == before


def test_the_only_copies_go_only_with_consent():
    world = survivor(1)
    for each in ("audit", "mail"):
        world.cassandra.set_replication(each, {"old": 2})
    world.foreign.lose("old")
    before = picture(world)
    status = scenes.ended(world, remove(world))
    assert status["phase"] == "Failed" and "keyspace audit, mail" in status["message"]
    assert picture(world) == before

    status = scenes.ended(world, remove(world, acceptDataLoss=True))
    assert status["phase"] == "Succeeded" and "audit, mail has no replica" in status["message"]
    assert world.settle().replicas("orders") == {"dc1": 1}


def test_a_copy_in_a_site_that_is_down_too_does_not_count():
    world = survivor(1, old=1, third=1)
    world.cassandra.set_replication("theirs", {"old": 1, "third": 1})
    world.foreign.lose("old", "third")
    status = scenes.ended(world, remove(world))
    assert status["phase"] == "Failed" and "keyspace theirs" in status["message"]


def test_a_keyspace_that_was_being_rebuilt_from_the_site_is_no_copy():
    world = Guest(datacenter(size=1), theirs={"old": 1}).settle()
    scenes.edit(world, datacenters=[datacenter(size=1, orders=1, logs=1)])
    scenes.until_operation(world, OperationType.MAINTAIN)
    world.foreign.lose("old")
    status = scenes.ended(world, remove(world))
    assert status["phase"] == "Failed" and "logs is still being rebuilt" in status["message"]
    assert scenes.ended(world, remove(world, acceptDataLoss=True))["phase"] == "Succeeded"
    assert [job.action for job in world.record.maintenance] == ["repair", "repair"]
    world.settle()


@pytest.mark.parametrize("event", ["returns", "deleted"])
def test_nothing_is_changed_before_the_site_has_stayed_silent(event):
    world = survivor(1)
    world.foreign.lose("old")
    before, task = picture(world), remove(world)
    scenes.until_operation(world, OperationType.REMOVE_SITE)
    scenes.run(world, 4)
    if event == "returns":
        world.foreign.start("foreign-2")
        assert "Nothing was changed" in scenes.ended(world, task)["message"]
    else:
        world.store.delete(kinds.RING_TASK, task)
    assert picture(world.settle()) == before


def test_silence_counts_only_while_a_member_is_there_to_hear():
    world = survivor(1)
    world.foreign.lose("old")
    before, began = picture(world), world.store.seconds
    remove(world)
    scenes.until_operation(world, OperationType.REMOVE_SITE)
    world.kubelet.crash(A)
    world.kubelet.delay_restart(A, 60)
    world.run_until(
        lambda _: (
            "is removed if it is silent" in world.report.message
            and world.store.seconds > began + 60
        )
    )
    assert picture(world) == before


@pytest.mark.parametrize("has_made_way", [False, True])
def test_a_site_that_returns_midway_is_not_removed(has_made_way):
    world = survivor()
    world.foreign.lose("old")
    scenes.keep_down(world, B)
    task = remove(world, acceptDataLoss=True)
    world.run_until(lambda _: any(job.has_begun for job in world.record.maintenance))
    if has_made_way:
        world.add_task("replace", pod=B, acceptDataLoss=True)
        scenes.until_operation(world, OperationType.REPLACE)
    world.foreign.start("foreign-2")
    status = scenes.ended(world, task)
    assert status["phase"] == "Failed" and "alive again" in status["message"]
    assert len(world.foreign.members) == 2


def test_keyspaces_are_tidied_after_a_removal_by_hand():
    world = survivor(1)
    world.foreign.retire()
    assert world.settle().replicas("orders") == {"old": 2, "dc1": 1}
    assert scenes.ended(world, remove(world))["phase"] == "Succeeded"
    assert world.settle().replicas("orders") == {"dc1": 1}


def test_a_lost_member_of_the_survivor_is_replaced_meanwhile():
    world = Guest(datacenter(orders=3, logs=3), theirs={"old": 2}).settle()
    world.foreign.lose("old")
    task = remove(world)
    scenes.until_operation(world, OperationType.REMOVE_SITE)
    scenes.keep_down(world, B)
    assert scenes.ended(world, world.add_task("replace", pod=B))["phase"] == "Succeeded"
    assert len(world.foreign.members) == 2
    assert scenes.ended(world, task)["phase"] == "Succeeded"
    world.settle()


def test_an_unlock_ends_a_removal_that_hangs(monkeypatch):
    world = survivor(1)
    world.foreign.lose("old")
    view, carry_out = world._view, world.jobs._carry_out

    def hanging(command, process):
        hangs = getattr(command, "host_id", None) == "foreign-1" and not command.force
        return "This node is already processing a removal" if hangs else carry_out(command, process)

    def leaving(pod):
        return replace(view(pod), leaving=frozenset({"192.0.2.1"}) & {*view(pod).members.values()})

    task = remove(world)
    until_removing(world)
    monkeypatch.setattr(world.jobs, "_carry_out", hanging)
    monkeypatch.setattr(world, "_view", leaving)
    scenes.until_reason(world, "OperationFailing")
    scenes.edit_top(world, unlockNextOperation=True)
    assert scenes.ended(world, task)["phase"] == "Succeeded"
    assert not world.settle().foreign.members


def removed_by(ring, survivor, lost, **fields):
    task, before = remove(survivor, lost, **fields), len(survivor.record.task_results)
    ring.run_until(lambda _: len(survivor.record.task_results) > before)
    ring.step()
    return scenes.task_status(survivor, task)["phase"] == "Succeeded"


@pytest.mark.parametrize(("lost", "kept"), [("west", "east"), ("east", "west")])
def test_the_lock_of_a_lost_site_is_freed_and_the_survivor_grows(lost, kept):
    ring, _, _ = two_sites()
    resize(ring[lost], 4)
    ring.run_until(lambda _: ring.common.lock.holder)
    ring.lose(lost)
    resize(ring[kept], 4)
    ring.run(10)
    assert not ring[kept].cassandra.has_lock_quorum()
    assert removed_by(ring, ring[kept], lost)
    ring.settle()
    assert [ring.replicas(each) for each in (*SHARED, LOCK_KEYSPACE)] == [{kept: 3}] * 5
    assert len(ring.common.members) == 4 and not ring.common.lock.holder


def test_a_holding_that_the_watched_replica_missed_is_freed_too(monkeypatch):
    ring, west, east = two_sites()
    resize(west, 4)
    ring.run_until(lambda _: ring.common.lock.holder)
    ring.lose("west")
    holding, snapshot = ring.common.lock.id, east.snapshot
    monkeypatch.setattr(east, "snapshot", lambda: replace(snapshot(), ring_lock=RingLock()))
    ring.run(10)
    assert removed_by(ring, east, "west") and east.record.site.broken == holding


def test_the_lock_of_a_site_that_lives_is_kept():
    ring, west, east = two_sites()
    ring.add("north", 1)
    resize(ring.settle()["east"], 4)
    ring.run_until(lambda _: ring.common.lock.holder)
    scenes.edit_top(east, paused=True)
    holding = ring.common.lock.id
    ring.lose("north")
    ring.run(10)
    assert not removed_by(ring, west, "north")
    assert "site east holds" in west.record.history[-1].detail
    assert removed_by(ring, west, "north", acceptDataLoss=True)
    ring.run(10)
    assert ring.common.lock.id == holding
    scenes.edit_top(east, paused=False)
    assert ring.settle().replicas("orders") == {"west": 3, "east": 3}


def test_a_change_of_replication_that_the_loss_caught_makes_way():
    ring, west, _ = two_sites(west=2)
    resize(west, 3)
    ring.run_until(lambda _: is_doing(west, "Replicate"))
    ring.lose("east")
    ring.run(10)
    assert removed_by(ring, west, "east")
    assert ring.settle().replicas("system_auth") == {"west": 3}


def test_a_datacenter_of_unknown_hosts_is_not_taken_for_one_that_has_left():
    ring = first_site(1, site=None)
    ring.add("east", 1, site=None)
    ring.run_until(lambda _: "east" in ring.replicas("orders"))
    task = remove(ring["west"], "east")
    ring.run(40)
    assert "is in no pod of this cluster" in scenes.task_status(ring["west"], task)["message"]
    assert ring.replicas("orders") == {"west": 1, "east": 1}


def test_a_third_site_gives_up_its_rebuild_from_one_that_another_has_removed():
    ring, _, _ = two_sites(1, 1)
    north = ring.add("north", 1)
    ring.run_until(lambda _: "north" in ring.replicas("orders"))
    (lost,) = (job.source_datacenter for job in north.record.maintenance)
    scenes.edit_top(north, paused=True)
    ring.lose(lost)
    ring.run(10)
    assert removed_by(ring, next(iter(ring.sites.values())), lost, acceptDataLoss=True)
    remove(north, lost, acceptDataLoss=True)
    scenes.edit_top(north, paused=False)
    ring.settle()
    assert [each.phase for each in north.record.task_results.values()] == ["Succeeded"]
