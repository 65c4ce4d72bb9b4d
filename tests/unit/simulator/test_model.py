"""Each way in which the model is as strict as Cassandra, in virtual time."""

import itertools

import pytest

from services.lab.simulator.model import (
    lifecycle,
    operations,
    repairs,
    roles,
    schema,
    startup,
    storage,
)
from services.lab.simulator.model.errors import CqlError, JavaError
from services.lab.simulator.model.faults import Effect
from services.lab.simulator.model.gate import NO_SEEDS_AFTER, SOME_SEEDS_AFTER, Gate
from services.lab.simulator.model.state import Disk, Guest, Launch, Mode
from services.lab.simulator.model.world import World
from shared.api.node import NodeSettings, Permit, StartMode
from shared.api.objects import Key

FORM, JOIN, REPLACE = StartMode.FORM, StartMode.JOIN, StartMode.REPLACE
SETTINGS = {"cluster_name": "Test", "datacenter": "dc1", "rack": "r1", "version": "5.0.6"}
SETTINGS |= {"auth": True, "heap_mib": 512, "num_tokens": 16}


class Bench:
    def __init__(self):
        self.world = World(seed=1)
        self.space = self.world.namespaces["test"]
        self.nodes = {}
        self._numbers = itertools.count(1)

    def start(self, name, mode=None, seeds="a", release="5.0.6", permit=None, **settings):
        number = next(self._numbers)
        address = f"127.9.0.{number}"

        def resolve():
            return frozenset(
                address if seed == name else self.nodes[seed].address for seed in seeds
            )

        leave = mode and Permit(id=str(number), pod_uid=name, mode=mode, seeds=(), **permit or {})
        config = NodeSettings(**SETTINGS | settings)
        launch = Launch(
            Key("test", name), name, address, config, release, resolve(), resolve, leave
        )
        self.nodes[name] = startup.start(self.world, launch, self.world.disk(name))
        self.settle()
        return self.nodes[name]

    def form(self, names, **options):
        for name in names:
            self.start(name, FORM, **options)
        return [self.nodes[name] for name in names]

    def settle(self, seconds=1):
        self.world.timeline.advance_to(self.world.timeline.now + seconds)

    def stop(self, name, how=lifecycle.TERMINATED):
        lifecycle.stop(self.world, self.nodes[name], how)

    def finish(self, job):
        self.settle()
        if job.error:
            raise job.error
        assert job.done

    def replicate(self, keyspace, **factors):
        options = {"class": "NetworkTopologyStrategy", **{k: str(n) for k, n in factors.items()}}
        change = (
            schema.alter_keyspace if keyspace in self.ring.keyspaces else schema.create_keyspace
        )
        change(self.world, self.nodes["a"], keyspace, options)

    def repair(self, name, keyspace, primary_only=False):
        node = self.nodes[name]
        self.finish(
            node.repairs[
                repairs.repair(self.world, node, keyspace, repairs.Scope(primary_only)) - 1
            ]
        )

    def decommission(self, name, force=False):
        self.finish(operations.decommission(self.world, self.nodes[name], force))

    def fault(self, name, effect, action, times=None):
        self.world.faults.add(Key("test", name), effect, action, times)

    def empty(self, keyspace):
        members = storage.empty_replicas(self.ring, self.ring.keyspaces[keyspace])
        return {member.pod.name for member in members}

    @property
    def ring(self):
        (ring,) = self.space.rings
        return ring

    @property
    def violations(self):
        return {each["kind"] for each in self.space.violations}


@pytest.fixture
def bench():
    return Bench()


def test_initial_members_that_seed_only_themselves_form_separate_rings(bench):
    bench.start("a", FORM, seeds="a")
    bench.start("b", FORM, seeds="b")
    assert len(bench.space.rings) == 2
    bench.start("c", FORM, seeds="ab")
    assert len(bench.ring.members) == 3


def test_another_cluster_name_finds_no_peers(bench):
    bench.form("a")
    stranger = bench.start("b", JOIN, cluster_name="Other")
    bench.settle(startup.NEWCOMER_PATIENCE)
    assert "Unable to gossip with any peers" in stranger.exit.message


def test_members_on_new_addresses_stay_apart_until_one_calls_the_other(bench):
    bench.form("ab")
    for name in "ab":
        bench.stop(name)
    a, b = bench.start("a", seeds="a"), bench.start("b", seeds="b")
    assert a.serving_cql and b.serving_cql and b not in a.island
    assert a.disk.peers[b.disk.host_id].address != b.address
    bench.stop("b")
    b = bench.start("b", seeds="a")
    assert b in a.island and a.disk.peers[b.disk.host_id].address == b.address


def test_a_join_streams_what_the_node_comes_to_own(bench):
    bench.form("abc")
    bench.replicate("shop", dc1=2)
    assert bench.start("d", JOIN).serving_cql
    assert (bench.empty("shop"), bench.violations) == (set(), set())


@pytest.mark.parametrize(("mode", "seeds"), [(JOIN, "ad"), (FORM, "a")])
def test_taking_tokens_without_streaming_leaves_an_empty_replica(bench, mode, seeds):
    bench.form("abc")
    bench.replicate("shop", dc1=2)
    bench.start("d", mode, seeds)
    assert "d" in bench.empty("shop")
    assert bench.violations == {"streaming-skipped"}


def test_only_one_node_joins_at_a_time(bench):
    bench.form("ab")
    bench.fault("c", Effect.HOLD, "join")
    assert bench.start("c", JOIN).mode is Mode.JOINING
    assert "Other bootstrapping/leaving" in bench.start("d", JOIN).exit.message
    assert bench.violations == {"concurrent-topology-changes"}
    bench.world.faults.clear("test")
    bench.settle()
    assert bench.nodes["c"].serving_cql


def test_a_join_needs_the_replicas_that_it_takes_over_from(bench):
    bench.form("abc")
    bench.stop("c")
    assert "required to move the data consistently is down" in bench.start("d", JOIN).exit.message


@pytest.mark.parametrize(("rack", "accepted"), [("r1", True), ("r2", False)])
def test_tokens_are_allocated_for_one_rack_or_enough_racks(bench, rack, accepted):
    bench.form("ab")
    assert bench.start("c", JOIN, permit={"allocate_for": 3}, rack=rack).serving_cql is accepted


@pytest.mark.parametrize(("release", "mode"), [("4.1.10", "JOINING"), ("5.0.6", "JOINING_FAILED")])
def test_a_failed_stream_leaves_the_node_running_outside_the_ring(bench, release, mode):
    bench.form("ab", release=release)
    bench.fault("c", Effect.FAIL, "join", 1)
    node = bench.start("c", JOIN, release=release)
    assert (node.mode, node.setup_completed, node.serving_cql) == (mode, True, False)
    assert len(bench.ring.members) == 2


def test_only_a_known_dead_address_can_be_replaced(bench):
    *_, dead = bench.form("abc")
    bench.replicate("shop", dc1=3)
    live, unknown = {"replace_address": dead.address}, {"replace_address": "127.9.9.9"}
    assert "Cannot replace a live node" in bench.start("d", REPLACE, permit=live).exit.message
    assert "doesn't exist in gossip" in bench.start("d", REPLACE, permit=unknown).exit.message
    bench.stop("c")
    assert bench.start("d", REPLACE, permit=live).tokens == dead.tokens
    assert (len(bench.ring.members), bench.empty("shop")) == (3, set())
    assert bench.start("c").exit
    assert "replaced-member-returned" in bench.violations


@pytest.mark.parametrize(("members", "unavailable"), [("a", {"QUORUM", "ALL"}), ("ab", {"ALL"})])
def test_a_factor_above_the_members_costs_availability_until_a_join_fills_it(
    bench, members, unavailable
):
    def refused():
        found = set()
        for level in ("LOCAL_ONE", "QUORUM", "ALL"):
            try:
                storage.Coordinator(bench.nodes["a"], bench.ring.keyspaces["shop"], level).scan("")
            except CqlError:
                found.add(level)
        return found

    bench.form(members)
    bench.replicate("shop", dc1=len(members))
    bench.replicate("shop", dc1=len(members) + 1)
    assert (refused(), bench.empty("shop")) == (unavailable, set())
    bench.start("c", JOIN)
    assert (refused(), bench.empty("shop")) == (set(), set())


def test_replacing_the_only_replica_loses_its_rows(bench):
    *_, dead = bench.form("abc")
    bench.replicate("system_auth", dc1=3)
    bench.repair("a", "system_auth")
    bench.replicate("shop", dc1=1)
    lifecycle.destroy_disk(bench.world, "c")
    bench.start("c", REPLACE, permit={"replace_address": dead.address})
    (violation,) = bench.space.violations
    assert violation["kind"] == "data-lost" and "shop" in violation["detail"]


@pytest.mark.parametrize(
    ("release", "mode"), [("4.1.10", "NORMAL"), ("5.0.6", "DECOMMISSION_FAILED")]
)
def test_decommission_keeps_replication_unless_forced(bench, release, mode):
    *_, leaver = bench.form("abc", release=release)
    bench.replicate("shop", dc1=1)
    with pytest.raises(JavaError, match=r"system_distributed \(RF = 3, N = 3\)"):
        bench.decommission("c")
    assert leaver.mode == mode
    bench.decommission("c", force=True)
    assert (leaver.mode, leaver.serving_cql, leaver.exit) == (Mode.DECOMMISSIONED, False, None)
    assert (bench.empty("shop"), bench.violations) == (set(), set())


@pytest.mark.parametrize("release", ["4.1.10", "5.0.6"])
def test_a_decommission_that_failed_can_be_resumed(bench, release):
    bench.form("abcd", release=release)
    bench.stop("b")
    with pytest.raises(JavaError, match="Stream failed"):
        bench.decommission("d")
    bench.start("b", release=release)
    if release == "5.0.6":
        with pytest.raises(JavaError, match="RF = 3, N = 3"):
            bench.decommission("d")
    bench.decommission("d", force=release == "5.0.6")
    assert len(bench.ring.members) == 3


def test_a_second_decommission_is_refused_before_5_0(bench):
    *_, leaver = bench.form("abcd", release="4.0.17")
    operations.decommission(bench.world, leaver, False)
    with pytest.raises(JavaError, match="still decommissioning"):
        operations.decommission(bench.world, leaver, False)


def test_release_lines_mix_badly_and_never_go_back(bench):
    a, *_ = bench.form("abc", release="4.1.10")
    bench.stop("c")
    assert bench.start("c").schema_version != a.schema_version
    bench.replicate("shop", dc1=3)
    bench.repair("a", "shop")
    assert bench.violations == {"schema-change-in-mixed-ring", "streaming-in-mixed-ring"}
    bench.stop("c")
    assert "unreadable sstables" in bench.start("c", release="4.1.10").exit.message


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"cassandra_yaml": {"outer": {"inner": "invalid"}}}, "property=inner"),
        ({"cassandra_yaml": {"concurrent_writes": -1}}, "property=concurrent_writes"),
        ({"jvm_options": ("-XX:+BogusFlag",)}, "Unrecognized VM option 'BogusFlag'"),
        ({"cluster_name": "Other"}, "Saved cluster name Test"),
        ({"rack": "r2"}, "differs from previous rack"),
        ({"num_tokens": 4}, "from 16 to 4"),
    ],
)
def test_a_bad_change_stops_the_start_and_reverting_heals_it(bench, change, words):
    bench.form("a")
    bench.stop("a")
    assert words in bench.start("a", **change).exit.message
    assert bench.start("a").serving_cql


def test_raised_replication_is_empty_until_every_range_is_repaired(bench):
    bench.form("abc")
    bench.replicate("shop", dc1=1)
    bench.replicate("shop", dc1=3)
    bench.repair("a", "shop", primary_only=True)
    assert bench.empty("shop")
    bench.stop("c")
    with pytest.raises(JavaError, match="Endpoint not alive"):
        bench.repair("a", "shop")
    bench.start("c")
    bench.repair("a", "shop")
    assert not bench.empty("shop")


def test_a_new_datacenter_refuses_logins_until_it_is_replicated_to_and_rebuilt(bench):
    (a,) = bench.form("a")
    bench.replicate("system_auth", dc1=1)
    roles.create(bench.world, a, "admin", {"password": "p", "login": True}, False)
    remote = bench.start("b", JOIN, datacenter="dc2")
    with pytest.raises(CqlError, match="Cannot achieve consistency level LOCAL_QUORUM"):
        roles.authenticate(remote, "admin", "p")
    bench.replicate("system_auth", dc1=1, dc2=1)
    with pytest.raises(CqlError, match="incorrect"):
        roles.authenticate(remote, "admin", "p")
    with pytest.raises(JavaError, match="sufficient sources"):
        bench.finish(operations.rebuild(bench.world, remote, "dc2", ["system_auth"]))
    bench.finish(operations.rebuild(bench.world, remote, "dc1", ["system_auth"]))
    roles.authenticate(remote, "admin", "p")


def test_replication_names_only_real_datacenters_and_system_auth_all_of_them(bench):
    bench.form("a", release="4.1.10")
    bench.start("b", JOIN, release="4.1.10", datacenter="dc2")
    with pytest.raises(CqlError, match=r"Unrecognized strategy option \{dc3\}"):
        bench.replicate("shop", dc3=1)
    with pytest.raises(CqlError, match=r"have active nodes.*\[dc2\]"):
        bench.replicate("system_auth", dc1=1)
    bench.decommission("b", force=True)
    bench.replicate("system_auth", dc1=1)
    assert bench.ring.keyspaces["system_auth"].replicas == {"dc1": 1}


def test_replication_changes_only_while_gossip_says_normal_of_everyone(bench):
    bench.form("ab")
    bench.stop("b")
    with pytest.raises(CqlError, match="not in normal state"):
        bench.replicate("system_traces", dc1=1)
    bench.start("b")
    bench.stop("b", lifecycle.KILLED)
    bench.replicate("system_traces", dc1=1)
    bench.ring.guests["127.9.9.9"] = Guest("127.9.9.9", alive=True)
    with pytest.raises(CqlError, match="not in normal state"):
        bench.replicate("system_traces", dc1=2)


def test_cleanup_before_a_repair_can_discard_the_last_copy(bench):
    bench.form("a")
    bench.start("b", JOIN, datacenter="dc2")
    bench.replicate("shop", dc1=1)
    bench.replicate("shop", dc2=1)
    bench.finish(operations.cleanup(bench.world, bench.nodes["a"], "shop"))
    assert bench.violations == {"data-lost"}


@pytest.mark.parametrize(
    ("datacenter", "keyspace", "is_a_breach"),
    [("dc1", "shop", True), ("dc2", "shop", False), ("dc2", "system_traces", True)],
)
def test_cleanup_must_not_meet_a_movement_of_its_ranges(bench, datacenter, keyspace, is_a_breach):
    bench.form("a")
    bench.replicate("shop", dc1=1)
    operations.member_of(bench.start("b", JOIN, datacenter=datacenter)).leaving = True
    operations.cleanup(bench.world, bench.nodes["a"], keyspace)
    assert ("cleanup-during-range-movement" in bench.violations) == is_a_breach


def gate_of(dns):
    return Gate("b", "uid", "127.9.0.2", {"b.ring": "127.9.0.2", **dns}.get)


def permit_for(mode, **changes):
    usual = {"id": "1", "pod_uid": "uid", "mode": mode, "seeds": ("a.ring", "b.ring", "c.ring")}
    return Permit(**usual | changes)


DNS = {"a.ring": "127.9.0.1", "c.ring": "127.9.0.3"}


@pytest.mark.parametrize(
    ("permit", "disk"),
    [
        (None, Disk("new")),
        (permit_for(JOIN, pod_uid="another"), Disk("new")),
        (permit_for(JOIN), Disk("used", used_permits={"1"})),
        (permit_for(JOIN, seeds=("b.ring",)), Disk("new")),
        (permit_for(FORM), Disk("new")),
        (permit_for(REPLACE), Disk("new")),
        (permit_for(FORM, tokens=(1,)), Disk("half-joined", host_id="h", last_mode=JOIN)),
    ],
)
def test_the_gate_stays_shut(permit, disk):
    gate = gate_of(DNS)
    assert [gate.try_pass(now, disk, permit, ()) for now in (0, 60)] == [None, None]


def test_the_gate_waits_for_all_initial_members_but_not_for_all_of_a_joiners_seeds():
    gate, disk = gate_of({"a.ring": "127.9.0.1"}), Disk("new")
    assert gate.try_pass(0, disk, permit_for(JOIN), ()) is None
    assert gate.try_pass(SOME_SEEDS_AFTER, disk, permit_for(JOIN), ()).seeds == {"127.9.0.1"}
    assert gate.try_pass(60, disk, permit_for(FORM, tokens=(1,)), ()) is None
    assert len(gate_of(DNS).try_pass(0, disk, permit_for(FORM, tokens=(1,)), ()).seeds) == 3


def test_a_member_that_finds_no_seed_starts_as_its_own(bench):
    (member,), gate = bench.form("a"), gate_of({})
    assert gate.try_pass(0, member.disk, None, ["c.ring"]) is None
    assert gate.try_pass(NO_SEEDS_AFTER, member.disk, None, ["c.ring"]).seeds == {gate.address}
