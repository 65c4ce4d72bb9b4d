"""Two things at once: a fault during an operation, or an edit during a fault."""

from copy import deepcopy
from dataclasses import replace

import pytest

from services.cassandra.model.ring import NoAnswer, WorkType
from shared.api import kinds
from shared.api.objects import uid_of
from tests.unit.ring.world import scenes, specs
from tests.unit.ring.world.cassandra import BAD_OPTION
from tests.unit.ring.world.kubelet import MISSING_PATCH, settings_of
from tests.unit.ring.world.scenes import FOURTH, A, B, C


def fail(world, action):
    """Until the function that this returns is called."""
    work = world.jobs._work
    world.jobs._work = lambda each, pod: "no luck" if each.action == action else work(each, pod)
    return lambda: setattr(world.jobs, "_work", work)


def until_streaming(world, pod):
    processes = world.cassandra.processes
    world.run_until(lambda _: pod in processes and processes[pod].mode == "JOINING")


def with_an_unfilled_datacenter():
    world = scenes.ready()
    world.cassandra.set_replication("orders", {"dc1": 1})
    fail(world, WorkType.REBUILD)
    second = {**specs.datacenter("dc2", 1, "a"), "rebuild": {"keyspaces": {"orders": 1}}}
    scenes.edit(world, datacenters=[specs.datacenter(), second])
    scenes.until_reason(world, "OperationFailing")
    return world


def test_an_unfilled_datacenter_is_no_copy():
    world = with_an_unfilled_datacenter()
    world.kubelet.crash(A)
    world.kubelet._containers[uid_of(world.store.get(kinds.POD, A))].restart_at = 10**9
    scenes.run(world, 8)
    task = world.add_task("replace", pod=A)
    assert scenes.deleted(scenes.run(world), kinds.CLAIM) == []
    assert "keyspace orders" in scenes.task_status(world, task)["message"]


def test_a_rebuilt_record_opens_no_unfilled_datacenter():
    world = with_an_unfilled_datacenter()
    fail(world, WorkType.REPAIR)
    world.store.remove(kinds.CONFIG_MAP, "shop-ring")
    scenes.edit_top(world, unlockNextOperation=True)
    scenes.run(world, 40)
    assert "shop-dc2" not in world.store.all(kinds.SERVICE)


def test_a_rebuilt_record_has_the_logins_repaired_before_it_is_ready_and_the_rest_after():
    world = scenes.ready()
    world.store.remove(kinds.CONFIG_MAP, "shop-ring")
    scenes.edit_top(world, unlockNextOperation=True)
    scenes.run(world, 1)
    world.run_until(lambda _: world.record.maintenance)
    jobs = [(job.action, job.keyspaces, job.required) for job in world.record.maintenance]
    assert jobs == [("repair", ("system_auth",), True), ("repair", (), False)]
    world.run_until(lambda _: not world.record.maintenance)
    assert world.settle().report.reason == "Ready"
    assert (world.record.rebuilt, world.record.maintenance) == (None, ())


def test_a_value_that_silences_a_ready_pod_stalls_and_can_be_reverted():
    world = scenes.ready()
    view, before = world._view, scenes.pod_uids(world)
    world._view = lambda pod: NoAnswer("timed out") if settings_of(pod).jvm_options else view(pod)
    scenes.edit(world, config=specs.jvm_options("-Dsilent=true"))
    scenes.until_reason(world, "PodFailing")
    scenes.edit(world, config=None)
    assert scenes.restarted(world.settle(), before) == [A]


@pytest.mark.parametrize("image", ["cassandra:5.0.6", "example.com:5000/cassandra:5.0-jammy"])
def test_an_image_of_another_line_is_no_way_round_an_upgrade(image):
    world = scenes.ready()
    before = scenes.pod_uids(world)
    scenes.edit(world, image=image)
    scenes.run(world)
    assert (world.report.reason, scenes.restarted(world, before)) == ("InvalidSpec", [])


def test_a_storage_edit_does_not_carry_a_bad_value_to_other_racks():
    world = scenes.ready()
    scenes.edit(world, storage={"size": "20Gi"}, config=specs.jvm_options(BAD_OPTION))
    scenes.run(world, 40)
    world.store.delete(kinds.POD, C)
    scenes.run(world)
    assert [each.pod for each in world.cassandra.down_in("dc1")] == [A]


def test_a_storage_edit_keeps_the_users_image_through_an_upgrade():
    world = scenes.ready(image="own:4.1.9")
    scenes.edit(world, version="5.0.6", image="own:5.0.6", storage={"size": "20Gi"})
    scenes.run(world, 5)
    templates = (each["spec"]["template"] for each in world.store.all(kinds.STATEFUL_SET).values())
    assert {each["spec"]["containers"][0]["image"] for each in templates} == {"own:4.1.9"}


def test_a_silent_recipient_is_not_taken_to_have_room():
    world = scenes.ready(specs.datacenter(size=4), maxPodUnavailable=2)
    for pod in (A, FOURTH):
        world.kubelet.disk_of(pod).load = 8 * 2**30
    scenes.resize(world, 3)
    world.silent = {A}
    assert scenes.actions(scenes.run(world)) == []


def test_a_journalled_decommission_is_not_sent_once_another_member_is_down():
    world = scenes.ready(specs.datacenter(size=4))
    scenes.resize(world, 3)
    scenes.until_operation(world, "Decommission")
    scenes.edit_top(world, paused=True)
    world.kubelet.lose_host(B)
    scenes.run(world, 12)
    scenes.edit_top(world, paused=False)
    assert scenes.actions(scenes.run(world, 5)) == []


def test_a_replacement_that_was_unlocked_is_still_repaired():
    world = scenes.ready()
    world.kubelet.lose_host(A)
    scenes.run(world, 10)
    world.add_task("replace", pod=A)
    until_streaming(world, A)
    scenes.edit_top(world, unlockNextOperation=True)
    last = world.settle().jobs.done[-1]
    assert (last.pod, last.work.action, last.work.keyspaces) == (A, WorkType.REPAIR, ())


def test_a_replace_task_spares_the_successor():
    world = scenes.ready(replaceLostMembers=True)
    world.kubelet.lose_host(A)
    scenes.until_operation(world, "Replace")
    world.add_task("replace", pod=A)
    history = world.settle().record.history
    assert len([each for each in history if (each.type, each.node) == ("Replace", A)]) == 1


def test_a_failing_cleanup_warns_and_holds_up_a_shrink():
    world = scenes.ready()
    mend = fail(world, WorkType.CLEANUP)
    scenes.resize(world, 4)
    world.run_until(lambda _: "MaintenanceFailing" in {w.reason for w in world.report.warnings})
    scenes.resize(world, 3)
    assert WorkType.DECOMMISSION not in scenes.actions(scenes.run(world))
    mend()
    assert len(world.settle().record.local_members) == 3


def test_an_unlock_lets_a_restart_past_a_failing_decommission():
    world = scenes.ready(specs.datacenter(size=4))
    advance, before = world.cassandra.advance, scenes.pod_uids(world)

    def never_leave(process):
        if process.mode == "LEAVING":
            process.streaming = False
        else:
            advance(process)

    world.cassandra.advance = never_leave
    scenes.resize(world, 3)
    scenes.until_reason(world, "OperationFailing")
    scenes.edit(world, heapSize="2Gi")
    scenes.edit_top(world, unlockNextOperation=True)
    scenes.run(world, 30)
    assert (scenes.restarted(world, before), world.record.foremost_operation.type) == (
        [A],
        "Decommission",
    )


def test_a_node_that_dies_during_a_restart_is_named_and_frees_the_journal():
    world = scenes.ready()
    snapshot = world.snapshot
    world.snapshot = lambda: replace(snapshot(), lost_disks=frozenset())
    scenes.edit(world, heapSize="2Gi")
    world.run_until(lambda plan: scenes.evicted(plan.steps))
    world.kubelet.lose_host(A)
    world.kubelet.lost_hosts = dict.fromkeys(world.kubelet.lost_hosts, 10**9)
    scenes.run(world)
    assert (world.report.reason, world.record.foremost_operation) == ("NodeUnreachable", None)


def test_a_join_that_keeps_failing_stalls_and_slows_down():
    world = scenes.ready()
    world.cassandra._finish_joining = lambda process: setattr(process, "mode", "JOINING_FAILED")
    scenes.resize(world, 4)
    scenes.until_reason(world, "OperationFailing")
    began = world.store.seconds
    world.run_until(lambda _: world.record.foremost_operation.failures == 9)
    assert world.store.seconds - began > 255


def test_one_timeout_does_not_end_a_long_stream():
    world = scenes.ready()
    scenes.resize(world, 4)
    until_streaming(world, FOURTH)
    world.cassandra.processes[FOURTH].due = 10**6
    world.store.seconds += 3600
    scenes.edit(world, heapSize="2Gi")
    world.silent = {FOURTH}
    assert scenes.deleted(scenes.run(world, 5), kinds.POD) == []


def test_a_withdrawn_upgrade_needs_no_snapshot():
    world = scenes.ready()
    fail(world, WorkType.SNAPSHOT)
    scenes.edit(world, version="5.0.6")
    scenes.until_reason(world, "OperationFailing")
    scenes.edit(world, version="4.1.9")
    assert world.settle().record.upgrade is None


def test_the_order_of_a_list_does_not_choose_who_leaves():
    world = scenes.ready(specs.datacenter(size=12, racks="a"))
    snapshot = world.snapshot

    def backwards():
        found = snapshot()
        lists = ("pods", "claims", "views")
        return replace(found, **{n: dict(reversed(getattr(found, n).items())) for n in lists})

    world.snapshot = backwards
    scenes.edit(world, datacenters=[specs.datacenter(size=11, racks="a")])
    left = [each.node for each in world.settle().record.history if each.type == "Decommission"]
    assert left == ["shop-dc1-a-11"]
    assert "data-shop-dc1-a-11" not in world.store.all(kinds.CLAIM)


def test_a_ring_of_one_can_take_back_a_release_whose_image_is_missing():
    world = scenes.ready(specs.datacenter(size=1))
    scenes.edit(world, version=f"5.0{MISSING_PATCH}")
    scenes.until_reason(world, "PodFailing")
    scenes.run(world)
    assert world.record.version == "4.1.9"
    scenes.edit(world, version="4.1.9")
    record = world.settle().record
    assert (record.version, record.upgrade) == ("4.1.9", None)


def test_a_member_that_crashes_on_a_bad_setting_is_not_sent_to_be_replaced():
    world = scenes.ready()
    scenes.edit(world, config=specs.jvm_options(BAD_OPTION))
    scenes.until_reason(world, "PodFailing")
    scenes.run(world, 3)
    snapshot = world.snapshot

    def between_two_crashes():
        found = snapshot()
        pod = deepcopy(found.pods[A])
        for status in pod["status"]["containerStatuses"]:
            status |= {"state": {"running": {}}, "lastState": {}, "restartCount": 1}
        silence = NoAnswer("connection refused", refused=True)
        return replace(found, pods={**found.pods, A: pod}, views={**found.views, A: silence})

    world.snapshot = between_two_crashes
    scenes.run(world, 1)
    assert "for Cassandra to start" in world.report.message
    assert "task replace" not in world.report.message
