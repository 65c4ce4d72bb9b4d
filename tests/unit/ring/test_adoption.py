"""`ringkeeper adopt` and the controller together. A new run of the command takes each step."""

import pytest

from services.cassandra.model.ring import WorkType
from services.cassandra.network import foreign
from services.cassandra.network import planner as policies
from services.cli.adoption import quiet_period
from services.cli.adoption.kinds import DATACENTER
from services.cli.adoption.plan import STOPPED_AT, Stage
from services.cli.errors import CommandError
from shared.api import kinds, names, node
from shared.api.objects import annotations_of, labels_of
from shared.api.report import State
from tests.support.old_rings import Bitnami, CassOperator
from tests.unit.ring.world import scenes
from tests.unit.ring.world.cassandra import GC_GRACE_SECONDS
from tests.unit.ring.world.old_ring import OldWorld
from tests.unit.ring.world.store import merge_patch

LAYOUTS = pytest.mark.parametrize("layout", [CassOperator(), Bitnami()], ids=["operator", "chart"])
FIRST, SECOND, THIRD = (f"shop-dc1-r{each}-0" for each in (1, 2, 3))
OLD_KINDS = (kinds.STATEFUL_SET, kinds.SERVICE, kinds.BUDGET, kinds.VOLUME, kinds.CLAIM, DATACENTER)
HOUR = 3600


@pytest.fixture
def new(monkeypatch):
    return lambda layout=None: OldWorld(layout or CassOperator(), monkeypatch)


def with_moved(world, count):
    """The command has been killed, and that many members are up in their new pods."""
    world.begin()
    for _ in range(count):
        world.follow(until="Start")
    world.pass_time(12)
    assert len(world.record.local_members) == count, world.story()
    return world


def picture(world):
    old = {
        (kind.name, name): (each["spec"], labels_of(each), annotations_of(each))
        for kind in OLD_KINDS
        for name, each in world.old.all(kind).items()
    }
    members = {
        host: (m.pod, world.cassandra.is_up(m)) for host, m in world.cassandra.members.items()
    }
    ours = {kind: each for kind, each in world.store.backup().items() if each}
    return old, members, ours, set(world.old.all(kinds.SECRET)), dict(world.cassandra.keyspaces)


def assert_adopted(world, hosts):
    world.settle()
    assert world.record.members.root.keys() == hosts
    assert world.most_down == 1
    for kind in (kinds.STATEFUL_SET, kinds.POD, kinds.CLAIM, kinds.BUDGET, kinds.CONFIG_MAP):
        assert not world.old.all(kind)
    volumes = world.old.all(kinds.VOLUME).values()
    assert [each["spec"]["persistentVolumeReclaimPolicy"] for each in volumes] == ["Delete"] * 3


def refused(world, reason, *words):
    world.pass_time(2)
    assert (world.report.state, world.report.reason) == (State.STALLED, reason), world.story()
    assert all(each in world.report.message for each in words), world.report.message


@LAYOUTS
def test_a_ring_is_adopted_with_its_host_ids_and_its_service(new, layout):
    world = new(layout)
    hosts = set(world.cassandra.members)
    world.begin().follow()
    uids = scenes.pod_uids(world)
    assert_adopted(world, hosts)
    assert scenes.pod_uids(world) == uids
    assert world.cassandra.has_operator and world.cassandra.default_login
    assert not world.old.all(DATACENTER)
    selector = world.old.get(kinds.SERVICE, layout.service)["spec"]["selector"]
    assert all(
        key.startswith(("ringkeeper.dev/", "app.kubernetes.io/component")) for key in selector
    )
    for pod in world.store.all(kinds.POD).values():
        assert selector.items() <= labels_of(pod).items()
    assert world.old.get(kinds.SECRET, "shop-superuser")["data"].keys() == {"username", "password"}


@LAYOUTS
def test_the_volumes_are_protected_before_anything_else(new, layout):
    world = new(layout).begin().follow(until="Stop evictions")
    written = [kind for _, kind, _ in world.api.writes]
    assert written[:4] == [kinds.CONFIG_MAP, kinds.VOLUME, kinds.VOLUME, kinds.VOLUME]


@LAYOUTS
def test_the_clients_service_has_both_kinds_of_pod_meanwhile(new, layout):
    world = with_moved(new(layout), 2)
    selector = world.old.get(kinds.SERVICE, layout.service)["spec"]["selector"]
    pods = [*world.store.all(kinds.POD).values(), *world.old.all(kinds.POD).values()]
    assert [selector.items() <= labels_of(each).items() for each in pods] == [True] * 3
    (policy,) = policies.plan(policies.Snapshot(world.owner)).steps
    admitted = [peer for rule in policy.obj["spec"]["ingress"] for peer in rule.get("from", ())]
    assert {"podSelector": {"matchLabels": world.plan.adoption.pod_labels}} in admitted


def test_an_adoption_that_is_refused_admits_no_pod_to_gossip():
    world = scenes.ready()
    owner = merge_patch(world.owner, {"spec": {"cassandra": {"adopt": {"podLabels": {"a": "b"}}}}})
    refused = foreign.refuses_adoption(owner, [*world.store.all(kinds.CONFIG_MAP).values()])
    plans = (
        policies.plan(policies.Snapshot(o, refuses_adoption=refused)) for o in (owner, world.owner)
    )
    assert next(plans) == next(plans)


def _writes_until_the_end(world):
    world.begin().follow(until="Every member has moved")
    return len(world.api.writes) - 1


@LAYOUTS
def test_it_can_be_taken_back_after_any_step_and_leaves_no_trace(new, layout):
    for writes in range(1, _writes_until_the_end(new(layout)) + 1):
        world = new(layout)
        before = picture(world)
        world.begin()
        while len(world.api.writes) < writes:
            world.advance()
        world.turn(Stage.RETURNING)
        world.follow().pass_time(3)
        assert picture(world) == before, world.story()
        assert world.most_down <= 1 and not world.cassandra.has_operator, world.story()
        assert world.is_managed == isinstance(layout, CassOperator)


def test_a_return_can_be_turned_around_after_any_step(new):
    for steps in range(1, 100):
        world = with_moved(new(Bitnami()), 1)
        hosts, goal = set(world.cassandra.members), len(world.api.writes) + steps
        world.turn(Stage.RETURNING)
        while world.plan and len(world.api.writes) < goal:
            world.advance()
        if world.plan is None:
            break
        world.turn(Stage.MOVING)
        world.follow(until="Stop shop-cassandra-1")
        assert world.record.members.root.keys() < hosts and world.most_down == 1
    assert 10 < steps < 99


def test_no_member_stops_while_another_is_down(new):
    world = with_moved(new(), 1)
    world.broken.add(last := world.layout.pods[2])
    world.crash_old(last)
    for stage in (Stage.MOVING, Stage.RETURNING):
        world.turn(stage)
        said = {world.advance() for _ in range(5)}
        assert said == {f"Waiting for every member to be up. Pod {last} is not ready."}
    assert len(world.cassandra.down_in("dc1")) == 1
    assert f"Down, in or between old pods: {last}." in world.report.message


@pytest.mark.parametrize("index", [0, 2], ids=["moved", "unmoved"])
def test_a_ring_with_a_lost_volume_is_given_back_one_member_at_a_time(new, index):
    world = with_moved(new(), 2)
    member = world.plan.members[index]
    world.broken.add(member.pod)
    scenes.keep_down(world, FIRST) if index == 0 else world.crash_old(member.pod)
    world.old.remove(kinds.VOLUME, member.volume)
    world.turn(Stage.RETURNING)
    world.follow(lost=[member.pod]).pass_time(3)
    assert world.is_managed and world.owner is None and world.most_down == 2
    assert len(world.cassandra.down_in("dc1")) == 1


def test_no_member_is_stopped_for_a_stateful_set_that_would_not_start_it(new):
    world = with_moved(new(Bitnami()), 2)
    world.broken.add(first := world.layout.pods[0])
    world.crash_old(first)
    world.turn(Stage.RETURNING)
    assert all(world.advance(lost=[first]).startswith(f"Waiting for {first} to") for _ in range(5))
    assert len(world.cassandra.down_in("datacenter1")) == 1


@pytest.mark.parametrize("stage", [Stage.MOVING, Stage.RETURNING])
def test_a_member_that_was_left_down_past_gc_grace_is_not_started(new, stage):
    world = new().begin().follow(until="Give volume")
    long_ago = {"metadata": {"annotations": {STOPPED_AT: "2020-01-01T00:00:00Z"}}}
    assert STOPPED_AT in annotations_of(world.old.get(kinds.CONFIG_MAP, "shop-adoption"))
    world.old.patch(kinds.CONFIG_MAP, "shop-adoption", long_ago)
    world.turn(stage)
    with pytest.raises(CommandError, match="deleted rows could return"):
        world.follow()
    assert len(world.cassandra.down_in("dc1")) == 1


def test_the_controller_too_gives_back_only_one_member_at_a_time(new):
    world = with_moved(new(), 2)
    scenes.edit(world, adopt={"moved": 0})
    world.pass_time(20)
    assert list(world.store.all(kinds.POD)) == [FIRST]
    assert "stays up meanwhile" in world.report.message


def test_an_old_pod_is_started_while_neither_its_operator_nor_the_command_runs(new):
    world = with_moved(new(), 1)
    world.old.delete(kinds.POD, world.layout.pods[2])
    world.pass_time(8)
    assert not world.is_managed and not world.cassandra.down_in("dc1")


def test_an_operator_that_wakes_up_is_held_off_again_and_starts_no_second_process(new):
    world = with_moved(new(), 1)
    hosts = set(world.cassandra.members)
    world.old.patch(DATACENTER, "dc1", {"status": {"quietPeriod": "2026-01-01T00:00:05Z"}})
    world.pass_time(5)
    assert world.layout.pods[0] in world.old.all(kinds.POD)
    assert world.advance() == "Hold cass-operator off dc1."
    assert_adopted(world.follow(), hosts)


def test_the_operator_is_not_held_off_before_ringkeeper_is_known_to_run(new, monkeypatch):
    world = new().begin()
    monkeypatch.setattr(world, "reconcile", lambda: None)
    world.follow(until="Waiting for Ringkeeper")
    assert world.advance().startswith("Waiting for Ringkeeper")
    assert world.is_managed and quiet_period.HELD not in annotations_of(
        world.old.get(DATACENTER, "dc1")
    )


@pytest.mark.parametrize(
    ("hinder", "reason"),
    [
        (lambda world: world.store.remove(kinds.SECRET, "shop-management"), "CredentialsUnusable"),
        (
            lambda world: world.store.patch(kinds.K8SSANDRA, "shop", {"spec": {"paused": True}}),
            "Paused",
        ),
    ],
)
def test_no_member_is_stopped_that_ringkeeper_would_not_start(new, hinder, reason):
    world = with_moved(new(), 1)
    hinder(world)
    world.pass_time(2)
    for _ in range(3):
        assert world.advance().startswith(f"Waiting for Ringkeeper. {reason}")
    assert not world.cassandra.down_in("dc1")


def test_a_volume_with_another_host_id_gets_no_member(new):
    world = new().begin().follow(until="Start")
    world.kubelet.disk_of(FIRST).host_id = "another"
    world.pass_time(20)
    permit = node.Permit.decode(annotations_of(world.store.get(kinds.POD, FIRST))[node.PERMIT])
    assert (permit.mode, permit.host_id) == ("adopt", world.plan.members[0].host_id)
    assert not world.cassandra.processes and not world.record.local_members


def test_a_pod_that_cannot_start_takes_a_corrected_spec(new):
    world = new()
    hosts = set(world.cassandra.members)
    world.begin(patch={"spec": {"cassandra": {"image": "cassandra:5.0.99"}}}).follow(until="Start")
    world.pass_time(10)
    refused(world, "PodFailing", FIRST)
    scenes.edit(world, image=None)
    assert_adopted(world.follow(), hosts)


def test_nothing_else_runs_until_the_end(new):
    world = with_moved(new(), 2)
    uids, task = scenes.pod_uids(world), world.add_task("restart")
    scenes.edit(world, heapSize="600Mi")
    world.pass_time(30)
    assert scenes.pod_uids(world) == uids and not world.jobs.done
    assert world.report.reason == "Adopting" and world.report.operation.progress == "2/3"
    world.follow().settle()
    assert scenes.task_status(world, task)["phase"] == "Succeeded"


@pytest.mark.parametrize(
    ("edit", "reason", "words"),
    [
        ({"adopt": None}, "ForeignMembers", "has moved"),
        ({"datacenters": [{"name": "dc1", "size": 4}]}, "InvalidSpec", "members to adopt"),
        ({"tls": {"internode": True}}, "InvalidSpec", "would not trust"),
        ({"site": {"name": "west"}}, "InvalidSpec", "adoption has ended"),
        ({"storage": {"commitLog": {"size": "1Gi"}}}, "InvalidSpec", "adoption has ended"),
        ({"storage": {"subPath": "data"}}, "ImmutableField", "subPath cannot change"),
    ],
)
def test_an_edit_that_would_do_harm_is_refused(new, edit, reason, words):
    world = with_moved(new(), 1)
    uids = scenes.pod_uids(world)
    scenes.edit(world, **edit)
    refused(world, reason, words)
    assert scenes.pod_uids(world) == uids and world.record.adopting


def test_adopt_cannot_come_back_after_the_end(new):
    world = new().begin()
    adopt = world.plan.manifest["spec"]["cassandra"]["adopt"]
    uids = scenes.pod_uids(world.follow().settle())
    scenes.edit(world, adopt=adopt)
    refused(world, "ImmutableField", "adopt cannot be added")
    assert scenes.pod_uids(world) == uids


def test_a_lost_record_is_rebuilt_and_the_adoption_goes_on(new):
    world = with_moved(new(), 2)
    hosts = set(world.cassandra.members)
    world.store.remove(kinds.CONFIG_MAP, names.record_name("shop"))
    refused(world, "RingRecordMissing")
    scenes.edit_top(world, unlockNextOperation=True)
    assert_adopted(world.follow(), hosts)


@pytest.mark.parametrize("hours", [1, 4])
def test_a_member_that_was_away_past_the_hint_window_is_repaired_at_the_end(new, hours):
    world = with_moved(new(), 1).follow(until="Give volume")
    world.pass_time(2)
    world.store.seconds += hours * HOUR
    world.follow().settle()
    works = [getattr(each, "work", None) for each in world.jobs.done]
    repairs = [each for each in works if each and each.action is WorkType.REPAIR]
    assert any(not each.keyspaces or "orders" in each.keyspaces for each in repairs) == (hours > 3)


def test_each_container_gets_the_folder_that_holds_the_data(new):
    world = new(Bitnami()).begin().follow().settle()
    scenes.edit_top(world, medusa={"enabled": True})
    world.pass_time(40)
    containers = world.store.get(kinds.POD, "shop-datacenter1-rack1-2")["spec"]["containers"]
    mounts = [m for each in containers for m in each["volumeMounts"] if m["name"] == "data"]
    assert [each["subPath"] for each in mounts] == ["data", "data"]


def _crashed(world):
    scenes.keep_down(with_moved(world, 2), FIRST)
    return lambda: world.kubelet.delay_restart(FIRST, 0)


def _never_started(world):
    world.begin(patch={"spec": {"cassandra": {"image": "cassandra:5.0.99"}}}).follow(until="Start")
    return lambda: scenes.edit(world, image=None)


@pytest.mark.parametrize("mishap", [_crashed, _never_started])
def test_a_moved_member_that_is_down_past_gc_grace_starts_only_after_an_unlock(new, mishap):
    world = new()
    mend = mishap(world)
    world.pass_time(10)
    world.store.seconds += GC_GRACE_SECONDS + HOUR
    world.pass_time(3)
    mend()
    world.pass_time(20)
    assert FIRST not in world.cassandra.processes
    refused(world, "MemberExpired", FIRST, "--take-back --lost")
    scenes.edit_top(world, unlockNextOperation=True)
    world.pass_time(20)
    assert FIRST in world.cassandra.processes and world.record.adopting.missed_writes


def test_a_ready_member_does_not_expire_while_no_management_port_answers(new):
    world = with_moved(new(), 2)
    world.silent = set(world.store.all(kinds.POD))
    world.pass_time(3)
    world.store.seconds += GC_GRACE_SECONDS + HOUR
    world.pass_time(3)
    assert world.record.adopting.expired == ()
