"""Joining a ring that others manage. The world fails any step that touches what is theirs."""

from dataclasses import replace
from random import Random

import pytest

from services.cassandra.manifests.exposing import may_serve
from services.cassandra.model import commands
from services.cassandra.model.intent import intent_of
from services.cassandra.model.ring import Keyspace, WorkType
from services.cassandra.model.survey import NoSurvey
from services.cassandra.planning import planner
from services.cassandra.planning.forecast import forecast
from services.cassandra.planning.shared_ring import rules
from shared.api import kinds, names, node
from shared.api.k8ssandra import K8ssandraSpec
from shared.api.merging import overlay
from shared.api.objects import annotations_of
from shared.api.record import AbsenceStage, read_record
from shared.api.report import State
from tests.unit.ring.world import scenes, specs
from tests.unit.ring.world.foreign import SEED
from tests.unit.ring.world.kubelet import settings_of
from tests.unit.ring.world.scenes import A, B
from tests.unit.ring.world.world import World

JOIN = {"join": {"seeds": [SEED]}, "auth": {"superuserSecretRef": {"name": "dba"}}}
HOUR = 3600


def datacenter(name="dc1", size=3, **keyspaces):
    wanted = keyspaces or {"orders": min(3, size)}
    return specs.datacenter(name, size) | {"rebuild": {"keyspaces": wanted}}


class Guest(World):
    """A cluster that is to join datacenter `old`, which holds `orders` and `logs`."""

    def __init__(self, *datacenters, theirs=None, **fields):
        super().__init__(specs.cluster(*(datacenters or [datacenter()]), **JOIN | fields))
        sizes = theirs or {"old": 3}
        self.foreign.run(**sizes)
        self.cassandra.set_replication("orders", sizes)
        self.cassandra.set_replication("logs", {"old": 1})

    def snapshot(self):
        others = {"keyspaces": kinds.KEYSPACE, "restores": kinds.RING_RESTORE}
        return replace(super().snapshot(), **{k: self.store.all(v) for k, v in others.items()})

    def replicas(self, keyspace):
        return self.cassandra.keyspaces[keyspace].replicas

    def work(self, action):
        asked = (each for each in self.jobs.done if isinstance(each, commands.RunWork))
        return [(each.pod, each.work) for each in asked if each.work.action is action]

    def warnings(self):
        return {each.reason: each.message for each in self.report.warnings}

    def refuses(self, reason, *words):
        scenes.run(self, 30)
        assert (self.report.state, self.report.reason) == (State.STALLED, reason), self.story()
        assert [each for each in words if each not in self.report.message] == [], (
            self.report.message
        )

    def refuses_to_start(self, reason, *words):
        self.refuses(reason, *words)
        pods = self.store.all(kinds.POD).values()
        assert not any(node.PERMIT in annotations_of(each) for each in pods)
        assert self.jobs.states == {}


def test_a_ring_is_joined_and_taken_over_without_a_restart():
    world = Guest().settle()
    assert world.replicas("orders") == world.replicas("system_auth") == {"old": 3, "dc1": 3}
    assert world.replicas("logs") == {"old": 1}
    assert [work.source_datacenter for _, work in world.work(WorkType.REBUILD)] == ["old"] * 3
    assert "Form" not in [each.type for each in world.record.history]
    assert [(m.datacenter, m.state) for m in world.report.foreign_members] == [("old", "Up")] * 3
    assert "logs" in world.warnings()["KeyspacesElsewhere"]
    assert not world.cassandra.has_operator
    before = scenes.pod_uids(world)

    world.cassandra.set_replication("orders", {"dc1": 3})
    world.foreign.retire()
    assert "JoinCanBeRemoved" in world.settle().warnings()
    assert world.replicas("system_auth") == {"dc1": 3}
    scenes.edit(world, join=None)
    preview = forecast(world.snapshot(), world.record)
    assert "No member restarts" in preview.steps[0] and not preview.restarts
    assert world.settle().cassandra.has_operator and world.report.foreign_members is None
    assert "DefaultSuperuserEnabled" in world.warnings()
    assert scenes.restarted(world, before) == []


@pytest.mark.parametrize("seed", range(2))
def test_crashes_change_nothing_of_the_outcome(seed):
    random, theirs = Random(seed), {"old": 2, "older": 1}
    world = Guest(datacenter(size=2), datacenter("dc2", 1), theirs=theirs)
    for _ in range(150):
        world.reconcile(crash_after=random.choice((None, None, 0, 1, 2)))
        world.tick()
    world.settle()
    assert (
        world.replicas("orders") == world.replicas("system_auth") == theirs | {"dc1": 2, "dc2": 1}
    )


@pytest.mark.parametrize(
    ("told", "reason", "words"),
    [
        ({"cluster_name": "Prod"}, "JoinRefused", "ring 'Prod', and clusterName is 'shop'"),
        ({"partitioner": "RandomPartitioner"}, "JoinRefused", "uses RandomPartitioner"),
        ({"snitch": "SimpleSnitch"}, "JoinRefused", "uses SimpleSnitch"),
        ({"asks_password": False}, "JoinRefused", "asks for no password"),
        ({"is_superuser": False}, "SuperuserRefused", "Secret dba is no superuser"),
        ({"internode_encryption": "dc"}, "JoinRefused", "Set tls.internode: true"),
        ({"storage_mode": "NONE"}, "JoinRefused", "Set that key to NONE"),
    ],
)
def test_a_ring_that_does_not_fit_is_refused_until_it_does(told, reason, words):
    world = Guest(datacenter(size=1))
    world.foreign.told = told
    world.refuses_to_start(reason, words)
    world.foreign.told = {}
    world.settle()


@pytest.mark.parametrize(
    ("answer", "reason", "words"),
    [
        (NoSurvey("timed out"), "SeedUnreachable", "192.0.2.2 cannot be asked: timed out"),
        (NoSurvey("", login_refused=True), "SuperuserRefused", "refuses the login in Secret dba"),
        (NoSurvey("", release="3.11.17"), "JoinRefused", "runs Cassandra 3.11.17"),
    ],
)
def test_every_seed_must_answer(answer, reason, words):
    world = Guest(join={"seeds": [SEED, "192.0.2.2"]})
    world.foreign.silent["192.0.2.2"] = answer
    world.refuses_to_start(reason, words)


@pytest.mark.parametrize(
    ("peer", "member", "words"),
    [
        ({"gossip_port": 7001}, {}, "gossips on port 7001"),
        ({}, {"release": "4.0.17"}, "Set version to a release of 4.0"),
        ({}, {"address": "2001:db8::3"}, "gossips over IPv6"),
        ({}, {"address": "127.0.0.1"}, "a loopback address"),
        ({}, {"datacenter": "dc1"}, "has a datacenter dc1 already"),
        ({}, {"datacenter": "far"}, "{'class': 'NetworkTopologyStrategy', 'far': 1, 'old': 3};"),
    ],
)
def test_one_node_that_does_not_fit_is_enough(peer, member, words):
    world = Guest()
    peers = world.foreign.peers()
    odd = replace(peers["foreign-3"], member=peers["foreign-3"].member.copy_with(**member), **peer)
    world.foreign.told = {"peers": peers | {"foreign-3": odd}}
    world.refuses_to_start("JoinRefused", words)


def test_seeds_of_two_rings_with_one_name_are_refused():
    world = Guest(join={"seeds": [SEED, "192.0.2.2"]})
    world.foreign.told = {"peers": {"foreign-1": world.foreign.peers()["foreign-1"]}}
    world.refuses_to_start("JoinRefused", "different rings")


@pytest.mark.parametrize(("name", "spelt"), [("system_auth", "system_auth"), ("Logs", '"Logs"')])
def test_simple_strategy_is_refused_with_the_statement_to_run(name, spelt):
    world = Guest()
    world.cassandra.keyspaces[name] = Keyspace("SimpleStrategy", {"replication_factor": 1})
    statement = f"{spelt} WITH replication = {{'class': 'NetworkTopologyStrategy', 'old': 1}};"
    world.refuses_to_start("SimpleStrategy", statement, "nodetool repair")


def test_the_ring_is_judged_again_before_the_first_member_starts():
    world = Guest()
    world.run_until(lambda _: world.record.joined)
    world.foreign.told = {"snitch": "SimpleSnitch"}
    world.refuses_to_start("JoinRefused", "SimpleSnitch")


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"auth": {}}, "cassandra.auth.superuserSecretRef"),
        ({"tls": {"internode": True}}, "cassandra.tls.caSecretRef"),
        ({"restoreFrom": {"backup": "monday"}}, "cassandra.restoreFrom"),
        ({"join": {"seeds": ["db.example.com:9042"]}}, "give no port"),
        ({"join": {"seeds": [SEED], "allowFrom": ["10.0.0.1/8"]}}, "has host bits set"),
        ({"datacenters": [datacenter(ordres=3)]}, "no user keyspace 'ordres'"),
    ],
)
def test_a_spec_that_cannot_join_is_refused(fields, words):
    world = Guest()
    world.apply({"cassandra": world.spec()["cassandra"] | fields})
    world.refuses_to_start("InvalidSpec", words)


@pytest.mark.parametrize("component", ["reaper", "stargate"])
def test_components_that_need_the_whole_ring_are_refused(component):
    world = Guest()
    scenes.edit_top(world, **{component: {"enabled": True}})
    world.refuses_to_start("InvalidSpec", f"{component}.enabled", "once join has been removed")


@pytest.mark.parametrize(
    ("fields", "reason", "words"),
    [
        ({"join": None}, "ForeignMembers", "datacenter old has members (192.0.2.1"),
        ({"version": "5.0.6"}, "ForeignMembers", "run 4.1.9"),
        ({"tls": {"internode": True, "caSecretRef": {"name": "ca"}}}, "ForeignMembers", "cut off"),
        ({"datacenters": [datacenter(), datacenter("old")]}, "JoinRefused", "old already"),
    ],
)
def test_an_edit_that_needs_the_others_gone_changes_nothing(fields, reason, words):
    world = Guest().settle()
    before, record = scenes.pod_uids(world), world.record
    scenes.edit(world, **fields)
    world.refuses(reason, words)
    assert (scenes.pod_uids(world), world.record) == (before, record)


def test_an_upgrade_can_follow_that_of_the_others():
    world = Guest(datacenter(size=1)).settle()
    world.foreign.release = "5.0.6"
    scenes.edit(world, version="5.0.6")
    assert world.settle().record.version == "5.0.6"


def test_join_cannot_be_added_to_a_ring_that_was_formed():
    world = scenes.ready()
    scenes.edit(world, **JOIN)
    scenes.until_reason(world, "ImmutableField")
    assert "two rings cannot merge" in world.report.message


def test_a_restore_fails_with_the_cause():
    world = Guest(datacenter(size=1)).settle()
    request = {"metadata": {"name": "back"}, "spec": {"cluster": "shop", "backup": "monday"}}
    world.store.create(kinds.RING_RESTORE, request)
    scenes.run(world, 10)
    status = world.store.get(kinds.RING_RESTORE, "back")["status"]
    assert status["phase"] == "Failed" and "spec.cassandra.join" in status["message"]


def test_no_rebuild_begins_before_every_foreign_member_has_the_new_replication():
    world = Guest()
    world.foreign.schemas["foreign-2"] = "earlier"
    world.run_until(lambda _: "dc1" in world.replicas("orders"))
    scenes.run(world)
    assert "192.0.2.2 in old to learn" in world.report.message
    assert world.work(WorkType.REBUILD) == []
    world.foreign.schemas.clear()
    world.settle()


def test_a_seed_that_falls_silent_halfway_is_named():
    world = Guest()
    world.run_until(lambda _: world.record.local_members)
    world.foreign.silent[SEED] = NoSurvey("timed out")
    world.refuses("SeedUnreachable", SEED)
    world.foreign.silent.clear()
    world.settle()


def test_a_keyspace_that_is_asked_for_later_is_rebuilt_before_the_cluster_is_ready():
    world = Guest().settle()
    world.jobs.done.clear()
    scenes.edit(world, datacenters=[datacenter(orders=3, logs=2)])
    world.run_until(lambda plan: plan.report and plan.report.state is State.READY)
    assert world.replicas("logs") == {"old": 1, "dc1": 2}
    rebuilt = [(work.keyspaces, work.source_datacenter) for _, work in world.work(WorkType.REBUILD)]
    assert rebuilt == [(("logs",), "old")] * 3
    assert "KeyspacesElsewhere" not in world.warnings()


def test_a_keyspace_resource_governs_only_our_entries():
    world = Guest().settle()
    spec = {"cluster": "shop", "replication": {"dc1": 2}}
    world.store.create(kinds.KEYSPACE, {"metadata": {"name": "orders"}, "spec": spec})
    assert world.settle().replicas("orders") == {"old": 3, "dc1": 2}


def test_growing_and_shrinking_keep_the_foreign_entries():
    world = Guest(datacenter(size=2)).settle()
    for size in (4, 2):
        scenes.edit(world, datacenters=[datacenter(size=size, orders=2)])
        assert world.settle().replicas("system_auth") == {"old": 3, "dc1": min(3, size)}


def test_a_repair_covers_the_ranges_that_foreign_members_are_first_for():
    world = Guest().settle()
    assert scenes.ended(world, world.add_task("repair"))["phase"] == "Succeeded"
    assert [work.primary_ranges for _, work in world.work(WorkType.REPAIR)] == [False] * 3


def test_a_rebuild_task_may_stream_from_a_foreign_datacenter():
    world = Guest().settle()
    task = world.add_task("rebuild", sourceDatacenter="old")
    assert scenes.ended(world, task)["phase"] == "Succeeded"


def test_a_foreign_member_that_is_down_degrades_the_cluster_and_holds_up_its_growth():
    world = Guest().settle()
    world.foreign.stop("foreign-3")
    world.settle()
    assert [each.reason for each in world.report.degraded] == ["ForeignMembersDown"]
    assert world.report.foreign_members[0].state == "Down"
    scenes.edit(world, datacenters=[datacenter(size=4)])
    scenes.run(world)
    assert "192.0.2.3 in old" in world.report.message and len(world.record.local_members) == 3
    world.foreign.start("foreign-3")
    world.settle()


@pytest.mark.parametrize(("down", "waits"), [(1, False), (2, True), (3, False)])
def test_a_restart_waits_only_if_it_would_cost_the_quorum_of_the_whole_ring(down, waits):
    world = Guest().settle()
    before = scenes.pod_uids(world)
    world.foreign.stop(*list(world.foreign.members)[:down])
    task = world.add_task("restart", pod=B)
    scenes.run(world)
    assert scenes.restarted(world, before) == ([] if waits else [B])
    if waits:
        message = scenes.task_status(world, task)["message"]
        assert "192.0.2.1 in old" in message and "lose their QUORUM" in message


def test_a_dead_host_that_nothing_accounts_for_counts_against_a_restart():
    world = scenes.ready()
    before = scenes.pod_uids(world)
    world.foreign.stop(world.foreign.add("dc1"))
    task = world.add_task("restart", pod=B)
    scenes.run(world)
    assert scenes.restarted(world, before) == []
    assert "foreign-1" in scenes.task_status(world, task)["message"]


def test_a_dead_member_is_replaced_while_the_others_are_unreachable():
    world = Guest().settle()
    before = world.record.local_members[A].host_id
    world.foreign.stop(*world.foreign.members)
    world.kubelet.lose_host(A)
    world.add_task("replace", pod=A)
    world.run_until(lambda _: world.record.local_members[A].host_id != before)
    (permit,) = [each.permit for each in world.cassandra.processes.values() if each.pod == A]
    assert set(permit.dead) == {each.address for each in world.foreign.members.values()}


def test_a_new_host_is_foreign_only_outside_our_datacenters():
    world = Guest().settle()
    assert world.foreign.add("old") in world.settle().record.foreign_members
    world.refuses("UnknownMember", world.foreign.add("dc1"))


def test_foreign_members_are_seeds_until_they_leave():
    def seeds():
        return world.store.get(kinds.CONFIG_MAP, names.seeds_name("shop"))["data"]["seeds"]

    world = Guest(datacenter(size=1), theirs={"old": 1}).settle()
    assert seeds() == f"{A}.shop-gossip,{SEED}"
    world.foreign.retire()
    world.settle()
    assert seeds() == f"{A}.shop-gossip"


def test_a_stopped_datacenter_has_missed_the_writes_of_the_others():
    world = Guest().settle()
    scenes.edit(world, datacenters=[datacenter() | {"stopped": True}])
    scenes.until_reason(world, "Stopped")
    scenes.run(world, 5)
    world.store.seconds += 4 * HOUR
    scenes.run(world, 5)
    assert [each.stage for each in world.record.absences.values()] == [AbsenceStage.UNHINTED] * 3
    scenes.edit(world, datacenters=[datacenter()])
    assert len(world.settle().work(WorkType.REPAIR)) == 3


def test_a_lost_record_is_rebuilt_as_that_of_a_shared_ring():
    world = Guest().settle()
    world.store.remove(kinds.CONFIG_MAP, names.record_name("shop"))
    scenes.edit_top(world, unlockNextOperation=True)
    record = world.settle().record
    assert (len(record.local_members), len(record.foreign_members)) == (3, 3)


def test_a_restore_of_etcd_from_before_the_join_finds_its_members():
    world = Guest()
    world.foreign.told = {"snitch": "SimpleSnitch"}
    scenes.run(world)
    early = world.store.get(kinds.CONFIG_MAP, names.record_name("shop"))["data"]
    world.foreign.told = {}
    world.settle().store.patch(kinds.CONFIG_MAP, names.record_name("shop"), {"data": early})
    record = world.settle().record
    assert (len(record.local_members), len(record.foreign_members)) == (3, 3)


def test_a_login_that_the_ring_does_not_have_is_reported_and_not_set():
    world = Guest(datacenter(size=1)).settle()
    world.cassandra.has_superuser = False
    world.refuses("SuperuserRefused", "changes no login")


def test_plan_says_that_it_joins_and_does_not_form():
    steps = " ".join(forecast(Guest().snapshot(), None).steps)
    assert f"Ask {SEED}" in steps and "orders" in steps and "Form" not in steps


def test_plan_counts_one_member_in_the_singular():
    steps = " ".join(forecast(Guest(datacenter(size=1)).snapshot(), None).steps)
    assert "with 1 pod," in steps and "Join 1 member of" in steps


def test_gossip_is_not_encrypted_with_an_authority_that_the_others_lack():
    world = Guest(datacenter(size=1)).settle()
    assert settings_of(world.store.get(kinds.POD, A)).gossip_stage == "Off"
    assert "GossipUnprotected" not in world.warnings()
    assert planner.plan(world.snapshot()).steps == ()


def test_empty_replicas_of_the_roles_never_make_up_a_quorum():
    world = Guest(theirs={"old": 1})
    world.run_until(lambda _: "dc1" in world.replicas("system_auth"))
    assert world.replicas("system_auth") == {"old": 1, "dc1": 1}
    assert world.settle().replicas("system_auth") == {"old": 1, "dc1": 3}


def test_no_member_reads_one_replica_of_the_roles_when_an_empty_one_is_added():
    world = Guest(datacenter(size=2), theirs={"old": 1})
    world.run_until(lambda _: world.replicas("system_auth").get("dc1") == 2)
    assert ("system_auth", "dc1") in world.cassandra.empty_replicas
    assert not any(intent_of(pod).auth_reads_one for pod in world.store.all(kinds.POD).values())
    assert world.settle().record.datacenters["dc1"].auth_reads_one


def test_a_source_without_a_system_keyspace_is_refused():
    world = Guest(datacenter(logs=1), theirs={"old": 1, "older": 1})
    world.cassandra.set_replication("system_traces", {"older": 1})
    scenes.edit(world, datacenters=[datacenter() | {"rebuild": {"sourceDatacenter": "old"}}])
    world.refuses_to_start("JoinRefused", "no replica of system_traces", "'old': 1, 'older': 1}")


def test_a_ring_whose_foreign_members_are_unread_is_not_taken_over(monkeypatch):
    world = Guest(datacenter(size=1)).settle()
    monkeypatch.setattr(world.foreign, "peers", dict)
    world.store.remove(kinds.CONFIG_MAP, names.record_name("shop"))
    scenes.edit_top(world, unlockNextOperation=True)
    scenes.run(world)
    assert world.record.local_members and "JoinCanBeRemoved" not in world.warnings()
    scenes.edit(world, join=None)
    scenes.run(world)
    assert world.record.shares_ring


def test_rebuild_keyspaces_hides_nothing_that_it_does_not_bring():
    world = Guest(datacenter(size=2, orders=1)).settle()
    world.store.create(kinds.KEYSPACE, {"metadata": {"name": "logs"}, "spec": {"cluster": "shop"}})
    scenes.edit(world, datacenters=[datacenter(size=2, orders=2, logs=1)])
    warnings = world.settle().warnings()
    assert "logs" in warnings["KeyspacesElsewhere"]
    assert "orders has 1 in dc1, not 2" in warnings["ReplicasDiffer"]


def test_a_first_member_that_is_no_longer_wanted_gives_up_its_turn():
    world = Guest(datacenter(size=1))
    scenes.until_operation(world, "Join")
    scenes.edit(world, datacenters=[datacenter("dc2", 1)])
    assert list(world.settle().record.local_members) == ["shop-dc2-a-0"]


def test_a_lone_member_that_is_lost_is_told_the_way_back():
    world = Guest(datacenter(size=1)).settle()
    assert "join again" in scenes.ended(world, world.add_task("replace", pod=A))["message"]


def test_no_role_is_written_while_system_auth_names_a_datacenter_that_has_left():
    world = Guest(datacenter(size=1), theirs={"old": 1}).settle()
    world.foreign.retire()
    scenes.edit(world, join=None)
    world.run_until(lambda plan: scenes.commands(plan.steps, commands.CreateOperatorRole))
    assert world.replicas("system_auth") == {"dc1": 1}
    assert world.settle().cassandra.has_operator


def test_cql_is_not_published_while_the_rings_default_password_works():
    world = Guest(datacenter(size=1)).settle()
    assert not may_serve(world.record, "dc1")
    assert "expose publishes no CQL" in world.warnings()["DefaultSuperuserEnabled"]
    # The world would blame Ringkeeper for a default role that is disabled, so only plan.
    snapshot = world.snapshot()
    cql = replace(snapshot.cql, roles=replace(snapshot.cql.roles, default_logs_in=False))
    (write,) = planner.plan(replace(snapshot, cql=cql)).steps
    assert may_serve(read_record(overlay(write.current, write.changes)), "dc1")


def test_a_point_in_time_is_refused_while_the_ring_is_shared():
    spec = specs.cluster(datacenter(), **JOIN)
    spec["medusa"] = {"enabled": True, "pointInTime": {"enabled": True}}
    (fault,) = rules.faults(K8ssandraSpec.model_validate(spec))
    assert fault.path == ("medusa", "pointInTime", "enabled")
