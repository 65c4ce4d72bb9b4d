"""A volume for the commit log: gaining it, losing it, and all that happens to a member's claims."""

import os
from dataclasses import replace
from random import Random

import pytest

from services.cassandra.model.snapshot import Neighbours
from services.cassandra.planning import planner
from services.cassandra.planning.forecast import forecast
from services.cassandra.planning.safety.validation import first_faults
from shared.api import claims, destruction, kinds, names
from shared.api.k8ssandra import K8ssandraSpec
from shared.api.objects import uid_of
from shared.api.report import State
from shared.api.steps import Delete
from tests.unit.ring.test_property import CRASH_CHANCE, converge
from tests.unit.ring.world import specs, user
from tests.unit.ring.world.commit_logs import LACKS_SEGMENTS, NO_SUCH_CLASS, CommitLogWorld
from tests.unit.ring.world.scenes import (
    deleted,
    edit,
    edit_top,
    ended,
    keep_down,
    pod_uids,
    restarted,
    run,
)

FIRST, _, LAST = os.environ.get("RINGKEEPER_TEST_SEEDS", "10-13").partition("-")
PODS = [f"shop-dc1-a-{ordinal}" for ordinal in range(4)]
CLAIMS = [names.commit_log_claim_name(pod) for pod in PODS]
OWN = {"commitLog": {"size": "2Gi"}}


def ring(size=3, **storage):
    spec = specs.cluster(
        specs.datacenter(size=size, racks="a"), storage={"size": "10Gi", **storage}
    )
    return CommitLogWorld(spec).settle()


def resize(world, size):
    edit(world, datacenters=[specs.datacenter(size=size, racks="a")])


def restarts(world):
    return [each.node for each in world.record.history if each.type == "Restart"]


def until_first_has_moved(world):
    edit(world, storage=OWN)
    world.run_until(lambda _: restarts(world) == PODS[:1])


def test_a_running_ring_gains_it_in_the_one_roll_that_plan_shows():
    world = ring()
    edit(world, storage=OWN, heapSize="2Gi")
    preview = forecast(world.snapshot(), world.record)
    assert [(each.pod, each.fields) for each in preview.restarts] == [
        (pod, ("heapSize", "resources", "storage.commitLog")) for pod in PODS[:3]
    ]
    assert f"Create claim {CLAIMS[0]} of 2Gi when {PODS[0]} next starts." in preview.steps
    world.settle()
    assert restarts(world) == world.with_volume() == PODS[:3]
    assert run(world, 3) == []


@pytest.mark.parametrize("pod", PODS)
def test_a_pod_that_is_recreated_in_the_middle_of_the_roll_comes_up(pod):
    world = ring(4)
    until_first_has_moved(world)
    world.apply({**world.spec(), "maintenanceWindows": [{"cron": "0 0 1 6 *", "duration": "1h"}]})
    run(world, 5)
    world.kubelet.crash(pod)
    world.store.delete(kinds.POD, pod)
    run(world, 30)
    assert pod in world.cassandra.processes
    assert PODS[0] in world.with_volume()
    world.apply({**world.spec(), "maintenanceWindows": []})
    assert world.settle().with_volume() == PODS


def test_a_lost_member_is_replaced_in_the_middle_of_the_roll():
    world = ring(4)
    until_first_has_moved(world)
    world.kubelet.lose_host(PODS[3])
    assert ended(world, world.add_task("replace", pod=PODS[3]))["phase"] == "Succeeded"
    assert world.settle().with_volume() == PODS


@pytest.mark.parametrize(
    "correction", [{"storageClassName": "fast"}, {"storageClassName": None}, None]
)
def test_a_wrong_class_stops_at_one_member_and_can_be_taken_back(correction):
    world = ring()
    before = pod_uids(world)
    edit(world, storage={"commitLog": {"storageClassName": NO_SUCH_CLASS}})
    world.run_until(lambda _: world.report.reason == "PodUnschedulable")
    assert f"StorageClass {NO_SUCH_CLASS}" in world.report.message
    run(world)
    assert restarted(world, before) == PODS[:1]
    world.store.delete(kinds.POD, PODS[1])
    run(world)
    assert PODS[1] in world.cassandra.processes
    edit(world, storage={"commitLog": correction})
    classes = [
        c["spec"].get("storageClassName") for c in world.settle().commit_log_claims().values()
    ]
    assert classes == ([*correction.values()] * 3 if correction else [])


def test_a_wrong_class_is_corrected_while_a_newcomer_waits():
    world = ring()
    edit(world, storage={"commitLog": {"storageClassName": NO_SUCH_CLASS}})
    world.run_until(lambda _: world.report.reason == "PodUnschedulable")
    resize(world, 4)
    run(world, 10)
    edit(world, storage={"commitLog": {"storageClassName": "fast"}})
    assert world.settle().with_volume() == PODS


def test_a_claim_that_is_slow_to_bind_is_waited_for(monkeypatch):
    world = ring()
    monkeypatch.setattr(world.kubelet, "_schedule", lambda pod: None)
    edit(world, storage=OWN)
    assert deleted(run(world), kinds.CLAIM) == []
    assert world.with_volume() == PODS[:1]


def test_removing_it_deletes_the_claims_after_the_roll():
    world = ring(**OWN)
    edit(world, storage={"commitLog": None})
    while world.with_volume():
        assert len(world.commit_log_claims()) == 3
        run(world, 1)
    run(world.settle(), 5)
    assert (world.commit_log_claims(), sorted(restarts(world))) == ({}, PODS[:3])
    assert not any(each.commit_log_uid for each in world.record.local_members.values())


def test_removing_it_keeps_the_segments_of_a_member_that_was_killed():
    world = ring(**OWN)
    keep_down(world, PODS[1])
    edit(world, storage={"commitLog": None})
    world.run_until(lambda _: LACKS_SEGMENTS in world.report.message)
    run(world)
    assert CLAIMS[1] in world.commit_log_claims()
    edit(world, storage=OWN)
    assert world.settle().with_volume() == PODS[:3]


@pytest.mark.parametrize("task", ["replace", "removenode"])
def test_the_successor_of_a_lost_member_gets_a_new_one(task):
    world = ring(4, **OWN)
    old = uid_of(world.commit_log_claims()[CLAIMS[1]])
    world.kubelet.lose_host(PODS[1])
    run(world)
    assert ended(world, world.add_task(task, pod=PODS[1]))["phase"] == "Succeeded"
    assert uid_of(world.settle().commit_log_claims()[CLAIMS[1]]) != old


def stop(world, stopped, **fields):
    edit(world, datacenters=[{**specs.datacenter(racks="a"), "stopped": stopped}], **fields)


def test_a_stopped_datacenter_starts_once_and_with_it():
    stop(world := ring(), True)
    world.run_until(lambda _: not pod_uids(world))
    stop(world, False, storage=OWN)
    assert (world.settle().with_volume(), restarts(world)) == (PODS[:3], [])


def test_it_takes_no_release_past_its_canary_into_a_stopped_datacenter():
    first, second = specs.datacenter(racks="a"), specs.datacenter("dc2", 2, "a")
    world = CommitLogWorld(specs.cluster(first, second)).settle()
    edit(world, version="4.1.10", upgrade={"canary": True})
    world.run_until(lambda _: world.report.reason == "AwaitingApproval")
    edit(world, datacenters=[first, {**second, "stopped": True}])
    world.run_until(lambda _: len(pod_uids(world)) == 3 and not world.record.operations)
    edit(world, datacenters=[first, {**second, "storage": OWN}])
    run(world, 40)
    versions = sorted(each.settings.version for each in world.cassandra.processes.values())
    assert versions == ["4.1.10", *["4.1.9"] * 4]


def test_a_shrink_takes_it_along():
    world = ring(4, **OWN)
    resize(world, 3)
    assert sorted(world.settle().commit_log_claims()) == CLAIMS[:3]


def test_it_grows_without_a_restart_and_does_not_shrink():
    world = ring(**OWN)
    edit(world, storage={"commitLog": {"size": "3Gi"}})
    sizes = {
        c["status"]["capacity"]["storage"] for c in world.settle().commit_log_claims().values()
    }
    assert (sizes, restarts(world)) == ({"3Gi"}, [])
    edit(world, storage=OWN)
    run(world, 2)
    assert (world.report.reason, "commitLog.size" in world.report.message) == ("VolumeShrunk", True)


def test_a_deleted_claim_keeps_its_pod():
    world = ring(**OWN)
    before = pod_uids(world)
    assert claims.holds_data(world.commit_log_claims()[CLAIMS[1]], world.record)
    world.store.delete(kinds.CLAIM, CLAIMS[1])
    edit(world, heapSize="2Gi")
    run(world, 80)
    assert restarted(world, before) == [PODS[0], PODS[2]]
    assert world.report.reason == "ClaimTerminating"
    step = Delete(kinds.STATEFUL_SET, world.store.get(kinds.STATEFUL_SET, "shop-dc1-a"))
    assert destruction.endangered_by(step, world.store.all(kinds.CLAIM), world.record)


def test_restored_objects_wait_for_it():
    world = ring(**OWN)
    world.store.remove(kinds.STATEFUL_SET, "shop-dc1-a")
    world.store.remove(kinds.POD, PODS[2])
    world.store.remove(kinds.CLAIM, CLAIMS[2])
    run(world, 5)
    assert (world.report.reason, CLAIMS[2] in world.report.message) == ("ClaimMissing", True)


def test_a_claim_of_that_name_that_is_anothers_is_not_mounted():
    world = ring()
    edit(world, storage=OWN)
    snapshot = replace(world.snapshot(), neighbours=Neighbours(claims=frozenset(CLAIMS[1:2])))
    assert planner.plan(snapshot).report.reason == "NameTaken"


def settings(**keys):
    return {"config": {"cassandraYaml": keys}}


@pytest.mark.parametrize(
    ("fields", "path"),
    [
        ({"storage": {"commitLog": {"size": "100Mi"}}}, "storage.commitLog.size"),
        (settings(commitlog_segment_size="512MiB"), "storage.commitLog.size"),
        (settings(commitlog_total_space="2GiB"), "config.cassandraYaml.commitlog_total_space"),
        (
            settings(commitlog_total_space_in_mb=1537),
            "config.cassandraYaml.commitlog_total_space_in_mb",
        ),
        (settings(commitlog_total_space="1536MiB"), None),
        (settings(cdc_enabled=True), "config.cassandraYaml.cdc_enabled"),
        (
            settings(commitlog_directory="/var/lib/cassandra/commitlog"),
            "config.cassandraYaml.commitlog_directory",
        ),
        (
            {"podTemplate": {"spec": {"volumes": [{"name": "commitlog", "emptyDir": {}}]}}},
            "podTemplate.spec.volumes.0",
        ),
    ],
)
def test_what_cannot_go_with_it_is_refused_at_its_own_field(fields, path):
    spec = K8ssandraSpec.model_validate(specs.cluster(**{"storage": OWN, **fields}))
    found = [".".join(map(str, each.path[1:])) for each in first_faults(spec, "shop")]
    assert found == ([path] if path else [])


@pytest.mark.parametrize("seed", range(int(FIRST), int(LAST or FIRST) + 1))
def test_any_history_keeps_the_segments_and_converges(seed):
    random = Random(seed)
    world = CommitLogWorld(user.first_spec(random)).settle()
    choices = (OWN["commitLog"], OWN["commitLog"], None, {"storageClassName": NO_SUCH_CLASS})
    try:
        for turn in range(random.randint(3, 12)):
            if not turn or random.random() < 0.25:
                edit(world, storage={"commitLog": None})
                edit(world, storage={"commitLog": (choice := random.choice(choices))})
                world.note(f"USER commitLog: {choice}")
            else:
                user.meddle(world, random)
            for _ in range(random.choice((0, 1, 2, 3, 5, 8, 13, 21, 34))):
                crashes = random.random() < CRASH_CHANCE
                world.reconcile(crash_after=random.randint(0, 3) if crashes else None)
                if random.random() < 0.7:
                    world.tick()
        edit(world, storage={"commitLog": {"size": "10Gi", "storageClassName": None}})
        converge(world)
        run(world, 12)
        assert world.settle().report.state is State.READY
        members = sorted(world.record.local_members)
        assert world.with_volume() == members
        assert sorted(map(names.pod_of_claim, world.commit_log_claims())) == members
        assert run(world, 3) == []
    except Exception as error:
        error.add_note(world.story())
        raise


def test_a_killed_member_gets_back_the_volume_that_was_taken_from_it():
    world, whole = ring(**OWN), specs.datacenter(size=3, racks="a")
    keep_down(world, PODS[2])
    edit(world, datacenters=[{**whole, "stopped": True}])
    world.run_until(lambda _: not pod_uids(world))
    edit(world, datacenters=[whole], storage={"commitLog": None})
    run(world, 30)
    assert LACKS_SEGMENTS in world.report.message
    edit(world, storage=OWN)
    for _ in PODS[:2]:
        run(world, 20)
        edit_top(world, unlockNextOperation=True)
        run(world, 20)
    assert world.settle().with_volume() == PODS[:3]


@pytest.mark.parametrize("in_commit_log", [False, True])
def test_a_member_added_in_the_edit_that_changes_a_class_gets_the_new_class(in_commit_log):
    world, fast = ring(**OWN), {"storageClassName": "fast"}
    edit(world, storage={"commitLog": fast} if in_commit_log else fast)
    resize(world, 4)
    name = CLAIMS[3] if in_commit_log else names.claim_name(PODS[3])
    assert world.settle().store.get(kinds.CLAIM, name)["spec"].get("storageClassName") == "fast"
