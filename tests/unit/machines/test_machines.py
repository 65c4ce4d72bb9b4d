"""One machine: its health among its peers, and what its deletion waits for."""

from dataclasses import replace

import pytest

from services.machine_scaler.planning import classes, lifecycle
from services.machine_scaler.planning.conditions import Verdict
from services.machine_scaler.planning.instances import (
    DestroyInstance,
    EvictPods,
    Failure,
    Instance,
    ProtectInstance,
)
from services.machine_scaler.planning.machine_state import NodeContents
from shared.api import kinds, labels
from shared.api import machines as api
from shared.api.disks import SELECTED_NODE, Disk
from shared.api.steps import Delete, Patch, SetStatus
from tests.support.machines import deployment
from tests.unit.machines.world import GRACE, World

TIMEOUT = 600
PLACE = {api.ZONE: "a", "example.com/location": "fsn1"}


def disk(key=api.HOSTNAME, value="n1", selected=None, **spec):
    marks = {"labels": {labels.COMPONENT: "cassandra"}, "annotations": {SELECTED_NODE: selected}}
    claim = {"metadata": {"name": "data-0", "namespace": "db", **marks}, "spec": {}}
    terms = [{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]
    affinity = {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}} if key else {}
    nodes = [
        {"metadata": {"name": name, "labels": {**PLACE, "example.com/host-id": name}}}
        for name in ("n1", "n2")
    ]
    return Disk(claim, {"spec": {**affinity, **spec}}, nodes)


def pod(name="app", claim=None, **metadata):
    volumes = [{"persistentVolumeClaim": {"claimName": claim}}] if claim else []
    return {"metadata": {"name": name, "namespace": "db", **metadata}, "spec": {"volumes": volumes}}


def break_nodes(world, count):
    broken = sorted(world.machines)[:count]
    for name in broken:
        world.set_ready(name, False)
    return broken


def test_an_unhealthy_machine_is_replaced_after_its_timeout():
    world = World().settle()
    (broken,) = break_nodes(world, 1)
    assert world.settle().settle(TIMEOUT - 1).machines[broken].phase == "Unknown"
    assert broken not in world.settle(1).machines
    assert len(world.instances) == 6


def test_repairs_take_turns():
    world = World().settle()
    first, second = break_nodes(world, 2)
    world.booting = False
    world.settle().settle(TIMEOUT)
    assert first not in world.machines
    assert world.machines[second].reason == "AwaitingTurn"
    world.booting = True
    assert second not in world.settle().machines


def test_a_freeze_holds_repairs_and_rolls_and_then_gives_the_whole_timeout_again():
    world = World().settle()
    *mended, last = break_nodes(world, 3)
    before = set(world.machines)
    world.settle().edit_template(version="2").edit(
        strategy={"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 2}}
    )
    assert world.settle().settle(10 * TIMEOUT).machines.keys() == before
    world.edit_template(version=None)
    for name in mended:
        world.set_ready(name, True)
    assert world.settle().settle(TIMEOUT - 1).machines.keys() == before
    assert before - world.settle(1).machines.keys() == {last}


def test_racks_of_one_machine_freeze_together():
    world = World(1)
    for name in ("second", "third"):
        world.store.create(kinds.MACHINE_DEPLOYMENT, deployment(1, name))
    before = set(world.settle().machines)
    first, _ = break_nodes(world, 2)
    assert world.settle().settle(10 * TIMEOUT).machines.keys() == before
    world.delete(kinds.MACHINE, first)  # the user's verdict is not frozen
    assert first not in world.settle().machines


def test_a_freeze_keeps_a_scale_down_from_destroying_what_it_cannot_drain():
    world = World(3).settle()
    before = set(break_nodes(world, 3))
    world.settle().edit(replicas=0).settle()
    assert world.settle(10 * TIMEOUT).instances == before
    assert {each.reason for each in world.machines.values()} == {"Frozen"}
    for name in before:
        world.store.patch(kinds.MACHINE, name, {"spec": {"drainTimeout": "1m"}})
    assert world.settle().instances == set()


def test_a_recovery_that_went_unseen_still_counts():
    world = World(1).settle()
    (name,) = break_nodes(world, 1)
    world.settle().store.seconds += 10 * TIMEOUT
    world.set_ready(name, False)  # anew
    assert name in world.settle(TIMEOUT - 1).machines
    assert name not in world.settle(1).machines


def test_a_paused_clusters_machine_does_not_fail():
    world = World(1).settle()
    (name,) = break_nodes(world, 1)
    world.settle().store.seconds += TIMEOUT
    phases = [
        lifecycle.plan(replace(world.state(name), paused=paused)).steps[0].status["phase"]
        for paused in (True, False)
    ]
    assert phases == ["Unknown", "Failed"]


def test_a_provider_that_does_not_answer_ends_no_creation_and_frees_no_class():
    world = World(1)
    world.booting = False
    (name,) = world.settle().machines
    world.store.seconds += 10 * TIMEOUT
    unknown = replace(world.state(name), obstacle=Verdict(False, "ProviderFailing"))
    assert lifecycle.plan(unknown).steps[0].status["phase"] == "Pending"

    world.delete(kinds.MACHINE_CLASS, "small")
    (owner,) = world.all(kinds.MACHINE_CLASS)
    plan = classes.plan(classes.Snapshot(owner, (), (), "No answer.", world.store.now, GRACE))
    assert [type(step) for step in plan.steps] == [SetStatus]


def test_a_deletion_at_the_provider_is_held_and_passed_on_to_the_machine():
    world = World(3).settle()
    (owner,), machines = world.all(kinds.MACHINE_CLASS), world.all(kinds.MACHINE)
    deleted, released, sound = (each["metadata"]["name"] for each in machines)
    instances = (
        Instance(deleted, "a", deleting=True),
        Instance(released, "b", unprotected=True),
        Instance(sound, "c"),
    )
    plan = classes.plan(classes.Snapshot(owner, machines, instances, None, world.store.now, GRACE))
    deletion, protection = plan.steps
    assert (type(deletion), deletion.current) == (Delete, machines[0])
    assert protection == ProtectInstance(released)


def test_a_provider_that_does_not_answer_fails_no_machine():
    world = World(1).settle()
    (name,) = break_nodes(world, 1)
    world.settle().store.seconds += TIMEOUT
    unknown = replace(world.state(name), node=None, obstacle=Verdict(False, "ProviderFailing"))
    assert lifecycle.plan(unknown).steps[0].status["phase"] == "Unknown"


@pytest.mark.parametrize(
    ("found", "local", "on_n1"),
    [
        (disk(), True, True),
        (disk(value="n2"), True, False),
        (disk("example.com/host-id", "n1"), True, True),
        (disk("example.com/location", "fsn1", selected="n1"), False, False),
        (disk(None, selected="n1", hostPath={"path": "/data"}), True, True),
        (disk(api.ZONE, "a", selected="n1"), False, False),
        (disk("topology.ebs.csi.aws.com/zone", "a"), False, False),
        (disk(None, selected="n1"), False, False),
    ],
)
def test_which_disks_are_part_of_a_node(found, local, on_n1):
    node_labels = {**PLACE, "example.com/host-id": "n1"}
    assert (found.is_local, found.is_on("n1", node_labels)) == (local, on_n1)


class Deleted:
    def __init__(self, *, in_pool=False, ready=True, cordoned=True, **settings):
        self.world = world = World(1, settings=settings).settle()
        (self.name,) = world.machines
        if cordoned:
            world.cordon(self.name)
        if in_pool:
            world.store.patch(
                kinds.NODE, self.name, {"metadata": {"labels": {labels.MACHINE_POOL: "p"}}}
            )
        world.set_ready(self.name, ready)
        world.delete(kinds.MACHINE, self.name)

    def after(self, seconds, contents, **facts):
        """The reason that it gives, and the sorts of step that it takes."""
        self.world.store.seconds += seconds
        steps = lifecycle.plan(
            replace(self.world.state(self.name), contents=contents, **facts)
        ).steps
        if steps and isinstance(steps[0], SetStatus):
            self.world.store.patch(kinds.MACHINE, self.name, {"status": steps[0].status})
        sorts = {type(step) for step in steps} & {Delete, Patch, EvictPods, DestroyInstance}
        return self.world.machines[self.name].reason, sorts


@pytest.mark.parametrize("ready", [True, False])
def test_no_timeout_takes_a_members_disk(ready):
    deleted = Deleted(ready=ready, cordoned=False, drainTimeout="1s")
    assert deleted.after(10**6, NodeContents([pod()], [disk()])) == ("HeldByRing", set())
    assert deleted.after(0, NodeContents([pod()], [disk()]), node=None) == ("HeldByRing", set())
    deleted.world.cordon(deleted.name)
    assert deleted.after(0, NodeContents()) == ("Destroying", {DestroyInstance})


def test_a_racks_node_stays_open_while_it_waits_for_its_member_to_move():
    member = NodeContents([pod(labels={labels.COMPONENT: "cassandra"})])
    assert Deleted(in_pool=True, cordoned=False).after(0, member) == ("HeldByRing", set())
    assert Deleted(cordoned=False).after(0, member) == ("Cordoning", {Patch})
    assert Deleted().after(0, member) == ("Draining", {EvictPods})
    assert Deleted(in_pool=True, ready=False).after(TIMEOUT, member)[0] == "Destroying"


@pytest.mark.parametrize(("timeout", "last"), [(None, EvictPods), ("1h", Delete)])
def test_a_budget_is_overridden_only_when_asked(timeout, last):
    deleted, refused = Deleted(drainTimeout=timeout), {EvictPods: Failure("No.", 0)}
    for seconds, step in ((7200, EvictPods), (3599, EvictPods), (1, last)):
        assert deleted.after(seconds, NodeContents([pod()]), failures=refused) == (
            "Draining",
            {step},
        )


def test_detachment_is_awaited_except_for_pods_that_stay():
    attachment = {"metadata": {"name": "a"}, "spec": {"source": {"persistentVolumeName": "v"}}}
    attached = NodeContents((), (), [attachment], {"v": {"namespace": "db", "name": "logs"}})
    assert Deleted().after(10**6, attached) == ("Detaching", set())
    agent = pod(claim="logs", ownerReferences=[{"kind": "DaemonSet"}])
    assert Deleted().after(0, replace(attached, pods=[agent]))[0] == "Destroying"


def test_a_dead_node_is_destroyed_before_its_pods_are_let_go():
    deleted, contents = Deleted(ready=False), NodeContents([pod()])
    assert deleted.after(TIMEOUT - 1, contents) == ("Draining", {EvictPods})
    assert deleted.after(1, contents) == ("Destroying", {DestroyInstance})
    assert deleted.after(0, contents, destroyed=True)[1] == {Delete}


@pytest.mark.parametrize("ready", [True, False])
def test_no_timeout_takes_another_programs_volume_or_a_terminating_claim(ready):
    deleted = Deleted(ready=ready, drainTimeout="1s")
    claim = {"metadata": {"name": "store", "deletionTimestamp": "now"}, "spec": {"volumeName": "v"}}
    local = NodeContents([pod()], [replace(disk(), claim=claim)])
    assert deleted.after(10**6, local) == ("HeldByVolume", set())
    terminating = NodeContents([pod(claim="store")], endangered=[claim])
    for destroyed in (False, True):
        assert deleted.after(0, terminating, destroyed=destroyed) == ("ClaimTerminating", set())


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"nodeTemplate": {"labels": {"a b": "c"}}}, "labels"),
        ({"providerID": "other"}, "providerID"),
    ],
)
def test_a_running_machine_names_a_value_that_it_cannot_honour(spec, field):
    world = World(1).settle()
    (name,) = world.machines
    world.store.patch(kinds.MACHINE, name, {"spec": spec})
    machine = world.settle(only=[kinds.MACHINE]).machines[name]
    assert (machine.phase, machine.reason) == ("Running", "InvalidSpec")
    assert field in machine.doing


def test_a_lost_provider_id_is_filled_in_again():
    world = World(1).settle()
    (name,) = world.machines
    world.store.patch(kinds.MACHINE, name, {"spec": {"providerID": None}})
    assert world.settle().machines[name].obj["spec"]["providerID"] == name


def test_a_creation_timeout_of_zero_makes_no_machine():
    world = World(1, settings={"creationTimeout": "0s"}).settle()
    assert "creationTimeout" in world.deployment["status"]["conditions"][0]["message"]
    assert world.machines == {}
