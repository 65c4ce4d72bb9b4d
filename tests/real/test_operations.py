"""A week of operations on real Cassandra, under load. The tests share one ring, in order."""

import time

import pytest

from shared.api import kinds
from shared.cql.client import Consistency
from tests.support.cluster import Cluster, quick_start
from tests.support.live_settings import check_live_settings
from tests.support.module_stack import module_stack  # noqa: F401
from tests.support.workload import Workload

CASSANDRA_VERSIONS = ("4.1.10", "5.0.6")

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]

ZONE = "topology.kubernetes.io/zone"


@pytest.fixture(scope="module")
def cluster(kube, stack):
    stack.start()
    return Cluster(kube, stack.namespace, timeout=600).apply(quick_start(version="4.1.10")).ready()


@pytest.fixture(scope="module")
def workload(cluster):
    with Workload(cluster) as workload:
        yield workload


@pytest.fixture(autouse=True)
def _nothing_is_lost(workload, stack, measured):
    started = time.monotonic()
    yield
    measured(f"{time.monotonic() - started:.0f} s, {workload.summary()}")
    workload.verify()


def first_datacenter(cluster, **changes):
    return {**cluster.get()["spec"]["cassandra"]["datacenters"][0], **changes}


def on_each_member(cluster, statement):
    return [cluster.cql(statement, member=index)[0] for index in range(len(cluster.addresses))]


def test_three_members_become_four_and_then_three(cluster):
    before = cluster.uids()
    assert len(cluster.edit(first_datacenter(cluster, size=4)).idle().record().local_members) == 4
    assert cluster.edit(first_datacenter(cluster, size=3)).idle().uids() == before
    assert len(cluster.children(kinds.CLAIM)) == 3


def test_a_setting_in_an_older_spelling_is_taken(cluster):
    check_live_settings(cluster, "4.1")
    cluster.edit(config={"cassandraYaml": {"read_request_timeout_in_ms": 7000}}).ready()
    query = "SELECT value FROM system_views.settings WHERE name = 'read_request_timeout'"
    assert on_each_member(cluster, query) == [{"value": "7s"}] * 3


def test_upgrading_from_4_1_to_5_0(cluster):
    cluster.edit(version="5.0.6").idle()
    releases = on_each_member(cluster, "SELECT release_version FROM system.local")
    assert releases == [{"release_version": "5.0.6"}] * 3
    assert [each.outcome for each in cluster.history("Upgradesstables")] == ["Succeeded"]


def test_a_destroyed_node_is_replaced(cluster, lab):
    name = "demo-dc1-rack3-0"
    before = cluster.record().local_members[name].host_id
    lab.add_node("spare", {ZONE: "c"})
    lab.kill_node(cluster.pod(name)["spec"]["nodeName"])
    cluster.stalled("MemberLost", name)
    assert cluster.run_task("replace", pod=name)["phase"] == "Succeeded"
    members = cluster.idle().record().local_members
    assert len(members) == 3
    assert members[name].host_id != before


def test_a_datacenter_is_added_and_removed(cluster, workload):
    first = first_datacenter(cluster)
    written = set(workload.acknowledged)
    cluster.edit(first, {"name": "dc2", "size": 1, "rebuild": {"keyspaces": {"app": 1}}}).idle()
    there = cluster.cql("SELECT id FROM app.rows", consistency=Consistency.LOCAL_ONE, member=3)
    assert written <= {row["id"] for row in there}

    cluster.edit(first).stalled("DatacenterInUse", "app")
    cluster.keyspace("app", verb="ALTER", dc1=3)
    assert len(cluster.idle().record().local_members) == 3
    query = "SELECT replication FROM system_schema.keyspaces WHERE keyspace_name = 'system_auth'"
    assert "dc2" not in cluster.cql(query)[0]["replication"]
