"""What `ringkeeper adopt` refuses, and what it makes of a ring that it accepts."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from services.cassandra import old_pods
from services.cassandra.model.ring import Keyspace
from services.cli.adoption import kinds as theirs
from services.cli.adoption import manifest, members, outline, quiet_period
from services.cli.adoption.old_ring import Refused
from services.cli.adoption.plan import Login
from services.cli.errors import CommandError
from shared.api import kinds
from shared.api.objects import name_of
from shared.cql.client import Consistency, CqlError, ErrorCode, LoginRefused
from shared.cql.credentials import Credentials
from tests.support.console import ringkeeper
from tests.support.old_rings import Bitnami, CassOperator
from tests.unit.ring.world.old_ring import OldWorld

STATEFUL_SET, POD = "shop-dc1-r1-sts", "shop-dc1-r1-sts-0"


@pytest.fixture
def world(monkeypatch):
    return OldWorld(CassOperator(), monkeypatch)


def refusal(world, **options):
    with pytest.raises(Refused) as raised:
        world.inspect(**options)
    assert not world.api.writes
    return str(raised.value)


def cassandra(plan):
    return plan.manifest["spec"]["cassandra"]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"commitlog_directory": "/commitlog"}, "commitlog_directory of shop-dc1-r1-sts-0 is /co"),
        ({"data_file_directories": "[/var/lib/cassandra/data, /b/data]"}, "data_file_directories"),
        ({"authorizer": "AllowAllAuthorizer"}, "authorizer is AllowAllAuthorizer"),
        ({"authenticator_class_name": "com.example.Ldap"}, "authenticator is com.example.Ldap"),
        ({"client_encryption_options_enabled": "true"}, "uses TLS"),
        ({"native_transport_port": "9043"}, "ports are (7000, 9043)"),
        ({"transparent_data_encryption_options_enabled": "true"}, "commit log is encrypted"),
    ],
)
def test_a_setting_that_cannot_be_carried_is_refused(world, settings, words):
    world.settings = settings
    assert words in refusal(world)


@pytest.mark.parametrize(
    ("told", "words"),
    [
        ({"partitioner": "RandomPartitioner"}, "uses RandomPartitioner"),
        ({"snitch": "PropertyFileSnitch"}, "uses PropertyFileSnitch"),
        ({"internode_encryption": "dc"}, "uses TLS"),
        ({"is_superuser": False}, "Secret shop-superuser is no superuser"),
    ],
)
def test_a_ring_of_another_make_is_refused(world, told, words):
    world.told = told
    assert words in refusal(world)


@pytest.mark.parametrize(
    ("kind", "name", "changes", "words"),
    [
        (kinds.POD, POD, {"status": {"conditions": None}}, f"Pod {POD} is not ready"),
        (kinds.POD, POD, {"status": {"podIP": "192.0.2.200"}}, "not its pod's address"),
        (
            kinds.STATEFUL_SET,
            STATEFUL_SET,
            {"status": {"updatedReplicas": 0}},
            "middle of a change",
        ),
        (
            kinds.STATEFUL_SET,
            STATEFUL_SET,
            {"spec": {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}},
            "deletes a claim when it shrinks",
        ),
        (kinds.CLAIM, f"server-data-{POD}", {"metadata": {"deletionTimestamp": "x"}}, "being del"),
        (theirs.DATACENTER, "dc1", {"spec": {"serverType": "dse"}}, "only Apache Cassandra"),
        (theirs.DATACENTER, "dc1", {"spec": {"managementApiAuth": {"manual": {}}}}, "certificate"),
        (
            theirs.DATACENTER,
            "dc1",
            {"metadata": {"labels": {"k8ssandra.io/cluster-name": "shop"}}},
            "Adopt k8ssandracluster/shop",
        ),
    ],
)
def test_objects_that_do_not_fit_are_refused(world, kind, name, changes, words):
    world.old.patch(kind, name, changes)
    assert words in refusal(world)


@pytest.mark.parametrize("path", ["/var/lib/cassandra/commitlog", "/var/lib/cassandra/data/big"])
def test_a_second_volume_among_the_data_is_refused(world, path):
    (container,) = world.old.get(kinds.POD, POD)["spec"]["containers"]
    mounts = [*container["volumeMounts"], {"name": "other", "mountPath": path}]
    world.old.patch(
        kinds.POD, POD, {"spec": {"containers": [{**container, "volumeMounts": mounts}]}}
    )
    assert f"has volume other at {path}" in refusal(world)


@pytest.mark.parametrize("root", ["/opt/cassandra/data", "/opt/cassandra/bin/../data"])
def test_the_stock_images_link_leads_to_the_data_volume(world, root):
    world.settings = {
        "data_file_directories": f'["{root}/data"]',
        "commitlog_directory": f"{root}/commitlog",
        "hints_directory": f"{root}/hints",
    }
    plan = world.inspect()
    assert plan.members[0].claim == f"server-data-{POD}"
    assert "subPath" not in cassandra(plan)["storage"]


@pytest.mark.parametrize("release", ["3.11.17", "5.0-rc1", "6.0.0"])
def test_an_unsupported_release_is_refused(world, release):
    world.foreign.release = release
    assert f"runs Cassandra {release}" in refusal(world)


def test_a_ring_with_members_elsewhere_is_refused(world):
    world.foreign.add("far")
    assert "192.0.2.1 is in the ring, and in none of these pods" in refusal(world)


def test_a_member_that_its_peers_miss_is_refused(world):
    world.cassandra.member_in(POD).alive_until = 0
    assert f"{POD} is down" in refusal(world)


@pytest.mark.parametrize(
    ("keyspace", "factor"),
    [
        (Keyspace("SimpleStrategy", {"replication_factor": 1}), 2),
        (Keyspace("SimpleStrategy", {"replication_factor": 3}), 3),
        (Keyspace("NetworkTopologyStrategy", {"dc1": 2}), 3),
        (Keyspace("NetworkTopologyStrategy", {"dc1": 5}), 3),
        (Keyspace("NetworkTopologyStrategy", {"dc1": 3, "gone": 1}), 3),
    ],
)
def test_system_auth_is_to_gain_one_replica_at_a_time(world, keyspace, factor):
    world.cassandra.keyspaces["system_auth"] = keyspace
    assert f"'NetworkTopologyStrategy', 'dc1': {factor}}};" in refusal(world)


def test_a_name_in_use_is_refused_and_another_can_be_given(world):
    world.store.create(kinds.CONFIG_MAP, {"metadata": {"name": "shop-ring"}})
    assert "ConfigMap shop-ring exists already" in refusal(world)
    assert world.inspect(name="store").cluster == "store"


def test_the_running_ring_outranks_the_manifest(world):
    world.foreign.release = "5.0.4"
    world.settings = {
        "materialized_views_enabled": "true",
        "storage_compatibility_mode": "UPGRADING",
    }
    world.cassandra.set_replication("logs", {"dc1": 1})
    plan = world.inspect()
    assert (cassandra(plan)["version"], cassandra(plan)["numTokens"]) == ("5.0.4", 1)
    assert cassandra(plan)["config"]["cassandraYaml"] == {
        "materialized_views_enabled": True,
        "storage_compatibility_mode": "UPGRADING",
    }
    shown = "\n".join(outline.lines(plan))
    assert "Keyspace logs has fewer than three replicas in dc1" in shown
    assert "Keep Service shop-dc1-service, shop-dc1-all-pods-service" in shown


def test_a_patch_is_laid_over_the_spec_and_judged(world):
    plan = world.inspect(patch={"spec": {"cassandra": {"heapSize": "8Gi"}}})
    assert cassandra(plan)["heapSize"] == "8Gi"
    wrong = {"spec": {"cassandra": {"config": {"cassandraYaml": {"concurent_reads": 1}}}}}
    assert "concurrent_reads" in refusal(world, patch=wrong)


@pytest.mark.parametrize(
    "patch", [None, [], {"spec": {}, "kind": "x"}, {"spec": {"cassandra": {"numTokens": 4}}}]
)
def test_a_patch_of_anything_else_is_refused(patch):
    with pytest.raises(CommandError, match="--patch"):
        manifest.check_patch(patch)


def test_a_service_that_would_lose_its_pods_is_named(world):
    selector = {"statefulset.kubernetes.io/pod-name": POD}
    world.old.patch(kinds.POD, POD, {"metadata": {"labels": selector}})
    world.old.create(kinds.SERVICE, {"metadata": {"name": "one"}, "spec": {"selector": selector}})
    assert any(each.startswith("Service one selects") for each in world.inspect().notes)


def test_a_budget_that_covers_other_pods_too_is_named_and_left_alone(world):
    world.old.create(kinds.BUDGET, {"metadata": {"name": "all"}, "spec": {"selector": {}}})
    plan = world.inspect()
    assert list(map(name_of, plan.budgets)) == ["dc1-pdb"]
    assert any(each.startswith("Budget all will select") for each in plan.notes)


def test_a_k8ssandra_cluster_goes_with_its_datacenter_and_names_its_components(world):
    datacenter = {"metadata": {"name": "dc1"}, **world.layout.resource()["spec"]}
    for field in ("clusterName", "config"):
        del datacenter[field]
    spec = {"cassandra": {"datacenters": [datacenter]}, "reaper": {"heapSize": "1Gi"}}
    world.old.create(theirs.CLUSTER, {"metadata": {"name": "shop"}, "spec": spec})
    made = {"k8ssandra.io/cluster-name": "shop", "k8ssandra.io/cluster-namespace": "test"}
    world.old.patch(theirs.DATACENTER, "dc1", {"metadata": {"labels": made}})
    world.old.patch(theirs.CLUSTER, "shop", {"spec": {"stargate": {"size": 1}}})
    assert "Stargate could not reach" in refusal(world, source="k8c/shop")
    cluster = world.old.patch(theirs.CLUSTER, "shop", {"spec": {"stargate": None}})
    owners = [{"kind": "K8ssandraCluster", "uid": cluster["metadata"]["uid"], "controller": True}]
    metadata = {"name": "contact-points", "ownerReferences": owners}
    world.old.create(kinds.SERVICE, {"metadata": metadata, "spec": {"ports": [{"port": 9042}]}})
    plan = world.begin(source="k8c/shop").plan
    assert "Service contact-points ends with the old operator." in plan.notes
    assert plan.manifest["spec"].keys() == {"cassandra"}
    assert any(each.startswith("reaper ends with the old operator") for each in plan.notes)
    world.follow()
    deleted = [kind for verb, kind, _ in world.api.writes if verb == "delete"]
    assert deleted.index(theirs.CLUSTER) < deleted.index(theirs.DATACENTER)
    assert world.old.get(kinds.SECRET, "shop-superuser")


def test_bitnamis_ring_keeps_its_place_its_user_and_its_folder(monkeypatch):
    world = OldWorld(Bitnami(), monkeypatch)
    plan = world.inspect()
    (datacenter,) = cassandra(plan)["datacenters"]
    assert (datacenter["name"], datacenter["racks"]) == ("datacenter1", [{"name": "rack1"}])
    assert set(datacenter["podTemplate"]["spec"]["securityContext"].values()) == {1001}
    assert cassandra(plan)["storage"] == {"size": "1Gi", "subPath": "data"}
    assert cassandra(plan)["heapSize"] == "512Mi"
    assert plan.login == Login(
        secret="shop-cassandra", username="cassandra", key="cassandra-password"
    )
    assert [each.ordinal for each in plan.members] == [2, 1, 0]
    assert "Use --name shop" in refusal(world, name="store")


def test_a_definition_without_a_quiet_period_stops_the_adoption():
    with pytest.raises(CommandError, match="cannot be held off"):
        quiet_period.confirm({"metadata": {"name": "dc1"}}, {"quietPeriod": quiet_period.FAR_OFF})


@pytest.mark.parametrize("has_seed", [False, True])
def test_an_old_pod_is_started_only_on_the_volume_of_a_member_yet_to_move(world, has_seed):
    adoption, seed = world.inspect().adoption.copy_with(moved=1), "cassandra.datastax.com/seed-node"
    up = world.old.get(kinds.POD, POD)["status"]
    volumes = {name: [f"volume-of-{name}"] for name in (*world.layout.pods, "shop-dc1-r2-sts-1")}
    volumes["shop-dc1-r3-sts-0"] = ["an-empty-one"]
    pods = [{"metadata": {"name": name}, "status": up | {"conditions": []}} for name in volumes]
    pods += [{"metadata": {"name": "seed", "labels": {seed: "true"}}, "status": up}] * has_seed
    (step,) = old_pods.plan(old_pods.OldPods(adoption, pods, volumes)).steps
    assert name_of(step.current) == "shop-dc1-r2-sts-0"
    assert (seed in step.changes["metadata"]["labels"]) != has_seed


@pytest.mark.parametrize("kind", theirs.TASKS, ids=lambda kind: kind.name)
def test_a_task_that_could_restart_a_member_is_refused(world, kind):
    target = {"datacenter": {"name": "dc1"}}
    spec = target if kind.name == "CassandraTask" else {"taskDetails": target}
    world.old.create(kind, {"metadata": {"name": "roll"}, "spec": spec})
    assert f"{kind.name} roll could restart" in refusal(world)
    world.old.patch(kind, "roll", {"status": {"completionTime": "2026-01-01T00:00:00Z"}})
    assert world.inspect()


class _Cql:
    def __init__(self, error):
        self.error, self.at_all = error, []

    async def execute(self, text, consistency=None):
        if consistency is Consistency.ALL:
            self.at_all.append(text)
            if self.error:
                raise self.error
        row = dict.fromkeys(("data_center", "rack", "release_version", "schema_version"), "x")
        row |= dict.fromkeys(("peer", "broadcast_address"), "192.0.2.1")
        row |= dict.fromkeys(("peer_port", "broadcast_port"), 7000)
        is_local = text.endswith("system.local")
        return [row | {"host_id": "a" if is_local else "b", "tokens": ["1" if is_local else "2"]}]


@pytest.mark.parametrize(
    ("host_ids", "error", "words"),
    [
        (
            "ab",
            CqlError("Cannot achieve ALL", ErrorCode.UNAVAILABLE),
            "sees another member as down",
        ),
        ("ab", CqlError("timed out"), "cannot be asked over CQL: timed out"),
        ("ab", LoginRefused("role dba is wrong"), "refuses the login in Secret login."),
        ("abc", None, "host ID c came or went"),
        ("ba", None, "has host ID a, and had b"),
    ],
)
def test_any_doubt_counts_as_a_member_down(monkeypatch, host_ids, error, words):
    cql = _Cql(error)

    @asynccontextmanager
    async def connect(*_):
        yield cql

    async def route(pod, port):
        return "192.0.2.1", port

    monkeypatch.setattr(members, "connect", connect)
    asked = members.Members(route, Login(secret="login"), (Credentials("dba", "secret"),))
    pods = {each: {"metadata": {"name": f"pod-{each}"}} for each in host_ids}
    assert words in asyncio.run(asked.missing(pods))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["dc1"], "is not cassandradatacenter/NAME"),
        (["deployment/shop"], "is not cassandradatacenter/NAME"),
        (["sts/shop", "--lost", "shop-0"], "needs --take-back"),
    ],
)
def test_a_wrong_command_line_is_refused_without_a_cluster(arguments, words):
    assert words in ringkeeper("adopt", *arguments, expect=2).stderr
