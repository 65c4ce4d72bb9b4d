"""Deployments and sets: marks, rolls, restores and creations."""

import itertools

import pytest

from services.machine_scaler.planning.machine import moment
from shared.api import kinds
from shared.api import machines as api
from shared.api.objects import annotations_of, condition_of, name_of
from shared.api.phrases import clock
from shared.api.steps import Create
from tests.support.machines import deployment
from tests.unit.machines.world import NAME, World, emptied, restore

GROUPS = (kinds.MACHINE_DEPLOYMENT, kinds.MACHINE_SET)


@pytest.fixture
def world():
    return World().settle()


def last_to_go(world):
    return max(world.machines)


def reason(world):
    return condition_of(world.deployment, "Ready")["reason"]


def test_a_second_scale_down_in_the_same_second_replaces_nothing(world):
    now, before = clock(world.store.now), set(world.machines)
    for replicas in (5, 4):
        victim = last_to_go(world)
        world.trigger(f"{victim}~{now}", replicas, now)
        for _ in world.run(kinds.MACHINE_DEPLOYMENT, NAME):
            world.settle(only=[kinds.MACHINE_SET, kinds.MACHINE])
        assert victim not in world.settle().machines
    assert world.made.keys() == before
    assert len(world.machines) == 4


def test_a_request_that_is_withdrawn_in_time_deletes_nothing(world):
    before, victim = set(world.machines), last_to_go(world)
    world.annotate(victim, {api.DELETE_MACHINE: ""})
    world.settle().settle(14).annotate(victim, {api.DELETE_MACHINE: None})
    world.settle(60).annotate(victim, {api.DELETE_MACHINE: ""})
    assert world.settle().settle(14).machines.keys() == before
    assert before - world.settle(1).machines.keys() == {victim}
    assert len(world.machines) == 6


def test_one_drop_answers_one_of_two_requests(world):
    first, second = sorted(world.machines)[-2:]
    world.annotate(second, {api.DELETE_MACHINE: ""})
    world.settle().settle(2).annotate(first, {api.DELETE_MACHINE: ""})
    assert {first, second} & world.edit(replicas=5).settle().machines.keys() == {first}
    assert first not in world.edit(replicas=4).settle().machines
    assert len(world.made) == 6


def test_a_deployments_set_deletes_no_machine_on_its_replicas_alone(world):
    (machine_set,) = world.all(kinds.MACHINE_SET)
    world.store.patch(kinds.MACHINE_SET, name_of(machine_set), {"spec": {"replicas": 3}})
    world.settle(only=[kinds.MACHINE_SET]).settle()
    assert len(world.made) == len(world.machines) == 6


def test_a_set_on_its_own_scales_and_answers_requests():
    world = World(0)
    world.store.create(kinds.MACHINE_SET, deployment(2, "alone"))
    victim = last_to_go(world.settle())
    world.annotate(victim, {api.DELETE_MACHINE: ""})
    assert victim not in world.settle().settle(15).machines
    assert len(world.machines) == 2
    world.store.patch(kinds.MACHINE_SET, "alone", {"spec": {"replicas": 1}})
    assert len(world.settle().instances) == 1


def test_priority_and_health_decide_an_unmarked_scale_down(world):
    *_, ill, cheap = sorted(world.machines)
    world.annotate(cheap, {api.PRIORITY: "2"})
    world.set_ready(ill, False)
    assert {ill, cheap} & world.settle().edit(replicas=5).settle().machines.keys() == {ill}
    assert ill not in world.edit(replicas=4).settle().machines


@pytest.mark.parametrize(
    "text", ["", "noon", "2026-01-01T00:00:00", "9999-12-31T23:59:59-23:00", "2026-13-01T00:00:00Z"]
)
def test_what_is_not_a_time(text):
    assert moment(text) is None


def test_a_time_at_the_edge_of_the_calendar_is_no_crash(world):
    victim = last_to_go(world)
    world.trigger(f"{victim}~0001-01-01T00:00:00+23:00", 6, "9000-12-31T23:59:59Z")
    assert victim not in world.settle().machines
    victim = last_to_go(world)
    assert victim not in world.trigger(victim, 6).settle().machines


@pytest.mark.parametrize(
    ("surge", "unavailable", "most", "fewest"),
    [
        (1, 0, 7, 6),
        (0, 1, 6, 5),
        (2, 2, 8, 4),
        ("25%", "25%", 8, 5),
        (0, 0, 7, 6),
        ("0%", "10%", 7, 6),
    ],
)
def test_a_roll_uses_its_limits_and_no_more(surge, unavailable, most, fewest):
    limits = {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}
    world = World(strategy=limits).settle()
    old, seen = set(world.machines), []
    world.watchers.append(lambda *_: seen.append([each.phase for each in world.machines.values()]))
    world.edit_template(failureDomain="b").settle()
    assert max(map(len, seen)) == most
    assert min(phases.count("Running") for phases in seen) == fewest
    assert len(world.machines.keys() - old) == 6


def test_a_roll_to_machines_that_never_come_keeps_the_old_and_can_be_reverted(world):
    before = set(world.machines)
    world.booting = False
    world.edit_template(version="bad").settle().settle(3600).settle(3600)
    assert before < world.machines.keys()
    assert len(world.machines) == 7
    assert world.edit_template(version=None).settle().machines.keys() == before


def test_a_paused_roll_waits_while_scaling_goes_on(world):
    before = set(world.machines)
    world.edit(paused=True).edit_template(version="2").edit(replicas=7).settle()
    assert before < world.machines.keys()
    assert not any("version" in each.obj["spec"] for each in world.machines.values())
    assert reason(world) == "Paused"
    assert not before & world.edit(paused=False).settle().machines.keys()


def test_an_old_machine_is_not_given_the_new_templates_node_labels(world):
    world.booting = False
    world.edit_template(version="2", healthTimeout="1h", nodeTemplate={"labels": {"new": "yes"}})
    world.settle()
    assert not any("new" in node["metadata"].get("labels", {}) for node in world.all(kinds.NODE))
    assert {each.obj["spec"]["healthTimeout"] for each in world.machines.values()} == {"1h"}


def test_a_sets_name_decides_nothing(world):
    (machine_set,) = world.all(kinds.MACHINE_SET)
    world.store.remove(kinds.MACHINE_SET, name_of(machine_set))
    metadata = {**machine_set["metadata"], "name": "from-an-earlier-release", "annotations": {}}
    world.store.create(kinds.MACHINE_SET, {**machine_set, "metadata": metadata})
    for name in world.machines:
        moved = {"ownerReferences": None, "labels": {api.SET_LABEL: metadata["name"]}}
        world.store.patch(kinds.MACHINE, name, {"metadata": moved})
    assert len(world.settle().made) == len(world.machines) == 6


def test_replicas_that_are_taken_out_of_the_spec_stay_as_they_were(world):
    assert world.edit(replicas=None).settle().replicas == 6
    assert len(world.made) == len(world.machines) == 6


def test_a_creation_that_is_repeated_from_a_stale_view_collides():
    world = World(2).settle(only=[kinds.MACHINE_DEPLOYMENT])
    (machine_set,) = world.all(kinds.MACHINE_SET)
    stale = world.plan(kinds.MACHINE_SET, machine_set)
    again = {name_of(step.obj) for step in stale.steps if isinstance(step, Create)}
    assert again == world.settle().machines.keys()


def test_deletions_that_hang_do_not_pile_up_machines():
    world = World(3)
    world.booting = False
    world.edit(template={"metadata": {"annotations": {f"{api.HOLD_PREFIX}stuck": ""}}})
    for _ in range(6):
        world.settle(1200)
    assert (len(world.instances), reason(world)) == (8, "TooManyMachines")


@pytest.mark.parametrize("how", ["list", "annotation"])
def test_a_full_quota_strands_no_machine_that_a_scaler_has_cordoned(world, how):
    victim, world.quota = last_to_go(world), 6
    world.cordon(victim)
    if how == "list":
        world.trigger(victim, 7)
    else:
        world.edit(replicas=7).annotate(victim, {api.DELETE_MACHINE: ""})
    assert victim not in world.settle().settle(15).machines
    assert (len(world.machines), world.cordoned) == (6, [])


def test_no_name_is_used_twice(world):
    for _ in range(3):
        world.edit(replicas=0).settle().edit(replicas=6).settle()
    assert len(world.made) == 24


@pytest.mark.parametrize("order", [*itertools.permutations((*GROUPS, kinds.MACHINE))])
def test_a_restore_in_any_order_replaces_nothing(world, order):
    before, backup = set(world.machines), emptied(world)
    for kind in order:
        restore(world, kind, backup[kind])
        world.settle().settle(30)
    assert world.made.keys() == world.machines.keys() == world.instances == before
    assert reason(world) == "Ready"
    assert all(each.obj["metadata"]["ownerReferences"] for each in world.machines.values())


def test_a_restored_deployment_may_be_scaled_as_soon_as_it_is_ready(world):
    backup = emptied(world)
    for kind in (*GROUPS, kinds.MACHINE):
        restore(world, kind, backup[kind])
    world.settle(only=(kinds.MACHINE_SET, kinds.MACHINE))
    while "status" not in world.deployment:
        list(world.run(kinds.MACHINE_DEPLOYMENT, NAME))
    assert reason(world) == "Ready"
    assert len(world.edit(replicas=7).settle().machines) == 7


def test_a_restore_that_keeps_dead_owner_references_replaces_nothing(world):
    before, backup = set(world.machines), emptied(world)
    for kind in (kinds.MACHINE_SET, kinds.MACHINE):
        for obj in backup[kind]:
            world.store.create(kind, obj)
    world.settle()
    for kind in (kinds.MACHINE_SET, kinds.MACHINE):  # as the garbage collector does
        for obj in backup[kind]:
            world.delete(kind, name_of(obj))
    restore(world, kinds.MACHINE_DEPLOYMENT, backup[kinds.MACHINE_DEPLOYMENT])
    world.settle().settle(120)
    assert world.made.keys() == world.machines.keys() == world.instances == before
    assert len(world.edit(replicas=5).settle().instances) == 5


def test_machines_that_no_backup_brings_are_made_anew_and_their_instances_collected(world):
    before, backup = set(world.machines), emptied(world)
    restore(world, kinds.MACHINE_DEPLOYMENT, backup[kinds.MACHINE_DEPLOYMENT])
    assert world.settle().machines == {}
    assert len(world.settle(120).machines) == 6
    assert before < world.instances
    assert world.settle(1500).instances == world.machines.keys() != before


def test_a_template_cannot_condemn_its_machines(world):
    world.edit(template={"metadata": {"annotations": {api.DELETE_MACHINE: ""}}}).settle().settle(60)
    assert reason(world) == "InvalidSpec"
    assert not any(api.DELETE_MACHINE in annotations_of(m.obj) for m in world.machines.values())
