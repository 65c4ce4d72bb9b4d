"""Each guard that stands between a member and the loss of its data."""

from dataclasses import replace

import pytest

from services.cassandra.model.ring import Keyspace, NoAnswer, NodeView, WorkType
from services.cassandra.model.ring_state import RingState
from services.cassandra.planning import planner
from services.cassandra.planning.decision import Stall
from shared.api import kinds, labels
from shared.api.node import PERMIT, Permit
from shared.api.objects import annotations_of, name_of
from shared.api.operations import OperationType
from shared.api.steps import Confirm, Delete, PatchOwner
from shared.workloads.build import RETAINED
from tests.unit.ring.world import scenes, specs
from tests.unit.ring.world.scenes import FOURTH, A, B, C

TOPOLOGY = "NetworkTopologyStrategy"


def four():
    return scenes.ready(specs.datacenter(size=4))


def permit_of(world, pod):
    line = annotations_of(world.store.get(kinds.POD, pod)).get(PERMIT)
    return Permit.decode(line) if line else None


@pytest.mark.parametrize("unlock", [False, True])
@pytest.mark.parametrize(
    ("keyspace", "sizes", "reason"),
    [
        (Keyspace(TOPOLOGY, {"dc1": 3}), (2, 1), Stall.REPLICATION_TOO_HIGH),
        (Keyspace("SimpleStrategy", {"replication_factor": 4}), (2, 1), Stall.REPLICATION_TOO_HIGH),
        (Keyspace(TOPOLOGY, {"dc1": 3, "dc2": 1}), (3, 0), Stall.DATACENTER_IN_USE),
    ],
)
def test_no_member_leaves_a_keyspace_short_of_replicas(keyspace, sizes, reason, unlock):
    world = scenes.ready(specs.datacenter(), specs.datacenter("dc2", 1))
    world.cassandra.keyspaces["orders"] = keyspace
    scenes.edit(world, datacenters=list(map(specs.datacenter, ("dc1", "dc2"), sizes)))
    scenes.edit_top(world, unlockNextOperation=unlock)
    assert WorkType.DECOMMISSION not in scenes.actions(scenes.run(world, 12))
    assert world.report.reason == reason
    assert "orders" in world.report.message

    del world.cassandra.keyspaces["orders"]
    assert len(world.settle().cassandra.members) == 3


def test_a_keyspace_made_after_the_journal_entry_still_stops_the_decommission():
    world = four()
    scenes.resize(world, 3)
    scenes.until_operation(world, OperationType.DECOMMISSION)
    world.cassandra.set_replication("orders", {"dc1": 4})
    assert scenes.actions(scenes.run(world, 6)) == []
    assert world.report.reason == Stall.REPLICATION_TOO_HIGH


def test_unread_keyspaces_block_a_shrink():
    world = four()
    scenes.resize(world, 3)
    scenes.until_operation(world, OperationType.DECOMMISSION)
    world.reconcile()  # closes the budget
    snapshot = world.snapshot()
    assert scenes.actions(planner.plan(snapshot).steps) == [WorkType.DECOMMISSION]
    blind = replace(snapshot, cql=replace(snapshot.cql, keyspaces=None))
    assert scenes.actions(planner.plan(blind).steps) == []


def test_a_shrink_waits_for_disk_space():
    world = four()
    for pod in (A, FOURTH):
        world.kubelet.disk_of(pod).load = 6 * 2**30
    scenes.resize(world, 3)
    assert scenes.actions(scenes.run(world, 8)) == []
    assert world.report.reason == Stall.INSUFFICIENT_DISK

    scenes.edit(world, storage={"size": "20Gi"})
    assert len(world.settle().cassandra.members) == 3


def sees(own, *others):
    return NodeView(own, "NORMAL", members={host: f"at-{host}" for host in (own, *others)})


@pytest.mark.parametrize(
    ("views", "left"),
    [
        pytest.param(lambda a, b, c: [sees(a, b), sees(b, a)], True, id="all agree"),
        pytest.param(lambda a, b, c: [], False, id="nobody asked"),
        pytest.param(lambda a, b, c: [NoAnswer("timeout")] * 2, False, id="no answer"),
        pytest.param(lambda a, b, c: [NodeView(a, "NORMAL")], False, id="empty answer"),
        pytest.param(lambda a, b, c: [sees(a), sees(b)], False, id="each knows only itself"),
        pytest.param(lambda a, b, c: [sees(a, b), sees(b, a, c)], False, id="one disagrees"),
        pytest.param(lambda a, b, c: [replace(sees(a, b), mode="JOINING")], False, id="joining"),
    ],
)
def test_only_positive_proof_shows_that_a_member_has_left(views, left):
    world = scenes.ready()
    hosts = [world.record.local_members[pod].host_id for pod in (A, B, C)]
    snapshot = replace(world.snapshot(), views=dict(zip((A, B), views(*hosts), strict=False)))
    assert RingState(snapshot, world.record).has_left(hosts[2]) is left


def test_a_leaver_keeps_its_volume_until_its_peers_confirm():
    world = four()
    scenes.resize(world, 3)
    world.run_until(lambda plan: scenes.actions(plan.steps) == [WorkType.DECOMMISSION])
    world.silent = {A, B, C}
    assert scenes.deleted(scenes.run(world, 15), kinds.CLAIM) == []
    assert FOURTH in world.record.local_members

    world.silent = set()
    assert scenes.deleted(scenes.run(world, 10), kinds.CLAIM) == [f"data-{FOURTH}"]


@pytest.mark.parametrize(
    ("replicas", "also_down", "accept", "phase"),
    [
        (1, None, False, "Failed"),
        (2, B, False, "Failed"),
        (2, None, False, "Succeeded"),
        (1, None, True, "Succeeded"),
    ],
)
def test_a_replacement_never_discards_the_last_copy_unasked(replicas, also_down, accept, phase):
    world = scenes.ready(maxPodUnavailable=2)
    world.cassandra.set_replication("orders", {"dc1": replicas})
    world.silent = {also_down}
    task = world.add_task("replace", pod=A, acceptDataLoss=accept)
    claims = scenes.deleted(scenes.run(world, 30), kinds.CLAIM)
    assert scenes.task_status(world, task)["phase"] == phase
    assert claims == ([f"data-{A}"] if phase == "Succeeded" else [])


def test_a_replacement_is_judged_again_just_before_the_volume_goes():
    world = scenes.ready(maxPodUnavailable=2)
    world.cassandra.set_replication("orders", {"dc1": 2})
    task = world.add_task("replace", pod=A)
    scenes.until_operation(world, OperationType.REPLACE)
    world.kubelet.lose_host(B)
    assert scenes.deleted(scenes.run(world, 12), kinds.CLAIM) == []
    assert scenes.task_status(world, task)["phase"] == "Failed"


@pytest.mark.parametrize(
    ("opted_in", "lost", "replaced"),
    [(True, [A], [A]), (False, [A], []), (True, [A, B], [])],
)
def test_members_are_replaced_unasked_only_within_one_rack(opted_in, lost, replaced):
    world = scenes.ready(replaceLostMembers=opted_in)
    for pod in lost:
        world.kubelet.lose_host(pod)
    assert scenes.deleted(scenes.run(world), kinds.CLAIM) == [f"data-{pod}" for pod in replaced]


def test_a_claim_that_never_joined_goes_only_once_the_ring_says_so():
    world = scenes.ready()
    world.silent = {A, B, C}
    scenes.resize(world, 4)
    scenes.run(world, 6)
    scenes.resize(world, 3)
    assert scenes.deleted(scenes.run(world, 8), kinds.CLAIM) == []

    world.silent = set()
    steps = scenes.run(world, 8)
    assert scenes.deleted(steps, kinds.CLAIM) == [f"data-{FOURTH}"]
    assert scenes.actions(steps) == []


def test_a_member_that_a_restored_record_lacks_keeps_its_volume():
    world = scenes.ready()
    backup = world.store.get(kinds.CONFIG_MAP, "shop-ring")
    scenes.resize(world, 4)
    world.settle()
    world.store.update(kinds.CONFIG_MAP, backup)
    scenes.resize(world, 3)
    world.store.delete(kinds.POD, FOURTH)
    world.tick()
    steps = scenes.run(world, 30)  # the world objects if the claim goes while it holds a member
    assert WorkType.DECOMMISSION in scenes.actions(steps)
    assert len(world.cassandra.members) == 3


def test_a_missing_claim_is_not_made_anew():
    world = scenes.ready()
    world.cassandra.stop(A, cleanly=True)
    world.store.remove(kinds.STATEFUL_SET, "shop-dc1-a")
    world.store.remove(kinds.POD, A)
    world.store.remove(kinds.CLAIM, f"data-{A}")
    scenes.run(world, 4)
    assert world.store.get(kinds.CLAIM, f"data-{A}") is None
    assert world.report.reason == Stall.CLAIM_MISSING


def test_volumes_without_a_record_found_no_new_ring():
    world = scenes.ready()
    world.store.remove(kinds.CONFIG_MAP, "shop-ring")
    world.store.patch(kinds.K8SSANDRA, "shop", {"metadata": {"annotations": None}})
    assert scenes.run(world, 2) == []
    assert world.report.reason == Stall.RECORD_MISSING


def test_a_permit_is_bound_to_the_claim_in_the_journal():
    world = scenes.ready()
    scenes.resize(world, 4)
    scenes.until_operation(world, OperationType.JOIN)
    world.store.patch(kinds.CLAIM, f"data-{FOURTH}", {"metadata": {"uid": "another"}})
    # A stranger keeps the join open, since the pod may be that stranger.
    cassandra = world.cassandra
    cassandra.members["stranger"] = replace(cassandra.member_in(A), pod="guest", address="10.9.9.9")
    scenes.run(world, 3)
    assert world.record.foremost_operation.type is OperationType.JOIN
    assert permit_of(world, FOURTH) is None


@pytest.mark.parametrize("pod", [A, "shop-dc1-b-0"], ids=["replacing", "joining"])
def test_a_streaming_node_is_never_its_own_seed(pod):
    world = scenes.ready(specs.datacenter(size=2, racks="a"))
    if pod == A:
        world.add_task("replace", pod=A, acceptDataLoss=True)
    else:
        scenes.edit(world, datacenters=[specs.datacenter(size=3, racks="ab")])
    world.run_until(lambda _: world.cassandra.moving())
    seeds = permit_of(world, pod).seeds
    assert seeds
    assert f"{pod}.shop-gossip" not in seeds


@pytest.mark.parametrize("midway", [False, True])
def test_a_release_line_that_has_opened_a_volume_cannot_be_left(midway):
    world = scenes.ready()
    scenes.edit(world, version="5.0.6", upgrade={"canary": midway})
    world.run_until(lambda _: world.record.highest_version == "5.0.6")
    scenes.run(world, 5 if midway else 40)
    before = scenes.pod_uids(world)
    scenes.edit(world, version="4.1.9")
    scenes.run(world, 8)
    assert world.report.reason == Stall.DOWNGRADE_REFUSED
    assert scenes.restarted(world, before) == []


def test_a_release_that_never_ran_can_be_taken_back():
    world = scenes.ready()
    scenes.edit(world, version="5.0.99")
    world.run_until(lambda _: world.report.reason == Stall.POD_FAILING)
    scenes.edit(world, version="4.1.9")
    assert world.settle().record.highest_version == "4.1.9"


def test_no_member_is_upgraded_before_all_have_a_snapshot():
    world = scenes.ready()
    scenes.edit(world, version="5.0.6")
    world.run_until(lambda _: world.record.upgrade)
    world.store.delete(kinds.POD, A)
    world.run_until(lambda _: world.record.highest_version == "5.0.6")
    done = [each.pod for each in world.jobs.done if each.work.action is WorkType.SNAPSHOT]
    assert sorted(done) == [A, B, C]


def test_no_member_is_upgraded_while_a_snapshot_fails(monkeypatch):
    world = scenes.ready()
    before = scenes.pod_uids(world)
    monkeypatch.setattr(world.jobs, "_work", lambda *_: "No space left on device")
    scenes.edit(world, version="5.0.6")
    scenes.run(world)
    assert scenes.restarted(world, before) == []
    assert "No space left" in world.report.message


def test_a_spec_from_the_past_does_nothing():
    world = four()
    past = {**world.owner, "spec": specs.cluster(specs.datacenter(size=1))}
    scenes.edit(world, maxPodUnavailable=2)
    plan = planner.plan(replace(world.settle().snapshot(), owner=past))
    assert [type(step) for step in plan.steps] == [Confirm]
    assert plan.report is None


@pytest.mark.parametrize(
    ("policy", "stamp", "destroys"),
    [("Delete", None, True), ("Delete", "a namesake", False), ("Retain", None, False)],
)
def test_a_deleted_resource_takes_only_its_own_data_and_only_if_asked(policy, stamp, destroys):
    world = scenes.ready()
    scenes.edit_top(world, deletionPolicy=policy)
    world.store.patch(kinds.K8SSANDRA, "shop", {"metadata": {"deletionTimestamp": "now"}})
    if stamp:
        restamped = {"metadata": {"annotations": {labels.OWNER_UID: stamp}}}
        world.store.patch(kinds.CONFIG_MAP, "shop-ring", restamped)
    steps = planner.plan(replace(world.snapshot(), stateful_sets={})).steps
    if destroys:
        assert (type(steps[0]), name_of(steps[0].current)) == (Confirm, "shop-ring")
        assert len(scenes.deleted(steps, kinds.CLAIM)) == 3
    else:
        assert [type(step) for step in steps] == [PatchOwner]


def test_a_components_data_goes_even_if_it_never_saw_the_policy():
    world = scenes.ready()
    scenes.edit_top(world, deletionPolicy="Delete")
    world.store.patch(kinds.K8SSANDRA, "shop", {"metadata": {"deletionTimestamp": "now"}})

    def child(name, owner=world.owner["metadata"]["uid"], **marks):
        return {"metadata": {"name": name, "annotations": {labels.OWNER_UID: owner, **marks}}}

    found = world.snapshot()
    maps = {"pins": child("pins", **{RETAINED: "true"}), "backups": child("backups")}
    found = replace(
        found,
        stateful_sets={},
        claims={},
        component_claims={"store": child("store"), "theirs": child("theirs", "a namesake")},
        config_maps={**found.config_maps, **maps},
    )
    steps = [each for each in planner.plan(found).steps if isinstance(each, Delete)]
    gone = {name_of(each.current) for each in steps if each.kind != kinds.SECRET}
    assert gone == {"store", "pins", "shop-ring"}


@pytest.mark.parametrize("pod", [B, FOURTH])
def test_a_member_whose_disk_is_emptied_does_not_start_again_on_its_first_permit(pod):
    world = scenes.ready()
    scenes.resize(world, 4)
    disk = world.settle().kubelet.disk_of(pod)
    world.kubelet.crash(pod)
    disk.host_id, disk.marked, disk.permits = None, False, set()
    scenes.until_reason(world, "MemberLost")
    assert pod not in world.cassandra.processes
