"""Racks at once, live settings and members that return, on real Cassandra under load.

The tests share one ring, in order. No request may fail in any of them.
"""

import time

import pytest

from shared.api import kinds
from shared.api.objects import has_condition
from shared.cql.client import Consistency
from tests.support.cluster import Cluster, quick_start
from tests.support.in_pod import in_pod
from tests.support.module_stack import module_stack  # noqa: F401
from tests.support.workload import Workload

pytestmark = [pytest.mark.long, pytest.mark.timeout(1200)]

FIRST, FAR = "demo-dc1-rack1-0", "demo-dc2-rack1-0"
HINT_WINDOW_SECONDS = 5


@pytest.fixture(scope="module")
def cluster(kube, stack):
    stack.start()
    manifest = quick_start(concurrency="Rack")
    manifest["spec"]["cassandra"]["datacenters"][0]["size"] = 6
    # As OpenShift's admission fills them in: an ID that no image has an account for.
    assigned = {"runAsUser": 1000680000, "fsGroup": 1000680000}
    manifest["spec"]["cassandra"]["podTemplate"] = {"spec": {"securityContext": assigned}}
    manifest["spec"]["platformAssignsUser"] = True
    return Cluster(kube, stack.namespace, timeout=600).apply(manifest).ready()


@pytest.fixture(scope="module")
def workload(cluster):
    with Workload(cluster) as workload:
        yield workload


@pytest.fixture(autouse=True)
def _no_request_fails(workload, stack, measured):
    started = time.monotonic()
    yield
    measured(f"{time.monotonic() - started:.0f} s, {workload.summary()}")
    workload.verify()
    assert not workload.failed_requests


def setting_on_each(cluster, name):
    query = f"SELECT value FROM system_views.settings WHERE name = '{name}'"
    return {cluster.cql(query, member=n)[0]["value"] for n in range(len(cluster.addresses))}


def first_datacenter(cluster):
    return cluster.get()["spec"]["cassandra"]["datacenters"][0]


def test_six_members_roll_a_rack_at_a_time(cluster):
    assert [each.node for each in cluster.history("Repair")] == ["1 member"]  # of the new ring
    cluster.edit(config={"cassandraYaml": {"concurrent_reads": 16}}).ready()
    assert [each.node.count("demo-") for each in cluster.history("Restart")] == [1, 1, 2, 2]
    assert setting_on_each(cluster, "concurrent_reads") == {"16"}


def test_a_timeout_changes_with_no_restart_and_outlasts_a_crash(cluster, lab):
    before, logger = cluster.uids(), "org.apache.cassandra.hints"
    config = {"cassandraYaml": {"read_request_timeout": "7s"}, "logLevels": {logger: "DEBUG"}}
    assert cluster.edit(config=config).ready().uids() == before
    assert setting_on_each(cluster, "read_request_timeout") == {"7000ms"}

    in_pod(lab, cluster.namespace, FIRST, "bash", "-c", "kill 1")
    cluster.until(lambda: cluster.pod(FIRST)["status"]["containerStatuses"][0]["restartCount"])
    cluster.until(lambda: has_condition(cluster.pod(FIRST), "Ready"))
    assert setting_on_each(cluster.ready(), "read_request_timeout") <= {"7s", "7000ms"}
    levels = in_pod(lab, cluster.namespace, FIRST, "/ringkeeper/nodetool", "getlogginglevels")
    assert [logger, "DEBUG"] in [line.split() for line in levels.splitlines()]


def test_a_drained_member_is_restarted(cluster, lab):
    before = cluster.uids()
    in_pod(lab, cluster.namespace, FIRST, "/ringkeeper/nodetool", "drain")
    cluster.until(lambda: cluster.history("Cure"))
    assert [name for name, uid in cluster.ready().uids().items() if uid != before[name]] == [FIRST]
    log = in_pod(lab, cluster.namespace, FIRST, "cat", "/var/lib/cassandra/logs/system.log")
    assert "DRAINED" in log, "the former pod's log is gone"


def test_a_datacenter_that_was_stopped_too_long_serves_only_after_its_repair(cluster, workload):
    first = first_datacenter(cluster)
    second = {"name": "dc2", "size": 1, "rebuild": {"keyspaces": {"app": 1}}}
    cluster.edit(first, second).idle()
    window = {"cassandraYaml": {"max_hint_window": f"{HINT_WINDOW_SECONDS}s"}}
    cluster.edit(config=window).ready()
    cluster.edit(first, {**second, "stopped": True}).ready()
    time.sleep(4 * HINT_WINDOW_SECONDS)
    written = set(workload.acknowledged)

    cluster.edit(first, second)
    cluster.until(lambda: has_condition(cluster.children(kinds.POD).get(FAR, {}), "Ready"))
    assert "hint window" in cluster.history("Repair")[-1].cause
    there = cluster.cql("SELECT id FROM app.rows", consistency=Consistency.LOCAL_ONE, member=6)
    assert written <= {row["id"] for row in there}


def test_a_datacenter_that_is_gone_is_removed_without_being_revived(cluster):
    first = first_datacenter(cluster.ready())
    cluster.edit(first, {"name": "dc2", "size": 1, "stopped": True}).ready()
    cluster.edit(first, {"name": "dc2", "size": 0, "stopped": True})
    assert cluster.run_task("removenode", datacenter="dc2")["phase"] == "Succeeded"
    cluster.edit(first).idle().keyspace("app", verb="ALTER", dc1=3)
    assert len(cluster.cql("SELECT peer FROM system.peers_v2")) == 5
    assert len(cluster.children(kinds.CLAIM)) == 6
