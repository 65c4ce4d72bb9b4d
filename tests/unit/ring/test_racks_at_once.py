"""`concurrency: Rack`, and what the budget tells drains."""

import pytest

from services.cassandra.execute.jobs import REMEMBERED
from services.cassandra.model.commands import RunWork
from shared.api import kinds
from shared.api.objects import annotations_of
from shared.api.operations import OperationType
from tests.unit.ring.world import scenes, specs
from tests.unit.ring.world.controllers import budget_allows
from tests.unit.ring.world.scenes import A, B

NINE = specs.datacenter(size=9)


def batches(world, passes=80):
    found = (scenes.evicted(scenes.run(world, 1)) for _ in range(passes))
    return [sorted(pod.removeprefix("shop-dc1-") for pod in each) for each in found if each]


def evictable(world):
    pods = world.store.all(kinds.POD)
    return sorted(name for name, pod in pods.items() if budget_allows(world.store, pod))


def test_a_roll_proves_its_change_on_one_member_and_then_takes_whole_racks():
    world = scenes.ready(NINE, concurrency="Rack")
    scenes.edit(world, heapSize="2Gi")
    racks = [[f"{rack}-{n}" for n in range(3)] for rack in "bc"]
    assert batches(world) == [["a-2"], ["a-0", "a-1"], *racks]


def test_it_says_why_where_a_rack_holds_two_replicas():
    world = scenes.ready(specs.datacenter(size=4, racks="ab"), concurrency="Rack")
    scenes.edit(world, heapSize="2Gi")
    scenes.run(world, 3)
    (warning,) = (each for each in world.report.warnings if each.reason == "RackNotAtOnce")
    assert "replicas of the same ranges of system_auth" in warning.message
    assert {len(each) for each in batches(world)} == {1}


def test_tokens_let_two_members_of_one_rack_go_that_share_no_range():
    world = scenes.ready(specs.datacenter(size=8, racks="a"), maxPodUnavailable=2)
    world.add_task("restart")
    assert batches(world)[0] == ["a-4", "a-7"]


@pytest.mark.parametrize(("action", "at_once"), [("cleanup", 3), ("repair", 1)])
def test_local_maintenance_takes_a_rack_at_once(action, at_once):
    world = scenes.ready(NINE, concurrency="Rack")
    task = world.add_task(action)
    turns = [len(scenes.actions(scenes.run(world, 1))) for _ in range(45)]
    assert set(turns) == {0, at_once}
    assert scenes.task_status(world, task)["progress"] == "9/9"


@pytest.mark.parametrize(
    ("fields", "beside"), [({}, 0), ({"maxPodUnavailable": 2}, 1), ({"concurrency": "Rack"}, 2)]
)
def test_a_drain_takes_any_one_member_and_then_only_more_of_its_rack(fields, beside):
    world = scenes.ready(NINE, **fields)
    spec = world.store.get(kinds.BUDGET, "shop")["spec"]
    assert (spec["minAvailable"], len(evictable(world))) == (8, 9)
    world.kubelet.crash(B)
    world.tick()
    for _ in range(2):
        world.reconcile()
    assert evictable(world) == [B, "shop-dc1-b-1", "shop-dc1-b-2"][: beside + 1]


def test_no_other_member_is_drained_while_a_ready_one_is_cut_off(monkeypatch):
    world = scenes.ready()
    scenes.cut_off(world, B, monkeypatch)
    scenes.run(world, 5)
    assert evictable(world) == [B]


def test_a_pause_does_not_keep_a_rack_exempt():
    world = scenes.ready(NINE, concurrency="Rack")
    world.add_task("restart", rack="b")
    scenes.until_operation(world, "Restart")
    world.reconcile()
    scenes.edit_top(world, paused=True)
    scenes.run(world, 10)
    world.kubelet.crash(A)
    world.tick()
    assert evictable(world) == [A]


def test_a_task_tries_a_refused_setting_on_one_member():
    world = scenes.ready(NINE, concurrency="Rack")
    scenes.edit(world, config={"cassandraYaml": {"concurrent_compactors": 0}})
    scenes.until_reason(world, "SettingRefused")
    world.add_task("restart")
    assert batches(world, 6)[0] == ["a-2"]


def test_an_eviction_that_only_the_budget_has_heard_of_counts():
    world = scenes.ready(NINE, concurrency="Rack")
    world.add_task("restart", rack="a")
    scenes.until_operation(world, OperationType.RESTART)
    world.store.patch(kinds.BUDGET, "shop", {"status": {"disruptedPods": {B: "now"}}})
    world.reconcile()
    assert evictable(world) == ["shop-dc1-b-1", "shop-dc1-b-2"]


@pytest.mark.parametrize(("size", "operation"), [(5, "Join"), (3, "Decommission")])
def test_no_drain_interrupts_a_stream(size, operation):
    world = scenes.ready(specs.datacenter(size=4), maxPodUnavailable=3)

    def marked():
        pods = world.store.all(kinds.POD).items()
        return [name for name, pod in pods if "karpenter.sh/do-not-disrupt" in annotations_of(pod)]

    scenes.resize(world, size)
    world.run_until(lambda _: world.cassandra.moving())
    assert (evictable(world), marked()) == ([], [world.cassandra.moving()[0].pod])
    world.settle()
    assert (len(evictable(world)), marked()) == (size, [])


def test_the_budget_does_not_hold_up_the_replacement_of_a_member_that_has_come_back():
    world = scenes.ready()
    scenes.keep_down(world, B)
    scenes.run(world, 6)
    task = world.add_task("replace", pod=B)
    scenes.until_operation(world, "Replace")
    world.kubelet.delay_restart(B, 0)
    for _ in range(8):
        world.tick()
    assert scenes.ended(world, task)["phase"] == "Succeeded"


def test_a_member_that_is_done_long_before_its_rack_does_not_work_again():
    world = scenes.ready(NINE, concurrency="Rack")
    task, slow = world.add_task("compact", rack="a"), world.cassandra.processes[A]
    slow.streaming, slow.due = True, float("inf")  # which keeps its call from ending
    steps = scenes.run(world, 8)
    for _ in range(4):
        world.store.seconds += REMEMBERED.seconds // 2
        world.jobs.states = {
            name: job
            for name, job in world.jobs.states.items()
            if job.running or world.store.now - job.finished < REMEMBERED
        }
        steps += scenes.run(world, 2)
    slow.streaming = False
    steps += scenes.run(world, 4)
    asked = sorted(each.pod for each in scenes.commands(steps, RunWork))
    assert asked == [f"shop-dc1-a-{each}" for each in range(3)]
    assert scenes.task_status(world, task)["phase"] == "Succeeded"
